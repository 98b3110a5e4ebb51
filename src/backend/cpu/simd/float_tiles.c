/* Panels of floats times rows of floats. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/table.h"
#include "backend/cpu/simd/tiles.h"

TEMPLATE void multiply(size_t height, size_t sides, const pm_cpu_tile *tile, size_t row, size_t column) {
    prefetch_results(height, sides, tile, row, column);
    const float *left = pm_cpu_floats_at(tile->left, row * tile->left_pitch);
    size_t left_pitch = tile->left_pitch;
    size_t right_pitch = tile->right_pitch;
    const uint8_t *right[MOST_SIDES];
    UNROLL
    for (size_t side = 0; side < sides; side++) {
        right[side] = panel_of(tile, column, side) + lane_of(side) * sizeof(float);
    }
    f32v sums[PM_TILE_ROWS][MOST_SIDES] = {0};
#pragma GCC unroll 2
    for (size_t k = 0, depth = tile->depth; k < depth; k++) {
        f32v weights[MOST_SIDES];
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < sides; side++) {
            weights[side] = load_floats(right[side] + k * right_pitch);
        }
        UNROLL_FOR_SPEED
        for (size_t i = 0; i < height; i++) {
            f32v x = splat(pm_cpu_floats_at(left, i * left_pitch)[k]);
            UNROLL_FOR_SPEED
            for (size_t side = 0; side < sides; side++) {
                sums[i][side] = multiply_add(x, weights[side], sums[i][side]);
            }
        }
    }
    store_results(height, sides, tile, row, column, sums);
}

/* A kernel takes as many panels as there are registers for. */
TILE_KERNELS(one_panel, multiply, PM_PANEL_ROWS / LANES)
#if PIECES == 4
TILE_KERNELS(two_panels, multiply, 2)
TILE_KERNELS(three_panels, multiply, 3)
TILE_KERNELS(four_panels, multiply, 4)
static const tile_kernel *const by_panels[] = {one_panel, two_panels, three_panels, four_panels};
#else
static const tile_kernel *const by_panels[] = {one_panel};
#endif

void SIMD_NAME(multiply_floats)(const pm_cpu_tile *tile) {
    size_t most = PM_MIN(PM_COUNT(by_panels), 3);
    fetcher ahead = start_fetching(tile, most * PM_PANEL_ROWS);
    for (size_t column = 0, panels = 0; column < tile->columns; column += panels * PM_PANEL_ROWS) {
        size_t left = PM_DIVIDE_UP(tile->columns - column, PM_PANEL_ROWS);
        panels = PM_DIVIDE_UP(left, PM_DIVIDE_UP(left, most));
        run_down(by_panels[panels - 1], tile, column, &ahead);
    }
}
