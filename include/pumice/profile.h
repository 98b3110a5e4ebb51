/* Where a Vulkan device spends its time. */
#ifndef PUMICE_PROFILE_H
#define PUMICE_PROFILE_H

#include <pumice/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Times each command that is issued or recorded while it is on. A command's time runs from the end of the one before
 * it, so it includes its barrier and the times add up. A timed replay returns only when it is done. */
PUMICE_API void pumice_device_set_profiling(pumice_device *device, bool on);

typedef enum pumice_profile_detail {
    PUMICE_PROFILE_BY_NAME = 0,  /* matmul */
    PUMICE_PROFILE_BY_CONSTANTS, /* matmul(TILE=64) */
    PUMICE_PROFILE_BY_GRID       /* matmul(TILE=64) 32x8x1 */
} pumice_profile_detail;

typedef struct pumice_profile_entry {
    const char *name; /* a kernel, or "(copy)" or "(fill)" */
    uint64_t count;
    double seconds; /* in all */
    double shortest, longest;
} pumice_profile_entry;

/* Sums up the timed commands that have finished, the costliest first. One pumice_free(*entries) frees it all. */
PUMICE_API pumice_status pumice_profile_summarize(pumice_device *device, pumice_profile_detail detail,
                                                  pumice_profile_entry **entries, size_t *count, pumice_error *err);
/* Writes the first million of those commands in Chrome's trace format, which Perfetto opens. */
PUMICE_API pumice_status pumice_profile_write_trace(pumice_device *device, const char *path, pumice_error *err);
/* Forgets what has been measured. */
PUMICE_API void pumice_profile_reset(pumice_device *device);

#ifdef __cplusplus
}
#endif
#endif
