// The sums of matvec.wgsl in f32, with no optional feature. Eight threads make a slice, and each takes two lines of
// every tile.

const THREADS = 8 * SPLIT;

fn accumulate(first_tile: u32, thread: u32) {
    let slice = thread / 8;
    var sums: array<f32, 2 * TILES>;
    var squares = 0.0;
    for (var unit = slice; unit < UNITS; unit += SPLIT) {
        var weights: array<Unit, 2 * TILES>;
        @unroll for (var i = 0u; i < 2 * TILES; i++) {
            weights[i] = load_unit(row_of(first_tile, i / 2, (thread % 8) | (i % 2 * 8)), unit);
        }
        @unroll for (var quad = 0u; quad < 8; quad++) {
            let raw = load_input(input_row(0), unit * 8 + quad);
            let values = with_gain(raw, unit * 8 + quad);
            squares += dot(raw, raw);
            @unroll for (var i = 0u; i < 2 * TILES; i++) {
                sums[i] += dot(values, unit_quad(weights[i], quad));
            }
        }
    }
    @unroll for (var i = 0u; i < 2 * TILES; i++) {
        partial[slice][i * 8 + thread % 8] = sums[i];
    }
    if thread % 8 == 0 {
        partial[slice][PLACES] = squares;
    }
}
