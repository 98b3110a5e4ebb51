#include "sam2/runner.h"

#include "gpu/takeover.h"
#include "ops/tensor.h"
#include "sam2/frame.h"

#include <inttypes.h>
#include <string.h>

pumice_status pm_sam2_block_create(const pm_sam2_runner *runner, uint64_t words, pumice_memory memory,
                                   pm_sam2_block *block, pumice_error *err) {
    pumice_device *device = runner->model->device;
    if (words > UINT32_MAX)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%" PRIu64 " values are too many for one array", words);
    pumice_buffer *buffer = NULL;
    if (runner->stream)
        PM_TRY(pumice_buffer_create(
            device, PUMICE_DESC(pumice_buffer_desc, .size = words * sizeof(float), .memory = memory), &buffer, err));
    pumice_status status = pumice_tensor_create(
        device, PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE((uint32_t)words), .range = {buffer}),
        &block->tensor, err);
    if (status == PUMICE_OK) {
        block->storage = block->tensor->memory->storage;
        block->host = buffer ? pumice_buffer_mapped(buffer) : block->storage.host;
    }
    pumice_buffer_destroy(buffer);
    return status;
}

void pm_sam2_block_free(pm_sam2_block *block) {
    pumice_tensor_destroy(block->tensor);
    *block = (pm_sam2_block){0};
}

pm_storage pm_sam2_slice(pm_storage storage, uint32_t first, uint32_t count) {
    if (storage.host)
        storage.host = (float *)storage.host + first;
    else
        storage.range.offset += first * sizeof(float);
    storage.count = count;
    return storage;
}

pm_storage pm_sam2_part(const pm_sam2_block *block, uint32_t index, uint32_t count) {
    return pm_sam2_slice(block->storage, index * count, count);
}

pumice_range pm_sam2_range(pm_storage storage) {
    return (pumice_range){storage.range.buffer, storage.range.offset, storage.count * sizeof(float)};
}

pm_storage pm_sam2_logits_at(const pm_sam2_runner *runner, uint32_t index) {
    return pm_sam2_part(&runner->logits, index, pm_sam2_mask_words(&runner->network->sizes));
}

pumice_status pm_sam2_runner_start(pm_sam2_runner *runner, pumice_sam2 *model, uint32_t most_masks, pumice_error *err) {
    *runner = (pm_sam2_runner){model, model->network, .has_standby = pm_device_standby(model->device) != NULL};
    const pm_sam2_sizes *sizes = &model->network->sizes;
    size_t logits = (size_t)most_masks * pm_sam2_mask_words(sizes);
    if (runner->has_standby) {
        runner->kept_logits = PM_NEW(float, logits);
        runner->arrived_logits = PM_NEW(float, logits);
        if (!runner->kept_logits || !runner->arrived_logits)
            return pm_fail_memory(err);
    }
    if (!pm_is_cpu(model->device))
        PM_TRY(pumice_stream_create(model->device, &runner->stream, err));
    PM_TRY(pm_sam2_block_create(runner, (uint64_t)sizes->image * sizes->image * (runner->stream ? 4 : 3),
                                PUMICE_MEMORY_DEVICE, &runner->pixels, err));
    runner->pixels.storage.has_spare_gaps = true;
    PM_TRY(pm_sam2_block_create(runner, pm_sam2_encoding_words(sizes), PUMICE_MEMORY_DEVICE, &runner->encoding, err));
    return pm_sam2_block_create(runner, logits, PUMICE_MEMORY_DEVICE, &runner->logits, err);
}

static void destroy_stage(const pm_sam2_runner *runner, pm_sam2_stage *stage) {
    pumice_recording_destroy(stage->recording);
    pumice_recording_destroy(stage->shared_recording);
    runner->network->backend->ops->program_destroy(stage->program);
    pm_graph_free(&stage->graph);
    for (size_t i = 0; i < PM_COUNT(stage->blocks); i++)
        pm_sam2_block_free(&stage->blocks[i]);
    pm_free(stage);
}

static void drop_stage(pm_sam2_runner *runner, size_t index) {
    destroy_stage(runner, runner->stages.items[index]);
    runner->stages.items[index] = runner->stages.items[--runner->stages.count];
}

