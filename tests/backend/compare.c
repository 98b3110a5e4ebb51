/* Trials: a graph is built once over stand-in tensors, and each run swaps in those of its own back end. */
#include "compare.h"

#include "backend/backend.h"
#include "random_matrix.h"
#include "support/check.h"

#include <math.h>
#include <string.h>

/* A trial's graph, compiled for one target. */
typedef struct instance {
    pm_backend *backend;
    pm_graph graph;
    pm_program *program;
} instance;

static struct trial_data *add_data(trial *t, pm_value value, pm_host_matrix matrix) {
    CHECK_THAT(t->graph.error.status == PUMICE_OK, "%s: %s", t->name, t->graph.error.message);
    CHECK(t->data_count < PM_COUNT(t->data));
    t->data[t->data_count] = (struct trial_data){value, {matrix}};
    return &t->data[t->data_count++];
}

static struct trial_data *find_data(trial *t, pm_value value) {
    for (size_t i = 0; i < t->data_count; i++)
        if (t->data[i].value == value)
            return &t->data[i];
    return NULL;
}

static uint32_t rows_now(const trial *t, pm_rows rows) {
    return rows.extent ? t->extents[rows.extent] : rows.most;
}

pm_rows trial_rows(trial *t, uint32_t rows, uint32_t most) {
    t->extents[1] = rows;
    return most ? (pm_rows){most, 1} : (pm_rows){rows};
}

pm_value trial_tensor(trial *t, pm_host_matrix matrix, pm_layout layout) {
    pm_tensor *stand_in = PM_NEW(pm_tensor, 1);
    CHECK(stand_in);
    *stand_in = (pm_tensor){matrix.type, matrix.rows, matrix.columns};
    struct trial_data *data = add_data(t, pm_graph_tensor(&t->graph, stand_in), matrix);
    data->desc.layout = layout;
    data->stand_in = stand_in;
    return data->value;
}

pm_value trial_input(trial *t, pm_rows rows, uint32_t columns) {
    pm_value value = pm_graph_input(&t->graph, rows, columns);
    return add_data(t, value, random_matrix(PM_TYPE_F32, rows_now(t, rows), columns))->value;
}

pm_value trial_indices(trial *t, pm_rows rows, uint32_t limit) {
    uint32_t count = rows_now(t, rows);
    uint32_t *indices = PM_NEW(uint32_t, count);
    CHECK(indices);
    for (uint32_t i = 0; i < count; i++)
        indices[i] = random_bits() % limit;
    pm_host_matrix matrix = {"indices", PM_TYPE_F32, count, 1, indices};
    return add_data(t, pm_graph_indices(&t->graph, rows), matrix)->value;
}

void *trial_data(trial *t, pm_value value) {
    const struct trial_data *data = find_data(t, value);
    CHECK(data);
    return (void *)data->desc.source.data;
}

const float *trial_result(trial *t, pm_value value) {
    const struct trial_data *data = find_data(t, value);
    CHECK(data && data->result);
    return data->result;
}

void trial_free(trial *t) {
    for (size_t i = 0; i < t->data_count; i++) {
        pm_free((void *)t->data[i].desc.source.data);
        pm_free(t->data[i].stand_in);
        pm_free(t->data[i].result);
    }
    pm_graph_free(&t->graph);
    memset(t, 0, sizeof *t);
}

static void instance_create(trial *t, const target *on, instance *made) {
    *made = (instance){.graph.error = t->graph.error};
    CHECK_OK(pm_backend_create(on->device, &made->backend, &test_error));
    const pm_backend_ops *ops = made->backend->ops;
    for (pm_value value = 0; value < t->graph.nodes.count; value++) {
        pm_node node = t->graph.nodes.items[value];
        if (node.op == PM_OP_TENSOR)
            CHECK_OK(
                ops->tensors_create(made->backend, &find_data(t, value)->desc, 1, NULL, &node.tensor, &test_error));
        CHECK(PM_PUSH(&made->graph.nodes, node));
    }
    CHECK_OK(ops->program_create(made->backend, &made->graph, 1, &on->options, &made->program, &test_error));
}

static void instance_destroy(instance *made) {
    const pm_backend_ops *ops = made->backend->ops;
    ops->program_destroy(made->program);
    for (pm_value value = 0; value < made->graph.nodes.count; value++)
        if (made->graph.nodes.items[value].op == PM_OP_TENSOR)
            ops->tensor_destroy(made->graph.nodes.items[value].tensor);
    pm_graph_free(&made->graph);
    ops->destroy(made->backend);
}

