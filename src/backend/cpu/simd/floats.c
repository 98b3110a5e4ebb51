/* The types without blocks, which are multiplied in f32, and the instruction set's table. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/lanes.h"
#include "backend/cpu/simd/table.h"

enum {
    TURN = 32, /* columns between two requests for weights */
    FEW_TOKENS = 3,
    MANY_TOKENS = PIECES == 2 ? FEW_TOKENS : 2 * FEW_TOKENS /* whose sums fit the registers */
};

TEMPLATE size_t value_bytes(pm_type type) {
    return type == PM_TYPE_F32 ? 4 : pm_is_quantised(type) ? 1 : 2;
}

/* Without the scales of a type that has them. */
TEMPLATE f32v load_values(pm_type type, const pm_row_piece *row, size_t column) {
    const uint8_t *bytes = row->planes[0] + column * value_bytes(type);
    if (pm_is_quantised(type))
        return load_i8(bytes);
    return type == PM_TYPE_F16 ? load_f16(bytes) : type == PM_TYPE_BF16 ? load_bf16(bytes) : load_floats(bytes);
}

TEMPLATE f32v row_scale(pm_type type, const pm_row_piece *row) {
    return pm_is_quantised(type) ? splat_f16(row->planes[PM_ROW_SCALES]) : splat(1);
}

TEMPLATE f32v column_scales(pm_type type, const pm_row_piece *row, size_t column) {
    return type == PM_TYPE_Q8_2F ? load_f16(row->planes[PM_COLUMN_SCALES] + 2 * column) : splat(1);
}

TEMPLATE pm_row_piece piece_from(pm_type type, pm_row_piece row, size_t column) {
    row.planes[0] += column * value_bytes(type);
    if (type == PM_TYPE_Q8_2F)
        row.planes[PM_COLUMN_SCALES] += 2 * column;
    return row;
}

TEMPLATE void decode(pm_type type, pm_row_piece row, float *values, size_t count) {
    f32v scale = row_scale(type, &row);
    size_t done = 0;
    for (; done + LANES <= count; done += LANES)
        store_floats(values + done, load_values(type, &row, done) * scale * column_scales(type, &row, done));
    if (done < count) {
        pm_row_piece rest = piece_from(type, row, done);
        pm_type_get_info(type)->decode(&rest, values + done, count - done);
    }
}

TEMPLATE void add_columns(pm_type type, size_t tokens, const pm_row_piece rows[PM_STREAMS], const float *const *x,
                          size_t column, f32v sums[MANY_TOKENS][PM_STREAMS]) {
    f32v inputs[MANY_TOKENS];
    UNROLL
    for (size_t token = 0; token < tokens; token++) {
        inputs[token] = load_floats(x[token] + column) * column_scales(type, rows, column);
    }
    UNROLL
    for (size_t row = 0; row < PM_STREAMS; row++) {
        f32v weights = load_values(type, &rows[row], column);
        UNROLL
        for (size_t token = 0; token < tokens; token++) {
            sums[token][row] = multiply_add(weights, inputs[token], sums[token][row]);
        }
    }
}

/* Takes `tokens` of those given from `first` on, where the last stands in for any beyond it. */
TEMPLATE void dots_together(pm_type type, size_t tokens, const pm_cpu_pieces *rows, pm_cpu_tokens given, size_t first,
                            float *results) {
    const float *x[MANY_TOKENS];
    UNROLL
    for (size_t token = 0; token < tokens; token++) {
        x[token] = pm_cpu_token(given, PM_MIN(first + token, given.count - 1));
    }
    f32v sums[MANY_TOKENS][PM_STREAMS] = {0};
    size_t count = rows->columns;
    size_t done = 0;
    for (; done + TURN <= count; done += TURN) {
        UNROLL
        for (size_t row = 0; row < PM_STREAMS; row++) {
            pm_cpu_prefetch(rows->starts[row].planes[0], done * value_bytes(type) + STREAM_AHEAD,
                            TURN * value_bytes(type));
        }
#pragma GCC unroll 1
        for (size_t i = done; i < done + TURN; i += LANES)
            add_columns(type, tokens, rows->starts, x, i, sums);
    }
    float *y = results + first * PM_STREAMS;
    size_t kept = PM_MIN(tokens, given.count - first);
    UNROLL
    for (size_t token = 0; token < tokens; token++) {
        UNROLL
        for (size_t row = 0; row < PM_STREAMS; row++) {
            if (token < kept)
                y[token * PM_STREAMS + row] = sum_lanes(sums[token][row] * row_scale(type, &rows->starts[row]));
        }
    }
    for (size_t row = 0; row < PM_STREAMS && done < count; row++) {
        float rest[TURN];
        decode(type, piece_from(type, rows->starts[row], done), rest, count - done);
        for (size_t token = 0; token < kept; token++)
            for (size_t i = done; i < count; i++)
                y[token * PM_STREAMS + row] += rest[i - done] * x[token][i];
    }
}

