// The end of gemm_matrix.wgsl. Workgroup memory turns one tile of rows for each subgroup, so that threads get quads of
// results, and joins the slices' sums.
//
// Under NARROWS the result is stored as rows.wgsl would narrow it for weights that are floats. No result's magnitude
// passes `factor` times its input row's scale, plus `scale`. Under POOLS each four rows give one, of their largest values.

@group(0) @binding(3) var<storage> row_scales: array<f32>;
@group(0) @binding(5) var<storage, read_write> result_scales: array<f32>;

var<private> part: u32;

const PLACES = TILES * TILE;
const TURN_PITCH = PLACES / 4 + 1;
const TURNED = TILE * TURN_PITCH;
const_assert TILES % 2 == 0 || !PAIRED;

// Between the subgroups that have the same rows and places.
fn turn_barrier() {
    if SPLIT == 1 {
        subgroupBarrier();
    } else {
        workgroupBarrier();
    }
}

fn turned_quad(line: u32, place: u32, thread: u32) -> vec4f {
    let first = thread / SUBGROUP_SIZE % SLICE_SUBGROUPS * TURNED + line * TURN_PITCH + place / 4;
    var sum = bitcast<vec4f>(staged[first]);
    @unroll for (var slice = 1u; slice < SPLIT; slice++) {
        sum += bitcast<vec4f>(staged[first + slice * SLICE_SUBGROUPS * TURNED]);
    }
    return sum;
}

fn scales_of_results(input_scale: f32) -> vec2f {
    return narrowing_scales(input_scale * launch.factor + launch.scale);
}

fn store_scales(first_row: u32, rows: u32, thread: u32) {
    let end = min(first_row + ROW_TILES * TILE, rows);
    for (var row = first_row + thread % SUBGROUP_SIZE; row < end; row += SUBGROUP_SIZE) {
        result_scales[row] = scales_of_results(row_scales[row]).y;
    }
}

fn store_narrowed(row: u32, column: u32, result: vec4f, input_scale: f32) {
    const CHUNK_QUADS = 2 * SHARES;
    let line = (row / TILE * (launch.pitch / CHUNK_QUADS) + column / 4 / CHUNK_QUADS) * TILE + row % TILE;
    output_f16[line * CHUNK_QUADS + column / 4 % CHUNK_QUADS] = narrow_quad(result * scales_of_results(input_scale).x);
}

const LINE_QUADS = PLACES / select(4u, 8u, GATED); // of a gate's tiles only the even ones are stored
const SHARERS = SPLIT * SUBGROUP_SIZE;
const LINE_SHARERS = min(1u << firstTrailingBit(LINE_QUADS), SUBGROUP_SIZE);
const OWN_QUADS = LINE_QUADS / LINE_SHARERS;
const POOL = select(1u, 4u, POOLS);
const OWN_LINES = (TILE / POOL * LINE_SHARERS + SHARERS - 1) / SHARERS;
const OWN = OWN_LINES * OWN_QUADS;

// The subgroups that have the same rows and places share out a tile of rows. Threads past its edges repeat another
// quad, as a branch round each would make its loads wait for the store before.
fn sharer_of(thread: u32) -> u32 {
    return select(0, thread / SLICE_THREADS * SUBGROUP_SIZE, SPLIT > 1) + thread % SUBGROUP_SIZE;
}

fn own_place(i: u32, first_place: u32, thread: u32) -> u32 {
    let stored = (i % OWN_QUADS * LINE_SHARERS + sharer_of(thread) % LINE_SHARERS) * 4;
    let place = select(stored, stored / TILE * 2 * TILE + stored % TILE, GATED);
    return select(place, 0, column_of(first_place + place) == NO_COLUMN);
}

fn own_line(i: u32, lines: u32, thread: u32) -> u32 {
    let line = i / OWN_QUADS * (SHARERS / LINE_SHARERS) + sharer_of(thread) / LINE_SHARERS;
    return min(line, min(TILE, lines) / POOL - 1);
}

fn finish_rows(first_place: u32, first_row: u32, rows: u32, thread: u32) {
    var extras: array<Extras, OWN>;
    var scales: array<f32, OWN * POOL>;
    @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < OWN; i++) {
        let row = batch_row(first_row / POOL + own_line(i, rows - first_row, thread));
        let column = column_of(first_place + own_place(i, first_place, thread));
        extras[i] = load_extras(part * launch.most_rows + row, column);
        @unroll for (var j = 0u; j < POOL; j++) {
            scales[i * POOL + j] = row_scales[row * POOL + j];
        }
    }
    @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < OWN; i++) {
        let line = own_line(i, rows - first_row, thread);
        let place = own_place(i, first_place, thread);
        let column = column_of(first_place + place);
        var sums = turned_quad(line * POOL, place, thread) * scales[i * POOL];
        @unroll for (var j = 1u; j < POOL; j++) {
            sums = max(sums, turned_quad(line * POOL + j, place, thread) * scales[i * POOL + j]);
        }
        let across = turned_quad(line, (place ^ TILE) % PLACES, thread) * scales[i];
        let result = finished_product(extras[i], column, sums, across);
        if NARROWS {
            store_narrowed(first_row + line, column, result, scales[i]);
        } else {
            store_result(extras[i], column, result);
        }
    }
}

fn finish_products(products: ptr<function, Products>, first_place: u32, first_row: u32, rows: u32, thread: u32) {
    if NARROWS && column_of(first_place) == 0 && thread < SLICE_THREADS {
        store_scales(first_row, rows, thread);
    }
    @no_unroll for (var row_tile = 0u; row_tile < ROW_TILES; row_tile++) {
        // An index that is not constant would move the products from registers to memory.
        @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < ROW_TILES; i++) {
            if i == row_tile {
                @unroll for (var tile = 0u; tile < TILES; tile++) {
                    let own = thread / SUBGROUP_SIZE * TURNED + tile * (TILE / 4);
                    subgroupMatrixStore(&staged, own, (*products)[i][tile], true, TURN_PITCH);
                }
            }
        }
        turn_barrier();
        if first_row + row_tile * TILE < rows && column_of(first_place) != NO_COLUMN {
            finish_rows(first_place, first_row + row_tile * TILE, rows, thread);
        }
        turn_barrier();
    }
}
