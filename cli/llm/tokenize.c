/* The `tokenize` command. It opens no device and reads no weights. */
#include "commands.h"
#include "files.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>

static const cli_option OPTIONS[] = {
    {"file", 'f', CLI_TEXT, "F", "take the bytes of this file"},
    {"control-tokens", 0, CLI_FLAG, NULL, "turn control tokens that the text spells out into those tokens"},
    {0},
};

static pumice_status print_ids(const cli_arguments *arguments, const pumice_tokenizer *tokenizer, const char *text,
                               size_t size, pumice_error *err) {
    pumice_tokens tokens;
    bool control_tokens = cli_flag(arguments, "control-tokens");
    CLI_TRY(pumice_tokenize(tokenizer, text, size, PUMICE_DESC(pumice_tokenize_desc, .control_tokens = control_tokens),
                            &tokens, err));
    putchar('[');
    for (size_t i = 0; i < tokens.count; i++)
        printf("%s%d", i ? ", " : "", tokens.ids[i]);
    puts("]");
    pumice_free(tokens.ids);
    return PUMICE_OK;
}

static pumice_status tokenize_input(const cli_arguments *arguments, cli_model *model, pumice_error *err) {
    const char *text = arguments->operands[1];
    const char *file = cli_text(arguments, "file");
    if (text && file)
        return cli_usage_error(err, "give TEXT or --file, not both");
    CLI_TRY(cli_model_locate(model, arguments, false, err));
    CLI_TRY(pumice_tokenizer_open(model->path, &model->tokenizer, err));
    if (text)
        return print_ids(arguments, model->tokenizer, text, strlen(text), err);
    cli_bytes content;
    CLI_TRY(cli_read_file(file ? file : "-", CLI_MOST_TEXT_BYTES, &content, err));
    pumice_status status = print_ids(arguments, model->tokenizer, content.bytes, content.size, err);
    free(content.bytes);
    return status;
}

static pumice_status tokenize(const cli_arguments *arguments, pumice_error *err) {
    cli_model model = {0};
    pumice_status status = tokenize_input(arguments, &model, err);
    cli_model_close(&model);
    return status;
}

const cli_command CLI_TOKENIZE = {
    .name = "tokenize",
    .usage = "MODEL [TEXT | --file F]",
    .summary = "Print the token ids of a text as a JSON array.\nWith neither TEXT nor --file it reads standard input.",
    .least_operands = 1,
    .most_operands = 2,
    .options = {OPTIONS},
    .run = tokenize,
    .examples = {"model.gguf \"Hello, world\"", "model.gguf --file prompt.txt"},
};
