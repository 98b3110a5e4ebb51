// Three planes over the `launch.count` rows being repacked; tensor/q4tp.h describes them. Here a block is a whole row:
// a unit's scales are its rung, and the block's are the row's ladder.

const LOW_BITS = 4u;
const HIGH_BITS = 0u;
const ZERO = 8u;
const HAS_LEAST = false;
const SPLITS_SCALE = true;

fn source_code(block: u32, unit: u32, i: u32) -> u32 {
    return (source_byte(block + unit * 16 + i / 2) >> (i % 2 * 4)) & 15;
}

fn source_scales(block: u32, unit: u32) -> u32 {
    let rungs = launch.count * (BLOCK_BYTES + 4) + block / BLOCK_BYTES * ((5 * UNITS + 7) / 8);
    let bit = 5 * unit;
    return ((source_byte(rungs + bit / 8) | (source_byte(rungs + (bit + 4) / 8) << 8)) >> (bit % 8)) & 31;
}

fn source_block_scales(block: u32) -> u32 {
    return source[launch.count * (BLOCK_BYTES / 4) + block / BLOCK_BYTES];
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    let ladder = unpack2x16float(block_scales);
    return vec2f(exp2(ladder.x + f32(scales & 31) * ladder.y), 0);
}
