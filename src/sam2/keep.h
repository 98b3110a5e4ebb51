/* What the host keeps of a GPU's work, so that the CPU can take over: frames as they were given, and the logits of
 * masks. Encodings and memories follow from those. Where no CPU stands by, nothing is kept. */
#pragma once

#include "sam2/frame.h"

/* Zero is empty. Free it with pm_free(kept.room). */
typedef struct pm_sam2_kept_frame {
    pm_sam2_frame frame; /* without pixels if the host never had them */
    void *room;
    size_t room_bytes;
    bool is_needed; /* for its owner */
} pm_sam2_kept_frame;

/* Call it while the GPU encodes the frame, when the copy costs no time. */
pumice_status pm_sam2_keep_frame(const pm_sam2_runner *runner, const pm_sam2_frame *frame, pm_sam2_kept_frame *kept,
                                 pumice_error *err);

/* The logits of the latest masks arrive beside the kept ones, which a call that fails thus leaves as they were. */
pumice_status pm_sam2_fetch_logits(pm_sam2_runner *runner, uint32_t first, uint32_t count, pumice_event *arrival,
                                   pumice_error *err);
/* For logits that the host already has. */
void pm_sam2_supply_logits(pm_sam2_runner *runner, uint32_t index, const float *logits);
/* NULL where nothing is kept. */
float *pm_sam2_arrived_logits(const pm_sam2_runner *runner, uint32_t index);
/* Keeps all that has arrived in place of the kept logits. */
void pm_sam2_keep_arrived(pm_sam2_runner *runner);
/* Fetches the first `count`, waits, and keeps them. */
pumice_status pm_sam2_keep_logits(pm_sam2_runner *runner, uint32_t count, pumice_error *err);
/* Makes all that `from` has kept the logits of the runner's latest masks. */
pumice_status pm_sam2_restore_logits(pm_sam2_runner *runner, const pm_sam2_runner *from, pumice_error *err);
