/* How the attention kernels' work is cut. The fields are the kernels' constants. */
#pragma once

#include "backend/gpu/tiling.h"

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

pm_attention_tiling pm_choose_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape);
/* False where the matrix units cannot take heads of this size. */
bool pm_choose_flash(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling *tiling);
