/* Lets the pytest files call the text layer: one JSON request on each line of input, one JSON reply on each line of
 * output. Text that may not be UTF-8 travels as hexadecimal. */
#include "base/system.h"
#include "support/check.h"
#include "text/chat.h"
#include "text/decoder.h"
#include "text/jinja/jinja.h"
#include "text/parts.h"

#include <stdio.h>
#include <stdlib.h>

static pm_checkpoint *checkpoint;
static pm_tokenizer *tokenizer;
static pm_chat *chat;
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
static void reply_with_ids(json_t *reply, pm_token_list tokens) {
    json_t *ids = json_array();
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(ids, json_integer(tokens.items[i]));
    json_object_set_new(reply, "ids", ids);
    pm_free(tokens.items);
}

static void close_model(void) {
    pm_chat_destroy(chat);
    pm_tokenizer_destroy(tokenizer);
    pm_checkpoint_close(checkpoint);
    chat = NULL;
    tokenizer = NULL;
    checkpoint = NULL;
}

static pumice_status open_model(const json_t *request, json_t *reply) {
    close_model();
    PM_TRY(pm_checkpoint_open(json_string_value(json_object_get(request, "path")), &checkpoint, &test_error));
    double start = pm_seconds();
    PM_TRY(pm_tokenizer_load(checkpoint, &tokenizer, &test_error));
    PM_TRY(pm_chat_load(checkpoint, tokenizer, &chat, &test_error));
    json_object_set_new(reply, "seconds", json_real(pm_seconds() - start));
    json_object_set_new(reply, "has_tokenizer", json_boolean(tokenizer));
    json_object_set_new(reply, "has_chat", json_boolean(chat));
    pm_token_list ends = {0};
    for (int32_t id = 0; tokenizer && id <= (int32_t)pm_tokenizer_size(tokenizer); id++)
        CHECK(!pm_tokenizer_is_end(tokenizer, id) || PM_PUSH(&ends, id));
    reply_with_ids(reply, ends);
    return PUMICE_OK;
}

static pumice_status encode(const json_t *request, json_t *reply) {
    pm_span text = from_hex(json_object_get(request, "text"));
    pm_encode_options options = {flag(request, "add_start"), flag(request, "parse_control")};
    pm_token_list tokens = {0};
    double start = pm_seconds();
    pumice_status status = pm_tokenizer_encode(tokenizer, text, options, &tokens, &test_error);
    json_object_set_new(reply, "seconds", json_real(pm_seconds() - start));
    reply_with_ids(reply, tokens);
    return status;
}

static pumice_status decode(const json_t *request, json_t *reply) {
    pm_decoder *decoder = NULL;
    PM_TRY(pm_decoder_create(tokenizer, &decoder, &test_error));
    pm_decoder_begin(decoder, flag(request, "continues") ? PM_TEXT_CONTINUES : PM_TEXT_STARTS);
    const json_t *ids = json_object_get(request, "ids");
    json_t *chunks = json_array();
    for (size_t i = 0; i < json_array_size(ids); i++)
        json_array_append_new(chunks,
                              to_hex(pm_decoder_push(decoder, (int32_t)json_integer_value(json_array_get(ids, i)))));
    json_array_append_new(chunks, to_hex(pm_decoder_finish(decoder)));
    json_object_set_new(reply, "chunks", chunks);
    pm_decoder_destroy(decoder);
    return PUMICE_OK;
}

static pumice_status encode_chat(const json_t *request, json_t *reply) {
    const json_t *given = json_object_get(request, "messages");
    pm_chat_message *messages = PM_ARENA_NEW(&request_memory, pm_chat_message, json_array_size(given));
    CHECK(messages && chat);
    for (size_t i = 0; i < json_array_size(given); i++)
        messages[i] = (pm_chat_message){from_hex(json_object_get(json_array_get(given, i), "role")),
                                        from_hex(json_object_get(json_array_get(given, i), "content"))};
    pm_conversation conversation = {messages, json_array_size(given), flag(request, "open_answer")};
    pm_token_list tokens = {0};
    pumice_status status = pm_chat_encode(chat, &conversation, &tokens, &test_error);
    reply_with_ids(reply, tokens);
    return status;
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
    } CALLS[] = {
        {"open", open_model}, {"encode", encode}, {"decode", decode}, {"chat", encode_chat}, {"render", render}};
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
    close_model();
    return 0;
}
