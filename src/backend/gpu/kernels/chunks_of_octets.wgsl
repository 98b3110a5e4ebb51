// The sweeps of gemm_matrix.wgsl for weights that are floats. A chunk is consecutive columns, so rows are padded to
// whole chunks only.

const CHUNKS = (COLUMNS + 8 * SHARES - 1) / (8 * SHARES);

fn load_sweep(first_tile: u32, offset: u32, sweep: u32, thread: u32) -> TileUnits {
    var units: TileUnits;
    @unroll for (var line = 0u; line < LINES; line++) {
        let row = row_of(first_tile, offset, first_line_of(thread) | (line * LINE_SPAN));
        units[line] = load_octets(row, sweep * 4 * SHARES + share_of(thread), SHARES);
    }
    return units;
}
