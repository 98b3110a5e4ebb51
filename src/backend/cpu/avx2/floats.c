/* Products in f32, and the table of AVX2 kernels. */
#include "backend/cpu/avx2/avx2.h"

TEMPLATE size_t value_bytes(pm_type type) {
    return type == PM_TYPE_F32 ? 4 : 2;
}

TEMPLATE __m256 load_values(pm_type type, const void *row, size_t column) {
    const uint8_t *bytes = (const uint8_t *)row + column * value_bytes(type);
    if (type == PM_TYPE_F16)
        return _mm256_cvtph_ps(load_128(bytes));
    if (type == PM_TYPE_BF16)
        return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_128(bytes)), 16));
    return _mm256_castsi256_ps(load_256(bytes));
}

TEMPLATE void decode(pm_type type, uint8_t *row, float *values, size_t count) {
    size_t done = 0;
    for (; done + 8 <= count; done += 8)
        _mm256_storeu_ps(values + done, load_values(type, row, done));
    if (done < count)
        pm_type_get_info(type)->decode(&(pm_row_piece){{row + done * value_bytes(type)}}, values + done, count - done);
}

TEMPLATE void dots(pm_type type, const pm_cpu_pieces *rows, const float *x, float y[PM_STREAMS]) {
    __m256 sums[PM_STREAMS][2] = {0};
    size_t count = rows->columns;
    size_t done = 0;
    for (; done + 32 <= count; done += 32) {
        UNROLL
        for (size_t row = 0; row < PM_STREAMS; row++) {
            pm_cpu_prefetch(rows->starts[row].planes[0], done * value_bytes(type) + STREAM_AHEAD,
                            32 * value_bytes(type));
            UNROLL
            for (size_t i = 0; i < 4; i++)
                sums[row][i % 2] = _mm256_fmadd_ps(load_values(type, rows->starts[row].planes[0], done + 8 * i),
                                                   _mm256_loadu_ps(x + done + 8 * i), sums[row][i % 2]);
        }
    }
    UNROLL
    for (size_t row = 0; row < PM_STREAMS; row++)
        y[row] = sum_lanes(_mm256_add_ps(sums[row][0], sums[row][1]));
    for (size_t row = 0; row < PM_STREAMS && done < count; row++) {
        float rest[32];
        decode(type, rows->starts[row].planes[0] + done * value_bytes(type), rest, count - done);
        for (size_t i = done; i < count; i++)
            y[row] += rest[i - done] * x[i];
    }
}

#define FLOAT_TYPE(type, name)                                                               \
    static void decode_##name(const pm_row_piece *piece, float *values, size_t count) {      \
        decode(type, piece->planes[0], values, count);                                       \
    }                                                                                        \
    static void dots_##name(const pm_cpu_pieces *rows, const void *x, float y[PM_STREAMS]) { \
        dots(type, rows, x, y);                                                              \
    }
FLOAT_TYPE(PM_TYPE_F32, f32)
FLOAT_TYPE(PM_TYPE_F16, f16)
FLOAT_TYPE(PM_TYPE_BF16, bf16)

static void transpose(const float *rows, size_t pitch, float *panel) {
    for (size_t k = 0; k < pitch; k += 8)
        for (size_t n = 0; n < PM_PANEL_ROWS; n += 8) {
            __m256i square[8];
            UNROLL
            for (size_t i = 0; i < 8; i++) {
                square[i] = load_256(rows + (n + i) * pitch + k);
            }
            transpose_8(square);
            UNROLL
            for (size_t i = 0; i < 8; i++) {
                _mm256_storeu_ps(panel + (k + i) * PM_PANEL_ROWS + n, _mm256_castsi256_ps(square[i]));
            }
        }
}

TEMPLATE void multiply_tile(size_t first, size_t height, pm_cpu_tile tile) {
    const float *left = tile.left + first * tile.left_pitch;
    float *results = tile.sums + first * tile.sums_pitch;
    __m256 sums[PM_TILE_ROWS][2];
    UNROLL
    for (size_t row = 0; row < height; row++) {
        sums[row][0] = sums[row][1] = _mm256_setzero_ps();
    }
    for (size_t k = 0; k < tile.depth; k++) {
        __m256 low = _mm256_loadu_ps(tile.right + k * tile.right_pitch);
        __m256 high = _mm256_loadu_ps(tile.right + k * tile.right_pitch + 8);
        UNROLL
        for (size_t row = 0; row < height; row++) {
            __m256 x = _mm256_set1_ps(left[row * tile.left_pitch + k]);
            sums[row][0] = _mm256_fmadd_ps(x, low, sums[row][0]);
            sums[row][1] = _mm256_fmadd_ps(x, high, sums[row][1]);
        }
    }
    UNROLL
    for (size_t row = 0; row < height; row++) {
        UNROLL
        for (size_t side = 0; side < 2; side++) {
            float *result = results + row * tile.sums_pitch + 8 * side;
            _mm256_storeu_ps(result, _mm256_add_ps(_mm256_loadu_ps(result), sums[row][side]));
        }
    }
}

static void multiply(const pm_cpu_tile *tile) {
    FOR_TILES(tile->rows, multiply_tile, *tile)
}

#define QUANTISED(name) \
    { .decode = pm_avx2_decode_##name, .integer = &pm_avx2_integer_##name }

const pm_cpu_kernels *pm_cpu_avx2_kernels(void) {
    static const pm_cpu_kernels kernels = {
        .types[PM_TYPE_F32] = {decode_f32, dots_f32},
        .types[PM_TYPE_F16] = {decode_f16, dots_f16},
        .types[PM_TYPE_BF16] = {decode_bf16, dots_bf16},
        .types[PM_TYPE_Q8_0] = QUANTISED(q8_0),
        .types[PM_TYPE_Q4_0] = QUANTISED(q4_0),
        .types[PM_TYPE_Q4_K] = QUANTISED(q4_k),
        .types[PM_TYPE_Q6_K] = QUANTISED(q6_k),
        .types[PM_TYPE_Q4TP] = QUANTISED(q4tp),
        .transpose = transpose,
        .multiply = multiply,
        .exponentiate = pm_avx2_exponentiate,
        .row_ops[PM_OP_RMS_NORM] = pm_avx2_norm,
        .row_ops[PM_OP_LAYER_NORM] = pm_avx2_norm,
        .row_ops[PM_OP_HEAD_NORM] = pm_avx2_norm,
        .row_ops[PM_OP_SOFTMAX] = pm_avx2_softmax,
        .row_ops[PM_OP_SCALE] = pm_avx2_scale,
        .row_ops[PM_OP_BINARY] = pm_avx2_binary,
        .row_ops[PM_OP_UNARY] = pm_avx2_unary,
        .row_ops[PM_OP_CACHE_WRITE] = pm_avx2_cache_write,
    };
    return &kernels;
}