TEMPLATE void dots(pm_type type, const pm_cpu_pieces *rows, pm_cpu_tokens x, float *y) {
    for (size_t first = 0; first < x.count; first += MANY_TOKENS) {
        if (x.count - first == 1)
            dots_together(type, 1, rows, x, first, y);
        else if (PM_MIN(x.count - first, MANY_TOKENS) <= FEW_TOKENS)
            dots_together(type, FEW_TOKENS, rows, x, first, y);
        else
            dots_together(type, MANY_TOKENS, rows, x, first, y);
    }
}

#define PLAIN_TYPES(X) X(F32, f32, ) X(F16, f16, ) X(BF16, bf16, ) PM_ROW_TYPES(X)

#define PLAIN_KERNELS(type, name, ...)                                                  \
    static void decode_##name(const pm_row_piece *piece, float *values, size_t count) { \
        decode(PM_TYPE_##type, *piece, values, count);                                  \
    }                                                                                   \
    static void dots_##name(const pm_cpu_pieces *rows, pm_cpu_tokens x, float *y) {     \
        dots(PM_TYPE_##type, rows, x, y);                                               \
    }
PLAIN_TYPES(PLAIN_KERNELS)

static void transpose(const pm_cpu_pieces *pieces, float *panel) {
    size_t whole = pieces->columns - pieces->columns % 4;
    for (size_t n = 0; n < PM_PANEL_ROWS; n += LANES) {
        const uint8_t *rows[4][PIECES];
        UNROLL
        for (size_t i = 0; i < LANES; i++) {
            rows[i % 4][i / 4] = pieces->starts[n + i].planes[0];
        }
        for (size_t k = 0; k < whole; k += 4) {
            u8v square[4];
            UNROLL
            for (size_t i = 0; i < 4; i++) {
                square[i] = load_pieces(rows[i], k * sizeof(float));
            }
            transpose_pieces(square);
            UNROLL
            for (size_t i = 0; i < 4; i++) {
                store_floats(panel + (k + i) * PM_PANEL_ROWS + n, (f32v)square[i]);
            }
        }
    }
    pm_cpu_transpose_from(pieces, whole, panel);
}

#define PLAIN_ENTRY(type, name, ...) [PM_TYPE_##type] = {decode_##name, dots_##name},
#define BLOCK_ENTRY(type, name, ...) \
    [PM_TYPE_##type] = {SIMD_NAME(decode_##name), .integer = &SIMD_NAME(integer_##name)},

const pm_cpu_kernels *SIMD_NAME(kernels)(void) {
    static const pm_cpu_kernels kernels = {
        .types = {PLAIN_TYPES(PLAIN_ENTRY) PM_BLOCK_TYPES(BLOCK_ENTRY)},
        .transpose = transpose,
        .multiply = SIMD_NAME(multiply_floats),
        .exponentiate = SIMD_NAME(exponentiate),
        .pointwise = SIMD_NAME(pointwise),
        .row_ops[PM_OP_RMS_NORM] = SIMD_NAME(norm),
        .row_ops[PM_OP_LAYER_NORM] = SIMD_NAME(norm),
        .row_ops[PM_OP_SOFTMAX] = SIMD_NAME(softmax),
        .row_ops[PM_OP_CACHE_WRITE] = SIMD_NAME(cache_write),
    };
    return &kernels;
}
