/* What the layers above need from a device beyond the public calls. */
#pragma once

#include "base/thread.h"

#include <pumice/device.h>

pm_pool *pm_device_pool(pumice_device *device);
const pumice_logger *pm_device_logger(const pumice_device *device);
