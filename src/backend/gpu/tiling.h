/* How each kernel's work is cut, given the shape and the device's limits. The fields are the kernels' constants. */
#pragma once

#include "backend/gpu/context.h"

typedef struct pm_product_shape {
    pm_type type;
    uint32_t batches;
    uint32_t rows, columns; /* of each batch */
    uint32_t places;        /* weight rows in one launch, a twin's included */
    bool paired;            /* needs an even number of tiles */
} pm_product_shape;

typedef struct pm_matvec_tiling {
    uint32_t tiles, split, ahead;
} pm_matvec_tiling;

typedef struct pm_gemm_tiling {
    uint32_t row_tiles, tiles, down, across, split, stage_chunks;
    bool direct;
    uint32_t loads;      /* it pays where it gives a large card this many workgroups for each processor; 0 for never */
    uint32_t float_cost; /* relative time for each result, with weights that are floats; 0 if not known */
} pm_gemm_tiling;

/* From the most efficient workgroup to the smallest. */
enum { PM_GEMM_TILINGS = 9 };
extern const pm_gemm_tiling pm_gemm_tilings[PM_GEMM_TILINGS];

typedef struct pm_row_tiling {
    uint32_t threads, team;
} pm_row_tiling;

/* Workgroups that keep a large card busy. Smaller cards lose little by it. */
enum { PM_ENOUGH_GROUPS = 128 };

static inline uint64_t pm_processors(const pm_gpu_backend *gpu) {
    return gpu->info->processors ? gpu->info->processors : PM_ENOUGH_GROUPS;
}

/* The largest power of two up to `wanted` that a workgroup may have. */
uint32_t pm_threads_up_to(const pm_gpu_backend *gpu, uint32_t wanted);
uint32_t pm_subgroups_up_to(const pm_gpu_backend *gpu, uint32_t wanted);
uint32_t pm_power_of_two_from(uint32_t least);

/* Columns that the lanes of a subgroup load at once; see weight_tiles.wgsl. */
uint32_t pm_sweep_columns(const pm_lanes *lanes);

pm_row_tiling pm_choose_rows(const pm_gpu_backend *gpu, uint32_t columns);
pm_matvec_tiling pm_choose_matrix_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape);
/* `wanted` is as pm_program_options.tiling. A tiling that passes the device's limits gives way to the smallest. */
pm_gemm_tiling pm_choose_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t wanted);
