// The sweeps of gemm_matrix.wgsl for weights that are floats. A chunk is consecutive columns, so rows are padded to
// whole chunks only.

const CHUNKS = (COLUMNS + 8 * SHARES - 1) / (8 * SHARES);
// Direct loads are put off less in short turns. Slices take whole sweeps, so there the length would bear on the sums.
const SWEEP_CHUNKS = select(4, min(2 * STAGE_CHUNKS, 4), DIRECT && SPLIT == 1);

// Octets past the row's end repeat earlier ones; the other operand is zero there, or they are skipped.
fn load_sweep(first_tile: u32, offset: u32, sweep: u32, thread: u32) -> TileUnits {
    var units: TileUnits;
    @unroll for (var line = 0u; line < LINES; line++) {
        let row = row_of(first_tile, offset, first_line_of(thread) | (line * LINE_SPAN));
        var unit: Unit;
        @unroll for (var chunk = 0u; chunk < SWEEP_CHUNKS; chunk++) {
            let first = (sweep * SWEEP_CHUNKS + chunk) * SHARES;
            let share = share_of(thread);
            let number = first / 4 + share / 4;
            let is_ragged = UNITS * 4 % (SWEEP_CHUNKS * SHARES) != 0;
            load_octet(&unit, chunk, row, select(number, min(number, UNITS - 1), is_ragged), (first % 4 + share) % 4);
        }
        units[line] = unit;
    }
    return units;
}
