/* Opening and closing a model. */
#include "sam2/model.h"

#include "gpu/takeover.h"

static pumice_status open_network(pumice_device *device, const char *path, const pumice_sam2_desc *desc,
                                  pm_sam2_network **network, pumice_error *err) {
    if (!path)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's path is NULL");
    return pm_sam2_network_open(device, path, desc->precision, &desc->progress, network, err);
}

pumice_status pumice_sam2_check(const char *path, pumice_error *err) {
    pm_sam2_network *network = NULL;
    PM_TRY(open_network(NULL, path, &(pumice_sam2_desc){0}, &network, err));
    pm_sam2_network_close(network);
    return PUMICE_OK;
}

static pumice_status make_twin(void *original, pumice_device *cpu, void **made, pumice_error *err) {
    const pumice_sam2 *model = original;
    pumice_sam2 *twin = PM_NEW(pumice_sam2, 1);
    if (!twin)
        return pm_fail_memory(err);
    *twin = (pumice_sam2){cpu, model->precision, .info = model->info};
    pumice_status status = pm_sam2_network_twin(model->network, cpu, model->precision, &twin->network, err);
    if (status == PUMICE_OK)
        *made = twin;
    else
        pm_free(twin);
    return status;
}

static const pm_twin_kind twin_kind = {"SAM 2", make_twin};

pumice_status pm_sam2_take_over(pumice_sam2 **model, const pumice_error *failure, pumice_error *err) {
    PM_TRY(pm_take_over((*model)->device, failure, &twin_kind, *model, &(*model)->twin, err));
    *model = (*model)->twin;
    return PUMICE_OK;
}

pumice_status pumice_sam2_open(pumice_device *device, const char *path, const pumice_sam2_desc *desc,
                               pumice_sam2 **model, pumice_error *err) {
    *model = NULL;
    pumice_sam2_desc options;
    PM_TRY(PM_DESC_READ(pumice_sam2_desc, &options, desc, err));
    if (!device)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's device is NULL");
    pm_sam2_network *network = NULL;
    pumice_error failure;
    if (open_network(device, path, &options, &network, &failure) != PUMICE_OK) {
        PM_TRY(pm_hand_over(&device, twin_kind.work, &failure, err));
        PM_TRY(open_network(device, path, &options, &network, err));
    }
    *model = PM_NEW(pumice_sam2, 1);
    if (!*model) {
        pm_sam2_network_close(network);
        return pm_fail_memory(err);
    }
    **model =
        (pumice_sam2){device, options.precision, network, {network->variant, network->sizes.image, network->bytes}};
    return PUMICE_OK;
}

static void destroy(pumice_sam2 *model) {
    if (model)
        pm_sam2_network_close(model->network);
    pm_free(model);
}

void pumice_sam2_close(pumice_sam2 *model) {
    if (model)
        destroy(model->twin);
    destroy(model);
}

const pumice_sam2_info *pumice_sam2_get_info(const pumice_sam2 *model) {
    return &model->info;
}
