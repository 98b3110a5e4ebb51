/* Copies of frames and logits on the host. */
#include "sam2/keep.h"

#include <string.h>

pumice_status pm_sam2_keep_frame(const pm_sam2_runner *runner, const pm_sam2_frame *frame, pm_sam2_kept_frame *kept,
                                 pumice_error *err) {
    const pm_sam2_lines *lines = &frame->lines;
    kept->frame = (pm_sam2_frame){0};
    if (!runner->has_standby || !lines->pixels)
        return PUMICE_OK;
    size_t bytes = lines->line_bytes * lines->count;
    if (kept->room_bytes < bytes) {
        pm_free(kept->room);
        kept->room = pm_alloc(bytes, 1);
        kept->room_bytes = kept->room ? bytes : 0;
        if (!kept->room)
            return pm_fail_memory(err);
    }
    pm_sam2_copy_lines(runner, lines, kept->room, lines->line_bytes, lines->pixels, lines->stride);
    kept->frame = *frame;
    kept->frame.next_pixels = NULL;
    kept->frame.lines.pixels = kept->room;
    kept->frame.lines.stride = lines->line_bytes;
    return PUMICE_OK;
}

float *pm_sam2_arrived_logits(const pm_sam2_runner *runner, uint32_t index) {
    size_t words = pm_sam2_mask_words(&runner->network->sizes);
    return runner->has_standby ? runner->arrived_logits + index * words : NULL;
}

pumice_status pm_sam2_fetch_logits(pm_sam2_runner *runner, uint32_t first, uint32_t count, pumice_event *arrival,
                                   pumice_error *err) {
    *arrival = (pumice_event){0};
    if (!runner->has_standby)
        return PUMICE_OK;
    uint32_t words = pm_sam2_mask_words(&runner->network->sizes);
    pm_storage logits = pm_sam2_slice(runner->logits.storage, first * words, count * words);
    return pumice_stream_read_async(runner->stream, pm_sam2_range(logits), pm_sam2_arrived_logits(runner, first),
                                    arrival, err);
}

void pm_sam2_supply_logits(pm_sam2_runner *runner, uint32_t index, const float *logits) {
    float *arrived = pm_sam2_arrived_logits(runner, index);
    if (arrived)
        memcpy(arrived, logits, pm_sam2_mask_words(&runner->network->sizes) * sizeof(float));
}

void pm_sam2_keep_arrived(pm_sam2_runner *runner) {
    float *replaced = runner->kept_logits;
    runner->kept_logits = runner->arrived_logits;
    runner->arrived_logits = replaced;
}

pumice_status pm_sam2_keep_logits(pm_sam2_runner *runner, uint32_t count, pumice_error *err) {
    pumice_event arrival;
    PM_TRY(pm_sam2_fetch_logits(runner, 0, count, &arrival, err));
    PM_TRY(pumice_event_wait(arrival, err));
    pm_sam2_keep_arrived(runner);
    return PUMICE_OK;
}

pumice_status pm_sam2_restore_logits(pm_sam2_runner *runner, const pm_sam2_runner *from, pumice_error *err) {
    return pm_sam2_write(runner, runner->logits.storage, from->kept_logits, err);
}
