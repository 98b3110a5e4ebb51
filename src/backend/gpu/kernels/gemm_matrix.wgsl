// Many rows times a matrix on the matrix units. A subgroup takes TILES tiles of weights and ROW_TILES tiles of rows.
// DOWN by ACROSS subgroups make a slice, and SPLIT slices share out the sweeps.
//
// Weights go from memory to registers. So does the input, which rows.wgsl has narrowed, under DIRECT; that needs no
// barrier. Otherwise it passes through workgroup memory, which pays where many subgroups share it.
//
// Unless it is ROUTED, view[0].x says which axis of the grid counts along the rows. Under PARTED the third axis deals
// the columns into view[0].y parts, whose sums follow each other in the result.

@group(0) @binding(2) var<storage> narrowed: array<vec4u>;

const SCALES_SUMS = false;
const SLICE_SUBGROUPS = DOWN * ACROSS;
const SLICE_THREADS = SLICE_SUBGROUPS * SUBGROUP_SIZE;
const THREADS = SPLIT * SLICE_THREADS;
const SLICE_SWEEPS = (CHUNKS + SPLIT * SWEEP_CHUNKS - 1) / (SPLIT * SWEEP_CHUNKS);

// A chunk is 8 columns for each share of each row of a tile. A sweep is a turn of the loop, and a stage
// STAGE_CHUNKS of its chunks. The next stage is on its way from memory during each one.
const CHUNK = TILE * SHARES;
const STAGES = SWEEP_CHUNKS / STAGE_CHUNKS;
const STAGE = DOWN * ROW_TILES * STAGE_CHUNKS * CHUNK;
const STAGE_LOADS = select((STAGE + SLICE_THREADS - 1) / SLICE_THREADS, ROW_TILES * STAGE_CHUNKS * LINES, DIRECT);

// Afterwards the same memory serves gemm_results.wgsl.
var<workgroup> staged: array<vec4u, SPLIT * max(select(2 * STAGE, 0, DIRECT), SLICE_SUBGROUPS * TURNED)>;

const_assert DIRECT || STAGES > 1;

alias Products = array<array<Sums, TILES>, ROW_TILES>;

// What a thread fetches for one stage. Of each unit only that stage's part is used, so only that part is loaded.
struct Fetched {
    inputs: array<vec4u, STAGE_LOADS>,
    weights: array<TileUnits, TILES>,
}

fn down_of(thread: u32) -> u32 {
    return thread / SUBGROUP_SIZE / ACROSS % DOWN;
}

fn first_tile_of(group: vec3u, thread: u32) -> u32 {
    return (group.y * ACROSS + thread / SUBGROUP_SIZE % ACROSS) * TILES;
}

fn own_quad(row_tile: u32, chunk: u32, line: u32, thread: u32) -> u32 {
    return ((down_of(thread) * ROW_TILES + row_tile) * STAGE_CHUNKS + chunk) * CHUNK +
           (first_line_of(thread) + line * LINE_SPAN) * SHARES + share_of(thread);
}

// A subgroup's loads follow each other, so that they need one address. Threads past the stage's end repeat its start.
fn staged_quad(load: u32, thread: u32) -> u32 {
    if DIRECT {
        return own_quad(load / LINES / STAGE_CHUNKS, load / LINES % STAGE_CHUNKS, load % LINES, thread);
    }
    let index = (thread % SLICE_THREADS / SUBGROUP_SIZE * STAGE_LOADS + load) * SUBGROUP_SIZE + thread % SUBGROUP_SIZE;
    return select(index, index % STAGE, STAGE % SLICE_THREADS != 0);
}

// How many of a stage's loads in a row lie in one tile of rows.
const STAGE_TILE = STAGE_CHUNKS * CHUNK;
const IS_EVEN = STAGE % SLICE_THREADS == 0 && STAGE_TILE % (STAGE_LOADS * SUBGROUP_SIZE) == 0;
const RUN_LOADS = select(select(1, STAGE_LOADS, IS_EVEN), STAGE_CHUNKS * LINES, DIRECT);

// Where a thread's loads start. The driver issues a load the later, the more work its address takes.
struct Sources {
    inputs: array<u32, STAGE_LOADS / RUN_LOADS>,
    last_input: u32,
    first_tile: u32,
}

fn find_sources(group: vec3u, thread: u32) -> Sources {
    var sources: Sources;
    let row_tiles = (launch.most_rows + TILE - 1) / TILE;
    @unroll for (var i = 0u; i < STAGE_LOADS / RUN_LOADS; i++) {
        let index = staged_quad(i * RUN_LOADS, thread);
        let tile = select(index / STAGE_TILE, down_of(thread) * ROW_TILES + i, DIRECT);
        let row_tile = min(group.x * DOWN * ROW_TILES + tile, row_tiles - 1) + batch * row_tiles;
        sources.inputs[i] = row_tile * (CHUNKS * CHUNK) + (index - tile * STAGE_TILE);
    }
    sources.last_input = (batch + 1) * row_tiles * (CHUNKS * CHUNK) - 1;
    // The driver cannot work this out anew on every turn.
    sources.first_tile = subgroupBroadcastFirst(first_tile_of(group, thread));
    return sources;
}

