/* Each choice gathers what its parser finds. A stream sends that after each token, and a whole reply at the end. */
#include "reply.h"

#include "fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { REPLY_ID_LENGTH = 24 };
static const double LEAST_LOG_PROBABILITY = -9999;

typedef struct choice {
    serve_reply *reply;
    serve_parser parser;
    serve_buffer texts[SERVE_ARGUMENTS + 1]; /* by serve_part, since they were last sent */
    json_t *calls, *log_probabilities;       /* the same */
    size_t call_count, characters;
    const char *finish_reason;
} choice;

struct serve_reply {
    const serve_service *service;
    const serve_request *request;
    serve_buffer *out;
    char id[sizeof "chatcmpl-" + REPLY_ID_LENGTH];
    time_t created;
    size_t finished, generated, reused;
    choice choices[];
};

static void put(serve_reply *reply, json_t *object, const char *key, json_t *value) {
    reply->out->failed |= json_object_set_new(object, key, value) != 0;
}

static void push(serve_reply *reply, json_t **array, json_t *value) {
    *array = *array ? *array : json_array();
    reply->out->failed |= json_array_append_new(*array, value) != 0;
}

static json_t *take(json_t **value) {
    json_t *taken = *value;
    *value = NULL;
    return taken;
}

static json_t *take_text(choice *own, serve_part part) {
    serve_buffer *text = &own->texts[part];
    json_t *value = text->failed ? NULL : json_stringn(text->size ? text->bytes : "", text->size);
    serve_drop(text, text->size);
    return value;
}

/* Moves what is gathered of the last call into `calls`. Only its first part has its id and name. */
static void close_call(choice *own) {
    bool is_new = own->texts[SERVE_CALL_NAME].size > 0;
    if (!is_new && own->texts[SERVE_ARGUMENTS].size == 0)
        return;
    char id[SERVE_ID_LENGTH + 1];
    serve_write_id(serve_random(), SERVE_ID_LENGTH, id);
    json_t *call = is_new ? json_pack("{s:s, s:s, s:{s:o}}", "id", id, "type", "function", "function", "name",
                                      take_text(own, SERVE_CALL_NAME))
                          : json_pack("{s:{}}", "function");
    put(own->reply, json_object_get(call, "function"), "arguments", take_text(own, SERVE_ARGUMENTS));
    if (own->reply->request->is_streamed)
        put(own->reply, call, "index", json_integer((json_int_t)own->call_count - 1));
    push(own->reply, &own->calls, call);
}

static void gather(void *user, serve_part part, const char *bytes, size_t size) {
    choice *own = user;
    if (part == SERVE_CALL_NAME) {
        close_call(own);
        own->call_count++;
    }
    serve_append(&own->texts[part], bytes, size);
}

/* A token that is no whole UTF-8 is spelled as "bytes:\xe2\x80". */
static json_t *spell_token(pumice_token token) {
    json_t *text = json_stringn(token.size ? token.bytes : "", token.size);
    if (text)
        return text;
    serve_buffer escaped = {0};
    serve_append_text(&escaped, "bytes:");
    for (size_t i = 0; i < token.size; i++) {
        char byte[sizeof "\\xff"];
        snprintf(byte, sizeof byte, "\\x%02x", (unsigned char)token.bytes[i]);
        serve_append_text(&escaped, byte);
    }
    text = escaped.failed ? NULL : json_string(escaped.bytes);
    free(escaped.bytes);
    return text;
}

static json_t *describe_token(serve_reply *reply, pumice_candidate candidate) {
    pumice_token token = pumice_tokenizer_get_token(reply->service->tokenizer, candidate.token);
    json_t *bytes = json_array();
    for (size_t i = 0; i < token.size; i++)
        push(reply, &bytes, json_integer((unsigned char)token.bytes[i]));
    return json_pack("{s:o, s:f, s:o}", "token", spell_token(token), "logprob",
                     fmax(candidate.log_probability, LEAST_LOG_PROBABILITY), "bytes", bytes);
}

static void note_probability(choice *own, const pumice_piece *piece) {
    serve_reply *reply = own->reply;
    json_t *entry = describe_token(reply, (pumice_candidate){piece->token, piece->log_probability});
    json_t *alternatives = json_array();
    for (uint32_t i = 0; i < piece->alternative_count; i++)
        push(reply, &alternatives, describe_token(reply, piece->alternatives[i]));
    put(reply, entry, "top_logprobs", alternatives);
    if (!reply->request->is_chat)
        put(reply, entry, "text_offset", json_integer((json_int_t)own->characters));
    push(reply, &own->log_probabilities, entry);
    pumice_token token = pumice_tokenizer_get_token(reply->service->tokenizer, piece->token);
    for (size_t i = 0; i < token.size && token.kind == PUMICE_TOKEN_TEXT; i++)
        own->characters += ((unsigned char)token.bytes[i] & 0xC0) != 0x80;
}

