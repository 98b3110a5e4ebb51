/* The default sizes of a session, and the memory that they take. */
#include "llm/sizes.h"

#include "base/system.h"
#include "gpu/device.h"
#include "tensor/experts.h"

#include <pumice/batch.h>

#define MEGABYTE ((uint64_t)1 << 20)

enum { MOST_DEFAULT_CONTEXT = 8192 };
static const uint32_t BUCKET_SIZES[PM_MAX_BUCKETS] = {1, 16, 32, 64, 128, 256, 512, 2048};

pumice_status pm_check_session_sizes(uint32_t tokens, pumice_precision precision, pumice_error *err) {
    if (tokens > PM_MOST_CONTEXT)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a context of %u tokens is beyond the limit of %d", tokens,
                       PM_MOST_CONTEXT);
    if (precision != PUMICE_PRECISION_DEFAULT && precision != PUMICE_PRECISION_F32)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%d is not a precision", (int)precision);
    return PUMICE_OK;
}

static uint64_t layer_page_bytes(const pm_architecture *architecture, pm_type type) {
    return pm_type_bytes(type, (uint64_t)architecture->kv_heads * architecture->head_size) * 2 * PM_PAGE_ROWS;
}

uint64_t pm_cache_bytes(const pm_architecture *architecture, pm_type type, uint32_t context) {
    return layer_page_bytes(architecture, type) * architecture->layers * PM_DIVIDE_UP((uint64_t)context, PM_PAGE_ROWS);
}

uint64_t pm_gpu_cache_bytes(const pumice_model *model, pm_type type, uint32_t context) {
    uint32_t layers = model->architecture.layers - model->placement.host_layers;
    uint64_t table_entries = PUMICE_MAX_SEQUENCES * sizeof(uint32_t);
    return (layer_page_bytes(&model->architecture, type) * layers + table_entries) *
           PM_DIVIDE_UP((uint64_t)context, PM_PAGE_ROWS);
}

static uint64_t widest_row(const pm_architecture *architecture) {
    return PM_MAX(architecture->width, architecture->heads * architecture->head_size);
}

static uint64_t feed_forward_rows(const pm_architecture *architecture, uint32_t tokens) {
    return architecture->experts ? pm_experts_rows(tokens, architecture->experts, architecture->chosen_experts)
                                 : tokens;
}

/* At most two of the feed-forward's values are alive at once, and six as wide as the model, f16 forms included. Logits
 * go straight to the host, unless they are capped first. Attention keeps the parts of long rows. */
static uint64_t values_bytes(const pm_architecture *architecture, uint32_t rows, bool all_logits) {
    enum { MOST_ATTENTION_PARTS = 128, ALIGNMENT_BYTES = 8 << 10 };
    uint64_t floats = rows * (6 * widest_row(architecture) + architecture->experts);
    uint64_t expert_row = architecture->experts ? 2 * (uint64_t)architecture->width : 0;
    floats += feed_forward_rows(architecture, rows) * (2 * (uint64_t)architecture->feed_forward_width + expert_row);
    if (architecture->logit_cap > 0)
        floats += (uint64_t)architecture->vocabulary * (all_logits ? rows : PM_MIN(rows, PUMICE_MAX_SEQUENCES));
    floats +=
        (uint64_t)MOST_ATTENTION_PARTS * (architecture->heads / architecture->kv_heads) * (architecture->head_size + 4);
    return floats * sizeof(float) + ALIGNMENT_BYTES;
}

/* The smaller steps share that memory, and their products may have parts. */
uint64_t pm_step_bytes(const pm_architecture *architecture, uint32_t tokens, bool all_logits) {
    uint32_t rows = PM_MAX(tokens, BUCKET_SIZES[1]), parted_rows = PM_MIN(rows, PM_MOST_PARTED_ROWS);
    uint64_t parts_bytes =
        PM_MIN(parted_rows * widest_row(architecture) * PM_PARTS_OF_ANY_PRODUCT * sizeof(float), PM_MOST_PART_BYTES);
    return PM_MAX(values_bytes(architecture, rows, all_logits),
                  values_bytes(architecture, parted_rows, all_logits) + parts_bytes);
}

uint64_t pm_cheap_step_bytes(const pumice_model *model) {
    return PM_MAX(model->weights.bytes / 8, 128 * MEGABYTE);
}

