/* The known forms, and telling them apart by having the template lay out conversations that use them. */
#include "dialect.h"

#include <string.h>

#define NAME_HEAD "{\"name\": \""
#define ARGUMENTS_NECK "\", \"arguments\":"

/* Qwen's, Mistral's older and newer, and Llama 3's. */
static const serve_call_form CALL_FORMS[] = {
    {"<tool_call>", "", "<tool_call>|\n" NAME_HEAD, ARGUMENTS_NECK, "}\n|</tool_call>", "\n", ""},
    {"[TOOL_CALLS]", "[TOOL_CALLS]| |[", NAME_HEAD, ARGUMENTS_NECK, "}", ", ", "]", true},
    {"[TOOL_CALLS]", "", "[TOOL_CALLS]", "[ARGS]", "", "", "", true},
    {NULL, "", NAME_HEAD, "\", \"parameters\":", "}", "; ", ""},
};
static const serve_reasoning_form REASONING_FORMS[] = {{"<think>", "</think>"}, {"[THINK]", "[/THINK]"}};

#define QUESTION "{\"role\": \"user\", \"content\": \"Why?\"}"
#define CALLED "called_probe"
/* The tool that is called is not the one that is offered, so that its name shows only in the call. */
static const char TOOLS[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"offered\", \"description\": \"Tells.\", "
    "\"parameters\": {\"type\": \"object\", \"properties\": {\"what\": {\"type\": \"string\", "
    "\"description\": \"What.\"}}, \"required\": [\"what\"]}}}]";
static const char CALL[] =
    "[" QUESTION ", {\"role\": \"assistant\", \"tool_calls\": [{\"id\": \"123456789\", \"type\": \"function\", "
    "\"function\": {\"name\": \"" CALLED "\", \"arguments\": {\"what\": \"x\"}}}]}, "
    "{\"role\": \"tool\", \"tool_call_id\": \"123456789\", \"name\": \"result\", \"content\": \"Because.\"}]";

bool serve_is_space(char letter) {
    return letter == ' ' || letter == '\n' || letter == '\t' || letter == '\r';
}

serve_match serve_match_parts(const char *const *parts, const char **at, const char *end) {
    const char *text = *at;
    for (; *parts; parts++)
        for (const char *wanted = *parts; *wanted; wanted++) {
            if (*wanted == '|' || serve_is_space(*wanted))
                continue;
            while (text < end && serve_is_space(*text))
                text++;
            if (text == end)
                return SERVE_MAY_MATCH;
            if (*text++ != *wanted)
                return SERVE_DIFFERS;
        }
    *at = text;
    return SERVE_MATCHES;
}

/* A conversation that the template refuses gives no text. */
static pumice_status render(const pumice_tokenizer *tokenizer, const char *chat_template, const char *messages,
                            pumice_text *text, pumice_error *err) {
    const pumice_chat_desc *desc =
        PUMICE_DESC(pumice_chat_desc, .messages_json = messages, .tools_json = TOOLS, .chat_template = chat_template);
    return pumice_render_chat(tokenizer, desc, text, err) == PUMICE_ERR_MEMORY ? PUMICE_ERR_MEMORY : PUMICE_OK;
}

/* A call with no marker must follow the last few bytes of the prompt directly. */
static bool shows_form(const serve_call_form *form, pumice_text prompt, pumice_text call) {
    enum { PROMPT_END = 8 };
    size_t kept = form->opener || prompt.size < PROMPT_END ? 0 : PROMPT_END;
    const char *before = prompt.bytes + prompt.size - kept;
    const char *end = call.bytes + call.size;
    for (const char *found = call.bytes; (found = strstr(found, before)) && found < end; found++) {
        const char *at = found + kept;
        if (serve_match_parts((const char *[]){form->start, form->head, CALLED, NULL}, &at, end) != SERVE_MATCHES)
            continue;
        /* The template may write the call's id between its name and the marker of its arguments. */
        return serve_match_parts((const char *[]){form->neck, NULL}, &at, end) == SERVE_MATCHES ||
               strstr(at, form->neck);
    }
    return false;
}

pumice_status serve_find_dialect(const pumice_tokenizer *tokenizer, const char *chat_template, serve_dialect *dialect,
                                 pumice_error *err) {
    *dialect = (serve_dialect){0};
    const char *source = chat_template ? chat_template : pumice_tokenizer_get_info(tokenizer)->chat_template;
    for (size_t i = 0; source && i < CLI_COUNT(REASONING_FORMS); i++)
        if (strstr(source, REASONING_FORMS[i].start) || strstr(source, REASONING_FORMS[i].end))
            dialect->reasoning = &REASONING_FORMS[i];
    pumice_text prompt = {0};
    pumice_text call = {0};
    pumice_status status = render(tokenizer, chat_template, "[" QUESTION "]", &prompt, err);
    if (status == PUMICE_OK)
        status = render(tokenizer, chat_template, CALL, &call, err);
    for (size_t i = 0; prompt.bytes && call.bytes && !dialect->calls && i < CLI_COUNT(CALL_FORMS); i++)
        if (shows_form(&CALL_FORMS[i], prompt, call))
            dialect->calls = &CALL_FORMS[i];
    pumice_free(prompt.bytes);
    pumice_free(call.bytes);
    return status;
}

static bool has_part(const char *parts, pumice_token token) {
    for (size_t size = 0; *parts; parts += size + (parts[size] == '|')) {
        size = strcspn(parts, "|");
        if (size == token.size && memcmp(parts, token.bytes, size) == 0)
            return true;
    }
    return false;
}

bool serve_is_marker(serve_dialect dialect, pumice_token token) {
    const serve_call_form *calls = dialect.calls;
    if (calls && (has_part(calls->start, token) || has_part(calls->head, token) || has_part(calls->neck, token) ||
                  has_part(calls->tail, token)))
        return true;
    return dialect.reasoning && (has_part(dialect.reasoning->start, token) || has_part(dialect.reasoning->end, token));
}

static bool ends_with(const char *text, size_t size, const char *end) {
    return size >= strlen(end) && memcmp(text + size - strlen(end), end, strlen(end)) == 0;
}

serve_reasoning serve_reasoning_after(const serve_reasoning_form *form, const char *text, size_t size) {
    while (size > 0 && serve_is_space(text[size - 1]))
        size--;
    if (!form || ends_with(text, size, form->end))
        return SERVE_NO_REASONING;
    return ends_with(text, size, form->start) ? SERVE_IS_REASONING : SERVE_MAY_REASON;
}
