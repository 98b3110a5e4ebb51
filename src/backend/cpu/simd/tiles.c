/* A panel of weights times a few tokens, with the sums in registers. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/integers.h"
#include "backend/cpu/simd/table.h"

enum { SIDES = PM_PANEL_ROWS / LANES }; /* vectors across a panel */

/* Evaluates `tile(first, height, ...)` over `rows` rows, with each height a constant. */
#define FOR_TILES(rows, tile, ...)                                                    \
    for (size_t first_ = 0, rows_ = (rows); first_ < rows_; first_ += PM_TILE_ROWS) { \
        switch (rows_ - first_) {                                                     \
        case 1:                                                                       \
            tile(first_, 1, __VA_ARGS__);                                             \
            break;                                                                    \
        case 2:                                                                       \
            tile(first_, 2, __VA_ARGS__);                                             \
            break;                                                                    \
        case 3:                                                                       \
            tile(first_, 3, __VA_ARGS__);                                             \
            break;                                                                    \
        case 4:                                                                       \
            tile(first_, 4, __VA_ARGS__);                                             \
            break;                                                                    \
        case 5:                                                                       \
            tile(first_, 5, __VA_ARGS__);                                             \
            break;                                                                    \
        default:                                                                      \
            tile(first_, PM_TILE_ROWS, __VA_ARGS__);                                  \
        }                                                                             \
    }

/* The integer sums under one scale of the weights: of one half of a group, or of BOTH_HALVES. */
TEMPLATE void sum_steps(size_t height, summing way, const integer_panel *panel, size_t group, size_t which,
                        const void *spans, i32v dots[PM_TILE_ROWS][SIDES]) {
    size_t steps = in_halves(way) ? STEPS / 2 : STEPS;
    UNROLL_FOR_SPEED
    for (size_t i = 0; i < steps * planes_of(way); i++) {
        size_t step = which % BOTH_HALVES * steps + i % steps;
        u8v weights[SIDES];
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < SIDES; side++) {
            weights[side] = load_bytes(panel->codes[i / steps][group][step][side * LANES]);
        }
        UNROLL_FOR_SPEED
        for (size_t row = 0; row < height; row++) {
            const narrowed_span *span = span_at(way, spans, row);
            i32v start = centre_of(way) != 0 ? splat_word(&span->starts[which][group]) : (i32v){0};
            u8v x = (u8v)splat_word(&span->codes[i / steps][group % 4][step / 4][group / 4][step % 4 * 4]);
            UNROLL_FOR_SPEED
            for (size_t side = 0; side < SIDES; side++) {
                dots[row][side] = add_products(i == 0 ? start : dots[row][side], weights[side], x, way == WORDS);
                PIN(dots[row][side]);
            }
        }
    }
}

TEMPLATE void multiply_group(size_t height, summing way, const integer_panel *panel, size_t group, size_t which,
                             const void *spans, float *sums) {
    i32v dots[PM_TILE_ROWS][SIDES] = {0};
    sum_steps(height, way, panel, group, which, spans, dots);
    UNROLL_FOR_SPEED
    for (size_t row = 0; row < height; row++) {
        const narrowed_span *span = span_at(way, spans, row);
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < SIDES; side++) {
            float *results = sums + row * PM_PANEL_ROWS + side * LANES;
            f32v scaled = widen_sums(dots[row][side], way == WORDS) *
                          load_floats(&panel->scales[which % BOTH_HALVES][group][side * LANES]);
            f32v sum = multiply_add(scaled, splat(span->scales[group]), load_floats(results));
            if (has_offsets(way))
                sum = multiply_add(-load_floats(&panel->offsets[which % BOTH_HALVES][group][side * LANES]),
                                   splat(span->sums[which][group]), sum);
            store_floats(results, sum);
        }
    }
}

TEMPLATE void integer_tile(size_t first, size_t height, summing way, const integer_panel *panel, size_t groups,
                           const void *spans, float *sums) {
    for (size_t group = 0; group < groups; group++) {
        multiply_group(height, way, panel, group, in_halves(way) ? 0 : BOTH_HALVES, span_at(way, spans, first),
                       sums + first * PM_PANEL_ROWS);
        if (in_halves(way))
            multiply_group(height, way, panel, group, 1, span_at(way, spans, first), sums + first * PM_PANEL_ROWS);
    }
}

void SIMD_NAME(multiply_integers)(summing way, const integer_panel *panel, size_t depth, const void *spans,
                                  size_t tokens, float *sums) {
    if (way == HALF_GROUPS) {
        FOR_TILES(tokens, integer_tile, HALF_GROUPS, panel, depth / GROUP, spans, sums)
    } else if (way == CENTRED_HALVES) {
        FOR_TILES(tokens, integer_tile, CENTRED_HALVES, panel, depth / GROUP, spans, sums)
    } else if (!HAS_DOTS && way == CENTRED_GROUPS) {
        FOR_TILES(tokens, integer_tile, CENTRED_GROUPS, panel, depth / GROUP, spans, sums)
    } else if (!HAS_DOTS && way == WORDS) {
        FOR_TILES(tokens, integer_tile, WORDS, panel, depth / GROUP, spans, sums)
    } else {
        FOR_TILES(tokens, integer_tile, WHOLE_GROUPS, panel, depth / GROUP, spans, sums)
    }
}

TEMPLATE void add_column(size_t height, const float *left, pm_cpu_tile tile, size_t k, f32v sums[PM_TILE_ROWS][SIDES]) {
    UNROLL_FOR_SPEED
    for (size_t row = 0; row < height; row++) {
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < SIDES; side++) {
            sums[row][side] =
                multiply_add(splat(left[row * tile.left_pitch + k]),
                             load_floats(tile.right + k * tile.right_pitch + side * LANES), sums[row][side]);
        }
    }
}

/* Where a row is one vector, odd columns have sums of their own, to keep enough additions in flight. */
TEMPLATE void float_tile(size_t first, size_t height, pm_cpu_tile tile) {
    const float *left = tile.left + first * tile.left_pitch;
    f32v sums[PM_TILE_ROWS][SIDES] = {0};
    f32v odd_sums[PM_TILE_ROWS][SIDES] = {0};
    size_t k = 0;
    for (; SIDES == 1 && k + 2 <= tile.depth; k += 2) {
        add_column(height, left, tile, k, sums);
        add_column(height, left, tile, k + 1, odd_sums);
    }
    for (; k < tile.depth; k++)
        add_column(height, left, tile, k, sums);
    UNROLL_FOR_SPEED
    for (size_t row = 0; row < height; row++) {
        UNROLL_FOR_SPEED
        for (size_t side = 0; side < SIDES; side++) {
            float *results = tile.sums + (first + row) * tile.sums_pitch + side * LANES;
            store_floats(results,
                         load_floats(results) + (SIDES == 1 ? sums[row][side] + odd_sums[row][side] : sums[row][side]));
        }
    }
}

void SIMD_NAME(multiply_floats)(const pm_cpu_tile *tile) {
    FOR_TILES(tile->rows, float_tile, *tile)
}
