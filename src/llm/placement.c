/* Experts leave the GPU first, as a token reads few of their bytes. Whole layers follow. */
#include "llm/placement.h"

#include "backend/backend.h"
#include "gpu/device.h"
#include "llm/sizes.h"

#include <inttypes.h>

/* Weights leave the GPU to make room for a default context and a step of these sizes, or of what a quarter of its
 * memory holds. */
enum { WANTED_CONTEXT = 4096, LEAST_CONTEXT = 512, WANTED_STEP = 512 };

static bool has_own_output(const pm_weights *weights) {
    for (size_t i = weights->count; i-- > 0 && weights->uses[i].layer == PM_NO_LAYER;)
        if (weights->uses[i].part == PM_OUTPUT && !weights->uses[i].is_bias)
            return true;
    return false;
}

static bool is_on_host(const pumice_model *model, const pm_weight_use *use) {
    const pm_placement *placement = &model->placement;
    if (!pm_model_has_gpu(model))
        return true;
    if (use->layer != PM_NO_LAYER)
        return use->layer < (use->is_expert ? placement->host_expert_layers : placement->host_layers);
    /* An embedding that is only looked up costs the CPU nothing. */
    bool is_only_looked_up = use->part == PM_EMBEDDING && has_own_output(&model->weights);
    return placement->host_output || (is_only_looked_up && placement->host_layers > 0);
}

static void mark_weights(pumice_model *model, pumice_estimate *estimate) {
    estimate->gpu.weights = estimate->host.weights = 0;
    for (size_t i = 0; i < model->weights.count; i++) {
        pm_tensor_desc *desc = &model->weights.descs[i];
        desc->on_host = is_on_host(model, &model->weights.uses[i]);
        if (desc->on_host)
            estimate->host.weights += model->weights.uses[i].bytes;
        else
            estimate->gpu.weights += pm_bytes_on_gpu(desc);
    }
}

/* Moves one more thing to the CPU, unless nothing is left. An output matrix that does not fit even alone goes there,
 * and the layers start over. */
static bool move_more(const pm_architecture *architecture, pm_placement *placement) {
    if (architecture->experts > 0 && placement->host_expert_layers < architecture->layers)
        placement->host_expert_layers++;
    else if (placement->host_layers < architecture->layers)
        placement->host_layers++;
    else if (!placement->host_output)
        *placement = (pm_placement){.host_output = true};
    else
        return false;
    return true;
}

/* What the GPU has left beside the weights and a cache of `context` tokens. */
static uint64_t spare_bytes(const pumice_model *model, const pumice_estimate *estimate, pm_type type,
                            uint32_t context) {
    return pm_gpu_room(model, estimate->gpu.weights + pm_gpu_cache_bytes(model, type, context));
}

static uint32_t least_default_context(const pm_architecture *architecture, pm_type cache_type, uint64_t bytes) {
    uint64_t tokens = bytes / pm_cache_bytes(architecture, cache_type, PM_PAGE_ROWS) * PM_PAGE_ROWS;
    return (uint32_t)PM_MIN(PM_MAX(tokens, LEAST_CONTEXT), PM_MIN(architecture->context, WANTED_CONTEXT));
}

static pumice_status fit_gpu(pumice_model *model, uint32_t wanted_context, pm_type cache_type,
                             pumice_estimate *estimate, pumice_error *err) {
    const pm_architecture *architecture = &model->architecture;
    uint64_t quarter = pm_device_memory_limit(model->device) / 4;
    uint32_t context = wanted_context ? wanted_context : least_default_context(architecture, cache_type, quarter);
    uint32_t step = pm_bucket_within(architecture, PM_MIN(context, WANTED_STEP), quarter);
    uint64_t least_step_bytes = pm_step_bytes(architecture, step, false);
    bool fits = false;
    do {
        mark_weights(model, estimate);
        fits = spare_bytes(model, estimate, cache_type, context) >= least_step_bytes;
    } while (!fits && move_more(architecture, &model->placement));
    if (estimate->gpu.weights == 0 && !pm_device_is_auto(model->device))
        return pm_fail(err, PUMICE_ERR_DEVICE_MEMORY,
                       "no part of the model, with a context of %u tokens, fits the %" PRIu64 " bytes that %s may use",
                       context, pm_device_memory_limit(model->device), pumice_device_get_info(model->device)->name);
    /* Longer steps get what a full default context leaves. */
    uint64_t spare =
        spare_bytes(model, estimate, cache_type, wanted_context ? context : pm_longest_default_context(model));
    model->placement.step_bytes = PM_MAX(least_step_bytes, PM_MIN(spare, pm_cheap_step_bytes(model)));
    return PUMICE_OK;
}

