/* The CPU back end: the reference that every kernel is tested against, and the fallback where there is no GPU. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

pumice_status pm_cpu_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err);
