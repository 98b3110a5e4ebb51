/* What the files that build graphs share. Every shape is checked there, once, so that back ends can trust it. */
#pragma once

#include "tensor/graph.h"

/* What an input may be, as bits. */
enum { PM_ROLE_VALUES = 1, PM_ROLE_INDICES = 2, PM_ROLE_MATRIX = 4, PM_ROLE_CACHE = 8, PM_ROLE_OPTIONAL = 16 };

typedef struct pm_operand {
    pm_value value;
    unsigned roles;
} pm_operand;

/* Fails the graph, and evaluates to 0. */
#define PM_REFUSE(graph, ...) (pm_error_set(&(graph)->error, PUMICE_ERR_ARGUMENT, __VA_ARGS__), 0)

/* Starts `node` with these inputs. False if the graph has failed, now or earlier. */
bool pm_take_inputs(pm_graph *graph, const char *op_name, const pm_operand *operands, uint32_t count, pm_node *node);
#define PM_TAKE_INPUTS(graph, op_name, node, ...) \
    pm_take_inputs(graph, op_name, (pm_operand[]){__VA_ARGS__}, (uint32_t)PM_COUNT(((pm_operand[]){__VA_ARGS__})), node)

pm_value pm_append_node(pm_graph *graph, pm_node node, pm_rows rows, uint32_t columns);

static inline const pm_node *pm_node_at(const pm_graph *graph, pm_value value) {
    return &graph->nodes.items[value];
}

static inline bool pm_has_shape(const pm_node *node, uint64_t rows, uint64_t columns) {
    return node->rows.extent == 0 && node->rows.most == rows && node->columns == columns;
}

static inline bool pm_same_rows(const pm_node *a, const pm_node *b) {
    return a->rows.most == b->rows.most && a->rows.extent == b->rows.extent;
}

static inline bool pm_falls_into(const pm_node *node, uint32_t batches) {
    return node->rows.extent == 0 && batches > 0 && node->rows.most % batches == 0;
}
