// Attention for rows that share no keys, as in generating. A workgroup takes one row, and SHARED query heads of one key
// head, which so share its loads. Another part supplies `weigh_keys`, where each of TEAMS teams takes TEAM_KEYS keys a turn.
//
// The grid's second axis has `first` slots for the rows, or one for each if they are more. A row that has several slots
// and more than SOLO_KEYS keys deals its turns among them. The last to finish merges their parts, always in the same order.

struct Merge {
    arrived: array<atomic<u32>, MERGE_COUNTERS>, // zero between dispatches
    parts: array<vec4f>,                         // for each slot and head: its quads, then its top and total
}
@group(0) @binding(5) @coherent var<storage, read_write> merge: Merge;

const TURN_KEYS = TEAMS * TEAM_KEYS;
const SOLO_KEYS = 2 * TURN_KEYS; // merging takes about as long as two turns
const PARTS_AT_ONCE = 8u;
const KEY_HEAD_SETS = (GROUP + SHARED - 1) / SHARED;
const SETS = KEY_HEADS * KEY_HEAD_SETS;

struct Task {
    row: u32,
    key_head: u32,
    first_head: u32,
    heads: u32, // up to SHARED
    span: Span,
    first_key: u32, // of its first turn; a multiple of TEAM_KEYS
    parts: u32,
}

// A quad of a softmax-weighted sum that is not yet divided by its total.
struct Weighted {
    top: f32,
    total: f32,
    sum: vec4f,
}

// What `weigh_keys` leaves. The totals are each a top and a total.
var<workgroup> team_sums: array<array<array<vec4f, VALUE_QUADS>, SHARED>, TEAMS>;
var<workgroup> team_totals: array<array<vec2f, SHARED>, TEAMS>;
var<workgroup> arrivals: u32;

// Which query of `input` is a task's. Spare heads repeat its last.
fn query_of(task: Task, head: u32) -> u32 {
    return query_row(task.row) * HEADS + task.first_head + min(head, task.heads - 1);
}

fn join_teams(head: u32, quad: u32) -> Weighted {
    var joined = Weighted(NO_SCORE, 0, vec4f());
    @unroll for (var team = 0u; team < TEAMS; team++) {
        joined.top = max(joined.top, team_totals[team][head].x);
    }
    @unroll for (var team = 0u; team < TEAMS; team++) {
        let weight = exp2(team_totals[team][head].x - joined.top);
        joined.total += weight * team_totals[team][head].y;
        joined.sum += weight * team_sums[team][head][quad];
    }
    return joined;
}

fn part_index(slot: u32, head: u32) -> u32 {
    return (slot * SHARED + head) * (VALUE_QUADS + 1);
}

// Loads several parts at once, as each load takes long. Spare loads repeat the last part.
fn join_parts(first_slot: u32, parts: u32, head: u32, quad: u32) -> Weighted {
    var joined = Weighted(NO_SCORE, 0, vec4f());
    @no_unroll for (var first = 0u; first < parts; first += PARTS_AT_ONCE) {
        var totals: array<vec2f, PARTS_AT_ONCE>;
        var sums: array<vec4f, PARTS_AT_ONCE>;
        var top = joined.top;
        @unroll for (var i = 0u; i < PARTS_AT_ONCE; i++) {
            let index = part_index(first_slot + min(first + i, parts - 1), head);
            totals[i] = merge.parts[index + VALUE_QUADS].xy;
            sums[i] = merge.parts[index + quad];
        }
        @unroll for (var i = 0u; i < PARTS_AT_ONCE; i++) {
            top = max(top, totals[i].x);
        }
        let shrink = exp2(joined.top - top);
        joined = Weighted(top, joined.total * shrink, joined.sum * shrink);
        @unroll for (var i = 0u; i < PARTS_AT_ONCE; i++) {
            let weight = select(0, exp2(totals[i].x - top), first + i < parts);
            joined.total += weight * totals[i].y;
            joined.sum += weight * sums[i];
        }
    }
    return joined;
}

// True in the last of the workgroups to get here, which then sees what all of them wrote.
fn arrives_last(counter: u32, parts: u32, thread: u32) -> bool {
    storageBarrier();
    if thread == 0 {
        deviceFence();
        let count = atomicAdd(&merge.arrived[counter], 1) + 1;
        arrivals = count;
        if count == parts {
            deviceFence();
            atomicStore(&merge.arrived[counter], 0);
        }
    }
    workgroupBarrier();
    storageBarrier();
    return arrivals == parts;
}

fn store_result(task: Task, index: u32, joined: Weighted) {
    output[query_of(task, 0) * VALUE_QUADS + index] = joined.sum / joined.total;
}

// Gives 0. It asks for the queries, the page table and the position at once; a driver would put off their real
// loads until it knows that the workgroup has work.
fn touch_inputs(task: Task, thread: u32) -> u32 {
    let quad = input[query_of(task, 0) * HEAD_QUADS + min(thread, task.heads * HEAD_QUADS - 1)];
    let rows = cache_row(task.span.first) | cache_row(task.first_key);
    return (bitcast<u32>(quad.x) | rows | task.span.last) & launch.zero;
}

fn run(group: vec3u, thread: u32) {
    let rows = select(row_count(), 1, ONE_ROW);
    let slots = select(1, clamp(launch.first / rows, 1, MOST_PARTS), MERGES);
    let part = group.y / rows;
    if part >= slots {
        return;
    }
    var task: Task;
    task.row = group.y % rows;
    batch = select(select(group.z, 0, PAGED), task.row, SEPARATE);
    task.key_head = group.x / KEY_HEAD_SETS;
    task.first_head = task.key_head * GROUP + group.x % KEY_HEAD_SETS * SHARED;
    task.heads = select(min(SHARED, GROUP - group.x % KEY_HEAD_SETS * SHARED), SHARED, GROUP % SHARED == 0);
    task.span = span_of(task.row, task.row);
    let start = task.span.first - task.span.first % TEAM_KEYS;
    let reach = task.span.last - start;
    task.first_key = start + part * TURN_KEYS;
    task.parts = select(1, min(slots, reach / TURN_KEYS + 1), MERGES & (reach >= SOLO_KEYS));
    if part >= task.parts + touch_inputs(task, thread) {
        return;
    }
    weigh_keys(task, thread);
    workgroupBarrier();

    let counter = query_row(task.row) * SETS + group.x;
    @no_unroll for (var index = thread; index < task.heads * VALUE_QUADS; index += THREADS) {
        let joined = join_teams(index / VALUE_QUADS, index % VALUE_QUADS);
        if task.parts == 1 {
            store_result(task, index, joined);
        } else if MERGES {
            let at = part_index(counter * slots + part, index / VALUE_QUADS);
            merge.parts[at + index % VALUE_QUADS] = joined.sum;
            if index % VALUE_QUADS == 0 {
                merge.parts[at + VALUE_QUADS] = vec4f(joined.top, joined.total, 0, 0);
            }
        }
    }
    if MERGES {
        if task.parts > 1 && arrives_last(counter, task.parts, thread) {
            @no_unroll for (var index = thread; index < task.heads * VALUE_QUADS; index += THREADS) {
                store_result(task, index, join_parts(counter * slots, task.parts, index / VALUE_QUADS, index % VALUE_QUADS));
            }
        }
    }
}
