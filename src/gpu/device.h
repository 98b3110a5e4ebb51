/* What the layers above need from a device beyond the public calls. */
#pragma once

#include "base/thread.h"

#include <pumice/compute.h>

pm_pool *pm_device_pool(pumice_device *device);
const pumice_logger *pm_device_logger(const pumice_device *device);
/* Whether the selection was `auto`, so that the caller has not asked for this device to do the work. */
bool pm_device_is_auto(const pumice_device *device);
/* The bytes of a GPU's memory that a plan may count on, those in use included. */
uint64_t pm_device_memory_limit(const pumice_device *device);
/* The free space that a GPU's pool may hold beside `used` bytes. */
uint64_t pm_device_memory_slack(const pumice_device *device, uint64_t used);
/* Checks a caller's range, turns a size of 0 into the real one, and keeps the buffer until a further
 * pumice_buffer_destroy. `role` names it in errors. */
pumice_status pm_range_retain(const pumice_device *device, pumice_range *range, const char *role, pumice_error *err);
