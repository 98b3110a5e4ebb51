/* The decoder's arithmetic, as ops of a graph. */
#pragma once

#include "llm/forward.h"

typedef struct pm_layers {
    pm_graph *graph;
    const pumice_model *model;
    const pm_forward *inputs;
    pm_value *named; /* receives the values that have names, by their numbers */
} pm_layers;

pm_value pm_layers_embed(const pm_layers *layers);
/* `caches` are the layer's keys and values. Unless `picked` is PM_NO_VALUE, the result has only the rows that it lists.
 */
pm_value pm_layers_apply(const pm_layers *layers, uint32_t index, pm_value x, pm_tensor *const *caches,
                         pm_value picked);
/* The logits of the last layer's result. */
pm_value pm_layers_score(const pm_layers *layers, pm_value x);
