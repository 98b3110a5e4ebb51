// The end of gemm_plain.wgsl. Workgroup memory takes ROUND_ROWS rows of each team at a time, joins the slices' sums, and
// gives each thread a quad of places.

const ROUND_QUADS = ROUND_ROWS * SLICE_THREADS;
const ROUND_SHARE = (ROUND_QUADS + THREADS - 1) / THREADS;

// Each of four teams in a row has its threads in another order, so that they are read from different banks.
fn turned_index(row: u32, thread: u32) -> u32 {
    return row * SLICE_THREADS + ((thread % SLICE_THREADS) ^ (thread / 8 % SLICE_TEAMS % 4));
}

fn join_slices(thread: u32) {
    for (var index = thread; index < ROUND_QUADS; index += THREADS) {
        var sum = bitcast<vec4f>(staged[index]);
        @unroll for (var slice = 1u; slice < SPLIT; slice++) {
            sum += bitcast<vec4f>(staged[slice * ROUND_QUADS + index]);
        }
        staged[index] = bitcast<vec4u>(sum);
    }
    workgroupBarrier();
}

// `quad` counts those of the team's places.
fn turned_quad(row: u32, team: u32, quad: u32) -> vec4f {
    var bits: vec4u;
    @unroll for (var i = 0u; i < 4; i++) {
        bits[i] = staged[turned_index(row, team * 8 + quad % 2 * 4 + i)][quad / 2];
    }
    return bitcast<vec4f>(bits);
}

// All of the extras are asked for first, as a load would wait for the store before it.
fn finish_round(group: vec3u, round: u32, rows: u32, thread: u32) {
    let team = thread / 8 % SLICE_TEAMS;
    let column = column_of((group.y * ACROSS + team % ACROSS) * 2 * TILE + thread % 8 * 4);
    let first_row = (group.x * DOWN + team / ACROSS) * ROWS + round * ROUND_ROWS;
    if column != NO_COLUMN {
        var extras: array<Extras, ROUND_SHARE>;
        @unroll for (var i = 0u; i < ROUND_SHARE; i++) {
            extras[i] = load_extras(batch_row(min(first_row + i * SPLIT + thread / SLICE_THREADS, rows - 1)), column);
        }
        @unroll for (var i = 0u; i < ROUND_SHARE; i++) {
            let row = i * SPLIT + thread / SLICE_THREADS;
            if (row < ROUND_ROWS) & (first_row + row < rows) {
                finish_product(extras[i], column, turned_quad(row, team, thread % 8),
                               turned_quad(row, team, (thread % 8) ^ 4));
            }
        }
    }
}

fn finish_sums(sums: Sums, group: vec3u, rows: u32, thread: u32) {
    let rounds = (min(rows - group.x * DOWN * ROWS, ROWS) + ROUND_ROWS - 1) / ROUND_ROWS;
    @no_unroll for (var round = 0u; round < rounds; round++) {
        workgroupBarrier();
        // An index that is not constant would move the sums from registers to memory. Stored as they are, they
        // would have to lie side by side, and NVIDIA's compiler would copy them there on every step.
        @unroll for (var row = 0u; row < ROWS; row++) {
            if row / ROUND_ROWS == round {
                staged[thread / SLICE_THREADS * ROUND_QUADS + turned_index(row % ROUND_ROWS, thread)] =
                    bitcast<vec4u>(sums[row]) | vec4u(launch.zero);
            }
        }
        workgroupBarrier();
        if SPLIT > 1 {
            join_slices(thread);
        }
        finish_round(group, round, rows, thread);
    }
}
