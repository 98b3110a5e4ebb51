// Many rows times a matrix in f32, with no optional feature. A workgroup takes 64 rows and 64 places, one unit of
// columns at a time. A thread takes 4 rows, and a quad of places in each of two neighbouring tiles.

const THREADS = 128u;
const SIDE = 64u;

// [quad of the unit][place or row], the second index shuffled so that neighbouring threads use different banks.
var<workgroup> staged_weights: array<vec4f, 8 * SIDE>;
var<workgroup> staged_inputs: array<vec4f, 8 * SIDE>;

fn staged_index(quad: u32, line: u32) -> u32 {
    return quad * SIDE + line % 4 * 16 + ((line / 4) ^ (line / 32 * 4));
}

fn stage(group: vec3u, thread: u32, unit: u32, last_row: u32) {
    let line = thread % SIDE;
    if thread < SIDE {
        let loaded = load_unit(row_of(group.y * (SIDE / TILE), line / TILE, line % TILE), unit);
        @unroll for (var quad = 0u; quad < 8; quad++) {
            staged_weights[staged_index(quad, line)] = unit_quad(loaded, quad);
        }
    } else {
        let row = input_row(min(group.x * SIDE + line, last_row));
        @unroll for (var quad = 0u; quad < 8; quad++) {
            staged_inputs[staged_index(quad, line)] = load_input(row, unit * 8 + quad);
        }
    }
}

fn run(group: vec3u, thread: u32) {
    let rows = start_batch(group);
    if group.x * SIDE >= rows {
        return;
    }
    let first_row = thread / 8 * 4;
    let first_place = thread % 8 / 4 * (2 * TILE) + thread % 4 * 4;
    var sums: array<array<vec4f, 2>, 4>;
    @no_unroll for (var unit = 0u; unit < UNITS; unit++) {
        workgroupBarrier();
        stage(group, thread, unit, rows - 1);
        workgroupBarrier();
        @no_unroll for (var quad = 0u; quad < 8; quad++) {
            @unroll for (var i = 0u; i < 8; i++) {
                let weights = staged_weights[staged_index(quad, first_place + i / 4 * TILE + i % 4)];
                @unroll for (var row = 0u; row < 4; row++) {
                    sums[row][i / 4][i % 4] += dot(weights, staged_inputs[staged_index(quad, first_row + row)]);
                }
            }
        }
    }
    @unroll for (var i = 0u; i < 8; i++) {
        let row = group.x * SIDE + first_row + i / 2;
        let column = column_of(group.y * SIDE + first_place + i % 2 * TILE);
        if row < rows && column != NO_COLUMN {
            finish_product(load_extras(batch_row(row), column), column, sums[i / 2][i % 2], sums[i / 2][1 - i % 2]);
        }
    }
}
