/* Lowers products: one row or many, on the matrix units or without them. */
#include "backend/gpu/chains.h"
#include "backend/gpu/formats.h"
#include "backend/gpu/lower_plain.h"
#include "backend/gpu/tuning.h"
#include "tensor/blocks.h"

/* Without the matrix units, or with nothing to share a weight between, a multiply-add takes about this much longer. */
enum { PLAIN_COST = 16, MATVEC_COST = 32 };

typedef struct product {
    const pm_step *step;
    const pm_gpu_tensor *matrix, *twin; /* neither, where the weights are values */
    const pm_step *epilogue;            /* the step, or a bare one where a launch of its own finishes the sums */
    pm_value taker;                     /* the product for which this one narrows its result, or PM_NO_VALUE */
    pm_value stored;                    /* the step's result, or a pool of it */
    pm_product_shape shape;
    pm_launch launch;
} product;

static bool pairs_halves(const pm_graph *graph, const pm_step *step) {
    return step->rope != PM_NO_VALUE && graph->nodes.items[step->rope].rope.pairing == PM_PAIR_HALVES;
}

bool pm_product_can_fuse(const pm_graph *graph, const pm_step *step) {
    /* A thread has its quad's partners only in heads of whole pairs. */
    if (!pairs_halves(graph, step))
        return step->rope == PM_NO_VALUE || graph->nodes.items[step->rope].rope.head_size % 2 == 0;
    /* A tile of weight rows must stay inside half a head, and a head inside one part. */
    const pm_gpu_tensor *matrix = pm_matrix_of(graph, step->node);
    const pm_node *rope = &graph->nodes.items[step->rope];
    return rope->rope.turned == rope->rope.head_size && rope->rope.head_size % (2 * PM_BAND_ROWS) == 0 &&
           (!matrix || matrix->part_count == 1);
}

void pm_add_batches(const pm_schedule *s, pm_value value, pm_recipe *recipe, pm_launch *launch) {
    const pm_node *node = pm_node_of(s, value);
    pm_recipe_part(recipe, "batches");
    pm_recipe_flag(recipe, "BATCHED", node->op == PM_OP_MATMUL && node->batches > 1);
    pm_recipe_flag(recipe, "ROUTED", pm_is_routed(node));
    pm_recipe_flag(recipe, "READS_TOKENS", pm_is_routed(node) && node->reads_tokens);
    if (pm_is_routed(node)) {
        launch->slots[PM_SLOT_INDICES] = s->values[node->inputs[2]].own;
        launch->immediates.limit = node->batches;
        launch->immediates.view[0][1] = PM_MOST_EXPERTS;
    }
}

bool pm_uses_matrix_units(const pm_schedule *s, const pm_step *step) {
    const pm_node *node = pm_node_of(s, step->node);
    const pm_gpu_tensor *twin = step->partner != PM_NO_VALUE ? pm_matrix_of(s->graph, step->partner) : NULL;
    bool is_one_row = node->rows.most == node->batches;
    /* For one row, dot products are as fast or faster, except in a gate whose weights have least values. */
    pm_type type = s->values[node->inputs[1]].type;
    if (is_one_row && pm_multiplies_bytes(s, type, 1) && !(twin && pm_block_formats[type].least_sign))
        return false;
    return pm_may_narrow(s, pm_matrix_of(s->graph, step->node)) && pm_may_narrow(s, twin) &&
           (is_one_row ? s->gpu->lanes.results_fit : s->gpu->lanes.operands_fit);
}

