/* The bookkeeping of building calls, and those that bring values into a graph or take them out. */
#include "ops/builder.h"

#include <string.h>

static bool has_failed(const pumice_graph *graph) {
    return !graph || graph->error.status != PUMICE_OK;
}

bool pm_build_check(const pm_build *build, pumice_status status) {
    if (status != PUMICE_OK)
        pm_error_prefix(PM_BUILD_ERROR(build), "%s", build->name);
    return status == PUMICE_OK;
}

static bool check_memory(const pm_build *build, bool allocated) {
    return allocated || pm_build_check(build, pm_fail_memory(PM_BUILD_ERROR(build)));
}

static pumice_status take_argument(const pumice_graph *graph, const pm_argument *argument, size_t number,
                                   pumice_error *err) {
    pumice_value value = argument->value;
    if (!value.graph && (argument->takes & PM_TAKES_NONE))
        return PUMICE_OK;
    if (value.graph != graph || value.index >= graph->arrays.count)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "operand %zu is %s", number,
                       value.graph ? "a value of another graph" : "missing");
    *argument->array = graph->arrays.items[value.index];
    pm_op op = graph->stages.items[argument->array->stage].node.op;
    unsigned kind = op == PM_OP_TENSOR ? PM_TAKES_WEIGHTS : op == PM_OP_LOAD_INDICES ? PM_TAKES_INDICES : PM_TAKES_F32;
    static const char *const kinds[] = {
        [PM_TAKES_F32] = "f32 values", [PM_TAKES_INDICES] = "u32 indices", [PM_TAKES_WEIGHTS] = "weights"};
    if (!(argument->takes & kind))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "operand %zu cannot be %s", number, kinds[kind]);
    return PUMICE_OK;
}

static bool start_in(pm_build *build, pumice_graph *graph, const char *name, const pm_argument *arguments,
                     size_t count) {
    *build = (pm_build){graph, name, {graph, PM_NO_VALUE}};
    for (size_t i = 0; i < count && !has_failed(graph); i++)
        (void)pm_build_check(build, take_argument(graph, &arguments[i], i + 1, &graph->error));
    return !has_failed(graph);
}

bool pm_build_start(pm_build *build, const char *name, const pm_argument *arguments, size_t count) {
    pumice_graph *graph = NULL;
    for (size_t i = 0; i < count && !graph; i++)
        graph = arguments[i].value.graph;
    return start_in(build, graph, name, arguments, count);
}

bool pm_build_check_weights(const pm_build *build, const pm_array *array) {
    const pm_node *node = &build->graph->stages.items[array->stage].node;
    bool fits =
        node->op != PM_OP_TENSOR || !node->tensor ||
        (pm_layout_is_contiguous(&array->layout) && pm_shape_back(array->layout.shape, 1) == node->tensor->columns);
    if (!fits)
        (void)PM_BUILD_REFUSE(
            build, "weights of [%u, %u] are read by rows: as in linear(x, w), matmul(w, vector) or gather(w, indices)",
            node->tensor->rows, node->tensor->columns);
    return fits;
}

pumice_value pm_build_value(const pm_build *build, pm_array array) {
    if (has_failed(build->graph) || !check_memory(build, PM_PUSH(&build->graph->arrays, array)))
        return build->failed;
    return (pumice_value){build->graph, (uint32_t)build->graph->arrays.count - 1};
}

pm_input pm_rows_of(pm_array array, uint32_t axes) {
    pm_input input = {array, 1};
    for (uint32_t back = 1; back <= axes; back++)
        input.columns *= pm_shape_back(array.layout.shape, back);
    return input;
}

