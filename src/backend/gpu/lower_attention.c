/* Lowers attention: flash attention on the matrix units for many queries, else a workgroup for each query and head. */
#include "backend/gpu/attention_tiling.h"
#include "backend/gpu/schedule.h"

enum { MERGE_COUNTERS = 1024, LARGEST_HEAD = 512, PLAIN_COST = 64 };

typedef struct attention {
    const pm_node *node;
    pm_attention_shape shape;
    pm_launch launch;
} attention;

static pm_attention_shape shape_of(const pm_schedule *s, const pm_node *node) {
    uint32_t batches = node->attention.batches;
    uint32_t heads = pm_node_of(s, node->inputs[0])->columns / node->attention.head_size;
    return (pm_attention_shape){.batches = batches,
                                .rows = node->rows.most / batches,
                                .keys = pm_node_of(s, node->inputs[1])->rows.most / batches,
                                .heads = heads,
                                .head_size = node->attention.head_size,
                                .value_size = node->columns / heads,
                                .paged = node->op == PM_OP_ATTENTION};
}

static bool takes_flash(const pm_schedule *s, const pm_node *node, pm_flash_tiling *tiling) {
    pm_attention_shape shape = shape_of(s, node);
    return s->options.precision == PUMICE_PRECISION_DEFAULT && shape.rows > 1 &&
           (!shape.paged || s->values[node->inputs[1]].type == PM_TYPE_F16) && pm_choose_flash(s->gpu, &shape, tiling);
}

bool pm_is_only_read_as_f16(const pm_schedule *s, pm_value value) {
    if (pm_node_of(s, value)->is_output || s->aliases[value].lies_in || s->aliases[value].last_use <= value)
        return false;
    for (pm_value later = value + 1; later <= s->aliases[value].last_use; later++) {
        const pm_node *reader = pm_node_of(s, later);
        pm_flash_tiling tiling;
        for (uint32_t i = 0; i < reader->input_count; i++)
            if (reader->inputs[i] == value &&
                (reader->op != PM_OP_DENSE_ATTENTION || i == 0 || !takes_flash(s, reader, &tiling)))
                return false;
    }
    return true;
}

static pm_recipe start_recipe(const pm_schedule *s, const attention *a, const char *part, uint32_t subgroup_size) {
    const pm_attention_shape *shape = &a->shape;
    pm_recipe recipe = pm_recipe_start(part, shape->heads * shape->head_size, subgroup_size);
    pm_string_printf(&recipe.name, " %u>%u", shape->head_size, shape->value_size);
    pm_recipe_part(&recipe, "attention");
    pm_recipe_number(&recipe, "HEAD", shape->head_size);
    pm_recipe_number(&recipe, "VALUE_HEAD", shape->value_size);
    pm_recipe_number(&recipe, "KEY_HEADS", pm_node_of(s, a->node->inputs[1])->columns / shape->head_size);
    pm_recipe_number(&recipe, "PAGE_ROWS", PM_PAGE_ROWS);
    pm_recipe_flag(&recipe, "PAGED", shape->paged);
    pm_recipe_flag(&recipe, "CAUSAL", a->node->attention.causal);
    pm_recipe_flag(&recipe, "LENGTHS", !shape->paged && a->node->input_count > 3);
    return recipe;
}

/* Has `a` write its parts to scratch memory, and returns the launch that joins them. */
static pumice_status divert_parts(pm_schedule *s, attention *a, uint32_t parts, pm_launch *merge, pumice_error *err) {
    pm_place *slots = a->launch.slots;
    uint64_t heads = (uint64_t)parts * a->node->rows.most * a->shape.heads;
    *merge = (pm_launch){.slots[PM_SLOT_OUTPUT] = slots[PM_SLOT_OUTPUT], .immediates = a->launch.immediates};
    merge->immediates.most_rows = a->node->rows.most;
    pm_cover_quads(merge);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, heads * a->shape.value_size * sizeof(float), &slots[PM_SLOT_OUTPUT],
                             err));
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, heads * sizeof(float), &slots[PM_SLOT_EXTRA], err));
    merge->slots[PM_SLOT_INPUT] = slots[PM_SLOT_OUTPUT];
    merge->slots[PM_SLOT_EXTRA] = slots[PM_SLOT_EXTRA];
    return PUMICE_OK;
}