static pm_recipe start_recipe(const pm_schedule *s, product *p, const char *part, bool uses_matrices) {
    bool uses_subgroups = uses_matrices || p->shape.rows == 1;
    pm_recipe recipe = pm_recipe_start(part, p->shape.columns, uses_subgroups ? s->gpu->info->subgroup_size : 0);
    pm_recipe_part(&recipe, "product");
    pm_recipe_format(&recipe, p->shape.type, p->shape.columns, p->twin, uses_matrices && p->shape.rows == 1);
    pm_add_batches(s, p->step->node, &recipe, &p->launch);
    pm_add_epilogue(s, p->epilogue, p->shape.parts > 1 ? &(pm_value_places){PM_TYPE_F32} : &s->values[p->stored],
                    &recipe, &p->launch);
    if (uses_matrices) {
        pm_recipe_lanes(&recipe, &s->gpu->lanes);
        pm_recipe_part(&recipe, "weight_tiles");
    } else {
        pm_add_plain_format(s->gpu, p->shape.type, &recipe);
    }
    return recipe;
}

static pumice_status launch_parts(pm_schedule *s, product *p, pm_recipe *recipe, int axis, uint32_t places,
                                  pumice_error *err) {
    if (p->matrix)
        return pm_schedule_parts(s, recipe, &p->launch, p->matrix, p->twin, axis, p->twin ? places / 2 : places, err);
    p->launch.immediates.count = p->shape.places;
    p->launch.groups[axis] = PM_DIVIDE_UP(p->shape.places, places);
    return pm_schedule_launch(s, recipe, &p->launch, err);
}

/* For kernels that take along less than the step has: runs its norm and its gather, unless another product has. */
static pumice_status lower_operand(pm_schedule *s, const pm_step *step, pumice_error *err) {
    if (step->norm != PM_NO_VALUE && s->values[step->norm].own.region == PM_REGION_NONE) {
        PM_TRY(pm_schedule_value(s, step->norm, err));
        pm_step alone = pm_bare_step(PM_STEP_NORM, step->norm, pm_node_of(s, step->norm)->inputs[0]);
        alone.norm = step->norm;
        PM_TRY(pm_lower_norm(s, &alone, err));
    }
    if (step->gather != PM_NO_VALUE && s->values[step->gather].own.region == PM_REGION_NONE) {
        PM_TRY(pm_schedule_value(s, step->gather, err));
        PM_TRY(pm_lower_gather(s, step->gather, err));
    }
    return PUMICE_OK;
}

/* With no gather after it. */
static bool has_rms_norm(const pm_schedule *s, const pm_step *step) {
    return pm_node_of(s, step->node)->inputs[0] == step->norm && pm_node_of(s, step->norm)->op == PM_OP_RMS_NORM;
}

/* Products of one input seldom have a barrier between them, so they share the device. Counting more than one batch of
 * each gains nothing. */
static uint32_t outputs_from(const pm_graph *graph, pm_value operand) {
    uint64_t outputs = 0;
    for (const pm_node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count; node++)
        outputs += node->op == PM_OP_MATMUL && node->inputs[0] == operand ? node->columns : 0;
    return (uint32_t)PM_MIN(outputs, INT32_MAX);
}

static pumice_status lower_matvec(pm_schedule *s, product *p, bool uses_matrices, pumice_error *err) {
    pm_value operand = pm_node_of(s, p->step->node)->inputs[0];
    bool takes_norm = has_rms_norm(s, p->step);
    if (!takes_norm)
        PM_TRY(lower_operand(s, p->step, err));
    p->shape.abreast = s->options.abreast ? s->options.abreast : outputs_from(s->graph, operand);
    s->values[p->step->node].abreast = p->shape.abreast;
    pm_matvec_tiling tiling =
        uses_matrices ? pm_choose_matrix_matvec(s->gpu, &p->shape) : pm_choose_plain_matvec(s->gpu, &p->shape);
    pm_recipe recipe = start_recipe(s, p, uses_matrices ? "matvec_matrix" : "matvec_plain", uses_matrices);
    pm_recipe_part(&recipe, "matvec");
    if (!uses_matrices)
        pm_add_plain_matvec(s, p->shape.type, &recipe);
    pm_add_norm(s, takes_norm ? operand : PM_NO_VALUE, &recipe, &p->launch);
    pm_recipe_number(&recipe, "TILES", tiling.tiles);
    pm_recipe_number(&recipe, "SPLIT", tiling.split);
    pm_recipe_number(&recipe, "AHEAD", tiling.ahead);
    p->launch.slots[PM_SLOT_INPUT] = s->values[takes_norm ? p->step->input : operand].own;
    p->launch.work *= MATVEC_COST;
    return launch_parts(s, p, &recipe, 0, tiling.tiles * (uses_matrices ? s->gpu->lanes.tile : PM_BAND_ROWS), err);
}

