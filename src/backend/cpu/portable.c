/* Kernels for any processor, in the compiler's generic vectors of four floats: SSE2 or NEON where those exist. */
#include "backend/cpu/kernels.h"

#include <math.h>
#include <string.h>

typedef float vector __attribute__((vector_size(16)));
enum { LANES = sizeof(vector) / sizeof(float), PANEL_VECTORS = PM_PANEL_ROWS / LANES };

static vector load(const void *bytes) {
    vector values;
    memcpy(&values, bytes, sizeof values);
    return values;
}

static void dots_of_token(const pm_cpu_pieces *rows, const float *x, float y[PM_STREAMS]) {
    vector sums[PM_STREAMS] = {0};
    size_t done = 0;
    for (; done + LANES <= rows->columns; done += LANES)
        for (size_t row = 0; row < PM_STREAMS; row++)
            sums[row] += load(rows->starts[row].planes[0] + done * sizeof *x) * load(x + done);
    for (size_t row = 0; row < PM_STREAMS; row++) {
        y[row] = (sums[row][0] + sums[row][1]) + (sums[row][2] + sums[row][3]);
        for (size_t column = done; column < rows->columns; column++) {
            float weight;
            memcpy(&weight, rows->starts[row].planes[0] + column * sizeof weight, sizeof weight);
            y[row] += weight * x[column];
        }
    }
}

static void dots(const pm_cpu_pieces *rows, pm_cpu_tokens x, float *y) {
    for (size_t token = 0; token < x.count; token++)
        dots_of_token(rows, pm_cpu_token(x, token), y + token * PM_STREAMS);
}

static void transpose(const pm_cpu_pieces *pieces, float *panel) {
    pm_cpu_transpose_from(pieces, 0, panel);
}

static inline void multiply_rows(const pm_cpu_tile *tile, size_t first, size_t height, size_t column) {
    const float *panel = pm_cpu_floats_at(tile->right, column / PM_PANEL_ROWS * tile->panel_pitch);
    vector sums[2][PANEL_VECTORS] = {0};
    for (size_t k = 0; k < tile->depth; k++)
        for (size_t row = 0; row < height; row++)
            for (size_t i = 0; i < PANEL_VECTORS; i++)
                sums[row][i] += pm_cpu_floats_at(tile->left, (first + row) * tile->left_pitch)[k] *
                                load(pm_cpu_floats_at(panel + i * LANES, k * tile->right_pitch));
    for (size_t row = 0; row < height; row++) {
        vector results[PANEL_VECTORS];
        for (size_t i = 0; i < PANEL_VECTORS; i++) {
            size_t offset = (first + row) * tile->starts_pitch + (column + i * LANES) * sizeof(float);
            results[i] = tile->starts ? sums[row][i] + load(pm_cpu_floats_at(tile->starts, offset)) : sums[row][i];
        }
        memcpy(pm_cpu_floats_at(tile->results + column, (first + row) * tile->results_pitch), results,
               PM_MIN(PM_PANEL_ROWS, tile->columns - column) * sizeof(float));
    }
}

static void multiply(const pm_cpu_tile *tile) {
    for (size_t column = 0; column < tile->columns; column += PM_PANEL_ROWS) {
        for (size_t row = 0; row + 2 <= tile->rows; row += 2)
            multiply_rows(tile, row, 2, column);
        if (tile->rows % 2)
            multiply_rows(tile, tile->rows - 1, 1, column);
    }
}

static void exponentiate(float *scores, size_t rows, size_t columns, float *highest, float *totals) {
    for (size_t row = 0; row < rows; row++, scores += PM_PAGE_ROWS) {
        for (size_t i = 0; i < columns; i++)
            highest[row] = PM_MAX(scores[i], highest[row]);
        totals[row] = 0;
        for (size_t i = 0; i < columns; i++) {
            scores[i] = expf(scores[i] - highest[row]);
            totals[row] += scores[i];
        }
    }
}

const pm_cpu_kernels *pm_cpu_portable_kernels(void) {
    static const pm_cpu_kernels kernels = {
        .types[PM_TYPE_F32].dots = dots, .transpose = transpose, .multiply = multiply, .exponentiate = exponentiate};
    return &kernels;
}
