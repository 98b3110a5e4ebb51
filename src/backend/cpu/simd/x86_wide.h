/* Those operations of x86.h that floats and tiles need, in the 512 bits of AVX-512 with VNNI. */
#pragma once

#include <immintrin.h>

#define LANE_NUMBERS ((u32v){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

#define PIN(vector) __asm__ volatile("" : "+v"(vector))

enum { HAS_DOTS = true };

TEMPLATE i32v add_products(i32v sums, u8v codes, u8v x, bool words) {
    (void)words;
    return (i32v)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)x);
}

TEMPLATE f32v widen_sums(i32v sums, bool words) {
    (void)words;
    return to_floats(sums);
}

TEMPLATE u8v load_pieces(const uint8_t *const starts[PIECES], size_t offset) {
    __m512i pieces = _mm512_castsi128_si512(_mm_loadu_si128((const void *)(starts[0] + offset)));
    pieces = _mm512_inserti32x4(pieces, _mm_loadu_si128((const void *)(starts[1] + offset)), 1);
    pieces = _mm512_inserti32x4(pieces, _mm_loadu_si128((const void *)(starts[2] + offset)), 2);
    return (u8v)_mm512_inserti32x4(pieces, _mm_loadu_si128((const void *)(starts[3] + offset)), 3);
}

TEMPLATE u8v interleave(int bits, u8v a, u8v b, bool high) {
    __m512i x = (__m512i)a;
    __m512i y = (__m512i)b;
    if (bits == 32)
        return (u8v)(high ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
    return (u8v)(high ? _mm512_unpackhi_epi64(x, y) : _mm512_unpacklo_epi64(x, y));
}

TEMPLATE f32v load_i8(const void *memory) {
    return to_floats((i32v)_mm512_cvtepi8_epi32(_mm_loadu_si128(memory)));
}

TEMPLATE f32v load_f16(const void *memory) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(memory));
}

TEMPLATE f32v load_bf16(const void *memory) {
    return (f32v)((u32v)_mm512_cvtepu16_epi32(_mm256_loadu_si256(memory)) << 16);
}

TEMPLATE f32v splat_f16(const void *memory) {
    int16_t bits;
    memcpy(&bits, memory, sizeof bits);
    return _mm512_cvtph_ps(_mm256_set1_epi16(bits));
}

TEMPLATE void store_f16(void *memory, f32v values) {
    _mm256_storeu_si256(memory, _mm512_maskz_cvtps_ph(UINT16_MAX, values, _MM_FROUND_TO_NEAREST_INT));
}

TEMPLATE f32v multiply_add(f32v a, f32v b, f32v c) {
    return _mm512_fmadd_ps(a, b, c);
}

TEMPLATE f32v maximum(f32v a, f32v b) {
    return _mm512_max_ps(a, b);
}

TEMPLATE f32v choose(i32v chooser, f32v negative, f32v otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmplt_epi32_mask((__m512i)chooser, _mm512_setzero_si512()), otherwise, negative);
}

TEMPLATE f32v swap_lanes(f32v x, size_t distance) {
    return distance == 8   ? _mm512_shuffle_f32x4(x, x, 0x4e)
           : distance == 4 ? _mm512_shuffle_f32x4(x, x, 0xb1)
           : distance == 2 ? _mm512_permute_ps(x, 0x4e)
                           : _mm512_permute_ps(x, 0xb1);
}

TEMPLATE f32v load_first(const float *values, size_t count, float padding) {
    return _mm512_mask_loadu_ps(splat(padding), (__mmask16)((1U << count) - 1), values);
}

TEMPLATE void store_first(float *values, size_t count, f32v vector) {
    _mm512_mask_storeu_ps(values, (__mmask16)((1U << count) - 1), vector);
}
