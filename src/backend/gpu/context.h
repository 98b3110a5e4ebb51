/* What the GPU back end knows about its device. */
#pragma once

#include "backend/gpu/lanes.h"
#include "tensor/backend.h"

typedef struct pm_gpu_backend {
    pm_backend base;
    pumice_device *device;
    const pumice_device_info *info;
    pm_lanes lanes;
} pm_gpu_backend;
