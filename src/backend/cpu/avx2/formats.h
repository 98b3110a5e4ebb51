/* How to read a span of each type whose codes have at most 6 bits; tensor/type.c and q4tp.h describe the layouts.
 * Decoding, streaming and packing in bytes.c are all built on these loads. */
#pragma once

#include "backend/cpu/avx2/avx2.h"
#include "tensor/q4tp.h"

/* Lane g belongs to group g. With 4-bit codes, a value is scales[0] * code - offsets. With 6-bit codes, each half of a
 * group has its own scale, and a value is scales[half] * (code - SIX_BIT_ZERO). */
typedef struct span_factors {
    __m256 scales[2], offsets;
} span_factors;

enum { SIX_BIT_ZERO = 32, MOST_STORED_BYTES = 210 };

TEMPLATE bool has_six_bits(pm_type type) {
    return type == PM_TYPE_Q6_K;
}

/* Of one span's blocks in the file. */
TEMPLATE size_t stored_bytes(pm_type type) {
    return type == PM_TYPE_Q6_K ? 210 : type == PM_TYPE_Q4TP ? 128 : 144;
}

TEMPLATE __m256i load_apart(const uint8_t *bytes, size_t distance) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_128(bytes)), load_128(bytes + distance), 1);
}

TEMPLATE __m256i nibbles(__m256i bytes, bool high) {
    return _mm256_and_si256(high ? _mm256_srli_epi16(bytes, 4) : bytes, _mm256_set1_epi8(15));
}

/* The unsigned codes of one half of a group below 4, then those of the same half of group + 4. */
TEMPLATE __m256i load_codes(pm_type type, const uint8_t *span, size_t group, size_t half) {
    if (type == PM_TYPE_Q4_0)
        return nibbles(load_apart(span + 18 * group + 2, 72), half);
    if (type == PM_TYPE_Q4TP) {
        __m256i bytes = load_apart(span + 16 * group, 64);
        __m256i high = _mm256_srli_epi16(bytes, 4);
        return nibbles(half ? _mm256_unpackhi_epi8(bytes, high) : _mm256_unpacklo_epi8(bytes, high), false);
    }
    if (type == PM_TYPE_Q4_K)
        return nibbles(load_apart(span + 16 + 32 * (group / 2) + 16 * half, 64), group % 2);
    __m256i low = nibbles(load_apart(span + 32 * (group % 2) + 16 * half, 64), group / 2);
    __m256i top = load_apart(span + 128 + 16 * half, 32);
    if (group != 2)
        top = group == 3 ? _mm256_srli_epi16(top, 2) : _mm256_slli_epi16(top, 4 - 2 * (int)group);
    return _mm256_or_si256(low, _mm256_and_si256(top, _mm256_set1_epi8(0x30)));
}

TEMPLATE span_factors q4_0_factors(const uint8_t *span) {
    /* Blocks are 18 bytes, so the scale of block i is word i of the span's 16 bytes number i. */
    __m256i words = _mm256_blend_epi32(_mm256_blend_epi32(load_256(span), load_256(span + 32), 0x22),
                                       _mm256_blend_epi32(load_256(span + 64), load_256(span + 96), 0x88), 0xcc);
    __m256 scales =
        _mm256_cvtph_ps(_mm_blend_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1), 0xaa));
    return (span_factors){{scales}, _mm256_mul_ps(scales, _mm256_set1_ps(8))};
}

TEMPLATE __m256 bytes_to_floats(__m128i bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
}

TEMPLATE span_factors q4_k_factors(const uint8_t *span) {
    /* Four lanes: the units, the scale bytes, the offset bytes, and the low bits of groups 4 to 7. */
    __m128i header = load_128(span);
    __m128i low = _mm_srlv_epi32(_mm_shuffle_epi32(header, _MM_SHUFFLE(3, 2, 3, 1)), _mm_setr_epi32(0, 0, 0, 4));
    __m128i top = _mm_srli_epi32(_mm_shuffle_epi32(header, _MM_SHUFFLE(2, 2, 1, 1)), 2);
    __m128i multiples = _mm_or_si128(_mm_and_si128(low, _mm_set1_epi64x(0x0f0f0f0f3f3f3f3f)),
                                     _mm_and_si128(top, _mm_set1_epi64x(0x3030303000000000)));
    __m256 units = _mm256_cvtph_ps(_mm256_castsi256_si128(broadcast_32(span)));
    return (span_factors){
        {_mm256_mul_ps(_mm256_moveldup_ps(units), bytes_to_floats(multiples))},
        _mm256_mul_ps(_mm256_movehdup_ps(units), bytes_to_floats(_mm_unpackhi_epi64(multiples, multiples)))};
}

TEMPLATE span_factors q6_k_factors(const uint8_t *span) {
    __m256 unit = broadcast_f16(span + 208);
    __m256i pairs = _mm256_cvtepi16_epi32(load_128(span + 192));
    __m256 first = _mm256_cvtepi32_ps(_mm256_srai_epi32(_mm256_slli_epi32(pairs, 24), 24));
    __m256 second = _mm256_cvtepi32_ps(_mm256_srai_epi32(pairs, 8));
    return (span_factors){{_mm256_mul_ps(unit, first), _mm256_mul_ps(unit, second)}};
}

/* The rungs are the matrix's last bytes, so none is read beyond `columns`. */
TEMPLATE span_factors q4tp_factors(const pm_row_piece *row, size_t span, size_t columns) {
    const uint8_t *rungs = row->planes[PM_Q4TP_RUNGS] + span * pm_q4tp_rung_bytes(PM_SPAN);
    uint64_t bits = 0;
    for (size_t i = 0; i < pm_q4tp_rung_bytes(columns); i++)
        bits |= (uint64_t)rungs[i] << 8 * i;
    __m256i halves = _mm256_set_m128i(_mm_set1_epi32((int)(bits >> 20)), _mm_set1_epi32((int)(bits & 0xfffff)));
    __m256i chosen = _mm256_and_si256(_mm256_srlv_epi32(halves, _mm256_setr_epi32(0, 5, 10, 15, 0, 5, 10, 15)),
                                      _mm256_set1_epi32(31));
    __m256 ladder = _mm256_cvtph_ps(_mm256_castsi256_si128(broadcast_32(row->planes[PM_Q4TP_LADDERS])));
    __m256 logs = _mm256_fmadd_ps(_mm256_cvtepi32_ps(chosen), _mm256_movehdup_ps(ladder), _mm256_moveldup_ps(ladder));
    __m256 scales = exponential(_mm256_min_ps(_mm256_set1_ps(89), _mm256_mul_ps(logs, _mm256_set1_ps(0.693147181F))));
    return (span_factors){{scales}, _mm256_mul_ps(scales, _mm256_set1_ps(8))};
}

/* Of a row's span number `span`, which has `columns`, and whose blocks can be read whole at `stored`. */
TEMPLATE span_factors load_factors(pm_type type, const uint8_t *stored, const pm_row_piece *row, size_t span,
                                   size_t columns) {
    if (type == PM_TYPE_Q4TP)
        return q4tp_factors(row, span, columns);
    if (type == PM_TYPE_Q4_0)
        return q4_0_factors(stored);
    return type == PM_TYPE_Q4_K ? q4_k_factors(stored) : q6_k_factors(stored);
}
