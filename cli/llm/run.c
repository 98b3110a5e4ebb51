/* The `run` command: answers or continues a prompt. */
#include "commands.h"
#include "files.h"
#include "model.h"
#include "system.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A prompt longer than this gets a context with this much room after it, as the default one might have none. */
enum { LONG_PROMPT_TOKENS = 4096 };

static const cli_option OPTIONS[] = {
    {"max-tokens", 'n', CLI_INTEGER, "N", "stop after N new tokens (default: when the model ends)", 0, UINT32_MAX},
    {"temp", 0, CLI_REAL, "T", "temperature; 0 always takes the likeliest token (default: 0.7)", 0, 1000},
    {"top-k", 0, CLI_INTEGER, "K", "choose among the K likeliest tokens; 0 for all (default: 40)", 0, UINT32_MAX},
    {"top-p", 0, CLI_REAL, "P", "choose among the tokens that make up probability P (default: 0.95)", 1e-6, 1},
    {"seed", 0, CLI_INTEGER, "N", "repeat the same choices (default: from the clock)", 0, (double)INT64_MAX},
    {"system", 0, CLI_TEXT, "TEXT", "a system message before the prompt"},
    {"raw", 0, CLI_FLAG, NULL, "continue the text, without the chat template"},
    {0},
};

typedef struct job {
    const cli_arguments *arguments;
    cli_model model;
    cli_bytes input;
    pumice_tokens prompt;
    bool starts_text;
    bool line_is_open;
    pumice_error write_error;
} job;

/* The newline that ends a file or an `echo` is not part of the prompt. */
static pumice_status read_prompt(job *run, pumice_error *err) {
    if (cli_is_terminal(stdin))
        cli_notice("type the prompt, and end it with Ctrl-D");
    CLI_TRY(cli_read_text("-", CLI_MOST_TEXT_BYTES, &run->input, err));
    if (run->input.size > 0 && run->input.bytes[run->input.size - 1] == '\n')
        run->input.bytes[--run->input.size] = '\0';
    return PUMICE_OK;
}

static pumice_status tokenize_prompt(job *run, pumice_error *err) {
    const pumice_tokenizer *tokenizer = run->model.tokenizer;
    const char *system = cli_text(run->arguments, "system");
    bool is_chat = !cli_flag(run->arguments, "raw") && pumice_tokenizer_get_info(tokenizer)->chat_template;
    if (system && !is_chat)
        return cli_usage_error(err, "--system needs a model with a chat template, and does not go with --raw");
    if (!run->arguments->operands[1])
        CLI_TRY(read_prompt(run, err));
    const char *text = run->arguments->operands[1] ? run->arguments->operands[1] : run->input.bytes;
    run->starts_text = is_chat || !*text;
    const pumice_message messages[] = {{"system", system}, {"user", text}};
    const pumice_chat_desc *chat =
        PUMICE_DESC(pumice_chat_desc, .messages = messages + !system, .message_count = system ? 2 : 1);
    CLI_TRY(is_chat ? pumice_tokenize_chat(tokenizer, chat, &run->prompt, err)
                    : pumice_tokenize(tokenizer, text, strlen(text), NULL, &run->prompt, err));
    if (run->prompt.count == 0)
        return cli_usage_error(err, "the prompt is empty, and this model has no start token to begin from");
    return PUMICE_OK;
}

static pumice_status start_session(job *run, pumice_error *err) {
    CLI_TRY(cli_model_open_device(&run->model, run->arguments, err));
    CLI_TRY(cli_model_load_weights(&run->model, err));
    pumice_session_desc desc = {.struct_size = sizeof desc};
    if (run->prompt.count > LONG_PROMPT_TOKENS) {
        size_t wanted = run->prompt.count + LONG_PROMPT_TOKENS;
        uint32_t trained = pumice_model_get_info(run->model.model)->context;
        desc.context = wanted < trained ? (uint32_t)wanted : trained;
    }
    return cli_model_create_session(&run->model, run->arguments, &desc, err);
}

static bool print_text(void *user, int32_t token, const char *text, size_t size) {
    (void)token;
    job *run = user;
    if (size > 0)
        run->line_is_open = text[size - 1] != '\n';
    fwrite(text, 1, size, stdout);
    return cli_flush_output(&run->write_error) == PUMICE_OK && !cli_interrupted();
}

static uint64_t seed_from_clock(void) {
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static pumice_status generate(job *run, pumice_error *err) {
    const cli_arguments *arguments = run->arguments;
    const pumice_generate_desc desc = {
        .struct_size = sizeof desc,
        .receive = print_text,
        .user = run,
        .max_tokens = (uint32_t)cli_integer(arguments, "max-tokens", UINT32_MAX),
        .starts_text = run->starts_text,
        .temperature = (float)cli_real(arguments, "temp", 0.7),
        .top_k = (uint32_t)cli_integer(arguments, "top-k", 40),
        .top_p = (float)cli_real(arguments, "top-p", 0.95),
        .seed = cli_integer(arguments, "seed", seed_from_clock()),
    };
    if (desc.max_tokens == 0)
        return PUMICE_OK;
    pumice_stop stop = PUMICE_STOP_END;
    pumice_status status = pumice_session_generate(run->model.session, run->model.tokenizer, &desc, &stop, err);
    if (run->line_is_open && cli_is_terminal(stdout))
        putchar('\n');
    CLI_TRY(status);
    if (stop == PUMICE_STOP_CONTEXT_FULL)
        cli_notice("stopped because the context of %u tokens is full (see --context)",
                   pumice_session_get_info(run->model.session)->context);
    *err = run->write_error;
    return err->status;
}

static pumice_status answer(job *run, pumice_error *err) {
    CLI_TRY(cli_model_locate(&run->model, run->arguments, true, err));
    CLI_TRY(pumice_tokenizer_open(run->model.path, &run->model.tokenizer, err));
    CLI_TRY(tokenize_prompt(run, err));
    CLI_TRY(start_session(run, err));
    CLI_TRY(pumice_session_feed(run->model.session, run->prompt.ids, run->prompt.count, NULL, err));
    return generate(run, err);
}

static pumice_status run_command(const cli_arguments *arguments, pumice_error *err) {
    job run = {arguments};
    pumice_status status = answer(&run, err);
    pumice_free(run.prompt.ids);
    free(run.input.bytes);
    cli_model_close(&run.model);
    return status;
}

const cli_command CLI_RUN = {
    .name = "run",
    .usage = "MODEL [PROMPT] [OPTIONS]",
    .summary = "Answer a prompt with a language model.\nMODEL is a GGUF file, a Hugging Face folder or a hub name such "
               "as owner/name.\nWithout PROMPT it reads standard input.",
    .least_operands = 1,
    .most_operands = 2,
    .options = {OPTIONS, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = run_command,
};
