// How attention_matrix.wgsl brings KEYS keys, and then their values, through registers into workgroup memory. Each is on
// its way while the other is in use.

@group(0) @binding(0) var<storage> keys: array<vec4u>;
@group(0) @binding(1) var<storage> values: array<vec4u>;

// A staged row is a key, its value, and one octet that moves the next row to other banks. Both fill whole tiles by
// repeating their last octet; the queries are zero there.
const KEY_OCTETS = HEAD_TILES * TILE / 8;
const VALUE_OCTETS = VALUE_TILES * TILE / 8;
const PITCH = (KEY_OCTETS + VALUE_OCTETS) | 1;
var<workgroup> staged: array<vec4u, KEYS * PITCH>;

// A crew of threads loads a row, so that a thread's addresses differ by constants.
const CREW = max(THREADS / KEYS, min(select(4u, 8u, (KEY_OCTETS | VALUE_OCTETS) % 8 == 0), THREADS));
const CREWS = THREADS / CREW;
const PASSES = KEYS / CREWS;
const KEY_LOADS = PASSES * ((KEY_OCTETS + CREW - 1) / CREW);
const VALUE_LOADS = PASSES * ((VALUE_OCTETS + CREW - 1) / CREW);

struct Supply {
    keys: array<vec4u, KEY_LOADS>,
    values: array<vec4u, VALUE_LOADS>,
    heads: array<u32, PASSES>, // where they come from, counted in heads
    key_head: u32,
    span: Span,
}

// Two crews of four that store together are four rows apart, and so in different banks.
fn staged_row(load: u32, thread: u32) -> u32 {
    let crew = thread / CREW;
    let spread = crew / 8 * 8 + crew % 2 * 4 + crew / 2 % 4;
    return load % PASSES * CREWS + select(crew, spread, CREW == 4 && CREWS >= 8);
}

// Past the row's end, its last octet.
fn octet_of(load: u32, octets: u32, thread: u32) -> u32 {
    let octet = load / PASSES * CREW + thread % CREW;
    return select(min(octet, octets - 1), octet, (load / PASSES + 1) * CREW <= octets);
}

// Keys outside the span repeat the nearest within it, as unused rows may hold NaN.
fn fetch_keys(supply: ptr<function, Supply>, turn: u32, thread: u32) {
    let span = (*supply).span;
    let first = min(turn * KEYS, span.last);
    let least = select(0, max(span.first, first) - first, WINDOWED);
    let first_row = cache_row(first);
    @unroll for (var i = 0u; i < PASSES; i++) {
        let row = first_row + clamp(staged_row(i, thread), least, span.last - first);
        (*supply).heads[i] = row * KEY_HEADS + (*supply).key_head;
    }
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        (*supply).keys[i] = keys[(*supply).heads[i % PASSES] * (HEAD / 8) + octet_of(i, HEAD / 8, thread)];
    }
}

fn start_supply(turn: u32, key_head: u32, span: Span, thread: u32) -> Supply {
    var supply: Supply;
    supply.key_head = key_head;
    supply.span = span;
    fetch_keys(&supply, turn, thread);
    return supply;
}

fn stage_keys(supply: ptr<function, Supply>, thread: u32) {
    @unroll for (var i = 0u; i < KEY_LOADS; i++) {
        staged[staged_row(i, thread) * PITCH + octet_of(i, KEY_OCTETS, thread)] = (*supply).keys[i];
    }
    @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
        const OCTETS = VALUE_HEAD / 8;
        (*supply).values[i] = values[(*supply).heads[i % PASSES] * OCTETS + octet_of(i, OCTETS, thread)];
    }
}

fn stage_values(supply: ptr<function, Supply>, next_turn: u32, thread: u32) {
    @unroll for (var i = 0u; i < VALUE_LOADS; i++) {
        staged[staged_row(i, thread) * PITCH + KEY_OCTETS + octet_of(i, VALUE_OCTETS, thread)] = (*supply).values[i];
    }
    fetch_keys(supply, next_turn, thread);
}
