/* What a model holds. All but the twin is read-only once the model is open. */
#pragma once

#include "llm/placement.h"

#include <pumice/llm.h>

struct pumice_model {
    pumice_device *device;
    pm_backend *backend;
    pm_checkpoint *checkpoint;
    pm_architecture architecture;
    pm_weights weights;
    pm_placement placement;
    pumice_model_info info;
    void *twin; /* a model on the CPU, which borrows the checkpoint and the weights' descriptions */
};

/* After a failure of work with `*model`, replaces that with its twin if the CPU takes over. Else passes the failure on.
 */
pumice_status pm_model_take_over(pumice_model **model, const pumice_error *failure, pumice_error *err);

static inline bool pm_model_has_gpu(const pumice_model *model) {
    return pumice_device_get_info(model->device)->kind != PUMICE_DEVICE_CPU;
}
