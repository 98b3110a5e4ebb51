// The arithmetic of matvec_plain.wgsl in packed bytes. The input becomes 16-bit integers with a scale for each unit, and
// each of those two signed bytes: 256 * high + low.

// For each thread a word of low bytes, then one of high bytes. The last two move the next team to other banks.
var<workgroup> staged: array<array<vec2u, 10>, TEAMS>;

struct UnitInput {
    words: array<vec2u, 8>,
    scale: f32,
    totals: vec2f, // of the values that share a least value
}

fn group_totals(own: vec4f, thread: u32) -> vec2f {
    let half = team_sum(own.x + own.y + own.z + own.w, thread, 4);
    let both = vec2f(half, exchange(half, thread, 4));
    return select(select(both, both.yx, thread % 8 >= 4), vec2f(both.x + both.y), SCALES_IN_UNIT == 1);
}

fn share(own: vec4f, thread: u32) -> UnitInput {
    const LARGEST_NUMBER = 127.0 * 256;
    var largest = largest_bits(own);
    @unroll for (var bit = 0u; bit < 3; bit++) {
        largest = max(largest, exchange_bits(largest, thread, 1u << bit));
    }
    let scale = bitcast<f32>(largest) * (1 / LARGEST_NUMBER);
    // With 128 more, the high byte is rounded to nearest, and the low one is 128 more than what is left.
    let numbers = bitcast<vec4u>(fma(own, vec4f(1 / scale), vec4f(0x1.8p23 + 128)));
    let pairs = (numbers.xz & vec2u(0xffff)) | (numbers.yw << vec2u(16));
    // Of an octet's four pairs, a word of formats/bytes.wgsl takes the first and the third, or the other two.
    let is_odd = thread % 2 == 1;
    let other = exchange_bits(select(pairs.y, pairs.x, is_odd), thread, 1);
    let own_pairs = select(vec2u(pairs.x, other), vec2u(other, pairs.y), is_odd);

    var shared_input = UnitInput(array<vec2u, 8>(), scale / BYTE_FACTOR, vec2f());
    if HAS_LEAST != 0 {
        shared_input.totals = group_totals(own, thread);
    }
    team_barrier();
    staged[thread / 8][thread % 8] = vec2u(interleaved(own_pairs.x, 0, own_pairs.y, 0, 8) ^ 0x80808080,
                                           interleaved(own_pairs.x, 8, own_pairs.y, 8, 8));
    team_barrier();
    @unroll for (var word = 0u; word < 8; word++) {
        shared_input.words[word] = staged[thread / 8][word];
    }
    return shared_input;
}

fn add_line(sum: f32, unit: Unit, values: UnitInput) -> f32 {
    var result = sum;
    @unroll for (var group = 0u; group < SCALES_IN_UNIT; group++) {
        var low = 0i;
        var high = 0i;
        @unroll for (var i = 0u; i < GROUP_WORDS; i++) {
            let word = group * GROUP_WORDS + i;
            let weights = unit_bytes(unit, word);
            low += dot4I8Packed(weights, values.words[word].x);
            high += dot4I8Packed(weights, values.words[word].y);
        }
        let scale = pair_scale(unit, group * 8);
        result = fma(f32(high * 256 + low) * scale.x, values.scale, result);
        if HAS_LEAST != 0 {
            result = fma(-scale.y, values.totals[group], result);
        }
    }
    return result;
}
