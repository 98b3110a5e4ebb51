// Flash attention on the matrix units, over f16 keys and values. A subgroup takes a tile of queries of one head, and the
// workgroup stages KEYS keys and values at a time. Scores stay in registers: a lane holds the same elements of a result
// as of a left operand.
//
// Under PARTS, `first` workgroups share out the keys. Each writes a result of its own, `limit` rows after the one before,
// with the logarithm of its total for attention_merge.wgsl.

@group(0) @binding(0) var<storage> keys: array<vec4u>;
@group(0) @binding(1) var<storage> values: array<vec4u>;
@group(0) @binding(2) var<storage> query_pairs: array<vec2f>;
@group(0) @binding(4) var<storage, read_write> output_pairs: array<vec2f>;
@group(0) @binding(4) var<storage, read_write> output_floats: array<f32>;
@group(0) @binding(5) var<storage, read_write> log_totals: array<f32>;

const THREADS = SUBGROUPS * SUBGROUP_SIZE;
const HEAD_TILES = (HEAD + TILE - 1) / TILE;
const VALUE_TILES = (VALUE_HEAD + TILE - 1) / TILE;
const KEY_TILES = KEYS / TILE;

// A staged row is a key, its value, and one octet that moves the next row to other banks. Both fill whole tiles by
// repeating their last octet; the queries are zero there.
const KEY_OCTETS = HEAD_TILES * TILE / 8;
const VALUE_OCTETS = VALUE_TILES * TILE / 8;
const PITCH = (KEY_OCTETS + VALUE_OCTETS) | 1;
var<workgroup> staged: array<vec4u, 2 * KEYS * PITCH>;

const KEY_LOADS = (KEYS * KEY_OCTETS + THREADS - 1) / THREADS;
const VALUE_LOADS = (KEYS * VALUE_OCTETS + THREADS - 1) / THREADS;

struct Fetched {
    keys: array<vec4u, KEY_LOADS>,
    values: array<vec4u, VALUE_LOADS>,
}

// The state of a subgroup's queries, one entry for each line that the lane holds.
struct Softmax {
    top: array<f32, LINES>,
    total: array<f32, LINES>, // over this lane's share
    sums: array<Sums, VALUE_TILES>,
}

// The key and the octet that a thread's `load`th load brings. Spare threads repeat the last one.
fn load_place(load: u32, octets: u32, thread: u32) -> vec2u {
    let index = min(load * THREADS + thread, KEYS * octets - 1);
    return vec2u(index / octets, index % octets);
}

// Keys outside the span repeat the nearest within it, as unused rows may hold NaN.
fn fetch(key_head: u32, first_key: u32, span: Span, thread: u32) -> Fetched {
    let first = min(first_key, span.last);
    let least = vec2u(select(0, max(span.first, first) - first, WINDOWED), 0);
    let first_head = cache_row(first) * KEY_HEADS + key_head;
    var fetched: Fetched;
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        let place = clamp(load_place(i, KEY_OCTETS, thread), least, vec2u(span.last - first, HEAD / 8 - 1));
        fetched.keys[i] = keys[(first_head + place.x * KEY_HEADS) * (HEAD / 8) + place.y];
    }
    @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
        let place = clamp(load_place(i, VALUE_OCTETS, thread), least, vec2u(span.last - first, VALUE_HEAD / 8 - 1));
        fetched.values[i] = values[(first_head + place.x * KEY_HEADS) * (VALUE_HEAD / 8) + place.y];
    }
    return fetched;
}

fn stage(fetched: Fetched, side: u32, thread: u32) {
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        let place = load_place(i, KEY_OCTETS, thread);
        if KEYS * KEY_OCTETS % THREADS == 0 || i * THREADS + thread < KEYS * KEY_OCTETS {
            staged[side + place.x * PITCH + place.y] = fetched.keys[i];
        }
    }
    @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
        let place = load_place(i, VALUE_OCTETS, thread);
        if KEYS * VALUE_OCTETS % THREADS == 0 || i * THREADS + thread < KEYS * VALUE_OCTETS {
            staged[side + place.x * PITCH + KEY_OCTETS + place.y] = fetched.values[i];
        }
    }
}

// Turns scores into weights, and shrinks what was summed under a lower top. `visible` counts the keys here up to each
// line's last. Until a key is seen, every weight is 1; the first real score shrinks all that to 0.
fn weigh(state: ptr<function, Softmax>, all_scores: array<Sums, KEY_TILES>, visible: array<i32, LINES>, thread: u32)
    -> array<Left, KEY_TILES> {
    var scores = all_scores;
    var weights: array<Left, KEY_TILES>;
    @unroll for (var line = 0u; line < LINES; line++) {
        var masked: array<f32, KEY_TILES * RUN>;
        var top = (*state).top[line];
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            let key = i32(i / RUN * TILE + column_in_tile(i, thread));
            let seen = (key < visible[line]) & (!WINDOWED | (u32(visible[line] - key) <= launch.limit));
            masked[i] = select(NO_SCORE, capped(scores[i / RUN][line * RUN + i % RUN]), seen);
            top = max(top, masked[i]);
        }
        top = line_max(top);
        let shrink = exp2((*state).top[line] - top);
        (*state).top[line] = top;
        (*state).total[line] *= shrink;
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            let weight = exp2(masked[i] - top);
            (*state).total[line] += weight;
            weights[i / RUN][line * RUN + i % RUN] = f16(weight);
        }
        @unroll for (var i = 0u; i < VALUE_TILES * RUN; i++) {
            (*state).sums[i / RUN][line * RUN + i % RUN] *= shrink;
        }
    }
    return weights;
}

