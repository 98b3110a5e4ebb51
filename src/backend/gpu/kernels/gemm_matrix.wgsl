// Many rows times a matrix on the matrix units. Weights go from memory to registers, and only the input, narrowed by
// rows.wgsl, passes through workgroup memory. A subgroup takes TILES tiles of weights and ROW_TILES tiles of rows.
// ACROSS subgroups side by side make a slice, and SPLIT slices share out the sweeps.

@group(0) @binding(2) var<storage> narrowed: array<vec4u>;
@group(0) @binding(3) var<storage> row_scales: array<f32>;

const SLICE_THREADS = ACROSS * SUBGROUP_SIZE;
const THREADS = SPLIT * SLICE_THREADS;
const SLICE_SWEEPS = (SWEEPS + SPLIT - 1) / SPLIT;

// A chunk is 8 columns for each share of each row of a tile. A stage is half a sweep: two chunks of each row tile.
const CHUNK = TILE * SHARES;
const STAGE = ROW_TILES * 2 * CHUNK;
const STAGE_LOADS = STAGE / SLICE_THREADS;
const_assert STAGE % SLICE_THREADS == 0;

// Afterwards the same memory turns one tile of rows from each slice, so that threads get quads of results.
const PLACES = ACROSS * TILES * TILE;
const TURN_PITCH = PLACES / 4 + 1;
var<workgroup> staged: array<vec4u, SPLIT * max(2 * STAGE, TILE * TURN_PITCH)>;

alias Products = array<array<Sums, TILES>, ROW_TILES>;

// What a thread fetches for one stage. Of each unit only that stage's half is used, so only that half is loaded.
struct Fetched {
    inputs: array<vec4u, STAGE_LOADS>,
    weights: array<TileUnits, TILES>,
}

fn fetch(group: vec3u, thread: u32, sweep: u32, half: u32) -> Fetched {
    var fetched: Fetched;
    let row_tiles = (launch.most_rows + TILE - 1) / TILE;
    let first_chunk = min(sweep, SWEEPS - 1) * 4 + half * 2;
    @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
        let index = i * SLICE_THREADS + thread % SLICE_THREADS;
        let row_tile = min(group.x * ROW_TILES + index / (2 * CHUNK), row_tiles - 1) + select(0, batch * row_tiles, BATCHED);
        fetched.inputs[i] = narrowed[(row_tile * (SWEEPS * 4) + first_chunk) * CHUNK + index % (2 * CHUNK)];
    }
    let first_tile = (group.y * ACROSS + thread / SUBGROUP_SIZE % ACROSS) * TILES;
    @unroll for (var tile = 0u; tile < TILES; tile++) {
        fetched.weights[tile] = load_tile(first_tile, tile, sweep, thread);
    }
    return fetched;
}

fn input_tile(stage: u32, row_tile: u32, step: u32, thread: u32) -> Right {
    let own = stage + row_tile * 2 * CHUNK + first_line_of(thread) * SHARES + share_of(thread);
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

fn multiply_stage(products: ptr<function, Products>, weights: array<TileUnits, TILES>, stage: u32, half: u32,
                  thread: u32) {
    // Steps that read the same chunk go together.
    const TOGETHER = select(1, max(8 / RUN, 1), UNROLLS_PRODUCTS);
    const STEPS = 16 / RUN;
    @unroll(UNROLLS_PRODUCTS) for (var first = 0u; first < STEPS; first += TOGETHER) {
        var left: array<Left, TOGETHER * TILES>;
        @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < TOGETHER * TILES; i++) {
            left[i] = decode_tile(weights[i % TILES], half * STEPS + first + i / TILES);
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

fn turned_quad(line: u32, place: u32) -> vec4f {
    var sum = vec4f();
    @unroll for (var slice = 0u; slice < SPLIT; slice++) {
        sum += bitcast<vec4f>(staged[(slice * TILE + line) * TURN_PITCH + place / 4]);
    }
    return sum;
}

fn finish_rows(group: vec3u, thread: u32, first_row: u32, rows: u32) {
    // Of a gate's tiles only the even ones are stored.
    const LINE_QUADS = PLACES / select(4u, 8u, GATED);
    @unroll for (var first = 0u; first < TILE * LINE_QUADS; first += THREADS) {
        let line = (first + thread) / LINE_QUADS;
        var place = (first + thread) % LINE_QUADS * 4;
        if GATED {
            place += place / TILE * TILE;
        }
        let row = first_row + line;
        let column = column_of(group.y * PLACES + place);
        if line < TILE && row < rows && column != NO_COLUMN {
            let scale = row_scales[batch_row(row)];
            finish_product(load_extras(batch_row(row), column), column, turned_quad(line, place) * scale,
                           turned_quad(line, (place ^ TILE) % PLACES) * scale);
        }
    }
}

fn run(group: vec3u, thread: u32) {
    batch = group.z;
    let rows = row_count();
    if group.x * ROW_TILES * TILE >= rows {
        return;
    }
    let slice = select(0, thread / SLICE_THREADS, SPLIT > 1);
    var products: Products;
    var next = fetch(group, thread, slice, 0);
    @no_unroll for (var turn = 0u; turn < SLICE_SWEEPS; turn++) {
        let sweep = turn * SPLIT + slice;
        @unroll(UNROLLS_PRODUCTS) for (var half = 0u; half < 2; half++) {
            let stage = (slice * 2 + half) * STAGE;
            @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
                staged[stage + i * SLICE_THREADS + thread % SLICE_THREADS] = next.inputs[i];
            }
            let weights = next.weights;
            next = fetch(group, thread, sweep + half * SPLIT, 1 - half);
            workgroupBarrier();
            if SWEEPS % SPLIT == 0 || sweep < SWEEPS {
                multiply_stage(&products, weights, stage, half, thread);
            }
        }
    }

    let own = slice * TILE * TURN_PITCH + thread / SUBGROUP_SIZE % ACROSS * (TILES * TILE / 4);
    @unroll(UNROLLS_PRODUCTS) for (var row_tile = 0u; row_tile < ROW_TILES; row_tile++) {
        workgroupBarrier();
        @unroll for (var tile = 0u; tile < TILES; tile++) {
            subgroupMatrixStore(&staged, own + tile * (TILE / 4), products[row_tile][tile], true, TURN_PITCH);
        }
        workgroupBarrier();
        finish_rows(group, thread, (group.x * ROW_TILES + row_tile) * TILE, rows);
    }
}