static pumice_status lower_plain_gemm(pm_schedule *s, product *p, pumice_error *err) {
    pm_value operand = pm_node_of(s, p->step->node)->inputs[0];
    bool in_bytes = pm_multiplies_bytes(s, p->shape.type, p->shape.rows);
    bool takes_norm = in_bytes && has_rms_norm(s, p->step);
    if (!takes_norm)
        PM_TRY(lower_operand(s, p->step, err));
    if (in_bytes)
        PM_TRY(pm_lower_bytes(s, p->step->node, takes_norm ? p->step->input : operand,
                              takes_norm ? operand : PM_NO_VALUE, err));
    pm_plain_gemm_tiling tiling = pm_choose_plain_gemm(s->gpu, &p->shape, in_bytes, s->options.tiling);
    pm_recipe recipe = start_recipe(s, p, "gemm_plain", false);
    pm_add_plain_gemm(tiling, in_bytes, &recipe);
    p->launch.slots[PM_SLOT_INPUT] = in_bytes ? s->values[operand].narrowed : s->values[operand].own;
    p->launch.groups[0] = PM_DIVIDE_UP(p->shape.rows, tiling.down * tiling.rows);
    p->launch.work *= PLAIN_COST;
    return launch_parts(s, p, &recipe, 1, tiling.across * PM_TEAM_PLACES, err);
}

static pumice_status launch_matrix_gemm(pm_schedule *s, product *p, pumice_error *err) {
    const pm_value_places *operand = &s->values[pm_node_of(s, p->step->node)->inputs[0]];
    if (p->taker != PM_NO_VALUE)
        PM_TRY(pm_narrow_result(s, p->step, p->taker, &p->launch, err));
    pm_recipe recipe = start_recipe(s, p, "gemm_matrix", true);
    pm_recipe_part(&recipe, operand->narrowing.lane_octets == 1 ? "chunks_of_octets" : "chunks_of_units");
    pm_recipe_part(&recipe, "gemm_results");
    pm_recipe_flag(&recipe, "NARROWS", p->taker != PM_NO_VALUE);
    pm_recipe_flag(&recipe, "POOLS", p->stored != p->step->result);
    pm_recipe_flag(&recipe, "PARTED", p->shape.parts > 1);
    uint32_t row_axis = pm_gemm_row_axis(&p->shape);
    p->launch.immediates.view[0][0] = row_axis;
    if (p->shape.parts > 1)
        p->launch.immediates.view[0][1] = p->shape.parts;
    pm_gemm_tiling tiling;
    pumice_status status = pm_tuner_choose(s, &recipe, &p->shape, &p->launch, &tiling, err);
    if (status != PUMICE_OK) {
        pm_recipe_free(&recipe);
        return status;
    }
    const pm_lanes *lanes = &s->gpu->lanes;
    pm_recipe_gemm_tiling(&recipe, lanes, tiling);
    p->launch.slots[PM_SLOT_INPUT] = operand->narrowed;
    p->launch.slots[PM_SLOT_SIDE] = operand->row_scales;
    pm_gemm_grid(lanes, &p->shape, tiling, p->launch.groups);
    return launch_parts(s, p, &recipe, row_axis == 0, pm_gemm_places(lanes, tiling), err);
}

static uint32_t choose_parts(const pm_schedule *s, const product *p) {
    const pm_product_shape *shape = &p->shape;
    if (shape->batches > 1 || shape->routed || shape->gated || p->taker != PM_NO_VALUE ||
        p->stored != p->step->result || (p->matrix && p->matrix->part_count > 1))
        return 1;
    return s->options.parts ? s->options.parts : pm_gemm_parts(s->gpu, shape);
}

