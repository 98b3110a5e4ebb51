/* A graph's life: making it, compiling it and running it. */
#include "backend/backend.h"
#include "check/guard.h"
#include "gpu/takeover.h"
#include "ops/lower.h"
#include "ops/moving.h"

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

static void drop_backend(pumice_graph *graph) {
    drop_program(graph);
    if (graph->backend)
        graph->backend->ops->destroy(graph->backend);
    graph->backend = NULL;
}

void pumice_graph_destroy(pumice_graph *graph) {
    if (!graph)
        return;
    pumice_stream_destroy(graph->stream);
    drop_backend(graph);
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

static pumice_device *place_of(const pumice_graph *graph) {
    return graph->has_moved ? pm_device_standby(graph->device) : graph->device;
}

static pumice_status compile(pumice_graph *graph, pumice_error *err) {
    if (!graph->backend)
        PM_TRY(pm_guarded_backend_create(place_of(graph), &graph->backend, err));
    if (graph->program && graph->compiled_stages == graph->stages.count)
        return PUMICE_OK;
    drop_program(graph);
    pm_lower_graph(graph, &graph->lowered);
    graph->compiled_stages = graph->stages.count;
    /* The CPU narrows to 8 bits or not at all. */
    bool narrows = graph->options.f16_operands && !pm_is_cpu(place_of(graph));
    pm_program_options options = {narrows ? PUMICE_PRECISION_DEFAULT : PUMICE_PRECISION_F32, .only_f16 = true,
                                  .enqueued = true};
    return graph->backend->ops->program_create(graph->backend, &graph->lowered, 1, &options, &graph->program, err);
}

static pumice_status compile_unmoved(pumice_graph *graph, pumice_error *err) {
    PM_TRY(pm_graph_survey(graph, err));
    return compile(graph, err);
}

pumice_status pumice_graph_compile(pumice_graph *graph, pumice_error *err) {
    PM_TRY(pm_build_status(graph, err));
    pumice_error failure;
    pumice_status status = compile_unmoved(graph, &failure);
    /* Moving is left to a run, which knows the stream that the tensors are on. */
    return status == PUMICE_OK || pm_cpu_takes_over(graph->device, status) ? PUMICE_OK : pm_pass_on(&failure, err);
}

static pumice_status start(pumice_graph *graph, pumice_stream *stream, pumice_error *err) {
    if (stream || pm_is_cpu(place_of(graph)))
        return graph->backend->ops->enqueue(graph->program, 0, stream, err);
    if (!graph->stream)
        PM_TRY(pumice_stream_create(graph->device, &graph->stream, err));
    pumice_status status = graph->backend->ops->enqueue(graph->program, 0, graph->stream, err);
    pumice_status waited = pumice_stream_wait(graph->stream, status == PUMICE_OK ? err : NULL);
    return status == PUMICE_OK ? waited : status;
}

pumice_status pumice_graph_run(pumice_graph *graph, pumice_stream *stream, pumice_error *err) {
    PM_TRY(pm_build_status(graph, err));
    pumice_error failure;
    bool starts = compile_unmoved(graph, &failure) == PUMICE_OK;
    if (starts && start(graph, stream, &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(pm_graph_move(graph, stream, starts, &failure, err));
    if (!graph->has_moved)
        drop_backend(graph);
    graph->has_moved = true;
    PM_TRY(compile(graph, err));
    return start(graph, NULL, err);
}

pumice_status pumice_probe_matrix_kernels(pumice_device *device, bool *usable, pumice_error *err) {
    *usable = false;
    pm_backend *backend;
    PM_TRY(pm_backend_create(device, &backend, err));
    *usable = backend->has_matrix_kernels;
    backend->ops->destroy(backend);
    return PUMICE_OK;
}
