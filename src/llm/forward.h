/* One step of the decoder, as a graph. */
#pragma once

#include "llm/model.h"

/* The extents that count a step's tokens, and the rows of logits that it picks. */
enum { PM_EXTENT_TOKENS = 1, PM_EXTENT_PICKED = 2 };

typedef struct pm_step_shape {
    uint32_t most_tokens;
    uint32_t most_logits; /* rows; where they are fewer than the tokens, the step picks them */
    uint32_t table_pages; /* of one sequence's context */
    bool is_joint;        /* each token may be of another sequence, and has a page table of its own */
} pm_step_shape;

typedef struct pm_forward {
    pm_step_shape shape;
    pm_value tokens, positions, slots; /* a row for each token */
    pm_value turns[PM_MAX_ROPES];      /* the same, for each of the architecture's ropes */
    pm_value pages;
    pm_value picked; /* the tokens that get logits, or PM_NO_VALUE if all do */
    pm_value logits;
} pm_forward;

/* `caches` has a key and a value tensor for each layer. `named` receives the values that have names, by their
 * numbers. Failures stay in the graph. */
pm_forward pm_forward_build(pm_graph *graph, const pumice_model *model, pm_tensor *const *caches, pm_step_shape shape,
                            pm_value *named);
