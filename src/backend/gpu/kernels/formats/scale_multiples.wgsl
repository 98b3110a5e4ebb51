// Scales that are multiples of a block's unit. A unit's 16 bits hold, for each of its groups, the multiple for its
// scale, and then any for its least value. Those without least values are signed.

const SPLITS_SCALE = false;
const UNIT_GROUPS = BLOCK_GROUPS / BLOCK_UNITS;
const GROUP_BITS = 16 / UNIT_GROUPS;
const MULTIPLE_BITS = min(GROUP_BITS >> HAS_LEAST, 8);

// Those of the least values follow those of the scales.
fn source_multiple(block: u32, index: u32) -> u32 {
    if HAS_SIX_BITS == 0 {
        return source_number(LOW_MULTIPLES, HIGH_MULTIPLES, block, index) - MULTIPLE_ZERO;
    }
    let at = block + LOW_MULTIPLES[0] + index % 4;
    let first = source_byte(at + index / 8 * 4);
    return select(first & 63, ((source_byte(at + 8) >> (index / 8 * 4)) & 15) | ((first >> 6) << 4), index % 8 >= 4);
}

fn source_scales(block: u32, unit: u32) -> u32 {
    var scales = 0u;
    @unroll for (var group = 0u; group < UNIT_GROUPS; group++) {
        @unroll for (var least = 0u; least <= HAS_LEAST; least++) {
            let multiple = source_multiple(block, least * BLOCK_GROUPS + unit * UNIT_GROUPS + group);
            scales = insertBits(scales, multiple, group * GROUP_BITS + least * MULTIPLE_BITS, MULTIPLE_BITS);
        }
    }
    return scales;
}

fn source_block_scales(block: u32) -> u32 {
    return source_half(block + UNIT_START) | (source_half(block + UNIT_START + 2 * HAS_LEAST) << 16);
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    let first = half % UNIT_GROUPS * GROUP_BITS;
    let units = unpack2x16float(block_scales);
    if HAS_LEAST != 0 {
        return units * vec2f((vec2u(scales) >> vec2u(first, first + MULTIPLE_BITS)) & vec2u((1u << MULTIPLE_BITS) - 1));
    }
    return vec2f(units.x * f32(extractBits(bitcast<i32>(scales), first, MULTIPLE_BITS)), 0);
}
