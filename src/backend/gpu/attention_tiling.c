#include "backend/gpu/attention_tiling.h"

static uint32_t largest_head(const pm_attention_shape *shape) {
    return PM_MAX(shape->head_size, shape->value_size);
}

static uint32_t team_of(const pm_attention_shape *shape) {
    return pm_power_of_two_from(PM_DIVIDE_UP(largest_head(shape), 8));
}

/* A tile of larger heads, with their queries and sums, would not fit a lane's registers. */
bool pm_row_attention_suits_matrices(const pm_gpu_backend *gpu, const pm_attention_shape *shape) {
    return gpu->lanes.results_fit && (shape->head_size | shape->value_size) % 8 == 0 && largest_head(shape) <= 128;
}

/* Each team leaves its sums and totals in workgroup memory, beside a word for each thread and a few more. */
static bool teams_fit(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_team_tiling t) {
    uint32_t words = t.threads / t.team * t.shared * (shape->value_size + 2) + t.threads + 16;
    return words * sizeof(float) <= gpu->info->limits.workgroup_bytes;
}

pm_row_attention_tiling pm_choose_row_attention(const pm_gpu_backend *gpu, const pm_attention_shape *shape,
                                                bool on_matrices) {
    uint32_t group = shape->heads / shape->key_heads;
    uint32_t team = on_matrices ? gpu->info->subgroup_size : team_of(shape);
    /* Without matrix units each further head lengthens a turn, and a lone row's short context waits for that. */
    uint32_t most_shared = on_matrices ? 8 : shape->batches * shape->rows == 1 ? 2 : 4;
    uint32_t wanted_teams = on_matrices ? 8 : 64 / most_shared;
    pm_team_tiling teams = {pm_threads_up_to(gpu, PM_MAX(wanted_teams * team, 32)), team,
                            on_matrices ? gpu->lanes.tile : 4, PM_MIN(group, most_shared)};
    while (!teams_fit(gpu, shape, teams) && teams.threads > PM_MAX(team, 128))
        teams.threads /= 2;
    while (!teams_fit(gpu, shape, teams) && teams.shared > 1)
        teams.shared--;
    uint32_t key_head_sets = PM_DIVIDE_UP(group, teams.shared);
    teams.shared = PM_DIVIDE_UP(group, key_head_sets);

    pm_row_attention_tiling tiling = {teams, shape->key_heads * key_head_sets, 1, 32};
    uint64_t spread = PM_ENOUGH_GROUPS / ((uint64_t)shape->batches * tiling.sets);
    uint64_t slot_bytes =
        (uint64_t)shape->batches * tiling.sets * teams.shared * (shape->value_size + 4) * sizeof(float);
    spread = PM_MIN(spread, gpu->base.largest_array_bytes / 2 / slot_bytes); /* the counters share their binding */
    if (shape->keys > 2 * teams.threads / team * teams.team_keys)
        tiling.slots = (uint32_t)PM_MAX(PM_MIN(spread, (uint64_t)shape->rows * tiling.most_parts), 1);
    return tiling;
}

static uint64_t part_bytes(const pm_attention_shape *shape) {
    return (uint64_t)shape->batches * shape->rows * shape->heads * shape->value_size * sizeof(uint16_t);
}

/* Counted in products of two tiles. Eight subgroups fill a processor's registers, so workgroups run in waves. */
static uint64_t flash_time(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling t) {
    enum { TURN_WAIT = 16, IDLE_TURNS = 3, MERGE = 128, MERGE_PART = 8, MERGE_BYTES = 1 << 16 };
    uint32_t tile = gpu->lanes.tile;
    uint64_t slots = pm_processors(gpu) * 8 / t.subgroups;
    uint64_t groups =
        (uint64_t)shape->batches * shape->heads * PM_DIVIDE_UP(shape->rows, t.subgroups * t.row_tiles * tile) * t.parts;
    uint64_t turn = t.row_tiles * t.keys / tile * PM_DIVIDE_UP(shape->head_size + shape->value_size, tile) + TURN_WAIT;
    uint64_t turns = PM_DIVIDE_UP(PM_DIVIDE_UP(shape->keys, t.keys), t.parts) + IDLE_TURNS;
    uint64_t merge = MERGE + t.parts * (MERGE_PART + part_bytes(shape) / MERGE_BYTES);
    return PM_DIVIDE_UP(groups, slots) * turns * turn + (t.parts > 1 ? merge : 0);
}

static uint32_t choose_parts(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling tiling) {
    enum { MOST_PARTS = 32 };
    uint64_t most = shape->paged ? 1 : PM_MIN(MOST_PARTS, gpu->base.largest_array_bytes / part_bytes(shape));
    pm_flash_tiling best = tiling;
    for (tiling.parts = 2; tiling.parts <= most; tiling.parts++)
        if (flash_time(gpu, shape, tiling) * 33 / 32 < flash_time(gpu, shape, best))
            best = tiling;
    return best.parts;
}

bool pm_choose_flash(const pm_gpu_backend *gpu, const pm_attention_shape *shape, pm_flash_tiling *tiling) {
    uint32_t tile = gpu->lanes.tile;
    if (!gpu->lanes.results_fit || (shape->head_size | shape->value_size) % 8 != 0)
        return false;
    /* More queries share each staged key, but leave fewer workgroups. */
    bool is_plenty = shape->rows >= 64 * tile ||
                     (uint64_t)shape->batches * shape->heads * shape->rows >= (uint64_t)PM_ENOUGH_GROUPS * 8 * tile;
    uint32_t row_tiles = pm_power_of_two_from(PM_MIN(PM_DIVIDE_UP(shape->rows, tile), is_plenty ? 8 : 4));
    bool has_few_turns = shape->keys <= 32 * tile;
    /* Registers that a lane has left go to a second tile of queries, or else to more keys. */
    uint32_t held = shape->head_size + 2 * shape->value_size;
    *tiling = (pm_flash_tiling){
        .row_tiles = row_tiles == 8 && held <= (has_few_turns ? 288 : 240) ? 2 : 1, .parts = 1, has_few_turns};
    tiling->subgroups = pm_subgroups_up_to(gpu, row_tiles / tiling->row_tiles);
    uint32_t key_tiles = (tiling->subgroups == 8 && held <= 384) || held <= 96 ? 4 : PM_MIN(row_tiles, 2);
    tiling->keys = tile * PM_MIN(key_tiles, pm_power_of_two_from(PM_DIVIDE_UP(shape->keys, tile)));

    uint32_t key_bytes = ((PM_ROUND_UP(shape->head_size, tile) + PM_ROUND_UP(shape->value_size, tile)) / 8 | 1) * 16;
    while (tiling->keys * key_bytes + 16 > gpu->info->limits.workgroup_bytes || tiling->keys > PM_PAGE_ROWS)
        tiling->keys /= 2;
    if (tiling->keys < tile)
        return false;
    tiling->parts = choose_parts(gpu, shape, *tiling);
    return true;
}
