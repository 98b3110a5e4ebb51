/* Builds graphs, but for the image, attention and expert ops. */
#include "tensor/builder.h"

#include <inttypes.h>
#include <string.h>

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

bool pm_node_runs(const pm_node *node) {
    return node->op != PM_OP_INDICES && node->op != PM_OP_INPUT && node->op != PM_OP_TENSOR;
}

bool pm_is_routed(const pm_node *node) {
    return node->op == PM_OP_MATMUL && node->input_count > 2;
}

static unsigned roles_of(const pm_graph *graph, pm_value value) {
    const pm_tensor *tensor = pm_graph_tensor_of(graph, value);
    pm_op op = graph->nodes.items[value].op;
    if (tensor && tensor->layout == PM_LAYOUT_MATRIX)
        return tensor->stacked ? 0 : PM_ROLE_MATRIX;
    if (tensor)
        return PM_ROLE_CACHE | (op == PM_OP_TENSOR && tensor->type == PM_TYPE_F32 ? PM_ROLE_VALUES : 0);
    if (op == PM_OP_STORE || op == PM_OP_CALLBACK)
        return 0;
    return op == PM_OP_INDICES || op == PM_OP_LOAD_INDICES ? PM_ROLE_INDICES : PM_ROLE_VALUES;
}

bool pm_take_inputs(pm_graph *graph, const char *op_name, const pm_operand *operands, uint32_t count, pm_node *node) {
    if (graph->error.status != PUMICE_OK)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        pm_value value = operands[i].value;
        if (value == PM_NO_VALUE && (operands[i].roles & PM_ROLE_OPTIONAL))
            continue;
        if (value >= graph->nodes.count || !(roles_of(graph, value) & operands[i].roles) || node->input_count != i)
            return PM_REFUSE(graph, "%s: input %u is the wrong kind of value", op_name, i + 1);
        node->inputs[node->input_count++] = value;
    }
    return true;
}

bool pm_same_shape(const pm_node *a, const pm_node *b) {
    return pm_same_rows(a, b) && a->columns == b->columns;
}

static uint64_t count_of(const pm_node *node) {
    return (uint64_t)node->rows.most * node->columns;
}

pm_value pm_append_node(pm_graph *graph, pm_node node, pm_rows rows, uint32_t columns) {
    if (graph->error.status != PUMICE_OK)
        return 0;
    bool is_too_large =
        node.op != PM_OP_TENSOR && node.op != PM_OP_CACHE_WRITE && (uint64_t)rows.most * columns > UINT32_MAX;
    if (rows.most == 0 || columns == 0 || rows.extent >= PM_MAX_EXTENTS || is_too_large)
        return PM_REFUSE(graph, "a value cannot have %u rows (extent %u) and %u columns", rows.most, rows.extent,
                         columns);
    node.rows = rows;
    node.columns = columns;
    if (!PM_PUSH(&graph->nodes, node)) {
        (void)pm_fail_memory(&graph->error);
        return 0;
    }
    return (pm_value)graph->nodes.count - 1;
}

static pm_value append_shaped_like(pm_graph *graph, pm_node node, pm_value model) {
    return pm_append_node(graph, node, pm_node_at(graph, model)->rows, pm_node_at(graph, model)->columns);
}

pm_value pm_graph_indices(pm_graph *graph, pm_rows rows) {
    return pm_append_node(graph, (pm_node){.op = PM_OP_INDICES}, rows, 1);
}

pm_value pm_graph_input(pm_graph *graph, pm_rows rows, uint32_t columns) {
    return pm_append_node(graph, (pm_node){.op = PM_OP_INPUT}, rows, columns);
}

pm_value pm_graph_tensor(pm_graph *graph, pm_tensor *tensor) {
    return pm_append_node(graph, (pm_node){.op = PM_OP_TENSOR, .tensor = tensor}, (pm_rows){tensor->rows},
                          tensor->columns);
}

void pm_graph_output(pm_graph *graph, pm_value value) {
    if (PM_TAKE_INPUTS(graph, "output", &(pm_node){0}, {value, PM_ROLE_VALUES}))
        graph->nodes.items[value].is_output = true;
}

