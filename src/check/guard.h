/* Back ends that take no driver's word for it. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

/* As pm_backend_create. On a GPU, the kernels of each product, norm and attention are checked against the CPU before
 * their first use with this device and driver. A program does without the feature that a wrong kernel uses; where that
 * uses none, making the program fails with PUMICE_ERR_DEVICE. */
pumice_status pm_guarded_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err);
