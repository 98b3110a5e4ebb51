// The sweeps of gemm_matrix.wgsl for quantised weights, which are those of weight_tiles.wgsl. A chunk is a quarter of
// each of a sweep's units.

const CHUNKS = 4 * SWEEPS;

fn load_sweep(first_tile: u32, offset: u32, sweep: u32, thread: u32) -> TileUnits {
    return load_tile(first_tile, offset, sweep, thread);
}
