/* Kernels for any processor. Their loops keep independent lanes, which compilers turn into the baseline's vectors. */
#include "backend/cpu/kernels.h"

#include <math.h>
#include <string.h>

enum { LANES = PM_PANEL_ROWS };

static float dot(const void *row, const float *x, size_t count) {
    float sums[LANES] = {0};
    for (size_t done = 0; done < count; done += LANES) {
        float values[LANES];
        size_t length = PM_MIN(LANES, count - done);
        memcpy(values, (const uint8_t *)row + done * sizeof(float), length * sizeof(float));
        for (size_t i = 0; i < length; i++)
            sums[i] += values[i] * x[done + i];
    }
    float sum = 0;
    for (size_t i = 0; i < LANES; i++)
        sum += sums[i];
    return sum;
}

static void dots(const pm_cpu_pieces *pieces, const void *x, float y[PM_STREAMS]) {
    for (size_t i = 0; i < PM_STREAMS; i++)
        y[i] = dot(pieces->starts[i], x, pieces->columns);
}

static void transpose(const float *rows, size_t pitch, float *panel) {
    for (size_t k = 0; k < pitch; k++)
        for (size_t n = 0; n < LANES; n++)
            panel[k * LANES + n] = rows[n * pitch + k];
}

static void multiply(const pm_cpu_tile *tile) {
    for (size_t row = 0; row < tile->rows; row++) {
        float sums[LANES] = {0};
        for (size_t k = 0; k < tile->depth; k++)
            for (size_t n = 0; n < LANES; n++)
                sums[n] += tile->left[row * tile->left_pitch + k] * tile->right[k * tile->right_pitch + n];
        for (size_t n = 0; n < LANES; n++)
            tile->sums[row * tile->sums_pitch + n] += sums[n];
    }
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
