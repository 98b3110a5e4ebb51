/* Products with Q8_0. AVX2's byte products saturate on 8-bit codes, and avoiding that costs as much as working in 16
 * bits, so the activations get 16 bits. */
#include "backend/cpu/avx2/avx2.h"

enum { SCALE_BYTES = 2, BLOCK_BYTES = SCALE_BYTES + GROUP, STEPS = GROUP / 2 };

typedef struct word_span {
    int16_t codes[SPAN_GROUPS][GROUP];
    float scales[SPAN_GROUPS];
} word_span;

/* A vector has two columns of each of 8 rows. */
typedef struct word_panel {
    __m256i codes[SPAN_GROUPS][STEPS][2];
    __m256 scales[SPAN_GROUPS][2];
} word_panel;
_Static_assert(sizeof(word_panel) <= PM_PANEL_BYTES, "a panel fits its scratch");

TEMPLATE __m256i load_codes(const uint8_t *block, size_t half) {
    return _mm256_cvtepi8_epi16(load_128(block + SCALE_BYTES + 16 * half));
}

void pm_avx2_decode_q8_0(const pm_row_piece *piece, float *values, size_t count) {
    for (const uint8_t *block = piece->planes[0]; count > 0; block += BLOCK_BYTES, values += GROUP, count -= GROUP) {
        __m256 scale = broadcast_f16(block);
        UNROLL
        for (size_t i = 0; i < GROUP; i += 8) {
            __m256i codes = _mm256_cvtepi8_epi32(_mm_loadu_si64(block + SCALE_BYTES + i));
            _mm256_storeu_ps(values + i, _mm256_mul_ps(scale, _mm256_cvtepi32_ps(codes)));
        }
    }
}

static void narrow(const float *x, size_t count, void *narrowed) {
    word_span *span = narrowed;
    for (size_t group = 0; group < count / GROUP; group++) {
        __m256i codes[4];
        span->scales[group] = narrow_group(x + group * GROUP, INT16_MAX, codes);
        UNROLL
        for (size_t half = 0; half < 2; half++) {
            __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(codes[2 * half], codes[2 * half + 1]), 0xd8);
            _mm256_storeu_si256((__m256i *)span->codes[group] + half, words);
        }
    }
}

TEMPLATE __m256 add_block(__m256 sum, const uint8_t *block, const word_span *span, size_t group) {
    __m256i low = _mm256_madd_epi16(load_codes(block, 0), load_256(span->codes[group]));
    __m256i high = _mm256_madd_epi16(load_codes(block, 1), load_256(span->codes[group] + 16));
    __m256 scale = _mm256_mul_ps(broadcast_f16(block), _mm256_set1_ps(span->scales[group]));
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(_mm256_add_epi32(low, high)), scale, sum);
}

static void dots(const pm_cpu_pieces *rows, const void *x, float y[PM_STREAMS]) {
    const word_span *spans = x;
    __m256 sums[PM_STREAMS] = {0};
    for (size_t block = 0; block < rows->columns / GROUP; block++) {
        UNROLL
        for (size_t row = 0; row < PM_STREAMS; row++) {
            const uint8_t *stored = rows->starts[row].planes[0] + block * BLOCK_BYTES;
            pm_cpu_prefetch(stored, STREAM_AHEAD, BLOCK_BYTES);
            sums[row] = add_block(sums[row], stored, &spans[block / SPAN_GROUPS], block % SPAN_GROUPS);
        }
    }
    UNROLL
    for (size_t row = 0; row < PM_STREAMS; row++)
        y[row] = sum_lanes(sums[row]);
}

static void pack(const pm_cpu_pieces *pieces, void *packed) {
    word_panel *panel = packed;
    for (size_t side = 0; side < 2; side++) {
        const pm_row_piece *rows = pieces->starts + 8 * side;
        for (size_t group = 0; group < pieces->columns / GROUP; group++) {
            size_t offset = group * BLOCK_BYTES;
            uint16_t scales[8];
            UNROLL
            for (size_t i = 0; i < 8; i++) {
                memcpy(&scales[i], rows[i].planes[0] + offset, SCALE_BYTES);
            }
            panel->scales[group][side] = _mm256_cvtph_ps(load_128(scales));
            for (size_t half = 0; half < 2; half++) {
                __m256i square[8];
                UNROLL
                for (size_t i = 0; i < 8; i++) {
                    square[i] = load_codes(rows[i].planes[0] + offset, half);
                }
                transpose_8(square);
                UNROLL
                for (size_t i = 0; i < 8; i++) {
                    panel->codes[group][8 * half + i][side] = square[i];
                }
            }
        }
    }
}

TEMPLATE void multiply_tile(size_t first, size_t height, const word_panel *panel, size_t groups, const word_span *spans,
                            __m256 *sums) {
    spans += first;
    sums += 2 * first;
    for (size_t group = 0; group < groups; group++) {
        __m256i dots[PM_TILE_ROWS][2];
        UNROLL
        for (size_t step = 0; step < STEPS; step++) {
            __m256i weights[2] = {panel->codes[group][step][0], panel->codes[group][step][1]};
            UNROLL
            for (size_t row = 0; row < height; row++) {
                __m256i x = broadcast_32(&spans[row].codes[group][2 * step]);
                UNROLL
                for (size_t side = 0; side < 2; side++) {
                    __m256i products = _mm256_madd_epi16(weights[side], x);
                    dots[row][side] = step == 0 ? products : _mm256_add_epi32(dots[row][side], products);
                    PIN(dots[row][side]);
                }
            }
        }
        UNROLL
        for (size_t row = 0; row < height; row++) {
            UNROLL
            for (size_t side = 0; side < 2; side++) {
                __m256 scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(dots[row][side]), panel->scales[group][side]);
                __m256 *sum = &sums[2 * row + side];
                *sum = _mm256_fmadd_ps(scaled, _mm256_set1_ps(spans[row].scales[group]), *sum);
            }
        }
    }
}

static void multiply(const void *panel, size_t depth, const void *spans, size_t tokens, float *sums) {
    FOR_TILES(tokens, multiply_tile, panel, depth / GROUP, spans, (__m256 *)sums)
}

const pm_cpu_integer_kernels pm_avx2_integer_q8_0 = {sizeof(word_span), narrow, dots, pack, multiply};