void pm_sam2_drop_stages(pm_sam2_runner *runner, const pm_sam2_stage_kind *kind) {
    for (size_t i = runner->stages.count; i-- > 0;)
        if (runner->stages.items[i]->kind == kind)
            drop_stage(runner, i);
}

void pm_sam2_runner_free(pm_sam2_runner *runner) {
    while (runner->stages.count > 0)
        drop_stage(runner, 0);
    pm_free(runner->stages.items);
    pumice_stream_destroy(runner->stream);
    pm_sam2_block_free(&runner->pixels);
    pm_sam2_block_free(&runner->encoding);
    pm_sam2_block_free(&runner->logits);
    pm_free(runner->kept_logits);
    pm_free(runner->arrived_logits);
}

/* `encoder` may be NULL. */
static pumice_status record(const pm_sam2_runner *runner, const pm_sam2_stage *stage, const pm_sam2_stage *encoder,
                            pumice_recording **recording, pumice_error *err) {
    const pm_backend_ops *ops = runner->network->backend->ops;
    PM_TRY(pumice_stream_begin_recording(runner->stream, err));
    pumice_status status = encoder ? ops->enqueue_beside(encoder->program, stage->program, runner->stream, err)
                                   : ops->enqueue(stage->program, 0, runner->stream, err);
    pumice_recording *made;
    pumice_status ended = pumice_stream_end_recording(runner->stream, &made, status == PUMICE_OK ? err : NULL);
    if (status == PUMICE_OK)
        *recording = made;
    else
        pumice_recording_destroy(made);
    return status == PUMICE_OK ? ended : status;
}

static pumice_status compile(const pm_sam2_runner *runner, pm_sam2_stage *stage, pumice_error *err) {
    pm_backend *backend = runner->network->backend;
    pm_program_options options = {runner->model->precision, .enqueued = true, .reordered = true};
    PM_TRY(backend->ops->program_create(backend, &stage->graph, 1, &options, &stage->program, err));
    return runner->stream ? record(runner, stage, NULL, &stage->recording, err) : PUMICE_OK;
}

static pumice_status add_stage(pm_sam2_runner *runner, const pm_sam2_stage_kind *kind, const void *key,
                               pm_sam2_stage **added, pumice_error *err) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers.
    pm_sam2_stage *stage = PM_RESERVE(&runner->stages, runner->stages.count + 1) ? PM_NEW(pm_sam2_stage, 1) : NULL;
    if (!stage)
        return pm_fail_memory(err);
    stage->kind = kind;
    stage->last_use = runner->uses;
    memcpy(stage->key, key, kind->key_bytes);
    kind->build(runner, stage, key);
    pumice_status status = compile(runner, stage, err);
    if (status == PUMICE_OK)
        *added = runner->stages.items[runner->stages.count++] = stage;
    else
        destroy_stage(runner, stage);
    return status;
}

pumice_status pm_sam2_find_stage(pm_sam2_runner *runner, const pm_sam2_stage_kind *kind, const void *key,
                                 pm_sam2_stage **stage, pumice_error *err) {
    runner->uses++;
    size_t others = 0, oldest = 0;
    for (size_t i = 0; i < runner->stages.count; i++) {
        pm_sam2_stage *kept = runner->stages.items[i];
        if (kept->kind != kind)
            continue;
        if (memcmp(kept->key, key, kind->key_bytes) == 0) {
            kept->last_use = runner->uses;
            *stage = kept;
            return PUMICE_OK;
        }
        if (others++ == 0 || kept->last_use < runner->stages.items[oldest]->last_use)
            oldest = i;
    }
    if (others == kind->kept)
        drop_stage(runner, oldest);
    return add_stage(runner, kind, key, stage, err);
}

pm_storage pm_sam2_add_block(const pm_sam2_runner *runner, pm_sam2_stage *stage, uint32_t index, uint64_t words,
                             pumice_memory memory) {
    if (stage->graph.error.status == PUMICE_OK)
        (void)pm_sam2_block_create(runner, words, memory, &stage->blocks[index], &stage->graph.error);
    return stage->blocks[index].storage;
}

static pm_view whole(pm_storage storage) {
    return (pm_view){.rank = 1, .shape = {storage.count}, .strides = {1}};
}

