#include "tensor/experts.h"

#include "tensor/builder.h"

enum { LEAST_GROUP_ROWS = 16, MOST_GROUP_ROWS = 128, MOST_PAIRS = 1 << 22 };

/* Sorting pays once tokens share experts. A group then holds what an expert gets on average. */
static pm_routing plan_groups(uint32_t most_tokens, uint32_t experts, uint32_t chosen) {
    uint32_t pairs = most_tokens * chosen;
    if (pairs <= experts)
        return (pm_routing){pairs, 1, pairs, chosen};
    uint32_t rows = LEAST_GROUP_ROWS;
    while (rows < MOST_GROUP_ROWS && rows * experts < pairs)
        rows *= 2;
    uint32_t groups = PM_MIN((pairs + experts * (rows - 1)) / rows, experts * PM_DIVIDE_UP(most_tokens, rows));
    return (pm_routing){groups, rows, pairs, chosen};
}

uint64_t pm_experts_rows(uint32_t most_tokens, uint32_t experts, uint32_t chosen) {
    pm_routing routing = plan_groups(most_tokens, experts, chosen);
    return (uint64_t)routing.groups * routing.group_rows;
}

static bool is_stack(const pm_tensor *tensor, uint32_t stacked, uint32_t rows, uint32_t columns) {
    return tensor->stacked == stacked && tensor->rows == rows && tensor->columns == columns;
}

static bool suit_each_other(pm_graph *graph, const pm_node *x, const pm_node *scores, const pm_node *residual,
                            const pm_experts *experts) {
    uint32_t count = scores->columns;
    uint32_t hidden = experts->gate->rows;
    if (count > PM_MOST_EXPERTS || experts->chosen == 0 || experts->chosen > count ||
        (uint64_t)x->rows.most * experts->chosen > MOST_PAIRS)
        return PM_REFUSE(graph, "experts: %u tokens cannot choose %u of %u each", x->rows.most, experts->chosen, count);
    if (!pm_same_rows(x, scores) || !pm_same_rows(x, residual) || !is_stack(experts->gate, count, hidden, x->columns) ||
        !is_stack(experts->up, count, hidden, x->columns) || !is_stack(experts->down, count, residual->columns, hidden))
        return PM_REFUSE(graph, "experts: the weights are not %u stacked matrices each, from %u to %u to %u columns",
                         count, x->columns, hidden, residual->columns);
    return true;
}

static pm_value project(pm_graph *graph, pm_value x, pm_tensor *stack, pm_value table, bool reads_tokens) {
    pm_value weights = pm_graph_tensor(graph, stack);
    if (graph->error.status != PUMICE_OK)
        return 0;
    pm_routing routing = pm_node_at(graph, table)->routing;
    pm_node node = {PM_OP_MATMUL, .inputs = {x, weights, table}, .input_count = 3, .batches = routing.groups,
                    .reads_tokens = reads_tokens};
    return pm_append_node(graph, node, (pm_rows){routing.groups * routing.group_rows}, stack->rows);
}

pm_value pm_graph_experts(pm_graph *graph, pm_value x, pm_value scores, pm_value residual, const pm_experts *experts) {
    if (!PM_TAKE_INPUTS(graph, "experts", &(pm_node){0}, {x, PM_ROLE_VALUES}, {scores, PM_ROLE_VALUES},
                        {residual, PM_ROLE_VALUES}) ||
        !suit_each_other(graph, pm_node_at(graph, x), pm_node_at(graph, scores), pm_node_at(graph, residual), experts))
        return 0;
    pm_rows tokens = pm_node_at(graph, x)->rows;
    pm_routing routing = plan_groups(tokens.most, experts->gate->stacked, experts->chosen);
    routing.normalised = experts->normalised;
    pm_node route = {PM_OP_ROUTE, .inputs = {scores}, .input_count = 1, .routing = routing};
    pm_value table = pm_append_node(graph, route, (pm_rows){1}, pm_routing_shares(&routing) + routing.pairs);

    pm_value gate = pm_graph_unary(graph, experts->activation, project(graph, x, experts->gate, table, true));
    pm_value gated = pm_graph_binary(graph, PM_BINARY_MULTIPLY, gate, project(graph, x, experts->up, table, true));
    pm_value results = project(graph, gated, experts->down, table, false);
    pm_node mix = {PM_OP_MIX, .inputs = {results, table, residual}, .input_count = 3, .routing = routing};
    return pm_append_node(graph, mix, tokens, experts->down->rows);
}
