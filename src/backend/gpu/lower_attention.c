/* Lowers attention. Many rows of a sequence share its keys, in tiles; other rows each take workgroups of their own. */
#include "backend/gpu/attention_tiling.h"
#include "backend/gpu/chains.h"
#include "backend/gpu/lower_plain.h"

enum { LARGEST_HEAD = 512, PLAIN_COST = 64, PLAIN_TILED_COST = 16, LEAST_PLAIN_TILED_ROWS = 17 };

typedef struct attention {
    const pm_node *node;
    pm_attention_shape shape;
    bool is_flash; /* so that its parts are f16 */
    pm_launch launch;
} attention;

static uint32_t table_length(const pm_schedule *s, const pm_node *node) {
    return pm_node_of(s, node->inputs[4])->rows.most / (node->attention.separate ? node->rows.most : 1);
}

/* The most that a row sees. */
static uint32_t keys_of(const pm_schedule *s, const pm_node *node) {
    if (node->op != PM_OP_ATTENTION)
        return pm_node_of(s, node->inputs[1])->rows.most / node->attention.batches;
    uint64_t window = node->attention.window ? node->attention.window : UINT32_MAX;
    return (uint32_t)PM_MIN((uint64_t)table_length(s, node) * PM_PAGE_ROWS, window);
}

static pm_attention_shape shape_of(const pm_schedule *s, const pm_node *node) {
    uint32_t batches = node->attention.batches;
    uint32_t heads = pm_node_of(s, node->inputs[0])->columns / node->attention.head_size;
    return (pm_attention_shape){.batches = batches,
                                .rows = node->rows.most / batches,
                                .keys = keys_of(s, node),
                                .heads = heads,
                                .key_heads = pm_node_of(s, node->inputs[1])->columns / node->attention.head_size,
                                .head_size = node->attention.head_size,
                                .value_size = node->columns / heads,
                                .paged = node->op == PM_OP_ATTENTION};
}

static bool may_narrow(const pm_schedule *s, const pm_node *node) {
    return s->options.precision == PUMICE_PRECISION_DEFAULT &&
           (node->op != PM_OP_ATTENTION || s->values[node->inputs[1]].type == PM_TYPE_F16);
}

static bool takes_flash(const pm_schedule *s, const pm_node *node, pm_flash_tiling *tiling) {
    pm_attention_shape shape = shape_of(s, node);
    return may_narrow(s, node) && shape.rows > 1 && !node->attention.separate &&
           pm_choose_flash(s->gpu, &shape, tiling);
}

/* Their scores are scaled afterwards. */
static bool suits_f16_queries(const pm_node *node) {
    return node->attention.scale >= 0x1p-6F && node->attention.scale <= 16;
}

bool pm_is_only_read_as_f16(const pm_schedule *s, pm_value value) {
    if (pm_node_of(s, value)->is_output || s->aliases[value].lies_in || s->aliases[value].last_use <= value)
        return false;
    for (pm_value later = value + 1; later <= s->aliases[value].last_use; later++) {
        const pm_node *reader = pm_node_of(s, later);
        pm_flash_tiling tiling;
        for (uint32_t i = 0; i < reader->input_count; i++)
            if (reader->inputs[i] == value &&
                (reader->op != PM_OP_DENSE_ATTENTION || (i == 0 && !suits_f16_queries(reader)) ||
                 !takes_flash(s, reader, &tiling)))
                return false;
    }
    return true;
}

