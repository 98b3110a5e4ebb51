/* Which weights a GPU holds, and which stay with the CPU. */
#pragma once

#include "llm/weights.h"

#include <pumice/llm.h>

/* Zero puts everything on the model's device. */
typedef struct pm_placement {
    uint32_t host_expert_layers; /* the first layers, whose experts the CPU has */
    uint32_t host_layers;        /* the first layers, which it has whole, with their caches */
    bool host_output;
    uint64_t step_bytes; /* what a step's activations may take on a GPU */
} pm_placement;

static inline bool pm_placement_is_split(const pm_placement *placement) {
    return placement->host_expert_layers > 0 || placement->host_layers > 0 || placement->host_output;
}

/* For a model that has its device, its back end and its weights' descriptions, which this marks. It leaves room for
 * the session that `desc` announces, and says what that will need. */
pumice_status pm_place_model(pumice_model *model, const pumice_model_desc *desc, pumice_estimate *estimate,
                             pumice_error *err);
/* The notice that tells users of a split. */
void pm_report_split(const pumice_model *model, const pumice_estimate *estimate);
