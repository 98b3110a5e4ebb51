// Readies a row for products: an optional norm, then either f32 values or, under NARROW, f16 values in the order that
// gemm_matrix.wgsl reads, with one scale for the row that keeps them inside f16's range. A workgroup takes a row.

@group(0) @binding(4) var<storage, read_write> narrowed: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> row_scales: array<f32>;

const OCTETS = (PADDED_COLUMNS + 7) / 8;
const HELD = (OCTETS + THREADS - 1) / THREADS;

fn store_narrowed(row: u32, octet: u32, low: vec4f, high: vec4f) {
    let unit = octet / 4;
    let chunk = unit / SHARES * 4 + octet % 4;
    narrowed[((row / TILE * (OCTETS / SHARES) + chunk) * TILE + row % TILE) * SHARES + unit % SHARES] =
        vec4u(pack2x16float(low.xy), pack2x16float(low.zw), pack2x16float(high.xy), pack2x16float(high.zw));
}

fn run(group: vec3u, thread: u32) {
    let row = group.x;
    if row >= row_count() {
        return;
    }
    var held: array<vec4f, 2 * HELD>;
    var squares = 0.0;
    var largest = 0.0;
    @unroll for (var i = 0u; i < 2 * HELD; i++) {
        let quad = (i / 2 * THREADS + thread) * 2 + i % 2;
        let values = load_input(row, quad);
        held[i] = with_gain(values, quad);
        squares += dot(values, values);
        largest = max(largest, largest_magnitude(held[i]));
    }
    var scale = 1.0;
    if NORM {
        scale = norm_scale(team_sum(squares, thread, THREADS));
    }
    if NARROW {
        let scales = narrowing_scales(team_max(largest, thread, THREADS));
        if thread == 0 {
            row_scales[row] = scale * scales.y;
        }
        @unroll for (var i = 0u; i < HELD; i++) {
            if i * THREADS + thread < OCTETS {
                store_narrowed(row, i * THREADS + thread, held[2 * i] * scales.x, held[2 * i + 1] * scales.x);
            }
        }
    } else {
        @unroll for (var i = 0u; i < 2 * HELD; i++) {
            let quad = (i / 2 * THREADS + thread) * 2 + i % 2;
            if quad < INPUT_QUADS {
                output[row * INPUT_QUADS + quad] = held[i] * scale;
            }
        }
    }
}
