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

void pm_sam2_copy_lines(const pm_sam2_lines *shape, void *to, size_t to_stride, const void *from, size_t from_stride) {
    for (size_t line = 0; line < shape->count; line++)
        memcpy((uint8_t *)to + line * to_stride, (const uint8_t *)from + line * from_stride, shape->line_bytes);
}
