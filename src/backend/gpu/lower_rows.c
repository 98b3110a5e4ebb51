/* Lowers the steps that work row by row: gathers, norms, narrowing and epilogues. */
#include "backend/gpu/formats.h"
#include "backend/gpu/schedule.h"
#include "backend/gpu/tiling.h"

#include <string.h>

enum { UNIT_THREADS = 64 }; /* as in gather_matrix.wgsl */

pumice_status pm_lower_gather(pm_schedule *s, pm_value gather, pumice_error *err) {
    const pm_node *node = pm_node_of(s, gather);
    const pm_gpu_tensor *matrix = pm_gpu_tensor_of(s->graph, node->inputs[0]);
    pm_launch launch = pm_launch_for(s, gather);
    launch.slots[PM_SLOT_INDICES] = s->values[node->inputs[1]].own;
    launch.immediates.limit = pm_node_of(s, node->inputs[0])->rows.most;
    if (!matrix || matrix->base.layout == PM_LAYOUT_ARRAY) {
        pm_recipe recipe = pm_recipe_start("gather_values", PM_ANY_COLUMNS, 0);
        launch.slots[PM_SLOT_INPUT] = s->values[node->inputs[0]].own;
        pm_cover_quads(&launch);
        return pm_schedule_launch(s, &recipe, &launch, err);
    }
    pm_recipe recipe = pm_recipe_start("gather_matrix", node->columns, 0);
    pm_recipe_format(&recipe, matrix->base.type, node->columns, false, false);
    uint64_t units = (uint64_t)node->rows.most * PM_DIVIDE_UP(node->columns, PM_UNIT_COLUMNS);
    launch.groups[0] = (uint32_t)PM_DIVIDE_UP(units, UNIT_THREADS);
    return pm_schedule_parts(s, &recipe, &launch, matrix, NULL, 0, 0, err);
}

static void add_activation(const pm_schedule *s, pm_value activation, pm_recipe *recipe) {
    static const char *const unaries[] = {
        [PM_UNARY_SILU] = "SILU",           [PM_UNARY_RELU] = "RELU", [PM_UNARY_GELU] = "GELU",
        [PM_UNARY_SIGMOID] = "SIGMOID",     [PM_UNARY_STEP] = "STEP", [PM_UNARY_ROUND_BF16] = "ROUND_BF16",
        [PM_UNARY_GELU_TANH] = "GELU_TANH", [PM_UNARY_TANH] = "TANH"};
    pm_recipe_part(recipe, "activation");
    for (pm_unary unary = 0; unary < PM_COUNT(unaries); unary++)
        pm_recipe_flag(recipe, unaries[unary], activation != PM_NO_VALUE && pm_node_of(s, activation)->unary == unary);
}

void pm_add_epilogue(const pm_schedule *s, const pm_step *step, const pm_value_places *stored, pm_recipe *recipe,
                     pm_launch *launch) {
    const pm_node *rope = step->rope != PM_NO_VALUE ? pm_node_of(s, step->rope) : NULL;
    bool combines = step->partner != PM_NO_VALUE;
    pm_recipe_part(recipe, "epilogue");
    pm_recipe_flag(recipe, "SCALE", step->scale != PM_NO_VALUE);
    pm_recipe_flag(recipe, "BIAS", step->bias != PM_NO_VALUE);
    add_activation(s, step->activation, recipe);
    pm_recipe_flag(recipe, "PARTNER_ADDS", combines && step->combine == PM_BINARY_ADD);
    pm_recipe_flag(recipe, "PARTNER_MULTIPLIES", combines && step->combine == PM_BINARY_MULTIPLY);
    pm_recipe_flag(recipe, "PARTNER_DIVIDES", combines && step->combine == PM_BINARY_DIVIDE);
    pm_recipe_flag(recipe, "ROPE", rope);
    pm_recipe_flag(recipe, "CHOSEN_TURNS", rope && rope->input_count > 2);
    pm_recipe_flag(recipe, "PAIR_HALVES", rope && rope->rope.pairing == PM_PAIR_HALVES);
    pm_recipe_number(recipe, "HEAD", rope ? rope->rope.head_size : 2);
    pm_recipe_number(recipe, "TURNED_COLUMNS", rope ? rope->rope.turned : 2);
    pm_recipe_flag(recipe, "RESIDUAL", step->residual != PM_NO_VALUE);
    pm_recipe_flag(recipe, "CACHED", step->cache_write != PM_NO_VALUE);
    pm_recipe_flag(recipe, "AS_F16", stored->type == PM_TYPE_F16);
    pm_recipe_number(recipe, "OMITTED_PADDING", stored->omitted_padding);
    if (step->scale != PM_NO_VALUE)
        launch->immediates.scale = pm_node_of(s, step->scale)->factor;
    if (step->bias != PM_NO_VALUE)
        launch->slots[PM_SLOT_SECOND] = s->values[step->bias].own;
    if (rope)
        launch->slots[PM_SLOT_EXTRA] = s->values[rope->inputs[1]].own;
    if (rope && rope->input_count > 2) {
        launch->slots[PM_SLOT_INDICES] = s->values[rope->inputs[2]].own;
        launch->immediates.limit = pm_node_of(s, rope->inputs[1])->rows.most;
    }
    if (step->residual != PM_NO_VALUE)
        launch->slots[PM_SLOT_EXTRA] = s->values[step->residual].own;
    if (step->cache_write != PM_NO_VALUE)
        launch->slots[PM_SLOT_INDICES] = s->values[pm_node_of(s, step->cache_write)->inputs[2]].own;
}

