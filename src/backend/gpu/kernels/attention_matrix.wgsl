// Flash attention on the matrix units, over an f16 cache. A subgroup takes a tile of queries of one head, and the
// workgroup stages KEYS keys and values at a time. Scores stay in registers: a lane holds the same elements of a result
// as of a left operand.

@group(0) @binding(0) var<storage> keys: array<vec4u>;
@group(0) @binding(1) var<storage> values: array<vec4u>;
@group(0) @binding(2) var<storage> query_pairs: array<vec2f>;
@group(0) @binding(4) var<storage, read_write> output_pairs: array<vec2f>;

const THREADS = SUBGROUPS * SUBGROUP_SIZE;
const HEAD_TILES = HEAD / TILE;
const KEY_TILES = KEYS / TILE;
const HEAD_OCTETS = HEAD / 8;
const LOADS = (KEYS * HEAD_OCTETS + THREADS - 1) / THREADS;

// A staged row is a key, its value, and one octet that moves the next row to other banks.
const PITCH = 2 * HEAD_OCTETS + 1;
var<workgroup> staged: array<vec4u, 2 * KEYS * PITCH>;

struct Fetched {
    keys: array<vec4u, LOADS>,
    values: array<vec4u, LOADS>,
}

// The state of a subgroup's queries, one entry for each line that the lane holds.
struct Softmax {
    top: array<f32, LINES>,
    total: array<f32, LINES>, // over this lane's share
    sums: array<Sums, HEAD_TILES>,
}

fn column_in_tile(element: u32, thread: u32) -> u32 {
    return share_of(thread) * SHARE_COLUMNS + RUN_COLUMNS[element % RUN];
}

// Keys past the last repeat it, as unused cache rows may hold NaN.
fn fetch(key_head: u32, first_key: u32, last_key: u32, thread: u32) -> Fetched {
    let first = min(first_key, last_key);
    let first_row = cache_row(first);
    var fetched: Fetched;
    @unroll for (var i = 0u; i < LOADS; i++) {
        let index = i * THREADS + thread;
        let row = first_row + min(min(index / HEAD_OCTETS, KEYS - 1), last_key - first);
        let octet = (row * KEY_HEADS + key_head) * HEAD_OCTETS + index % HEAD_OCTETS;
        fetched.keys[i] = keys[octet];
        fetched.values[i] = values[octet];
    }
    return fetched;
}

fn stage(fetched: Fetched, side: u32, thread: u32) {
    @unroll for (var i = 0u; i < LOADS; i++) {
        let index = i * THREADS + thread;
        if KEYS * HEAD_OCTETS % THREADS == 0 || index < KEYS * HEAD_OCTETS {
            let at = side + index / HEAD_OCTETS * PITCH + index % HEAD_OCTETS;
            staged[at] = fetched.keys[i];
            staged[at + HEAD_OCTETS] = fetched.values[i];
        }
    }
}

// Turns scores into weights, and shrinks what was summed under a lower top. `visible` counts each line's keys here.
fn weigh(state: ptr<function, Softmax>, all_scores: array<Sums, KEY_TILES>, visible: array<i32, LINES>, thread: u32)
    -> array<Left, KEY_TILES> {
    var scores = all_scores;
    var weights: array<Left, KEY_TILES>;
    @unroll for (var line = 0u; line < LINES; line++) {
        var masked: array<f32, KEY_TILES * RUN>;
        var top = (*state).top[line];
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            let seen = i32(i / RUN * TILE + column_in_tile(i, thread)) < visible[line];
            masked[i] = select(NO_SCORE, scores[i / RUN][line * RUN + i % RUN], seen);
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
        @unroll for (var i = 0u; i < HEAD_TILES * RUN; i++) {
            (*state).sums[i / RUN][line * RUN + i % RUN] *= shrink;
        }
    }
    return weights;
}

