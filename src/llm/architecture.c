/* From a checkpoint's settings to a description that is known to be possible. */
#include "llm/architecture.h"

#include "llm/families.h"

static pumice_status check(const pm_architecture *model, pumice_error *err) {
    if (model->layers > PM_MAX_LAYERS)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the model has %u layers, and the limit is %d", model->layers,
                       PM_MAX_LAYERS);
    if (model->heads % model->kv_heads != 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%u query heads cannot share %u key/value heads", model->heads,
                       model->kv_heads);
    if (model->head_size % 2 != 0 || model->head_size > UINT32_MAX / model->heads)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%u heads of %u values are impossible", model->heads, model->head_size);
    uint32_t most_rotary = PM_MIN(model->head_size, 2 * PM_MAX_ROTARY_PAIRS);
    if (model->rotary_size % 2 != 0 || model->rotary_size == 0 || model->rotary_size > most_rotary)
        return pm_fail(err, PUMICE_ERR_FORMAT, "RoPE turns %u values of a head, but must turn an even number up to %u",
                       model->rotary_size, most_rotary);
    if (model->chosen_experts > model->experts)
        return pm_fail(err, PUMICE_ERR_FORMAT, "a token cannot choose %u of %u experts", model->chosen_experts,
                       model->experts);
    return PUMICE_OK;
}

pumice_status pm_architecture_read(const pm_checkpoint *checkpoint, pm_architecture *architecture, pumice_error *err) {
    pumice_error failure = {0};
    pm_settings settings = {pm_checkpoint_settings(checkpoint), "", &failure};
    *architecture = (pm_architecture){0};
    if (pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_GGUF)
        pm_read_metadata(settings, architecture);
    else
        pm_read_config(settings, architecture);
    if (failure.status != PUMICE_OK)
        return pm_fail(err, failure.status, "%s", failure.message);
    return check(architecture, err);
}
