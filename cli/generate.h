/* What the commands that generate text share: the options for sampling and templates, and streaming an answer. */
#pragma once

#include "files.h"
#include "model.h"

extern const cli_option CLI_SAMPLING_OPTIONS[];
extern const cli_option CLI_TEMPLATE_OPTIONS[];

/* The source that --chat-template names. Without the option, its bytes are NULL. */
pumice_status cli_read_chat_template(const cli_arguments *arguments, cli_bytes *source, pumice_error *err);
/* The template's variables as JSON, or NULL. */
const char *cli_template_variables(const cli_arguments *arguments);
/* Sets the command's own defaults for sampling, and over them the model's. */
pumice_status cli_sampling_defaults(const pumice_model *model, pumice_generate_desc *desc, pumice_error *err);

typedef struct cli_answer {
    cli_bytes text;   /* for free(), also after a failure */
    pumice_stop stop; /* PUMICE_STOP_NONE after Ctrl-C */
} cli_answer;

/* Continues the model's session as the sampling options say, and streams the text to standard output. */
pumice_status cli_generate(const cli_model *model, const cli_arguments *arguments, bool starts_text, cli_answer *answer,
                           pumice_error *err);
