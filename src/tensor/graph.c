/* Building graphs. Every shape is checked here, once, so that back ends can trust what they get. */
#include "tensor/graph.h"

#include <string.h>

/* What an input must be, as bits. */
typedef enum role { ROLE_VALUES = 1, ROLE_INDICES = 2, ROLE_TENSOR = 4 } role;

typedef struct operand {
    pm_value value;
    unsigned roles;
} operand;

void pm_graph_free(pm_graph *graph) {
    pm_free(graph->nodes.items);
    memset(graph, 0, sizeof *graph);
}

pm_tensor *pm_graph_tensor_of(const pm_graph *graph, pm_value value) {
    const pm_node *node = &graph->nodes.items[value];
    while (node->op == PM_OP_CACHE_WRITE)
        node = &graph->nodes.items[node->inputs[0]];
    return node->op == PM_OP_TENSOR ? node->tensor : NULL;
}

static role role_of(const pm_graph *graph, pm_value value) {
    if (pm_graph_tensor_of(graph, value))
        return ROLE_TENSOR;
    return graph->nodes.items[value].op == PM_OP_INDICES ? ROLE_INDICES : ROLE_VALUES;
}

#define REFUSE(graph, ...) (pm_error_set(&(graph)->error, PUMICE_ERR_ARGUMENT, __VA_ARGS__), 0)

/* Starts `node` with these inputs. False if the graph has failed, now or earlier. */
static bool take_inputs(pm_graph *graph, const char *op_name, const operand *operands, uint32_t count, pm_node *node) {
    if (graph->error.status != PUMICE_OK)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (operands[i].value >= graph->nodes.count || !(role_of(graph, operands[i].value) & operands[i].roles))
            return REFUSE(graph, "%s: input %u is the wrong kind of value", op_name, i + 1);
        node->inputs[i] = operands[i].value;
    }
    node->input_count = count;
    return true;
}
#define TAKE_INPUTS(graph, op_name, node, ...) \
    take_inputs(graph, op_name, (operand[]){__VA_ARGS__}, (uint32_t)PM_COUNT(((operand[]){__VA_ARGS__})), node)

static const pm_node *node_at(const pm_graph *graph, pm_value value) {
    return &graph->nodes.items[value];
}

static bool same_rows(const pm_node *a, const pm_node *b) {
    return a->rows.most == b->rows.most && a->rows.extent == b->rows.extent;
}

static pm_value append(pm_graph *graph, pm_node node, pm_rows rows, uint32_t columns) {
    if (graph->error.status != PUMICE_OK)
        return 0;
    if (rows.most == 0 || columns == 0 || rows.extent >= PM_MAX_EXTENTS)
        return REFUSE(graph, "a value cannot have %u rows (extent %u) and %u columns", rows.most, rows.extent, columns);
    node.rows = rows;
    node.columns = columns;
    if (!PM_PUSH(&graph->nodes, node)) {
        (void)pm_fail_memory(&graph->error);
        return 0;
    }
    return (pm_value)graph->nodes.count - 1;
}

static pm_value append_shaped_like(pm_graph *graph, pm_node node, pm_value model) {
    return append(graph, node, node_at(graph, model)->rows, node_at(graph, model)->columns);
}

pm_value pm_graph_indices(pm_graph *graph, pm_rows rows) {
    return append(graph, (pm_node){.op = PM_OP_INDICES}, rows, 1);
}

pm_value pm_graph_input(pm_graph *graph, pm_rows rows, uint32_t columns) {
    return append(graph, (pm_node){.op = PM_OP_INPUT}, rows, columns);
}

pm_value pm_graph_tensor(pm_graph *graph, pm_tensor *tensor) {
    return append(graph, (pm_node){.op = PM_OP_TENSOR, .tensor = tensor}, (pm_rows){tensor->rows}, tensor->columns);
}

void pm_graph_output(pm_graph *graph, pm_value value) {
    pm_node unused;
    if (TAKE_INPUTS(graph, "output", &unused, {value, ROLE_VALUES}))
        graph->nodes.items[value].is_output = true;
}

pm_value pm_graph_gather(pm_graph *graph, pm_value table, pm_value indices) {
    pm_node node = {.op = PM_OP_GATHER};
    if (!TAKE_INPUTS(graph, "gather", &node, {table, ROLE_VALUES | ROLE_TENSOR}, {indices, ROLE_INDICES}))
        return 0;
    return append(graph, node, node_at(graph, indices)->rows, node_at(graph, table)->columns);
}

pm_value pm_graph_rms_norm(pm_graph *graph, pm_value x, pm_value gain, float epsilon) {
    pm_node node = {.op = PM_OP_RMS_NORM, .epsilon = epsilon};
    if (!TAKE_INPUTS(graph, "rms_norm", &node, {x, ROLE_VALUES}, {gain, ROLE_TENSOR}))
        return 0;
    const pm_tensor *gains = pm_graph_tensor_of(graph, gain);
    uint32_t columns = node_at(graph, x)->columns;
    if (gains->type != PM_TYPE_F32 || gains->rows != 1 || gains->columns != columns)
        return REFUSE(graph, "rms_norm: the gain is %u x %u %s, not 1 x %u f32", gains->rows, gains->columns,
                      pm_type_get_info(gains->type)->name, columns);
    return append_shaped_like(graph, node, x);
}

