/* Work across a vector's lanes, and the exponential. */
#pragma once

#include "backend/cpu/simd/vectors.h"

TEMPLATE float sum_lanes(f32v x) {
    UNROLL
    for (int level = LANE_BITS - 1; level >= 0; level--) {
        x += swap_lanes(x, (size_t)1 << level);
    }
    return x[0];
}

/* In every lane. */
TEMPLATE f32v largest_lane(f32v x) {
    UNROLL
    for (int level = LANE_BITS - 1; level >= 0; level--) {
        x = maximum(x, swap_lanes(x, (size_t)1 << level));
    }
    return x;
}

TEMPLATE f32v magnitude_of(f32v x) {
    return (f32v)((i32v)x & INT32_MAX);
}

/* The values from column c of a row on, with `padding` for those past its end. */
TEMPLATE f32v load_at(const float *row, size_t c, size_t columns, float padding) {
    return c + LANES <= columns ? load_floats(row + c) : load_first(row + c, columns - c, padding);
}

TEMPLATE void store_at(float *row, size_t c, size_t columns, f32v values) {
    if (c + LANES <= columns)
        store_floats(row + c, values);
    else
        store_first(row + c, columns - c, values);
}

/* Transposes 4 x 4 lanes within each piece. */
TEMPLATE void transpose_pieces(u8v rows[4]) {
    u8v pairs[4];
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        pairs[i] = interleave(32, rows[i / 2 * 2], rows[i / 2 * 2 + 1], i % 2);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        rows[i] = interleave(64, pairs[i / 2], pairs[i / 2 + 2], i % 2);
    }
}

/* The polynomial with these terms, the highest first. */
TEMPLATE f32v polynomial(f32v x, const float *terms, size_t count) {
    f32v series = splat(terms[0]);
    UNROLL
    for (size_t i = 1; i < count; i++) {
        series = multiply_add(series, x, splat(terms[i]));
    }
    return series;
}

/* exp(x) for x up to 89, within a few units in the last place. Gives 0 in place of subnormals, and keeps NaN. */
TEMPLATE f32v exponential(f32v x) {
    /* x = n ln 2 + r, with ln 2 in two parts; exp(r) is its Taylor series. */
    static const float terms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
    const float rounder = 0x1.8p23F + 127; /* leaves n and the exponent's bias in the last bits */
    f32v biased = multiply_add(x, splat(1.44269504F), splat(rounder));
    f32v n = biased - rounder;
    f32v r = multiply_add(n, splat(2.12194440e-4F), multiply_add(n, splat(-0.693359375F), x));
    f32v power = (f32v)((u32v)biased << 23);
    return (f32v)(~(x < -87.0F) & (i32v)(polynomial(r, terms, PM_COUNT(terms)) * power));
}
