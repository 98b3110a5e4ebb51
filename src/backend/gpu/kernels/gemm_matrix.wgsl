// Many rows times a matrix on the matrix units. Weights go from memory to registers, and only the input, narrowed by
// rows.wgsl, passes through workgroup memory. A subgroup takes TILES tiles of weights and ROW_TILES tiles of rows.
// ACROSS subgroups side by side make a slice, and SPLIT slices share out the sweeps.

@group(0) @binding(2) var<storage> narrowed: array<vec4u>;
@group(0) @binding(3) var<storage> row_scales: array<f32>;

const SLICE_THREADS = ACROSS * SUBGROUP_SIZE;
const THREADS = SPLIT * SLICE_THREADS;
const SLICE_SWEEPS = (SWEEPS + SPLIT - 1) / SPLIT;

// A chunk is 8 columns for each share of each row of a tile. A sweep has four, and a stage STAGE_CHUNKS of them for
// each row tile.
const CHUNK = TILE * SHARES;
const STAGES = 4 / STAGE_CHUNKS;
const STAGE = ROW_TILES * STAGE_CHUNKS * CHUNK;
const STAGE_LOADS = STAGE / SLICE_THREADS;
const_assert STAGE % SLICE_THREADS == 0 && TILES == 2;

// Afterwards the same memory turns one tile of rows for each subgroup, so that threads get quads of results.
const PLACES = TILES * TILE;
const TURN_PITCH = PLACES / 4 + 1;
const TURNED = TILE * TURN_PITCH;
var<workgroup> staged: array<vec4u, SPLIT * max(2 * STAGE, ACROSS * TURNED)>;

alias Products = array<array<Sums, TILES>, ROW_TILES>;

// What a thread fetches for one stage. Of each unit only that stage's part is used, so only that part is loaded.
struct Fetched {
    inputs: array<vec4u, STAGE_LOADS>,
    weights: array<TileUnits, TILES>,
}

fn fetch(group: vec3u, thread: u32, sweep: u32, phase: u32) -> Fetched {
    var fetched: Fetched;
    let row_tiles = (launch.most_rows + TILE - 1) / TILE;
    let first_chunk = min(sweep, SWEEPS - 1) * 4 + phase * STAGE_CHUNKS;
    @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
        let index = i * SLICE_THREADS + thread % SLICE_THREADS;
        let row_tile = min(group.x * ROW_TILES + index / (STAGE_CHUNKS * CHUNK), row_tiles - 1) + batch * row_tiles;
        fetched.inputs[i] = narrowed[(row_tile * (SWEEPS * 4) + first_chunk) * CHUNK + index % (STAGE_CHUNKS * CHUNK)];
    }
    let first_tile = (group.y * ACROSS + thread / SUBGROUP_SIZE % ACROSS) * TILES;
    @unroll for (var tile = 0u; tile < TILES; tile++) {
        fetched.weights[tile] = load_tile(first_tile, tile, sweep, thread);
    }
    return fetched;
}

fn input_tile(stage: u32, row_tile: u32, step: u32, thread: u32) -> Right {
    let own = stage + row_tile * STAGE_CHUNKS * CHUNK + first_line_of(thread) * SHARES + share_of(thread);
    var tile = Right();
    @unroll for (var element = 0u; element < LINES * RUN; element += AT_ONCE) {
        let column = step * RUN + element % RUN;
        let chunk = staged[own + column / 8 * CHUNK + element / RUN * LINE_SPAN * SHARES];
        let pair = bitcast<vec2<f16>>(chunk[column % 8 / 2]);
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            tile[element + i] = pair[column % 2 + i];
        }
    }
    return tile;
}

fn multiply_stage(products: ptr<function, Products>, weights: array<TileUnits, TILES>, stage: u32, phase: u32,
                  thread: u32) {
    // Steps that read the same chunk go together.
    const TOGETHER = select(1, max(8 / RUN, 1), UNROLLS_PRODUCTS);
    const STEPS = 8 * STAGE_CHUNKS / RUN;
    @unroll(UNROLLS_PRODUCTS) for (var first = 0u; first < STEPS; first += TOGETHER) {
        var left: array<Left, TOGETHER * TILES>;
        @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < TOGETHER * TILES; i++) {
            left[i] = decode_tile(weights[i % TILES], phase * STEPS + first + i / TILES);
        }
        @unroll(UNROLLS_PRODUCTS) for (var row_tile = 0u; row_tile < ROW_TILES; row_tile++) {
            @unroll for (var step = 0u; step < TOGETHER; step++) {
                let right = input_tile(stage, row_tile, first + step, thread);
                @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < TILES; tile++) {
                    (*products)[row_tile][tile] =
                        subgroupMatrixMultiplyAccumulate(left[step * TILES + tile], right, (*products)[row_tile][tile]);
                }
            }
        }
    }
}

