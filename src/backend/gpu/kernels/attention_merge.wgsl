// Joins the `first` parts that attention_matrix.wgsl or, under PARTS_F32, attention_plain.wgsl dealt the keys into.
// A thread takes a quad.

const THREADS = 128u;

@group(0) @binding(0) var<storage> log_totals: array<f32>;
@group(0) @binding(2) var<storage> part_quads: array<vec2u>;

// Enough loads to hide the wait for each.
const AT_ONCE = 4u;

fn load_part(index: u32) -> vec4f {
    if PARTS_F32 {
        return input[index];
    }
    return vec4f(unpack2x16float(part_quads[index].x), unpack2x16float(part_quads[index].y)) * MEAN_SCALE;
}

fn run(group: vec3u, thread: u32) {
    const ROW_QUADS = RESULT_COLUMNS / 4;
    let index = group.x * THREADS + thread;
    let quads = launch.most_rows * ROW_QUADS;
    if index >= quads {
        return;
    }
    var top = -3e38;
    var total = 0.0;
    var sum = vec4f();
    @no_unroll for (var first = 0u; first < launch.first; first += AT_ONCE) {
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            let at = min(first + i, launch.first - 1) * quads + index;
            let log_total = select(-3e38, log_totals[at / INPUT_QUADS], first + i < launch.first);
            let weights = exp2(vec2f(top, log_total) - max(top, log_total));
            top = max(top, log_total);
            total = weights.x * total + weights.y;
            sum = weights.x * sum + weights.y * load_part(at);
        }
    }
    let row = index / ROW_QUADS;
    let column = index % ROW_QUADS * 4;
    store_pair(row, column / 8, column % 8, sum.xy / total);
    store_pair(row, column / 8, column % 8 + 2, sum.zw / total);
    if column == 0 {
        store_scale(row);
    }
}
