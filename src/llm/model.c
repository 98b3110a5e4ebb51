/* Opening and closing a model. */
#include "llm/model.h"

#include "backend/backend.h"

static pumice_status load(pumice_model *model, const pumice_model_desc *desc, pumice_error *err) {
    PM_TRY(pm_architecture_read(model->checkpoint, &model->architecture, err));
    PM_TRY(pm_weights_find(model->checkpoint, &model->architecture, PM_TYPE_F32, &model->weights, err));
    if (model->device) {
        PM_TRY(pm_backend_create(model->device, &model->backend, err));
        PM_TRY(pm_weights_place(&model->weights, model->backend, &desc->progress, err));
    }
    model->info =
        (pumice_model_info){model->architecture.vocabulary, model->architecture.context, model->weights.bytes};
    return PUMICE_OK;
}

static pumice_status open_and_load(pumice_model *model, const char *path, const pumice_model_desc *desc,
                                   pumice_error *err) {
    if (!path)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's path is NULL");
    PM_TRY(pm_checkpoint_open(path, &model->checkpoint, err));
    PM_TRY(pm_checkpoint_require_model(model->checkpoint, err));
    pumice_status status = load(model, desc, err);
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s", path);
    return status;
}

static void unload(pumice_model *model) {
    pm_weights_free(&model->weights, model->backend);
    if (model->backend)
        model->backend->ops->destroy(model->backend);
    pm_checkpoint_close(model->checkpoint);
}

pumice_status pumice_model_check(const char *path, pumice_error *err) {
    pumice_model model = {0};
    pumice_status status = open_and_load(&model, path, &(pumice_model_desc){0}, err);
    unload(&model);
    return status;
}

pumice_status pumice_model_open(pumice_device *device, const char *path, const pumice_model_desc *desc,
                                pumice_model **model, pumice_error *err) {
    *model = NULL;
    pumice_model_desc options;
    PM_TRY(PM_DESC_READ(pumice_model_desc, &options, desc, err));
    if (!device)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's device is NULL");
    pumice_model *opened = PM_NEW(pumice_model, 1);
    if (!opened)
        return pm_fail_memory(err);
    opened->device = device;
    pumice_status status = open_and_load(opened, path, &options, err);
    if (status == PUMICE_OK)
        *model = opened;
    else
        pumice_model_close(opened);
    return status;
}

void pumice_model_close(pumice_model *model) {
    if (model)
        unload(model);
    pm_free(model);
}

const pumice_model_info *pumice_model_get_info(const pumice_model *model) {
    return &model->info;
}
