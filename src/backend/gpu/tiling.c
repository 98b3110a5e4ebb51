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

static bool gemm_fits(const pm_gpu_backend *gpu, const pm_product_shape *shape, pm_gemm_tiling t) {
    uint32_t tile = gpu->lanes.tile;
    uint32_t subgroups = t.down * t.across * t.split;
    uint32_t stage_quads = t.direct ? 0 : t.down * t.row_tiles * t.stage_chunks * tile * pm_lanes_shares(&gpu->lanes);
    uint32_t turn_quads = t.down * t.across * tile * (t.tiles * tile / 4 + 1);
    return subgroups <= pm_subgroups_up_to(gpu, subgroups) && gpu->lanes.run <= 8 && (t.tiles == 2 || !shape->paired) &&
           t.split * PM_MAX(2 * stage_quads, turn_quads) * 16 <= gpu->info->limits.workgroup_bytes;
}

const pm_gemm_tiling pm_gemm_tilings[PM_GEMM_TILINGS] = {
    {8, 2, 1, 8, 1, 2, .loads = 2, .float_cost = 23},
    {4, 3, 2, 2, 1, 1, .direct = true, .float_cost = 26},
    {3, 3, 2, 2, 1, 1, .direct = true, .float_cost = 29},
    {4, 2, 1, 4, 1, 2, .direct = true, .loads = 2},
    {4, 2, 1, 4, 2, 2, .loads = 1},
    {2, 2, 1, 2, 4, 2, .direct = true, .loads = 2},
    {2, 2, 1, 1, 8, 2, .direct = true, .loads = 1},
    {1, 2, 1, 2, 4, 4, .direct = true, .loads = 3},
    {1, 2, 1, 1, 8, 4, .direct = true, .loads = 1},
};

static uint64_t count_groups(const pm_gpu_backend *gpu, const pm_product_shape *shape, pm_gemm_tiling t) {
    uint32_t tile = gpu->lanes.tile;
    return (uint64_t)shape->batches * PM_DIVIDE_UP(shape->rows, t.down * t.row_tiles * tile) *
           PM_DIVIDE_UP(shape->places, t.across * t.tiles * tile);
}

static bool suits(const pm_gpu_backend *gpu, const pm_product_shape *shape, pm_gemm_tiling t) {
    bool is_half_empty = t.row_tiles > 1 && t.down * t.row_tiles * gpu->lanes.tile >= 2 * shape->rows;
    return gemm_fits(gpu, shape, t) && !is_half_empty;
}

/* With floats, each tiling runs at a steady rate, so the time is that of the processor with the most workgroups. NULL
 * if there are too few of those. */
static const pm_gemm_tiling *cheapest_for_floats(const pm_gpu_backend *gpu, const pm_product_shape *shape) {
    uint64_t processors = pm_processors(gpu);
    const pm_gemm_tiling *cheapest = NULL;
    uint64_t least = UINT64_MAX;
    for (const pm_gemm_tiling *t = pm_gemm_tilings; t->float_cost > 0; t++) {
        uint64_t groups = count_groups(gpu, shape, *t);
        uint64_t time =
            PM_DIVIDE_UP(groups, processors) * t->down * t->row_tiles * t->across * t->tiles * t->float_cost;
        if (suits(gpu, shape, *t) && 4 * groups >= 3 * processors && time < least) {
            cheapest = t;
            least = time;
        }
    }
    return cheapest;
}

static const pm_gemm_tiling *find_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t wanted) {
    if (wanted > 0)
        return gemm_fits(gpu, shape, pm_gemm_tilings[wanted - 1]) ? &pm_gemm_tilings[wanted - 1] : NULL;
    const pm_gemm_tiling *found = pm_is_quantised(shape->type) ? NULL : cheapest_for_floats(gpu, shape);
    if (found)
        return found;
    for (const pm_gemm_tiling *t = pm_gemm_tilings; t < pm_gemm_tilings + PM_GEMM_TILINGS; t++) {
        if (t->loads == 0 || !suits(gpu, shape, *t))
            continue;
        found = t;
        if (count_groups(gpu, shape, *t) >= (uint64_t)t->loads * PM_ENOUGH_GROUPS)
            break;
    }
    return found;
}

pm_gemm_tiling pm_choose_gemm(const pm_gpu_backend *gpu, const pm_product_shape *shape, uint32_t wanted) {
    const pm_gemm_tiling *found = find_gemm(gpu, shape, wanted);
    pm_gemm_tiling tiling = found ? *found : (pm_gemm_tiling){2, 2, 1, 1, 1, 2, .direct = true};
    if (pm_unit_words(shape->type) > WORDS_AHEAD)
        tiling.stage_chunks = PM_MIN(tiling.stage_chunks, 2);
    return tiling;
}
