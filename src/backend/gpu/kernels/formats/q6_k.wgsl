// 128 bytes of low nibbles, 64 bytes of high bit pairs, a signed scale for each 16 weights, then an f16 factor.

const LOW_BITS = 4u;
const HIGH_BITS = 2u;
const ZERO = 32u;
const HAS_LEAST = false;
const SPLITS_SCALE = false;

fn source_code(block: u32, unit: u32, i: u32) -> u32 {
    let low = source_byte(block + unit / 4 * 64 + unit % 2 * 32 + i) >> (unit / 2 % 2 * 4);
    let high = source_byte(block + 128 + unit / 4 * 32 + i) >> (unit % 4 * 2);
    return (low & 15) | ((high & 3) << 4);
}

fn source_scales(block: u32, unit: u32) -> u32 {
    return source_half(block + 192 + unit * 2);
}

fn source_block_scales(block: u32) -> u32 {
    return source_half(block + 208);
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    return vec2f(unpack2x16float(block_scales).x * f32(extractBits(bitcast<i32>(scales), half * 8, 8)), 0);
}
