/* Makes a trial of an excerpt: the same nodes, with data that the ops accept and that leaves results of order 1. */
#include "check/rehearsal.h"

#include "check/trial.h"
#include "tensor/builder.h"

#include <math.h>

/* A run-time count is a few rows past the tallest workgroup, and a prompt's rows follow a page and a bit. */
enum { MOST_ROWS_NOW = 131, PROMPT_PAST = 70 };

static void add_tensor(pm_trial *t, const pm_gpu_tensor *like) {
    const pm_tensor *shape = &like->base;
    pm_tensor *stack =
        shape->stacked ? pm_trial_stack(t, shape->type, shape->stacked, shape->rows, shape->columns) : NULL;
    if (stack)
        pm_graph_tensor(&t->graph, stack);
    else
        pm_trial_tensor(t, shape->type, shape->rows, shape->columns, shape->layout);
    if (!pm_trial_failed(t) && shape->layout == PM_LAYOUT_MATRIX)
        t->items[t->item_count - 1].lowered_like = like;
}

static void add_node(pm_trial *t, pm_node node) {
    if (node.op == PM_OP_TENSOR)
        add_tensor(t, (const pm_gpu_tensor *)node.tensor);
    else if (node.op == PM_OP_INPUT)
        pm_trial_input(t, node.rows, node.columns);
    else if (node.op == PM_OP_INDICES)
        pm_trial_indices(t, node.rows, 1);
    else if (pm_append_node(&t->graph, node, node.rows, node.columns) && node.is_output)
        pm_trial_output(t, (pm_value)t->graph.nodes.count - 1);
}

static uint32_t rows_now(const pm_trial *t, pm_value value) {
    return pm_trial_rows_now(t, pm_node_at(&t->graph, value)->rows);
}

/* They count down from below `limit`, and start again. */
static void set_indices(pm_trial *t, pm_value indices, uint32_t limit) {
    uint32_t *data = pm_trial_data(t, indices);
    for (uint32_t i = 0; i < rows_now(t, indices); i++)
        data[i] = limit - 1 - i % limit;
}

static void set_positions(pm_trial *t, const pm_node *attention) {
    uint32_t keys = rows_now(t, attention->inputs[1]);
    uint32_t rows = rows_now(t, attention->inputs[3]);
    uint32_t end = rows == 1 ? keys - 1 : PM_MIN(keys, rows + PROMPT_PAST);
    uint32_t *positions = pm_trial_data(t, attention->inputs[3]);
    for (uint32_t row = 0; row < rows; row++)
        positions[row] = attention->attention.separate ? (keys - 1) / (row + 1) : PM_MAX(end + row, rows) - rows;
    set_indices(t, attention->inputs[4], keys / PM_PAGE_ROWS);
}

/* Every group is full, and has the other one's expert. */
static void set_routes(pm_trial *t, const pm_node *product) {
    uint32_t *table = pm_trial_data(t, product->inputs[2]);
    uint32_t experts = pm_graph_tensor_of(&t->graph, product->inputs[1])->stacked;
    for (uint32_t group = 0; group < product->batches; group++)
        table[group] = (group + 1) % experts | product->rows.most / product->batches << PM_GROUP_ROWS_SHIFT;
    for (uint32_t row = 0; row < product->rows.most; row++)
        table[product->batches + row] = row % rows_now(t, product->inputs[0]);
}

static void scale_all(pm_trial *t, pm_value value, float factor) {
    pm_trial_scale(t, value, 0, (size_t)rows_now(t, value) * pm_trial_columns(t, value), factor);
}

static void make_sums_near_one(pm_trial *t, pm_value x) {
    pm_node *node = &t->graph.nodes.items[x];
    float factor = 2 / sqrtf((float)node->columns);
    if (node->op == PM_OP_GATHER)
        make_sums_near_one(t, node->inputs[0]);
    else if (!pm_node_runs(node))
        scale_all(t, x, factor);
    else if (node->op != PM_OP_RMS_NORM && node->op != PM_OP_LAYER_NORM)
        return;
    else if (node->input_count == 1)
        node->epsilon = (float)node->columns / 12;
    else
        for (uint32_t i = 1; i < node->input_count; i++)
            scale_all(t, node->inputs[i], factor / 2);
}

/* Without a peak in each row, all results would lie within the tolerance of zero. */
static void raise_peaks(pm_trial *t, pm_value x) {
    uint32_t columns = pm_trial_columns(t, x);
    for (size_t row = 0; row < rows_now(t, x); row++)
        pm_trial_set(t, x, row * columns + pm_random_bits(&t->random) % columns, 1, logf((float)columns));
}

static void arrange_data(pm_trial *t) {
    bool is_first_product = true;
    for (size_t i = 0; i < t->graph.nodes.count && !pm_trial_failed(t); i++) {
        const pm_node *node = &t->graph.nodes.items[i];
        if (node->op == PM_OP_MATMUL && is_first_product)
            make_sums_near_one(t, node->inputs[0]);
        is_first_product &= node->op != PM_OP_MATMUL;
        if (pm_is_routed(node)) {
            set_routes(t, node);
        } else if (node->op == PM_OP_SOFTMAX) {
            raise_peaks(t, node->inputs[0]);
        } else if (node->op == PM_OP_GATHER) {
            set_indices(t, node->inputs[1], rows_now(t, node->inputs[0]));
        } else if (node->op == PM_OP_ROPE && node->input_count > 2) {
            set_indices(t, node->inputs[2], rows_now(t, node->inputs[1]));
        } else if (node->op == PM_OP_CACHE_WRITE) {
            set_indices(t, node->inputs[2], node->rows.most);
            pm_trial_item_of(t, node->inputs[0])->is_read_back = true;
        } else if (node->op == PM_OP_ATTENTION) {
            set_positions(t, node);
        } else if (node->op == PM_OP_DENSE_ATTENTION && node->input_count > 3) {
            set_indices(t, node->inputs[3], rows_now(t, node->inputs[1]) / node->attention.batches);
        }
    }
}

static void compare(pm_trial *t, const pm_graph *excerpt, float tolerance) {
    pm_trial_begin(t, "against the CPU");
    for (size_t i = 0; i < excerpt->nodes.count; i++)
        if (excerpt->nodes.items[i].rows.extent)
            t->extents[1] = PM_MIN(excerpt->nodes.items[i].rows.most, MOST_ROWS_NOW);
    for (size_t i = 0; i < excerpt->nodes.count; i++)
        add_node(t, excerpt->nodes.items[i]);
    arrange_data(t);
    pm_trial_compare(t, tolerance);
}

pumice_status pm_rehearse(const pm_excerpt *excerpt, const pm_gpu_backend *gpu, pm_program_options options,
                          float tolerance, pumice_error *err) {
    if (excerpt->graph.error.status != PUMICE_OK)
        return pm_pass_on(&excerpt->graph.error, err);
    pm_gpu_backend unguarded = *gpu;
    unguarded.guard = NULL;
    options.enqueued = false;
    pm_trial trial = {.actual = {gpu->device, .backend = &unguarded.base, .options = options}, .runs_once = true};
    pumice_status status = pumice_stream_create(gpu->device, &trial.actual.stream, err);
    if (status == PUMICE_OK)
        status = pm_target_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &trial.expected, err);
    trial.expected.options.precision = PUMICE_PRECISION_F32;
    if (status == PUMICE_OK)
        compare(&trial, &excerpt->graph, tolerance);
    pm_target_close(&trial.expected);
    pumice_stream_destroy(trial.actual.stream);
    return trial.failures > 0 ? pm_pass_on(&trial.first_failure, err) : status;
}
