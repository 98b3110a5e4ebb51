/* From a command line to a model and a session. */
#include "model.h"

#ifdef PUMICE_HUB
#include <pumice/hub.h>
#endif

#include <string.h>

const cli_option CLI_SESSION_OPTIONS[] = {
    {"context", 0, CLI_INTEGER, "N", "most tokens to hold", 1, 1 << 24},
    {"precision", 0, CLI_CHOICE, "default|f32", "f32 keeps activations and the cache in f32"},
    {"quant", 0, CLI_CHOICE, "q8_0|q4_0|q4tp", "quantise the weights while loading"},
    {0},
};

pumice_status cli_model_find(cli_model *model, const cli_arguments *arguments, cli_model_check *check,
                             pumice_error *err) {
    model->path = arguments->operands[0];
#ifdef PUMICE_HUB
    const pumice_hub_desc *desc =
        PUMICE_DESC(pumice_hub_desc, .skip_weights = !check, .check = check, .progress = cli_progress());
    CLI_TRY(pumice_hub_resolve(model->path, desc, &model->download, err));
    cli_clear_progress();
    model->path = model->download;
#endif
    return check ? check(model->path, err) : PUMICE_OK;
}

pumice_status cli_model_locate(cli_model *model, const cli_arguments *arguments, bool with_weights, pumice_error *err) {
    return cli_model_find(model, arguments, with_weights ? pumice_model_check : NULL, err);
}

pumice_status cli_model_open_device(cli_model *model, const cli_arguments *arguments, pumice_error *err) {
    model->arguments = arguments;
    return cli_open_device(arguments, cli_device_desc(arguments), &model->device, err);
}

static pumice_weight_type quant_of(const cli_arguments *arguments) {
    const char *name = cli_text(arguments, "quant");
    pumice_weight_type type = PUMICE_WEIGHTS_F32;
    while (name && strcmp(pumice_weight_type_name(type), name) != 0)
        type++;
    return type;
}

pumice_model_desc cli_model_desc(const cli_model *model) {
    return *PUMICE_DESC(pumice_model_desc, .progress = cli_progress(),
                        .context = (uint32_t)cli_integer(model->arguments, "context", model->context),
                        .precision = cli_precision(model->arguments), .quant = quant_of(model->arguments));
}

pumice_status cli_model_load_weights(cli_model *model, pumice_error *err) {
    pumice_model_desc desc = cli_model_desc(model);
    return pumice_model_open(model->device, model->path, &desc, &model->model, err);
}

pumice_precision cli_precision(const cli_arguments *arguments) {
    const char *precision = cli_text(arguments, "precision");
    return precision && strcmp(precision, "f32") == 0 ? PUMICE_PRECISION_F32 : PUMICE_PRECISION_DEFAULT;
}

pumice_status cli_model_create_session(cli_model *model, const cli_arguments *arguments, pumice_session_desc *desc,
                                       pumice_error *err) {
    desc->precision = cli_precision(arguments);
    desc->context = (uint32_t)cli_integer(arguments, "context", desc->context);
    desc->progress = cli_progress();
    return pumice_session_create(model->model, desc, &model->session, err);
}

pumice_status cli_model_create_batch(cli_model *model, const cli_arguments *arguments, pumice_batch_desc *desc,
                                     pumice_error *err) {
    desc->precision = cli_precision(arguments);
    desc->context = (uint32_t)cli_integer(arguments, "context", desc->context);
    return pumice_batch_create(model->model, desc, &model->batch, err);
}

void cli_model_close(cli_model *model) {
    pumice_session_destroy(model->session);
    pumice_batch_destroy(model->batch);
    pumice_model_close(model->model);
    cli_close_device(model->arguments, model->device);
    pumice_tokenizer_close(model->tokenizer);
    pumice_free(model->download);
}