/* The pool's free space, and as much again for the buffer that weights land in and for the blocks of small buffers. */
uint64_t pm_gpu_overhead(const pumice_model *model, uint64_t used) {
    return pm_device_memory_slack(model->device, used) + 2 * pm_device_memory_slack(model->device, 0);
}

uint64_t pm_gpu_room(const pumice_model *model, uint64_t planned) {
    pumice_pool_usage usage = pumice_device_get_memory_usage(model->device).device;
    uint64_t limit = pm_device_memory_limit(model->device);
    uint64_t taken = usage.in_use + usage.padding + planned + pm_gpu_overhead(model, limit);
    return limit > taken ? limit - taken : 0;
}

uint32_t pm_tokens_beside(const pumice_model *model, pm_type cache_type, uint64_t gpu_bytes) {
    const pm_architecture *architecture = &model->architecture;
    /* Counted as f32, which the cache may have to become. */
    uint64_t pages = model->backend->largest_array_bytes / (layer_page_bytes(architecture, PM_TYPE_F32) / 2);
    uint32_t host_layers = pm_model_has_gpu(model) ? model->placement.host_layers : architecture->layers;
    if (host_layers > 0)
        pages =
            PM_MIN(pages, pm_host_memory_bytes() / 4 * 3 / (layer_page_bytes(architecture, cache_type) * host_layers));
    if (host_layers < architecture->layers)
        pages = PM_MIN(pages, pm_gpu_room(model, gpu_bytes + model->placement.step_bytes) /
                                  pm_gpu_cache_bytes(model, cache_type, PM_PAGE_ROWS));
    return (uint32_t)PM_MIN(PM_MAX(pages, 1) * PM_PAGE_ROWS, PM_MOST_CONTEXT);
}

uint32_t pm_fitting_tokens(const pumice_model *model, pm_type cache_type) {
    return pm_tokens_beside(model, cache_type, 0);
}

/* Past its original context, LongRoPE would turn even a short text by its long factors. */
uint32_t pm_longest_default_context(const pumice_model *model) {
    const pm_rope *rope = &model->architecture.ropes[0];
    uint32_t longest = PM_MIN(model->architecture.context, MOST_DEFAULT_CONTEXT);
    return rope->has_divisors ? PM_MIN(longest, rope->original_context) : longest;
}

uint32_t pm_default_context(const pumice_model *model, pm_type cache_type) {
    return PM_MIN(pm_fitting_tokens(model, cache_type), pm_longest_default_context(model));
}

static bool fits(const pumice_model *model, uint32_t tokens, bool all_logits) {
    const pm_architecture *architecture = &model->architecture;
    uint64_t logits = all_logits ? (uint64_t)tokens * architecture->vocabulary : 0;
    uint64_t feed_forward =
        feed_forward_rows(architecture, tokens) * PM_MAX(architecture->feed_forward_width, architecture->width);
    uint64_t largest = PM_MAX(PM_MAX(tokens * widest_row(architecture), feed_forward), logits);
    if (largest > PM_MIN(model->backend->largest_array_bytes / sizeof(float), UINT32_MAX))
        return false;
    uint64_t step_bytes = pm_step_bytes(architecture, tokens, all_logits);
    if (pm_model_has_gpu(model) && step_bytes > model->placement.step_bytes)
        return false;
    /* The largest bucket gains a GPU a little speed and the CPU none, so it is taken only where it costs little. */
    return tokens < BUCKET_SIZES[PM_MAX_BUCKETS - 1] ||
           (pm_model_has_gpu(model) && !pm_placement_is_split(&model->placement) &&
            step_bytes + logits * sizeof(float) <= pm_cheap_step_bytes(model));
}

uint32_t pm_bucket_within(const pm_architecture *architecture, uint32_t step, uint64_t bytes) {
    uint32_t i = 1;
    while (i + 1 < PM_MAX_BUCKETS && BUCKET_SIZES[i] < step &&
           pm_step_bytes(architecture, BUCKET_SIZES[i + 1], false) <= bytes)
        i++;
    return BUCKET_SIZES[i];
}

pm_buckets pm_choose_buckets(const pumice_model *model, uint32_t step, bool all_logits) {
    pm_buckets buckets = {{BUCKET_SIZES[0]}, 1};
    for (uint32_t i = 1; i < PM_MAX_BUCKETS && BUCKET_SIZES[i - 1] < step && fits(model, BUCKET_SIZES[i], all_logits);
         i++)
        buckets.sizes[buckets.count++] = BUCKET_SIZES[i];
    return buckets;
}
