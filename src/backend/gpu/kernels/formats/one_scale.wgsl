// Blocks of one unit that start with their f16 scale.

const HAS_LEAST = false;
const SPLITS_SCALE = false;

fn source_scales(block: u32, unit: u32) -> u32 {
    return source_half(block);
}

fn source_block_scales(block: u32) -> u32 {
    return 0;
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    return vec2f(unpack2x16float(scales).x, 0);
}
