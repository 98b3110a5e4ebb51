// Blocks of one unit with an f16 scale. Where an f16 that is added follows it, the two are the block's word.

const SCALES_SHIFT = 16u;

fn source_scales(block: u32, unit: u32) -> u32 {
    return source_half(block + UNIT_START);
}

fn source_block_scales(block: u32) -> u32 {
    return source_half(block + UNIT_START) | ((source_half(block + UNIT_START + 2) ^ 0x8000) << 16);
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    return unpack2x16float(select(scales, block_scales, HAS_LEAST != 0));
}

fn scaled_f16(levels: vec2<f16>, scales: u32, block_scales: u32, half: u32) -> vec2<f16> {
    if HAS_LEAST != 0 {
        let both = bitcast<vec2<f16>>(block_scales);
        return fma(levels, both.xx, -both.yy);
    }
    return levels * bitcast<vec2<f16>>(scales).x;
}
