/* Small facts that were found out about a device and its driver, such as that a kernel gives right results. They last
 * as long as the device and, in the pipeline cache, beyond it. Any note may get lost, so no failure here is an error.
 */
#pragma once

#include "gpu/cache.h"

#include <pumice/device.h>

enum { PM_MOST_NOTE_BYTES = 32 };

/* `subject` digests all that the fact depends on but the device, its driver, its features and its limits. False, with
 * `bytes` untouched, unless there is a sound note of this size. Any thread may call both. */
bool pm_note_read(pumice_device *device, pm_digest subject, void *bytes, size_t size);
void pm_note_write(pumice_device *device, pm_digest subject, const void *bytes, size_t size);
/* True the first time that it is asked of a subject since the device was opened. */
bool pm_note_is_first(pumice_device *device, pm_digest subject);

typedef struct pm_note {
    pm_digest subject;
    size_t size;
    uint8_t bytes[PM_MOST_NOTE_BYTES];
} pm_note;
