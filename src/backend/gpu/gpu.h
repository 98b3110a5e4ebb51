/* The back end that runs graphs on a Vulkan device. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

pumice_status pm_gpu_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err);
