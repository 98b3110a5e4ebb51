/* The `chat` command: a conversation with a language model. */
#include "commands.h"
#include "generate.h"
#include "lines.h"
#include "system.h"
#include "template.h"

#include <stdlib.h>
#include <string.h>

static const cli_option OPTIONS[] = {
    {"stats", 0, CLI_FLAG, NULL, "after each answer, say how many tokens were reused, read and generated"},
    {0},
};

typedef struct chat {
    const cli_arguments *arguments;
    cli_model model;
    cli_bytes chat_template;
    cli_lines input;
    pumice_message *messages; /* owns each content */
    size_t count, first_turn;
} chat;

static pumice_status add_message(chat *self, const char *role, const char *content, pumice_error *err) {
    pumice_message *messages = realloc(self->messages, (self->count + 1) * sizeof *messages);
    if (!messages)
        return cli_memory_error(err);
    self->messages = messages;
    char *copy = malloc(strlen(content) + 1);
    if (!copy)
        return cli_memory_error(err);
    messages[self->count++] = (pumice_message){role, memcpy(copy, content, strlen(content) + 1)};
    return PUMICE_OK;
}

static void keep_messages(chat *self, size_t count) {
    while (self->count > count)
        free((char *)self->messages[--self->count].content);
}

static pumice_chat_desc describe(const chat *self) {
    return *PUMICE_DESC(pumice_chat_desc, .messages = self->messages, .message_count = self->count,
                        .variables_json = cli_template_variables(self->arguments),
                        .chat_template = self->chat_template.bytes);
}

static pumice_status try_template(const chat *self, pumice_error *err) {
    if (!self->chat_template.bytes && !pumice_tokenizer_get_info(self->model.tokenizer)->chat_template)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED,
                        "%s has no chat template; give one with --chat-template, or continue text with 'pumice run'",
                        self->arguments->operands[0]);
    pumice_chat_desc desc = describe(self);
    return cli_check_template(self->model.tokenizer, &desc, err);
}

/* The session keeps what it has read of the conversation's start. */
static pumice_status assign_conversation(const chat *self, pumice_error *err) {
    pumice_tokens prompt;
    pumice_chat_desc desc = describe(self);
    CLI_TRY(pumice_tokenize_chat(self->model.tokenizer, &desc, &prompt, err));
    uint32_t context = pumice_session_get_info(self->model.session)->context;
    pumice_status status =
        prompt.count < context
            ? pumice_session_assign(self->model.session, prompt.ids, prompt.count, err)
            : cli_fail(err, PUMICE_ERR_CONTEXT_FULL,
                       "the context is full: with this message the conversation has %zu tokens, which leaves no room "
                       "for an answer in %u; /undo or /clear makes room, and --context sets the size",
                       prompt.count, context);
    pumice_free(prompt.ids);
    return status;
}

/* cli_generate ends the line only on a terminal. */
static pumice_status end_answer(const chat *self, const cli_bytes *text, pumice_error *err) {
    bool line_is_open = text->size == 0 || text->bytes[text->size - 1] != '\n';
    if (!cli_flag(self->arguments, "logprobs") && (cli_is_terminal(stdout) || line_is_open))
        putchar('\n');
    return cli_flush_output(err);
}

static pumice_status answer_message(chat *self, cli_answer *answer, pumice_error *err) {
    CLI_TRY(assign_conversation(self, err));
    const pumice_session_info *info = pumice_session_get_info(self->model.session);
    uint32_t prompt_length = info->length, reused = info->reused;
    CLI_TRY(cli_generate(&self->model, self->arguments, true, answer, err));
    cli_forget_interrupt();
    CLI_TRY(end_answer(self, &answer->text, err));
    if (answer->stop == PUMICE_STOP_CONTEXT_FULL)
        cli_notice("the answer stopped because the context of %u tokens is full; /undo or /clear makes room, and "
                   "--context sets the size",
                   info->context);
    if (cli_flag(self->arguments, "stats"))
        cli_notice("tokens: %u reused, %u read, %u generated; %u of %u held", reused, prompt_length - reused,
                   info->length - prompt_length, info->length, info->context);
    if (answer->stop == PUMICE_STOP_NONE && info->length == prompt_length)
        return cli_fail(err, PUMICE_ERR_CANCELLED, "stopped before the answer began, so the message is left out");
    return add_message(self, "assistant", answer->text.bytes, err);
}

