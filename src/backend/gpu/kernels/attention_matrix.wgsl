// Flash attention on the matrix units, over f16 keys and values. A subgroup takes ROW_TILES tiles of queries of one head,
// and the workgroup stages KEYS keys, and then their values. Scores stay in registers: a lane holds the same elements of
// a result as of a left operand.
//
// Under PARTS, `first` workgroups share out the keys. Each writes a result of its own as f16, `limit` rows after the one
// before, with the logarithm of its total for attention_merge.wgsl.

@group(0) @binding(2) var<storage> query_pairs: array<vec2f>;
@group(0) @binding(2) var<storage> query_words: array<u32>;
@group(0) @binding(5) var<storage, read_write> log_totals: array<f32>;

const THREADS = SUBGROUPS * SUBGROUP_SIZE;
const HEAD_TILES = (HEAD + TILE - 1) / TILE;
const VALUE_TILES = (VALUE_HEAD + TILE - 1) / TILE;
const KEY_TILES = KEYS / TILE;
const OWN_LINES = ROW_TILES * LINES;

// The last turn that had to be settled, plus 1. At first it may hold anything, which at worst settles one more.
var<workgroup> unsettled: atomic<u32>;

// A line's top follows its scores only when they pass it by this much, so that its sums seldom have to shrink.
const HEADROOM = 8.0;
const NO_TOP = -1e30;

// The state of a subgroup's queries, one entry for each line that the lane holds.
struct Softmax {
    top: array<f32, OWN_LINES>,
    total: array<f32, OWN_LINES>, // over this lane's share
    sums: array<Sums, ROW_TILES * VALUE_TILES>,
}

var<private> last_keys: array<u32, OWN_LINES>;

alias Queries = array<Left, ROW_TILES * HEAD_TILES>;
alias Scores = array<array<f32, KEY_TILES * RUN>, OWN_LINES>;
alias Weights = array<Left, ROW_TILES * KEY_TILES>;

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

// Counts a turn's keys up to the line's last.
fn visible_to(line: u32, turn: u32) -> i32 {
    return i32(last_keys[line]) + 1 - i32(turn * KEYS);
}

