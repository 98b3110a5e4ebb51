#include "backend/gpu/attention_tiling.h"

pm_attention_tiling pm_choose_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape) {
    uint32_t team = pm_power_of_two_from(PM_DIVIDE_UP(PM_MAX(shape->head_size, shape->value_size), 8));
    /* A thread keeps 32 bytes of sums in workgroup memory, and at most 12 of other things. */
    uint32_t teams = shape->batches * shape->rows == 1 ? 32 : 8;
    uint32_t threads = pm_threads_up_to(gpu, PM_MIN(PM_MAX(teams * team, 32), gpu->info->limits.workgroup_bytes / 48));
    return (pm_attention_tiling){threads, team, 4, 256, 8};
}

bool pm_choose_flash(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling *tiling) {
    enum { LEAST_PART_KEYS = 256 };
    uint32_t tile = gpu->lanes.tile;
    if (!gpu->lanes.results_fit || (shape->head_size | shape->value_size) % 8 != 0)
        return false;
    /* More subgroups share each staged key, but leave fewer workgroups. */
    uint32_t wanted = PM_MIN(PM_DIVIDE_UP(shape->rows, tile), shape->rows >= 64 * tile ? 8 : 4);
    tiling->subgroups = pm_subgroups_up_to(gpu, pm_power_of_two_from(wanted));
    uint64_t groups = (uint64_t)shape->batches * shape->heads * PM_DIVIDE_UP(shape->rows, tiling->subgroups * tile);
    tiling->parts =
        shape->paged ? 1 : (uint32_t)PM_MAX(PM_MIN(PM_ENOUGH_GROUPS / groups, shape->keys / LEAST_PART_KEYS), 1);

    uint32_t key_bytes =
        2 * ((PM_ROUND_UP(shape->head_size, tile) + PM_ROUND_UP(shape->value_size, tile)) / 8 | 1) * 16;
    for (tiling->keys = shape->keys > tile ? 2 * tile : tile; tiling->keys >= tile; tiling->keys /= 2)
        if (tiling->keys * key_bytes <= gpu->info->limits.workgroup_bytes)
            return true;
    return false;
}
