// Keys and values for the kernels that weigh them in f32. They are f16 under CACHE_F16. Their bits stay as loaded, so
// that nothing waits for a load before it is used. `place` counts heads of the cache.

@group(0) @binding(0) var<storage> key_words: array<vec4u>;
@group(0) @binding(0) var<storage> key_halves: array<vec2u>;
@group(0) @binding(1) var<storage> value_words: array<vec4u>;
@group(0) @binding(1) var<storage> value_halves: array<vec2u>;

// Quads past a head's end repeat its last.
fn key_bits(place: u32, quad: u32) -> vec4u {
    let index = place * HEAD_QUADS + min(quad, HEAD_QUADS - 1);
    if CACHE_F16 {
        return key_halves[index].xyxy;
    }
    return key_words[index];
}

fn value_bits(place: u32, quad: u32) -> vec4u {
    let index = place * VALUE_QUADS + min(quad, VALUE_QUADS - 1);
    if CACHE_F16 {
        return value_halves[index].xyxy;
    }
    return value_words[index];
}

fn widened(bits: vec4u) -> vec4f {
    return select(bitcast<vec4f>(bits), vec4f(unpack2x16float(bits.x), unpack2x16float(bits.y)), CACHE_F16);
}
