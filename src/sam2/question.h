/* A caller's prompt, checked and put in the network's terms. */
#pragma once

#include "sam2/matte.h"

typedef struct pm_sam2_question {
    pm_sam2_extent extent;
    pm_sam2_point points[PUMICE_MAX_CLICKS + 2];
    uint32_t point_count;
    pm_sam2_lines painted; /* without pixels if there is none */
    pm_storage earlier;    /* logits to refine, or empty */
    bool only_subtracts;   /* it says only what is not the object */
} pm_sam2_question;

/* `latest` has the masks of the same source, if any. */
pumice_status pm_sam2_read_prompt(const pm_sam2_runner *runner, const pm_sam2_latest *latest,
                                  const pumice_prompt *prompt, pm_sam2_question *question, pumice_error *err);

/* A painted mask on the device, until the next one. */
typedef struct pm_sam2_painting {
    pm_storage full;    /* image x image, of 0 and 1 */
    pm_storage logits;  /* mask x mask */
    pm_storage summary; /* mask x mask: the dense prompt that gives its pointer; empty unless the network tracks */
    bool is_blank;
} pm_sam2_painting;

/* There must be a wait before the next painting. */
pumice_status pm_sam2_bring_painting(pm_sam2_runner *runner, const pm_sam2_question *question,
                                     pm_sam2_painting *painting, pumice_error *err);
