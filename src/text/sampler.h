/* Choosing the next token from logits. The same seed and logits give the same tokens on every platform. */
#pragma once

#include "text/adjust.h"

/* Scratch space, so it serves one thread, but any number of sequences. Only its creation allocates. */
typedef struct pm_sampler pm_sampler;

/* The filters apply in transformers' order: temperature, top-k, top-p, min-p. */
typedef struct pm_sampling {
    float temperature; /* 0 takes the largest logit (the lowest id among equals) */
    uint32_t top_k;    /* keep this many of the likeliest tokens; 0 keeps all */
    float top_p;       /* keep the fewest likeliest tokens whose probabilities reach this; 0 and 1 keep all */
    uint64_t seed;     /* each pick moves it on */
    float min_p;       /* keep the tokens with at least this share of the likeliest one's probability */
} pm_sampling;

pumice_status pm_sampling_check(const pm_sampling *sampling, pumice_error *err);

/* `vocabulary` is the number of logits. */
pumice_status pm_sampler_create(size_t vocabulary, pm_sampler **sampler, pumice_error *err);
void pm_sampler_destroy(pm_sampler *sampler);

/* A logit that is not finite is PUMICE_ERR_NUMERIC. Adjustments that forbid every token are PUMICE_ERR_ARGUMENT. */
pumice_status pm_sampler_pick(pm_sampler *sampler, pm_sampling *sampling, const pm_adjustments *adjustments,
                              const float *logits, int32_t *token, pumice_error *err);
/* The logarithm of the sum of their exponentials, which turns a logit into a log-probability; NaN unless all are
 * finite. */
double pm_sampler_log_sum(pm_sampler *sampler, const float *logits);
/* Ranks the logits that pm_sampler_log_sum has just seen. Gives up to `count` tokens, the likeliest first, and their
 * number. */
size_t pm_sampler_rank(pm_sampler *sampler, size_t count, int32_t *tokens);
