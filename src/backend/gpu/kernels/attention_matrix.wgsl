// Flash attention on the matrix units, over f16 keys and values. A subgroup takes ROW_TILES tiles of queries of one head,
// and the workgroup stages KEYS keys, and then their values. Scores stay in registers: a lane holds the same elements of
// a result as of a left operand.
//
// Under PARTS, `first` workgroups share out the keys. Each writes a result of its own as f16, `limit` rows after the one
// before, with the logarithm of its total for attention_merge.wgsl.

@group(0) @binding(0) var<storage> keys: array<vec4u>;
@group(0) @binding(1) var<storage> values: array<vec4u>;
@group(0) @binding(2) var<storage> query_pairs: array<vec2f>;
@group(0) @binding(2) var<storage> query_words: array<u32>;
@group(0) @binding(5) var<storage, read_write> log_totals: array<f32>;

const THREADS = SUBGROUPS * SUBGROUP_SIZE;
const HEAD_TILES = (HEAD + TILE - 1) / TILE;
const VALUE_TILES = (VALUE_HEAD + TILE - 1) / TILE;
const KEY_TILES = KEYS / TILE;
const OWN_LINES = ROW_TILES * LINES;

// A staged row is a key, its value, and one octet that moves the next row to other banks. Both fill whole tiles by
// repeating their last octet; the queries are zero there.
const KEY_OCTETS = HEAD_TILES * TILE / 8;
const VALUE_OCTETS = VALUE_TILES * TILE / 8;
const PITCH = (KEY_OCTETS + VALUE_OCTETS) | 1;
var<workgroup> staged: array<vec4u, KEYS * PITCH>;

const KEY_LOADS = (KEYS * KEY_OCTETS + THREADS - 1) / THREADS;
const VALUE_LOADS = (KEYS * VALUE_OCTETS + THREADS - 1) / THREADS;

// A line's top follows its scores only when they pass it by this much, so that its sums seldom have to shrink.
const HEADROOM = 8.0;
const NO_TOP = -1e30;

// The state of a subgroup's queries, one entry for each line that the lane holds.
struct Softmax {
    top: array<f32, OWN_LINES>,
    total: array<f32, OWN_LINES>, // over this lane's share
    sums: array<Sums, ROW_TILES * VALUE_TILES>,
}

alias Queries = array<Left, ROW_TILES * HEAD_TILES>;
alias Scores = array<array<f32, KEY_TILES * RUN>, OWN_LINES>;
alias Weights = array<Left, ROW_TILES * KEY_TILES>;

// The key and the octet that a thread's `load`th load brings. Spare threads repeat the last one.
fn load_place(load: u32, octets: u32, thread: u32) -> vec2u {
    if THREADS % octets == 0 && (load + 1) * THREADS <= KEYS * octets {
        return vec2u(load * (THREADS / octets) + thread / octets, thread % octets);
    }
    let index = min(load * THREADS + thread, KEYS * octets - 1);
    return vec2u(index / octets, index % octets);
}

// The keys of one turn. Those outside the span repeat the nearest within it, as unused rows may hold NaN.
struct Source {
    first_head: u32,
    least: u32,
    most: u32,
}

fn source_of(turn: u32, key_head: u32, span: Span) -> Source {
    let first = min(turn * KEYS, span.last);
    return Source(cache_row(first) * KEY_HEADS + key_head, select(0, max(span.first, first) - first, WINDOWED),
                  span.last - first);
}

fn octet_index(source: Source, place: vec2u, octets: u32) -> u32 {
    return (source.first_head + clamp(place.x, source.least, source.most) * KEY_HEADS) * octets +
           min(place.y, octets - 1);
}

fn fetch_keys(source: Source, thread: u32) -> array<vec4u, KEY_LOADS> {
    var fetched: array<vec4u, KEY_LOADS>;
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        fetched[i] = keys[octet_index(source, load_place(i, KEY_OCTETS, thread), HEAD / 8)];
    }
    return fetched;
}

fn fetch_values(source: Source, thread: u32) -> array<vec4u, VALUE_LOADS> {
    var fetched: array<vec4u, VALUE_LOADS>;
    @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
        fetched[i] = values[octet_index(source, load_place(i, VALUE_OCTETS, thread), VALUE_HEAD / 8)];
    }
    return fetched;
}

fn stage(octet: vec4u, load: u32, first: u32, octets: u32, thread: u32) {
    let place = load_place(load, octets, thread);
    if (load + 1) * THREADS <= KEYS * octets || load * THREADS + thread < KEYS * octets {
        staged[place.x * PITCH + first + place.y] = octet;
    }
}

// Queries that come as f32 are scaled before they are narrowed.
fn score_scale() -> f32 {
    return select(1, launch.factor * LOG2_E, QUERIES_F16);
}

