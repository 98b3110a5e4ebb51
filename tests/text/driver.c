/* Lets the pytest files call the text layer: one JSON request on each line of input, one JSON reply on each line of
 * output. Text that may not be UTF-8 travels as hexadecimal. */
#include "llm/tokenizer.h"
#include "support/check.h"
#include "text/decoder.h"
#include "text/jinja/jinja.h"
#include "text/parts.h"

#include <stdio.h>
#include <stdlib.h>

static pumice_tokenizer *tokenizer;
static pm_arena request_memory;

static pm_span from_hex(const json_t *string) {
    pm_span digits = pm_json_span(string);
    char *bytes = PM_ARENA_NEW(&request_memory, char, digits.size / 2 + 1);
    CHECK(bytes);
    for (size_t i = 0; i < digits.size / 2; i++)
        bytes[i] = (char)strtoul((char[]){digits.bytes[2 * i], digits.bytes[2 * i + 1], '\0'}, NULL, 16);
    return (pm_span){bytes, digits.size / 2};
}

static json_t *to_hex(pm_span text) {
    char *digits = PM_ARENA_NEW(&request_memory, char, 2 * text.size + 1);
    CHECK(digits);
    for (size_t i = 0; i < text.size; i++)
        (void)snprintf(digits + 2 * i, 3, "%02x", (uint8_t)text.bytes[i]);
    return json_string(digits);
}

static bool flag(const json_t *request, const char *name) {
    return json_is_true(json_object_get(request, name));
}

/* Frees the list. */
static void reply_with_ids(json_t *reply, pumice_tokens tokens) {
    json_t *ids = json_array();
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(ids, json_integer(tokens.ids[i]));
    json_object_set_new(reply, "ids", ids);
    pumice_free(tokens.ids);
}

/* Frees the text. */
static void reply_with_text(json_t *reply, pumice_text text) {
    CHECK(!text.bytes || text.bytes[text.size] == '\0');
    json_object_set_new(reply, "text", to_hex((pm_span){text.bytes, text.size}));
    pumice_free(text.bytes);
}

static pumice_tokens ids_of(const json_t *request) {
    const json_t *ids = json_object_get(request, "ids");
    pumice_tokens tokens = {PM_ARENA_NEW(&request_memory, int32_t, json_array_size(ids)), json_array_size(ids)};
    CHECK(tokens.ids);
    for (size_t i = 0; i < tokens.count; i++)
        tokens.ids[i] = (int32_t)json_integer_value(json_array_get(ids, i));
    return tokens;
}

static const char *text_of(const json_t *request, const char *name) {
    return json_string_value(json_object_get(request, name));
}

static pumice_status open_model(const json_t *request, json_t *reply) {
    pumice_tokenizer_close(tokenizer);
    PM_TRY(pumice_tokenizer_open(text_of(request, "path"), &tokenizer, &test_error));
    const pumice_tokenizer_info *info = pumice_tokenizer_get_info(tokenizer);
    json_object_set_new(reply, "template", info->chat_template ? json_string(info->chat_template) : json_null());
    json_object_set_new(reply, "tokens", json_integer(info->tokens));
    pm_token_list ends = {0};
    for (int32_t id = 0; id <= (int32_t)info->tokens; id++)
        CHECK(pumice_tokenizer_get_token(tokenizer, id).kind != PUMICE_TOKEN_END || PM_PUSH(&ends, id));
    reply_with_ids(reply, (pumice_tokens){ends.items, ends.count});
    return PUMICE_OK;
}

static pumice_status describe(const json_t *request, json_t *reply) {
    int32_t id = text_of(request, "name") ? pumice_tokenizer_find_token(tokenizer, text_of(request, "name"))
                                          : (int32_t)json_integer_value(json_object_get(request, "id"));
    pumice_token token = pumice_tokenizer_get_token(tokenizer, id);
    json_object_set_new(reply, "id", json_integer(id));
    json_object_set_new(reply, "kind", json_integer(token.kind));
    json_object_set_new(reply, "bytes", to_hex((pm_span){token.bytes, token.size}));
    return PUMICE_OK;
}

static pumice_status encode(const json_t *request, json_t *reply) {
    pm_span text = from_hex(json_object_get(request, "text"));
    const pumice_tokenize_desc *desc = PUMICE_DESC(pumice_tokenize_desc, .no_start_token = !flag(request, "add_start"),
                                                   .control_tokens = flag(request, "parse_control"));
    pumice_tokens tokens;
    PM_TRY(pumice_tokenize(tokenizer, text.bytes, text.size, desc, &tokens, &test_error));
    reply_with_ids(reply, tokens);
    return PUMICE_OK;
}

