#include "backend/gpu/tiling.h"

#include "backend/gpu/formats.h"

/* Registers of weights that a lane loads at once. With more, too few subgroups fit a processor. */
enum { WORDS_AHEAD = 24 };

uint32_t pm_sweep_columns(const pm_lanes *lanes) {
    return pm_lanes_shares(lanes) * PM_UNIT_COLUMNS;
}

uint32_t pm_threads_up_to(const pm_gpu_backend *gpu, uint32_t wanted) {
    const pumice_limits *limits = &gpu->info->limits;
    uint32_t threads = 1;
    while (threads * 2 <= PM_MIN(wanted, PM_MIN(limits->invocations, limits->workgroup_size[0])))
        threads *= 2;
    return threads;
}

uint32_t pm_subgroups_up_to(const pm_gpu_backend *gpu, uint32_t wanted) {
    uint32_t size = gpu->info->subgroup_size;
    return pm_threads_up_to(gpu, wanted * size) / size;
}

uint32_t pm_power_of_two_from(uint32_t least) {
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

pm_row_tiling pm_choose_rows(const pm_gpu_backend *gpu, uint32_t columns) {
    /* Up to 32 columns a thread, or fewer while the team is within a usual subgroup. */
    uint32_t team = pm_power_of_two_from(PM_MAX(PM_DIVIDE_UP(columns, 32), PM_MIN(PM_DIVIDE_UP(columns, 8), 32)));
    team = pm_threads_up_to(gpu, team);
    return (pm_row_tiling){PM_MAX(team, 128), team};
}

pm_matvec_tiling pm_choose_plain_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    uint32_t units = PM_DIVIDE_UP(shape->columns, PM_UNIT_COLUMNS);
    uint32_t turns = PM_DIVIDE_UP(units, pm_threads_up_to(gpu, 256) / 8);
    return (pm_matvec_tiling){shape->paired || shape->places >= 4 * PM_ENOUGH_GROUPS * PM_BAND_ROWS ? 2 : 1,
                              PM_DIVIDE_UP(units, turns), 1};
}

pm_matvec_tiling pm_choose_matrix_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    const pm_lanes *lanes = &gpu->lanes;
    uint32_t tiles = shape->paired || shape->places >= 4 * PM_ENOUGH_GROUPS * lanes->tile ? 2 : 1;
    uint32_t sweeps = PM_DIVIDE_UP(shape->columns, pm_sweep_columns(lanes));
    uint32_t groups = PM_DIVIDE_UP(shape->places, tiles * lanes->tile);
    uint32_t most_split = pm_subgroups_up_to(gpu, groups > 4 * PM_ENOUGH_GROUPS   ? 4
                                                  : groups > 2 * PM_ENOUGH_GROUPS ? 8
                                                                                  : 16);
    uint32_t sweep_words = tiles * (lanes->tile / lanes->line_span) * pm_unit_words(shape->type);
    uint32_t ahead = PM_MIN(PM_DIVIDE_UP(sweeps, most_split), PM_MAX(WORDS_AHEAD / sweep_words, 1));
    uint32_t batches = PM_DIVIDE_UP(sweeps, ahead);
    return (pm_matvec_tiling){tiles, PM_DIVIDE_UP(batches, PM_DIVIDE_UP(batches, most_split)), ahead};
}

static bool gemm_fits(const pm_gpu_backend *gpu, pm_gemm_tiling t) {
    uint32_t tile = gpu->lanes.tile;
    uint32_t stage_quads = t.row_tiles * t.stage_chunks * tile * pm_lanes_shares(&gpu->lanes);
    uint32_t turn_quads = t.across * tile * (t.tiles * tile / 4 + 1);
    return t.across * t.split <= pm_subgroups_up_to(gpu, t.across * t.split) && 8 * t.stage_chunks >= gpu->lanes.run &&
           stage_quads % (t.across * gpu->info->subgroup_size) == 0 &&
           t.split * PM_MAX(2 * stage_quads, turn_quads) * 16 <= gpu->info->limits.workgroup_bytes;
}

const pm_gemm_tiling pm_gemm_tilings[PM_GEMM_TILINGS] = {{8, 2, 4, 1, 1, 1, true}, {8, 2, 8, 1, 2, 2},
                                                         {4, 2, 4, 1, 2, 3},       {4, 2, 4, 2, 2, 1},
                                                         {2, 2, 2, 4, 2, 1},       {1, 2, 2, 8, 2, 1}};

pm_gemm_tiling pm_choose_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t wanted) {
    uint32_t tile = gpu->lanes.tile;
    pm_gemm_tiling chosen = {2, 2, 1, 1, 2, 1};
    if (wanted > 0)
        return gemm_fits(gpu, pm_gemm_tilings[wanted - 1]) ? pm_gemm_tilings[wanted - 1] : chosen;
    for (size_t i = 0; i < PM_GEMM_TILINGS; i++) {
        pm_gemm_tiling t = pm_gemm_tilings[i];
        bool is_half_empty = t.row_tiles > 1 && t.row_tiles * tile >= 2 * shape->rows;
        if (!gemm_fits(gpu, t) || is_half_empty ||
            (t.only_for_floats && pm_type_get_info(shape->type)->block_values > 1))
            continue;
        chosen = t;
        uint64_t row_groups = (uint64_t)shape->batches * PM_DIVIDE_UP(shape->rows, t.row_tiles * tile);
        if (row_groups * PM_DIVIDE_UP(shape->places, t.across * t.tiles * tile) >= (uint64_t)t.loads * PM_ENOUGH_GROUPS)
            break;
    }
    return chosen;
}
