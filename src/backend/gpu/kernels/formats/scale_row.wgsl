// One f16 scale for a whole row.

const SCALES_SHIFT = 16u;

fn source_scales(block: u32, unit: u32) -> u32 {
    return 0;
}

fn source_block_scales(block: u32) -> u32 {
    return source_f16(row_scales_offset(block, 2));
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    return unpack2x16float(block_scales);
}

fn scaled_f16(levels: vec2<f16>, scales: u32, block_scales: u32, half: u32) -> vec2<f16> {
    return levels * bitcast<vec2<f16>>(block_scales).x;
}
