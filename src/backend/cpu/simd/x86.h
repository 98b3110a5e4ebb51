/* The operations of vectors.h in 256 bits: AVX2 with FMA and F16C, and with VNNI where the file is compiled for it. */
#pragma once

#include <immintrin.h>

#define BYTE_NUMBERS                                                       \
    ((u8v){0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, \
           16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31})
#define LANE_NUMBERS ((u32v){0, 1, 2, 3, 4, 5, 6, 7})

/* Keeps a sum's additions, and the loads for them, in order. Compilers otherwise regroup them until they spill. */
#define PIN(vector) __asm__ volatile("" : "+v"(vector) : : "memory")

/* ---- Integer sums. A lane takes the products of four unsigned bytes with four signed ones. Without HAS_DOTS it keeps
 * them as two sums of 16 bits, and takes wider codes as `words`: two signed 16-bit numbers on either side. */

#ifdef __AVX512VNNI__
enum { HAS_DOTS = true, WIDE_CODE_ZERO = 128 };
#else
enum { HAS_DOTS = false, WIDE_CODE_ZERO = 0 };
#endif

TEMPLATE i32v add_sums(i32v a, i32v b, bool words) {
    return HAS_DOTS || words ? a + b : (i32v)((u16v)a + (u16v)b);
}

TEMPLATE i32v add_products(i32v sums, u8v codes, u8v x, bool words) {
    if (words)
        return sums + (i32v)_mm256_madd_epi16((__m256i)codes, (__m256i)x);
#ifdef __AVX512VNNI__
    return (i32v)_mm256_dpbusd_epi32((__m256i)sums, (__m256i)codes, (__m256i)x);
#else
    return add_sums(sums, (i32v)_mm256_maddubs_epi16((__m256i)codes, (__m256i)x), false);
#endif
}

TEMPLATE i32v scale_sums(i32v sums, int16_t factor) {
    return HAS_DOTS ? sums * factor : (i32v)((u16v)sums * (uint16_t)factor);
}

TEMPLATE f32v widen_sums(i32v sums, bool words) {
    return to_floats(HAS_DOTS || words ? sums : (i32v)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1)));
}

/* ---- Moving bytes. */

/* Each piece lies `offset` bytes after its own start. */
TEMPLATE u8v load_pieces(const uint8_t *const starts[PIECES], size_t offset) {
    return (u8v)_mm256_loadu2_m128i((const void *)(starts[1] + offset), (const void *)(starts[0] + offset));
}

/* Each piece lies `distance` bytes after the last. */
TEMPLATE u8v load_apart(const uint8_t *bytes, size_t distance) {
    if (distance == 0)
        return (u8v)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)bytes));
    return load_pieces((const uint8_t *[]){bytes, bytes + distance}, 0);
}

TEMPLATE void store_apart(void *bytes, size_t distance, u8v vector) {
    _mm256_storeu2_m128i((void *)((uint8_t *)bytes + distance), bytes, (__m256i)vector);
}

/* An index is below 16, or is 0x80 and gives 0. */
TEMPLATE u8v shuffle_bytes(u8v table, u8v indices) {
    return (u8v)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}

/* Elements of 8, 32 or 64 bits in turn from a and b, from the low or the high half of each piece. */
TEMPLATE u8v interleave(int bits, u8v a, u8v b, bool high) {
    __m256i x = (__m256i)a;
    __m256i y = (__m256i)b;
    if (bits == 8)
        return (u8v)(high ? _mm256_unpackhi_epi8(x, y) : _mm256_unpacklo_epi8(x, y));
    if (bits == 32)
        return (u8v)(high ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
    return (u8v)(high ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
}

/* The lanes of four vectors, in order. They fit signed bytes. */
TEMPLATE u8v pack_bytes(const i32v lanes[4]) {
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)lanes[0], (__m256i)lanes[1]),
                                       _mm256_packs_epi32((__m256i)lanes[2], (__m256i)lanes[3]));
    return (u8v)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* ---- Conversions, each of LANES numbers. */

TEMPLATE f32v load_i8(const void *memory) {
    return to_floats((i32v)_mm256_cvtepi8_epi32(_mm_loadu_si64(memory)));
}

TEMPLATE f32v load_f16(const void *memory) {
    return _mm256_cvtph_ps(_mm_loadu_si128(memory));
}

TEMPLATE f32v load_bf16(const void *memory) {
    return (f32v)((u32v)_mm256_cvtepu16_epi32(_mm_loadu_si128(memory)) << 16);
}

TEMPLATE f32v splat_f16(const void *memory) {
    int16_t bits;
    memcpy(&bits, memory, sizeof bits);
    return _mm256_cvtph_ps(_mm_set1_epi16(bits));
}

/* Of the low or the high 16 bits of each lane. */
TEMPLATE f32v lanes_from_f16(u8v lanes, bool high) {
    const __m128i lows_then_highs = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    __m256i halves = _mm256_shuffle_epi8((__m256i)lanes, _mm256_set_m128i(lows_then_highs, lows_then_highs));
    halves = high ? _mm256_permute4x64_epi64(halves, 0x0d) : _mm256_permute4x64_epi64(halves, 0x08);
    return _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
}

/* A short cut for the commonest block: number i is word i of the 16 bytes number i. */
TEMPLATE f32v load_f16_every_18_bytes(const uint8_t *bytes) {
    __m256i first = _mm256_blend_epi32((__m256i)load_bytes(bytes), (__m256i)load_bytes(bytes + 32), 0x22);
    __m256i second = _mm256_blend_epi32((__m256i)load_bytes(bytes + 64), (__m256i)load_bytes(bytes + 96), 0x88);
    __m256i words = _mm256_blend_epi32(first, second, 0xcc);
    return _mm256_cvtph_ps(_mm_blend_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1), 0xaa));
}

TEMPLATE void store_f16(void *memory, f32v values) {
    _mm_storeu_si128(memory, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

TEMPLATE i32v round_to_integers(f32v values) {
    return (i32v)_mm256_cvtps_epi32(values);
}

/* ---- Floats. */

TEMPLATE f32v multiply_add(f32v a, f32v b, f32v c) {
    return _mm256_fmadd_ps(a, b, c);
}

/* Gives b if either is NaN. */
TEMPLATE f32v maximum(f32v a, f32v b) {
    return _mm256_max_ps(a, b);
}

TEMPLATE i32v larger_integers(i32v a, i32v b) {
    return (i32v)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

/* Takes `negative` in the lanes where the chooser has its sign bit. */
TEMPLATE f32v choose(i32v chooser, f32v negative, f32v otherwise) {
    return _mm256_blendv_ps(otherwise, negative, (f32v)chooser);
}

/* Lane i gets lane i ^ distance, for a power of two below LANES. */
TEMPLATE f32v swap_lanes(f32v x, size_t distance) {
    return distance == 4   ? _mm256_permute2f128_ps(x, x, 1)
           : distance == 2 ? _mm256_permute_ps(x, 0x4e)
                           : _mm256_permute_ps(x, 0xb1);
}

/* These touch no memory beyond the first `count` lanes, fewer than all. */
TEMPLATE f32v load_first(const float *values, size_t count, float padding) {
    i32v inside = (i32v)LANE_NUMBERS < (int32_t)count;
    return choose(inside, _mm256_maskload_ps(values, (__m256i)inside), splat(padding));
}

TEMPLATE void store_first(float *values, size_t count, f32v vector) {
    _mm256_maskstore_ps(values, (__m256i)((i32v)LANE_NUMBERS < (int32_t)count), vector);
}
