/* How large a session is by default: its context, the steps that it is compiled for, and their memory. */
#pragma once

#include "llm/model.h"

enum { PM_MAX_BUCKETS = 8 };
/* Rotary angles take positions as f32, which counts no further. */
enum { PM_MOST_CONTEXT = 1 << 24 };

/* The most tokens that each compiled step takes, rising from 1. */
typedef struct pm_buckets {
    uint32_t sizes[PM_MAX_BUCKETS];
    uint32_t count;
} pm_buckets;

/* Refuses what no session can have. */
pumice_status pm_check_session_sizes(uint32_t tokens, pumice_precision precision, pumice_error *err);

static inline pm_type pm_cache_type(pumice_precision precision) {
    return precision == PUMICE_PRECISION_F32 ? PM_TYPE_F32 : PM_TYPE_F16;
}

/* The bytes of every layer's keys and values for `context` tokens, in whole pages. */
uint64_t pm_cache_bytes(const pm_architecture *architecture, pm_type type, uint32_t context);
/* What a GPU holds of those, with the page tables. */
uint64_t pm_gpu_cache_bytes(const pumice_model *model, pm_type type, uint32_t context);
/* A bound on a GPU's activations in a step of up to `tokens`. */
uint64_t pm_step_bytes(const pm_architecture *architecture, uint32_t tokens, bool all_logits);
/* Activations that are small beside the model's weights. */
uint64_t pm_cheap_step_bytes(const pumice_model *model);
/* A bound on what a GPU's pool reserves beyond `used` bytes. */
uint64_t pm_gpu_overhead(const pumice_model *model, uint64_t used);
/* What the GPU would have left with `planned` more bytes in use. */
uint64_t pm_gpu_room(const pumice_model *model, uint64_t planned);

/* The most tokens whose cache fits the device now; at least a page. */
uint32_t pm_fitting_tokens(const pumice_model *model, pm_type cache_type);
/* The same, were `gpu_bytes` more in use. */
uint32_t pm_tokens_beside(const pumice_model *model, pm_type cache_type, uint64_t gpu_bytes);
uint32_t pm_longest_default_context(const pumice_model *model);
uint32_t pm_default_context(const pumice_model *model, pm_type cache_type);
/* The largest bucket, up to the first that holds `step` tokens, whose activations are within `bytes`; at least the
 * second. */
uint32_t pm_bucket_within(const pm_architecture *architecture, uint32_t step, uint64_t bytes);
/* The buckets that fit the device, up to the first that holds `step` tokens. */
pm_buckets pm_choose_buckets(const pumice_model *model, uint32_t step, bool all_logits);