pm_value pm_graph_matmul(pm_graph *graph, pm_value x, pm_value weights) {
    pm_node node = {.op = PM_OP_MATMUL};
    if (!TAKE_INPUTS(graph, "matmul", &node, {x, ROLE_VALUES}, {weights, ROLE_TENSOR}))
        return 0;
    const pm_node *input = node_at(graph, x);
    const pm_node *matrix = node_at(graph, weights);
    if (input->columns != matrix->columns)
        return REFUSE(graph, "matmul: the weights have %u columns and the input has %u", matrix->columns,
                      input->columns);
    return append(graph, node, input->rows, matrix->rows.most);
}

pm_value pm_graph_unary(pm_graph *graph, pm_unary unary, pm_value x) {
    pm_node node = {.op = PM_OP_UNARY, .unary = unary};
    return TAKE_INPUTS(graph, "unary", &node, {x, ROLE_VALUES}) ? append_shaped_like(graph, node, x) : 0;
}

pm_value pm_graph_binary(pm_graph *graph, pm_binary binary, pm_value a, pm_value b) {
    pm_node node = {.op = PM_OP_BINARY, .binary = binary};
    if (!TAKE_INPUTS(graph, "binary", &node, {a, ROLE_VALUES}, {b, ROLE_VALUES}))
        return 0;
    const pm_node *left = node_at(graph, a);
    const pm_node *right = node_at(graph, b);
    if (!same_rows(left, right) || left->columns != right->columns)
        return REFUSE(graph, "binary: the shapes %u x %u and %u x %u differ", left->rows.most, left->columns,
                      right->rows.most, right->columns);
    return append_shaped_like(graph, node, a);
}

pm_value pm_graph_rope(pm_graph *graph, pm_value x, pm_value turns, pm_pairing pairing) {
    pm_node node = {.op = PM_OP_ROPE, .rope.pairing = pairing};
    if (!TAKE_INPUTS(graph, "rope", &node, {x, ROLE_VALUES}, {turns, ROLE_VALUES}))
        return 0;
    const pm_node *input = node_at(graph, x);
    const pm_node *table = node_at(graph, turns);
    if (!same_rows(input, table) || table->columns % 2 != 0 || input->columns % table->columns != 0)
        return REFUSE(graph, "rope: turns of %u x %u do not suit an input of %u x %u", table->rows.most, table->columns,
                      input->rows.most, input->columns);
    node.rope.head_size = table->columns;
    return append_shaped_like(graph, node, x);
}

static bool is_cache(const pm_tensor *tensor) {
    return tensor->type == PM_TYPE_F32 || tensor->type == PM_TYPE_F16;
}

pm_value pm_graph_cache_write(pm_graph *graph, pm_value cache, pm_value x, pm_value slots) {
    pm_node node = {.op = PM_OP_CACHE_WRITE};
    if (!TAKE_INPUTS(graph, "cache_write", &node, {cache, ROLE_TENSOR}, {x, ROLE_VALUES}, {slots, ROLE_INDICES}))
        return 0;
    const pm_tensor *target = pm_graph_tensor_of(graph, cache);
    const pm_node *input = node_at(graph, x);
    if (!is_cache(target) || target->columns != input->columns || !same_rows(input, node_at(graph, slots)))
        return REFUSE(graph, "cache_write: %u x %u values and %u slots do not suit a %s cache of %u columns",
                      input->rows.most, input->columns, node_at(graph, slots)->rows.most,
                      pm_type_get_info(target->type)->name, target->columns);
    return append_shaped_like(graph, node, cache);
}

pm_value pm_graph_attention(pm_graph *graph, pm_value queries, pm_value keys, pm_value values, pm_value positions,
                            pm_value pages, uint32_t head_size, float scale) {
    pm_node node = {.op = PM_OP_ATTENTION, .attention = {head_size, scale}};
    if (!TAKE_INPUTS(graph, "attention", &node, {queries, ROLE_VALUES}, {keys, ROLE_TENSOR}, {values, ROLE_TENSOR},
                     {positions, ROLE_INDICES}, {pages, ROLE_INDICES}))
        return 0;
    const pm_node *input = node_at(graph, queries);
    const pm_tensor *key_cache = pm_graph_tensor_of(graph, keys);
    const pm_tensor *value_cache = pm_graph_tensor_of(graph, values);
    if (!is_cache(key_cache) || key_cache->type != value_cache->type || key_cache->rows != value_cache->rows ||
        key_cache->columns != value_cache->columns)
        return REFUSE(graph, "attention: the key and value caches must both be f32 or f16, and have one shape");
    if (head_size == 0 || key_cache->columns % head_size != 0 || input->columns % key_cache->columns != 0)
        return REFUSE(graph, "attention: %u query columns and %u key columns do not divide into heads of %u",
                      input->columns, key_cache->columns, head_size);
    if (!same_rows(input, node_at(graph, positions)))
        return REFUSE(graph, "attention: %u queries have %u positions", input->rows.most,
                      node_at(graph, positions)->rows.most);
    return append_shaped_like(graph, node, queries);
}
