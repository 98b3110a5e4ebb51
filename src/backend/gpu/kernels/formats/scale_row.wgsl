// One f16 scale for a whole row.

const SPLITS_SCALE = false;

fn source_scales(block: u32, unit: u32) -> u32 {
    return 0;
}

fn source_block_scales(block: u32) -> u32 {
    return source_f16(row_scales_offset(block, 2));
}

fn unit_scale(scales: u32, block_scales: u32, half: u32) -> vec2f {
    return unpack2x16float(block_scales);
}
