/* The back end that suits a device. */
#pragma once

#include "tensor/backend.h"

#include <pumice/device.h>

/* Destroy it through its ops, after its tensors and programs. */
pumice_status pm_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err);
/* What the tensor would take of a GPU's memory. */
uint64_t pm_bytes_on_gpu(const pm_tensor_desc *desc);
