// The sweeps of gemm_matrix.wgsl for weights that are floats. A chunk is consecutive columns, so rows are padded to
// whole chunks only.

const CHUNKS = (COLUMNS + 8 * SHARES - 1) / (8 * SHARES);

// Octets past the row's end repeat earlier ones; the other operand is zero there, or they are skipped.
fn load_sweep(first_tile: u32, offset: u32, sweep: u32, thread: u32) -> TileUnits {
    var units: TileUnits;
    @unroll for (var line = 0u; line < LINES; line++) {
        let row = row_of(first_tile, offset, first_line_of(thread) | (line * LINE_SPAN));
        var unit: Unit;
        @unroll for (var chunk = 0u; chunk < 4; chunk++) {
            let first = (sweep * 4 + chunk) * SHARES;
            let share = share_of(thread);
            load_octet(&unit, chunk, row, min(first / 4 + share / 4, UNITS - 1), (first % 4 + share) % 4);
        }
        units[line] = unit;
    }
    return units;
}
