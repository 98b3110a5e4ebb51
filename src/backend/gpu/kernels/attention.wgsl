// What both attention kernels share. `input` holds the queries. Under PAGED, `indices` holds their positions and `count`
// is the length of the page table; else each batch has `count` keys, or under LENGTHS as many of them as `indices` says.
// Scores are kept in units of log2, and the softmax
// is taken piece by piece: `top` is the largest score so far, and sums are relative to it.

@group(0) @binding(3) var<storage> pages: array<u32>;

const HEADS = COLUMNS / HEAD;
const GROUP = HEADS / KEY_HEADS;
const HEAD_QUADS = HEAD / 4;
const VALUE_QUADS = VALUE_HEAD / 4;
const LOG2_E = 1.4426950408889634;
const NO_SCORE = -3e38;

// Set first.
var<private> batch: u32;

fn query_row(row: u32) -> u32 {
    return select(batch * launch.most_rows + row, row, PAGED);
}

fn last_key_of(row: u32) -> u32 {
    if PAGED {
        return indices[row];
    } else if LENGTHS {
        return clamp(indices[batch], 1, launch.count) - 1;
    }
    return select(launch.count - 1, launch.count - launch.most_rows + row, CAUSAL);
}

// Any position may be asked for, but only those in use give a row that may be read.
fn cache_row(position: u32) -> u32 {
    if PAGED {
        return pages[min(position / PAGE_ROWS, launch.count - 1)] * PAGE_ROWS + position % PAGE_ROWS;
    }
    return batch * launch.count + position;
}
