#include "backend/backend.h"

#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"

pumice_status pm_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err) {
    if (pumice_device_get_info(device)->kind == PUMICE_DEVICE_CPU)
        return pm_cpu_backend_create(device, backend, err);
    return pm_gpu_backend_create(device, backend, err);
}
