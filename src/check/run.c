/* Running trials and comparing their results. */
#include "backend/backend.h"
#include "backend/cpu/program.h"
#include "backend/gpu/tensors.h"
#include "check/trial.h"

#include <math.h>
#include <string.h>

/* A trial's graph, compiled for one target. The arrays go by the trial's items. */
typedef struct instance {
    pm_trial *trial;
    const pm_target *on;
    pm_graph graph;
    pm_program *program;
    pm_tensor *tensors[PM_MOST_TRIAL_ITEMS];
    pumice_buffer *buffers[PM_MOST_TRIAL_ITEMS];
    float *memories[PM_MOST_TRIAL_ITEMS]; /* a storage's on the CPU, and the way to and from its buffer on a GPU */
} instance;

pumice_status pm_target_open(const pumice_device_desc *desc, pm_target *target, pumice_error *err) {
    *target = (pm_target){0};
    PM_TRY(pumice_device_open(desc, &target->owned, err));
    return pm_target_use(target->owned, target, err);
}

pumice_status pm_target_use(pumice_device *device, pm_target *target, pumice_error *err) {
    target->device = device;
    if (pumice_device_get_info(device)->kind != PUMICE_DEVICE_CPU)
        PM_TRY(pumice_stream_create(device, &target->stream, err));
    return pm_backend_create(device, &target->backend, err);
}

void pm_target_close(pm_target *target) {
    if (target->backend)
        target->backend->ops->destroy(target->backend);
    pumice_stream_destroy(target->stream);
    pumice_device_close(target->owned);
}

static bool is_storage(const pm_trial_item *item) {
    return item->value == PM_NO_VALUE;
}

static bool is_tensor(const pm_trial_item *item) {
    return item->stand_in.rows > 0;
}

static size_t row_bytes_of(const pm_trial_item *item) {
    return item->matrix.columns * sizeof(float);
}

/* Points the loads and stores of a storage at the instance's copy of it. */
static pumice_status create_storage(instance *made, size_t index, pumice_error *err) {
    const pm_trial_item *item = &made->trial->items[index];
    made->memories[index] = pm_trial_alloc(made->trial, row_bytes_of(item), 1);
    if (!made->memories[index])
        return PUMICE_ERR_MEMORY;
    if (made->on->stream)
        PM_TRY(pumice_buffer_create(made->on->device, PUMICE_DESC(pumice_buffer_desc, .size = row_bytes_of(item)),
                                    &made->buffers[index], err));
    for (size_t i = 0; i < made->graph.nodes.count; i++) {
        pm_node *node = &made->graph.nodes.items[i];
        if (!node->storage.host)
            continue;
        uintptr_t offset = (uintptr_t)node->storage.host - (uintptr_t)item->matrix.data;
        if (offset >= row_bytes_of(item))
            continue;
        node->storage.range = (pumice_range){made->buffers[index], offset};
        node->storage.host = made->on->stream ? NULL : (uint8_t *)made->memories[index] + offset;
    }
    return PUMICE_OK;
}

/* The matrix is then as the short last part of the other. */
static void lower_like(pm_gpu_tensor *matrix, const pm_gpu_tensor *other) {
    matrix->suits_f16 &= other->suits_f16;
    if (matrix->part_count == 1 && !matrix->base.stacked)
        matrix->part_rows = PM_MAX(matrix->part_rows, other->part_rows);
}

static pumice_status instance_create(instance *made, pumice_error *err) {
    const pm_trial *t = made->trial;
    pm_backend *backend = made->on->backend;
    for (size_t i = 0; i < t->graph.nodes.count; i++)
        if (!PM_PUSH(&made->graph.nodes, t->graph.nodes.items[i]))
            return pm_fail_memory(err);
    for (size_t i = 0; i < t->item_count; i++) {
        const pm_trial_item *item = &t->items[i];
        if (is_storage(item))
            PM_TRY(create_storage(made, i, err));
        if (is_tensor(item)) {
            pm_tensor_desc desc = {item->matrix, item->stand_in.layout, item->stack, item->stand_in.stacked};
            PM_TRY(backend->ops->tensors_create(backend, &desc, 1, NULL, &made->tensors[i], err));
            if (item->lowered_like && made->on->stream)
                lower_like((pm_gpu_tensor *)made->tensors[i], item->lowered_like);
            for (pm_node *node = made->graph.nodes.items; node < made->graph.nodes.items + made->graph.nodes.count;
                 node++)
                if (node->op == PM_OP_TENSOR && node->tensor == &item->stand_in)
                    node->tensor = made->tensors[i];
        }
    }
    return backend->ops->program_create(backend, &made->graph, 1, &made->on->options, &made->program, err);
}

