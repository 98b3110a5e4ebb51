/* What a model holds. All of it is read-only once the model is open. */
#pragma once

#include "llm/weights.h"

#include <pumice/llm.h>

struct pumice_model {
    pumice_device *device;
    pm_backend *backend;
    pm_checkpoint *checkpoint;
    pm_architecture architecture;
    pm_weights weights;
    pumice_model_info info;
};
