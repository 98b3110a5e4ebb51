/* A decoder's weights: found in a checkpoint, checked against the architecture, and placed on a back end. */
#pragma once

#include "llm/architecture.h"
#include "tensor/backend.h"

typedef enum pm_layer_weight {
    PM_ATTENTION_NORM,
    PM_QUERY,
    PM_KEY,
    PM_VALUE,
    PM_ATTENTION_OUTPUT,
    PM_FEED_FORWARD_NORM,
    PM_GATE,
    PM_UP,
    PM_DOWN,
    PM_LAYER_WEIGHT_COUNT
} pm_layer_weight;

typedef struct pm_weights {
    pm_tensor **tensors; /* owns them all; the layers' come first, in order */
    size_t count;
    pm_tensor *embedding, *output_norm, *output;
    float *rope_frequencies;
    uint64_t bytes;
} pm_weights;

/* Fills in the architecture's vocabulary if that is 0. A tensor that has no place in the architecture is refused. The
 * checkpoint must outlive the weights, which need pm_weights_free also after a failure. Without a back end it
 * only checks them. */
pumice_status pm_weights_load(const pm_checkpoint *checkpoint, pm_architecture *architecture, pm_backend *backend,
                              const pumice_progress *progress, pm_weights *weights, pumice_error *err);
void pm_weights_free(pm_weights *weights, pm_backend *backend);

static inline pm_tensor *const *pm_weights_of_layer(const pm_weights *weights, uint32_t layer) {
    return weights->tensors + (size_t)layer * PM_LAYER_WEIGHT_COUNT;
}
