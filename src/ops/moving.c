/* The host's copies, and the moves that they allow. */
#include "ops/moving.h"

#include "gpu/takeover.h"

#include <string.h>

static const uint64_t MOST_COPIED_BYTES = UINT64_C(256) << 20, NOT_COPIED = UINT64_MAX;

bool pm_reserve_copy(pumice_device *device, uint64_t bytes) {
    if (!pm_device_standby(device))
        return false;
    if (atomic_fetch_add(&pm_device_takeover(device)->copied_bytes, bytes) + bytes <= MOST_COPIED_BYTES)
        return true;
    pm_release_copy(device, bytes);
    return false;
}

void pm_release_copy(pumice_device *device, uint64_t bytes) {
    if (bytes > 0)
        atomic_fetch_sub(&pm_device_takeover(device)->copied_bytes, bytes);
}

void pm_report_moving(pumice_device *device, const pumice_error *failure) {
    if (!atomic_exchange(&pm_device_takeover(device)->has_moved_tensors, true))
        pm_report_takeover(device, "work on tensors", failure);
}

static pumice_status require_copy(pm_tensor_memory *memory, pumice_error *err) {
    if (!memory->copy)
        memory->copy = PM_NEW(float, memory->storage.count);
    return memory->copy ? PUMICE_OK : pm_fail_memory(err);
}

pumice_status pm_memory_note_contents(pm_tensor_memory *memory, const void *data, pumice_error *err) {
    if (!memory->may_move)
        return PUMICE_OK;
    uint64_t bytes = (uint64_t)memory->storage.count * sizeof(float);
    memory->copied_writes = NOT_COPIED;
    if (data) {
        if (memory->copied_bytes == 0 && !pm_reserve_copy(memory->device, bytes))
            return PUMICE_OK;
        memory->copied_bytes = bytes;
        PM_TRY(require_copy(memory, err));
        memcpy(memory->copy, data, bytes);
    }
    memory->copied_writes = pm_buffer_writes(memory->storage.range.buffer);
    return PUMICE_OK;
}

static bool can_move(const pm_tensor_memory *memory) {
    const pumice_buffer *buffer = memory->storage.range.buffer;
    return memory->may_move && !(buffer && pm_buffer_is_pinned(buffer));
}

bool pm_memory_is_copied(const pm_tensor_memory *memory) {
    return memory->may_move && !memory->has_moved &&
           memory->copied_writes == pm_buffer_writes(memory->storage.range.buffer);
}

/* Needs the lock, and the copy. */
static void leave_gpu(pm_tensor_memory *memory) {
    memory->has_moved = true;
    if (memory->storage.range.buffer)
        pm_buffer_abandon(memory->storage.range.buffer);
}

pumice_status pm_memory_move(pm_tensor_memory *memory, bool can_spare_gpu, const pumice_error *failure,
                             pumice_error *err) {
    if (!pm_cpu_takes_over(memory->device, failure->status) || !can_move(memory) ||
        !(can_spare_gpu || memory->has_moved))
        return pm_pass_on(failure, err);
    pm_mutex *lock = pm_device_takeover(memory->device)->lock;
    pm_mutex_lock(lock);
    pumice_status status = require_copy(memory, err);
    if (status == PUMICE_OK)
        leave_gpu(memory);
    pm_mutex_unlock(lock);
    if (status == PUMICE_OK)
        pm_report_moving(memory->device, failure);
    return status;
}

pm_storage pm_memory_storage(const pm_tensor_memory *memory) {
    return memory->has_moved ? (pm_storage){.host = memory->copy, .count = memory->storage.count} : memory->storage;
}

static pumice_weights *weights_of(const pm_stage *stage) {
    return stage->node.op == PM_OP_TENSOR && stage->node.tensor ? (pumice_weights *)stage->held : NULL;
}

static pm_tensor_memory *memory_of(const pm_stage *stage) {
    return stage->node.op == PM_OP_TENSOR ? NULL : (pm_tensor_memory *)stage->held;
}

pumice_status pm_graph_survey(pumice_graph *graph, pumice_error *err) {
    bool has_moved = graph->has_moved;
    for (size_t i = 0; pm_device_standby(graph->device) && i < graph->stages.count; i++) {
        pm_stage *stage = &graph->stages.items[i];
        const pm_tensor_memory *memory = memory_of(stage);
        stage->was_copied = memory && pm_memory_is_copied(memory);
        has_moved |= memory ? memory->has_moved : weights_of(stage) && weights_of(stage)->has_moved;
    }
    if (has_moved)
        return pm_fail(
            err, PUMICE_ERR_DEVICE,
            "a part of the graph's data has moved to the CPU, as the GPU failed, and the rest needs the GPU");
    return PUMICE_OK;
}

