/* How each kernel's work is cut, given the shape and the device's limits. The fields are the kernels' constants. */
#pragma once

#include "backend/gpu/context.h"

typedef struct pm_product_shape {
    pm_type type;
    uint32_t batches;
    uint32_t rows, columns; /* of each batch */
    uint32_t places;        /* weight rows in one launch, a twin's included */
    uint32_t parts;         /* that the columns are dealt into, each for workgroups of its own; 0 counts as 1 */
    uint32_t abreast;       /* with one row: the weight rows of all the products that run side by side */
    bool paired;            /* needs an even number of tiles */
    bool gated, routed;
} pm_product_shape;

static inline uint32_t pm_product_parts(const pm_product_shape *shape) {
    return PM_MAX(shape->parts, 1);
}

/* In multiply-adds. */
static inline uint64_t pm_product_work(const pm_product_shape *shape) {
    return (uint64_t)shape->batches * shape->rows * shape->places * shape->columns;
}

typedef struct pm_matvec_tiling {
    uint32_t tiles, split, ahead;
} pm_matvec_tiling;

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
/* Two tiles share a workgroup's input, where that leaves enough workgroups. */
uint32_t pm_matvec_tiles(const pm_product_shape *shape);
/* Shares out a row's sweeps evenly, in the fewest turns. */
pm_matvec_tiling pm_deal_sweeps(uint32_t tiles, uint32_t sweeps, uint32_t most_split, uint32_t most_ahead);
pm_matvec_tiling pm_choose_matrix_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape);
