/* What the AVX2 kernels share. This folder alone is compiled with AVX2, FMA and F16C. */
#pragma once

#include "backend/cpu/kernels.h"

#include <immintrin.h>
#include <string.h>

/* A function that is specialised for the constants of each call. */
#define TEMPLATE static inline __attribute__((always_inline))
/* Unrolls the next loop whole, once its count is known, so that its arrays become registers. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
/* Keeps a sum's additions, and the loads for them, in order. Compilers otherwise regroup them until they spill. */
#define PIN(vector) __asm__ volatile("" : "+x"(vector) : : "memory")

enum {
    GROUP = 32, /* activations that share a scale */
    SPAN_GROUPS = PM_SPAN / GROUP,
    STREAM_AHEAD = 768 /* bytes between the weights that are fetched and those that are read */
};

/* Evaluates `tile(first, height, ...)` over `rows` rows, with each height a constant. */
#define FOR_TILES(rows, tile, ...)                                                    \
    for (size_t first_ = 0, rows_ = (rows); first_ < rows_; first_ += PM_TILE_ROWS) { \
        switch (rows_ - first_) {                                                     \
        case 1:                                                                       \
            tile(first_, 1, __VA_ARGS__);                                             \
            break;                                                                    \
        case 2:                                                                       \
            tile(first_, 2, __VA_ARGS__);                                             \
            break;                                                                    \
        case 3:                                                                       \
            tile(first_, 3, __VA_ARGS__);                                             \
            break;                                                                    \
        case 4:                                                                       \
            tile(first_, 4, __VA_ARGS__);                                             \
            break;                                                                    \
        case 5:                                                                       \
            tile(first_, 5, __VA_ARGS__);                                             \
            break;                                                                    \
        default:                                                                      \
            tile(first_, PM_TILE_ROWS, __VA_ARGS__);                                  \
        }                                                                             \
    }

TEMPLATE __m128i load_128(const void *bytes) {
    return _mm_loadu_si128(bytes);
}

TEMPLATE __m256i load_256(const void *bytes) {
    return _mm256_loadu_si256(bytes);
}

TEMPLATE __m256i broadcast_32(const void *bytes) {
    int32_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return _mm256_set1_epi32(bits);
}

TEMPLATE __m256 broadcast_f16(const void *bytes) {
    int16_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return _mm256_cvtph_ps(_mm_set1_epi16(bits));
}

/* All bits set in the first `count` lanes. */
TEMPLATE __m256i first_lanes(size_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)PM_MIN(count, 8)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

TEMPLATE float sum_lanes(__m256 vector) {
    __m128 sums = _mm_add_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps(vector, 1));
    sums = _mm_add_ps(sums, _mm_movehl_ps(sums, sums));
    return _mm_cvtss_f32(_mm_add_ss(sums, _mm_movehdup_ps(sums)));
}

/* exp(x) for x up to 89, within a few units in the last place. Gives 0 in place of subnormals, and keeps NaN. */
TEMPLATE __m256 exponential(__m256 x) {
    /* x = n ln 2 + r, with ln 2 in two parts; exp(r) is its Taylor series. */
    __m256i n = _mm256_cvtps_epi32(_mm256_mul_ps(x, _mm256_set1_ps(1.44269504F)));
    __m256 r = _mm256_fnmadd_ps(_mm256_cvtepi32_ps(n), _mm256_set1_ps(0.693359375F), x);
    r = _mm256_fnmadd_ps(_mm256_cvtepi32_ps(n), _mm256_set1_ps(-2.12194440e-4F), r);
    static const float terms[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
    __m256 series = _mm256_set1_ps(1.0F / 720);
    UNROLL
    for (size_t i = 0; i < PM_COUNT(terms); i++) {
        series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[i]));
    }
    __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(n, _mm256_set1_epi32(127)), 23));
    return _mm256_andnot_ps(_mm256_cmp_ps(x, _mm256_set1_ps(-87), _CMP_LT_OQ), _mm256_mul_ps(series, power));
}

/* Transposes 8 x 8 lanes of 32 bits. */
TEMPLATE void transpose_8(__m256i rows[8]) {
    __m256i pairs[8];
    __m256i quads[8];
    UNROLL
    for (size_t i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_epi32(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_epi32(rows[i], rows[i + 1]);
    }
    UNROLL
    for (size_t i = 0; i < 8; i += 2) {
        size_t source = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_unpacklo_epi64(pairs[source], pairs[source + 2]);
        quads[i + 1] = _mm256_unpackhi_epi64(pairs[source], pairs[source + 2]);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31);
    }
}

/* Rounds a group to integers of at most `limit`, and returns their scale, which is not finite if a value is not. */
TEMPLATE float narrow_group(const float *x, float limit, __m256i codes[4]) {
    /* Magnitudes are compared as integers, where NaN is the largest. */
    __m256i largest = _mm256_setzero_si256();
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        largest = _mm256_max_epi32(largest, _mm256_and_si256(load_256(x + 8 * i), _mm256_set1_epi32(INT32_MAX)));
    }
    largest = _mm256_max_epi32(largest, _mm256_permute2x128_si256(largest, largest, 1));
    largest = _mm256_max_epi32(largest, _mm256_shuffle_epi32(largest, 0x4e));
    largest = _mm256_max_epi32(largest, _mm256_shuffle_epi32(largest, 0xb1));
    __m256 magnitude = _mm256_castsi256_ps(largest);
    __m256 factor = _mm256_div_ps(_mm256_set1_ps(limit), _mm256_max_ps(magnitude, _mm256_set1_ps(1e-33F)));
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        codes[i] = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + 8 * i), factor));
    }
    return _mm256_cvtss_f32(magnitude) / limit;
}

/* Quantised types, from bytes.c and words.c. */
#define DECLARE_QUANTISED(name)                                                         \
    void pm_avx2_decode_##name(const pm_row_piece *piece, float *values, size_t count); \
    extern const pm_cpu_integer_kernels pm_avx2_integer_##name
DECLARE_QUANTISED(q4_0);
DECLARE_QUANTISED(q4_k);
DECLARE_QUANTISED(q4tp);
DECLARE_QUANTISED(q6_k);
DECLARE_QUANTISED(q8_0);

/* From rows.c. */
float pm_avx2_exponentiate(float scores[PM_PAGE_ROWS], float *highest);
void pm_avx2_norm(const pm_cpu_call *call, uint32_t row);
void pm_avx2_softmax(const pm_cpu_call *call, uint32_t row);
void pm_avx2_scale(const pm_cpu_call *call, uint32_t row);
void pm_avx2_binary(const pm_cpu_call *call, uint32_t row);
void pm_avx2_unary(const pm_cpu_call *call, uint32_t row);
void pm_avx2_cache_write(const pm_cpu_call *call, uint32_t row);
