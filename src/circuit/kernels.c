#include "circuit/kernels.h"

#include "circuit/floats.h"
#include "gpu/device.h"

#include <stdio.h>

static pumice_status compile_stage(pm_stage_kernels *stages, uint32_t stage, pumice_error *err) {
    char *source, name[32];
    snprintf(name, sizeof name, "circuit stage %u", stage);
    PM_TRY(pumice_circuit_get_wgsl(stages->circuit, stage, &source, err));
    pumice_status status = pumice_kernels_create(
        stages->device, PUMICE_DESC(pumice_kernel_desc, .source = source, .name = name, .unchecked = true), 1,
        &stages->kernels[stage], err);
    pm_free(source);
    return status;
}

static void compile_task(void *context, size_t index, uint32_t thread) {
    (void)thread;
    pm_stage_kernels *stages = context;
    pumice_error error;
    fenv_t host = pm_enter_default_floats();
    if (!stages->is_stopping && compile_stage(stages, (uint32_t)index, &error) != PUMICE_OK &&
        !atomic_exchange(&stages->is_stopping, true))
        stages->error = error;
    fesetenv(&host);
}

/* On threads of its own, because the device's pool runs the records meanwhile. */
static void compile_all(pm_stage_kernels *stages) {
    uint32_t count = stages->circuit->stages.count, threads = pumice_device_get_info(stages->device)->threads;
    pm_pool *pool = NULL;
    stages->kernels = PM_NEW(pumice_kernel *, count);
    if (!stages->kernels)
        (void)pm_fail_memory(&stages->error);
    else if (pm_pool_create(PM_MIN(count, threads), &pool, &stages->error) == PUMICE_OK)
        pm_pool_run(pool, count, compile_task, stages);
    pm_pool_destroy(pool);
    stages->state = stages->error.status || stages->is_stopping ? PM_KERNELS_FAILED : PM_KERNELS_READY;
}

pumice_status pm_stage_kernels_compile(pm_stage_kernels *stages, pumice_error *err) {
    compile_all(stages);
    pumice_status status = stages->error.status;
    return status ? pm_fail(err, status, "%s", stages->error.message) : PUMICE_OK;
}

static void report(const pm_stage_kernels *stages, const char *cause) {
    pm_log(pm_device_logger(stages->device), PUMICE_LOG_WARNING,
           "the circuit is interpreted, because its stages did not compile: %s", cause);
}

static void *compile_in_background(void *context) {
    pm_stage_kernels *stages = context;
    compile_all(stages);
    if (stages->error.status)
        report(stages, stages->error.message);
    return NULL;
}

void pm_stage_kernels_start(pm_stage_kernels *stages) {
    if (stages->state != PM_KERNELS_UNSTARTED)
        return;
    stages->state = PM_KERNELS_COMPILING;
    stages->thread = pm_thread_start(compile_in_background, stages);
    if (!stages->thread)
        report(stages, "out of memory or threads");
}

void pm_stage_kernels_release(pm_stage_kernels *stages) {
    stages->is_stopping = true;
    if (stages->thread)
        pm_thread_join(stages->thread);
    for (uint32_t i = 0; stages->kernels && i < stages->circuit->stages.count; i++)
        pumice_kernel_destroy(stages->kernels[i]);
    pm_free(stages->kernels);
}
