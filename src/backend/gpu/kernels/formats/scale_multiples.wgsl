// Scales that are multiples of a block's unit. A unit has a byte in each half of its word, so that one mask makes
// two f16 values of them: the multiples for a scale and a least value, or else for the scales of its two groups.

const SCALES_SHIFT = 8u;
const UNIT_GROUPS = BLOCK_GROUPS / BLOCK_UNITS;
const GROUP_BITS = 8 / UNIT_GROUPS; // with least values

// MULTIPLE_ZERO more than it stands for. Those of the least values follow those of the scales.
fn source_multiple(block: u32, index: u32) -> u32 {
    if HAS_SIX_BITS == 0 {
        return source_number(LOW_MULTIPLES, HIGH_MULTIPLES, block, index);
    }
    let at = block + LOW_MULTIPLES[0] + index % 4;
    let first = source_byte(at + index / 8 * 4);
    return select(first & 63, ((source_byte(at + 8) >> (index / 8 * 4)) & 15) | ((first >> 6) << 4), index % 8 >= 4);
}

fn source_scales(block: u32, unit: u32) -> u32 {
    var scales = 0u;
    @unroll for (var group = 0u; group < UNIT_GROUPS; group++) {
        let index = unit * UNIT_GROUPS + group;
        if HAS_LEAST != 0 {
            let both = source_multiple(block, index) | (source_multiple(block, BLOCK_GROUPS + index) << 16);
            scales |= both << (group * GROUP_BITS);
        } else {
            scales |= source_multiple(block, index) << (group * 16);
        }
    }
    return scales;
}

fn source_block_scales(block: u32) -> u32 {
    return source_half(block + UNIT_START) | (source_half(block + UNIT_START + 2 * HAS_LEAST) << 16);
}

fn biased_multiples(scales: u32, half: u32) -> BiasedPair {
    let lift = HAS_LEAST * (half % UNIT_GROUPS) * GROUP_BITS;
    return BiasedPair(lifted(scales, select(8, GROUP_BITS, HAS_LEAST != 0), lift), f32((1024u >> lift) + MULTIPLE_ZERO));
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    let biased = biased_multiples(scales, half);
    let both = (unpack2x16float(biased.bits) - biased.bias) * unpack2x16float(block_scales);
    return select(vec2f(both[half % UNIT_GROUPS], 0), both, HAS_LEAST != 0);
}

fn scaled_f16(levels: vec2<f16>, scales: u32, block_scales: u32, half: u32) -> vec2<f16> {
    let both = unbiased_f16(biased_multiples(scales, half)) * bitcast<vec2<f16>>(block_scales);
    if HAS_LEAST != 0 {
        return fma(levels, both.xx, -both.yy);
    }
    return levels * both[half % UNIT_GROUPS];
}
