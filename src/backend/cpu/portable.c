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

static void dots(const pm_cpu_pieces *rows, const void *activations, float y[PM_STREAMS]) {
    const float *x = activations;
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

static void transpose(const float *rows, size_t pitch, float *panel) {
    for (size_t k = 0; k < pitch; k++)
        for (size_t n = 0; n < PM_PANEL_ROWS; n++)
            panel[k * PM_PANEL_ROWS + n] = rows[n * pitch + k];
}

static inline void multiply_rows(const pm_cpu_tile *tile, size_t first, size_t height) {
    vector sums[2][PANEL_VECTORS] = {0};
    for (size_t k = 0; k < tile->depth; k++)
        for (size_t row = 0; row < height; row++)
            for (size_t i = 0; i < PANEL_VECTORS; i++)
                sums[row][i] += tile->left[(first + row) * tile->left_pitch + k] *
                                load(tile->right + k * tile->right_pitch + i * LANES);
    for (size_t row = 0; row < height; row++)
        for (size_t i = 0; i < PANEL_VECTORS; i++) {
            float *results = tile->sums + (first + row) * tile->sums_pitch + i * LANES;
            vector total = load(results) + sums[row][i];
            memcpy(results, &total, sizeof total);
        }
}

static void multiply(const pm_cpu_tile *tile) {
    for (size_t row = 0; row + 2 <= tile->rows; row += 2)
        multiply_rows(tile, row, 2);
    if (tile->rows % 2)
        multiply_rows(tile, tile->rows - 1, 1);
}

static float exponentiate(float scores[PM_PAGE_ROWS], float *highest) {
    for (size_t i = 0; i < PM_PAGE_ROWS; i++)
        *highest = PM_MAX(scores[i], *highest);
    float total = 0;
    for (size_t i = 0; i < PM_PAGE_ROWS; i++) {
        scores[i] = expf(scores[i] - *highest);
        total += scores[i];
    }
    return total;
}

const pm_cpu_kernels *pm_cpu_portable_kernels(void) {
    static const pm_cpu_kernels kernels = {
        .types[PM_TYPE_F32].dots = dots, .transpose = transpose, .multiply = multiply, .exponentiate = exponentiate};
    return &kernels;
}