static pumice_status lower_flash(pm_schedule *s, attention *a, pm_flash_tiling tiling, pumice_error *err) {
    PM_TRY(pm_lower_as_f16(s, a->node->inputs[1], &a->launch.slots[PM_SLOT_FIRST], err));
    PM_TRY(pm_lower_as_f16(s, a->node->inputs[2], &a->launch.slots[PM_SLOT_SECOND], err));
    a->launch.groups[0] *= tiling.parts;
    a->launch.groups[1] = PM_DIVIDE_UP(a->shape.rows, tiling.subgroups * s->gpu->lanes.tile);
    a->launch.immediates.first = tiling.parts;
    a->launch.immediates.limit = a->node->rows.most;
    pm_launch merge;
    if (tiling.parts > 1)
        PM_TRY(divert_parts(s, a, tiling.parts, &merge, err));

    pm_recipe recipe = start_recipe(s, a, "attention_matrix", s->gpu->info->subgroup_size);
    pm_string_printf(&recipe.name, " %ux%u", tiling.subgroups * s->gpu->lanes.tile, tiling.keys);
    pm_recipe_lanes(&recipe, &s->gpu->lanes);
    pm_recipe_number(&recipe, "SUBGROUPS", tiling.subgroups);
    pm_recipe_number(&recipe, "KEYS", tiling.keys);
    pm_recipe_flag(&recipe, "PARTS", tiling.parts > 1);
    PM_TRY(pm_schedule_launch(s, &recipe, &a->launch, err));
    if (tiling.parts == 1)
        return PUMICE_OK;
    recipe = pm_recipe_start("attention_merge", a->shape.value_size, 0);
    return pm_schedule_launch(s, &recipe, &merge, err);
}

static pumice_status lower_plain(pm_schedule *s, attention *a, pumice_error *err) {
    uint32_t rows = a->node->rows.most;
    pm_attention_tiling tiling = pm_choose_attention(s->gpu, &a->shape);
    uint32_t parts = rows == 1 && a->shape.heads <= MERGE_COUNTERS
                         ? PM_MIN(PM_DIVIDE_UP(a->shape.keys, tiling.span), tiling.most_parts)
                         : 1;
    if (parts > 1) {
        uint64_t part_bytes = (a->shape.value_size + 4) * sizeof(float);
        PM_TRY(pm_schedule_block(s, PM_REGION_MERGE,
                                 MERGE_COUNTERS * sizeof(uint32_t) + part_bytes * a->shape.heads * parts,
                                 &a->launch.slots[PM_SLOT_EXTRA], err));
    }
    pm_recipe recipe = start_recipe(s, a, "attention_plain", pm_subgroups_for(s, tiling.threads));
    pm_recipe_flag(&recipe, "CACHE_F16", s->values[a->node->inputs[1]].type == PM_TYPE_F16);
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
    attention a = {node, shape_of(s, node), pm_launch_for(s, value)};
    const pm_attention_shape *shape = &a.shape;
    if ((shape->head_size | shape->value_size) % 4 != 0 || PM_MAX(shape->head_size, shape->value_size) > LARGEST_HEAD)
        return pm_fail(
            err, PUMICE_ERR_UNSUPPORTED,
            "attention on a GPU needs a head size that is a multiple of 4 and at most %d, not %u", LARGEST_HEAD,
            shape->head_size % 4 != 0 || shape->head_size > LARGEST_HEAD ? shape->head_size : shape->value_size);
    if (node->attention.window > 0 || node->attention.cap > 0 || node->attention.separate)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "attention on a GPU takes no window, cap or separate rows");
    static const pm_slot slots[] = {PM_SLOT_INPUT, PM_SLOT_FIRST, PM_SLOT_SECOND, PM_SLOT_INDICES, PM_SLOT_SIDE};
    for (size_t i = 0; i < node->input_count; i++)
        a.launch.slots[slots[i]] = s->values[node->inputs[i]].own;
    pm_launch_in_batches(&a.launch, shape->batches);
    a.launch.immediates.count = shape->paged ? pm_node_of(s, node->inputs[4])->rows.most : shape->keys;
    a.launch.immediates.factor = node->attention.scale;
    a.launch.groups[0] = shape->heads;
    a.launch.work = (uint64_t)node->rows.most * shape->heads * (shape->head_size + shape->value_size) * shape->keys;
    pm_flash_tiling flash;
    return takes_flash(s, node, &flash) ? lower_flash(s, &a, flash, err) : lower_plain(s, &a, err);
}
