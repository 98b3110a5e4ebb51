/* How large a session is by default: its context, and the steps that it is compiled for. */
#pragma once

#include "llm/model.h"

enum { PM_MAX_BUCKETS = 7 };

/* The most tokens that each compiled step takes, rising from 1. */
typedef struct pm_buckets {
    uint32_t sizes[PM_MAX_BUCKETS];
    uint32_t count;
} pm_buckets;

/* The bytes of every layer's keys and values for `context` tokens, in whole pages. */
uint64_t pm_cache_bytes(const pm_architecture *architecture, pm_type type, uint32_t context);
/* The most tokens whose cache fits the device now; at least a page. */
uint32_t pm_fitting_tokens(const pumice_model *model, pm_type cache_type);
uint32_t pm_default_context(const pumice_model *model, pm_type cache_type);
/* The buckets that fit the device, up to the first that holds `step` tokens. */
pm_buckets pm_choose_buckets(const pumice_model *model, uint32_t step, bool all_logits);
