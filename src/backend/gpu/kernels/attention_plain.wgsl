// Flash attention in f32, without matrix units. A workgroup takes QUERIES rows of one head through KEYS keys a turn. A
// team of TEAM threads has ROWS of those rows: first each thread scores its own quads of keys, then it sums its own quads
// of the values. Operands pass through workgroup memory in pieces, each on its way from memory during the one before.
//
// Under PARTS, `first` workgroups share out the keys, as in attention_matrix.wgsl.

@group(0) @binding(5) var<storage, read_write> log_totals: array<f32>;

const TEAMS = THREADS / TEAM;
const QUERIES = TEAMS * ROWS;
const KEY_QUADS = KEYS / 4;
const OWN_KEY_QUADS = KEY_QUADS / TEAM;
const OWN_VALUE_QUADS = (VALUE_QUADS + TEAM - 1) / TEAM;
const_assert PAGE_ROWS % KEYS == 0;

// For scoring, a piece is DEPTH quads of each query and then of each key. For summing it is PIECE_KEYS values, which
// follow the weights. Odd pitches put neighbouring lines in different banks.
const DEPTH_PITCH = DEPTH | 1;
const WEIGHT_PITCH = KEY_QUADS | 1;
const VALUES_START = QUERIES * WEIGHT_PITCH;
var<workgroup> staged: array<vec4f, max((QUERIES + KEYS) * DEPTH_PITCH, VALUES_START + PIECE_KEYS * VALUE_QUADS)>;

const DEPTH_PIECES = (HEAD_QUADS + DEPTH - 1) / DEPTH;
const QUERY_LOADS = (QUERIES * DEPTH + THREADS - 1) / THREADS;
const KEY_LOADS = (KEYS * DEPTH + THREADS - 1) / THREADS;
const VALUE_LOADS = (PIECE_KEYS * VALUE_QUADS + THREADS - 1) / THREADS;

struct Task {
    head: u32,
    first_row: u32,
    last_row: u32,
    span: Span,
}

struct Operands {
    queries: array<vec4f, QUERY_LOADS>,
    keys: array<vec4u, KEY_LOADS>,
}

alias Values = array<vec4u, VALUE_LOADS>;
alias Scores = array<array<vec4f, OWN_KEY_QUADS>, ROWS>;

struct Softmax {
    top: array<f32, ROWS>,
    total: array<f32, ROWS>, // over this thread's keys
    sums: array<array<vec4f, OWN_VALUE_QUADS>, ROWS>,
}

// Counted within the workgroup.
fn own_row(row: u32, thread: u32) -> u32 {
    return row * TEAMS + thread / TEAM;
}

// Keys outside the span repeat the nearest within it, as unused rows may hold NaN.
fn key_place(task: Task, turn: u32, key: u32) -> u32 {
    let first = min(turn, task.span.last / KEYS) * KEYS;
    let within = clamp(first + key, task.span.first, task.span.last) - first;
    return (cache_row(first) + within) * KEY_HEADS + task.head / GROUP;
}

// The keys of a quad are KEY_QUADS lines apart, so that neighbouring threads read neighbouring lines.
fn fetch_operands(task: Task, turn: u32, piece: u32, thread: u32) -> Operands {
    var fetched: Operands;
    @unroll for (var i = 0u; i < QUERY_LOADS; i++) {
        let place = load_place(i, QUERIES, DEPTH, thread);
        let query = query_row(min(task.first_row + place.x, task.last_row)) * HEADS + task.head;
        fetched.queries[i] = input[query * HEAD_QUADS + min(piece * DEPTH + place.y, HEAD_QUADS - 1)];
    }
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        let place = load_place(i, KEYS, DEPTH, thread);
        let key = place.x % KEY_QUADS * 4 + place.x / KEY_QUADS;
        fetched.keys[i] = key_bits(key_place(task, turn, key), piece * DEPTH + place.y);
    }
    return fetched;
}

