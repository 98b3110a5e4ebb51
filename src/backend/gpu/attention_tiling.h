/* How the attention kernels' work is cut. The fields are the kernels' constants. */
#pragma once

#include "backend/gpu/tiling.h"

typedef struct pm_attention_shape {
    uint32_t batches, rows, keys; /* the last two of each batch */
    uint32_t heads, key_heads, head_size, value_size;
    bool paged; /* so that `keys` is only the most */
} pm_attention_shape;

/* For attention_teams.wgsl. */
typedef struct pm_team_tiling {
    uint32_t threads, team, team_keys, shared;
} pm_team_tiling;

/* For attention_row.wgsl. A launch that merges has at most PM_ENOUGH_GROUPS slots, over all its batches and sets. */
typedef struct pm_row_attention_tiling {
    pm_team_tiling teams;
    uint32_t sets; /* of query heads */
    uint32_t slots, most_parts;
} pm_row_attention_tiling;

typedef struct pm_flash_tiling {
    uint32_t subgroups, row_tiles, keys, parts;
    bool has_few_turns;
} pm_flash_tiling;

bool pm_row_attention_suits_matrices(const pm_gpu_backend *gpu, const pm_attention_shape *shape);
pm_row_attention_tiling pm_choose_row_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape,
                                                bool on_matrices);
/* False where the matrix units cannot take heads of this size. */
bool pm_choose_flash(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling *tiling);