/* /v1/completions has a list for each of an entry's members, and alternatives by their spelling. */
static json_t *list_members(serve_reply *reply, const json_t *entries) {
    json_t *lists[] = {json_array(), json_array(), json_array(), json_array()};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *alternatives = json_object_get(entry, "top_logprobs");
        json_t *by_spelling = json_object();
        for (size_t k = 0; k < json_array_size(alternatives); k++) {
            const json_t *alternative = json_array_get(alternatives, k);
            const char *spelling = json_string_value(json_object_get(alternative, "token"));
            if (!json_object_get(by_spelling, spelling))
                put(reply, by_spelling, spelling, json_incref(json_object_get(alternative, "logprob")));
        }
        push(reply, &lists[0], json_incref(json_object_get(entry, "token")));
        push(reply, &lists[1], json_incref(json_object_get(entry, "logprob")));
        push(reply, &lists[2], by_spelling);
        push(reply, &lists[3], json_incref(json_object_get(entry, "text_offset")));
    }
    return json_pack("{s:o, s:o, s:o, s:o}", "tokens", lists[0], "token_logprobs", lists[1], "top_logprobs", lists[2],
                     "text_offset", lists[3]);
}

static json_t *take_probabilities(choice *own) {
    const serve_request *request = own->reply->request;
    if (!own->log_probabilities && (request->is_streamed || !request->sampling.settings.log_probabilities))
        return json_null();
    json_t *entries = own->log_probabilities ? take(&own->log_probabilities) : json_array();
    json_t *all =
        request->is_chat ? json_pack("{s:O, s:n}", "content", entries, "refusal") : list_members(own->reply, entries);
    json_decref(entries);
    return all;
}

static json_t *take_message(choice *own) {
    serve_reply *reply = own->reply;
    bool is_whole = !reply->request->is_streamed;
    json_t *message =
        is_whole ? json_pack("{s:s, s:n, s:n}", "role", "assistant", "content", "refusal") : json_object();
    if (own->texts[SERVE_REASONING].size > 0)
        put(reply, message, "reasoning_content", take_text(own, SERVE_REASONING));
    if (own->texts[SERVE_CONTENT].size > 0 || (is_whole && own->call_count == 0))
        put(reply, message, "content", take_text(own, SERVE_CONTENT));
    close_call(own);
    if (own->calls)
        put(reply, message, "tool_calls", take(&own->calls));
    return message;
}

static json_t *describe_choice(choice *own, json_t *message) {
    const serve_request *request = own->reply->request;
    const char *key = !request->is_chat ? "text" : request->is_streamed ? "delta" : "message";
    return json_pack("{s:I, s:o, s:o, s:s?}", "index", (json_int_t)(own - own->reply->choices), key, message,
                     "logprobs", take_probabilities(own), "finish_reason", own->finish_reason);
}

static json_t *take_choice(choice *own) {
    return describe_choice(own, own->reply->request->is_chat ? take_message(own) : take_text(own, SERVE_CONTENT));
}

static json_t *describe_reply(const serve_reply *reply, json_t *choices, json_t *usage) {
    const serve_request *request = reply->request;
    const char *kind = !request->is_chat      ? "text_completion"
                       : request->is_streamed ? "chat.completion.chunk"
                                              : "chat.completion";
    return json_pack("{s:s, s:s, s:I, s:s, s:o, s:o*}", "id", reply->id, "object", kind, "created",
                     (json_int_t)reply->created, "model", json_string_value(reply->service->name), "choices", choices,
                     "usage", usage);
}

void serve_append_event(serve_buffer *out, json_t *value) {
    serve_append_text(out, "data: ");
    serve_append_json(out, value);
    serve_append_text(out, "\n\n");
}

static void send_choice(serve_reply *reply, json_t *described) {
    json_t *usage = reply->request->streams_usage ? json_null() : NULL;
    serve_append_event(reply->out, describe_reply(reply, json_pack("[o]", described), usage));
}

