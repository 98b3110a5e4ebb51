// Turns a row, after an optional norm, into f16 values in the order that gemm_matrix.wgsl reads, with one scale for the
// row that keeps them inside f16's range. A workgroup takes a row. Each batch starts a new tile of rows.

@group(0) @binding(4) var<storage, read_write> narrowed: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> row_scales: array<f32>;

const OCTETS = (COLUMNS + 32 * SHARES - 1) / (32 * SHARES) * (4 * SHARES);

fn narrow_quad(row: u32, quad: u32, scale: f32) -> vec2u {
    let values = with_gain(load_input(row, quad), quad) * scale;
    return vec2u(pack2x16float(values.xy), pack2x16float(values.zw));
}

fn run(group: vec3u, thread: u32) {
    if group.x >= row_count() {
        return;
    }
    let row = group.z * launch.most_rows + group.x;
    var squares = 0.0;
    var largest = 0.0;
    for (var quad = thread; quad < INPUT_QUADS; quad += THREADS) {
        let values = load_input(row, quad);
        squares += dot(values, values);
        largest = max(largest, largest_magnitude(with_gain(values, quad)));
    }
    let scales = narrowing_scales(team_max(largest, thread, THREADS));
    let row_tile = group.z * ((launch.most_rows + TILE - 1) / TILE) + group.x / TILE;
    for (var octet = thread; octet < OCTETS; octet += THREADS) {
        let unit = octet / 4;
        let chunk = row_tile * (OCTETS / SHARES) + unit / SHARES * 4 + octet % 4;
        narrowed[(chunk * TILE + group.x % TILE) * SHARES + unit % SHARES] =
            vec4u(narrow_quad(row, 2 * octet, scales.x), narrow_quad(row, 2 * octet + 1, scales.x));
    }
    if NORM {
        squares = team_sum(squares, thread, THREADS);
    }
    if thread == 0 {
        row_scales[row] = norm_scale(squares) * scales.y;
    }
}