/* Checks the node's view against the elements that it lies over. */
static pm_value append_view(pm_graph *graph, const char *op_name, pm_node node, uint64_t elements) {
    const pm_view *view = &node.view;
    if (graph->error.status != PUMICE_OK)
        return 0;
    if (view->rank == 0 || view->rank > PM_MAX_RANK || pm_view_count(view) == 0 || pm_view_count(view) > UINT32_MAX)
        return PM_REFUSE(graph, "%s: a view needs 1 to %d dimensions and 1 to 2^32 - 1 elements", op_name, PM_MAX_RANK);
    if (pm_view_end(view) > elements)
        return PM_REFUSE(graph, "%s: the view reaches element %" PRIu64 " of %" PRIu64, op_name, pm_view_end(view) - 1,
                         elements);
    uint32_t columns = node.op == PM_OP_LOAD_INDICES ? 1 : view->shape[view->rank - 1];
    return pm_append_node(graph, node, (pm_rows){(uint32_t)(pm_view_count(view) / columns)}, columns);
}

pm_value pm_graph_load(pm_graph *graph, pm_storage storage, const pm_view *view) {
    return append_view(graph, "load", (pm_node){PM_OP_LOAD, .view = *view, .storage = storage}, storage.count);
}

pm_value pm_graph_load_indices(pm_graph *graph, pm_storage storage, const pm_view *view) {
    return append_view(graph, "load", (pm_node){PM_OP_LOAD_INDICES, .view = *view, .storage = storage}, storage.count);
}

void pm_graph_store(pm_graph *graph, pm_value x, pm_storage storage, const pm_view *view) {
    pm_node node = {PM_OP_STORE, .view = *view, .storage = storage};
    if (!PM_TAKE_INPUTS(graph, "store", &node, {x, PM_ROLE_VALUES}))
        return;
    append_view(graph, "store", node, storage.count);
    if (graph->error.status != PUMICE_OK)
        return;
    if (!pm_falls_into(pm_node_at(graph, x), 1) || count_of(pm_node_at(graph, x)) != pm_view_count(view))
        (void)PM_REFUSE(graph, "store: %" PRIu64 " values do not fill a view of %" PRIu64,
                        count_of(pm_node_at(graph, x)), pm_view_count(view));
    else if (!pm_view_is_writable(view))
        (void)PM_REFUSE(graph, "store: the view's strides let its elements overlap");
}

void pm_graph_callback(pm_graph *graph, pm_callback callback) {
    pm_append_node(graph, (pm_node){PM_OP_CALLBACK, .callback = callback}, (pm_rows){1}, 1);
}

pm_value pm_graph_view(pm_graph *graph, pm_value x, const pm_view *view) {
    pm_node node = {PM_OP_VIEW, .view = *view};
    if (!PM_TAKE_INPUTS(graph, "view", &node, {x, PM_ROLE_VALUES}))
        return 0;
    if (!pm_falls_into(pm_node_at(graph, x), 1))
        return PM_REFUSE(graph, "view: the input's number of rows is not fixed");
    return append_view(graph, "view", node, count_of(pm_node_at(graph, x)));
}

pm_value pm_graph_concatenate(pm_graph *graph, pm_value a, pm_value b) {
    pm_node node = {.op = PM_OP_CONCATENATE};
    if (!PM_TAKE_INPUTS(graph, "concatenate", &node, {a, PM_ROLE_VALUES}, {b, PM_ROLE_VALUES}))
        return 0;
    const pm_node *left = pm_node_at(graph, a);
    const pm_node *right = pm_node_at(graph, b);
    if (!pm_falls_into(left, 1) || !pm_same_rows(left, right) || left->columns > UINT32_MAX - right->columns)
        return PM_REFUSE(graph, "concatenate: %u x %u and %u x %u do not join", left->rows.most, left->columns,
                         right->rows.most, right->columns);
    return pm_append_node(graph, node, left->rows, left->columns + right->columns);
}

pm_value pm_graph_gather(pm_graph *graph, pm_value table, pm_value indices) {
    pm_node node = {.op = PM_OP_GATHER};
    if (!PM_TAKE_INPUTS(graph, "gather", &node, {table, PM_ROLE_VALUES | PM_ROLE_MATRIX}, {indices, PM_ROLE_INDICES}))
        return 0;
    return pm_append_node(graph, node, pm_node_at(graph, indices)->rows, pm_node_at(graph, table)->columns);
}