// Between the subgroups that have the same places.
fn turn_barrier() {
    if SPLIT == 1 {
        subgroupBarrier();
    } else {
        workgroupBarrier();
    }
}

fn turned_quad(across: u32, line: u32, place: u32) -> vec4f {
    var sum = bitcast<vec4f>(staged[across * TURNED + line * TURN_PITCH + place / 4]);
    @unroll for (var slice = 1u; slice < SPLIT; slice++) {
        sum += bitcast<vec4f>(staged[(slice * ACROSS + across) * TURNED + line * TURN_PITCH + place / 4]);
    }
    return sum;
}

// The subgroups that have the same places share out a tile of rows. Threads past its edges repeat the last quad, as a
// branch round each would make its loads wait for the store before.
fn finish_rows(first_place: u32, first_row: u32, rows: u32, thread: u32) {
    const LINE_QUADS = PLACES / select(4u, 8u, GATED); // of a gate's tiles only the even one is stored
    const SHARERS = SPLIT * SUBGROUP_SIZE;
    const EACH = (TILE * LINE_QUADS + SHARERS - 1) / SHARERS;
    let across = thread / SUBGROUP_SIZE % ACROSS;
    let sharer = thread / SLICE_THREADS * SUBGROUP_SIZE + thread % SUBGROUP_SIZE;
    let last_quad = (launch.first + launch.count - 1 - column_of(first_place)) / 4;
    let place = select(min(sharer % LINE_QUADS, last_quad), sharer % LINE_QUADS, ROPE && PAIR_HALVES) * 4;
    let column = column_of(first_place + place);
    var lines: array<u32, EACH>;
    var extras: array<Extras, EACH>;
    var scales: array<f32, EACH>;
    @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < EACH; i++) {
        lines[i] = min((i * SHARERS + sharer) / LINE_QUADS, min(TILE, rows - first_row) - 1);
        extras[i] = load_extras(batch_row(first_row + lines[i]), column);
        scales[i] = row_scales[batch_row(first_row + lines[i])];
    }
    @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < EACH; i++) {
        finish_product(extras[i], column, turned_quad(across, lines[i], place) * scales[i],
                       turned_quad(across, lines[i], (place ^ TILE) % PLACES) * scales[i]);
    }
}

fn run(group: vec3u, thread: u32) {
    let rows = start_batch(group);
    if group.x * ROW_TILES * TILE >= rows {
        return;
    }
    let slice = select(0, thread / SLICE_THREADS, SPLIT > 1);
    var products: Products;
    var next: Fetched;
    if is_opaquely_true() {
        next = fetch(group, thread, slice, 0);
    }
    @no_unroll for (var turn = 0u; turn < SLICE_SWEEPS; turn++) {
        let sweep = turn * SPLIT + slice;
        @unroll(UNROLLS_PRODUCTS) for (var phase = 0u; phase < STAGES; phase++) {
            let stage = (slice * 2 + phase % 2) * STAGE;
            @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
                staged[stage + i * SLICE_THREADS + thread % SLICE_THREADS] = next.inputs[i];
            }
            let weights = next.weights;
            next = fetch(group, thread, sweep + (phase + 1) / STAGES * SPLIT, (phase + 1) % STAGES);
            workgroupBarrier();
            if SWEEPS % SPLIT == 0 || sweep < SWEEPS {
                multiply_stage(&products, weights, stage, phase, thread);
            }
        }
    }

    workgroupBarrier();
    let first_place = (group.y * ACROSS + thread / SUBGROUP_SIZE % ACROSS) * PLACES;
    @unroll(UNROLLS_PRODUCTS) for (var row_tile = 0u; row_tile < ROW_TILES; row_tile++) {
        @unroll for (var tile = 0u; tile < TILES; tile++) {
            let own = thread / SUBGROUP_SIZE * TURNED + tile * (TILE / 4);
            subgroupMatrixStore(&staged, own, products[row_tile][tile], true, TURN_PITCH);
        }
        turn_barrier();
        let first_row = (group.x * ROW_TILES + row_tile) * TILE;
        if first_row < rows && column_of(first_place) != NO_COLUMN {
            finish_rows(first_place, first_row, rows, thread);
        }
        turn_barrier();
    }
}