static pumice_status stream(const json_t *request, json_t *reply) {
    pm_decoder *decoder = NULL;
    PM_TRY(pm_decoder_create(tokenizer->vocabulary, &decoder, &test_error));
    pm_decoder_begin(decoder, flag(request, "continues") ? PM_TEXT_CONTINUES : PM_TEXT_STARTS);
    pumice_tokens tokens = ids_of(request);
    json_t *chunks = json_array();
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(chunks, to_hex(pm_decoder_push(decoder, tokens.ids[i])));
    json_array_append_new(chunks, to_hex(pm_decoder_finish(decoder)));
    json_object_set_new(reply, "chunks", chunks);
    pm_decoder_destroy(decoder);
    return PUMICE_OK;
}

static pumice_status decode(const json_t *request, json_t *reply) {
    pumice_tokens tokens = ids_of(request);
    const pumice_detokenize_desc *desc =
        PUMICE_DESC(pumice_detokenize_desc, .continues_text = flag(request, "continues"),
                    .control_tokens = flag(request, "control"));
    pumice_text text;
    PM_TRY(pumice_detokenize(tokenizer, tokens.ids, tokens.count, desc, &text, &test_error));
    reply_with_text(reply, text);
    return PUMICE_OK;
}

static pumice_status encode_chat(const json_t *request, json_t *reply) {
    const json_t *given = json_object_get(request, "plain");
    pumice_message *messages = PM_ARENA_NEW(&request_memory, pumice_message, json_array_size(given));
    CHECK(messages);
    for (size_t i = 0; i < json_array_size(given); i++)
        messages[i] = (pumice_message){from_hex(json_object_get(json_array_get(given, i), "role")).bytes,
                                       from_hex(json_object_get(json_array_get(given, i), "content")).bytes};
    const pumice_chat_desc *desc =
        PUMICE_DESC(pumice_chat_desc, .messages = messages, .message_count = json_array_size(given),
                    .messages_json = text_of(request, "messages"), .tools_json = text_of(request, "tools"),
                    .variables_json = text_of(request, "variables"), .chat_template = text_of(request, "template"),
                    .no_answer_start = !flag(request, "open_answer"));
    pumice_tokens tokens;
    pumice_text text;
    PM_TRY(pumice_tokenize_chat(tokenizer, desc, &tokens, &test_error));
    reply_with_ids(reply, tokens);
    CHECK_OK(pumice_render_chat(tokenizer, desc, &text, &test_error));
    reply_with_text(reply, text);
    return PUMICE_OK;
}

static pumice_status render(const json_t *request, json_t *reply) {
    pm_jinja_variables variables = {json_object_get(request, "settings"), json_object_get(request, "user_data"),
                                    (const char *[]){NULL}};
    pm_marked_buffer output = {0};
    pumice_status status =
        pm_jinja_render(from_hex(json_object_get(request, "source")), &variables, &output, &test_error);
    json_object_set_new(reply, "text", to_hex((pm_span){output.bytes.bytes, output.bytes.size}));
    json_object_set_new(reply, "marks", to_hex((pm_span){output.marks.bytes, output.marks.size}));
    pm_marked_free(&output);
    return status;
}

static json_t *answer(const json_t *request) {
    static const struct {
        const char *name;
        pumice_status (*run)(const json_t *request, json_t *reply);
    } CALLS[] = {{"open", open_model}, {"encode", encode},    {"token", describe}, {"stream", stream},
                 {"decode", decode},   {"chat", encode_chat}, {"render", render}};
    json_t *reply = json_object();
    for (size_t i = 0; i < PM_COUNT(CALLS); i++) {
        if (!pm_span_is(pm_json_span(json_object_get(request, "call")), CALLS[i].name))
            continue;
        pumice_status status = CALLS[i].run(request, reply);
        json_object_set_new(reply, "status", json_integer(status));
        json_object_set_new(reply, "message", to_hex(pm_span_of(status == PUMICE_OK ? "" : test_error.message)));
    }
    return reply;
}

int main(void) {
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        json_t *reply = answer(request);
        CHECK(json_dumpf(reply, stdout, JSON_COMPACT) == 0 && puts("") >= 0 && fflush(stdout) == 0);
        json_decref(reply);
        json_decref(request);
        pm_arena_free(&request_memory);
    }
    pumice_tokenizer_close(tokenizer);
    return 0;
}
