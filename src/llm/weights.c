/* Listing the tensors that an architecture calls for, and making them. */
#include "llm/weights.h"

#include "llm/finder.h"

#include <math.h>
#include <string.h>

static uint64_t bytes_of(const pm_host_matrix *matrix) {
    return pm_matrix_bytes(matrix->type, matrix->rows, matrix->columns);
}

static void append(pm_weights *weights, pm_wanted wanted, pm_tensor_desc desc) {
    /* A router is small, and its rounding would change which experts run. */
    if (desc.layout == PM_LAYOUT_MATRIX && wanted.part != PM_ROUTER)
        pm_matrix_quantise(&desc.source, weights->quant);
    uint64_t bytes = bytes_of(&desc.source) * PM_MAX(desc.stack_count, 1);
    uint32_t layer = wanted.part < PM_EMBEDDING ? wanted.layer : PM_NO_LAYER;
    weights->descs[weights->count] = desc;
    weights->uses[weights->count++] = (pm_weight_use){layer, wanted.part, wanted.is_bias, desc.stack_count > 0, bytes};
    weights->bytes += bytes;
}

static pumice_status add_experts(pm_finder *finder, pm_weights *weights, pm_wanted wanted, pumice_error *err) {
    uint32_t count = finder->architecture->experts;
    const void **stack = PM_ARENA_NEW(&weights->arena, const void *, count);
    if (!stack)
        return pm_fail_memory(err);
    pm_tensor_desc desc = {.layout = PM_LAYOUT_MATRIX, .stack = stack, .stack_count = count};
    for (wanted.expert = 0; wanted.expert < count; wanted.expert++) {
        pm_host_matrix expert;
        PM_TRY(pm_finder_take(finder, wanted, &expert, err));
        if (wanted.expert == 0)
            desc.source = expert;
        if (expert.type != desc.source.type)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "tensor %s has another type than %s", expert.name,
                           desc.source.name);
        stack[wanted.expert] = expert.data;
    }
    append(weights, wanted, desc);
    return PUMICE_OK;
}

static pumice_status add(pm_finder *finder, pm_weights *weights, pm_wanted wanted, pumice_error *err) {
    if (pm_parts_have(PM_EXPERTS, wanted.part))
        return add_experts(finder, weights, wanted, err);
    pm_tensor_desc desc = {.layout = pm_wanted_is_vector(wanted) ? PM_LAYOUT_ARRAY : PM_LAYOUT_MATRIX};
    PM_TRY(pm_finder_take(finder, wanted, &desc.source, err));
    append(weights, wanted, desc);
    return PUMICE_OK;
}

static pumice_status add_bias(pm_finder *finder, pm_weights *weights, pm_part part, uint32_t layer, pumice_error *err) {
    const pm_architecture *model = finder->architecture;
    pm_wanted bias = {part, layer, .is_bias = true};
    bool has_bias =
        pm_parts_have(model->biased, part) || (pm_parts_have(model->maybe_biased, part) && pm_finder_has(finder, bias));
    return has_bias ? add(finder, weights, bias, err) : PUMICE_OK;
}

static pumice_status add_part(pm_finder *finder, pm_weights *weights, pm_part part, uint32_t layer, pumice_error *err) {
    if (!pm_parts_have(finder->architecture->parts, part))
        return PUMICE_OK;
    PM_TRY(add(finder, weights, (pm_wanted){part, layer}, err));
    return add_bias(finder, weights, part, layer, err);
}

/* Adds the embedding, and the output matrix unless that is the same. A tied pair may be stored under either name, or
 * twice. */
static pumice_status add_embedding_and_output(pm_finder *finder, pm_architecture *model, pm_weights *weights,
                                              pumice_error *err) {
    const pm_wanted embedding = {PM_EMBEDDING};
    const pm_wanted output = {PM_OUTPUT};
    bool has_output = pm_finder_has(finder, output);
    bool stored_as_output = model->may_tie && has_output && !pm_finder_has(finder, embedding) &&
                            pm_checkpoint_kind_of(finder->checkpoint) != PM_CHECKPOINT_GGUF;
    pm_host_matrix first;
    pm_host_matrix second;
    PM_TRY(pm_finder_take(finder, stored_as_output ? output : embedding, &first, err));
    model->vocabulary = first.rows;
    append(weights, embedding, (pm_tensor_desc){first, PM_LAYOUT_MATRIX});
    if (stored_as_output || (model->may_tie && !has_output))
        return PUMICE_OK;
    PM_TRY(pm_finder_take(finder, output, &second, err));
    if (!model->may_tie || first.type != second.type || memcmp(first.data, second.data, bytes_of(&first)) != 0)
        append(weights, output, (pm_tensor_desc){second, PM_LAYOUT_MATRIX});
    return PUMICE_OK;
}

