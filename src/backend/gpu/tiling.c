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

uint32_t pm_matvec_tiles(const pm_product_shape *shape) {
    return shape->paired || shape->abreast >= 4 * PM_ENOUGH_GROUPS * PM_BAND_ROWS ? 2 : 1;
}

pm_matvec_tiling pm_deal_sweeps(uint32_t tiles, uint32_t sweeps, uint32_t most_split, uint32_t most_ahead) {
    uint32_t ahead = PM_MAX(PM_MIN(PM_DIVIDE_UP(sweeps, most_split), most_ahead), 1);
    uint32_t batches = PM_DIVIDE_UP(sweeps, ahead);
    return (pm_matvec_tiling){tiles, PM_DIVIDE_UP(batches, PM_DIVIDE_UP(batches, most_split)), ahead};
}

pm_matvec_tiling pm_choose_matrix_matvec(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    const pm_lanes *lanes = &gpu->lanes;
    /* Where workgroups come in many waves, small ones end the last wave sooner. */
    bool has_many_waves = shape->abreast > 8 * PM_ENOUGH_GROUPS * PM_BAND_ROWS;
    uint32_t tiles = has_many_waves && !shape->paired ? 1 : pm_matvec_tiles(shape);
    uint32_t sweeps = PM_DIVIDE_UP(shape->columns, pm_sweep_columns(lanes));
    uint32_t groups = PM_DIVIDE_UP(shape->abreast, tiles * lanes->tile);
    uint32_t most_split = pm_subgroups_up_to(gpu, groups > 4 * PM_ENOUGH_GROUPS   ? 4
                                                  : groups > 2 * PM_ENOUGH_GROUPS ? 8
                                                                                  : 16);
    uint32_t sweep_words = tiles * (lanes->tile / lanes->line_span) * pm_unit_words(shape->type);
    /* The narrowed input may take half of the workgroup's memory. */
    uint32_t narrowed_sweeps = gpu->info->limits.workgroup_bytes / 2 / (pm_sweep_columns(lanes) * sizeof(uint16_t));
    most_split = PM_MIN(most_split, narrowed_sweeps);
    return pm_deal_sweeps(tiles, sweeps, most_split, PM_MIN(WORDS_AHEAD / sweep_words, narrowed_sweeps / most_split));
}
