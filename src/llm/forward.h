/* One step of the decoder, as a graph. */
#pragma once

#include "llm/model.h"

/* The extent that counts a step's tokens. */
enum { PM_EXTENT_TOKENS = 1 };

typedef struct pm_forward {
    uint32_t most_tokens;
    bool picks_last_row; /* it takes several tokens and gives the logits of one */

    pm_value tokens, positions, slots; /* a row for each token */
    pm_value turns[PM_MAX_ROPES];      /* the same, for each of the architecture's ropes */
    pm_value pages;
    pm_value last_row; /* where it picks_last_row */
    pm_value logits;
} pm_forward;

/* `caches` has a key and a value tensor for each layer. `named` receives the values that have names, by their
 * numbers. Failures stay in the graph. */
pm_forward pm_forward_build(pm_graph *graph, const pumice_model *model, pm_tensor *const *caches, uint32_t most_tokens,
                            bool all_logits, pm_value *named);