/* Stages that read the same elements share an operand, and with it one copy and one narrowing. */
static bool find_operand(pumice_graph *graph, const pm_input *input, uint32_t *index) {
    pm_stage *stage = &graph->stages.items[input->array.stage];
    pm_operand wanted = {pm_layout_as_view(&input->array.layout), input->columns, stage->first_operand};
    for (*index = stage->first_operand; *index != PM_NO_VALUE; *index = graph->operands.items[*index].next) {
        const pm_operand *known = &graph->operands.items[*index];
        if (known->columns == wanted.columns && memcmp(&known->view, &wanted.view, sizeof wanted.view) == 0)
            return true;
    }
    if (!PM_PUSH(&graph->operands, wanted))
        return false;
    *index = stage->first_operand = (uint32_t)graph->operands.count - 1;
    return true;
}

/* Gives the stage's elements under this layout. `held` may be NULL. */
static pumice_value append(const pm_build *build, pm_node node, const pm_input *inputs, uint32_t count,
                           pm_resource *held, pumice_layout layout) {
    pumice_graph *graph = build->graph;
    for (; node.input_count < count; node.input_count++)
        if (!check_memory(build, find_operand(graph, &inputs[node.input_count], &node.inputs[node.input_count])))
            return build->failed;
    if (!check_memory(build, PM_PUSH(&graph->stages, (pm_stage){node, PM_NO_VALUE, held})))
        return build->failed;
    if (held)
        pm_resource_retain(held);
    return pm_build_value(build, (pm_array){(uint32_t)graph->stages.count - 1, layout});
}

pumice_value pm_build_zeros(const pm_build *build, pumice_shape shape) {
    pumice_tensor *zero;
    if (!pm_build_check(build, pumice_tensor_create(build->graph->device, NULL, &zero, PM_BUILD_ERROR(build))))
        return build->failed;
    pumice_value zeros = pumice_broadcast(pumice_load(build->graph, zero), shape);
    pumice_tensor_destroy(zero);
    return zeros;
}

pumice_value pm_build_stage(const pm_build *build, pm_node node, const pm_input *inputs, uint32_t count,
                            pumice_shape shape) {
    if (!pm_build_check(build, pm_shape_check(shape, PM_BUILD_ERROR(build))))
        return build->failed;
    if (pm_shape_count(shape) == 0)
        return append(build, node, NULL, 0, NULL, pm_layout_row_major(shape));
    for (uint32_t i = 0; i < count; i++)
        if (pm_shape_count(inputs[i].array.layout.shape) == 0)
            return pm_build_zeros(build, shape);
    return append(build, node, inputs, count, NULL, pm_layout_row_major(shape));
}

/* `device` is that of the tensor or the weights, or NULL where they are missing. */
static bool check_device(const pm_build *build, const pumice_device *device) {
    bool fits = device && device == build->graph->device;
    if (!fits)
        (void)PM_BUILD_REFUSE(build, "%s",
                              device ? "the data is on another device than the graph" : "the data is NULL");
    return fits;
}

pumice_value pumice_load(pumice_graph *graph, const pumice_tensor *tensor) {
    pm_build build;
    if (!start_in(&build, graph, "load", NULL, 0) || !check_device(&build, tensor ? tensor->memory->device : NULL))
        return build.failed;
    pm_node node = {tensor->info.type == PUMICE_SCALAR_U32 ? PM_OP_LOAD_INDICES : PM_OP_LOAD,
                    .storage = tensor->memory->storage};
    return append(&build, node, NULL, 0, &tensor->memory->resource, tensor->info.layout);
}

pumice_value pumice_load_weights(pumice_graph *graph, pumice_weights *weights) {
    pm_build build;
    if (!start_in(&build, graph, "load_weights", NULL, 0) || !check_device(&build, weights ? weights->device : NULL))
        return build.failed;
    return append(&build, (pm_node){PM_OP_TENSOR, .tensor = weights->matrix}, NULL, 0, &weights->resource,
                  pm_layout_row_major(PUMICE_SHAPE(weights->format.rows, weights->format.columns)));
}

