/* What the GPU back end knows about its device. */
#pragma once

#include "backend/gpu/lanes.h"
#include "tensor/backend.h"

struct pm_schedule;
typedef struct pm_tuner pm_tuner;

/* Builds the cookbook that the schedules share, or else gives the features that they must do without. */
typedef pumice_status (*pm_guard)(const struct pm_schedule *schedules, size_t count, uint32_t *shunned,
                                  pumice_error *err);

typedef struct pm_gpu_backend {
    pm_backend base;
    pumice_device *device;
    const pumice_device_info *info;
    pm_lanes lanes;
    pm_tuner *tuner;
    pm_guard guard; /* may be NULL */
} pm_gpu_backend;
