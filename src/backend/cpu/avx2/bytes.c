/* Products of 4-bit and 6-bit codes with 8-bit activations.
 *
 * Byte products are summed in 16-bit lanes, two lanes for each scale, and widened only once. A lane then holds 16
 * products of 4-bit codes or 8 of 6-bit codes. The latter fit only when centred on zero, so their lanes start from the
 * correction, and may wrap on the way to a sum that fits. */
#include "backend/cpu/avx2/formats.h"

enum { STEPS = GROUP / 4 };

typedef struct byte_span {
    int8_t codes[4][2][2][16]; /* in the order of load_codes: by group % 4, half and group / 4 */
    float scales[SPAN_GROUPS];
    float sums[SPAN_GROUPS];        /* of each group's narrowed values */
    int32_t starts[2][SPAN_GROUPS]; /* for each half, two 16-bit lanes: -SIX_BIT_ZERO times the codes that meet there */
} byte_span;

/* A vector of codes has four columns of each of 8 rows. */
typedef struct byte_panel {
    __m256i codes[SPAN_GROUPS][STEPS][2];
    span_factors factors[SPAN_GROUPS][2];
} byte_panel;
_Static_assert(sizeof(byte_panel) <= PM_PANEL_BYTES, "a panel fits its scratch");

/* Adds up the four 32-bit lanes of each half of each vector, as pairs of 16-bit numbers. Lane g of the result comes
 * from half g / 4 of vector g % 4. */