fn score(queries: Queries) -> Scores {
    var tiles: array<Sums, ROW_TILES * KEY_TILES>;
    @unroll(UNROLLS_PRODUCTS) for (var depth = 0u; depth < HEAD_TILES; depth++) {
        @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < KEY_TILES; tile++) {
            let right = subgroupMatrixLoad<Right>(&staged, tile * TILE * PITCH + depth * (TILE / 8), true, PITCH);
            @unroll for (var down = 0u; down < ROW_TILES; down++) {
                let at = down * KEY_TILES + tile;
                tiles[at] = subgroupMatrixMultiplyAccumulate(queries[down * HEAD_TILES + depth], right, tiles[at]);
            }
        }
    }
    return lines_of_scores(tiles);
}

// Drivers keep a matrix in registers only if every index into it is plain once its own function's loops are unrolled.
fn lines_of_scores(all_tiles: array<Sums, ROW_TILES * KEY_TILES>) -> Scores {
    var tiles = all_tiles;
    var scores: Scores;
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            scores[line][i] = capped(tiles[line / LINES * KEY_TILES + i / RUN][line % LINES * RUN + i % RUN]);
        }
    }
    return scores;
}

// Whether a key is hidden from one of the lane's lines, or a score is too far above its top. `visible` counts the keys
// here up to each line's last.
fn is_unsettled(tops: array<f32, OWN_LINES>, scores: Scores, visible: array<i32, OWN_LINES>) -> bool {
    var found = (visible[0] < i32(KEYS)) | (WINDOWED & (u32(visible[OWN_LINES - 1]) > launch.limit));
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        var peak = scores[line][0];
        @unroll for (var i = 1u; i < KEY_TILES * RUN; i++) {
            peak = max(peak, scores[line][i]);
        }
        found |= peak * score_scale() > tops[line] + HEADROOM;
    }
    return found;
}

// Hides keys and raises tops. What becomes of a line depends on no other.
fn settle(state: ptr<function, Softmax>, scores: ptr<function, Scores>, visible: array<i32, OWN_LINES>, thread: u32) {
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        var peak = NO_SCORE;
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            let key = i32(column_in_head(i, thread));
            let seen = (key < visible[line]) & (!WINDOWED | (u32(visible[line] - key) <= launch.limit));
            (*scores)[line][i] = select(NO_SCORE, (*scores)[line][i], seen);
            peak = max(peak, (*scores)[line][i]);
        }
        peak = line_max(peak) * score_scale();
        let top = select((*state).top[line], peak, peak > (*state).top[line] + HEADROOM);
        let shrink = exp2((*state).top[line] - top);
        (*state).top[line] = top;
        (*state).total[line] *= shrink;
        @unroll for (var i = 0u; i < VALUE_TILES * RUN; i++) {
            (*state).sums[line / LINES * VALUE_TILES + i / RUN][line % LINES * RUN + i % RUN] *= shrink;
        }
    }
}

fn weigh(state: ptr<function, Softmax>, scores: Scores) -> Weights {
    var weights: Weights;
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            let weight = exp2(fma(scores[line][i], score_scale(), -(*state).top[line]));
            (*state).total[line] += weight;
            weights[line / LINES * KEY_TILES + i / RUN][line % LINES * RUN + i % RUN] = f16(weight);
        }
    }
    return weights;
}

fn add_values(state: ptr<function, Softmax>, weights: Weights) {
    @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < KEY_TILES; tile++) {
        @unroll(UNROLLS_PRODUCTS) for (var depth = 0u; depth < VALUE_TILES; depth++) {
            let right =
                subgroupMatrixLoad<Right>(&staged, tile * TILE * PITCH + KEY_OCTETS + depth * (TILE / 8), false, PITCH);
            @unroll for (var down = 0u; down < ROW_TILES; down++) {
                let at = down * VALUE_TILES + depth;
                (*state).sums[at] =
                    subgroupMatrixMultiplyAccumulate(weights[down * KEY_TILES + tile], right, (*state).sums[at]);
            }
        }
    }
}

// The column of a line's `i`th element, counted over several tiles side by side.
fn column_in_head(i: u32, thread: u32) -> u32 {
    return i / RUN * TILE + column_in_tile(i, thread);
}

fn load_query_pair(index: u32) -> u32 {
    if QUERIES_F16 {
        return query_words[index];
    }
    return pack_or_poison(query_pairs[index] * (launch.factor * LOG2_E));
}

fn load_queries(rows: array<u32, OWN_LINES>, head: u32, thread: u32) -> Queries {
    var queries: Queries;
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        @unroll for (var i = 0u; i < HEAD_TILES * RUN; i += AT_ONCE) {
            let column = column_in_head(i, thread);
            let pair = load_query_pair((query_row(rows[line]) * COLUMNS + head * HEAD + min(column, HEAD - 2)) / 2);
            let halves = bitcast<vec2<f16>>(select(0, pair, HEAD % TILE == 0 || column < HEAD));
            @unroll for (var j = 0u; j < AT_ONCE; j++) {
                queries[line / LINES * HEAD_TILES + i / RUN][line % LINES * RUN + i % RUN + j] =
                    halves[select(j, column % 2, RUN == 1)];
            }
        }
    }
    return queries;
}

