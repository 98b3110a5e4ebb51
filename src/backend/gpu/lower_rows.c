/* Lowers the steps that work row by row: copies, gathers, norms, narrowing and epilogues. */
#include "backend/gpu/formats.h"
#include "backend/gpu/schedule.h"
#include "backend/gpu/tiling.h"

/* As in the kernels. */
enum { QUAD_THREADS = 128, UNIT_THREADS = 64 };

static void cover_quads(pm_launch *launch) {
    launch->groups[0] = PM_DIVIDE_UP(launch->immediates.pitch, QUAD_THREADS);
    launch->groups[1] = launch->immediates.most_rows;
}

static pumice_status launch_copy(pm_schedule *s, pm_launch *launch, bool gathers, pumice_error *err) {
    pm_recipe recipe = pm_recipe_start("copy", 4, 0);
    pm_recipe_flag(&recipe, "GATHER", gathers);
    cover_quads(launch);
    return pm_schedule_launch(s, &recipe, launch, err);
}

/* A kernel, as a transfer command would switch engines and cost several barriers' time. */
pumice_status pm_lower_input(pm_schedule *s, pm_value_places *places, uint64_t size, pumice_error *err) {
    PM_TRY(pm_schedule_block(s, PM_REGION_INPUTS, size, &places->port, err));
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, size, &places->own, err));
    pm_launch launch = {.slots = {[PM_SLOT_INPUT] = places->port, [PM_SLOT_OUTPUT] = places->own},
                        .immediates = {.most_rows = 1, .pitch = (uint32_t)(size / 16)}};
    return launch_copy(s, &launch, false, err);
}

pumice_status pm_lower_gather(pm_schedule *s, pm_value gather, pumice_error *err) {
    const pm_node *node = pm_node_of(s, gather);
    const pm_gpu_tensor *matrix = pm_gpu_tensor_of(s->graph, node->inputs[0]);
    pm_launch launch = pm_launch_for(s, gather);
    launch.slots[PM_SLOT_INDICES] = s->values[node->inputs[1]].own;
    if (!matrix) {
        launch.slots[PM_SLOT_INPUT] = s->values[node->inputs[0]].own;
        return launch_copy(s, &launch, true, err);
    }
    pm_recipe recipe = pm_recipe_start("gather_matrix", node->columns, 0);
    pm_recipe_format(&recipe, matrix->base.type, node->columns);
    pm_recipe_flag(&recipe, "GATED", false);
    launch.groups[0] = PM_DIVIDE_UP(node->columns, UNIT_THREADS * PM_UNIT_COLUMNS);
    launch.groups[1] = node->rows.most;
    return pm_schedule_parts(s, &recipe, &launch, matrix, NULL, 0, 0, err);
}

void pm_add_epilogue(const pm_schedule *s, const pm_step *step, pm_recipe *recipe, pm_launch *launch) {
    const pm_node *rope = step->rope != PM_NO_VALUE ? pm_node_of(s, step->rope) : NULL;
    const pm_tensor *cache = pm_graph_tensor_of(s->graph, step->result);
    pm_recipe_part(recipe, "epilogue");
    pm_recipe_flag(recipe, "SILU", step->activation != PM_NO_VALUE);
    pm_recipe_flag(recipe, "GATED", step->factor != PM_NO_VALUE);
    pm_recipe_flag(recipe, "ROPE", rope);
    pm_recipe_flag(recipe, "PAIR_HALVES", rope && rope->rope.pairing == PM_PAIR_HALVES);
    pm_recipe_number(recipe, "HEAD", rope ? rope->rope.head_size : 2);
    pm_recipe_flag(recipe, "RESIDUAL", step->residual != PM_NO_VALUE);
    pm_recipe_flag(recipe, "CACHED", cache);
    pm_recipe_flag(recipe, "CACHE_F16", cache && cache->type == PM_TYPE_F16);
    if (rope)
        launch->slots[PM_SLOT_EXTRA] = s->values[rope->inputs[1]].own;
    if (step->residual != PM_NO_VALUE)
        launch->slots[PM_SLOT_EXTRA] = s->values[step->residual].own;
    if (cache)
        launch->slots[PM_SLOT_INDICES] = s->values[pm_node_of(s, step->cache_write)->inputs[2]].own;
}