typedef struct mover {
    const pumice_graph *graph;
    pumice_stream *stream;
    bool has_started;
    pumice_error *hindrance;
} mover;

static bool is_first_use(const pumice_graph *graph, const pm_stage *stage) {
    const pm_stage *first = graph->stages.items;
    while (first->held != stage->held)
        first++;
    return first == stage;
}

static bool is_stored(const pumice_graph *graph, const pm_tensor_memory *memory) {
    for (size_t i = 0; i < graph->stages.count; i++)
        if (graph->stages.items[i].node.op == PM_OP_STORE && memory_of(&graph->stages.items[i]) == memory)
            return true;
    return false;
}

static bool read_back(const mover *m, pm_tensor_memory *memory) {
    if (m->has_started && is_stored(m->graph, memory))
        return false;
    pumice_stream *own = NULL;
    if (!m->stream && pumice_stream_create(memory->device, &own, m->hindrance) != PUMICE_OK)
        return false;
    bool is_read =
        pumice_stream_read(own ? own : m->stream, memory->storage.range, memory->copy, m->hindrance) == PUMICE_OK;
    pumice_stream_destroy(own);
    return is_read;
}

/* Gives the copy what the run is to find there. */
static bool secure_memory(const mover *m, const pm_stage *stage, pm_tensor_memory *memory) {
    if (memory->has_moved || !is_first_use(m->graph, stage))
        return true;
    if (!can_move(memory) || require_copy(memory, m->hindrance) != PUMICE_OK)
        return false;
    bool is_overwritten = stage->node.op == PM_OP_STORE && pm_view_count(&stage->node.view) == memory->storage.count;
    return stage->was_copied || is_overwritten || read_back(m, memory);
}

static bool secure_weights(const mover *m, pumice_weights *weights) {
    if (weights->has_moved || weights->twin)
        return true;
    const pumice_weights_desc *desc =
        PUMICE_DESC(pumice_weights_desc, .format = weights->format, .encoded = weights->host_copy,
                    .encoded_bytes = weights->copied_bytes);
    return weights->host_copy &&
           pumice_weights_create(pm_device_standby(weights->device), desc, &weights->twin, m->hindrance) == PUMICE_OK;
}

static bool secure(const mover *m, const pm_stage *stage) {
    if (memory_of(stage))
        return secure_memory(m, stage, memory_of(stage));
    return weights_of(stage) ? secure_weights(m, weights_of(stage)) : stage->node.op != PM_OP_CALLBACK;
}

pumice_status pm_graph_move(pumice_graph *graph, pumice_stream *stream, bool has_started, const pumice_error *failure,
                            pumice_error *err) {
    if (!pm_cpu_takes_over(graph->device, failure->status) || pm_stream_is_recording(stream))
        return pm_pass_on(failure, err);
    pumice_error hindrance = {0};
    const mover m = {graph, stream, has_started, &hindrance};
    pm_mutex *lock = pm_device_takeover(graph->device)->lock;
    pm_mutex_lock(lock);
    bool has_all = true;
    for (size_t i = 0; i < graph->stages.count && has_all; i++)
        has_all = secure(&m, &graph->stages.items[i]);
    for (size_t i = 0; i < graph->stages.count && has_all; i++)
        if (memory_of(&graph->stages.items[i]))
            leave_gpu(memory_of(&graph->stages.items[i]));
    pm_mutex_unlock(lock);
    if (hindrance.status == PUMICE_ERR_MEMORY)
        return pm_fail_takeover(failure, &hindrance, err);
    if (!has_all)
        return pm_pass_on(failure, err);
    pm_report_moving(graph->device, failure);
    return PUMICE_OK;
}

pm_node pm_moved_node(const pm_stage *stage) {
    pm_node node = stage->node;
    const pumice_weights *weights = weights_of(stage);
    if (weights && !weights->has_moved)
        node.tensor = weights->twin->matrix;
    if (memory_of(stage))
        node.storage = pm_memory_storage(memory_of(stage));
    return node;
}