alias Line = array<f32, VALUE_TILES * RUN>;
fn lines_of_sums(all_sums: array<Sums, ROW_TILES * VALUE_TILES>) -> array<Line, OWN_LINES> {
    var sums = all_sums;
    var lines: array<Line, OWN_LINES>;
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        @unroll for (var i = 0u; i < VALUE_TILES * RUN; i++) {
            lines[line][i] = sums[line / LINES * VALUE_TILES + i / RUN][line % LINES * RUN + i % RUN];
        }
    }
    return lines;
}

// A row that is not `is_real` repeats the last.
fn store_line(sums: Line, top: f32, total: f32, part: u32, row: u32, head: u32, is_real: bool, thread: u32) {
    let scale = select(1 / total, 0, PARTS && total == 0);
    let place = (part * launch.limit + row) * HEADS + head;
    @unroll for (var i = 0u; i < VALUE_TILES * RUN; i += AT_ONCE) {
        let column = column_in_head(i, thread);
        var pair = vec2f(sums[i], sums[i + AT_ONCE - 1]) * scale;
        if AT_ONCE == 1 {
            pair.y = subgroupShuffleXor(pair.x, SHARE_LANES);
        }
        if is_real && (VALUE_HEAD % TILE == 0 || column < VALUE_HEAD) && (AT_ONCE == 2 || column % 2 == 0) {
            if PARTS {
                output_words[(place * VALUE_HEAD + column) / 2] = narrow_mean(pair);
            } else {
                store_pair(row, head * VALUE_HEAD + column, pair);
            }
        }
    }
    if is_real && share_of(thread) == 0 {
        if PARTS {
            log_totals[place] = top + log2(max(total, 0.5));
        } else if head == 0 {
            store_scale(row);
        }
    }
}

fn run(group: vec3u, thread: u32) {
    const QUERIES = SUBGROUPS * ROW_TILES * TILE;
    batch = group.z;
    let head = group.x % HEADS;
    let part = select(0, group.x / HEADS, PARTS);
    let row_total = row_count();
    let blocks = (row_total + QUERIES - 1) / QUERIES;
    if group.y >= blocks {
        return;
    }
    // Later queries have more keys, so they start first.
    let first_query = (blocks - 1 - group.y) * QUERIES;
    let span = span_of(first_query, min(first_query + QUERIES, row_total) - 1);
    let turns = span.last / KEYS + 1;
    let part_turns = select(turns, (turns + launch.first - 1) / launch.first, PARTS);
    let start = span.first / KEYS + part * part_turns;
    let end = min((part + 1) * part_turns, turns);
    var source = source_of(start, head / GROUP, span);
    var next_keys: array<vec4u, KEY_LOADS>;
    if is_opaquely_true() {
        next_keys = fetch_keys(source, thread);
    }

    var state: Softmax;
    var rows: array<u32, OWN_LINES>;
    var positions: array<u32, OWN_LINES>;
    let first_row = first_query + thread / SUBGROUP_SIZE * ROW_TILES * TILE + first_line_of(thread);
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        rows[line] = min(first_row + line * LINE_SPAN, row_total - 1);
        positions[line] = last_key_of(rows[line]);
        state.top[line] = NO_TOP;
    }
    let queries = load_queries(rows, head, thread);

    @no_unroll for (var turn = start; turn < end; turn++) {
        @unroll for (var i = 0u; i < KEY_LOADS; i++) {
            stage(next_keys[i], i, 0, KEY_OCTETS, thread);
        }
        let next_values = fetch_values(source, thread);
        source = source_of(turn + 1, head / GROUP, span);
        workgroupBarrier();
        var scores = score(queries);
        @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
            stage(next_values[i], i, KEY_OCTETS, VALUE_OCTETS, thread);
        }
        next_keys = fetch_keys(source, thread);
        workgroupBarrier();
        var visible: array<i32, OWN_LINES>;
        @unroll for (var line = 0u; line < OWN_LINES; line++) {
            visible[line] = i32(positions[line]) + 1 - i32(turn * KEYS);
        }
        if subgroupAny(is_unsettled(state.top, scores, visible)) {
            settle(&state, &scores, visible, thread);
        }
        let weights = weigh(&state, scores);
        add_values(&state, weights);
    }

    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        state.total[line] = line_sum(state.total[line]);
    }
    let lines = lines_of_sums(state.sums);
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        store_line(lines[line], state.top[line], state.total[line], part, query_row(rows[line]), head,
                   first_row + line * LINE_SPAN < row_total, thread);
    }
}