static pumice_status launch_pointwise(pm_schedule *s, const pm_step *step, const pm_value_places *stored,
                                      pm_launch *launch, pumice_error *err) {
    const pm_node *partner = step->partner != PM_NO_VALUE ? pm_node_of(s, step->partner) : NULL;
    bool joins = step->kind == PM_STEP_PRODUCT;
    pm_recipe recipe = pm_recipe_start("pointwise", PM_ANY_COLUMNS, 0);
    pm_add_epilogue(s, step, stored, &recipe, launch);
    pm_recipe_flag(&recipe, "ONE_COLUMN", partner && partner->columns == 1);
    const pm_node *norm = step->norm != PM_NO_VALUE ? pm_node_of(s, step->norm) : NULL;
    pm_recipe_flag(&recipe, "HEAD_NORM", norm);
    pm_recipe_number(&recipe, "NORM_QUADS", norm ? norm->norm_size / 4 : 1);
    const pm_value_places *input = &s->values[step->input];
    pm_recipe_number(&recipe, "PARTS", joins ? input->part_count : 1);
    launch->slots[PM_SLOT_INPUT] = joins ? input->parts : input->own;
    if (norm) {
        launch->slots[PM_SLOT_SIDE] = s->values[norm->inputs[1]].own;
        launch->immediates.factor = norm->epsilon;
    }
    if (partner) {
        launch->slots[PM_SLOT_SECOND] = s->values[step->partner].own;
        launch->immediates.count = partner->rows.most;
    }
    pm_cover_quads(launch);
    return pm_schedule_launch(s, &recipe, launch, err);
}

pumice_status pm_lower_pointwise(pm_schedule *s, const pm_step *step, pumice_error *err) {
    pm_launch launch = pm_launch_for(s, step->result);
    return launch_pointwise(s, step, &s->values[step->result], &launch, err);
}

pumice_status pm_lower_join(pm_schedule *s, const pm_step *product, pumice_error *err) {
    pm_step epilogue = *product;
    epilogue.input = product->node;
    epilogue.norm = PM_NO_VALUE;
    return pm_lower_pointwise(s, &epilogue, err);
}

pumice_status pm_lower_as_f16(pm_schedule *s, pm_value value, pm_place *place, pumice_error *err) {
    pm_value_places *places = &s->values[value];
    *place = places->type == PM_TYPE_F16 ? places->own : places->as_f16;
    if (places->type == PM_TYPE_F16 || place->region != PM_REGION_NONE)
        return PUMICE_OK;
    pm_launch launch = pm_launch_for(s, value);
    uint64_t size = (uint64_t)launch.immediates.most_rows * launch.immediates.pitch * 4 * sizeof(uint16_t);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, size, place, err));
    launch.slots[PM_SLOT_OUTPUT] = places->as_f16 = *place;
    pm_step step = pm_bare_step(PM_STEP_POINTWISE, value, value);
    return launch_pointwise(s, &step, &(pm_value_places){PM_TYPE_F16}, &launch, err);
}

void pm_add_norm(const pm_schedule *s, pm_value norm, pm_recipe *recipe, pm_launch *launch) {
    const pm_node *node = norm != PM_NO_VALUE ? pm_node_of(s, norm) : NULL;
    pm_recipe_part(recipe, "norm");
    pm_recipe_flag(recipe, "NORM", node);
    pm_recipe_flag(recipe, "GAIN", node && node->input_count > 1);
    if (node)
        launch->immediates.factor = node->epsilon;
    if (node && node->input_count > 1)
        launch->slots[PM_SLOT_SIDE] = s->values[node->inputs[1]].own;
}

