/* What the commands that take a model share. */
#pragma once

#include "device.h"
#include "profile.h"

#include <pumice/batch.h>

/* The longest prompt or text that a command reads. */
enum { CLI_MOST_TEXT_BYTES = 32 << 20 };

extern const cli_option CLI_SESSION_OPTIONS[];

/* Zero is empty. Each part stays NULL until its call has succeeded. */
typedef struct cli_model {
    char *download; /* the path that a hub name came to */
    const char *path;
    pumice_tokenizer *tokenizer;
    const cli_arguments *arguments; /* that the device was opened with */
    uint32_t context; /* tokens that the weights leave room for, unless --context is given; 0 for the default */
    pumice_device *device;
    pumice_model *model;
    pumice_session *session;
    pumice_batch *batch;
} cli_model;

pumice_precision cli_precision(const cli_arguments *arguments);
typedef pumice_status cli_model_check(const char *path, pumice_error *err);
/* Finds the first operand on disk, downloading it if it is a hub name, and checks it. With no check it needs no
 * weights. */
pumice_status cli_model_find(cli_model *model, const cli_arguments *arguments, cli_model_check *check,
                             pumice_error *err);
/* The same for a language model. */
pumice_status cli_model_locate(cli_model *model, const cli_arguments *arguments, bool with_weights, pumice_error *err);
pumice_status cli_model_open_device(cli_model *model, const cli_arguments *arguments, pumice_error *err);
/* Once the device is open. */
pumice_model_desc cli_model_desc(const cli_model *model);
pumice_status cli_model_load_weights(cli_model *model, pumice_error *err);
/* `desc` has the command's wishes. --context and --precision override them. */
pumice_status cli_model_create_session(cli_model *model, const cli_arguments *arguments, pumice_session_desc *desc,
                                       pumice_error *err);
pumice_status cli_model_create_batch(cli_model *model, const cli_arguments *arguments, pumice_batch_desc *desc,
                                     pumice_error *err);
void cli_model_close(cli_model *model);
