/* A graph's life: making it, compiling it and running it. */
#include "backend/backend.h"
#include "ops/lower.h"

pumice_status pumice_graph_create(pumice_device *device, const pumice_graph_desc *desc, pumice_graph **graph,
                                  pumice_error *err) {
    *graph = NULL;
    pumice_graph_desc options;
    PM_TRY(PM_DESC_READ(pumice_graph_desc, &options, desc, err));
    *graph = PM_NEW(pumice_graph, 1);
    if (!*graph)
        return pm_fail_memory(err);
    (*graph)->device = device;
    (*graph)->options = options;
    return PUMICE_OK;
}

/* Queued runs keep the buffers and kernels that they need. */
static void drop_program(pumice_graph *graph) {
    if (graph->program)
        graph->backend->ops->program_destroy(graph->program);
    graph->program = NULL;
    pm_graph_free(&graph->lowered);
}

void pumice_graph_destroy(pumice_graph *graph) {
    if (!graph)
        return;
    pumice_stream_destroy(graph->stream);
    drop_program(graph);
    if (graph->backend)
        graph->backend->ops->destroy(graph->backend);
    for (size_t i = 0; i < graph->stages.count; i++)
        if (graph->stages.items[i].held)
            pm_resource_release(graph->stages.items[i].held);
    for (size_t i = 0; i < graph->names.count; i++)
        pm_free(graph->names.items[i].name);
    pm_free(graph->stages.items);
    pm_free(graph->operands.items);
    pm_free(graph->arrays.items);
    pm_free(graph->names.items);
    pm_free(graph);
}

pumice_status pumice_graph_compile(pumice_graph *graph, pumice_error *err) {
    PM_TRY(pm_build_status(graph, err));
    if (graph->program && graph->compiled_stages == graph->stages.count)
        return PUMICE_OK;
    drop_program(graph);
    if (!graph->backend)
        PM_TRY(pm_backend_create(graph->device, &graph->backend, err));
    pm_lower_graph(graph, &graph->lowered);
    graph->compiled_stages = graph->stages.count;
    /* The CPU narrows to 8 bits or not at all. */
    bool narrows = graph->options.f16_operands && !pm_is_cpu(graph->device);
    pm_program_options options = {narrows ? PUMICE_PRECISION_DEFAULT : PUMICE_PRECISION_F32, .enqueued = true};
    return graph->backend->ops->program_create(graph->backend, &graph->lowered, 1, &options, &graph->program, err);
}

pumice_status pumice_graph_run(pumice_graph *graph, pumice_stream *stream, pumice_error *err) {
    PM_TRY(pumice_graph_compile(graph, err));
    if (stream || pm_is_cpu(graph->device))
        return graph->backend->ops->enqueue(graph->program, 0, stream, err);
    if (!graph->stream)
        PM_TRY(pumice_stream_create(graph->device, &graph->stream, err));
    pumice_status status = graph->backend->ops->enqueue(graph->program, 0, graph->stream, err);
    pumice_status waited = pumice_stream_wait(graph->stream, status == PUMICE_OK ? err : NULL);
    return status == PUMICE_OK ? waited : status;
}

pumice_status pumice_probe_matrix_kernels(pumice_device *device, bool *usable, pumice_error *err) {
    *usable = false;
    pm_backend *backend;
    PM_TRY(pm_backend_create(device, &backend, err));
    *usable = backend->has_matrix_kernels;
    backend->ops->destroy(backend);
    return PUMICE_OK;
}
