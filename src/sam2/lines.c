#include "sam2/lines.h"

#include "gpu/device.h"

#include <inttypes.h>
#include <string.h>

pumice_status pm_sam2_check_lines(const pm_sam2_runner *runner, pm_sam2_lines *lines, const char *name,
                                  pumice_error *err) {
    if (!lines->pixels == !lines->range.buffer)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s needs either pixels or a range, and has %s", name,
                       lines->pixels ? "both" : "neither");
    if (lines->stride == 0)
        lines->stride = lines->line_bytes;
    if (lines->stride < lines->line_bytes || lines->stride > INT32_MAX)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s has a stride of %zu bytes, and lines of %zu", name, lines->stride,
                       lines->line_bytes);
    if (lines->pixels)
        return PUMICE_OK;
    PM_TRY(pm_range_retain(runner->model->device, &lines->range, name, err));
    pumice_buffer_destroy(lines->range.buffer);
    uint64_t span = (uint64_t)(lines->count - 1) * lines->stride + lines->line_bytes;
    if (lines->range.size < span)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s spans %" PRIu64 " bytes, and its range has %" PRIu64, name, span,
                       lines->range.size);
    lines->range.size = span;
    return PUMICE_OK;
}

typedef struct line_copy {
    const pm_sam2_lines *shape;
    uint8_t *to;
    const uint8_t *from;
    size_t to_stride, from_stride, band_lines;
} line_copy;

static void copy_band(void *context, size_t band, uint32_t thread) {
    (void)thread;
    const line_copy *copy = context;
    size_t end = PM_MIN((band + 1) * copy->band_lines, copy->shape->count);
    for (size_t line = band * copy->band_lines; line < end; line++)
        memcpy(copy->to + line * copy->to_stride, copy->from + line * copy->from_stride, copy->shape->line_bytes);
}

/* One thread would take a good part of a GPU's time for a frame. */
void pm_sam2_copy_lines(const pm_sam2_runner *runner, const pm_sam2_lines *shape, void *to, size_t to_stride,
                        const void *from, size_t from_stride) {
    const size_t band_bytes = 512 << 10;
    line_copy copy = {shape, to, from, to_stride, from_stride, PM_DIVIDE_UP(band_bytes, shape->line_bytes)};
    pm_pool_run(pm_device_pool(runner->model->device), PM_DIVIDE_UP(shape->count, copy.band_lines), copy_band, &copy);
}
