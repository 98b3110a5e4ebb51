/* What the tiles of floats and of integers share. A kernel keeps the sums of a few rows and a few vectors of columns in
 * registers; it is compiled for each height. */
#pragma once

#include "backend/cpu/simd/lanes.h"

/* A side is a vector of columns. With more of them, AVX-512's panels would leave the first-level cache. */
enum { SIDES = PIECES == 1 ? 4 : 2, TILE_WIDTH = SIDES * LANES };

typedef void (*tile_kernel)(const pm_cpu_tile *tile, size_t row, size_t column);

/* Defines `name`, a list of the kernels that call `body(height, ..., tile, row, column)`. */
#define TILE_KERNEL(name, body, height, ...)                                          \
    static void name##_##height(const pm_cpu_tile *tile, size_t row, size_t column) { \
        body(height, __VA_ARGS__, tile, row, column);                                 \
    }
#define TILE_KERNELS(name, body, ...)       \
    TILE_KERNEL(name, body, 1, __VA_ARGS__) \
    TILE_KERNEL(name, body, 2, __VA_ARGS__) \
    TILE_KERNEL(name, body, 3, __VA_ARGS__) \
    TILE_KERNEL(name, body, 4, __VA_ARGS__) \
    TILE_KERNEL(name, body, 5, __VA_ARGS__) \
    TILE_KERNEL(name, body, 6, __VA_ARGS__) \
    static const tile_kernel name[PM_TILE_ROWS] = {name##_1, name##_2, name##_3, name##_4, name##_5, name##_6};
_Static_assert(PM_TILE_ROWS == 6, "the highest kernel is a tile");

/* Works through a tile's wishes at a steady rate. */
typedef struct fetcher {
    pm_cpu_wish wishes[2];
    size_t rows_at_once[2];
} fetcher;

static inline fetcher start_fetching(const pm_cpu_tile *tile) {
    size_t turns = PM_DIVIDE_UP(tile->rows, PM_TILE_ROWS) * PM_DIVIDE_UP(tile->columns, TILE_WIDTH);
    fetcher ahead = {{tile->wishes[0], tile->wishes[1]}};
    for (size_t i = 0; i < PM_COUNT(ahead.wishes); i++)
        ahead.rows_at_once[i] = ahead.wishes[i].rows > turns ? PM_DIVIDE_UP(ahead.wishes[i].rows, turns) : 1;
    return ahead;
}

/* Runs kernels down all rows, and fetches between them. */
static inline void run_down(const tile_kernel kernels[PM_TILE_ROWS], const pm_cpu_tile *tile, size_t column,
                            fetcher *ahead) {
    for (size_t row = 0; row < tile->rows; row += PM_TILE_ROWS) {
        UNROLL
        for (size_t i = 0; i < PM_COUNT(ahead->wishes); i++) {
            pm_cpu_wish *wish = &ahead->wishes[i];
            for (size_t n = PM_MIN(wish->rows, ahead->rows_at_once[i]); n > 0; n--, wish->rows--) {
                pm_cpu_prefetch_far(wish->base, wish->offset, wish->bytes);
                wish->offset += wish->pitch;
            }
        }
        kernels[PM_MIN(tile->rows - row, PM_TILE_ROWS) - 1](tile, row, column);
    }
}

/* Where the panel starts that has a side of the kernel at `column`, and the side's first lane in it. */
TEMPLATE const uint8_t *panel_of(const pm_cpu_tile *tile, size_t column, size_t side) {
    return (const uint8_t *)tile->right + (column / PM_PANEL_ROWS + side * LANES / PM_PANEL_ROWS) * tile->panel_pitch;
}

TEMPLATE size_t lane_of(size_t side) {
    return side * LANES % PM_PANEL_ROWS;
}

TEMPLATE void prefetch_results(size_t height, size_t sides, const pm_cpu_tile *tile, size_t row, size_t column) {
    UNROLL_FOR_SPEED
    for (size_t i = 0; i < height; i++) {
        pm_cpu_prefetch(tile->results + column, (row + i) * tile->results_pitch, sides * VECTOR_BYTES);
    }
}

TEMPLATE void store_results(size_t height, size_t sides, const pm_cpu_tile *tile, size_t row, size_t column,
                            f32v sums[PM_TILE_ROWS][SIDES]) {
    const pm_cpu_tile held = *tile; /* as far as the compiler knows, a store could change it */
    if (held.starts) {
        UNROLL_FOR_SPEED
        for (size_t i = 0; i < height; i++) {
            const float *starts = pm_cpu_floats_at(held.starts + column, (row + i) * held.starts_pitch);
            UNROLL_FOR_SPEED
            for (size_t side = 0; side < sides; side++) {
                sums[i][side] += load_floats(starts + side * LANES);
            }
        }
    }
    f32v edge[PM_TILE_ROWS][SIDES];
    bool is_whole = column + sides * LANES <= held.columns;
    float *results = pm_cpu_floats_at(held.results + column, row * held.results_pitch);
    UNROLL_FOR_SPEED
    for (size_t i = 0; i < height; i++) {
        float *y = is_whole ? pm_cpu_floats_at(results, i * held.results_pitch) : (float *)edge[i];
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < sides; side++) {
            store_floats(y + side * LANES, sums[i][side]);
        }
    }
    for (size_t i = 0; i < height && !is_whole; i++)
        memcpy(pm_cpu_floats_at(results, i * held.results_pitch), edge[i], (held.columns - column) * sizeof(float));
}
