// Square subgroup matrices, and which of their elements a lane holds; lanes.h describes the map.
enable f16, subgroup_matrix;

alias Left = subgroup_matrix_left<f16, TILE, TILE>;
alias Right = subgroup_matrix_right<f16, TILE, TILE>;
alias Sums = subgroup_matrix_result<f32, TILE, TILE>;

const LINES = TILE / LINE_SPAN; // that one lane holds
const SHARES = TILE / RUN;      // that one line is dealt into

const AT_ONCE = min(RUN, 2u); // neighbours in a line that a lane fills together

// A driver that gives a lane one element of each line emulates the matrix units, and compiles each product slowly.
const UNROLLS_PRODUCTS = RUN > 1;

fn first_line_of(thread: u32) -> u32 {
    return thread / LINE_LANES % LINE_SPAN;
}

fn share_of(thread: u32) -> u32 {
    return thread / SHARE_LANES % SHARES;
}

fn column_in_tile(element: u32, thread: u32) -> u32 {
    return share_of(thread) * SHARE_COLUMNS + RUN_COLUMNS[element % RUN];
}

// The sum over the lanes that share a line.
fn line_sum(value: f32) -> f32 {
    var sum = value;
    @unroll for (var bit = 0u; bit < firstTrailingBit(SHARES); bit++) {
        sum += subgroupShuffleXor(sum, SHARE_LANES << bit);
    }
    return sum;
}

fn line_max(value: f32) -> f32 {
    var largest = value;
    @unroll for (var bit = 0u; bit < firstTrailingBit(SHARES); bit++) {
        largest = max(largest, subgroupShuffleXor(largest, SHARE_LANES << bit));
    }
    return largest;
}