static float *port_row(const instance *made, pm_value value, size_t row) {
    pm_port port = made->backend->ops->port(made->program, 0, value);
    return (float *)port.data + row * port.pitch;
}

static bool is_input(const pm_node *node) {
    return node->op == PM_OP_INPUT || node->op == PM_OP_INDICES;
}

/* Fills the ports of f32 inputs and outputs with NaN, then writes the indices and, if asked, the inputs. */
static void feed_and_run(trial *t, const instance *made, bool with_inputs) {
    for (pm_value value = 0; value < t->graph.nodes.count; value++) {
        const pm_node *node = &t->graph.nodes.items[value];
        size_t row_bytes = node->columns * sizeof(float);
        for (size_t row = 0; row < node->rows.most && (node->is_output || node->op == PM_OP_INPUT); row++)
            memset(port_row(made, value, row), 0xff, row_bytes);
        if (node->op == PM_OP_INDICES || (node->op == PM_OP_INPUT && with_inputs))
            for (size_t row = 0; row < rows_now(t, node->rows); row++)
                memcpy(port_row(made, value, row), (char *)trial_data(t, value) + row * row_bytes, row_bytes);
    }
    CHECK_OK(made->backend->ops->run(made->program, 0, t->extents, &test_error));
}

static void keep_output(trial *t, const instance *made, pm_value value) {
    const pm_node *node = &t->graph.nodes.items[value];
    struct trial_data *data = find_data(t, value);
    if (!data)
        data = add_data(t, value, (pm_host_matrix){0});
    pm_free(data->result);
    data->result = PM_NEW(float, (size_t)node->rows.most * node->columns);
    CHECK(data->result);
    for (size_t row = 0; row < rows_now(t, node->rows); row++)
        memcpy(data->result + row * node->columns, port_row(made, value, row), node->columns * sizeof(float));
}

static void check_port_holds(const trial *t, const instance *made, pm_value value, const char *bytes) {
    const pm_node *node = &t->graph.nodes.items[value];
    size_t row_bytes = node->columns * sizeof(float);
    for (size_t row = 0; row < rows_now(t, node->rows); row++)
        CHECK_THAT(memcmp((char *)port_row(made, value, row), bytes + row * row_bytes, row_bytes) == 0,
                   "%s: a run changed row %zu of %s %u", t->name, row, is_input(node) ? "input" : "output", value);
}

void trial_run(trial *t, const target *on) {
    bool thorough = !on->options.reference; /* the defining loops are slow, and keep no state */
    instance made;
    instance_create(t, on, &made);
    if (thorough)
        feed_and_run(t, &made, false);
    feed_and_run(t, &made, true);
    for (pm_value value = 0; value < t->graph.nodes.count; value++)
        if (t->graph.nodes.items[value].is_output)
            keep_output(t, &made, value);
    if (thorough)
        feed_and_run(t, &made, true);
    for (pm_value value = 0; value < t->graph.nodes.count; value++) {
        if (is_input(&t->graph.nodes.items[value]))
            check_port_holds(t, &made, value, trial_data(t, value));
        if (t->graph.nodes.items[value].is_output)
            check_port_holds(t, &made, value, (const char *)trial_result(t, value));
    }
    instance_destroy(&made);
}

static void compare_output(trial *t, pm_value value, const float *expected, float tolerance) {
    const pm_node *node = &t->graph.nodes.items[value];
    const float *actual = trial_result(t, value);
    size_t rows = rows_now(t, node->rows);
    size_t columns = node->columns;
    for (size_t row = 0; row < rows; row++, expected += columns, actual += columns) {
        float largest = 1;
        for (size_t c = 0; c < columns; c++)
            largest = fmaxf(largest, fabsf(expected[c]));
        for (size_t c = 0; c < columns; c++)
            CHECK_THAT(isnan(expected[c]) ? isnan(actual[c]) : fabsf(actual[c] - expected[c]) <= tolerance * largest,
                       "%s: value %u at row %zu, column %zu is %.9g, not %.9g within %g", t->name, value, row, c,
                       actual[c], expected[c], tolerance * largest);
    }
}

void trial_compare(trial *t, const comparison *c) {
    float *expected[PM_COUNT(t->data)] = {0};
    trial_run(t, &c->expected);
    for (size_t i = 0; i < t->data_count; i++) {
        expected[i] = t->data[i].result;
        t->data[i].result = NULL;
    }
    trial_run(t, &c->actual);
    for (size_t i = 0; i < t->data_count; i++) {
        if (expected[i])
            compare_output(t, t->data[i].value, expected[i], c->tolerance);
        pm_free(expected[i]);
    }
    trial_free(t);
}
