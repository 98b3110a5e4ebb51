// The keys of attention_row.wgsl, weighed on the matrix units. A team is a subgroup, and takes a tile of keys a turn.
//
// Sums do not care in which order a head's columns come. So each lane loads whole octets, straight from the cache, and
// puts their elements wherever it holds some of an operand. Scores have a line for each head. The weighted sums are
// transposed: their lines are the values' columns, so that each lane ends up with the octets that it loaded.

@group(0) @binding(0) var<storage> keys: array<vec4u>;
@group(0) @binding(1) var<storage> values: array<vec4u>;

const TEAMS = THREADS / SUBGROUP_SIZE;
const TEAM_KEYS = TILE;
const HEAD_LINES = (SHARED + LINE_SPAN - 1) / LINE_SPAN; // a lane's lines that may be a head's
// The lanes that share a line deal out a key's octets, and those that hold the same share deal out a value's.
const KEY_LOADS = (HEAD / 8 + SHARES - 1) / SHARES;
const VALUE_LOADS = (VALUE_HEAD / 8 + LINE_SPAN - 1) / LINE_SPAN;
const HEAD_TILES = (KEY_LOADS * 8 + RUN - 1) / RUN;
const VALUE_TILES = (VALUE_LOADS * 8 + LINES - 1) / LINES;

struct Fetched {
    keys: array<array<vec4u, KEY_LOADS>, LINES>,
    values: array<array<vec4u, VALUE_LOADS>, RUN>,
}

struct Softmax {
    top: array<f32, HEAD_LINES>,
    total: array<f32, HEAD_LINES>, // over this lane's share
    sums: array<Sums, VALUE_TILES>,
}

// Octets past a head's end repeat its last.
fn key_octet(load: u32, thread: u32) -> u32 {
    let octet = load * SHARES + share_of(thread);
    return select(min(octet, HEAD / 8 - 1), octet, HEAD / 8 % SHARES == 0);
}

fn value_octet(load: u32, thread: u32) -> u32 {
    let octet = load * LINE_SPAN + first_line_of(thread);
    return select(min(octet, VALUE_HEAD / 8 - 1), octet, VALUE_HEAD / 8 % LINE_SPAN == 0);
}

fn half_of(octet: vec4u, element: u32) -> f16 {
    return bitcast<vec2<f16>>(octet[element / 2])[element % 2];
}

alias QueryQuads = array<array<vec4f, 2 * KEY_LOADS>, HEAD_LINES>;

fn load_queries(task: Task, thread: u32) -> QueryQuads {
    var quads: QueryQuads;
    @unroll for (var line = 0u; line < HEAD_LINES; line++) {
        let first_quad = query_of(task, first_line_of(thread) + line * LINE_SPAN) * HEAD_QUADS;
        @unroll for (var i = 0u; i < 2 * KEY_LOADS; i++) {
            quads[line][i] = input[first_quad + 2 * key_octet(i / 2, thread) + i % 2];
        }
    }
    return quads;
}

// Zero where a lane's octet lies past the head's end. One NaN stands for all that is beyond f16's range.
fn narrow_queries(quads: QueryQuads, thread: u32) -> array<Left, HEAD_TILES> {
    var queries: array<Left, HEAD_TILES>;
    @unroll for (var line = 0u; line < HEAD_LINES; line++) {
        var largest = 0.0;
        @unroll for (var i = 0u; i < 2 * KEY_LOADS; i++) {
            largest = max(largest, largest_magnitude(quads[line][i]));
        }
        @unroll for (var load = 0u; load < KEY_LOADS; load++) {
            var packed = vec4u(narrow_quad(quads[line][2 * load]), narrow_quad(quads[line][2 * load + 1]));
            packed.x |= select(0u, 0x7fff, load == 0 && largest > LARGEST_F16);
            packed = select(vec4u(), packed, HEAD / 8 % SHARES == 0 || load * SHARES + share_of(thread) < HEAD / 8);
            @unroll for (var i = 0u; i < 8; i++) {
                queries[(load * 8 + i) / RUN][line * RUN + (load * 8 + i) % RUN] = half_of(packed, i);
            }
        }
    }
    return queries;
}

// `rows` are those of the span's first key and of `first_key`. Keys outside the span repeat the former, as unused rows
// may hold NaN.
fn fetch(task: Task, first_key: u32, rows: vec2u, thread: u32) -> Fetched {
    var fetched: Fetched;
    @unroll for (var line = 0u; line < LINES; line++) {
        let key = first_line_of(thread) + line * LINE_SPAN;
        let place = select(rows.x, rows.y + key, is_in(task.span, first_key + key)) * KEY_HEADS + task.key_head;
        @unroll for (var load = 0u; load < KEY_LOADS; load++) {
            fetched.keys[line][load] = keys[place * (HEAD / 8) + key_octet(load, thread)];
        }
    }
    @unroll for (var element = 0u; element < RUN; element++) {
        let key = column_in_tile(element, thread);
        let place = select(rows.x, rows.y + key, is_in(task.span, first_key + key)) * KEY_HEADS + task.key_head;
        @unroll for (var load = 0u; load < VALUE_LOADS; load++) {
            fetched.values[element][load] = values[place * (VALUE_HEAD / 8) + value_octet(load, thread)];
        }
    }
    return fetched;
}

