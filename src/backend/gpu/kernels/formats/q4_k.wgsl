// Two f16 factors, 12 bytes with a 6-bit scale and least value for each of 8 units, then 4 runs of 32 bytes, each with
// one unit in its low nibbles and the next in its high ones.

const LOW_BITS = 4u;
const HIGH_BITS = 0u;
const ZERO = 0u;
const HAS_LEAST = true;
const SPLITS_SCALE = false;

fn source_code(block: u32, unit: u32, i: u32) -> u32 {
    return (source_byte(block + 16 + unit / 2 * 32 + i) >> (unit % 2 * 4)) & 15;
}

fn source_scales(block: u32, unit: u32) -> u32 {
    let at = block + 4 + unit % 4;
    var both = vec2u(source_byte(at), source_byte(at + 4));
    if unit >= 4 {
        let nibbles = source_byte(at + 8);
        both = vec2u(nibbles & 15, nibbles >> 4) | ((both >> vec2u(6)) << vec2u(4));
    }
    return (both.x & 63) | ((both.y & 63) << 8);
}

fn source_block_scales(block: u32) -> u32 {
    return source_half(block) | (source_half(block + 2) << 16);
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    return unpack2x16float(block_scales) * vec2f(vec2u(scales, scales >> 8) & vec2u(255));
}
