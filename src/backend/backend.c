#include "backend/backend.h"

#include "backend/cpu/cpu.h"
#include "backend/gpu/formats.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/tensors.h"

pumice_status pm_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err) {
    if (pumice_device_get_info(device)->kind == PUMICE_DEVICE_CPU)
        return pm_cpu_backend_create(device, backend, err);
    return pm_gpu_backend_create(device, backend, err);
}

uint64_t pm_bytes_on_gpu(const pm_tensor_desc *desc) {
    enum { MOST_ALIGNMENT = 256 };
    const pm_host_matrix *source = &desc->source;
    uint64_t bands = PM_DIVIDE_UP((uint64_t)source->rows, PM_BAND_ROWS) * PM_MAX(desc->stack_count, 1);
    uint64_t bytes = desc->layout == PM_LAYOUT_MATRIX
                         ? bands * pm_band_bytes(source->type, source->columns)
                         : (uint64_t)source->rows * pm_quads(source->columns) * pm_type_bytes(source->type, 4);
    return PM_ROUND_UP(bytes, MOST_ALIGNMENT);
}
