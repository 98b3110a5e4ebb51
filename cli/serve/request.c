/* From a request's body to its prompts and its jobs. */
#include "request.h"

#include "fields.h"
#include "files.h"
#include "rules.h"

#include <stdlib.h>
#include <string.h>

/* Enough for a marker of reasoning and the white space after it, even at a byte a token. */
enum { PROMPT_END_TOKENS = 16 };

static pumice_status check_roles(const json_t *messages, pumice_error *err) {
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool"};
    if (json_array_size(messages) == 0)
        return serve_refuse(err, "'messages' must be an array of one or more messages");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        bool is_known = false;
        for (size_t role = 0; role < CLI_COUNT(roles); role++)
            is_known |= serve_is_text(serve_member(json_array_get(messages, i), "role"), roles[role]);
        if (!is_known)
            return serve_refuse(
                err, "'messages': message %zu must have the role system, developer, user, assistant or tool", i);
    }
    return PUMICE_OK;
}

static bool shorten_id(json_t *object, const char *key) {
    const char *id = serve_text_of(serve_member(object, key));
    if (!id || strlen(id) == SERVE_ID_LENGTH)
        return true;
    uint64_t state = 0;
    for (; *id; id++)
        state = state * 131 + (unsigned char)*id;
    char shortened[SERVE_ID_LENGTH + 1];
    serve_write_id(state, SERVE_ID_LENGTH, shortened);
    return json_object_set_new(object, key, json_string(shortened)) == 0;
}

/* A conversation may hold calls that another model made. */
static bool shorten_ids(const json_t *messages) {
    bool done = true;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *calls = serve_member(json_array_get(messages, i), "tool_calls");
        for (size_t call = 0; call < json_array_size(calls); call++)
            done &= shorten_id(json_array_get(calls, call), "id");
        done &= shorten_id(json_array_get(messages, i), "tool_call_id");
    }
    return done;
}

/* Templates know the effort by one of two names. */
static pumice_status write_variables(const json_t *body, char **text, pumice_error *err) {
    json_t *given = NULL;
    json_t *effort = NULL;
    CLI_TRY(serve_read_member(body, "chat_template_kwargs", JSON_OBJECT, &given, err));
    CLI_TRY(serve_read_member(body, "reasoning_effort", JSON_STRING, &effort, err));
    bool thinks = !serve_is_text(effort, "none") && !serve_is_text(effort, "minimal");
    CLI_TRY(serve_read_flag(body, "enable_thinking", &thinks, err));
    json_t *variables = effort || serve_member(body, "enable_thinking")
                            ? json_pack("{s:O*, s:b}", "reasoning_effort", effort, "enable_thinking", thinks)
                            : json_object();
    if (!given || json_object_update(variables, given) == 0)
        *text = json_dumps(variables, JSON_COMPACT);
    json_decref(variables);
    return *text ? PUMICE_OK : cli_memory_error(err);
}

static pumice_status tokenize_chat(const serve_service *service, serve_request *request, pumice_error *err) {
    char *variables = NULL;
    CLI_TRY(write_variables(request->body, &variables, err));
    char *messages = json_dumps(serve_member(request->body, "messages"), JSON_COMPACT);
    char *tools = request->tools.offered ? json_dumps(request->tools.offered, JSON_COMPACT) : NULL;
    const pumice_chat_desc *desc = PUMICE_DESC(pumice_chat_desc, .messages_json = messages, .tools_json = tools,
                                               .variables_json = variables, .chat_template = service->chat_template);
    pumice_status status = messages && (tools || !request->tools.offered)
                               ? pumice_tokenize_chat(service->tokenizer, desc, request->prompts, err)
                               : cli_memory_error(err);
    request->prompt_count = 1;
    free(variables);
    free(messages);
    free(tools);
    return serve_blame("messages", status, err);
}

static pumice_status find_shape(const serve_service *service, serve_request *request, pumice_error *err) {
    const pumice_tokens *prompt = request->prompts;
    size_t count = prompt->count < PROMPT_END_TOKENS ? prompt->count : PROMPT_END_TOKENS;
    pumice_text end = {0};
    CLI_TRY(pumice_detokenize(service->tokenizer, prompt->ids + prompt->count - count, count,
                              PUMICE_DESC(pumice_detokenize_desc, .control_tokens = true), &end, err));
    serve_reasoning reasoning = serve_reasoning_after(service->dialect.reasoning, end.bytes, end.size);
    pumice_free(end.bytes);
    serve_tools *tools = &request->tools;
    serve_dialect used = {tools->count ? service->dialect.calls : NULL, reasoning ? service->dialect.reasoning : NULL};
    request->shape = (serve_shape){used, reasoning, tools->names, tools->count, tools->one_call};
    return PUMICE_OK;
}

static pumice_status read_chat(const serve_service *service, serve_request *request, pumice_error *err) {
    const json_t *messages = serve_member(request->body, "messages");
    const serve_call_form *form = service->dialect.calls;
    CLI_TRY(check_roles(messages, err));
    CLI_TRY(serve_read_tools(request->body, &request->tools, err));
    if (request->tools.count > 0 && !form)
        return serve_refuse(err,
                            "'tools': this model's chat template has no tool calls in the form of Qwen, Llama 3 or "
                            "Mistral");
    if (form && form->needs_short_ids && !shorten_ids(messages))
        return cli_memory_error(err);
    CLI_TRY(tokenize_chat(service, request, err));
    return find_shape(service, request, err);
}