/* GGUF holds Llama 3's scaling as one list of divisors, and LongRoPE as two. */
static pumice_status take_rope_divisors(pm_finder *finder, pm_architecture *model, pumice_error *err) {
    static const char ANY_CONTEXT[] = "rope_freqs.weight";
    static const char *const BY_CONTEXT[] = {"rope_factors_short.weight", "rope_factors_long.weight"};
    pm_rope *rope = &model->ropes[0];
    size_t index = 0;
    bool has_one_list = pm_checkpoint_find_tensor(finder->checkpoint, ANY_CONTEXT, &index);
    rope->has_divisors |= has_one_list || pm_checkpoint_find_tensor(finder->checkpoint, BY_CONTEXT[0], &index);
    for (size_t list = 0; rope->has_divisors && list < PM_COUNT(BY_CONTEXT); list++) {
        const char *name = has_one_list ? ANY_CONTEXT : BY_CONTEXT[list];
        PM_TRY(pm_finder_take_named(finder, name, model->rotary_size / 2, rope->divisors[list], err));
        for (uint32_t i = 0; i < model->rotary_size / 2; i++)
            if (!isnormal(rope->divisors[list][i]) || rope->divisors[list][i] < 0)
                return pm_fail(err, PUMICE_ERR_FORMAT, "tensor %s must hold numbers above 0", name);
    }
    return PUMICE_OK;
}

pumice_status pm_weights_find(const pm_checkpoint *checkpoint, pm_architecture *architecture, pm_type quant,
                              pm_weights *weights, pumice_error *err) {
    *weights = (pm_weights){.layers = architecture->layers, .quant = quant};
    size_t most = (size_t)2 * PM_PART_COUNT * architecture->layers;
    weights->descs = PM_ARENA_NEW(&weights->arena, pm_tensor_desc, most);
    weights->uses = weights->descs ? PM_ARENA_NEW(&weights->arena, pm_weight_use, most) : NULL;
    if (!weights->uses)
        return pm_fail_memory(err);
    pm_finder finder;
    PM_TRY(pm_finder_start(&finder, checkpoint, architecture, &weights->arena, err));
    for (uint32_t layer = 0; layer < architecture->layers; layer++)
        for (pm_part part = 0; part < PM_EMBEDDING; part++)
            PM_TRY(add_part(&finder, weights, part, layer, err));
    PM_TRY(add_part(&finder, weights, PM_OUTPUT_NORM, 0, err));
    PM_TRY(add_embedding_and_output(&finder, architecture, weights, err));
    PM_TRY(add_bias(&finder, weights, PM_OUTPUT, 0, err));
    if (pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_GGUF)
        PM_TRY(take_rope_divisors(&finder, architecture, err));
    return pm_finder_refuse_rest(&finder, err);
}

pumice_status pm_weights_place(pm_weights *weights, pm_backend *backend, const pumice_progress *progress,
                               pumice_error *err) {
    pm_tensor **tensors = PM_ARENA_NEW(&weights->arena, pm_tensor *, weights->count);
    weights->parts = tensors ? pm_arena_alloc(&weights->arena, weights->layers, sizeof *weights->parts) : NULL;
    if (!weights->parts)
        return pm_fail_memory(err);
    PM_TRY(backend->ops->tensors_create(backend, weights->descs, weights->count, progress, tensors, err));
    weights->tensors = tensors;
    for (size_t i = 0; i < weights->count; i++) {
        const pm_weight_use *use = &weights->uses[i];
        pm_part_weights *part = &weights->parts[use->layer == PM_NO_LAYER ? 0 : use->layer][use->part];
        *(use->is_bias ? &part->bias : &part->weight) = tensors[i];
    }
    pm_part_weights *outer = weights->parts[0];
    if (!outer[PM_OUTPUT].weight)
        outer[PM_OUTPUT].weight = outer[PM_EMBEDDING].weight;
    return PUMICE_OK;
}

void pm_weights_free(pm_weights *weights, pm_backend *backend) {
    for (size_t i = 0; weights->tensors && i < weights->count; i++)
        backend->ops->tensor_destroy(weights->tensors[i]);
    pm_arena_free(&weights->arena);
}
