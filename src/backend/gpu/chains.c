#include "backend/gpu/chains.h"

#include <math.h>

/* A larger bias that an activation then cuts off would cost the other results their precision. */
enum { LARGEST_BIAS = 64 };

static bool is_simple_gemm(const pm_schedule *s, const pm_step *step) {
    const pm_node *node = pm_node_of(s, step->node);
    return pm_matrix_of(s->graph, step->node) && pm_uses_matrix_units(s, step) && node->rows.most > 1 &&
           node->batches == 1 && !pm_is_routed(node);
}

static float largest_bias(const pm_schedule *s, const pm_step *step) {
    if (step->bias == PM_NO_VALUE)
        return 0;
    const pm_gpu_tensor *bias = pm_gpu_tensor_of(s->graph, step->bias);
    return bias ? bias->largest : INFINITY;
}

static bool never_grows(pm_unary unary) {
    return unary == PM_UNARY_RELU || unary == PM_UNARY_SILU || unary == PM_UNARY_GELU || unary == PM_UNARY_GELU_TANH;
}

/* Than a bias and an activation. */
static bool has_other_parts(const pm_step *step) {
    return step->scale != PM_NO_VALUE || step->partner != PM_NO_VALUE || step->residual != PM_NO_VALUE ||
           step->rope != PM_NO_VALUE || step->cache_write != PM_NO_VALUE;
}

/* A bound that rests on another would be too loose. */
static bool has_close_bound(const pm_schedule *s, const pm_step *step) {
    return !has_other_parts(step) && !s->values[pm_node_of(s, step->node)->inputs[0]].has_loose_scales &&
           largest_bias(s, step) <= LARGEST_BIAS &&
           (step->activation == PM_NO_VALUE || never_grows(pm_node_of(s, step->activation)->unary));
}

pm_value pm_find_only_product(const pm_schedule *s, const pm_step *step) {
    if (s->options.unfused || !step->has_one_reader)
        return PM_NO_VALUE;
    const pm_step *end = s->steps.items + s->steps.count;
    for (const pm_step *next = step + 1; next < end && next->result <= s->aliases[step->result].last_use; next++) {
        if (next->kind != PM_STEP_PRODUCT || pm_node_of(s, next->node)->inputs[0] != step->result ||
            !is_simple_gemm(s, next))
            continue;
        uint32_t padding = 8 * pm_narrowing_for(s, next->node).lane_octets * pm_lanes_shares(&s->gpu->lanes);
        return pm_node_of(s, step->result)->columns % padding == 0 ? next->node : PM_NO_VALUE;
    }
    return PM_NO_VALUE;
}

pm_value pm_find_taker(const pm_schedule *s, const pm_step *step) {
    pm_value taker = is_simple_gemm(s, step) && has_close_bound(s, step) ? pm_find_only_product(s, step) : PM_NO_VALUE;
    return taker != PM_NO_VALUE && pm_narrowing_for(s, taker).lane_octets == 1 ? taker : PM_NO_VALUE;
}

pumice_status pm_narrow_result(pm_schedule *s, const pm_step *step, pm_value taker, pm_launch *launch,
                               pumice_error *err) {
    const pm_gpu_tensor *matrix = pm_matrix_of(s->graph, step->node);
    pm_value_places *result = &s->values[step->result];
    PM_TRY(pm_schedule_narrowed(s, taker, err));
    result->has_loose_scales = true;
    launch->slots[PM_SLOT_OUTPUT] = result->narrowed;
    launch->slots[PM_SLOT_EXTRA] = result->row_scales;
    launch->immediates.factor = 0x1p15F * (float)matrix->base.columns * matrix->largest;
    launch->immediates.scale = largest_bias(s, step);
    return PUMICE_OK;
}

pm_value pm_find_pool(const pm_schedule *s, const pm_step *step) {
    pm_value reader = s->aliases[step->result].last_use;
    const pm_node *pool = pm_node_of(s, reader);
    if (s->options.unfused || !step->has_one_reader || pool->op != PM_OP_MAX_POOL || pool->inputs[0] != step->result ||
        s->aliases[reader].lies_in)
        return PM_NO_VALUE;
    bool joins_four_rows = pool->image.from.width == 2 && pool->image.from.height == 2 &&
                           pool->image.from.channels > 1 && pool->image.window.size == 2;
    return joins_four_rows && is_simple_gemm(s, step) && !has_other_parts(step) && step->activation == PM_NO_VALUE
               ? reader
               : PM_NO_VALUE;
}