static pm_recipe start_recipe(const attention *a, const char *part, uint32_t subgroup_size) {
    const pm_attention_shape *shape = &a->shape;
    pm_recipe recipe = pm_recipe_start(part, shape->heads * shape->head_size, subgroup_size);
    pm_string_printf(&recipe.name, " %u>%u", shape->head_size, shape->value_size);
    pm_recipe_part(&recipe, "attention");
    pm_recipe_number(&recipe, "HEAD", shape->head_size);
    pm_recipe_number(&recipe, "VALUE_HEAD", shape->value_size);
    pm_recipe_number(&recipe, "KEY_HEADS", shape->key_heads);
    pm_recipe_number(&recipe, "PAGE_ROWS", PM_PAGE_ROWS);
    pm_recipe_flag(&recipe, "PAGED", shape->paged);
    pm_recipe_flag(&recipe, "CAUSAL", a->node->attention.causal);
    pm_recipe_flag(&recipe, "LENGTHS", !shape->paged && a->node->input_count > 3);
    pm_recipe_flag(&recipe, "WINDOWED", a->node->attention.window > 0);
    pm_recipe_flag(&recipe, "CAPPED", a->node->attention.cap > 0);
    return recipe;
}

static void add_result(const pm_schedule *s, const attention *a, pm_value taker, pm_recipe *recipe) {
    pm_recipe_part(recipe, "attention_result");
    pm_recipe_part(recipe, "narrowed");
    pm_recipe_number(recipe, "RESULT_COLUMNS", a->node->columns);
    pm_recipe_flag(recipe, "NARROWS", taker != PM_NO_VALUE);
    pm_recipe_number(recipe, "LANE_OCTETS", taker != PM_NO_VALUE ? pm_narrowing_for(s, taker).lane_octets : 1);
}

/* Has `a` write its parts to scratch memory, and returns the launch that joins them. */
static pumice_status divert_parts(pm_schedule *s, attention *a, uint32_t parts, pm_launch *merge, pumice_error *err) {
    pm_place *slots = a->launch.slots;
    uint64_t heads = (uint64_t)parts * a->node->rows.most * a->shape.heads;
    *merge = (pm_launch){.slots = {[PM_SLOT_OUTPUT] = slots[PM_SLOT_OUTPUT], [PM_SLOT_EXTRA] = slots[PM_SLOT_EXTRA]},
                         .immediates = a->launch.immediates};
    a->launch.immediates.limit = a->node->rows.most;
    merge->immediates.most_rows = a->node->rows.most;
    pm_cover_quads(merge);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH,
                             heads * a->shape.value_size * (a->is_flash ? sizeof(uint16_t) : sizeof(float)),
                             &slots[PM_SLOT_OUTPUT], err));
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, heads * sizeof(float), &slots[PM_SLOT_EXTRA], err));
    merge->slots[PM_SLOT_INPUT] = slots[PM_SLOT_OUTPUT];
    merge->slots[PM_SLOT_FIRST] = slots[PM_SLOT_EXTRA];
    return PUMICE_OK;
}

static pumice_status launch_merge(pm_schedule *s, const attention *a, pm_value taker, pm_launch *merge,
                                  pumice_error *err) {
    pm_recipe recipe = pm_recipe_start("attention_merge", a->shape.value_size, 0);
    add_result(s, a, taker, &recipe);
    pm_recipe_number(&recipe, "TILE", a->is_flash ? s->gpu->lanes.tile : 1);
    pm_recipe_number(&recipe, "SHARES", a->is_flash ? pm_lanes_shares(&s->gpu->lanes) : 1);
    pm_recipe_flag(&recipe, "PARTS_F32", !a->is_flash);
    return pm_schedule_launch(s, &recipe, merge, err);
}

