/* Checking, estimating, opening and closing a model. Each does what the one before does, and more. */
#include "llm/model.h"

#include "backend/backend.h"
#include "backend/split.h"
#include "check/guard.h"
#include "gpu/takeover.h"
#include "llm/sizes.h"

static pumice_status name_path(pumice_status status, const char *path, pumice_error *err) {
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s", path);
    return status;
}

static pumice_status describe(pumice_model *model, const char *path, pm_type quant, pumice_error *err) {
    if (!path)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's path is NULL");
    PM_TRY(pm_checkpoint_open(path, &model->checkpoint, err));
    pumice_error failure;
    /* Settings that are not supported count before weights that are absent, so that a download can ask first. */
    pumice_status status =
        name_path(pm_architecture_read(model->checkpoint, &model->architecture, &failure), path, &failure);
    if (status != PUMICE_ERR_UNSUPPORTED)
        PM_TRY(pm_checkpoint_require_model(model->checkpoint, err));
    if (status != PUMICE_OK)
        return pm_pass_on(&failure, err);
    return name_path(pm_weights_find(model->checkpoint, &model->architecture, quant, &model->weights, err), path, err);
}

static pumice_status plan(pumice_model *model, const char *path, const pumice_model_desc *desc,
                          pumice_estimate *estimate, pumice_error *err) {
    if (!model->device)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's device is NULL");
    PM_TRY(pm_check_session_sizes(desc->context, desc->precision, err));
    pm_type quant = (pm_type)desc->quant;
    if (quant != PM_TYPE_F32 && quant != PM_TYPE_Q8_0 && quant != PM_TYPE_Q4_0 && quant != PM_TYPE_Q4TP)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "weights are quantised to q8_0, q4_0 or q4tp, not to type %d",
                       (int)quant);
    PM_TRY(describe(model, path, quant, err));
    PM_TRY(pm_guarded_backend_create(model->device, &model->backend, err));
    return name_path(pm_place_model(model, desc, estimate, err), path, err);
}

static pumice_status load(pumice_model *model, const char *path, const pumice_model_desc *desc, pumice_error *err) {
    pumice_estimate estimate;
    PM_TRY(plan(model, path, desc, &estimate, err));
    if (pm_placement_is_split(&model->placement)) {
        PM_TRY(pm_backend_split(model->device, &model->backend, err));
        pm_report_split(model, &estimate);
    }
    model->info =
        (pumice_model_info){model->architecture.vocabulary, model->architecture.context, model->weights.bytes};
    return name_path(pm_weights_place(&model->weights, model->backend, &desc->progress, err), path, err);
}

static void leave_device(pumice_model *model) {
    pm_weights_free(&model->weights, model->backend);
    if (model->backend)
        model->backend->ops->destroy(model->backend);
}

static void destroy_twin(pumice_model *twin) {
    if (twin)
        leave_device(twin);
    pm_free(twin);
}

static pumice_status make_twin(void *original, pumice_device *cpu, void **made, pumice_error *err) {
    const pumice_model *model = original;
    PM_TRY(pm_checkpoint_require_unchanged(model->checkpoint, err));
    pumice_model *twin = PM_NEW(pumice_model, 1);
    if (!twin)
        return pm_fail_memory(err);
    *twin = (pumice_model){cpu, NULL, model->checkpoint, model->architecture, model->weights, .info = model->info};
    twin->weights.arena = (pm_arena){0};
    twin->weights.tensors = NULL;
    pumice_status status = pm_backend_create(cpu, &twin->backend, err);
    if (status == PUMICE_OK)
        status = pm_weights_place(&twin->weights, twin->backend, NULL, err);
    if (status == PUMICE_OK)
        *made = twin;
    else
        destroy_twin(twin);
    return status;
}

static const pm_twin_kind twin_kind = {"the model", make_twin};

pumice_status pm_model_take_over(pumice_model **model, const pumice_error *failure, pumice_error *err) {
    PM_TRY(pm_take_over((*model)->device, failure, &twin_kind, *model, &(*model)->twin, err));
    *model = (*model)->twin;
    return PUMICE_OK;
}

static void unload(pumice_model *model) {
    destroy_twin(model->twin);
    leave_device(model);
    pm_checkpoint_close(model->checkpoint);
}

static pumice_status load_or_take_over(pumice_model *model, const char *path, const pumice_model_desc *desc,
                                       pumice_error *err) {
    pumice_error failure;
    if (load(model, path, desc, &failure) == PUMICE_OK)
        return PUMICE_OK;
    pumice_device *device = model->device;
    PM_TRY(device ? pm_hand_over(&device, twin_kind.work, &failure, err) : pm_pass_on(&failure, err));
    unload(model);
    *model = (pumice_model){device};
    return load(model, path, desc, err);
}

pumice_status pumice_model_check(const char *path, pumice_error *err) {
    pumice_model model = {0};
    pumice_status status = describe(&model, path, PM_TYPE_F32, err);
    unload(&model);
    return status;
}

pumice_status pumice_model_estimate(pumice_device *device, const char *path, const pumice_model_desc *desc,
                                    pumice_estimate *estimate, pumice_error *err) {
    *estimate = (pumice_estimate){0};
    pumice_model_desc options;
    PM_TRY(PM_DESC_READ(pumice_model_desc, &options, desc, err));
    pumice_model model = {device};
    pumice_status status = plan(&model, path, &options, estimate, err);
    unload(&model);
    /* The model would open on the CPU, and give the notice then. */
    if (device && pm_cpu_takes_over(device, status))
        return pumice_model_estimate(pm_device_standby(device), path, desc, estimate, err);
    return status;
}

pumice_status pumice_model_open(pumice_device *device, const char *path, const pumice_model_desc *desc,
                                pumice_model **model, pumice_error *err) {
    *model = NULL;
    pumice_model_desc options;
    PM_TRY(PM_DESC_READ(pumice_model_desc, &options, desc, err));
    pumice_model *opened = PM_NEW(pumice_model, 1);
    if (!opened)
        return pm_fail_memory(err);
    opened->device = device;
    pumice_status status = load_or_take_over(opened, path, &options, err);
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
