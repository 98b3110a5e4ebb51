// RMS norm in two halves: the gain goes on each value as it is read, and the scale on whatever is linear in them.

@group(0) @binding(3) var<storage> gains: array<vec4f>;

fn with_gain(values: vec4f, quad: u32) -> vec4f {
    if GAIN {
        let gain = gains[min(quad, INPUT_QUADS - 1)];
        // The padding may hold NaN, which a value of zero would not hide.
        return values * select(gain, without_padding(gain, quad), COLUMNS % 4 != 0);
    }
    return values;
}

fn norm_scale(sum_of_squares: f32) -> f32 {
    if NORM {
        return inverseSqrt(sum_of_squares / f32(COLUMNS) + launch.factor);
    }
    return 1;
}