/* Adds what comes with the weights and the caches. */
static void add_working_memory(const pumice_model *model, pumice_estimate *estimate) {
    enum { STAGING_BYTES = 80 << 20 };
    const pm_architecture *architecture = &model->architecture;
    pm_buckets buckets = pm_choose_buckets(model, estimate->context, false);
    uint64_t step_bytes = pm_step_bytes(architecture, buckets.sizes[buckets.count - 1], false);
    uint64_t turns = (uint64_t)estimate->context * architecture->rope_count * architecture->rotary_size;
    estimate->host.other = turns * sizeof(float) + (estimate->host.weights > 0 ? 2 * step_bytes : 0);
    if (!pm_model_has_gpu(model))
        return;
    estimate->host.other += STAGING_BYTES;
    estimate->gpu.other = step_bytes + pm_gpu_overhead(model, estimate->gpu.weights + estimate->gpu.cache + step_bytes);
}

pumice_status pm_place_model(pumice_model *model, const pumice_model_desc *desc, pumice_estimate *estimate,
                             pumice_error *err) {
    const pm_architecture *architecture = &model->architecture;
    pm_type cache_type = pm_cache_type(desc->precision);
    *estimate = (pumice_estimate){.trained_context = architecture->context, .layers = architecture->layers};
    if (pm_model_has_gpu(model))
        PM_TRY(fit_gpu(model, desc->context, cache_type, estimate, err));
    else
        mark_weights(model, estimate);
    estimate->host_layers = pm_model_has_gpu(model) ? model->placement.host_layers : architecture->layers;
    if (architecture->experts > 0)
        estimate->host_expert_layers = PM_MAX(model->placement.host_expert_layers, estimate->host_layers);
    estimate->context = desc->context ? desc->context
                                      : PM_MIN(pm_tokens_beside(model, cache_type, estimate->gpu.weights),
                                               pm_longest_default_context(model));
    uint64_t layer_bytes = pm_cache_bytes(architecture, cache_type, estimate->context) / architecture->layers;
    estimate->host.cache = layer_bytes * estimate->host_layers;
    estimate->gpu.cache = pm_model_has_gpu(model) ? pm_gpu_cache_bytes(model, cache_type, estimate->context) : 0;
    add_working_memory(model, estimate);
    return PUMICE_OK;
}

void pm_report_split(const pumice_model *model, const pumice_estimate *estimate) {
    const pm_placement *placement = &model->placement;
    const char *layers = placement->host_layers > 0          ? model->architecture.experts > 0 ? "all experts and " : ""
                         : placement->host_expert_layers > 0 ? "the experts of "
                                                             : "";
    pm_log(pm_device_logger(model->device), PUMICE_LOG_NOTICE,
           "the model is too large for the %" PRIu64
           " MB that %s may use, so the CPU runs %s%s%u of %u layers (%" PRIu64 " of %" PRIu64
           " MB of weights), which is slower",
           PM_DIVIDE_UP(pm_device_memory_limit(model->device), 1000000), pumice_device_get_info(model->device)->name,
           placement->host_output ? "the output and " : "", layers,
           placement->host_layers > 0 ? placement->host_layers : placement->host_expert_layers, estimate->layers,
           PM_DIVIDE_UP(estimate->host.weights, 1000000), PM_DIVIDE_UP(model->weights.bytes, 1000000));
}
