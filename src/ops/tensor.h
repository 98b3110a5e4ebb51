/* The inside of tensors and weights, which graphs hold by counted references. */
#pragma once

#include "gpu/resource.h"
#include "ops/layout.h"
#include "tensor/backend.h"

typedef struct pm_tensor_memory {
    pm_resource resource;
    pumice_device *device;
    pm_storage storage;
    /* Where the CPU stands by; see moving.h. */
    bool may_move; /* its buffer is its own */
    atomic_bool has_moved;
    float *copy;            /* its home once it has moved. Before, NULL stands for zeros */
    uint64_t copied_writes; /* the copy is right while the buffer has had this many writes */
    uint64_t copied_bytes;  /* counted against the device's limit */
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
    void *host_copy;   /* what the CPU back end borrows, or what a twin is made of */
    uint64_t copied_bytes;
    bool has_moved;       /* `matrix` is the CPU's, though the device is a GPU */
    pumice_weights *twin; /* on the standby, once a graph has moved there */
};

/* As pumice_tensor_create, for a tensor that stays on the device whatever happens. */
pumice_status pm_tensor_create_fixed(pumice_device *device, const pumice_tensor_desc *desc, pumice_tensor **tensor,
                                     pumice_error *err);

static inline bool pm_is_cpu(const pumice_device *device) {
    return pumice_device_get_info(device)->kind == PUMICE_DEVICE_CPU;
}