// Chunks past a row's end are never used, and only have to lie in the buffer.
fn fetch(sources: Sources, thread: u32, wanted_sweep: u32, phase: u32) -> Fetched {
    var fetched: Fetched;
    let sweep = min(wanted_sweep, (CHUNKS - 1) / SWEEP_CHUNKS);
    @unroll for (var tile = 0u; tile < TILES; tile++) {
        fetched.weights[tile] = load_sweep(sources.first_tile, tile, sweep, thread);
    }
    @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
        let further = (sweep * SWEEP_CHUNKS + phase * STAGE_CHUNKS) * CHUNK + staged_quad(i % RUN_LOADS, 0);
        let index = sources.inputs[i / RUN_LOADS] + further;
        fetched.inputs[i] = narrowed[select(index, min(index, sources.last_input), CHUNKS % SWEEP_CHUNKS != 0)];
    }
    return fetched;
}

fn input_tile(fetched: Fetched, stage: u32, row_tile: u32, step: u32, thread: u32) -> Right {
    var tile = Right();
    @unroll for (var element = 0u; element < LINES * RUN; element += AT_ONCE) {
        let column = step * RUN + element % RUN;
        var quad: vec4u;
        if DIRECT {
            quad = fetched.inputs[(row_tile * STAGE_CHUNKS + column / 8) * LINES + element / RUN];
        } else {
            quad = staged[stage + own_quad(row_tile, column / 8, element / RUN, thread)];
        }
        let pair = bitcast<vec2<f16>>(quad[column % 8 / 2]);
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            tile[element + i] = pair[column % 2 + i];
        }
    }
    return tile;
}

fn multiply_chunk(products: ptr<function, Products>, fetched: Fetched, stage: u32, phase: u32, chunk: u32,
                  thread: u32) {
    const STEPS = 8 / RUN;
    @unroll(UNROLLS_PRODUCTS) for (var step = 0u; step < STEPS; step++) {
        var left: array<Left, TILES>;
        @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < TILES; tile++) {
            left[tile] = decode_tile(fetched.weights[tile], (phase * STAGE_CHUNKS + chunk) * STEPS + step);
        }
        @unroll(UNROLLS_PRODUCTS) for (var row_tile = 0u; row_tile < ROW_TILES; row_tile++) {
            let right = input_tile(fetched, stage, row_tile, chunk * STEPS + step, thread);
            @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < TILES; tile++) {
                (*products)[row_tile][tile] =
                    subgroupMatrixMultiplyAccumulate(left[tile], right, (*products)[row_tile][tile]);
            }
        }
    }
}

// In turns of the loop. Parts start at the same columns however long a turn is.
fn start_of_part(number: u32) -> u32 {
    const ROUNDS = (CHUNKS + 4 * SPLIT - 1) / (4 * SPLIT);
    return min(number * ROUNDS / launch.view[0].y * (4 / SWEEP_CHUNKS), SLICE_SWEEPS);
}

fn run(id: vec3u, thread: u32) {
    // From here on, x counts along the rows and y along the places.
    let group = select(id, id.yxz, !ROUTED && launch.view[0].x != 0);
    let rows = start_batch(group);
    if group.x * DOWN * ROW_TILES * TILE >= rows {
        return;
    }
    let first_place = first_tile_of(group, thread) * TILE;
    let first_row = (group.x * DOWN + down_of(thread)) * ROW_TILES * TILE;
    // A driver that emulates matrix units takes a subgroup's barrier for the workgroup's, which none may then miss.
    if UNROLLS_PRODUCTS && DIRECT && SPLIT == 1 && (first_row >= rows || column_of(first_place) == NO_COLUMN) {
        return;
    }
    let slice = select(0, thread / SLICE_THREADS, SPLIT > 1);
    let sources = find_sources(group, thread);
    var turns = vec2u(0, SLICE_SWEEPS);
    if PARTED {
        part = group.z;
        turns = vec2u(start_of_part(part), start_of_part(part + 1));
    }
    var products: Products;
    var next: Fetched;
    if is_opaquely_true() {
        next = fetch(sources, thread, turns.x * SPLIT + slice, 0);
    }
    @no_unroll for (var turn = turns.x; turn < turns.y; turn++) {
        let sweep = turn * SPLIT + slice;
        @unroll(UNROLLS_PRODUCTS) for (var phase = 0u; phase < STAGES; phase++) {
            if phase * STAGE_CHUNKS + (SLICE_SWEEPS - 1) * SPLIT * SWEEP_CHUNKS >= CHUNKS && turn == SLICE_SWEEPS - 1 {
                break;
            }
            let stage = (slice * 2 + phase % 2) * STAGE;
            let fetched = next;
            if !DIRECT {
                @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
                    staged[stage + staged_quad(i, thread)] = fetched.inputs[i];
                }
            }
            next = fetch(sources, thread, sweep + (phase + 1) / STAGES * SPLIT, (phase + 1) % STAGES);
            if !DIRECT {
                workgroupBarrier();
            }
            @unroll(UNROLLS_PRODUCTS) for (var chunk = 0u; chunk < STAGE_CHUNKS; chunk++) {
                let in_sweep = phase * STAGE_CHUNKS + chunk;
                // What is known without the sweep spares a branch.
                let is_sure =
                    (SLICE_SWEEPS * SPLIT - 1) * SWEEP_CHUNKS + in_sweep < CHUNKS || (SPLIT == 1 && chunk == 0);
                if is_sure | (sweep * SWEEP_CHUNKS + in_sweep < CHUNKS) {
                    multiply_chunk(&products, fetched, stage, phase, chunk, thread);
                }
            }
        }
    }

    if !DIRECT {
        workgroupBarrier();
    }
    finish_products(&products, first_place, first_row, rows, thread);
}