/* A message that gets no answer leaves the conversation as it was. Someone at a terminal can then try another. */
static pumice_status take_turn(chat *self, const char *message, pumice_error *err) {
    size_t count = self->count;
    CLI_TRY(add_message(self, "user", message, err));
    cli_answer answer = {0};
    pumice_status status = answer_message(self, &answer, err);
    bool is_refused = status != PUMICE_OK && status != PUMICE_ERR_MEMORY && !answer.text.bytes;
    free(answer.text.bytes);
    if (status != PUMICE_ERR_CANCELLED && !(is_refused && self->input.is_typed))
        return status;
    cli_notice("%s", err->message);
    keep_messages(self, count);
    return PUMICE_OK;
}

static pumice_status converse(chat *self, pumice_error *err) {
    CLI_TRY(cli_lines_open(&self->input, err));
    if (self->input.is_typed)
        cli_notice("Ctrl-C stops an answer, /undo forgets the last turn, /clear forgets all, and Ctrl-D ends the chat");
    for (;;) {
        const char *message = NULL;
        CLI_TRY(cli_lines_read(&self->input, &message, err));
        if (!message || strcmp(message, "/exit") == 0)
            return PUMICE_OK;
        if (strcmp(message, "/clear") == 0)
            keep_messages(self, self->first_turn);
        else if (strcmp(message, "/undo") == 0)
            keep_messages(self, self->count > self->first_turn ? self->count - 2 : self->count);
        else
            CLI_TRY(take_turn(self, message, err));
    }
}

static pumice_status start(chat *self, pumice_error *err) {
    const cli_arguments *arguments = self->arguments;
    CLI_TRY(cli_read_chat_template(arguments, &self->chat_template, err));
    CLI_TRY(cli_model_locate(&self->model, arguments, true, err));
    CLI_TRY(pumice_tokenizer_open(self->model.path, &self->model.tokenizer, err));
    if (cli_text(arguments, "system"))
        CLI_TRY(add_message(self, "system", cli_text(arguments, "system"), err));
    self->first_turn = self->count;
    CLI_TRY(try_template(self, err));
    CLI_TRY(cli_model_open_device(&self->model, arguments, err));
    CLI_TRY(cli_model_load_weights(&self->model, err));
    CLI_TRY(cli_model_create_session(&self->model, arguments, PUMICE_DESC(pumice_session_desc, .context = 0), err));
    cli_clear_progress();
    return converse(self, err);
}

static pumice_status run_chat(const cli_arguments *arguments, pumice_error *err) {
    chat self = {arguments};
    pumice_status status = start(&self, err);
    keep_messages(&self, 0);
    free(self.messages);
    free(self.chat_template.bytes);
    cli_lines_close(&self.input);
    cli_model_close(&self.model);
    return status;
}

const cli_command CLI_CHAT = {
    .name = "chat",
    .usage = "MODEL [OPTIONS]",
    .summary = "Hold a conversation with a language model.\nEach line of input is a message, but for /undo, /clear and "
               "/exit. Ctrl-C stops an answer and keeps the conversation.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {CLI_TEMPLATE_OPTIONS, OPTIONS, CLI_SAMPLING_OPTIONS, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS},
    .run = run_chat,
    .examples = {"HuggingFaceTB/SmolLM2-135M-Instruct", "MODEL.gguf --system \"Answer in French.\" --context 16384"},
};
