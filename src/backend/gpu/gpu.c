#include "backend/gpu/gpu.h"

#include "backend/gpu/program.h"
#include "backend/gpu/tuning.h"

static void destroy(pm_backend *backend) {
    pm_gpu_backend *gpu = (pm_gpu_backend *)backend;
    pm_tune(gpu, pm_usual_tuning_terms(gpu->tuner));
    pm_tuner_destroy(gpu->tuner);
    pm_free(gpu);
}

static const pm_backend_ops ops = {
    .destroy = destroy,
    .tensors_create = pm_gpu_tensors_create,
    .tensor_destroy = pm_gpu_tensor_destroy,
    .program_create = pm_gpu_program_create,
    .program_destroy = pm_gpu_program_destroy,
    .port = pm_gpu_program_port,
    .run = pm_gpu_program_run,
    .enqueue = pm_gpu_program_enqueue,
    .count_replay = pm_gpu_program_count_replay,
    .enqueue_beside = pm_gpu_program_enqueue_beside,
};

pumice_status pm_gpu_backend_create(pumice_device *device, pm_backend **backend, pumice_error *err) {
    pm_lanes lanes;
    PM_TRY(pm_lanes_discover(device, &lanes, err));
    pm_gpu_backend *gpu = PM_NEW(pm_gpu_backend, 1);
    pm_tuner *tuner = gpu ? pm_tuner_create() : NULL;
    if (!tuner) {
        pm_free(gpu);
        return pm_fail_memory(err);
    }
    const pumice_device_info *info = pumice_device_get_info(device);
    /* Kernels count bytes in 32 bits. */
    *gpu = (pm_gpu_backend){
        {&ops, PM_MIN(info->limits.binding_bytes, UINT32_MAX), lanes.operands_fit}, device, info, lanes, tuner};
    *backend = &gpu->base;
    return PUMICE_OK;
}