pm_value pm_sam2_load(pm_graph *graph, pm_storage storage, uint32_t columns) {
    return pm_graph_load(graph, storage,
                         &(pm_view){.rank = 2, .shape = {storage.count / columns, columns}, .strides = {columns, 1}});
}

pm_value pm_sam2_load_indices(pm_graph *graph, pm_storage storage) {
    pm_view view = whole(storage);
    return pm_graph_load_indices(graph, storage, &view);
}

void pm_sam2_store(pm_graph *graph, pm_value x, pm_storage storage) {
    pm_view view = whole(storage);
    pm_graph_store(graph, x, storage, &view);
}

pumice_status pm_sam2_run(pm_sam2_runner *runner, const pm_sam2_stage *stage, pumice_error *err) {
    if (runner->stream) {
        runner->network->backend->ops->count_replay(stage->program);
        return pumice_stream_replay(runner->stream, stage->recording, err);
    }
    PM_TRY(pm_sam2_require_unchanged(runner->network, err));
    return runner->network->backend->ops->enqueue(stage->program, 0, NULL, err);
}

pumice_status pm_sam2_run_postponed(pm_sam2_runner *runner, pumice_error *err) {
    if (runner->postponed)
        PM_TRY(pm_sam2_run(runner, runner->postponed, err));
    runner->postponed = NULL;
    return PUMICE_OK;
}

pumice_status pm_sam2_run_encoder(pm_sam2_runner *runner, const pm_sam2_stage *encoder, pumice_error *err) {
    pm_sam2_stage *postponed = runner->postponed;
    if (!postponed || !runner->stream) {
        PM_TRY(pm_sam2_run_postponed(runner, err));
        return pm_sam2_run(runner, encoder, err);
    }
    if (!postponed->shared_recording)
        PM_TRY(record(runner, postponed, encoder, &postponed->shared_recording, err));
    PM_TRY(pumice_stream_replay(runner->stream, postponed->shared_recording, err));
    runner->network->backend->ops->count_replay(postponed->program);
    runner->network->backend->ops->count_replay(encoder->program);
    runner->postponed = NULL;
    return PUMICE_OK;
}

pumice_status pm_sam2_copy(pm_sam2_runner *runner, pm_storage to, pm_storage from, pumice_error *err) {
    if (from.count == 0)
        return PUMICE_OK;
    if (runner->stream)
        return pumice_stream_copy(runner->stream, pm_sam2_range(to), pm_sam2_range(from), err);
    memcpy(to.host, from.host, from.count * sizeof(float));
    return PUMICE_OK;
}

pumice_status pm_sam2_fill(pm_sam2_runner *runner, pm_storage to, uint32_t word, pumice_error *err) {
    if (runner->stream)
        return pumice_stream_fill(runner->stream, pm_sam2_range(to), word, err);
    for (uint32_t i = 0; i < to.count; i++)
        memcpy((uint32_t *)to.host + i, &word, sizeof word);
    return PUMICE_OK;
}

pumice_status pm_sam2_fill_value(pm_sam2_runner *runner, pm_storage to, float value, pumice_error *err) {
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return pm_sam2_fill(runner, to, word, err);
}

pumice_status pm_sam2_write(pm_sam2_runner *runner, pm_storage to, const void *data, pumice_error *err) {
    if (runner->stream)
        return pumice_stream_write(runner->stream, pm_sam2_range(to), data, err);
    memcpy(to.host, data, to.count * sizeof(float));
    return PUMICE_OK;
}

pumice_status pm_sam2_read(pm_sam2_runner *runner, pm_storage from, void *data, pumice_error *err) {
    if (runner->stream)
        return pumice_stream_read(runner->stream, pm_sam2_range(from), data, err);
    memcpy(data, from.host, from.count * sizeof(float));
    return PUMICE_OK;
}

pumice_status pm_sam2_wait(pm_sam2_runner *runner, pumice_error *err) {
    return runner->stream ? pumice_stream_wait(runner->stream, err) : PUMICE_OK;
}

pumice_status pm_sam2_end_call(pm_sam2_runner *runner, pumice_status status, pumice_error *err) {
    if (status != PUMICE_OK) {
        (void)pm_sam2_wait(runner, NULL);
        return status;
    }
    return runner->stream ? pumice_stream_flush(runner->stream, err) : PUMICE_OK;
}
