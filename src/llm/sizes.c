/* The default sizes of a session. */
#include "llm/sizes.h"

#define MEGABYTE ((uint64_t)1 << 20)

enum { MOST_DEFAULT_CONTEXT = 8192 };
static const uint32_t BUCKET_SIZES[PM_MAX_BUCKETS] = {1, 16, 64, 128, 256, 512, 2048};

uint64_t pm_cache_bytes(const pm_architecture *architecture, pm_type type, uint32_t context) {
    uint64_t row_bytes = pm_type_bytes(type, (uint64_t)architecture->kv_heads * architecture->head_size);
    return row_bytes * 2 * architecture->layers * PM_ROUND_UP((uint64_t)context, PM_PAGE_ROWS);
}

/* What a step's activations may take. */
static uint64_t activation_budget(const pumice_model *model) {
    return PM_MAX(model->weights.bytes / 10, 128 * MEGABYTE);
}

uint32_t pm_fitting_tokens(const pumice_model *model, pm_type cache_type) {
    const pm_architecture *architecture = &model->architecture;
    /* A tenth of the memory is left to the driver and to other programs. */
    uint64_t usable = pumice_device_get_info(model->device)->memory_bytes / 10 * 9;
    uint64_t reserved = pumice_device_get_memory_usage(model->device).device.reserved;
    uint64_t taken = reserved + activation_budget(model);
    uint64_t pages = usable > taken ? (usable - taken) / pm_cache_bytes(architecture, cache_type, PM_PAGE_ROWS) : 0;
    /* Counted as f32, which the cache may have to become. */
    uint64_t page_bytes = sizeof(float) * PM_PAGE_ROWS * architecture->kv_heads * architecture->head_size;
    pages = PM_MIN(pages, model->backend->largest_array_bytes / page_bytes);
    return (uint32_t)PM_MIN(PM_MAX(pages, 1) * PM_PAGE_ROWS, UINT32_MAX / 2 + 1);
}

uint32_t pm_default_context(const pumice_model *model, pm_type cache_type) {
    return PM_MIN(pm_fitting_tokens(model, cache_type), PM_MIN(model->architecture.context, MOST_DEFAULT_CONTEXT));
}

static bool fits(const pumice_model *model, uint64_t tokens, bool all_logits) {
    const pm_architecture *architecture = &model->architecture;
    uint64_t logits = all_logits ? architecture->vocabulary : 0;
    uint64_t widest = PM_MAX(architecture->width, architecture->heads * architecture->head_size);
    widest = PM_MAX(widest, PM_MAX(architecture->feed_forward_width, logits));
    if (tokens * widest * sizeof(float) > model->backend->largest_array_bytes)
        return false;
    if (tokens < BUCKET_SIZES[PM_MAX_BUCKETS - 1])
        return true;
    /* The largest bucket gains a GPU a little speed and the CPU none, so it is taken only where it costs little. */
    uint64_t token_bytes =
        6 * (uint64_t)architecture->feed_forward_width + 24 * (uint64_t)architecture->width + 4 * logits;
    return pumice_device_get_info(model->device)->kind != PUMICE_DEVICE_CPU &&
           tokens * token_bytes <= activation_budget(model);
}

pm_buckets pm_choose_buckets(const pumice_model *model, uint32_t step, bool all_logits) {
    pm_buckets buckets = {{BUCKET_SIZES[0]}, 1};
    for (uint32_t i = 1; i < PM_MAX_BUCKETS && BUCKET_SIZES[i - 1] < step && fits(model, BUCKET_SIZES[i], all_logits);
         i++)
        buckets.sizes[buckets.count++] = BUCKET_SIZES[i];
    return buckets;
}
