/* The masks that a picture or a tracker last gave, and their mattes. */
#pragma once

#include "sam2/lines.h"

/* Mask i has the runner's logits at i. */
typedef struct pm_sam2_latest {
    pm_sam2_extent extent; /* of the source */
    pumice_mask masks[PUMICE_MAX_OBJECTS];
    uint32_t count;
} pm_sam2_latest;

pumice_status pm_sam2_find_mask(const pm_sam2_latest *latest, const pumice_mask *mask, uint32_t *index,
                                pumice_error *err);
pumice_status pm_sam2_draw(pm_sam2_runner *runner, const pm_sam2_latest *latest, const pumice_mask *mask,
                           const pumice_matte *matte, pumice_error *err);