static pm_value append_norm(pm_graph *graph, pm_node node, pm_value x, pm_value gain, pm_value bias) {
    const unsigned optional = PM_ROLE_VALUES | PM_ROLE_OPTIONAL;
    if (!PM_TAKE_INPUTS(graph, "norm", &node, {x, PM_ROLE_VALUES}, {gain, optional}, {bias, optional}))
        return 0;
    uint32_t columns = pm_node_at(graph, x)->columns;
    for (uint32_t i = 1; i < node.input_count; i++) {
        const pm_node *row = pm_node_at(graph, node.inputs[i]);
        if (row->rows.most != 1 || row->columns != columns)
            return PM_REFUSE(graph, "norm: the %s is %u x %u, not 1 x %u", i == 1 ? "gain" : "bias", row->rows.most,
                             row->columns, columns);
    }
    node.norm_size = columns;
    return append_shaped_like(graph, node, x);
}

pm_value pm_graph_rms_norm(pm_graph *graph, pm_value x, pm_value gain, float epsilon) {
    return append_norm(graph, (pm_node){PM_OP_RMS_NORM, .epsilon = epsilon}, x, gain, PM_NO_VALUE);
}

pm_value pm_graph_layer_norm(pm_graph *graph, pm_value x, pm_value gain, pm_value bias, float epsilon) {
    return append_norm(graph, (pm_node){PM_OP_LAYER_NORM, .epsilon = epsilon}, x, gain, bias);
}

pm_value pm_graph_head_norm(pm_graph *graph, pm_value x, pm_value gain, float epsilon) {
    pm_node node = {PM_OP_HEAD_NORM, .epsilon = epsilon};
    if (!PM_TAKE_INPUTS(graph, "head_norm", &node, {x, PM_ROLE_VALUES}, {gain, PM_ROLE_VALUES}))
        return 0;
    const pm_node *head = pm_node_at(graph, gain);
    if (head->rows.most != 1 || head->columns % 4 != 0 || pm_node_at(graph, x)->columns % head->columns != 0)
        return PM_REFUSE(graph, "head_norm: a gain of %u x %u is not one head of %u columns, in whole fours",
                         head->rows.most, head->columns, pm_node_at(graph, x)->columns);
    node.norm_size = head->columns;
    return append_shaped_like(graph, node, x);
}

pm_value pm_graph_softmax(pm_graph *graph, pm_value x) {
    return append_norm(graph, (pm_node){PM_OP_SOFTMAX}, x, PM_NO_VALUE, PM_NO_VALUE);
}

static pm_value append_matmul(pm_graph *graph, pm_value x, pm_operand weights, uint32_t batches) {
    pm_node node = {.op = PM_OP_MATMUL, .batches = batches};
    if (!PM_TAKE_INPUTS(graph, "matmul", &node, {x, PM_ROLE_VALUES}, weights))
        return 0;
    const pm_node *input = pm_node_at(graph, x);
    const pm_node *matrix = pm_node_at(graph, weights.value);
    if (input->columns != matrix->columns)
        return PM_REFUSE(graph, "matmul: the weights have %u columns and the input has %u", matrix->columns,
                         input->columns);
    if (weights.roles == PM_ROLE_VALUES && !(pm_falls_into(input, batches) && pm_falls_into(matrix, batches)))
        return PM_REFUSE(graph, "matmul: %u and %u rows do not fall into %u batches", input->rows.most,
                         matrix->rows.most, batches);
    return pm_append_node(graph, node, input->rows, matrix->rows.most / batches);
}

pm_value pm_graph_matmul(pm_graph *graph, pm_value x, pm_value weights) {
    return append_matmul(graph, x, (pm_operand){weights, PM_ROLE_MATRIX}, 1);
}

pm_value pm_graph_batched_matmul(pm_graph *graph, pm_value x, pm_value weights, uint32_t batches) {
    return append_matmul(graph, x, (pm_operand){weights, PM_ROLE_VALUES}, batches);
}

pm_value pm_graph_scale(pm_graph *graph, pm_value x, float factor) {
    pm_node node = {.op = PM_OP_SCALE, .factor = factor};
    return PM_TAKE_INPUTS(graph, "scale", &node, {x, PM_ROLE_VALUES}) ? append_shaped_like(graph, node, x) : 0;
}