/* Runs rows.wgsl on the step's input, through its norm and its gather. `lanes` is NULL for an f32 result. */
static pumice_status launch_rows(pm_schedule *s, const pm_step *step, const pm_lanes *lanes, pm_launch *launch,
                                 pumice_error *err) {
    const pm_node *input = pm_node_of(s, step->input);
    const pm_node *norm = step->norm != PM_NO_VALUE ? pm_node_of(s, step->norm) : NULL;
    pm_row_tiling tiling = pm_choose_rows(s->gpu, input->columns);
    pm_recipe recipe = pm_recipe_start("rows", input->columns, pm_subgroups_for(s, tiling.threads));
    pm_recipe_number(&recipe, "THREADS", tiling.threads);
    pm_recipe_number(&recipe, "TEAM", tiling.team);
    pm_add_norm(s, step->norm, &recipe, launch);
    pm_recipe_flag(&recipe, "CENTRED", norm && norm->op != PM_OP_RMS_NORM);
    pm_recipe_flag(&recipe, "SOFTMAX", norm && norm->op == PM_OP_SOFTMAX);
    pm_recipe_flag(&recipe, "BIAS", norm && norm->input_count > 2);
    pm_recipe_flag(&recipe, "GATHER", step->gather != PM_NO_VALUE);
    pm_recipe_flag(&recipe, "NARROW", lanes);
    add_activation(s, lanes ? PM_NO_VALUE : step->activation, &recipe);
    pm_recipe_flag(&recipe, "RESIDUAL", !lanes && step->residual != PM_NO_VALUE);
    if (!lanes && step->residual != PM_NO_VALUE)
        launch->slots[PM_SLOT_EXTRA] = s->values[step->residual].own;
    pm_recipe_part(&recipe, "narrowed");
    pm_recipe_number(&recipe, "LANE_OCTETS", lanes ? pm_narrowing_for(s, step->node).lane_octets : 1);
    pm_recipe_number(&recipe, "TILE", lanes ? lanes->tile : 1);
    pm_recipe_number(&recipe, "SHARES", lanes ? pm_lanes_shares(lanes) : 1);
    launch->slots[PM_SLOT_INPUT] = s->values[step->input].own;
    if (norm && norm->input_count > 2)
        launch->slots[PM_SLOT_SECOND] = s->values[norm->inputs[2]].own;
    if (step->gather != PM_NO_VALUE)
        launch->slots[PM_SLOT_INDICES] = s->values[pm_node_of(s, step->gather)->inputs[1]].own;
    launch->immediates.limit = input->rows.most;
    pm_add_batches(s, step->node, &recipe, launch);
    launch->groups[0] = PM_DIVIDE_UP(launch->immediates.most_rows, tiling.threads / tiling.team);
    return pm_schedule_launch(s, &recipe, launch, err);
}

pumice_status pm_lower_norm(pm_schedule *s, const pm_step *step, pumice_error *err) {
    pm_launch launch = pm_launch_for(s, step->result);
    return launch_rows(s, step, NULL, &launch, err);
}

pm_narrowing pm_narrowing_for(const pm_schedule *s, pm_value matmul) {
    const pm_node *node = pm_node_of(s, matmul);
    const pm_tensor *weights = pm_graph_tensor_of(s->graph, node->inputs[1]);
    bool is_quantised = weights && pm_is_quantised(weights->type);
    return (pm_narrowing){node->batches, is_quantised ? PM_UNIT_COLUMNS / 8 : 1,
                          pm_is_routed(node) ? node->inputs[2] : PM_NO_VALUE};
}

pumice_status pm_schedule_narrowed(pm_schedule *s, pm_value matmul, pumice_error *err) {
    const pm_node *node = pm_node_of(s, matmul);
    const pm_lanes *lanes = &s->gpu->lanes;
    pm_value_places *places = &s->values[node->inputs[0]];
    places->narrowing = pm_narrowing_for(s, matmul);
    uint64_t rows = node->batches * PM_ROUND_UP((uint64_t)node->rows.most / node->batches, lanes->tile);
    uint32_t padding = 8 * places->narrowing.lane_octets * pm_lanes_shares(lanes);
    uint64_t columns = PM_ROUND_UP((uint64_t)pm_node_of(s, node->inputs[0])->columns, padding);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, rows * columns * sizeof(uint16_t), &places->narrowed, err));
    return pm_schedule_block(s, PM_REGION_SCRATCH, rows * sizeof(float), &places->row_scales, err);
}

pumice_status pm_lower_narrowing(pm_schedule *s, const pm_step *product, pumice_error *err) {
    const pm_node *matmul = pm_node_of(s, product->node);
    const pm_value_places *places = &s->values[matmul->inputs[0]];
    pm_narrowing needed = pm_narrowing_for(s, product->node);
    if (memcmp(&places->narrowing, &needed, sizeof needed) == 0)
        return PUMICE_OK;
    PM_TRY(pm_schedule_narrowed(s, product->node, err));
    pm_launch launch = pm_launch_for(s, product->node);
    pm_launch_in_batches(&launch, matmul->batches);
    launch.slots[PM_SLOT_OUTPUT] = places->narrowed;
    launch.slots[PM_SLOT_EXTRA] = places->row_scales;
    return launch_rows(s, product, &s->gpu->lanes, &launch, err);
}