static pumice_status read_prompt(const serve_service *service, const json_t *prompt, pumice_tokens *tokens,
                                 pumice_error *err) {
    /* A client that sends a bare prompt lays it out itself, control tokens included. */
    if (json_is_string(prompt))
        return pumice_tokenize(service->tokenizer, json_string_value(prompt), json_string_length(prompt),
                               PUMICE_DESC(pumice_tokenize_desc, .control_tokens = true), tokens, err);
    if (!json_is_array(prompt))
        return serve_refuse(err, "it must be a string, an array of token ids, or an array of either");
    *tokens = (pumice_tokens){calloc(json_array_size(prompt) + 1, sizeof(int32_t)), json_array_size(prompt)};
    if (!tokens->ids)
        return cli_memory_error(err);
    for (size_t i = 0; i < tokens->count; i++) {
        const json_t *id = json_array_get(prompt, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= service->vocabulary)
            return serve_refuse(err, "token %zu must be an integer from 0 to %u", i, service->vocabulary - 1);
        tokens->ids[i] = (int32_t)json_integer_value(id);
    }
    return PUMICE_OK;
}

/* The request's one prompt, or the array of its prompts. */
static bool is_list_of_prompts(const json_t *prompt) {
    return json_is_string(json_array_get(prompt, 0)) || json_is_array(json_array_get(prompt, 0));
}

static const json_t *prompt_at(const json_t *body, size_t index) {
    const json_t *prompt = serve_member(body, "prompt");
    return is_list_of_prompts(prompt) ? json_array_get(prompt, index) : prompt;
}

static pumice_status read_prompts(const serve_service *service, serve_request *request, pumice_error *err) {
    const json_t *given = serve_member(request->body, "prompt");
    size_t count = is_list_of_prompts(given) ? json_array_size(given) : 1;
    if (count > SERVE_MOST_CHOICES)
        return serve_refuse(err, "'prompt' has %zu prompts, and the most is %d", count, SERVE_MOST_CHOICES);
    if (json_array_size(serve_member(request->body, "tools")) > 0)
        return serve_refuse(err, "'tools' is supported only in chat completions");
    request->prompt_count = count;
    for (size_t i = 0; i < count; i++) {
        CLI_TRY(
            serve_blame("prompt", read_prompt(service, prompt_at(request->body, i), &request->prompts[i], err), err));
        if (request->prompts[i].count == 0)
            return serve_refuse(err, "'prompt' is empty, and this model has no start token to begin from");
    }
    return PUMICE_OK;
}

static pumice_status make_jobs(const serve_service *service, serve_request *request, pumice_error *err) {
    uint32_t each = 1;
    CLI_TRY(serve_read_count(request->body, "n", 1, SERVE_MOST_CHOICES, &each, err));
    size_t count = request->prompt_count * each;
    size_t most = service->capacity < SERVE_MOST_CHOICES ? service->capacity : SERVE_MOST_CHOICES;
    if (count == 0 || count > most)
        return serve_refuse(err, "'n' and the prompts ask for %zu choices, and the most is %zu", count, most);
    request->jobs = calloc(count, sizeof *request->jobs);
    if (!request->jobs)
        return cli_memory_error(err);
    request->job_count = count;
    for (size_t i = 0; i < count; i++) {
        request->jobs[i] = (serve_job){request->prompts[i / each], request->sampling.settings};
        request->jobs[i].settings.seed += i % each;
    }
    const json_t *format = serve_member(serve_member(request->body, "response_format"), "type");
    request->is_structured = request->tools.must_call || (format && !serve_is_text(format, "text"));
    return serve_constrain(service, request->body, &request->tools, &request->shape, request->jobs, count, err);
}

pumice_status serve_request_read(const serve_service *service, const serve_buffer *body, bool is_chat,
                                 serve_request *request, pumice_error *err) {
    size_t skipped = cli_byte_order_mark_size(body->bytes, body->size); /* curl may send a file from an editor */
    json_error_t fault;
    request->is_chat = is_chat;
    request->body = json_loadb(body->size ? body->bytes + skipped : "", body->size - skipped, JSON_ALLOW_NUL, &fault);
    if (!request->body)
        return serve_refuse(err, "the body is not valid JSON at line %d, column %d: %s", fault.line, fault.column,
                            fault.text);
    if (!json_is_object(request->body))
        return serve_refuse(err, "the body must be a JSON object");
    json_t *options = NULL;
    CLI_TRY(serve_read_flag(request->body, "stream", &request->is_streamed, err));
    CLI_TRY(serve_read_member(request->body, "stream_options", JSON_OBJECT, &options, err));
    CLI_TRY(serve_read_flag(options, "include_usage", &request->streams_usage, err));
    CLI_TRY(serve_read_sampling(service, request->body, is_chat, &request->sampling, err));
    CLI_TRY(is_chat ? read_chat(service, request, err) : read_prompts(service, request, err));
    return make_jobs(service, request, err);
}

void serve_request_free(serve_request *request) {
    for (size_t i = 0; i < request->job_count; i++)
        pumice_matcher_destroy(request->jobs[i].settings.matcher);
    for (size_t i = 0; i < request->prompt_count; i++)
        (request->is_chat || json_is_string(prompt_at(request->body, i)) ? pumice_free : free)(request->prompts[i].ids);
    free(request->jobs);
    free(request->sampling.biases);
    json_decref(request->body);
}