pm_value pm_graph_unary(pm_graph *graph, pm_unary unary, pm_value x) {
    pm_node node = {.op = PM_OP_UNARY, .unary = unary};
    return PM_TAKE_INPUTS(graph, "unary", &node, {x, PM_ROLE_VALUES}) ? append_shaped_like(graph, node, x) : 0;
}

pm_value pm_graph_binary(pm_graph *graph, pm_binary binary, pm_value a, pm_value b) {
    pm_node node = {.op = PM_OP_BINARY, .binary = binary};
    if (!PM_TAKE_INPUTS(graph, "binary", &node, {a, PM_ROLE_VALUES}, {b, PM_ROLE_VALUES}))
        return 0;
    const pm_node *left = pm_node_at(graph, a);
    const pm_node *right = pm_node_at(graph, b);
    bool rows_repeat = right->rows.most == 1 || (right->rows.extent == 0 && pm_falls_into(left, right->rows.most));
    if (!(pm_same_rows(left, right) || rows_repeat) || (right->columns != left->columns && right->columns != 1))
        return PM_REFUSE(graph, "binary: %u x %u does not repeat to %u x %u", right->rows.most, right->columns,
                         left->rows.most, left->columns);
    return append_shaped_like(graph, node, a);
}

/* A head size of 0 is that of the turns. */
static pm_value append_rope(pm_graph *graph, pm_value x, pm_value turns, pm_value choices, uint32_t head_size,
                            pm_pairing pairing) {
    pm_node node = {.op = PM_OP_ROPE, .rope.pairing = pairing};
    if (!PM_TAKE_INPUTS(graph, "rope", &node, {x, PM_ROLE_VALUES}, {turns, PM_ROLE_VALUES},
                        {choices, PM_ROLE_INDICES | PM_ROLE_OPTIONAL}))
        return 0;
    const pm_node *input = pm_node_at(graph, x);
    const pm_node *table = pm_node_at(graph, turns);
    const pm_node *for_each_row = pm_node_at(graph, node.inputs[node.input_count - 1]);
    node.rope.turned = table->columns;
    node.rope.head_size = head_size ? head_size : table->columns;
    if (!pm_same_rows(input, for_each_row) || table->columns % 2 != 0 || table->columns > node.rope.head_size ||
        input->columns % node.rope.head_size != 0)
        return PM_REFUSE(graph, "rope: turns of %u x %u do not suit an input of %u x %u", for_each_row->rows.most,
                         table->columns, input->rows.most, input->columns);
    return append_shaped_like(graph, node, x);
}

pm_value pm_graph_rope(pm_graph *graph, pm_value x, pm_value turns, pm_pairing pairing) {
    return append_rope(graph, x, turns, PM_NO_VALUE, 0, pairing);
}

pm_value pm_graph_partial_rope(pm_graph *graph, pm_value x, pm_value turns, uint32_t head_size, pm_pairing pairing) {
    return append_rope(graph, x, turns, PM_NO_VALUE, head_size, pairing);
}

pm_value pm_graph_chosen_rope(pm_graph *graph, pm_value x, pm_value turns, pm_value choices, pm_pairing pairing) {
    return append_rope(graph, x, turns, choices, 0, pairing);
}

pm_value pm_graph_cache_write(pm_graph *graph, pm_value cache, pm_value x, pm_value slots) {
    pm_node node = {.op = PM_OP_CACHE_WRITE};
    if (!PM_TAKE_INPUTS(graph, "cache_write", &node, {cache, PM_ROLE_CACHE}, {x, PM_ROLE_VALUES},
                        {slots, PM_ROLE_INDICES}))
        return 0;
    const pm_tensor *target = pm_graph_tensor_of(graph, cache);
    const pm_node *input = pm_node_at(graph, x);
    if (target->columns != input->columns || !pm_same_rows(input, pm_node_at(graph, slots)))
        return PM_REFUSE(graph, "cache_write: %u x %u values and %u slots do not suit a %s cache of %u columns",
                         input->rows.most, input->columns, pm_node_at(graph, slots)->rows.most,
                         pm_type_get_info(target->type)->name, target->columns);
    return append_shaped_like(graph, node, cache);
}
