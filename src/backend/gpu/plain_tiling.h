/* How the work of the kernels without matrix units is cut. The fields are the kernels' constants. */
#pragma once

#include "backend/gpu/attention_tiling.h"

typedef struct pm_plain_gemm_tiling {
    uint32_t rows, down, across, split;
    uint32_t depth, round_rows; /* 0 in the list, as they follow from the type and the device */
    uint32_t cost;              /* relative time for each multiply-add */
} pm_plain_gemm_tiling;

typedef struct pm_plain_attention_tiling {
    uint32_t threads, team, rows, keys, depth, piece_keys, parts;
    bool unrolls;
} pm_plain_attention_tiling;

enum { PM_TEAM_THREADS = 8, PM_TEAM_PLACES = 32 };
/* The quads that plain/narrow_bytes.wgsl makes of a unit. */
enum { PM_BYTE_UNIT_QUADS = 3 };

/* From the most efficient workgroup to the smallest. */
enum { PM_PLAIN_GEMM_TILINGS = 6 };
extern const pm_plain_gemm_tiling pm_plain_gemm_tilings[PM_PLAIN_GEMM_TILINGS];

/* For one row, packed dot products are a match for the matrix units. */
static inline bool pm_prefers_bytes(const pm_gpu_backend *gpu, uint32_t rows) {
    return (rows == 1 || !gpu->lanes.operands_fit) && (gpu->info->features & PUMICE_FEATURE_DOT);
}

/* `wanted` is as pm_program_options.tiling. Any tiling shrinks to fit the device. */
pm_plain_gemm_tiling pm_choose_plain_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, bool in_bytes,
                                          uint32_t wanted);
pm_matvec_tiling pm_choose_plain_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape);
pm_plain_attention_tiling pm_choose_plain_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape);
