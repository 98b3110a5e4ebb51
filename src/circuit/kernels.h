/* Compiles a circuit's stages on all cores, in the background if need be. The pipeline cache keeps each as it is done,
 * so even work that is abandoned helps the next run. */
#pragma once

#include "base/primitives.h"
#include "circuit/circuit.h"

#include <pumice/compute.h>

#include <stdatomic.h>

typedef enum pm_kernels_state {
    PM_KERNELS_UNSTARTED,
    PM_KERNELS_COMPILING,
    PM_KERNELS_READY,
    PM_KERNELS_FAILED
} pm_kernels_state;

typedef struct pm_stage_kernels {
    pumice_device *device;
    const pumice_circuit *circuit;
    pm_thread *thread;
    atomic_bool is_stopping;
    atomic_int state; /* publishes the fields after it */
    pumice_kernel **kernels;
    pumice_error error;
} pm_stage_kernels;

/* Both need `device` and `circuit` set. The first returns when it is done. The second returns at once, does nothing
 * when called again, and logs a failure. */
pumice_status pm_stage_kernels_compile(pm_stage_kernels *stages, pumice_error *err);
void pm_stage_kernels_start(pm_stage_kernels *stages);
/* Waits only for the stages that the driver is compiling. */
void pm_stage_kernels_release(pm_stage_kernels *stages);
