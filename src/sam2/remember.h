/* The stage that turns masks into memories. */
#pragma once

#include "sam2/runner.h"

typedef enum pm_sam2_edge {
    PM_SAM2_SOFT,   /* logits of a tracked frame */
    PM_SAM2_HARD,   /* logits of a prompted frame */
    PM_SAM2_PAINTED /* a painting's full mask */
} pm_sam2_edge;

typedef struct pm_sam2_sighting {
    pm_storage mask;
    bool hidden;
    pm_storage memory; /* the result, which lasts until the next call */
} pm_sam2_sighting;

/* Takes the masks of a batch of objects in the runner's encoding, and postpones the making of their memories. Nothing
 * else is postponed. */
pumice_status pm_sam2_remember_later(pm_sam2_runner *runner, pm_sam2_edge edge, pm_sam2_sighting *sightings,
                                     uint32_t count, pumice_error *err);
/* Queues one memory at once. */
pumice_status pm_sam2_remember(pm_sam2_runner *runner, pm_sam2_edge edge, pm_sam2_sighting *sighting,
                               pumice_error *err);
