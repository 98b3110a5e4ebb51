// Where flash attention's results go. Under NARROWS they are stored as rows.wgsl would narrow them.

@group(0) @binding(4) var<storage, read_write> output_pairs: array<vec2f>;
@group(0) @binding(4) var<storage, read_write> output_words: array<u32>;
@group(0) @binding(5) var<storage, read_write> result_scales: array<f32>;

// A mean of f16 values passes their range only by rounding, so one scale serves every row.
const MEAN_SCALE = 2.0;

fn narrow_mean(pair: vec2f) -> u32 {
    return pack2x16float(pair / MEAN_SCALE);
}

fn store_pair(row: u32, octet: u32, in_octet: u32, pair: vec2f) {
    if NARROWS {
        output_words[narrowed_place(row, octet, RESULT_COLUMNS / 8) * 4 + in_octet / 2] = narrow_mean(pair);
    } else {
        output_pairs[(row * (RESULT_COLUMNS / 8) + octet) * 4 + in_octet / 2] = pair;
    }
}

fn store_scale(row: u32) {
    if NARROWS {
        result_scales[row] = MEAN_SCALE;
    }
}
