// Attention in f32 for one query of one head a workgroup. A team of threads takes a key, each thread two quads of it.
// The grid's second axis deals long contexts, SPAN keys at a time, among `launch.first` workgroups; the last to finish
// merges their results, always in the same order.

@group(0) @binding(0) var<storage> keys_f32: array<vec4f>;
@group(0) @binding(0) var<storage> keys_f16: array<vec2u>;
@group(0) @binding(1) var<storage> values_f32: array<vec4f>;
@group(0) @binding(1) var<storage> values_f16: array<vec2u>;

struct Merge {
    arrived: array<atomic<u32>, MERGE_COUNTERS>, // zero between dispatches
    parts: array<vec4f>,                         // for each head and workgroup: its quads, then its top and total
}
@group(0) @binding(5) @coherent var<storage, read_write> merge: Merge;

const TEAMS = THREADS / TEAM;
const_assert SPAN % (TEAMS * KEYS_AT_ONCE) == 0;

alias Slice = array<vec4f, 2>;

// A quad of a softmax-weighted sum that is not yet divided by its total.
struct Weighted {
    top: f32,
    total: f32,
    sum: vec4f,
}

var<workgroup> team_sums: array<array<vec4f, 2 * TEAM>, TEAMS>;
var<workgroup> team_totals: array<vec2f, TEAMS>;
var<workgroup> arrivals: u32;

fn widen(packed: vec2u) -> vec4f {
    return vec4f(unpack2x16float(packed.x), unpack2x16float(packed.y));
}

fn load_key(index: u32) -> vec4f {
    if CACHE_F16 {
        return widen(keys_f16[index]);
    }
    return keys_f32[index];
}

fn load_value(index: u32) -> vec4f {
    if CACHE_F16 {
        return widen(values_f16[index]);
    }
    return values_f32[index];
}

// Leaves each team's sums over this workgroup's keys in workgroup memory.
fn weigh_keys(head: u32, row: u32, first_key: u32, last_key: u32, thread: u32) {
    let team = thread / TEAM;
    let own = vec2u(thread % TEAM, thread % TEAM + TEAM);
    let quads = min(own, vec2u(HEAD_QUADS - 1));
    let value_quads = min(own, vec2u(VALUE_QUADS - 1));
    var query: Slice;
    @unroll for (var i = 0u; i < 2; i++) {
        let scaled = input[row * INPUT_QUADS + head * HEAD_QUADS + quads[i]] * (launch.factor * LOG2_E);
        query[i] = select(vec4f(), scaled, own[i] < HEAD_QUADS);
    }
    var top = NO_SCORE;
    var total = 0.0;
    var sums: Slice;
    var first = first_key;
    loop {
        var scores: array<f32, KEYS_AT_ONCE>;
        var values: array<Slice, KEYS_AT_ONCE>;
        @unroll for (var k = 0u; k < KEYS_AT_ONCE; k++) {
            // Keys past the last repeat the first. The page table is read without waiting to learn which those are.
            let key = first + k * TEAMS + team;
            let place = select(cache_row(first), cache_row(key), key <= last_key) * KEY_HEADS + head / GROUP;
            let key_quads = place * HEAD_QUADS + quads;
            scores[k] = dot(query[0], load_key(key_quads.x)) + dot(query[1], load_key(key_quads.y));
            let own_values = place * VALUE_QUADS + value_quads;
            values[k] = Slice(load_value(own_values.x), load_value(own_values.y));
        }
        let old_top = top;
        @unroll for (var k = 0u; k < KEYS_AT_ONCE; k++) {
            scores[k] = team_sum(scores[k], thread, TEAM);
            top = max(top, scores[k]);
        }
        let shrink = exp2(old_top - top);
        total *= shrink;
        sums = Slice(sums[0] * shrink, sums[1] * shrink);
        @unroll for (var k = 0u; k < KEYS_AT_ONCE; k++) {
            let weight = select(0, exp2(scores[k] - top), first + k * TEAMS + team <= last_key);
            total += weight;
            sums = Slice(sums[0] + weight * values[k][0], sums[1] + weight * values[k][1]);
        }
        first += TEAMS * KEYS_AT_ONCE;
        first += select(0, (launch.first - 1) * SPAN, first % SPAN == 0);
        if first > last_key {
            break;
        }
    }
    team_sums[team][own.x] = sums[0];
    team_sums[team][own.y] = sums[1];
    if own.x == 0 {
        team_totals[team] = vec2f(top, total);
    }
}

fn join_teams(quad: u32) -> Weighted {
    var joined = Weighted(NO_SCORE, 0, vec4f());
    @unroll for (var team = 0u; team < TEAMS; team++) {
        joined.top = max(joined.top, team_totals[team].x);
    }
    @unroll for (var team = 0u; team < TEAMS; team++) {
        let weight = exp2(team_totals[team].x - joined.top);
        joined.total += weight * team_totals[team].y;
        joined.sum += weight * team_sums[team][quad];
    }
    return joined;
}

fn part_index(head: u32, part: u32) -> u32 {
    return (head * launch.first + part) * (VALUE_QUADS + 1);
}

fn join_parts(head: u32, quad: u32, parts: u32) -> Weighted {
    var joined = Weighted(NO_SCORE, 0, vec4f());
    for (var part = 0u; part < parts; part++) {
        let totals = merge.parts[part_index(head, part) + VALUE_QUADS];
        let top = max(joined.top, totals.x);
        let weights = exp2(vec2f(joined.top, totals.x) - top);
        joined = Weighted(top, dot(weights, vec2f(joined.total, totals.y)),
                          weights.x * joined.sum + weights.y * merge.parts[part_index(head, part) + quad]);
    }
    return joined;
}

// True in the last of a head's workgroups to get here, which then sees what all of them wrote.
fn arrives_last(head: u32, parts: u32, thread: u32) -> bool {
    deviceFence();
    workgroupBarrier();
    if thread == 0 {
        deviceFence();
        arrivals = atomicAdd(&merge.arrived[head], 1) + 1;
        if arrivals == parts {
            atomicStore(&merge.arrived[head], 0);
        }
        deviceFence();
    }
    workgroupBarrier();
    deviceFence();
    return arrivals == parts;
}

fn run(group: vec3u, thread: u32) {
    let head = group.x;
    let row = select(group.z % launch.most_rows, group.z, PAGED);
    batch = group.z / launch.most_rows;
    if group.y > 0 || row > 0 {
        if row >= row_count() || group.y * SPAN > last_key_of(row) {
            return;
        }
    }
    let last_key = last_key_of(row);
    weigh_keys(head, query_row(row), group.y * SPAN, last_key, thread);
    workgroupBarrier();
    var joined: Weighted;
    if thread < VALUE_QUADS {
        joined = join_teams(thread);
    }
    if MERGES {
        let parts = min(launch.first, last_key / SPAN + 1);
        if parts > 1 {
            if thread < VALUE_QUADS {
                merge.parts[part_index(head, group.y) + thread] = joined.sum;
            }
            if thread == 0 {
                merge.parts[part_index(head, group.y) + VALUE_QUADS] = vec4f(joined.top, joined.total, 0, 0);
            }
            if !arrives_last(head, parts, thread) {
                return;
            }
            if thread < VALUE_QUADS {
                joined = join_parts(head, thread, parts);
            }
        }
    }
    if thread < VALUE_QUADS {
        output[query_row(row) * HEADS * VALUE_QUADS + head * VALUE_QUADS + thread] = joined.sum / joined.total;
    }
}