static pumice_status lower_flash(pm_schedule *s, attention *a, const pm_step *step, pm_flash_tiling tiling,
                                 pumice_error *err) {
    PM_TRY(pm_lower_as_f16(s, a->node->inputs[1], &a->launch.slots[PM_SLOT_FIRST], err));
    PM_TRY(pm_lower_as_f16(s, a->node->inputs[2], &a->launch.slots[PM_SLOT_SECOND], err));
    pm_value taker = pm_find_only_product(s, step);
    if (taker != PM_NO_VALUE) {
        PM_TRY(pm_schedule_narrowed(s, taker, err));
        pm_value_places *result = &s->values[step->result];
        result->has_loose_scales = true;
        a->launch.slots[PM_SLOT_OUTPUT] = result->narrowed;
        a->launch.slots[PM_SLOT_EXTRA] = result->row_scales;
    }
    uint32_t queries = tiling.subgroups * tiling.row_tiles * s->gpu->lanes.tile;
    a->launch.groups[0] *= tiling.parts;
    a->launch.groups[1] = PM_DIVIDE_UP(a->shape.rows, queries);
    a->launch.immediates.first = tiling.parts;
    pm_launch merge;
    if (tiling.parts > 1)
        PM_TRY(divert_parts(s, a, tiling.parts, &merge, err));

    pm_recipe recipe = start_recipe(a, "attention_matrix", s->gpu->info->subgroup_size);
    pm_string_printf(&recipe.name, " %ux%u", queries, tiling.keys);
    pm_recipe_lanes(&recipe, &s->gpu->lanes);
    pm_recipe_part(&recipe, "attention_staging");
    add_result(s, a, tiling.parts > 1 ? PM_NO_VALUE : taker, &recipe);
    pm_recipe_number(&recipe, "SUBGROUPS", tiling.subgroups);
    pm_recipe_number(&recipe, "ROW_TILES", tiling.row_tiles);
    pm_recipe_number(&recipe, "KEYS", tiling.keys);
    pm_recipe_flag(&recipe, "FEW_TURNS", tiling.has_few_turns);
    pm_recipe_flag(&recipe, "QUERIES_F16", s->values[a->node->inputs[0]].type == PM_TYPE_F16);
    pm_recipe_flag(&recipe, "PARTS", tiling.parts > 1);
    PM_TRY(pm_schedule_launch(s, &recipe, &a->launch, err));
    return tiling.parts > 1 ? launch_merge(s, a, taker, &merge, err) : PUMICE_OK;
}

static void add_plain_keys(const pm_schedule *s, const attention *a, pm_recipe *recipe) {
    pm_recipe_part(recipe, "plain/keys");
    pm_recipe_flag(recipe, "CACHE_F16", s->values[a->node->inputs[1]].type == PM_TYPE_F16);
}

static void add_teams(const pm_schedule *s, const attention *a, pm_team_tiling tiling, pm_recipe *recipe) {
    add_plain_keys(s, a, recipe);
    pm_recipe_part(recipe, "attention_teams");
    pm_recipe_number(recipe, "TEAM", tiling.team);
    pm_recipe_number(recipe, "TEAM_KEYS", tiling.team_keys);
}

static pumice_status lower_plain(pm_schedule *s, attention *a, pumice_error *err) {
    pm_plain_attention_tiling tiling = pm_choose_plain_attention(s->gpu, &a->shape);
    a->launch.groups[0] *= tiling.parts;
    a->launch.groups[1] = PM_DIVIDE_UP(a->shape.rows, tiling.threads / tiling.team * tiling.rows);
    a->launch.immediates.first = tiling.parts;
    a->launch.work *= PLAIN_TILED_COST;
    pm_launch merge;
    if (tiling.parts > 1)
        PM_TRY(divert_parts(s, a, tiling.parts, &merge, err));
    pm_recipe recipe = start_recipe(a, "attention_plain", pm_subgroups_for(s, tiling.threads));
    add_plain_keys(s, a, &recipe);
    pm_add_plain_attention(tiling, &recipe);
    PM_TRY(pm_schedule_launch(s, &recipe, &a->launch, err));
    return tiling.parts > 1 ? launch_merge(s, a, PM_NO_VALUE, &merge, err) : PUMICE_OK;
}