// Whether a key is hidden from one of the lane's lines, or a score is too far above its top.
fn is_unsettled(tops: array<f32, OWN_LINES>, scores: Scores, turn: u32) -> bool {
    var found = (visible_to(0, turn) < i32(KEYS)) | (WINDOWED & (u32(visible_to(OWN_LINES - 1, turn)) > launch.limit));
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
fn settle(state: ptr<function, Softmax>, scores: ptr<function, Scores>, turn: u32, thread: u32) {
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        let visible = visible_to(line, turn);
        var peak = NO_SCORE;
        @unroll for (var i = 0u; i < KEY_TILES * RUN; i++) {
            let key = i32(column_in_head(i, thread));
            let seen = (key < visible) & (!WINDOWED | (u32(visible - key) <= launch.limit));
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

// Where all shares start in one octet, the driver should see that it is the same for every lane.
fn octet_in_head(i: u32, thread: u32) -> u32 {
    return column_in_head(i, select(thread, 0, SHARES * SHARE_COLUMNS == 8)) / 8;
}

fn load_query_pair(index: u32) -> u32 {
    if QUERIES_F16 {
        // The driver would keep loaded words where they arrived, and gather them into a tile for each use.
        return query_words[index] ^ launch.zero;
    }
    return pack_or_poison(query_pairs[index] * (launch.factor * LOG2_E));
}

fn load_queries(rows: array<u32, OWN_LINES>, head: u32, thread: u32) -> Queries {
    var queries: Queries;
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        let first = (query_row(rows[line]) * HEADS + head) * (HEAD / 2);
        @unroll for (var i = 0u; i < HEAD_TILES * RUN; i += AT_ONCE) {
            let column = column_in_head(i, thread);
            let pair = load_query_pair(first + select(min(column, HEAD - 2), column, i / RUN < HEAD / TILE) / 2);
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

// All lanes that share the line are here.
fn store_line(sums: Line, top: f32, total: f32, part: u32, row: u32, head: u32, thread: u32) {
    let scale = select(1 / total, 0, PARTS && total == 0);
    let place = (part * launch.limit + row) * HEADS + head;
    @unroll for (var i = 0u; i < VALUE_TILES * RUN; i += AT_ONCE) {
        let column = column_in_head(i, thread);
        var pair = vec2f(sums[i], sums[i + AT_ONCE - 1]) * scale;
        if AT_ONCE == 1 {
            pair.y = subgroupShuffleXor(pair.x, SHARE_LANES);
        }
        if (VALUE_HEAD % TILE == 0 || column < VALUE_HEAD) && (AT_ONCE == 2 || column % 2 == 0) {
            if PARTS {
                output_words[place * (VALUE_HEAD / 2) + column / 2] = narrow_mean(pair);
            } else {
                store_pair(row, head * (VALUE_HEAD / 8) + octet_in_head(i, thread), column % 8, pair);
            }
        }
    }
    if share_of(thread) == 0 {
        if PARTS {
            log_totals[place] = top + log2(max(total, 0.5));
        } else if head == 0 {
            store_scale(row);
        }
    }
}

// Stages a turn's keys and values, and scores them.
fn start_turn(supply: ptr<function, Supply>, queries: Queries, tops: array<f32, OWN_LINES>, turn: u32, thread: u32)
    -> Scores {
    stage_keys(supply, thread);
    workgroupBarrier();
    let scores = score(queries);
    if !FEW_TURNS && is_unsettled(tops, scores, turn) {
        atomicStore(&unsettled, turn + 1);
    }
    stage_values(supply, turn + 1, thread);
    workgroupBarrier();
    return scores;
}

// Settling has a loop of its own, as a branch in the inner one would make the driver copy all the sums on each turn.
fn attend(state: ptr<function, Softmax>, supply: ptr<function, Supply>, queries: Queries, start: u32, end: u32,
          thread: u32) {
    var scores = start_turn(supply, queries, (*state).top, start, thread);
    @no_unroll for (var turn = start; turn < end;) {
        settle(state, &scores, turn, thread);
        @no_unroll for (;;) {
            let weights = weigh(state, scores);
            add_values(state, weights);
            turn++;
            if turn == end {
                break;
            }
            scores = start_turn(supply, queries, (*state).top, turn, thread);
            if atomicLoad(&unsettled) == turn + 1 {
                break;
            }
        }
    }
}

// Less code, for a kernel that would spend much of its time on fetching that.
fn attend_briefly(state: ptr<function, Softmax>, supply: ptr<function, Supply>, queries: Queries, start: u32, end: u32,
                  thread: u32) {
    @no_unroll for (var turn = start; turn < end; turn++) {
        var scores = start_turn(supply, queries, (*state).top, turn, thread);
        settle(state, &scores, turn, thread);
        let weights = weigh(state, scores);
        add_values(state, weights);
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
    var supply = start_supply(start, head / GROUP, span, thread);

    var state: Softmax;
    var rows: array<u32, OWN_LINES>;
    let first_row = first_query + thread / SUBGROUP_SIZE * ROW_TILES * TILE + first_line_of(thread);
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        rows[line] = min(first_row + line * LINE_SPAN, row_total - 1);
        last_keys[line] = last_key_of(rows[line]);
        state.top[line] = NO_TOP;
    }
    let queries = load_queries(rows, head, thread);
    if FEW_TURNS {
        attend_briefly(&state, &supply, queries, start, end, thread);
    } else {
        attend(&state, &supply, queries, start, end, thread);
    }

    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        state.total[line] = line_sum(state.total[line]);
    }
    let lines = lines_of_sums(state.sums);
    @unroll for (var line = 0u; line < OWN_LINES; line++) {
        if first_row + line * LINE_SPAN < row_total {
            store_line(lines[line], state.top[line], state.total[line], part, query_row(rows[line]), head, thread);
        }
    }
}
