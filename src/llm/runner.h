/* A model compiled for one key/value cache: everything that a batch keeps on the device. */
#pragma once

#include "llm/pages.h"
#include "llm/sizes.h"

/* Attention for tokens that may be of different sequences reads the keys anew for each, which pays up to this many. */
enum { PM_MOST_PROMPT_ROWS = 64 };

typedef struct pm_runner pm_runner;

typedef struct pm_runner_options {
    uint32_t context;      /* of one sequence */
    uint32_t cache_tokens; /* of all, in whole pages */
    uint32_t sequences;
    pm_type cache_type;
    pumice_precision precision;
    bool all_logits;
    pm_buckets buckets, joint_buckets; /* of the steps for one sequence, and for several */
    const bool *watched;               /* for each named value */
} pm_runner_options;

pumice_status pm_runner_create(const pumice_model *model, const pm_runner_options *options, pm_runner **runner,
                               pumice_error *err);
void pm_runner_destroy(pm_runner *runner);

/* The `count` tokens after those that a sequence has cached, for which it has the pages. */
typedef struct pm_run {
    const pm_sequence *sequence;
    uint32_t count;
    pumice_logits logits; /* set by the step: those after the last token or, with all_logits, after each */
} pm_run;

/* The largest bucket of their kind must hold the runs' tokens. Allocates nothing. */
pumice_status pm_runner_step(pm_runner *runner, pm_run *runs, uint32_t run_count, pumice_error *err);
/* A watched value as the last step left it. False if there was none, or it failed. */
bool pm_runner_fetch(const pm_runner *runner, uint32_t index, pumice_watched *watched);