fn stage_operands(fetched: Operands, thread: u32) {
    @unroll for (var i = 0u; i < QUERY_LOADS; i++) {
        let place = load_place(i, QUERIES, DEPTH, thread);
        staged[place.x * DEPTH_PITCH + place.y] = fetched.queries[i];
    }
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        let place = load_place(i, KEYS, DEPTH, thread);
        staged[(QUERIES + place.x) * DEPTH_PITCH + place.y] = widened(fetched.keys[i]);
    }
}

fn score_quad(scores: ptr<function, Scores>, quad: u32, thread: u32) {
    @unroll for (var own = 0u; own < OWN_KEY_QUADS; own++) {
        var keys: mat4x4f;
        @unroll for (var i = 0u; i < 4; i++) {
            keys[i] = staged[(QUERIES + i * KEY_QUADS + own * TEAM + thread % TEAM) * DEPTH_PITCH + quad];
        }
        @unroll for (var row = 0u; row < ROWS; row++) {
            let query = staged[own_row(row, thread) * DEPTH_PITCH + quad];
            (*scores)[row][own] = add_product((*scores)[row][own], transpose(keys), query);
        }
    }
}

// Leaves the next turn's first piece in `next`.
fn score(next: ptr<function, Operands>, task: Task, turn: u32, thread: u32) -> Scores {
    var scores: Scores;
    @no_unroll for (var piece = 0u; piece < DEPTH_PIECES; piece++) {
        workgroupBarrier();
        stage_operands(*next, thread);
        let is_last = piece == DEPTH_PIECES - 1;
        *next = fetch_operands(task, turn + u32(is_last), select(piece + 1, 0, is_last), thread);
        workgroupBarrier();
        @unroll(UNROLLS_PIECES) for (var quad = 0u; quad < DEPTH; quad++) {
            if (HEAD_QUADS % DEPTH == 0) | (piece * DEPTH + quad < HEAD_QUADS) {
                score_quad(&scores, quad, thread);
            }
        }
    }
    return scores;
}

// Stages the scores' weights, and shrinks what was summed under a lower top. Until a key is seen, every weight is 1; the
// first real score shrinks all that to 0.
fn weigh(state: ptr<function, Softmax>, scores: Scores, last_keys: array<u32, ROWS>, turn: u32, thread: u32) {
    @unroll for (var row = 0u; row < ROWS; row++) {
        var masked: array<vec4f, OWN_KEY_QUADS>;
        var top = (*state).top[row];
        @unroll for (var i = 0u; i < 4 * OWN_KEY_QUADS; i++) {
            let key = turn * KEYS + (i / 4 * TEAM + thread % TEAM) * 4 + i % 4;
            let seen = (key <= last_keys[row]) & (!WINDOWED | (last_keys[row] - key < launch.limit));
            masked[i / 4][i % 4] = select(NO_SCORE, capped(scores[row][i / 4][i % 4] * (launch.factor * LOG2_E)), seen);
            top = max(top, masked[i / 4][i % 4]);
        }
        top = team_max(top, thread, TEAM);
        let shrink = exp2((*state).top[row] - top);
        (*state).top[row] = top;
        (*state).total[row] *= shrink;
        @unroll for (var own = 0u; own < OWN_KEY_QUADS; own++) {
            let weights = exp2(masked[own] - top);
            (*state).total[row] += dot(weights, vec4f(1));
            staged[own_row(row, thread) * WEIGHT_PITCH + own * TEAM + thread % TEAM] = weights;
        }
        @unroll for (var own = 0u; own < OWN_VALUE_QUADS; own++) {
            (*state).sums[row][own] *= shrink;
        }
    }
}

fn fetch_values(task: Task, turn: u32, first_key: u32, thread: u32) -> Values {
    var fetched: Values;
    @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
        let place = load_place(i, PIECE_KEYS, VALUE_QUADS, thread);
        fetched[i] = value_bits(key_place(task, turn, min(first_key, KEYS - PIECE_KEYS) + place.x), place.y);
    }
    return fetched;
}

