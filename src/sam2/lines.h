/* A caller's frame or matte as lines of bytes, on the host or on the GPU. */
#pragma once

#include "sam2/runner.h"

typedef struct pm_sam2_extent {
    uint32_t width, height;
} pm_sam2_extent;

typedef struct pm_sam2_lines {
    const void *pixels;
    pumice_range range; /* in place of `pixels` */
    size_t stride, line_bytes;
    uint32_t count;
} pm_sam2_lines;

/* Fills in a stride of 0, and cuts the range to the bytes from the first line to the last. `name` is for messages. */
pumice_status pm_sam2_check_lines(const pm_sam2_runner *runner, pm_sam2_lines *lines, const char *name,
                                  pumice_error *err);
void pm_sam2_copy_lines(const pm_sam2_runner *runner, const pm_sam2_lines *shape, void *to, size_t to_stride,
                        const void *from, size_t from_stride);
