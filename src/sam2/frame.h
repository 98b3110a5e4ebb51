/* From a caller's frame to its encoding. */
#pragma once

#include "sam2/lines.h"

typedef struct pm_sam2_frame {
    pm_sam2_extent extent;
    uint32_t sample_bytes, samples;
    bool blue_first;
    pm_sam2_lines lines;
    const void *next_pixels;
    int64_t number, next_number; /* in a video */
} pm_sam2_frame;

pumice_status pm_sam2_check_frame(const pm_sam2_runner *runner, const pumice_frame *given, pm_sam2_frame *frame,
                                  pumice_error *err);
/* Fills the runner's encoding. There must be a wait before the next frame, and before the caller has its range back. */
pumice_status pm_sam2_encode_frame(pm_sam2_runner *runner, const pm_sam2_frame *frame, pumice_error *err);
/* Copies the next pixels of the frame that was just encoded, if it has any, to where a GPU will fetch them. Queue the
 * GPU's work first. */
pumice_status pm_sam2_upload_next(pm_sam2_runner *runner, const pm_sam2_frame *frame, pumice_error *err);

uint64_t pm_sam2_encoding_words(const pm_sam2_sizes *sizes);
/* The runner's encoding, or just its features, in a graph. */
pm_sam2_encoding pm_sam2_load_encoding(const pm_sam2_runner *runner, pm_graph *graph);
pm_value pm_sam2_load_features(const pm_sam2_runner *runner, pm_graph *graph);
