/* Lowers products: one row or many, on the matrix units or without them. */
#include "backend/gpu/formats.h"
#include "backend/gpu/schedule.h"
#include "backend/gpu/tiling.h"

/* Without the matrix units, or with nothing to share a weight between, a multiply-add takes about this much longer. */
enum { PLAIN_COST = 16, MATVEC_COST = 32 };
enum { PLAIN_GEMM_SIDE = 64 };

typedef struct product {
    const pm_step *step;
    const pm_gpu_tensor *matrix, *twin;
    pm_product_shape shape;
    pm_launch launch;
} product;

static bool pairs_halves(const pm_graph *graph, const pm_step *step) {
    return step->rope != PM_NO_VALUE && graph->nodes.items[step->rope].rope.pairing == PM_PAIR_HALVES;
}

bool pm_product_can_fuse(const pm_graph *graph, const pm_step *step) {
    if (step->kind != PM_STEP_PRODUCT || !pairs_halves(graph, step))
        return true;
    /* A tile of weight rows must stay inside half a head, and a head inside one part. */
    const pm_gpu_tensor *matrix = pm_gpu_tensor_of(graph, graph->nodes.items[step->node].inputs[1]);
    return graph->nodes.items[step->rope].rope.head_size % (2 * PM_BAND_ROWS) == 0 && matrix->part_count == 1;
}

static pm_recipe start_recipe(const pm_schedule *s, product *p, const char *part, bool uses_matrices) {
    pm_recipe recipe = pm_recipe_start(part, p->shape.columns, uses_matrices ? s->gpu->info->subgroup_size : 0);
    pm_recipe_part(&recipe, "product");
    pm_recipe_format(&recipe, p->shape.type, p->shape.columns);
    pm_add_epilogue(s, p->step, &recipe, &p->launch);
    if (uses_matrices) {
        pm_recipe_lanes(&recipe, &s->gpu->lanes);
        pm_recipe_part(&recipe, "weight_tiles");
    } else {
        pm_recipe_number(&recipe, "TILE", PM_BAND_ROWS);
    }
    return recipe;
}

static pumice_status launch_parts(pm_schedule *s, product *p, pm_recipe *recipe, int axis, uint32_t places,
                                  pumice_error *err) {
    return pm_schedule_parts(s, recipe, &p->launch, p->matrix, p->twin, axis, p->twin ? places / 2 : places, err);
}

static pumice_status lower_matvec(pm_schedule *s, product *p, bool uses_matrices, pumice_error *err) {
    pm_matvec_tiling tiling =
        uses_matrices ? pm_choose_matrix_matvec(s->gpu, &p->shape) : pm_choose_plain_matvec(s->gpu, &p->shape);
    pm_recipe recipe = start_recipe(s, p, uses_matrices ? "matvec_matrix" : "matvec_plain", uses_matrices);
    pm_recipe_part(&recipe, "matvec");
    pm_add_norm(s, p->step->norm, &recipe, &p->launch);
    pm_recipe_number(&recipe, "TILES", tiling.tiles);
    pm_recipe_number(&recipe, "SPLIT", tiling.split);
    pm_recipe_number(&recipe, "AHEAD", tiling.ahead);
    p->launch.slots[PM_SLOT_INPUT] = s->values[p->step->input].own;
    p->launch.work *= MATVEC_COST;
    return launch_parts(s, p, &recipe, 0, tiling.tiles * (uses_matrices ? s->gpu->lanes.tile : PM_BAND_ROWS), err);
}

static pumice_status lower_plain_gemm(pm_schedule *s, product *p, pumice_error *err) {
    pm_value operand = pm_node_of(s, p->step->node)->inputs[0];
    if (s->values[operand].own.region == PM_REGION_NONE) {
        PM_TRY(pm_schedule_value(s, operand, err));
        PM_TRY(pm_lower_norm(s, operand, err));
    }
    pm_recipe recipe = start_recipe(s, p, "gemm_plain", false);
    p->launch.slots[PM_SLOT_INPUT] = s->values[operand].own;
    p->launch.groups[0] = PM_DIVIDE_UP(p->shape.rows, PLAIN_GEMM_SIDE);
    p->launch.work *= PLAIN_COST;
    return launch_parts(s, p, &recipe, 1, PLAIN_GEMM_SIDE, err);
}

static pumice_status lower_matrix_gemm(pm_schedule *s, product *p, pumice_error *err) {
    const pm_value_places *operand = &s->values[pm_node_of(s, p->step->node)->inputs[0]];
    if (operand->narrowed.region == PM_REGION_NONE)
        PM_TRY(pm_lower_narrowing(s, p->step, err));
    pm_gemm_tiling tiling = pm_choose_gemm(s->gpu, &p->shape, s->options.tiling);
    pm_recipe recipe = start_recipe(s, p, "gemm_matrix", true);
    pm_recipe_number(&recipe, "ROW_TILES", tiling.row_tiles);
    pm_recipe_number(&recipe, "TILES", tiling.tiles);
    pm_recipe_number(&recipe, "ACROSS", tiling.across);
    pm_recipe_number(&recipe, "SPLIT", tiling.split);
    uint32_t tile = s->gpu->lanes.tile;
    uint32_t places = tiling.across * tiling.tiles * tile;
    pm_string_printf(&recipe.name, " %ux%u/%u", tiling.row_tiles * tile, places, tiling.split);
    p->launch.slots[PM_SLOT_INPUT] = operand->narrowed;
    p->launch.slots[PM_SLOT_SIDE] = operand->row_scales;
    p->launch.groups[0] = PM_DIVIDE_UP(p->shape.rows, tiling.row_tiles * tile);
    return launch_parts(s, p, &recipe, 1, places, err);
}

pumice_status pm_lower_product(pm_schedule *s, const pm_step *step, pumice_error *err) {
    const pm_node *node = pm_node_of(s, step->node);
    product p = {step, pm_gpu_tensor_of(s->graph, node->inputs[1]), .launch = pm_launch_for(s, step->result)};
    if (step->factor != PM_NO_VALUE)
        p.twin = pm_gpu_tensor_of(s->graph, pm_node_of(s, step->factor)->inputs[1]);
    p.shape = (pm_product_shape){p.matrix->base.type, node->rows.most, p.matrix->base.columns,
                                 p.matrix->part_rows * (p.twin ? 2 : 1), p.twin || pairs_halves(s->graph, step)};
    p.launch.work = (uint64_t)p.shape.rows * p.shape.columns * p.shape.places * p.matrix->part_count;

    const pm_lanes *lanes = &s->gpu->lanes;
    bool narrows =
        s->options.precision == PUMICE_PRECISION_DEFAULT && p.matrix->suits_f16 && (!p.twin || p.twin->suits_f16);
    if (p.shape.rows == 1)
        return lower_matvec(s, &p, narrows && lanes->results_fit, err);
    return narrows && lanes->operands_fit ? lower_matrix_gemm(s, &p, err) : lower_plain_gemm(s, &p, err);
}
