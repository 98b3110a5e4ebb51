/* Opening and closing the network. */
#include "check/guard.h"
#include "gpu/takeover.h"
#include "ops/tensor.h"
#include "sam2/weights.h"

#include <string.h>

static void load_stages(pm_sam2_loader *load, pm_sam2_network *network) {
    pm_sam2_architecture model = pm_sam2_read_architecture(load);
    network->sizes = model.sizes;
    network->variant = model.backbone.variant;
    network->version = model.is_2_1 ? "2.1" : "2";
    network->tracks = model.tracks;
    struct pm_sam2_weights *weights = network->weights;
    weights->image_encoder = pm_sam2_load_image_encoder(load, &model);
    weights->prompt_encoder = pm_sam2_load_prompt_encoder(load, &model);
    weights->mask_decoder = pm_sam2_load_mask_decoder(load, &model);
    if (!model.tracks)
        return;
    weights->memory_encoder = pm_sam2_load_memory_encoder(load, &model);
    weights->memory_attention = pm_sam2_load_memory_attention(load, &model);
    pm_sam2_enter(load, "");
    network->absent_pointer = pm_sam2_keep_values(load, pm_sam2_take(load, "no_object_pointer", 1, model.sizes.width));
    /* Checkpoints hold this row, though no path through the published network reads it. */
    pm_sam2_take(load, "no_memory_positional_encoding", 1, model.sizes.width);
}

static pumice_status load_network(pm_sam2_network *network, pumice_device *device, pumice_precision precision,
                                  const pumice_progress *progress, pumice_error *err) {
    struct pm_sam2_weights *weights = network->weights;
    if (device)
        PM_TRY(pm_guarded_backend_create(device, &network->backend, err));
    bool is_on_gpu = device && !pm_is_cpu(device);
    pm_sam2_loader load = {weights->checkpoint, device, is_on_gpu && precision != PUMICE_PRECISION_F32,
                           &weights->holdings};
    pm_sam2_start(&load);
    load_stages(&load, network);
    PM_TRY(pm_sam2_finish(&load, network->backend, progress, err));
    network->bytes = weights->holdings.bytes;
    if (is_on_gpu)
        pm_arena_free(&weights->holdings.sources);
    if (is_on_gpu && !pm_device_standby(device)) {
        pm_checkpoint_close(weights->checkpoint);
        weights->checkpoint = NULL;
    }
    return PUMICE_OK;
}

static pm_sam2_network *new_network(void) {
    pm_sam2_network *network = PM_NEW(pm_sam2_network, 1);
    if (network && (network->weights = PM_NEW(struct pm_sam2_weights, 1)))
        return network;
    pm_free(network);
    return NULL;
}

static pumice_status open_checkpoint(pm_sam2_network *network, const char *path, pumice_error *err) {
    if (!path)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model's path is NULL");
    PM_TRY(pm_checkpoint_open(path, &network->weights->checkpoint, err));
    /* The published variants need no config.json. */
    const pm_checkpoint *checkpoint = network->weights->checkpoint;
    if (pm_checkpoint_tensor_count(checkpoint) > 0)
        return PUMICE_OK;
    /* The settings alone spare the download of another kind of model. */
    const char *kind = json_string_value(json_object_get(pm_checkpoint_settings(checkpoint), "model_type"));
    if (kind && strncmp(kind, "sam2", 4) != 0)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: not a SAM 2 model: its model_type is \"%.60s\"", path, kind);
    return pm_checkpoint_require_model(checkpoint, err);
}

pumice_status pm_sam2_network_open(pumice_device *device, const char *path, pumice_precision precision,
                                   const pumice_progress *progress, pm_sam2_network **network, pumice_error *err) {
    *network = NULL;
    pm_sam2_network *opened = new_network();
    if (!opened)
        return pm_fail_memory(err);
    pumice_status status = open_checkpoint(opened, path, err);
    if (status == PUMICE_OK) {
        status = load_network(opened, device, precision, progress, err);
        if (status != PUMICE_OK)
            pm_error_prefix(err, "%s", path);
    }
    if (status == PUMICE_OK)
        *network = opened;
    else
        pm_sam2_network_close(opened);
    return status;
}

pumice_status pm_sam2_require_unchanged(const pm_sam2_network *network, pumice_error *err) {
    return pm_checkpoint_require_unchanged(network->weights->checkpoint, err);
}

pumice_status pm_sam2_network_twin(pm_sam2_network *network, pumice_device *cpu, pumice_precision precision,
                                   pm_sam2_network **twin, pumice_error *err) {
    PM_TRY(pm_sam2_require_unchanged(network, err));
    pm_sam2_network *made = new_network();
    if (!made)
        return pm_fail_memory(err);
    made->weights->checkpoint = network->weights->checkpoint;
    pumice_status status = load_network(made, cpu, precision, NULL, err);
    (status == PUMICE_OK ? network : made)->weights->checkpoint = NULL;
    if (status == PUMICE_OK)
        *twin = made;
    else
        pm_sam2_network_close(made);
    return status;
}

void pm_sam2_network_close(pm_sam2_network *network) {
    if (!network)
        return;
    pm_sam2_holdings_free(&network->weights->holdings, network->backend);
    pm_checkpoint_close(network->weights->checkpoint);
    if (network->backend)
        network->backend->ops->destroy(network->backend);
    pm_free(network->weights);
    pm_free(network);
}

bool pm_sam2_may_track(pm_graph *graph, const pm_sam2_network *network) {
    if (!network->tracks && graph->error.status == PUMICE_OK)
        pm_error_set(&graph->error, PUMICE_ERR_UNSUPPORTED,
                     "the model was saved for pictures alone, without the memory that tracking needs");
    return network->tracks;
}
