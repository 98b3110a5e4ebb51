// The scales of tensor/q4tp.h: a unit's are its rung, and the block's are the row's ladder.

const SCALES_SHIFT = 16u;

fn source_scales(block: u32, unit: u32) -> u32 {
    let rungs = launch.count * 4 + row_scales_offset(block, (5 * UNITS + 7) / 8);
    let bit = 5 * unit;
    return ((source_byte(rungs + bit / 8) | (source_byte(rungs + (bit + 4) / 8) << 8)) >> (bit % 8)) & 31;
}

fn source_block_scales(block: u32) -> u32 {
    return source[row_scales_offset(block, 4) / 4];
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    let ladder = unpack2x16float(block_scales);
    return vec2f(exp2(ladder.x + f32(scales & 31) * ladder.y), 0);
}

// Rounds once, where a scale in f16 would round twice: 4-bit codes times a scale of 8 bits are exact.
@exact fn scaled_f16(levels: vec2<f16>, scales: u32, block_scales: u32, half: u32) -> vec2<f16> {
    let scale = unit_scale(scales, block_scales, half).x;
    let high = bitcast<f32>((bitcast<u32>(scale) + 0x8000) & 0xffff0000);
    return fma(levels, vec2(f16(high)), levels * f16(scale - high));
}
