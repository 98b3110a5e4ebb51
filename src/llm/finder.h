/* Finds a decoder's parts among a checkpoint's tensors, whichever way they are named and packed. */
#pragma once

#include "llm/architecture.h"

typedef struct pm_finder {
    const pm_checkpoint *checkpoint;
    const pm_architecture *architecture;
    pm_arena *arena; /* holds the vectors that are found */
    const struct pm_naming *naming;
    uint64_t *values_read; /* of each tensor */
} pm_finder;

typedef struct pm_wanted {
    pm_part part;
    uint32_t layer, expert; /* where the part has them */
    bool is_bias;
} pm_wanted;

pumice_status pm_finder_start(pm_finder *finder, const pm_checkpoint *checkpoint, const pm_architecture *architecture,
                              pm_arena *arena, pumice_error *err);
bool pm_finder_has(const pm_finder *finder, pm_wanted wanted);
/* Checks the shape against the architecture, where a vocabulary of 0 stands for any. A matrix borrows from the
 * checkpoint. A gain or a bias is a row of f32, with the architecture's offset added to a gain. */
pumice_status pm_finder_take(pm_finder *finder, pm_wanted wanted, pm_host_matrix *matrix, pumice_error *err);
/* Copies the vector of exactly this name. */
pumice_status pm_finder_take_named(pm_finder *finder, const char *name, uint32_t length, float *values,
                                   pumice_error *err);
/* Refuses a tensor that was not taken whole, unless it is known not to bear on text. */
pumice_status pm_finder_refuse_rest(const pm_finder *finder, pumice_error *err);

/* Whether it is a gain or a bias. */
bool pm_wanted_is_vector(pm_wanted wanted);
