/* The `run` command: answers or continues a prompt. */
#include "commands.h"
#include "generate.h"
#include "system.h"
#include "template.h"

#include <stdlib.h>
#include <string.h>

/* A prompt longer than this gets a context with this much room after it, as the default one might have none. */
enum { LONG_PROMPT_TOKENS = 4096 };

static const cli_option OPTIONS[] = {
    {"raw", 0, CLI_FLAG, NULL, "continue the text, without the chat template"},
    {0},
};

typedef struct job {
    const cli_arguments *arguments;
    cli_model model;
    cli_bytes input, template;
    pumice_tokens prompt;
    bool starts_text;
    cli_answer answer;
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
    const char *variables = cli_template_variables(run->arguments);
    CLI_TRY(cli_read_chat_template(run->arguments, &run->template, err));
    bool has_template = run->template.bytes || pumice_tokenizer_get_info(tokenizer)->chat_template;
    bool is_chat = has_template && !cli_flag(run->arguments, "raw");
    if ((system || variables || run->template.bytes) && !is_chat)
        return cli_usage_error(
            err, "--system, --chat-template and --thinking need a chat template, and do not go with --raw");
    if (!run->arguments->operands[1])
        CLI_TRY(read_prompt(run, err));
    const char *text = run->arguments->operands[1] ? run->arguments->operands[1] : run->input.bytes;
    run->starts_text = is_chat || !*text;
    const pumice_message messages[] = {{"system", system}, {"user", text}};
    const pumice_chat_desc *chat =
        PUMICE_DESC(pumice_chat_desc, .messages = messages + !system, .message_count = system ? 2 : 1,
                    .variables_json = variables, .chat_template = run->template.bytes);
    if (is_chat)
        CLI_TRY(cli_check_template(tokenizer, chat, err));
    CLI_TRY(is_chat ? pumice_tokenize_chat(tokenizer, chat, &run->prompt, err)
                    : pumice_tokenize(tokenizer, text, strlen(text), NULL, &run->prompt, err));
    if (run->prompt.count == 0)
        return cli_usage_error(err, "the prompt is empty, and this model has no start token to begin from");
    return PUMICE_OK;
}

/* Before the weights are placed, so that they leave room for it. */
static pumice_status choose_context(job *run, pumice_error *err) {
    if (run->prompt.count <= LONG_PROMPT_TOKENS)
        return PUMICE_OK;
    pumice_model_desc desc = cli_model_desc(&run->model);
    pumice_estimate estimate;
    CLI_TRY(pumice_model_estimate(run->model.device, run->model.path, &desc, &estimate, err));
    size_t wanted = run->prompt.count + LONG_PROMPT_TOKENS;
    run->model.context = wanted < estimate.trained_context ? (uint32_t)wanted : estimate.trained_context;
    return PUMICE_OK;
}

static pumice_status start_session(job *run, pumice_error *err) {
    CLI_TRY(cli_model_open_device(&run->model, run->arguments, err));
    CLI_TRY(choose_context(run, err));
    CLI_TRY(cli_model_load_weights(&run->model, err));
    pumice_session_desc *desc = PUMICE_DESC(pumice_session_desc, .context = run->model.context);
    return cli_model_create_session(&run->model, run->arguments, desc, err);
}

static pumice_status answer(job *run, pumice_error *err) {
    CLI_TRY(cli_model_locate(&run->model, run->arguments, true, err));
    CLI_TRY(pumice_tokenizer_open(run->model.path, &run->model.tokenizer, err));
    CLI_TRY(tokenize_prompt(run, err));
    CLI_TRY(start_session(run, err));
    CLI_TRY(pumice_session_assign(run->model.session, run->prompt.ids, run->prompt.count, err));
    CLI_TRY(cli_generate(&run->model, run->arguments, run->starts_text, &run->answer, err));
    if (run->answer.stop == PUMICE_STOP_CONTEXT_FULL)
        cli_notice("stopped because the context of %u tokens is full (see --context)",
                   pumice_session_get_info(run->model.session)->context);
    return PUMICE_OK;
}

static pumice_status run_command(const cli_arguments *arguments, pumice_error *err) {
    job run = {arguments};
    pumice_status status = answer(&run, err);
    pumice_free(run.prompt.ids);
    free(run.input.bytes);
    free(run.template.bytes);
    free(run.answer.text.bytes);
    cli_model_close(&run.model);
    return status;
}

const cli_command CLI_RUN = {
    .name = "run",
    .usage = "MODEL [PROMPT] [OPTIONS]",
    .summary =
        "Answer a prompt with a language model.\nMODEL is a GGUF or CMF file, a Hugging Face folder or a hub name such "
        "as owner/name.\nWithout PROMPT it reads standard input.",
    .least_operands = 1,
    .most_operands = 2,
    .options = {OPTIONS, CLI_TEMPLATE_OPTIONS, CLI_SAMPLING_OPTIONS, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS,
                CLI_PROFILE_OPTIONS},
    .run = run_command,
    .examples = {"HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"",
                 "model.gguf \"1, 2, 3,\" --raw --temp 0 --stop 10",
                 "model.gguf \"Is pumice a rock?\" -n 1 --logprobs 5"},
};
