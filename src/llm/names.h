/* The names of the decoder's values, and their numbers: the embedding, each layer's values, the norm and the logits. */
#pragma once

#include "llm/model.h"

typedef enum pm_layer_value {
    PM_NAMED_ATTENTION_NORM,
    PM_NAMED_QUERY_PROJECTION,
    PM_NAMED_QUERIES,
    PM_NAMED_KEY_PROJECTION,
    PM_NAMED_KEYS,
    PM_NAMED_VALUES,
    PM_NAMED_ATTENTION,
    PM_NAMED_ATTENTION_OUTPUT,
    PM_NAMED_ATTENTION_SUM,
    PM_NAMED_FEED_FORWARD_NORM,
    PM_NAMED_ROUTER,
    PM_NAMED_GATE_PROJECTION,
    PM_NAMED_GATE,
    PM_NAMED_UP,
    PM_NAMED_GATED,
    PM_NAMED_DOWN,
    PM_NAMED_OUTPUT,
    PM_LAYER_VALUES
} pm_layer_value;

/* A layer has only the values of its parts. This counts those before `which`, and so all for PM_LAYER_VALUES. */
uint32_t pm_named_offset(const pm_architecture *architecture, pm_layer_value which);
uint32_t pm_named_count(const pumice_model *model);
pumice_status pm_named_find(const pumice_model *model, const char *name, uint32_t *index, pumice_error *err);