TEMPLATE __m256i sum_groups(const __m256i lanes[4]) {
    __m256i a = _mm256_add_epi16(_mm256_unpacklo_epi32(lanes[0], lanes[1]), _mm256_unpackhi_epi32(lanes[0], lanes[1]));
    __m256i b = _mm256_add_epi16(_mm256_unpacklo_epi32(lanes[2], lanes[3]), _mm256_unpackhi_epi32(lanes[2], lanes[3]));
    return _mm256_add_epi16(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
}

TEMPLATE __m256 widen(__m256i pairs) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

static void narrow(const float *x, size_t count, void *narrowed) {
    byte_span *span = narrowed;
    if (count < PM_SPAN)
        memset(span, 0, sizeof *span);
    for (size_t group = 0; group < count / GROUP; group++) {
        __m256i codes[4];
        span->scales[group] = narrow_group(x + group * GROUP, INT8_MAX, codes);
        __m256i bytes =
            _mm256_packs_epi16(_mm256_packs_epi32(codes[0], codes[1]), _mm256_packs_epi32(codes[2], codes[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu2_m128i((__m128i *)span->codes[group % 4][1][group / 4],
                             (__m128i *)span->codes[group % 4][0][group / 4], bytes);
    }
    __m256i total = _mm256_setzero_si256();
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        __m256i lanes[4];
        UNROLL
        for (size_t group = 0; group < 4; group++) {
            lanes[group] = _mm256_maddubs_epi16(_mm256_set1_epi8(1), load_256(span->codes[group][half]));
        }
        __m256i sums = sum_groups(lanes);
        _mm256_storeu_si256((__m256i *)span->starts[half], _mm256_mullo_epi16(sums, _mm256_set1_epi16(-SIX_BIT_ZERO)));
        total = _mm256_add_epi16(total, sums);
    }
    _mm256_storeu_ps(span->sums, _mm256_mul_ps(widen(total), _mm256_loadu_ps(span->scales)));
}

/* A row's last span may be partial. It is read whole, into the next row; at the matrix's end, from a padded copy. */
TEMPLATE const uint8_t *whole_span(pm_type type, const uint8_t *stored, const uint8_t *matrix_end,
                                   uint8_t copy[MOST_STORED_BYTES]) {
    size_t left = (size_t)(matrix_end - stored);
    if (left >= stored_bytes(type))
        return stored;
    memset(copy, 0, MOST_STORED_BYTES);
    return memcpy(copy, stored, left);
}

TEMPLATE void decode(pm_type type, const pm_row_piece *piece, float *values, size_t count) {
    const uint8_t *end = piece->planes[0] + pm_type_bytes(type, count);
    for (size_t span = 0; span * PM_SPAN < count; span++, values += PM_SPAN) {
        size_t columns = PM_MIN(count - span * PM_SPAN, PM_SPAN);
        uint8_t copy[MOST_STORED_BYTES];
        const uint8_t *stored = whole_span(type, piece->planes[0] + span * stored_bytes(type), end, copy);
        span_factors factors = load_factors(type, stored, piece, span, columns);
        uint8_t codes[SPAN_GROUPS][GROUP];
        UNROLL
        for (size_t i = 0; i < 8; i++) {
            _mm256_storeu2_m128i((__m128i *)codes[i / 2 + 4] + i % 2, (__m128i *)codes[i / 2] + i % 2,
                                 load_codes(type, stored, i / 2, i % 2));
        }
        for (size_t group = 0; group < columns / GROUP; group++) {
            UNROLL
            for (size_t i = 0; i < GROUP; i += 8) {
                __m256 scale = _mm256_set1_ps(factors.scales[has_six_bits(type) ? i / 16 : 0][group]);
                __m256 offset = has_six_bits(type) ? _mm256_mul_ps(scale, _mm256_set1_ps(SIX_BIT_ZERO))
                                                   : _mm256_set1_ps(factors.offsets[group]);
                __m256 code = bytes_to_floats(_mm_loadu_si64(codes[group] + i));
                _mm256_storeu_ps(values + group * GROUP + i, _mm256_fmsub_ps(scale, code, offset));
            }
        }
    }
}

/* Lane g is the product over group g. */
TEMPLATE __m256 dot_span(pm_type type, const uint8_t *stored, span_factors factors, const byte_span *x) {
    pm_cpu_prefetch(stored, STREAM_AHEAD, stored_bytes(type));
    __m256i lanes[2][4];
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        UNROLL
        for (size_t group = 0; group < 4; group++) {
            lanes[half][group] =
                _mm256_maddubs_epi16(load_codes(type, stored, group, half), load_256(x->codes[group][half]));
        }
    }
    if (has_six_bits(type)) {
        __m256 first = widen(_mm256_add_epi16(sum_groups(lanes[0]), load_256(x->starts[0])));
        __m256 second = widen(_mm256_add_epi16(sum_groups(lanes[1]), load_256(x->starts[1])));
        __m256 both = _mm256_fmadd_ps(first, factors.scales[0], _mm256_mul_ps(second, factors.scales[1]));
        return _mm256_mul_ps(both, _mm256_loadu_ps(x->scales));
    }
    UNROLL
    for (size_t group = 0; group < 4; group++) {
        lanes[0][group] = _mm256_add_epi16(lanes[0][group], lanes[1][group]);
    }
    return _mm256_fmsub_ps(widen(sum_groups(lanes[0])), _mm256_mul_ps(factors.scales[0], _mm256_loadu_ps(x->scales)),
                           _mm256_mul_ps(factors.offsets, _mm256_loadu_ps(x->sums)));
}

TEMPLATE void dots(pm_type type, const pm_cpu_pieces *rows, const byte_span *x, float y[PM_STREAMS]) {
    size_t spans = rows->columns / PM_SPAN;
    size_t last_groups = rows->columns % PM_SPAN / GROUP;
    __m256 sums[PM_STREAMS] = {0};
    for (size_t i = 0; i < spans; i++) {
        UNROLL
        for (size_t row = 0; row < PM_STREAMS; row++) {
            const uint8_t *stored = rows->starts[row].planes[0] + i * stored_bytes(type);
            span_factors factors = load_factors(type, stored, &rows->starts[row], i, PM_SPAN);
            sums[row] = _mm256_add_ps(sums[row], dot_span(type, stored, factors, &x[i]));
        }
    }
    UNROLL
    for (size_t row = 0; row < PM_STREAMS; row++)
        y[row] = sum_lanes(sums[row]);
    for (size_t row = 0; row < PM_STREAMS && last_groups > 0; row++) {
        uint8_t copy[MOST_STORED_BYTES];
        const uint8_t *last =
            whole_span(type, rows->starts[row].planes[0] + spans * stored_bytes(type), rows->matrix_end, copy);
        span_factors factors = load_factors(type, last, &rows->starts[row], spans, last_groups * GROUP);
        y[row] += sum_lanes(
            _mm256_and_ps(dot_span(type, last, factors, &x[spans]), _mm256_castsi256_ps(first_lanes(last_groups))));
    }
}

TEMPLATE void pack_factors(pm_type type, const pm_cpu_pieces *pieces, const uint8_t *const rows[8], size_t side,
                           byte_panel *panel) {
    __m256i first[8];
    __m256i second[8];
    UNROLL
    for (size_t i = 0; i < 8; i++) {
        span_factors factors = load_factors(type, rows[i], &pieces->starts[8 * side + i], 0, pieces->columns);
        first[i] = _mm256_castps_si256(factors.scales[0]);
        second[i] = _mm256_castps_si256(has_six_bits(type) ? factors.scales[1] : factors.offsets);
    }
    transpose_8(first);
    transpose_8(second);
    UNROLL
    for (size_t group = 0; group < SPAN_GROUPS; group++) {
        span_factors *factors = &panel->factors[group][side];
        factors->scales[0] = _mm256_castsi256_ps(first[group]);
        *(has_six_bits(type) ? &factors->scales[1] : &factors->offsets) = _mm256_castsi256_ps(second[group]);
    }
}

TEMPLATE void pack(pm_type type, const pm_cpu_pieces *pieces, byte_panel *panel) {
    for (size_t side = 0; side < 2; side++) {
        uint8_t copies[8][MOST_STORED_BYTES];
        const uint8_t *rows[8];
        for (size_t i = 0; i < 8; i++)
            rows[i] = whole_span(type, pieces->starts[8 * side + i].planes[0], pieces->matrix_end, copies[i]);
        pack_factors(type, pieces, rows, side, panel);
        UNROLL
        for (size_t part = 0; part < 8; part++) {
            size_t group = part / 2;
            size_t half = part % 2;
            __m256i square[8];
            UNROLL
            for (size_t i = 0; i < 8; i++) {
                square[i] = load_codes(type, rows[i], group, half);
            }
            transpose_8(square);
            UNROLL
            for (size_t i = 0; i < 8; i++) {
                panel->codes[group + i / 4 * 4][4 * half + i % 4][side] = square[i];
            }
        }
    }
}

/* Adds the products under one scale of the weights: a group of 4-bit codes, or half a group of 6-bit codes. */
TEMPLATE void multiply_group(size_t height, bool six_bits, const byte_panel *panel, size_t group, size_t half,
                             const byte_span *spans, __m256 *sums) {
    size_t steps = six_bits ? STEPS / 2 : STEPS;
    __m256i dots[PM_TILE_ROWS][2];
    UNROLL
    for (size_t i = 0; i < steps; i++) {
        size_t step = 4 * half + i;
        __m256i weights[2] = {panel->codes[group][step][0], panel->codes[group][step][1]};
        UNROLL
        for (size_t row = 0; row < height; row++) {
            if (six_bits && i == 0)
                dots[row][0] = dots[row][1] = _mm256_set1_epi32(spans[row].starts[half][group]);
            __m256i x = broadcast_32(&spans[row].codes[group % 4][step / 4][group / 4][step % 4 * 4]);
            UNROLL
            for (size_t side = 0; side < 2; side++) {
                __m256i products = _mm256_maddubs_epi16(weights[side], x);
                dots[row][side] = !six_bits && i == 0 ? products : _mm256_add_epi16(dots[row][side], products);
                PIN(dots[row][side]);
            }
        }
    }
    UNROLL
    for (size_t row = 0; row < height; row++) {
        UNROLL
        for (size_t side = 0; side < 2; side++) {
            const span_factors *factors = &panel->factors[group][side];
            __m256 scaled = _mm256_mul_ps(widen(dots[row][side]), factors->scales[half]);
            __m256 sum = _mm256_fmadd_ps(scaled, _mm256_set1_ps(spans[row].scales[group]), sums[2 * row + side]);
            if (!six_bits)
                sum = _mm256_fnmadd_ps(factors->offsets, _mm256_set1_ps(spans[row].sums[group]), sum);
            sums[2 * row + side] = sum;
        }
    }
}

TEMPLATE void multiply_tile(size_t first, size_t height, bool six_bits, const byte_panel *panel, size_t groups,
                            const byte_span *spans, __m256 *sums) {
    for (size_t group = 0; group < groups; group++) {
        multiply_group(height, six_bits, panel, group, 0, spans + first, sums + 2 * first);
        if (six_bits)
            multiply_group(height, six_bits, panel, group, 1, spans + first, sums + 2 * first);
    }
}

static void multiply_four_bits(const void *panel, size_t depth, const void *spans, size_t tokens, float *sums) {
    FOR_TILES(tokens, multiply_tile, false, panel, depth / GROUP, spans, (__m256 *)sums)
}

static void multiply_six_bits(const void *panel, size_t depth, const void *spans, size_t tokens, float *sums){
    FOR_TILES(tokens, multiply_tile, true, panel, depth / GROUP, spans, (__m256 *)sums)}

#define BYTE_TYPE(type, name, multiply)                                                                         \
    void pm_avx2_decode_##name(const pm_row_piece *piece, float *values, size_t count) {                        \
        decode(type, piece, values, count);                                                                     \
    }                                                                                                           \
    static void dots_##name(const pm_cpu_pieces *rows, const void *x, float y[PM_STREAMS]) {                    \
        dots(type, rows, x, y);                                                                                 \
    }                                                                                                           \
    static void pack_##name(const pm_cpu_pieces *pieces, void *panel) {                                         \
        pack(type, pieces, panel);                                                                              \
    }                                                                                                           \
    const pm_cpu_integer_kernels pm_avx2_integer_##name = {sizeof(byte_span), narrow, dots_##name, pack_##name, \
                                                           multiply}
BYTE_TYPE(PM_TYPE_Q4_0, q4_0, multiply_four_bits);
BYTE_TYPE(PM_TYPE_Q4_K, q4_k, multiply_four_bits);
BYTE_TYPE(PM_TYPE_Q4TP, q4tp, multiply_four_bits);
BYTE_TYPE(PM_TYPE_Q6_K, q6_k, multiply_six_bits);