fn attend(state: ptr<function, Softmax>, queries: array<Left, HEAD_TILES>, side: u32, visible: array<i32, LINES>,
          thread: u32) {
    var scores: array<Sums, KEY_TILES>;
    @unroll(UNROLLS_PRODUCTS) for (var depth = 0u; depth < HEAD_TILES; depth++) {
        @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < KEY_TILES; tile++) {
            let right = subgroupMatrixLoad<Right>(&staged, side + tile * TILE * PITCH + depth * (TILE / 8), true, PITCH);
            scores[tile] = subgroupMatrixMultiplyAccumulate(queries[depth], right, scores[tile]);
        }
    }
    let weights = weigh(state, scores, visible, thread);
    @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < KEY_TILES; tile++) {
        @unroll(UNROLLS_PRODUCTS) for (var depth = 0u; depth < VALUE_TILES; depth++) {
            let at = side + tile * TILE * PITCH + KEY_OCTETS + depth * (TILE / 8);
            let right = subgroupMatrixLoad<Right>(&staged, at, false, PITCH);
            (*state).sums[depth] = subgroupMatrixMultiplyAccumulate(weights[tile], right, (*state).sums[depth]);
        }
    }
}

// The column in its head of a line's `i`th element, counted over all of the head's tiles.
fn column_in_head(i: u32, thread: u32) -> u32 {
    return i / RUN * TILE + column_in_tile(i, thread);
}

fn load_queries(rows: array<u32, LINES>, head: u32, thread: u32) -> array<Left, HEAD_TILES> {
    var queries: array<Left, HEAD_TILES>;
    @unroll for (var line = 0u; line < LINES; line++) {
        @unroll for (var i = 0u; i < HEAD_TILES * RUN; i += AT_ONCE) {
            let column = column_in_head(i, thread);
            let pair = query_pairs[(query_row(rows[line]) * COLUMNS + head * HEAD + min(column, HEAD - 2)) / 2];
            let packed = select(0, pack_or_poison(pair * (launch.factor * LOG2_E)), HEAD % TILE == 0 || column < HEAD);
            @unroll for (var j = 0u; j < AT_ONCE; j++) {
                queries[i / RUN][line * RUN + i % RUN + j] = bitcast<vec2<f16>>(packed)[select(j, column % 2, RUN == 1)];
            }
        }
    }
    return queries;
}

// Drivers keep a matrix in registers only if every index into it is plain once its own function's loops are unrolled.
alias Line = array<f32, VALUE_TILES * RUN>;
fn lines_of(all_sums: array<Sums, VALUE_TILES>) -> array<Line, LINES> {
    var sums = all_sums;
    var lines: array<Line, LINES>;
    @unroll for (var tile = 0u; tile < VALUE_TILES; tile++) {
        @unroll for (var element = 0u; element < LINES * RUN; element++) {
            lines[element / RUN][tile * RUN + element % RUN] = sums[tile][element];
        }
    }
    return lines;
}

// `place` counts heads of the result.
fn store_line(sums: Line, top: f32, total: f32, place: u32, thread: u32) {
    let scale = select(1 / total, 0, PARTS && total == 0);
    @unroll for (var i = 0u; i < VALUE_TILES * RUN; i += AT_ONCE) {
        let column = column_in_head(i, thread);
        if VALUE_HEAD % TILE == 0 || column < VALUE_HEAD {
            if AT_ONCE == 2 {
                output_pairs[(place * VALUE_HEAD + column) / 2] = vec2f(sums[i], sums[i + 1]) * scale;
            } else {
                output_floats[place * VALUE_HEAD + column] = sums[i] * scale;
            }
        }
    }
    if PARTS {
        if share_of(thread) == 0 {
            log_totals[place] = top + log2(max(total, 1));
        }
    }
}

fn run(group: vec3u, thread: u32) {
    const QUERIES = SUBGROUPS * TILE;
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
    let stages = span.last / KEYS + 1;
    let part_stages = select(stages, (stages + launch.first - 1) / launch.first, PARTS);
    let start = span.first / KEYS + part * part_stages;
    let end = min((part + 1) * part_stages, stages);
    var next: Fetched;
    if is_opaquely_true() {
        next = fetch(head / GROUP, start * KEYS, span, thread);
    }

    var state: Softmax;
    var rows: array<u32, LINES>;
    var positions: array<u32, LINES>;
    let first_row = first_query + thread / SUBGROUP_SIZE * TILE + first_line_of(thread);
    @unroll for (var line = 0u; line < LINES; line++) {
        rows[line] = min(first_row + line * LINE_SPAN, row_total - 1);
        positions[line] = last_key_of(rows[line]);
        state.top[line] = NO_SCORE;
    }
    let queries = load_queries(rows, head, thread);

    @no_unroll for (var turn = start; turn < end; turn++) {
        let side = turn % 2 * KEYS * PITCH;
        stage(next, side, thread);
        next = fetch(head / GROUP, (turn + 1) * KEYS, span, thread);
        workgroupBarrier();
        // A subgroup that sees none of these keys goes through them too: a branch would hold back the fetch.
        var visible: array<i32, LINES>;
        @unroll for (var line = 0u; line < LINES; line++) {
            visible[line] = i32(positions[line]) + 1 - i32(turn * KEYS);
        }
        attend(&state, queries, side, visible, thread);
    }

    @unroll for (var line = 0u; line < LINES; line++) {
        state.total[line] = line_sum(state.total[line]);
    }
    let lines = lines_of(state.sums);
    @unroll for (var line = 0u; line < LINES; line++) {
        if first_row + line * LINE_SPAN < row_total {
            let place = (part * launch.limit + query_row(rows[line])) * HEADS + head;
            store_line(lines[line], state.top[line], state.total[line], place, thread);
        }
    }
}
