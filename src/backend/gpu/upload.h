/* Brings weights from their file to the device, which repacks them. */
#pragma once

#include "backend/gpu/tensors.h"

/* Fills the parts of every tensor that is a matrix, and sets its `suits_f16`. */
pumice_status pm_upload_matrices(const pm_gpu_backend *gpu, const pm_tensor_desc *descs, pm_tensor *const *tensors,
                                 size_t count, const pumice_progress *progress, pumice_error *err);