void pumice_store(pumice_graph *graph, const pumice_tensor *tensor, pumice_value x) {
    pm_build build;
    pm_array array;
    if (!start_in(&build, graph, "store", &(pm_argument){x, PM_TAKES_F32, &array}, 1) ||
        !check_device(&build, tensor ? tensor->memory->device : NULL))
        return;
    const pumice_layout *target = &tensor->info.layout;
    if (tensor->info.type != PUMICE_SCALAR_F32) {
        (void)PM_BUILD_REFUSE(&build, "the tensor holds u32, not f32");
        return;
    }
    if (!pm_build_check(&build, pm_layout_broadcast(&array.layout, target->shape, &graph->error)) ||
        tensor->info.count == 0)
        return;
    pm_node node = {PM_OP_STORE, .view = pm_layout_as_view(target), .storage = tensor->memory->storage};
    if (!pm_view_is_writable(&node.view)) {
        (void)PM_BUILD_REFUSE(&build, "the strides of this tensor of %s may give two elements one place",
                              PM_SHAPE_TEXT(target->shape));
        return;
    }
    (void)append(&build, node, &(pm_input){array, PM_ANY_ROWS}, 1, &tensor->memory->resource, *target);
}

void pumice_call(pumice_graph *graph, pumice_status (*enqueue)(void *user, pumice_stream *, pumice_error *),
                 void *user) {
    pm_build build;
    if (!start_in(&build, graph, "call", NULL, 0))
        return;
    if (!enqueue)
        (void)PM_BUILD_REFUSE(&build, "the function is NULL");
    else if (pm_is_cpu(graph->device))
        pm_error_set(&graph->error, PUMICE_ERR_UNSUPPORTED, "call: streams need a Vulkan device, and this is the CPU");
    else
        (void)append(&build, (pm_node){PM_OP_CALLBACK, .callback = {enqueue, user}}, NULL, 0, NULL, (pumice_layout){0});
}

pumice_shape pumice_shape_of(pumice_value x) {
    bool exists = !has_failed(x.graph) && x.index < x.graph->arrays.count;
    return exists ? x.graph->arrays.items[x.index].layout.shape : (pumice_shape){0};
}

static const pm_named_value *find_name(const pumice_graph *graph, const char *name) {
    for (size_t i = 0; i < graph->names.count; i++)
        if (strcmp(graph->names.items[i].name, name) == 0)
            return &graph->names.items[i];
    return NULL;
}

pumice_value pumice_name(pumice_value x, const char *name) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, "name", {x, PM_TAKES_F32, &array}))
        return build.failed;
    if (!name)
        return PM_BUILD_REFUSE(&build, "the name is NULL");
    if (find_name(x.graph, name))
        return PM_BUILD_REFUSE(&build, "'%s' is taken", name);
    char *copy = pm_strdup(name);
    if (!check_memory(&build, copy && PM_PUSH(&x.graph->names, (pm_named_value){copy, x})))
        pm_free(copy);
    return x;
}

pumice_status pumice_graph_watch(pumice_graph *graph, const char *name, pumice_tensor **tensor, pumice_error *err) {
    *tensor = NULL;
    PM_TRY(pm_build_status(graph, err));
    const pm_named_value *named = name ? find_name(graph, name) : NULL;
    if (!named)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the graph has no value named '%s'", name ? name : "");
    PM_TRY(pumice_tensor_create(graph->device, PUMICE_DESC(pumice_tensor_desc, .shape = pumice_shape_of(named->value)),
                                tensor, err));
    pumice_store(graph, *tensor, named->value);
    if (has_failed(graph)) {
        pumice_tensor_destroy(*tensor);
        *tensor = NULL;
    }
    return pm_build_status(graph, err);
}

pumice_status pm_build_status(const pumice_graph *graph, pumice_error *err) {
    return has_failed(graph) ? pm_fail(err, graph->error.status, "%s", graph->error.message) : PUMICE_OK;
}
