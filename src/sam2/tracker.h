/* The inside of a tracker, and what its editing and its tracking share. */
#pragma once

#include "sam2/bank.h"
#include "sam2/cache.h"
#include "sam2/matte.h"

struct pumice_tracker {
    pm_sam2_runner runner;
    pm_sam2_bank_parts parts;
    pm_sam2_cache cache;
    uint64_t prompt_bytes;
    pm_sam2_object objects[PUMICE_MAX_OBJECTS]; /* in the order that they joined */
    uint32_t object_count;
    uint32_t batch;        /* the most objects to run at once */
    uint32_t bank_keys;    /* the room in the banks of the last tracked frame */
    pm_sam2_latest latest; /* its extent is 0 until the first frame */
    int64_t latest_number;
    PM_LIST(pm_sam2_kept_frame *) sources; /* of the cache's encodings and the recent memories, and spare ones */
};

/* Of a frame that is NULL, checks that the cache has it and fills only the extent. */
pumice_status pm_sam2_check_video_frame(const pumice_tracker *tracker, int64_t number, const pumice_frame *given,
                                        pm_sam2_frame *frame, pumice_error *err);
/* Makes the frame the runner's encoding, and ends the loan of the latest masks, whose logits stay until replaced. */
pumice_status pm_sam2_enter_frame(pumice_tracker *tracker, int64_t number, const pm_sam2_frame *frame,
                                  pumice_error *err);
/* Makes a verdict's choice the latest mask `index`, and gives the pointer that goes with it. */
pumice_status pm_sam2_accept(pumice_tracker *tracker, uint32_t index, uint32_t name, const pm_sam2_verdict *verdict,
                             const float **pointer, pumice_error *err);
/* Refuses what would take the tracker past its limit on prompts. */
pumice_status pm_sam2_check_prompt_room(const pumice_tracker *tracker, size_t further, pumice_error *err);

/* moving.c */

/* Keeps the frame that the cache has just encoded, where the CPU stands by. */
pumice_status pm_sam2_keep_source(pumice_tracker *tracker, const pm_sam2_frame *frame, pumice_error *err);
/* Moves the tracker to the CPU, where the call that failed can be made again, or else passes the failure on. A call
 * that `uses_buffer` needs the GPU. */
pumice_status pm_sam2_move_tracker(pumice_tracker *tracker, bool uses_buffer, const pumice_error *failure,
                                   pumice_error *err);
