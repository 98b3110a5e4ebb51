// The sweeps of gemm_matrix.wgsl for quantised weights, which are those of weight_tiles.wgsl. A chunk is a quarter of
// each of a sweep's units.

const SWEEP_CHUNKS = 4u;
const CHUNKS = SWEEP_CHUNKS * SWEEPS;

fn load_sweep(first_tile: u32, offset: u32, sweep: u32, thread: u32) -> TileUnits {
    let unit = sweep * SHARES + share_of(thread);
    return load_units(first_tile, offset, select(unit, min(unit, UNITS - 1), UNITS % SHARES != 0), thread);
}
