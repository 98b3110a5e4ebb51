/* Compiling a model's steps once, and replaying them. */
#include "llm/runner.h"

#include "llm/forward.h"
#include "llm/names.h"

#include <string.h>

enum { MOST_STEPS = 2 * PM_MAX_BUCKETS };

struct pm_runner {
    const pumice_model *model;
    pm_runner_options options;
    pm_tensor **caches;
    size_t cache_count;
    /* For every position, since the sines of a step would hold up a fast device. */
    float *turns[PM_MAX_ROPES];
    pm_graph graphs[MOST_STEPS]; /* the buckets, and then the joint ones */
    pm_forward steps[MOST_STEPS];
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
    pm_host_matrix shape = {"the key/value cache", runner->options.cache_type, runner->options.cache_tokens,
                            architecture->kv_heads * architecture->head_size};
    for (size_t i = 0; i < count; i++)
        descs[i] = (pm_tensor_desc){shape, PM_LAYOUT_ARRAY, .on_host = i / 2 < runner->model->placement.host_layers};
    pumice_status status = backend->ops->tensors_create(backend, descs, count, NULL, runner->caches, err);
    pm_free(descs);
    if (status == PUMICE_OK)
        runner->cache_count = count;
    else
        pm_error_prefix(err, "a %s of %u tokens", runner->options.sequences > 1 ? "cache" : "context",
                        runner->options.sequences > 1 ? runner->options.cache_tokens : runner->options.context);
    return status;
}

static pm_value *named_in(const pm_runner *runner, size_t bucket) {
    return runner->named + bucket * pm_named_count(runner->model);
}

static pm_step_shape shape_of(const pm_runner_options *options, size_t bucket) {
    uint32_t table_pages = PM_DIVIDE_UP(options->context, PM_PAGE_ROWS);
    if (bucket < options->buckets.count) {
        uint32_t tokens = options->buckets.sizes[bucket];
        return (pm_step_shape){tokens, options->all_logits ? tokens : 1, table_pages};
    }
    const uint32_t *sizes = options->joint_buckets.sizes, *holding_all = sizes;
    while (*holding_all < options->sequences)
        holding_all++;
    uint32_t tokens = sizes[bucket - options->buckets.count];
    return (pm_step_shape){tokens, PM_MIN(tokens, *holding_all), table_pages, .is_joint = true};
}

static void build_step(pm_runner *runner, size_t bucket) {
    const pm_runner_options *options = &runner->options;
    pm_graph *graph = &runner->graphs[bucket];
    pm_value *named = named_in(runner, bucket);
    runner->steps[bucket] = pm_forward_build(graph, runner->model, runner->caches, shape_of(options, bucket), named);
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
    uint32_t count = options->buckets.count + options->joint_buckets.count;
    runner->named = pm_alloc(count, pm_named_count(model) * sizeof(pm_value));
    if (!runner->named)
        return pm_fail_memory(err);
    for (uint32_t i = 0; i < count; i++)
        build_step(runner, i);
    return model->backend->ops->program_create(model->backend, runner->graphs, count,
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
    for (size_t i = 0; i < MOST_STEPS; i++)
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

static void write_run(const pm_runner *runner, size_t bucket, const pm_run *run, uint32_t first_row) {
    const pm_forward *step = &runner->steps[bucket];
    const pm_sequence *sequence = run->sequence;
    uint32_t *positions = port_of(runner, bucket, step->positions).data;
    uint32_t *slots = port_of(runner, bucket, step->slots).data;
    for (uint32_t i = 0; i < run->count; i++) {
        positions[first_row + i] = sequence->cached + i;
        slots[first_row + i] = pm_sequence_slot(sequence, sequence->cached + i);
    }
    memcpy((int32_t *)port_of(runner, bucket, step->tokens).data + first_row, sequence->tokens + sequence->cached,
           run->count * sizeof(int32_t));

    size_t rotary_size = runner->model->architecture.rotary_size;
    for (uint32_t rope = 0; rope < runner->model->architecture.rope_count; rope++) {
        pm_port turns = port_of(runner, bucket, step->turns[rope]);
        for (size_t i = 0; i < run->count; i++)
            memcpy((float *)turns.data + (first_row + i) * turns.pitch,
                   runner->turns[rope] + (sequence->cached + i) * rotary_size, rotary_size * sizeof(float));
    }

    uint32_t *tables = port_of(runner, bucket, step->pages).data;
    size_t page_count = PM_DIVIDE_UP(sequence->cached + run->count, PM_PAGE_ROWS);
    for (size_t i = 0; i < (step->shape.is_joint ? run->count : 1); i++)
        memcpy(tables + (first_row + i) * step->shape.table_pages, sequence->pages, page_count * sizeof *tables);
}

/* Writes the runs one after the other, and says where each one's logits will be. */
static void write_inputs(const pm_runner *runner, size_t bucket, pm_run *runs, uint32_t run_count) {
    const pm_forward *step = &runner->steps[bucket];
    uint32_t *picked = step->picked == PM_NO_VALUE ? NULL : port_of(runner, bucket, step->picked).data;
    pm_port output = port_of(runner, bucket, step->logits);
    for (uint32_t i = 0, end = 0; i < run_count; i++) {
        write_run(runner, bucket, &runs[i], end);
        end += runs[i].count;
        if (picked)
            picked[i] = end - 1;
        size_t rows = runner->options.all_logits ? runs[i].count : 1, first = picked ? i : end - rows;
        runs[i].logits = (pumice_logits){(const float *)output.data + first * output.pitch, rows, output.pitch};
    }
}

pumice_status pm_runner_step(pm_runner *runner, pm_run *runs, uint32_t run_count, pumice_error *err) {
    if (!pm_model_has_gpu(runner->model) || pm_placement_is_split(&runner->model->placement))
        PM_TRY(pm_checkpoint_require_unchanged(runner->model->checkpoint, err));
    uint32_t count = 0;
    for (uint32_t i = 0; i < run_count; i++)
        count += runs[i].count;
    size_t bucket = run_count > 1 ? runner->options.buckets.count : 0;
    while (runner->steps[bucket].shape.most_tokens < count)
        bucket++;
    write_inputs(runner, bucket, runs, run_count);
    const uint32_t extents[PM_MAX_EXTENTS] = {[PM_EXTENT_TOKENS] = count, [PM_EXTENT_PICKED] = run_count};
    runner->last_count = 0;
    PM_TRY(runner->model->backend->ops->run(runner->program, bucket, extents, err));
    runner->last_bucket = bucket;
    runner->last_count = count;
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
