// Attention's arithmetic in f32. A team of TEAM threads takes TEAM_KEYS keys at a time for SHARED queries, each thread a
// slice of two quads of them. Every thread of the workgroup must take the same number of turns.

const TEAMS = THREADS / TEAM;
const LOADS_OCTETS = CACHE_F16 && (HEAD | VALUE_HEAD) % 8 == 0;

alias Slice = array<vec4f, 2>;

struct Query {
    scaled: Slice,
    span: Span,
    top: f32,
    total: f32,
    sums: Slice,
}

// The quads of a head that are a thread's slice. They may lie past its end.
fn own_quads(thread: u32) -> vec2u {
    let member = thread % TEAM;
    return select(member + vec2u(0, TEAM), 2 * member + vec2u(0, 1), LOADS_OCTETS);
}

// `query` counts heads of `input`.
fn start_query(query: u32, span: Span, thread: u32) -> Query {
    let own = own_quads(thread);
    var scaled: Slice;
    @unroll for (var i = 0u; i < 2; i++) {
        let quad = input[query * HEAD_QUADS + min(own[i], HEAD_QUADS - 1)];
        scaled[i] = select(vec4f(), quad * (launch.factor * LOG2_E), own[i] < HEAD_QUADS);
    }
    return Query(scaled, span, NO_SCORE, 0, Slice());
}

fn load_key(place: u32, thread: u32) -> Slice {
    let own = own_quads(thread);
    if LOADS_OCTETS {
        let octet = key_words[place * (HEAD / 8) + min(own.x / 2, (HEAD - 1) / 8)];
        return Slice(widened(octet), widened(octet.zwxy));
    }
    return Slice(widened(key_bits(place, own.x)), widened(key_bits(place, own.y)));
}

fn load_value(place: u32, thread: u32) -> Slice {
    let own = own_quads(thread);
    if LOADS_OCTETS {
        let octet = value_words[place * (VALUE_HEAD / 8) + min(own.x / 2, (VALUE_HEAD - 1) / 8)];
        return Slice(widened(octet), widened(octet.zwxy));
    }
    return Slice(widened(value_bits(place, own.x)), widened(value_bits(place, own.y)));
}

// Takes the keys from `first_key` on, a multiple of TEAM_KEYS. In place of those outside `readable` it reads that span's
// first, as unused rows may hold NaN. The page table is read without waiting to learn which those are.
fn take_keys(queries: ptr<function, array<Query, SHARED>>, key_head: u32, first_key: u32, readable: Span, thread: u32) {
    let rows = vec2u(cache_row(readable.first), cache_row(first_key));
    var keys: array<Slice, TEAM_KEYS>;
    var values: array<Slice, TEAM_KEYS>;
    @unroll for (var k = 0u; k < TEAM_KEYS; k++) {
        let place = select(rows.x, rows.y + k, is_in(readable, first_key + k)) * KEY_HEADS + key_head;
        keys[k] = load_key(place, thread);
        values[k] = load_value(place, thread);
    }
    @unroll for (var q = 0u; q < SHARED; q++) {
        let old = (*queries)[q];
        var scores: array<f32, TEAM_KEYS>;
        var top = old.top;
        @unroll for (var k = 0u; k < TEAM_KEYS; k++) {
            let score = team_sum(dot(old.scaled[0], keys[k][0]) + dot(old.scaled[1], keys[k][1]), thread, TEAM);
            scores[k] = select(NO_SCORE, capped(score), is_in(old.span, first_key + k));
            top = max(top, scores[k]);
        }
        // Until a key is seen, every weight is 1. The first real score shrinks all that to 0.
        let shrink = exp2(old.top - top);
        var total = old.total * shrink;
        var sums = Slice(old.sums[0] * shrink, old.sums[1] * shrink);
        @unroll for (var k = 0u; k < TEAM_KEYS; k++) {
            let weight = exp2(scores[k] - top);
            total += weight;
            sums = Slice(sums[0] + weight * values[k][0], sums[1] + weight * values[k][1]);
        }
        (*queries)[q] = Query(old.scaled, old.span, top, total, sums);
    }
}
