/* How the work of gemm_matrix.wgsl is cut. */
#pragma once

#include "backend/gpu/tiling.h"

/* The kernel's constants. Only `split` has a bearing on the order of a sum. */
typedef struct pm_gemm_tiling {
    uint32_t row_tiles, tiles, down, across, split, stage_chunks, direct;
} pm_gemm_tiling;

enum { PM_GEMM_TILINGS = 11, PM_MOST_RIVALS = 5 };

/* The tiling that an estimate favours, and the next best that add in the same order. */
typedef struct pm_rivals {
    pm_gemm_tiling tilings[PM_MOST_RIVALS];
    uint32_t count;
} pm_rivals;

/* Too few tiles leave processors idle. Parts give them work, at the price of a launch that adds them up. */
uint32_t pm_gemm_parts(const pm_gpu_backend *gpu, const pm_product_shape *shape);
/* Of all parts of one batch. */
uint64_t pm_gemm_result_bytes(const pm_product_shape *shape);
pm_rivals pm_gemm_rivals(const pm_gpu_backend *gpu, const pm_product_shape *shape);
/* Counted from 0. A tiling that passes the device's limits gives way to the smallest. */
pm_gemm_tiling pm_nth_gemm_tiling(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t n);
/* Whether the estimate ever favours it with such weights. */
bool pm_gemm_tiling_serves(uint32_t n, pm_type type);

/* Of a workgroup. */
static inline uint32_t pm_gemm_rows(const pm_lanes *lanes, pm_gemm_tiling t) {
    return t.down * t.row_tiles * lanes->tile;
}

static inline uint32_t pm_gemm_places(const pm_lanes *lanes, pm_gemm_tiling t) {
    return t.across * t.tiles * lanes->tile;
}

/* Workgroups that follow each other along the first axis share the larger operand, which then leaves memory once. */
uint32_t pm_gemm_row_axis(const pm_product_shape *shape);
void pm_gemm_grid(const pm_lanes *lanes, const pm_product_shape *shape, pm_gemm_tiling t, uint32_t groups[3]);
void pm_recipe_gemm_tiling(pm_recipe *recipe, const pm_lanes *lanes, pm_gemm_tiling t);