static json_t *describe_usage(const serve_reply *reply) {
    size_t read = 0;
    for (size_t i = 0; i < reply->request->prompt_count; i++)
        read += reply->request->prompts[i].count;
    return json_pack("{s:I, s:I, s:I, s:{s:I}}", "prompt_tokens", (json_int_t)read, "completion_tokens",
                     (json_int_t)reply->generated, "total_tokens", (json_int_t)read + (json_int_t)reply->generated,
                     "prompt_tokens_details", "cached_tokens", (json_int_t)reply->reused);
}

static void end_reply(serve_reply *reply) {
    json_t *choices = json_array();
    for (size_t i = 0; i < reply->request->job_count && !reply->request->is_streamed; i++)
        push(reply, &choices, take_choice(&reply->choices[i]));
    json_t *last = describe_reply(reply, choices, describe_usage(reply));
    if (!reply->request->is_streamed) {
        serve_append_json(reply->out, last);
        return;
    }
    if (reply->request->streams_usage)
        serve_append_event(reply->out, last);
    else
        json_decref(last);
    serve_append_text(reply->out, "data: [DONE]\n\n");
}

/* Clients know only "length" for an answer that is incomplete, so that is the reason whatever cut JSON or a call. */
static const char *find_finish_reason(const choice *own, pumice_stop stop) {
    if (stop == PUMICE_STOP_MAX_TOKENS || stop == PUMICE_STOP_CONTEXT_FULL || own->parser.is_in_call)
        return "length";
    if (own->parser.whole_calls > 0)
        return "tool_calls";
    return stop == PUMICE_STOP_STRING && own->reply->request->is_structured ? "length" : "stop";
}

/* A stream has the reason in a chunk of its own, as OpenAI's do. */
static void end_choice(choice *own, const serve_piece *last) {
    serve_reply *reply = own->reply;
    own->finish_reason = find_finish_reason(own, last->piece.stop);
    reply->generated += last->piece.generated;
    if (last->job % (reply->request->job_count / reply->request->prompt_count) == 0)
        reply->reused += last->reused;
    if (reply->request->is_streamed)
        send_choice(reply, take_choice(own));
    if (++reply->finished == reply->request->job_count)
        end_reply(reply);
}

static bool has_news(const choice *own) {
    size_t size = 0;
    for (size_t part = 0; part < CLI_COUNT(own->texts); part++)
        size += own->texts[part].size;
    return size > 0 || own->calls || own->log_probabilities;
}

bool serve_reply_add(serve_reply *reply, const serve_piece *piece) {
    const serve_request *request = reply->request;
    choice *own = &reply->choices[piece->job];
    pumice_token token = pumice_tokenizer_get_token(reply->service->tokenizer, piece->piece.token);
    serve_parse(&own->parser, piece->piece.text, piece->piece.size);
    if (token.kind == PUMICE_TOKEN_CONTROL && serve_is_marker(request->shape.dialect, token))
        serve_parse(&own->parser, token.bytes, token.size);
    if (request->sampling.settings.log_probabilities && piece->piece.token >= 0 && piece->piece.stop != PUMICE_STOP_END)
        note_probability(own, &piece->piece);
    if (piece->piece.stop)
        serve_parse_end(&own->parser);
    reply->out->failed |= own->parser.held.failed;
    if (request->is_streamed && has_news(own))
        send_choice(reply, take_choice(own));
    if (piece->piece.stop)
        end_choice(own, piece);
    return reply->finished == request->job_count;
}

serve_reply *serve_reply_create(const serve_service *service, const serve_request *request, serve_buffer *out) {
    serve_reply *reply = calloc(1, sizeof *reply + request->job_count * sizeof(choice));
    if (!reply)
        return NULL;
    *reply = (serve_reply){service, request, out, .created = time(NULL)};
    int prefix = snprintf(reply->id, sizeof reply->id, "%s", request->is_chat ? "chatcmpl-" : "cmpl-");
    serve_write_id(serve_random(), REPLY_ID_LENGTH, reply->id + prefix);
    for (choice *own = reply->choices; own < reply->choices + request->job_count; own++) {
        *own = (choice){reply, {&request->shape, gather, own}};
        if (request->is_streamed && request->is_chat)
            send_choice(reply, describe_choice(own, json_pack("{s:s, s:s}", "role", "assistant", "content", "")));
    }
    return reply;
}

void serve_reply_destroy(serve_reply *reply) {
    for (size_t i = 0; reply && i < reply->request->job_count; i++) {
        choice *own = &reply->choices[i];
        for (size_t part = 0; part < CLI_COUNT(own->texts); part++)
            free(own->texts[part].bytes);
        free(own->parser.held.bytes);
        json_decref(own->calls);
        json_decref(own->log_probabilities);
    }
    free(reply);
}
