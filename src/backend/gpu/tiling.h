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
    uint32_t row_tiles, tiles, across, split, stage_chunks;
    uint32_t loads;       /* it pays only where it gives a large card this many workgroups for each processor */
    bool only_for_floats; /* its short stages pay where the weights take many registers */
} pm_gemm_tiling;

/* From the most efficient workgroup to the smallest. */
enum { PM_GEMM_TILINGS = 6 };
extern const pm_gemm_tiling pm_gemm_tilings[PM_GEMM_TILINGS];

typedef struct pm_row_tiling {
    uint32_t threads, team;
} pm_row_tiling;

typedef struct pm_attention_shape {
    uint32_t batches, rows, keys; /* the last two of each batch */
    uint32_t heads, head_size, value_size;
    bool paged; /* so that `keys` is only the most */
} pm_attention_shape;

typedef struct pm_attention_tiling {
    uint32_t threads, team, keys_at_once, span, most_parts;
} pm_attention_tiling;

typedef struct pm_flash_tiling {
    uint32_t subgroups, keys, parts;
} pm_flash_tiling;

/* Columns that the lanes of a subgroup load at once; see weight_tiles.wgsl. */
uint32_t pm_sweep_columns(const pm_lanes *lanes);

pm_row_tiling pm_choose_rows(const pm_gpu_backend *gpu, uint32_t columns);
pm_matvec_tiling pm_choose_plain_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape);
pm_matvec_tiling pm_choose_matrix_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape);
/* `wanted` is as pm_program_options.tiling. A tiling that passes the device's limits gives way to the smallest. */
pm_gemm_tiling pm_choose_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t wanted);
pm_attention_tiling pm_choose_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape);
/* False where the matrix units cannot take heads of this size. */
bool pm_choose_flash(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling *tiling);
