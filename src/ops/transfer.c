/* Moves a tensor's elements to and from the host. A strided one passes through a contiguous twin on its device, so that
 * what lies between its elements is never touched. */
#include "ops/moving.h"

#include <string.h>

/* Loads and stores keep every bit, so indices may travel as f32. */
static pumice_status copy_on_device(pumice_tensor to, pumice_tensor from, pumice_stream *stream, pumice_error *err) {
    to.info.type = from.info.type = PUMICE_SCALAR_F32;
    pumice_graph *graph;
    PM_TRY(pumice_graph_create(to.memory->device, NULL, &graph, err));
    pumice_store(graph, &to, pumice_load(graph, &from));
    pumice_status status = pumice_graph_run(graph, stream, err);
    pumice_graph_destroy(graph);
    return status;
}

/* One of `source` and `target` is NULL. */
static pumice_status move_through_stream(const pumice_tensor *tensor, pumice_stream *stream, const void *source,
                                         void *target, pumice_error *err) {
    pumice_stream *own = NULL;
    if (!stream) {
        PM_TRY(pumice_stream_create(tensor->memory->device, &own, err));
        stream = own;
    }
    pumice_status status = source ? pumice_stream_write(stream, tensor->info.range, source, err)
                                  : pumice_stream_read(stream, tensor->info.range, target, err);
    if (own && status == PUMICE_OK)
        status = pumice_stream_wait(own, err);
    pumice_stream_destroy(own);
    return status;
}

static pumice_status move_contiguous(const pumice_tensor *tensor, pumice_stream *stream, const void *source,
                                     void *target, pumice_error *err) {
    pm_tensor_memory *memory = tensor->memory;
    if (!pm_memory_storage(memory).host) {
        bool overwrites = source && tensor->info.count == memory->storage.count;
        bool can_spare_gpu = overwrites || pm_memory_is_copied(memory);
        pumice_error failure;
        if (move_through_stream(tensor, stream, source, target, &failure) == PUMICE_OK)
            return overwrites ? pm_memory_note_contents(memory, source, err) : PUMICE_OK;
        PM_TRY(pm_memory_move(memory, can_spare_gpu, &failure, err));
    }
    float *first = (float *)pm_memory_storage(memory).host + tensor->info.layout.offset;
    memcpy(target ? target : first, source ? source : first, tensor->info.count * sizeof(float));
    return PUMICE_OK;
}

static pumice_status move(const pumice_tensor *tensor, pumice_stream *stream, const void *source, void *target,
                          pumice_error *err) {
    const pumice_layout *layout = &tensor->info.layout;
    if (tensor->info.count == 0)
        return PUMICE_OK;
    if (!source && !target)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the data for a tensor of %s is NULL", PM_SHAPE_TEXT(layout->shape));
    if (pm_layout_is_contiguous(layout))
        return move_contiguous(tensor, stream, source, target, err);
    pumice_tensor *twin;
    PM_TRY(pumice_tensor_create(tensor->memory->device,
                                PUMICE_DESC(pumice_tensor_desc, .shape = layout->shape, .data = source), &twin, err));
    pumice_status status =
        source ? copy_on_device(*tensor, *twin, stream, err) : copy_on_device(*twin, *tensor, stream, err);
    if (status == PUMICE_OK && target)
        status = move_contiguous(twin, stream, NULL, target, err);
    pumice_tensor_destroy(twin);
    return status;
}

pumice_status pumice_tensor_write(const pumice_tensor *tensor, pumice_stream *stream, const void *data,
                                  pumice_error *err) {
    return move(tensor, stream, data, NULL, err);
}

pumice_status pumice_tensor_read(const pumice_tensor *tensor, pumice_stream *stream, void *data, pumice_error *err) {
    return move(tensor, stream, NULL, data, err);
}
