/* What a model holds. All of it is read-only once the model is open. */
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
};

static inline bool pm_model_has_gpu(const pumice_model *model) {
    return pumice_device_get_info(model->device)->kind != PUMICE_DEVICE_CPU;
}