pumice_status pm_lower_pointwise(pm_schedule *s, const pm_step *step, pumice_error *err) {
    pm_recipe recipe = pm_recipe_start("pointwise", pm_node_of(s, step->input)->columns, 0);
    pm_launch launch = pm_launch_for(s, step->result);
    pm_add_epilogue(s, step, &recipe, &launch);
    launch.slots[PM_SLOT_INPUT] = s->values[step->input].own;
    if (step->factor != PM_NO_VALUE)
        launch.slots[PM_SLOT_SECOND] = s->values[step->factor].own;
    cover_quads(&launch);
    return pm_schedule_launch(s, &recipe, &launch, err);
}

void pm_add_norm(const pm_schedule *s, pm_value norm, pm_recipe *recipe, pm_launch *launch) {
    pm_recipe_part(recipe, "norm");
    pm_recipe_flag(recipe, "NORM", norm != PM_NO_VALUE);
    if (norm != PM_NO_VALUE) {
        launch->slots[PM_SLOT_SIDE] = s->values[pm_node_of(s, norm)->inputs[1]].own;
        launch->immediates.factor = pm_node_of(s, norm)->epsilon;
    }
}

/* `lanes` is NULL for an f32 result. */
static pumice_status launch_prepare(pm_schedule *s, pm_value input, pm_value norm, const pm_lanes *lanes,
                                    pm_launch *launch, pumice_error *err) {
    uint32_t columns = pm_node_of(s, input)->columns;
    uint32_t threads = pm_choose_row_threads(s->gpu, columns);
    pm_recipe recipe = pm_recipe_start("prepare", columns, pm_subgroups_for(s, threads));
    pm_add_norm(s, norm, &recipe, launch);
    pm_recipe_flag(&recipe, "NARROW", lanes);
    pm_recipe_number(&recipe, "THREADS", threads);
    pm_recipe_number(&recipe, "TILE", lanes ? lanes->tile : 1);
    pm_recipe_number(&recipe, "SHARES", lanes ? pm_lanes_shares(lanes) : 1);
    pm_recipe_number(&recipe, "PADDED_COLUMNS", lanes ? PM_ROUND_UP(columns, pm_sweep_columns(lanes)) : columns);
    launch->slots[PM_SLOT_INPUT] = s->values[input].own;
    launch->groups[0] = launch->immediates.most_rows;
    return pm_schedule_launch(s, &recipe, launch, err);
}

pumice_status pm_lower_norm(pm_schedule *s, pm_value norm, pumice_error *err) {
    pm_launch launch = pm_launch_for(s, norm);
    return launch_prepare(s, pm_node_of(s, norm)->inputs[0], norm, NULL, &launch, err);
}

pumice_status pm_lower_narrowing(pm_schedule *s, const pm_step *product, pumice_error *err) {
    pm_value operand = pm_node_of(s, product->node)->inputs[0];
    const pm_node *node = pm_node_of(s, operand);
    const pm_lanes *lanes = &s->gpu->lanes;
    pm_value_places *places = &s->values[operand];
    uint64_t rows = PM_ROUND_UP((uint64_t)node->rows.most, pm_largest_row_group(lanes));
    uint64_t columns = PM_ROUND_UP((uint64_t)node->columns, pm_sweep_columns(lanes));
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, rows * columns * sizeof(uint16_t), &places->narrowed, err));
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, rows * sizeof(float), &places->row_scales, err));
    pm_launch launch = pm_launch_for(s, operand);
    launch.slots[PM_SLOT_OUTPUT] = places->narrowed;
    launch.slots[PM_SLOT_EXTRA] = places->row_scales;
    return launch_prepare(s, product->input, product->norm, lanes, &launch, err);
}
