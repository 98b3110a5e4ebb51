/* Panels of floats times rows of floats. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/table.h"
#include "backend/cpu/simd/tiles.h"

TEMPLATE void multiply(size_t height, size_t sides, const pm_cpu_tile *tile, size_t row, size_t column) {
    prefetch_results(height, sides, tile, row, column);
    const float *left = pm_cpu_floats_at(tile->left, row * tile->left_pitch);
    size_t left_pitch = tile->left_pitch;
    size_t right_pitch = tile->right_pitch;
    const uint8_t *right[SIDES];
    UNROLL
    for (size_t side = 0; side < sides; side++) {
        right[side] = panel_of(tile, column, side) + lane_of(side) * sizeof(float);
    }
    f32v sums[PM_TILE_ROWS][SIDES] = {0};
#pragma GCC unroll 2
    for (size_t k = 0, depth = tile->depth; k < depth; k++) {
        f32v weights[SIDES];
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

TILE_KERNELS(all_sides, multiply, SIDES)
TILE_KERNELS(one_panel, multiply, PM_PANEL_ROWS / LANES)

void SIMD_NAME(multiply_floats)(const pm_cpu_tile *tile) {
    fetcher ahead = start_fetching(tile);
    for (size_t column = 0; column < tile->columns; column += TILE_WIDTH) {
        bool is_narrow = (size_t)TILE_WIDTH > PM_PANEL_ROWS && tile->columns - column <= PM_PANEL_ROWS;
        run_down(is_narrow ? one_panel : all_sides, tile, column, &ahead);
    }
}