fn sum_quad(state: ptr<function, Softmax>, first_key: u32, key: u32, thread: u32) {
    @unroll for (var own = 0u; own < OWN_VALUE_QUADS; own++) {
        let quad = min(own * TEAM + thread % TEAM, VALUE_QUADS - 1);
        var values: mat4x4f;
        @unroll for (var i = 0u; i < 4; i++) {
            values[i] = staged[VALUES_START + (key + i) * VALUE_QUADS + quad];
        }
        @unroll for (var row = 0u; row < ROWS; row++) {
            let weights = staged[own_row(row, thread) * WEIGHT_PITCH + first_key / 4 + key / 4];
            (*state).sums[row][own] = add_product((*state).sums[row][own], values, weights);
        }
    }
}

fn sum_values(state: ptr<function, Softmax>, first_values: Values, task: Task, turn: u32, thread: u32) {
    var next = first_values;
    @no_unroll for (var first_key = 0u; first_key < min(KEYS, task.span.last + 1 - turn * KEYS); first_key += PIECE_KEYS) {
        workgroupBarrier();
        @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
            let place = load_place(i, PIECE_KEYS, VALUE_QUADS, thread);
            staged[VALUES_START + place.x * VALUE_QUADS + place.y] = widened(next[i]);
        }
        next = fetch_values(task, turn, first_key + PIECE_KEYS, thread);
        workgroupBarrier();
        @unroll(UNROLLS_PIECES) for (var key = 0u; key < PIECE_KEYS; key += 4) {
            sum_quad(state, first_key, key, thread);
        }
    }
}

fn store_rows(state: Softmax, task: Task, part: u32, thread: u32) {
    @unroll for (var row = 0u; row < ROWS; row++) {
        let total = team_sum(state.total[row], thread, TEAM);
        let scale = select(1 / total, 0, PARTS && total == 0);
        let place = (part * launch.limit + query_row(task.first_row + own_row(row, thread))) * HEADS + task.head;
        if task.first_row + own_row(row, thread) <= task.last_row {
            @unroll for (var own = 0u; own < OWN_VALUE_QUADS; own++) {
                if own * TEAM + thread % TEAM < VALUE_QUADS {
                    output[place * VALUE_QUADS + own * TEAM + thread % TEAM] = state.sums[row][own] * scale;
                }
            }
            if PARTS && thread % TEAM == 0 {
                log_totals[place] = state.top[row] + log2(max(total, 1));
            }
        }
    }
}

fn run(group: vec3u, thread: u32) {
    batch = group.z;
    let part = select(0, group.x / HEADS, PARTS);
    let blocks = (row_count() + QUERIES - 1) / QUERIES;
    if group.y >= blocks {
        return;
    }
    // Later queries have more keys, so they start first.
    let first_row = (blocks - 1 - group.y) * QUERIES;
    let last_row = min(first_row + QUERIES, row_count()) - 1;
    let task = Task(group.x % HEADS, first_row, last_row, span_of(first_row, last_row));
    let turns = task.span.last / KEYS + 1;
    let part_turns = select(turns, (turns + launch.first - 1) / launch.first, PARTS);
    let start = task.span.first / KEYS + part * part_turns;

    var state: Softmax;
    var last_keys: array<u32, ROWS>;
    @unroll for (var row = 0u; row < ROWS; row++) {
        state.top[row] = NO_SCORE;
        last_keys[row] = last_key_of(min(first_row + own_row(row, thread), last_row));
    }
    var next: Operands;
    if is_opaquely_true() {
        next = fetch_operands(task, start, 0, thread);
    }
    @no_unroll for (var turn = start; turn < min((part + 1) * part_turns, turns); turn++) {
        let scores = score(&next, task, turn, thread);
        var values: Values;
        if is_opaquely_true() {
            values = fetch_values(task, turn, 0, thread);
        }
        workgroupBarrier();
        weigh(&state, scores, last_keys, turn, thread);
        sum_values(&state, values, task, turn, thread);
    }
    store_rows(state, task, part, thread);
}
