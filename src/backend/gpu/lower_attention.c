/* Lowers attention: flash attention on the matrix units for many queries, else a workgroup for each query and head. */
#include "backend/gpu/schedule.h"
#include "backend/gpu/tiling.h"

enum { MERGE_COUNTERS = 1024, LARGEST_HEAD = 512, PLAIN_COST = 64 };

typedef struct attention {
    const pm_node *node, *keys;
    uint32_t head_size, heads;
    pm_launch launch;
} attention;

static pm_recipe start_recipe(const attention *a, const char *part, uint32_t subgroup_size) {
    pm_recipe recipe = pm_recipe_start(part, a->node->columns, subgroup_size);
    pm_recipe_part(&recipe, "attention");
    pm_recipe_number(&recipe, "HEAD", a->head_size);
    pm_recipe_number(&recipe, "KEY_HEADS", a->keys->columns / a->head_size);
    pm_recipe_number(&recipe, "PAGE_ROWS", PM_PAGE_ROWS);
    pm_recipe_flag(&recipe, "PAGED", a->node->op == PM_OP_ATTENTION);
    pm_recipe_flag(&recipe, "CAUSAL", a->node->attention.causal);
    return recipe;
}

static pumice_status lower_flash(pm_schedule *s, attention *a, pm_flash_tiling tiling, pumice_error *err) {
    if (a->node->op == PM_OP_DENSE_ATTENTION) {
        PM_TRY(pm_lower_as_f16(s, a->node->inputs[1], &a->launch.slots[PM_SLOT_FIRST], err));
        PM_TRY(pm_lower_as_f16(s, a->node->inputs[2], &a->launch.slots[PM_SLOT_SECOND], err));
    }
    pm_recipe recipe = start_recipe(a, "attention_matrix", s->gpu->info->subgroup_size);
    pm_recipe_lanes(&recipe, &s->gpu->lanes);
    pm_recipe_number(&recipe, "SUBGROUPS", tiling.subgroups);
    pm_recipe_number(&recipe, "KEYS", tiling.keys);
    a->launch.groups[1] = PM_DIVIDE_UP(a->launch.immediates.most_rows, tiling.subgroups * s->gpu->lanes.tile);
    return pm_schedule_launch(s, &recipe, &a->launch, err);
}

static pumice_status lower_plain(pm_schedule *s, attention *a, pumice_error *err) {
    uint32_t rows = a->node->rows.most;
    pm_attention_tiling tiling = pm_choose_attention(s->gpu, a->head_size, rows);
    uint32_t parts = rows == 1 && a->heads <= MERGE_COUNTERS
                         ? PM_MIN(PM_DIVIDE_UP(a->keys->rows.most, tiling.span), tiling.most_parts)
                         : 1;
    if (parts > 1) {
        uint64_t part_bytes = (a->head_size + 4) * sizeof(float);
        PM_TRY(pm_schedule_block(s, PM_REGION_MERGE, MERGE_COUNTERS * sizeof(uint32_t) + part_bytes * a->heads * parts,
                                 &a->launch.slots[PM_SLOT_EXTRA], err));
    }
    pm_recipe recipe = start_recipe(a, "attention_plain", pm_subgroups_for(s, tiling.threads));
    pm_recipe_flag(&recipe, "CACHE_F16", pm_type_of(s->graph, a->node->inputs[1]) == PM_TYPE_F16);
    pm_recipe_flag(&recipe, "MERGES", parts > 1);
    pm_recipe_number(&recipe, "MERGE_COUNTERS", MERGE_COUNTERS);
    pm_recipe_number(&recipe, "THREADS", tiling.threads);
    pm_recipe_number(&recipe, "TEAM", tiling.team);
    pm_recipe_number(&recipe, "KEYS_AT_ONCE", tiling.keys_at_once);
    pm_recipe_number(&recipe, "SPAN", tiling.span);
    a->launch.immediates.first = parts;
    a->launch.groups[1] = parts;
    a->launch.groups[2] = rows;
    a->launch.work *= PLAIN_COST;
    return pm_schedule_launch(s, &recipe, &a->launch, err);
}

pumice_status pm_lower_attention(pm_schedule *s, pm_value value, pumice_error *err) {
    const pm_node *node = pm_node_of(s, value);
    uint32_t head_size = node->attention.head_size;
    if (head_size % 4 != 0 || head_size > LARGEST_HEAD)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "attention on a GPU needs a head size that is a multiple of 4 and at most %d, not %u",
                       LARGEST_HEAD, head_size);
    attention a = {node, pm_node_of(s, node->inputs[1]), head_size, node->columns / head_size, pm_launch_for(s, value)};
    static const pm_slot slots[] = {PM_SLOT_INPUT, PM_SLOT_FIRST, PM_SLOT_SECOND, PM_SLOT_INDICES, PM_SLOT_SIDE};
    for (size_t i = 0; i < node->input_count; i++)
        a.launch.slots[slots[i]] = s->values[node->inputs[i]].own;
    bool is_paged = node->op == PM_OP_ATTENTION;
    uint32_t keys = a.keys->rows.most / node->attention.batches;
    pm_launch_in_batches(&a.launch, node->attention.batches);
    a.launch.immediates.count = is_paged ? pm_node_of(s, node->inputs[4])->rows.most : keys;
    a.launch.immediates.factor = node->attention.scale;
    a.launch.groups[0] = a.heads;
    a.launch.work = (uint64_t)node->rows.most * node->columns * keys * 2;

    pm_flash_tiling flash;
    bool narrows = s->options.precision == PUMICE_PRECISION_DEFAULT &&
                   (!is_paged || pm_type_of(s->graph, node->inputs[1]) == PM_TYPE_F16);
    if (narrows && a.launch.immediates.most_rows > 1 && pm_choose_flash(s->gpu, head_size, &flash))
        return lower_flash(s, &a, flash, err);
    return lower_plain(s, &a, err);
}
