/* Rounding activations to integers, with a scale for each group. */
#include "backend/cpu/simd/spans.h"

enum { GROUP_VECTORS = GROUP / LANES };

/* Rounds a group to integers of at most `limit`, and returns their scale, which is not finite if a value is not. */
TEMPLATE float narrow_group(const float *x, float limit, i32v codes[GROUP_VECTORS]) {
    /* Magnitudes are compared as integers, where NaN is the largest. */
    i32v largest = {0};
    UNROLL
    for (size_t i = 0; i < GROUP_VECTORS; i++) {
        largest = larger_integers(largest, (i32v)magnitude_of(load_floats(x + i * LANES)));
    }
    UNROLL
    for (int level = LANE_BITS - 1; level >= 0; level--) {
        largest = larger_integers(largest, (i32v)swap_lanes((f32v)largest, (size_t)1 << level));
    }
    f32v factor = limit / maximum((f32v)largest, splat(1e-33F));
    UNROLL
    for (size_t i = 0; i < GROUP_VECTORS; i++) {
        codes[i] = round_to_integers(load_floats(x + i * LANES) * factor);
    }
    return ((f32v)largest)[0] / limit;
}

TEMPLATE void store_codes(narrowed_span *span, size_t plane, size_t group, size_t half, u8v codes) {
    store_apart(span->codes[plane][group % 4][half][group / 4], sizeof span->codes[0][0][0], codes);
}

TEMPLATE void store_words(narrowed_span *span, size_t group, size_t half, const i32v codes[4]) {
    i32v lows[4];
    i32v highs[4];
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        lows[i] = (i32v)((u32v)codes[i] << 24) >> 24;
        highs[i] = codes[i] >> 8;
    }
    u16v low = (u16v)pack_bytes(lows);
    u16v high = (u16v)pack_bytes(highs);
    store_codes(span, 0, group, half, (u8v)((low & 0xff) | high << 8));
    store_codes(span, 1, group, half, (u8v)(low >> 8 | (high & 0xff00)));
}

TEMPLATE void narrow(bool words, const float *x, size_t count, narrowed_span *span) {
    if (count < PM_SPAN)
        memset(span, 0, SPAN_BYTES(words ? 2 : 1));
    for (size_t group = 0; group < count / GROUP; group++) {
        i32v codes[GROUP_VECTORS];
        span->scales[group] = narrow_group(x + group * GROUP, words ? INT16_MAX : INT8_MAX, codes);
        UNROLL
        for (size_t half = 0; half < 2; half += PIECES) {
            if (words)
                store_words(span, group, half, codes + 4 * half);
            else
                store_codes(span, 0, group, half, pack_bytes(codes + 4 * half));
        }
    }
}

TEMPLATE void store_sums(narrowed_span *span, size_t part, size_t which, i32v sums, int centre) {
    store_floats(&span->sums[which][part * LANES], widen_sums(sums, false) * load_floats(&span->scales[part * LANES]));
    i32v bias = (i32v)splat(HAS_DOTS ? SUM_BIAS : 0);
    store_floats(&span->starts[which][part * LANES], (f32v)(scale_sums(sums, (int16_t)-centre) + bias));
}

void SIMD_NAME(narrow_to_bytes)(const float *x, size_t count, int centre, void *narrowed) {
    narrowed_span *span = narrowed;
    narrow(false, x, count, span);
    for (size_t part = 0; part < PARTS; part++) {
        i32v halves[2];
        UNROLL
        for (size_t half = 0; half < 2; half++) {
            i32v sums[4];
            UNROLL
            for (size_t group = 0; group < 4; group++) {
                sums[group] =
                    add_products((i32v){0}, 1 + (u8v){0}, load_bytes(span->codes[0][group][half][part]), false);
            }
            halves[half] = sum_groups(sums, false);
            store_sums(span, part, half, halves[half], centre);
        }
        store_sums(span, part, BOTH_HALVES, add_sums(halves[0], halves[1], false), centre);
    }
}

void SIMD_NAME(narrow_to_words)(const float *x, size_t count, int centre, void *span) {
    (void)centre;
    narrow(true, x, count, span);
}