static void instance_destroy(instance *made) {
    const pm_backend_ops *ops = made->on->backend->ops;
    ops->program_destroy(made->program);
    for (size_t i = 0; i < made->trial->item_count; i++) {
        ops->tensor_destroy(made->tensors[i]);
        pumice_buffer_destroy(made->buffers[i]);
    }
    pm_graph_free(&made->graph);
}

static pm_type host_type(const instance *made, size_t index) {
    const pm_trial_item *item = &made->trial->items[index];
    return made->on->options.f16_outputs && !item->matrix.data ? PM_TYPE_F16 : PM_TYPE_F32;
}

/* Where the host finds a row of an input, an output or a storage. */
static void *host_row(const instance *made, size_t index, size_t row) {
    if (made->memories[index])
        return made->memories[index];
    pm_port port = made->on->backend->ops->port(made->program, 0, made->trial->items[index].value);
    return (uint8_t *)port.data + pm_type_bytes(host_type(made, index), row * port.pitch);
}

/* Fills an item with NaN, then writes its data if that is asked for or is indices. */
static void feed(const instance *made, size_t index, bool with_data) {
    const pm_trial_item *item = &made->trial->items[index];
    const pm_node *node = is_storage(item) ? NULL : &made->graph.nodes.items[item->value];
    bool holds_indices = node && node->op == PM_OP_INDICES;
    size_t size = pm_type_bytes(host_type(made, index), item->matrix.columns);
    for (size_t row = 0; row < (node ? node->rows.most : 1) && !holds_indices; row++)
        memset(host_row(made, index, row), 0xff, size);
    for (size_t row = 0; row < item->matrix.rows && item->matrix.data && (with_data || holds_indices); row++)
        memcpy(host_row(made, index, row), (const uint8_t *)item->matrix.data + row * size, size);
}

static pumice_status feed_and_run(const instance *made, bool with_data, pumice_error *err) {
    const pm_trial *t = made->trial;
    const pm_backend_ops *ops = made->on->backend->ops;
    pumice_stream *stream = made->on->stream;
    for (size_t i = 0; i < t->item_count; i++) {
        if (!is_tensor(&t->items[i]))
            feed(made, i, with_data);
        if (made->buffers[i])
            PM_TRY(pumice_stream_write(stream, (pumice_range){made->buffers[i]}, made->memories[i], err));
    }
    if (made->on->options.enqueued)
        PM_TRY(ops->enqueue(made->program, 0, stream, err));
    if (stream)
        PM_TRY(pumice_stream_wait(stream, err));
    if (!made->on->options.enqueued)
        PM_TRY(ops->run(made->program, 0, t->extents, err));
    for (size_t i = 0; i < t->item_count; i++)
        if (made->buffers[i])
            PM_TRY(pumice_stream_read(stream, (pumice_range){made->buffers[i]}, made->memories[i], err));
    return PUMICE_OK;
}

static pumice_status read_back(const instance *made, size_t index, pumice_error *err) {
    const pm_trial_item *item = &made->trial->items[index];
    pm_host_matrix array = item->matrix;
    if (made->on->stream) {
        pumice_buffer *buffer = ((const pm_gpu_tensor *)made->tensors[index])->parts[0];
        array.columns = 4 * pm_quads(array.columns);
        array.data = pm_trial_alloc(made->trial, pumice_buffer_size(buffer), 1);
        if (!array.data)
            return PUMICE_ERR_MEMORY;
        PM_TRY(pumice_stream_read(made->on->stream, (pumice_range){buffer}, (void *)array.data, err));
    } else {
        array.data = ((const pm_cpu_tensor *)made->tensors[index])->bytes;
    }
    for (size_t row = 0; row < array.rows; row++) {
        pm_row_piece piece = pm_matrix_piece(&array, row, 0);
        pm_type_get_info(array.type)->decode(&piece, item->result + row * item->matrix.columns, item->matrix.columns);
    }
    return PUMICE_OK;
}