static pumice_status lower_matrix_gemm(pm_schedule *s, product *p, pumice_error *err) {
    PM_TRY(pm_lower_narrowing(s, p->step, err));
    pm_value_places *sums = &s->values[p->step->node];
    sums->part_count = p->shape.parts = choose_parts(s, p);
    if (p->shape.parts == 1)
        return launch_matrix_gemm(s, p, err);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, pm_gemm_result_bytes(&p->shape), &sums->parts, err));
    pm_step bare = pm_bare_step(PM_STEP_PRODUCT, p->step->node, p->step->input);
    product parted = *p;
    parted.epilogue = &bare;
    parted.shape.paired = false;
    parted.launch.slots[PM_SLOT_OUTPUT] = sums->parts;
    PM_TRY(launch_matrix_gemm(s, &parted, err));
    return pm_lower_join(s, p->step, err);
}

/* Weights that are values are laid out in bands on each run. */
static pumice_status pack_weights(pm_schedule *s, product *p, pm_value weights, pumice_error *err) {
    const pm_product_shape *shape = &p->shape;
    pm_place *packed = &p->launch.slots[PM_SLOT_FIRST];
    uint64_t bands = (uint64_t)shape->batches * PM_DIVIDE_UP(shape->places, PM_BAND_ROWS);
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, bands * pm_band_bytes(PM_TYPE_F32, shape->columns), packed, err));
    pm_launch launch = {.groups[2] = shape->batches,
                        .slots = {[PM_SLOT_INPUT] = s->values[weights].own, [PM_SLOT_OUTPUT] = *packed},
                        .immediates = {.pitch = pm_quads(shape->columns) * 16, .count = shape->places}};
    pm_repack_grid(shape->places, shape->columns, launch.groups);
    pm_recipe recipe = pm_recipe_repack(PM_TYPE_F32, shape->columns, false);
    return pm_schedule_launch(s, &recipe, &launch, err);
}

pumice_status pm_lower_product(pm_schedule *s, const pm_step *step, pumice_error *err) {
    const pm_node *node = pm_node_of(s, step->node);
    product p = {step, pm_matrix_of(s->graph, step->node), .epilogue = step, .taker = pm_find_taker(s, step)};
    pm_value pool = pm_find_pool(s, step);
    p.stored = pool != PM_NO_VALUE ? pool : step->result;
    if (pool != PM_NO_VALUE && pm_is_only_read_as_f16(s, pool))
        s->values[pool].type = PM_TYPE_F16;
    if (p.taker == PM_NO_VALUE)
        PM_TRY(pm_schedule_value(s, p.stored, err));
    p.launch = pm_launch_for(s, step->result);
    p.launch.slots[PM_SLOT_OUTPUT] = s->values[p.stored].own;
    if (step->partner != PM_NO_VALUE)
        p.twin = pm_matrix_of(s->graph, step->partner);
    pm_launch_in_batches(&p.launch, node->batches);
    p.shape = (pm_product_shape){.type = s->values[node->inputs[1]].type,
                                 .batches = node->batches,
                                 .rows = p.launch.immediates.most_rows,
                                 .columns = pm_node_of(s, step->input)->columns,
                                 .places = (p.matrix ? p.matrix->part_rows : node->columns) * (p.twin ? 2 : 1),
                                 .paired = p.twin || pairs_halves(s->graph, step),
                                 .gated = p.twin,
                                 .routed = pm_is_routed(node)};
    p.launch.work = (uint64_t)node->rows.most * node->columns * p.shape.columns * (p.twin ? 2 : 1);
    if (!p.matrix)
        PM_TRY(pack_weights(s, &p, node->inputs[1], err));

    bool uses_matrices = pm_uses_matrix_units(s, step);
    if (p.shape.rows == 1)
        return lower_matvec(s, &p, uses_matrices, err);
    return uses_matrices ? lower_matrix_gemm(s, &p, err) : lower_plain_gemm(s, &p, err);
}
