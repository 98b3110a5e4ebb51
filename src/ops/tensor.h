/* The inside of tensors and weights, which graphs hold by counted references. */
#pragma once

#include "gpu/resource.h"
#include "ops/layout.h"
#include "tensor/backend.h"

typedef struct pm_tensor_memory {
    pm_resource resource;
    pumice_device *device;
    pm_storage storage;
} pm_tensor_memory;

struct pumice_tensor {
    pm_tensor_memory *memory;
    pumice_tensor_info info;
};

struct pumice_weights {
    pm_resource resource;
    pumice_device *device;
    pumice_weights_format format;
    pm_backend *backend;
    pm_tensor *matrix; /* NULL if it is empty */
    void *host_copy;   /* what the CPU back end borrows */
};

static inline bool pm_is_cpu(const pumice_device *device) {
    return pumice_device_get_info(device)->kind == PUMICE_DEVICE_CPU;
}