static pumice_status lower_rows(pm_schedule *s, attention *a, pumice_error *err) {
    bool on_matrices = may_narrow(s, a->node) && a->shape.paged && pm_row_attention_suits_matrices(s->gpu, &a->shape);
    pm_row_attention_tiling tiling = pm_choose_row_attention(s->gpu, &a->shape, on_matrices);
    bool merges = tiling.slots >= 2 * (a->node->rows.extent ? 1 : a->shape.rows);
    if (merges) {
        uint64_t heads = (uint64_t)a->shape.batches * tiling.sets * tiling.slots * tiling.teams.shared;
        uint64_t size = PM_ENOUGH_GROUPS * sizeof(uint32_t) + heads * (a->shape.value_size + 4) * sizeof(float);
        PM_TRY(pm_schedule_block(s, PM_REGION_MERGE, size, &a->launch.slots[PM_SLOT_EXTRA], err));
    }
    pm_recipe recipe = start_recipe(a, on_matrices ? "attention_row_matrix" : "attention_row_plain",
                                    pm_subgroups_for(s, tiling.teams.threads));
    pm_recipe_part(&recipe, "attention_row");
    if (on_matrices)
        pm_recipe_lanes(&recipe, &s->gpu->lanes);
    else
        add_teams(s, a, tiling.teams, &recipe);
    pm_recipe_number(&recipe, "THREADS", tiling.teams.threads);
    pm_recipe_number(&recipe, "SHARED", tiling.teams.shared);
    pm_recipe_flag(&recipe, "ONE_ROW", a->shape.rows == 1);
    pm_recipe_flag(&recipe, "SEPARATE", a->node->attention.separate);
    pm_recipe_flag(&recipe, "MERGES", merges);
    pm_recipe_number(&recipe, "MERGE_COUNTERS", PM_ENOUGH_GROUPS);
    pm_recipe_number(&recipe, "MOST_PARTS", tiling.most_parts);
    a->launch.immediates.first = tiling.slots;
    a->launch.groups[0] = tiling.sets;
    a->launch.groups[1] = PM_MAX(tiling.slots, a->shape.rows);
    a->launch.work *= PLAIN_COST;
    return pm_schedule_launch(s, &recipe, &a->launch, err);
}

pumice_status pm_lower_attention(pm_schedule *s, const pm_step *step, pumice_error *err) {
    const pm_node *node = pm_node_of(s, step->node);
    attention a = {node, shape_of(s, node), .launch = pm_launch_for(s, step->node)};
    const pm_attention_shape *shape = &a.shape;
    if ((shape->head_size | shape->value_size) % 4 != 0 || PM_MAX(shape->head_size, shape->value_size) > LARGEST_HEAD)
        return pm_fail(
            err, PUMICE_ERR_UNSUPPORTED,
            "attention on a GPU needs a head size that is a multiple of 4 and at most %d, not %u", LARGEST_HEAD,
            shape->head_size % 4 != 0 || shape->head_size > LARGEST_HEAD ? shape->head_size : shape->value_size);
    static const pm_slot slots[] = {PM_SLOT_INPUT, PM_SLOT_FIRST, PM_SLOT_SECOND, PM_SLOT_INDICES, PM_SLOT_SIDE};
    for (size_t i = 0; i < node->input_count; i++)
        a.launch.slots[slots[i]] = s->values[node->inputs[i]].own;
    pm_launch_in_batches(&a.launch, shape->batches);
    a.launch.immediates.count = shape->paged ? table_length(s, node) : shape->keys;
    a.launch.immediates.limit = node->attention.window;
    a.launch.immediates.scale = node->attention.cap;
    a.launch.immediates.factor = node->attention.scale;
    a.launch.groups[0] = shape->heads;
    a.launch.work = (uint64_t)node->rows.most * shape->heads * (shape->head_size + shape->value_size) * shape->keys;
    pm_flash_tiling flash;
    a.is_flash = takes_flash(s, node, &flash);
    if (a.is_flash)
        return lower_flash(s, &a, step, flash, err);
    bool is_tiled = shape->rows >= LEAST_PLAIN_TILED_ROWS && !node->attention.separate;
    return (is_tiled ? lower_plain : lower_rows)(s, &a, err);
}