static pumice_status keep_results(const instance *made, pumice_error *err) {
    pm_trial *t = made->trial;
    for (size_t i = 0; i < t->item_count; i++) {
        pm_trial_item *item = &t->items[i];
        if (item->matrix.data && !is_storage(item) && !item->is_read_back)
            continue;
        item->result = pm_trial_alloc(t, item->matrix.rows, row_bytes_of(item));
        if (!item->result)
            return PUMICE_ERR_MEMORY;
        if (item->is_read_back)
            PM_TRY(read_back(made, i, err));
        for (size_t row = 0; row < item->matrix.rows && !item->is_read_back; row++)
            pm_type_get_info(host_type(made, i))
                ->decode(&(pm_row_piece){{host_row(made, i, row)}}, item->result + row * item->matrix.columns,
                         item->matrix.columns);
    }
    return PUMICE_OK;
}

static pumice_status check_unchanged(const instance *made, pumice_error *err) {
    for (size_t i = 0; i < made->trial->item_count; i++) {
        const pm_trial_item *item = &made->trial->items[i];
        const uint8_t *earlier = item->result ? (const void *)item->result : item->matrix.data;
        for (size_t row = 0; row < item->matrix.rows && !is_tensor(item); row++)
            if (memcmp(host_row(made, i, row), earlier + row * row_bytes_of(item), row_bytes_of(item)) != 0)
                return pm_fail(err, PUMICE_ERR_NUMERIC, "a second run changed row %zu of %s %zu", row,
                               item->result ? "result" : "input", i);
    }
    return PUMICE_OK;
}

static pumice_status run_instance(instance *made, pumice_error *err) {
    /* The defining loops keep none, and are slow. */
    bool keeps_state = !made->on->options.reference && !made->trial->runs_once;
    PM_TRY(instance_create(made, err));
    if (keeps_state)
        PM_TRY(feed_and_run(made, false, err));
    PM_TRY(feed_and_run(made, true, err));
    PM_TRY(keep_results(made, err));
    if (keeps_state)
        PM_TRY(feed_and_run(made, true, err));
    return made->trial->runs_once ? PUMICE_OK : check_unchanged(made, err);
}

void pm_trial_run(pm_trial *t, const pm_target *on) {
    if (pm_trial_failed(t))
        return;
    instance made = {t, on};
    (void)run_instance(&made, &t->graph.error);
    instance_destroy(&made);
}

static void expect(pm_trial *t, const pm_trial_item *item, size_t index, double expected, double bound) {
    double actual = item->result[index];
    if (isnan(expected) ? isnan(actual) : actual == expected || fabs(actual - expected) <= bound)
        return;
    pm_error_set(&t->graph.error, PUMICE_ERR_NUMERIC, "%s %td at row %zu, column %zu is %.9g, not %.9g within %g",
                 is_storage(item) ? "storage" : "output", item - t->items, index / item->matrix.columns,
                 index % item->matrix.columns, actual, expected, bound);
}

void pm_trial_expect(pm_trial *t, pm_value output, size_t index, double expected, double bound) {
    const pm_trial_item *item = pm_trial_item_of(t, output);
    if (item)
        expect(t, item, index, expected, bound);
}

static void compare_result(pm_trial *t, const pm_trial_item *item, const float *expected, float tolerance) {
    size_t columns = item->matrix.columns;
    for (size_t first = 0; first < item->matrix.rows * columns; first += columns) {
        float largest = 1;
        for (size_t i = first; i < first + columns; i++)
            largest = isfinite(expected[i]) ? fmaxf(largest, fabsf(expected[i])) : largest;
        for (size_t i = first; i < first + columns && !pm_trial_failed(t); i++)
            expect(t, item, i, expected[i], tolerance * largest);
    }
}

void pm_trial_compare(pm_trial *t, float tolerance) {
    const float *expected[PM_MOST_TRIAL_ITEMS] = {0};
    pm_trial_run(t, &t->expected);
    for (size_t i = 0; i < t->item_count; i++)
        expected[i] = t->items[i].result;
    pm_trial_run(t, &t->actual);
    for (size_t i = 0; i < t->item_count && !pm_trial_failed(t); i++)
        if (expected[i])
            compare_result(t, &t->items[i], expected[i], tolerance);
    pm_trial_end(t);
}
