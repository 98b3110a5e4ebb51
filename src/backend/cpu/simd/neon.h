/* The operations that x86.h describes, in NEON with dot products. Those take signed bytes on both sides. */
#pragma once

#include <arm_neon.h>

#define BYTE_NUMBERS ((u8v){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#define LANE_NUMBERS ((u32v){0, 1, 2, 3})

#define PIN(vector) __asm__ volatile("" : "+w"(vector) : : "memory")

enum { HAS_DOTS = true, WIDE_CODE_ZERO = 0 };

TEMPLATE i32v add_sums(i32v a, i32v b, bool words) {
    (void)words;
    return a + b;
}

TEMPLATE i32v add_products(i32v sums, u8v codes, u8v x, bool words) {
    (void)words;
    return (i32v)vdotq_s32((int32x4_t)sums, (int8x16_t)codes, (int8x16_t)x);
}

TEMPLATE i32v scale_sums(i32v sums, int16_t factor) {
    return sums * factor;
}

TEMPLATE f32v widen_sums(i32v sums, bool words) {
    (void)words;
    return to_floats(sums);
}

TEMPLATE u8v load_pieces(const uint8_t *const starts[PIECES], size_t offset) {
    return load_bytes(starts[0] + offset);
}

TEMPLATE u8v load_apart(const uint8_t *bytes, size_t distance) {
    (void)distance;
    return load_bytes(bytes);
}

TEMPLATE void store_apart(void *bytes, size_t distance, u8v vector) {
    (void)distance;
    memcpy(bytes, &vector, sizeof vector);
}

TEMPLATE u8v shuffle_bytes(u8v table, u8v indices) {
    return (u8v)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
}

TEMPLATE u8v interleave(int bits, u8v a, u8v b, bool high) {
    if (bits == 8)
        return (u8v)(high ? vzip2q_u8((uint8x16_t)a, (uint8x16_t)b) : vzip1q_u8((uint8x16_t)a, (uint8x16_t)b));
    if (bits == 32)
        return (u8v)(high ? vzip2q_u32((uint32x4_t)a, (uint32x4_t)b) : vzip1q_u32((uint32x4_t)a, (uint32x4_t)b));
    return (u8v)(high ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b) : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}

TEMPLATE u8v pack_bytes(const i32v lanes[4]) {
    return (u8v)vuzp1q_u8((uint8x16_t)vuzp1q_u16((uint16x8_t)lanes[0], (uint16x8_t)lanes[1]),
                          (uint8x16_t)vuzp1q_u16((uint16x8_t)lanes[2], (uint16x8_t)lanes[3]));
}

TEMPLATE uint16x4_t load_halves(const void *memory) {
    return vreinterpret_u16_u8(vld1_u8(memory));
}

TEMPLATE f32v from_f16(uint16x4_t halves) {
    return (f32v)vcvt_f32_f16(vreinterpret_f16_u16(halves));
}

TEMPLATE f32v load_i8(const void *memory) {
    return to_floats((i32v)vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8((int8x16_t)splat_word(memory))))));
}

TEMPLATE f32v load_f16(const void *memory) {
    return from_f16(load_halves(memory));
}

TEMPLATE f32v load_bf16(const void *memory) {
    return (f32v)vshll_n_u16(load_halves(memory), 16);
}

TEMPLATE f32v splat_f16(const void *memory) {
    uint16_t bits;
    memcpy(&bits, memory, sizeof bits);
    return from_f16(vdup_n_u16(bits));
}

TEMPLATE f32v lanes_from_f16(u8v lanes, bool high) {
    return from_f16(high ? vshrn_n_u32((uint32x4_t)lanes, 16) : vmovn_u32((uint32x4_t)lanes));
}

TEMPLATE void store_f16(void *memory, f32v values) {
    vst1_u8(memory, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)values)));
}

TEMPLATE i32v round_to_integers(f32v values) {
    return (i32v)vcvtnq_s32_f32((float32x4_t)values);
}

TEMPLATE f32v multiply_add(f32v a, f32v b, f32v c) {
    return (f32v)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

TEMPLATE f32v maximum(f32v a, f32v b) {
    return (f32v)vbslq_f32((uint32x4_t)(a > b), (float32x4_t)a, (float32x4_t)b);
}

TEMPLATE i32v larger_integers(i32v a, i32v b) {
    return (i32v)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

TEMPLATE f32v choose(i32v chooser, f32v negative, f32v otherwise) {
    return (f32v)vbslq_f32((uint32x4_t)(chooser < 0), (float32x4_t)negative, (float32x4_t)otherwise);
}

TEMPLATE f32v swap_lanes(f32v x, size_t distance) {
    return (f32v)(distance == 2 ? vextq_f32((float32x4_t)x, (float32x4_t)x, 2) : vrev64q_f32((float32x4_t)x));
}

TEMPLATE f32v load_first(const float *values, size_t count, float padding) {
    return (f32v){values[0], count > 1 ? values[1] : padding, count > 2 ? values[2] : padding, padding};
}

TEMPLATE void store_first(float *values, size_t count, f32v vector) {
    UNROLL
    for (size_t i = 0; i < LANES - 1; i++) {
        if (i < count)
            values[i] = vector[i];
    }
}