fn attend(state: ptr<function, Softmax>, queries: array<Left, HEAD_TILES>, side: u32, visible: array<i32, LINES>,
          thread: u32) {
    var scores: array<Sums, KEY_TILES>;
    @unroll for (var depth = 0u; depth < HEAD_TILES; depth++) {
        @unroll for (var tile = 0u; tile < KEY_TILES; tile++) {
            let right = subgroupMatrixLoad<Right>(&staged, side + tile * TILE * PITCH + depth * (TILE / 8), true, PITCH);
            scores[tile] = subgroupMatrixMultiplyAccumulate(queries[depth], right, scores[tile]);
        }
    }
    let weights = weigh(state, scores, visible, thread);
    @unroll for (var tile = 0u; tile < KEY_TILES; tile++) {
        @unroll for (var depth = 0u; depth < HEAD_TILES; depth++) {
            let at = side + tile * TILE * PITCH + HEAD_OCTETS + depth * (TILE / 8);
            let right = subgroupMatrixLoad<Right>(&staged, at, false, PITCH);
            (*state).sums[depth] = subgroupMatrixMultiplyAccumulate(weights[tile], right, (*state).sums[depth]);
        }
    }
}

// Where the elements `element` and `element + 1` of a tile of queries or results lie.
fn pair_index(row: u32, head: u32, depth: u32, element: u32, thread: u32) -> u32 {
    return (query_row(row) * COLUMNS + head * HEAD + depth * TILE + column_in_tile(element, thread)) / 2;
}

fn run(group: vec3u, thread: u32) {
    const QUERIES = SUBGROUPS * TILE;
    batch = group.z;
    let head = group.x;
    let rows = row_count();
    let blocks = (rows + QUERIES - 1) / QUERIES;
    if group.y >= blocks {
        return;
    }
    // Later queries have more keys, so they start first.
    let first_query = (blocks - 1 - group.y) * QUERIES;
    let last_key = last_key_of(min(first_query + QUERIES, rows) - 1);
    let tile_query = first_query + thread / SUBGROUP_SIZE * TILE;
    var next = fetch(head / GROUP, 0, last_key, thread);

    var state: Softmax;
    var queries: array<Left, HEAD_TILES>;
    var positions: array<u32, LINES>;
    @unroll for (var line = 0u; line < LINES; line++) {
        let row = min(tile_query + first_line_of(thread) + line * LINE_SPAN, rows - 1);
        positions[line] = last_key_of(row);
        state.top[line] = NO_SCORE;
        @unroll for (var i = 0u; i < HEAD_TILES * RUN; i += 2) {
            let pair = query_pairs[pair_index(row, head, i / RUN, i, thread)] * (launch.factor * LOG2_E);
            let narrow = bitcast<vec2<f16>>(pack_or_poison(pair));
            queries[i / RUN][line * RUN + i % RUN] = narrow.x;
            queries[i / RUN][line * RUN + i % RUN + 1] = narrow.y;
        }
    }

    @no_unroll for (var first_key = 0u; first_key <= last_key; first_key += KEYS) {
        let side = first_key / KEYS % 2 * KEYS * PITCH;
        stage(next, side, thread);
        next = fetch(head / GROUP, first_key + KEYS, last_key, thread);
        workgroupBarrier();
        // A subgroup that sees none of these keys goes through them too: a branch would hold back the fetch.
        var visible: array<i32, LINES>;
        @unroll for (var line = 0u; line < LINES; line++) {
            visible[line] = i32(positions[line]) + 1 - i32(first_key);
        }
        attend(&state, queries, side, visible, thread);
    }

    @unroll for (var line = 0u; line < LINES; line++) {
        let row = tile_query + first_line_of(thread) + line * LINE_SPAN;
        let scale = 1 / line_sum(state.total[line]);
        @unroll for (var i = 0u; i < HEAD_TILES * RUN; i += 2) {
            let element = line * RUN + i % RUN;
            let pair = vec2f(state.sums[i / RUN][element], state.sums[i / RUN][element + 1]);
            if row < rows {
                output_pairs[pair_index(row, head, i / RUN, i, thread)] = pair * scale;
            }
        }
    }
}
