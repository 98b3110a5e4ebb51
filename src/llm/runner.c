/* Compiling a model's steps once, and replaying them. */
#include "llm/runner.h"

#include "llm/forward.h"
#include "llm/names.h"

#include <string.h>

struct pm_runner {
    const pumice_model *model;
    pm_runner_options options;
    pm_tensor **caches;
    size_t cache_count;
    /* For every position, since the sines of a step would hold up a fast device. */
    float *turns[PM_MAX_ROPES];
    pm_graph graphs[PM_MAX_BUCKETS];
    pm_forward steps[PM_MAX_BUCKETS];
    pm_value *named; /* bucket after bucket */
    pm_program *program;
    size_t last_bucket;
    uint32_t last_count; /* 0 until a step has run */
};

static pumice_status create_caches(pm_runner *runner, pumice_error *err) {
    const pm_architecture *architecture = &runner->model->architecture;
    pm_backend *backend = runner->model->backend;
    size_t count = (size_t)2 * architecture->layers;
    runner->caches = PM_NEW(pm_tensor *, count);
    pm_tensor_desc *descs = runner->caches ? PM_NEW(pm_tensor_desc, count) : NULL;
    if (!descs)
        return pm_fail_memory(err);
    pm_host_matrix shape = {"the key/value cache", runner->options.cache_type,
                            PM_ROUND_UP(runner->options.context, PM_PAGE_ROWS),
                            architecture->kv_heads * architecture->head_size};
    for (size_t i = 0; i < count; i++)
        descs[i] = (pm_tensor_desc){shape, PM_LAYOUT_ARRAY};
    pumice_status status = backend->ops->tensors_create(backend, descs, count, NULL, runner->caches, err);
    pm_free(descs);
    if (status == PUMICE_OK)
        runner->cache_count = count;
    else
        pm_error_prefix(err, "a context of %u tokens", runner->options.context);
    return status;
}

static pm_value *named_in(const pm_runner *runner, size_t bucket) {
    return runner->named + bucket * pm_named_count(runner->model);
}

static void build_step(pm_runner *runner, size_t bucket) {
    const pm_runner_options *options = &runner->options;
    pm_graph *graph = &runner->graphs[bucket];
    pm_value *named = named_in(runner, bucket);
    runner->steps[bucket] = pm_forward_build(graph, runner->model, runner->caches, options->buckets.sizes[bucket],
                                             options->all_logits, named);
    for (uint32_t i = 0; i < pm_named_count(runner->model); i++)
        if (options->watched[i])
            pm_graph_output(graph, named[i]);
}

static pumice_status build(pm_runner *runner, pumice_error *err) {
    const pumice_model *model = runner->model;
    const pm_runner_options *options = &runner->options;
    PM_TRY(create_caches(runner, err));
    for (uint32_t i = 0; i < model->architecture.rope_count; i++) {
        runner->turns[i] = pm_alloc(options->context, model->architecture.rotary_size * sizeof(float));
        if (!runner->turns[i])
            return pm_fail_memory(err);
        pm_rope_turns(&model->architecture.ropes[i], model->architecture.rotary_size / 2, options->context,
                      runner->turns[i]);
    }
    runner->named = pm_alloc(options->buckets.count, pm_named_count(model) * sizeof(pm_value));
    if (!runner->named)
        return pm_fail_memory(err);
    for (uint32_t i = 0; i < options->buckets.count; i++)
        build_step(runner, i);
    return model->backend->ops->program_create(model->backend, runner->graphs, options->buckets.count,
                                               &(pm_program_options){options->precision}, &runner->program, err);
}

pumice_status pm_runner_create(const pumice_model *model, const pm_runner_options *options, pm_runner **runner,
                               pumice_error *err) {
    *runner = NULL;
    pm_runner *created = PM_NEW(pm_runner, 1);
    if (!created)
        return pm_fail_memory(err);
    created->model = model;
    created->options = *options;
    pumice_status status = build(created, err);
    if (status == PUMICE_OK)
        *runner = created;
    else
        pm_runner_destroy(created);
    return status;
}

void pm_runner_destroy(pm_runner *runner) {
    if (!runner)
        return;
    const pm_backend_ops *ops = runner->model->backend->ops;
    ops->program_destroy(runner->program);
    for (size_t i = 0; i < PM_MAX_BUCKETS; i++)
        pm_graph_free(&runner->graphs[i]);
    for (size_t i = 0; i < runner->cache_count; i++)
        ops->tensor_destroy(runner->caches[i]);
    pm_free(runner->caches);
    for (size_t i = 0; i < PM_MAX_ROPES; i++)
        pm_free(runner->turns[i]);
    pm_free(runner->named);
    pm_free(runner);
}

static pm_port port_of(const pm_runner *runner, size_t bucket, pm_value value) {
    return runner->model->backend->ops->port(runner->program, bucket, value);
}

static void write_inputs(const pm_runner *runner, size_t bucket, const pm_pages *sequence, const int32_t *tokens,
                         uint32_t first, uint32_t count) {
    const pm_forward *step = &runner->steps[bucket];
    size_t rotary_size = runner->model->architecture.rotary_size;
    size_t page_count = runner->caches[0]->rows / PM_PAGE_ROWS;
    uint32_t *positions = port_of(runner, bucket, step->positions).data;
    uint32_t *slots = port_of(runner, bucket, step->slots).data;
    for (uint32_t row = 0; row < count; row++) {
        uint32_t position = first + row;
        positions[row] = position;
        slots[row] = pm_sequence_slot(sequence, position);
    }
    for (uint32_t i = 0; i < runner->model->architecture.rope_count; i++) {
        pm_port turns = port_of(runner, bucket, step->turns[i]);
        for (uint32_t row = 0; row < count; row++)
            memcpy((float *)turns.data + row * turns.pitch, runner->turns[i] + (first + row) * rotary_size,
                   rotary_size * sizeof(float));
    }
    memcpy(port_of(runner, bucket, step->tokens).data, tokens + first, count * sizeof *tokens);
    memcpy(port_of(runner, bucket, step->pages).data, sequence->numbers, page_count * sizeof(uint32_t));
    if (step->picks_last_row)
        *(uint32_t *)port_of(runner, bucket, step->last_row).data = count - 1;
}

pumice_status pm_runner_step(pm_runner *runner, const pm_pages *sequence, const int32_t *tokens, uint32_t first,
                             uint32_t count, pumice_logits *logits, pumice_error *err) {
    size_t bucket = 0;
    while (runner->steps[bucket].most_tokens < count)
        bucket++;
    write_inputs(runner, bucket, sequence, tokens, first, count);
    const uint32_t extents[PM_MAX_EXTENTS] = {[PM_EXTENT_TOKENS] = count};
    runner->last_count = 0;
    PM_TRY(runner->model->backend->ops->run(runner->program, bucket, extents, err));
    runner->last_bucket = bucket;
    runner->last_count = count;
    pm_port output = port_of(runner, bucket, runner->steps[bucket].logits);
    *logits = (pumice_logits){output.data, runner->options.all_logits ? count : 1, output.pitch};
    return PUMICE_OK;
}

bool pm_runner_fetch(const pm_runner *runner, uint32_t index, pumice_watched *watched) {
    if (runner->last_count == 0)
        return false;
    pm_value value = named_in(runner, runner->last_bucket)[index];
    const pm_node *node = &runner->graphs[runner->last_bucket].nodes.items[value];
    pm_port port = port_of(runner, runner->last_bucket, value);
    *watched = (pumice_watched){port.data, PM_MIN(node->rows.most, runner->last_count), node->columns, port.pitch};
    return true;
}
