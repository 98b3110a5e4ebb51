/* Panels of quantised weights times rows of narrowed activations. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/integers.h"
#include "backend/cpu/simd/tiles.h"

typedef struct operands {
    const integer_panel *panels[SIDES];
    const void *spans;
} operands;

/* The integer sums under one scale of the weights: of a group, or of a half of it. */
TEMPLATE void sum_steps(size_t height, summing way, operands in, size_t group, size_t half,
                        i32v dots[PM_TILE_ROWS][SIDES]) {
    size_t steps = in_halves(way) ? STEPS / 2 : STEPS;
    UNROLL_FOR_SPEED
    for (size_t i = 0; i < steps * planes_of(way); i++) {
        size_t step = half * steps + i % steps;
        u8v weights[SIDES];
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < SIDES; side++) {
            weights[side] = load_bytes(in.panels[side]->codes[i / steps][group][step][lane_of(side)]);
        }
        UNROLL_FOR_SPEED
        for (size_t row = 0; row < height; row++) {
            const narrowed_span *span = span_at(way, in.spans, row);
            i32v start =
                has_starts(way) ? splat_word(&span->starts[in_halves(way) ? half : BOTH_HALVES][group]) : (i32v){0};
            u8v x = (u8v)splat_word(&span->codes[i / steps][group % 4][step / 4][group / 4][step % 4 * 4]);
            UNROLL_FOR_SPEED
            for (size_t side = 0; side < SIDES; side++) {
                dots[row][side] = add_products(i == 0 ? start : dots[row][side], weights[side], x, way == WORDS);
                PIN(dots[row][side]);
            }
        }
    }
}

TEMPLATE void add_group(size_t height, summing way, operands in, size_t group, size_t half,
                        f32v sums[PM_TILE_ROWS][SIDES]) {
    i32v dots[PM_TILE_ROWS][SIDES] = {0};
    sum_steps(height, way, in, group, half, dots);
    f32v scales[SIDES];
    UNROLL_FOR_SPEED
    for (size_t side = 0; side < SIDES; side++) {
        scales[side] = load_floats(&in.panels[side]->scales[half][group][lane_of(side)]);
    }
    UNROLL_FOR_SPEED
    for (size_t row = 0; row < height; row++) {
        const narrowed_span *span = span_at(way, in.spans, row);
        f32v x_scale = splat(span->scales[group]);
        f32v x_sum = splat(span->sums[in_halves(way) ? half : BOTH_HALVES][group]);
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < SIDES; side++) {
            f32v sum = multiply_add(scale_started(way, dots[row][side], scales[side]), x_scale, sums[row][side]);
            if (has_offsets(way))
                sum = multiply_add(-load_floats(&in.panels[side]->offsets[half][group][lane_of(side)]), x_sum, sum);
            sums[row][side] = sum;
            if (PIECES < 4)
                SPILL(sums[row][side]);
        }
    }
}

TEMPLATE void multiply(size_t height, summing way, const pm_cpu_tile *tile, size_t row, size_t column) {
    prefetch_results(height, SIDES, tile, row, column);
    operands in = {.spans = span_at(way, tile->left, row)};
    UNROLL
    for (size_t side = 0; side < SIDES; side++) {
        in.panels[side] = (const integer_panel *)panel_of(tile, column, side);
    }
    f32v sums[PM_TILE_ROWS][SIDES];
    UNROLL
    for (size_t i = 0; i < height * SIDES; i++) {
        sums[i / SIDES][i % SIDES] = (f32v){0};
    }
    for (size_t group = 0, groups = tile->depth / GROUP; group < groups; group++) {
        add_group(height, way, in, group, 0, sums);
        if (in_halves(way))
            add_group(height, way, in, group, 1, sums);
    }
    store_results(height, SIDES, tile, row, column, sums);
}

TILE_KERNELS(offset_groups, multiply, OFFSET_GROUPS)
TILE_KERNELS(offset_halves, multiply, OFFSET_HALVES)
TILE_KERNELS(centred_groups, multiply, CENTRED_GROUPS)
TILE_KERNELS(centred_halves, multiply, CENTRED_HALVES)
TILE_KERNELS(centred_offset_groups, multiply, CENTRED_OFFSET_GROUPS)
TILE_KERNELS(words, multiply, WORDS)

void SIMD_NAME(multiply_integers)(summing way, const pm_cpu_tile *tile) {
    static const tile_kernel *const kernels[] = {
        [OFFSET_GROUPS] = offset_groups,
        [OFFSET_HALVES] = offset_halves,
        [CENTRED_OFFSET_GROUPS] = HAS_DOTS ? NULL : centred_offset_groups,
        [CENTRED_GROUPS] = centred_groups,
        [CENTRED_HALVES] = centred_halves,
        [WORDS] = HAS_DOTS ? NULL : words,
    };
    fetcher ahead = start_fetching(tile);
    for (size_t column = 0; column < tile->columns; column += TILE_WIDTH)
        run_down(kernels[way], tile, column, &ahead);
}
