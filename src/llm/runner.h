/* A model compiled for one key/value cache: everything that a session keeps on the device. */
#pragma once

#include "llm/pages.h"
#include "llm/sizes.h"

typedef struct pm_runner pm_runner;

typedef struct pm_runner_options {
    uint32_t context;
    pm_type cache_type;
    pumice_precision precision;
    bool all_logits;
    pm_buckets buckets;
    const bool *watched; /* for each named value */
} pm_runner_options;

pumice_status pm_runner_create(const pumice_model *model, const pm_runner_options *options, pm_runner **runner,
                               pumice_error *err);
void pm_runner_destroy(pm_runner *runner);

/* Runs tokens[first] and those after it, `count` in all, which the largest bucket holds. The cache must hold those
 * before them. Allocates nothing. */
pumice_status pm_runner_step(pm_runner *runner, const pm_pages *sequence, const int32_t *tokens, uint32_t first,
                             uint32_t count, pumice_logits *logits, pumice_error *err);
/* A watched value as the last step left it. False if there was none, or it failed. */
bool pm_runner_fetch(const pm_runner *runner, uint32_t index, pumice_watched *watched);