fn score_keys(queries: array<Left, HEAD_TILES>, fetched: Fetched) -> Sums {
    var rights: array<Right, HEAD_TILES>;
    @unroll for (var line = 0u; line < LINES; line++) {
        @unroll for (var i = 0u; i < KEY_LOADS * 8; i++) {
            rights[i / RUN][line * RUN + i % RUN] = half_of(fetched.keys[line][i / 8], i % 8);
        }
    }
    var scores: Sums;
    @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < HEAD_TILES; tile++) {
        scores = subgroupMatrixMultiplyAccumulate(queries[tile], rights[tile], scores);
    }
    return scores;
}

// Turns scores into weights, and shrinks what was summed under a lower top. Until a key is seen, every weight is 1; the
// first real score shrinks all that to 0.
fn weigh(state: ptr<function, Softmax>, all_scores: Sums, span: Span, first_key: u32, thread: u32) -> Right {
    var scores = all_scores;
    var weights: Right;
    var shrinks: array<f32, RUN>; // of the heads that are this lane's columns of the sums
    @unroll for (var line = 0u; line < HEAD_LINES; line++) {
        var masked: array<f32, RUN>;
        var top = (*state).top[line];
        @unroll for (var i = 0u; i < RUN; i++) {
            let score = capped(scores[line * RUN + i] * (launch.factor * LOG2_E));
            masked[i] = select(NO_SCORE, score, is_in(span, first_key + column_in_tile(i, thread)));
            top = max(top, masked[i]);
        }
        top = line_max(top);
        let shrink = exp2((*state).top[line] - top);
        (*state).top[line] = top;
        (*state).total[line] *= shrink;
        @unroll for (var i = 0u; i < RUN; i++) {
            let weight = exp2(masked[i] - top);
            (*state).total[line] += weight;
            weights[line * RUN + i] = f16(weight);
            let head = column_in_tile(i, thread);
            let theirs = subgroupShuffle(shrink, head % LINE_SPAN * LINE_LANES);
            shrinks[i] = select(shrinks[i], theirs, HEAD_LINES == 1 || head / LINE_SPAN == line);
        }
    }
    @unroll for (var i = 0u; i < VALUE_TILES * LINES * RUN; i++) {
        if RUN_COLUMNS[i % RUN] < SHARED {
            (*state).sums[i / (LINES * RUN)][i % (LINES * RUN)] *= shrinks[i % RUN];
        }
    }
    return weights;
}

fn transpose_values(fetched: Fetched) -> array<Left, VALUE_TILES> {
    var lefts: array<Left, VALUE_TILES>;
    @unroll for (var i = 0u; i < VALUE_LOADS * 8; i++) {
        @unroll for (var element = 0u; element < RUN; element++) {
            lefts[i / LINES][i % LINES * RUN + element] = half_of(fetched.values[element][i / 8], i % 8);
        }
    }
    return lefts;
}

fn add_values(state: ptr<function, Softmax>, lefts: array<Left, VALUE_TILES>, weights: Right) {
    @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < VALUE_TILES; tile++) {
        (*state).sums[tile] = subgroupMatrixMultiplyAccumulate(lefts[tile], weights, (*state).sums[tile]);
    }
}

fn leave_sums(all_sums: array<Sums, VALUE_TILES>, thread: u32) {
    var sums = all_sums;
    @unroll for (var element = 0u; element < RUN; element++) {
        let head = column_in_tile(element, thread);
        @unroll for (var quad = 0u; quad < 2 * VALUE_LOADS; quad++) {
            var sum: vec4f;
            @unroll for (var i = 0u; i < 4; i++) {
                sum[i] = sums[(quad * 4 + i) / LINES][(quad * 4 + i) % LINES * RUN + element];
            }
            let octet = quad / 2 * LINE_SPAN + first_line_of(thread);
            if RUN_COLUMNS[element] < SHARED && head < SHARED && octet < VALUE_HEAD / 8 {
                team_sums[thread / SUBGROUP_SIZE][head][2 * octet + quad % 2] = sum;
            }
        }
    }
}

fn weigh_keys(task: Task, thread: u32) {
    let team = thread / SUBGROUP_SIZE;
    var turn_key = task.first_key;
    var rows = vec2u(cache_row(task.span.first), cache_row(turn_key + team * TILE));
    let queries = narrow_queries(load_queries(task, thread), thread);
    var state: Softmax;
    @unroll for (var line = 0u; line < HEAD_LINES; line++) {
        state.top[line] = NO_SCORE;
    }
    // Each subgroup leaves by itself. In a loop that all leave together, NVIDIA's driver starts the values' loads only
    // once the keys have come.
    @no_unroll loop {
        let first_key = turn_key + team * TILE;
        let fetched = fetch(task, first_key, rows, thread);
        turn_key += task.parts * TURN_KEYS;
        rows.y = cache_row(turn_key + team * TILE);
        let scores = score_keys(queries, fetched);
        add_values(&state, transpose_values(fetched), weigh(&state, scores, task.span, first_key, thread));
        if turn_key + team * TILE > task.span.last {
            break;
        }
    }
    leave_sums(state.sums, thread);
    @unroll for (var line = 0u; line < HEAD_LINES; line++) {
        let total = line_sum(state.total[line]);
        let head = first_line_of(thread) + line * LINE_SPAN;
        if share_of(thread) == 0 && head < SHARED {
            team_totals[team][head] = vec2f(state.top[line], total);
        }
    }
}
