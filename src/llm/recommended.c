/* The sampling settings that a model's files recommend. */
#include "llm/model.h"

#include <pumice/generate.h>

#include <float.h>
#include <math.h>

/* Each is NULL where a kind of file has no such key. */
typedef struct keys {
    const char *temperature, *top_k, *top_p, *min_p, *repetition_penalty, *repetition_window;
} keys;

static const keys FOLDER_KEYS = {"temperature", "top_k", "top_p", "min_p", "repetition_penalty"};
static const keys GGUF_KEYS = {"general.sampling.temp",           "general.sampling.top_k",
                               "general.sampling.top_p",          "general.sampling.min_p",
                               "general.sampling.penalty_repeat", "general.sampling.penalty_last_n"};

static pumice_status read_number(const json_t *settings, const char *key, double least, double most, double *number,
                                 pumice_error *err) {
    const json_t *value = key ? json_object_get(settings, key) : NULL;
    if (!value || json_is_null(value))
        return PUMICE_OK;
    *number = json_number_value(value);
    if (!json_is_number(value) || *number < least || *number > most)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the recommended '%s' is not a number from %g to %g", key, least, most);
    return PUMICE_OK;
}

static pumice_status read_real(const json_t *settings, const char *key, double most, float *real, pumice_error *err) {
    double number = *real;
    PM_TRY(read_number(settings, key, 0, most, &number, err));
    *real = (float)number;
    return PUMICE_OK;
}

/* Some files write -1 for "all". */
static pumice_status read_count(const json_t *settings, const char *key, uint32_t *count, pumice_error *err) {
    double number = *count;
    PM_TRY(read_number(settings, key, -1, UINT32_MAX, &number, err));
    *count = (uint32_t)fmax(number, 0);
    return PUMICE_OK;
}

static pumice_status read_settings(const json_t *settings, const keys *names, pumice_generate_desc *desc,
                                   pumice_error *err) {
    PM_TRY(read_real(settings, names->temperature, FLT_MAX, &desc->temperature, err));
    PM_TRY(read_count(settings, names->top_k, &desc->top_k, err));
    PM_TRY(read_real(settings, names->top_p, 1, &desc->top_p, err));
    PM_TRY(read_real(settings, names->min_p, 1, &desc->min_p, err));
    PM_TRY(read_real(settings, names->repetition_penalty, FLT_MAX, &desc->repetition_penalty, err));
    PM_TRY(read_count(settings, names->repetition_window, &desc->repetition_window, err));
    if (json_is_false(json_object_get(settings, "do_sample")))
        desc->temperature = 0;
    /* In GGUF a window of 0 turns the penalty off. */
    const json_t *window = names->repetition_window ? json_object_get(settings, names->repetition_window) : NULL;
    if (json_is_number(window) && json_number_value(window) == 0)
        desc->repetition_penalty = 0;
    return PUMICE_OK;
}

pumice_status pumice_model_get_sampling(const pumice_model *model, pumice_generate_desc *desc, pumice_error *err) {
    if (!desc || desc->struct_size < sizeof *desc)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "pumice_generate_desc is NULL, or its struct_size is not set");
    const pm_checkpoint *checkpoint = model->checkpoint;
    bool is_gguf = pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_GGUF;
    json_t *file = NULL;
    if (!is_gguf)
        PM_TRY(pm_checkpoint_json(checkpoint, "generation_config.json", &file, err));
    pumice_generate_desc read = *desc;
    pumice_status status = read_settings(is_gguf ? pm_checkpoint_settings(checkpoint) : file,
                                         is_gguf ? &GGUF_KEYS : &FOLDER_KEYS, &read, err);
    json_decref(file);
    if (status == PUMICE_OK)
        *desc = read;
    else
        pm_error_prefix(err, "%s", pm_checkpoint_path(checkpoint));
    return status;
}
