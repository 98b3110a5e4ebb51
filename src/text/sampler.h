/* Choosing the next token from logits. The same seed and logits give the same tokens on every platform. */
#pragma once

#include "base/status.h"

/* Holds the random state and scratch space, so it serves one thread. Only its creation allocates. */
typedef struct pm_sampler pm_sampler;

/* The filters apply in transformers' order: temperature, top-k, top-p. */
typedef struct pm_sampling {
    float temperature; /* 0 takes the largest logit (the lowest id among equals) */
    uint32_t top_k;    /* keep this many of the likeliest tokens; 0 keeps all */
    float top_p;       /* keep the fewest likeliest tokens whose probabilities reach this; 0 and 1 keep all */
    uint64_t seed;
} pm_sampling;

/* `vocabulary` is the number of logits. The sampler starts out greedy. */
pumice_status pm_sampler_create(size_t vocabulary, pm_sampler **sampler, pumice_error *err);
void pm_sampler_destroy(pm_sampler *sampler);

/* Checks the settings and restarts the random sequence from their seed. */
pumice_status pm_sampler_configure(pm_sampler *sampler, const pm_sampling *sampling, pumice_error *err);

/* A logit that is not finite is PUMICE_ERR_NUMERIC. */
pumice_status pm_sampler_pick(pm_sampler *sampler, const float *logits, int32_t *token, pumice_error *err);
