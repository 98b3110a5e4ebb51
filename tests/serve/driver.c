/* Runs grammars and the parser of answers for the Python tests: a JSON request a line, and a reply a line. */
#include "serve/parser.h"
#include "support/check.h"
#include "support/faults.h"

#include <pumice/grammar.h>

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_TOOLS = 8 };

static pumice_tokenizer *tokenizer;
static pumice_token_index *token_index;

static const char *text_in(const json_t *request, const char *key) {
    return json_string_value(json_object_get(request, key));
}

static size_t count_in(const json_t *request, const char *key) {
    return (size_t)json_integer_value(json_object_get(request, key));
}

static pumice_status create_matcher(const json_t *request, pumice_matcher **matcher) {
    pumice_rule rule = {(pumice_rule_kind)count_in(request, "kind"), text_in(request, "text")};
    return pumice_matcher_create(token_index, &rule, matcher, &test_error);
}

static bool is_set(const uint32_t *bits, size_t token) {
    return bits[token / 32] >> token % 32 & 1;
}

/* The first allowed token after a random one. It is often one of a few that close things, so that texts end. */
static int32_t choose(const uint32_t *bits, size_t count, const json_t *closing) {
    for (size_t i = 0; i < json_array_size(closing); i++) {
        size_t token = (size_t)json_integer_value(json_array_get(closing, i));
        if (is_set(bits, token) && random_bits() % 4 == 0)
            return (int32_t)token;
    }
    size_t allowed = 0;
    for (size_t token = 0; token < count; token++)
        allowed += is_set(bits, token);
    CHECK_THAT(allowed > 0, "the grammar led into a corner");
    size_t token = 0;
    for (size_t skipped = random_bits() % allowed; !is_set(bits, token) || skipped-- > 0;)
        token++;
    return (int32_t)token;
}

/* A text of random allowed tokens, or null if it grew too long. */
static json_t *write_text(const json_t *request, pumice_matcher *matcher) {
    serve_buffer text = {0};
    pumice_token token = {PUMICE_TOKEN_TEXT, ""};
    for (size_t i = 0; i < count_in(request, "most_tokens") && token.kind != PUMICE_TOKEN_END; i++) {
        const uint32_t *bits = NULL;
        size_t count = 0;
        serve_append(&text, token.bytes, token.size);
        CHECK_OK(pumice_matcher_get_allowed(matcher, &bits, &count, &test_error));
        int32_t id = choose(bits, count, json_object_get(request, "closing"));
        CHECK_OK(pumice_matcher_accept(matcher, id, &test_error));
        token = pumice_tokenizer_get_token(tokenizer, id);
    }
    json_t *written = token.kind == PUMICE_TOKEN_END ? json_stringn(text.bytes, text.size) : json_null();
    CHECK_THAT(written, "the text is not UTF-8: %s", text.bytes);
    free(text.bytes);
    return written;
}

static pumice_status write_texts(const json_t *request, json_t *reply) {
    json_t *texts = json_array();
    json_object_set_new(reply, "texts", texts);
    while (json_array_size(texts) < count_in(request, "count")) {
        pumice_matcher *matcher = NULL;
        PM_TRY(create_matcher(request, &matcher));
        json_array_append_new(texts, write_text(request, matcher));
        pumice_matcher_destroy(matcher);
    }
    return PUMICE_OK;
}

/* The masks come from tries and `accept` from a token's own bytes, so each checks the other. */
static void check_forbidden(pumice_matcher *matcher, const uint32_t *bits, size_t count) {
    for (size_t token = 0; token < count; token++)
        CHECK_THAT(is_set(bits, token) || pumice_matcher_accept(matcher, (int32_t)token, NULL) == PUMICE_ERR_ARGUMENT,
                   "the mask lacks the token %zu", token);
}

/* Counts the tokens that are allowed in turn. */
static pumice_status follow(const json_t *request, json_t *reply) {
    const json_t *ids = json_object_get(request, "ids");
    pumice_matcher *matcher = NULL;
    clock_t start = clock();
    pumice_status status = create_matcher(request, &matcher);
    size_t taken = 0;
    for (; status == PUMICE_OK && taken < json_array_size(ids); taken++) {
        const uint32_t *bits = NULL;
        size_t count = 0;
        size_t id = (size_t)json_integer_value(json_array_get(ids, taken));
        status = pumice_matcher_get_allowed(matcher, &bits, &count, &test_error);
        if (status == PUMICE_OK && json_is_true(json_object_get(request, "checks_masks")))
            check_forbidden(matcher, bits, count);
        if (status != PUMICE_OK || !is_set(bits, id))
            break;
        status = pumice_matcher_accept(matcher, (int32_t)id, &test_error);
    }
    pumice_matcher_destroy(matcher);
    json_object_set_new(reply, "taken", json_integer((json_int_t)taken));
    json_object_set_new(reply, "seconds", json_real((double)(clock() - start) / CLOCKS_PER_SEC));
    return status;
}

static pumice_status follow_with_new_index(const json_t *request, json_t *reply) {
    pumice_token_index *index = NULL;
    PM_TRY(pumice_token_index_create(tokenizer, &index, &test_error));
    pumice_token_index_destroy(index);
    return follow(request, reply);
}

/* Fails each allocation in turn. */
static pumice_status starve(const json_t *request, json_t *reply) {
    for (size_t count = 0;; count++) {
        fail_allocation_after(count, false);
        pumice_status status = follow_with_new_index(request, reply);
        if (!stop_failing_allocations())
            return status;
        CHECK_FAILS(status, PUMICE_ERR_MEMORY, "out of memory");
        json_object_set_new(reply, "failures", json_integer((json_int_t)count + 1));
    }
}

/* Joins a part to the one before it, if they are of one kind. */
static void keep_part(void *parts, serve_part part, const char *bytes, size_t size) {
    json_t *last = json_array_get(parts, json_array_size(parts) - 1);
    if (!last || part == SERVE_CALL_NAME || json_integer_value(json_array_get(last, 0)) != part)
        json_array_append_new(parts, last = json_pack("[i, s]", (int)part, ""));
    serve_buffer joined = {0};
    serve_append_text(&joined, json_string_value(json_array_get(last, 1)));
    serve_append(&joined, bytes, size);
    json_string_setn_nocheck(json_array_get(last, 1), joined.bytes, joined.size);
    free(joined.bytes);
}

static json_t *parse_in_pieces(const serve_shape *shape, const char *text, size_t first, size_t others) {
    json_t *parts = json_array();
    serve_parser parser = {shape, keep_part, parts};
    for (size_t left = strlen(text), size = first; left > 0; left -= size, text += size, size = PM_MIN(others, left))
        serve_parse(&parser, text, size);
    serve_parse_end(&parser);
    free(parser.held.bytes);
    return parts;
}

/* Parses the text whole, cut in two at every byte, and a byte at a time. */
static pumice_status parse(const json_t *request, json_t *reply) {
    const char *text = text_in(request, "text");
    const char *prompt = text_in(request, "prompt");
    const char *names[MOST_TOOLS];
    serve_shape shape = {.tools = names, .one_call = json_is_true(json_object_get(request, "one_call"))};
    for (const json_t *tools = json_object_get(request, "tools"); shape.tool_count < json_array_size(tools);) {
        names[shape.tool_count] = json_string_value(json_array_get(tools, shape.tool_count));
        shape.tool_count++;
    }
    PM_TRY(serve_find_dialect(tokenizer, text_in(request, "template"), &shape.dialect, &test_error));
    shape.reasoning = serve_reasoning_after(shape.dialect.reasoning, prompt, strlen(prompt));
    json_t *whole = parse_in_pieces(&shape, text, strlen(text), 0);
    json_object_set_new(reply, "parts", whole);
    json_object_set_new(reply, "has_calls", json_boolean(shape.dialect.calls));
    for (size_t cut = 0; cut < strlen(text); cut++) {
        json_t *parts = parse_in_pieces(&shape, text, cut, cut ? SIZE_MAX : 1);
        CHECK_THAT(json_equal(parts, whole), "cut at %zu, the parts are %s", cut, json_dumps(parts, 0));
        json_decref(parts);
    }
    return PUMICE_OK;
}

static pumice_status answer(const json_t *request, json_t *reply) {
    const char *call = text_in(request, "call");
    if (strcmp(call, "encode") == 0) {
        const char *text = text_in(request, "text");
        pumice_tokens tokens;
        PM_TRY(pumice_tokenize(tokenizer, text, strlen(text), PUMICE_DESC(pumice_tokenize_desc, .no_start_token = true),
                               &tokens, &test_error));
        json_object_set_new(reply, "ids", json_array());
        for (size_t i = 0; i < tokens.count; i++)
            json_array_append_new(json_object_get(reply, "ids"), json_integer(tokens.ids[i]));
        pumice_free(tokens.ids);
        return PUMICE_OK;
    }
    return (strcmp(call, "write") == 0    ? write_texts
            : strcmp(call, "follow") == 0 ? follow
            : strcmp(call, "starve") == 0 ? starve
                                          : parse)(request, reply);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    CHECK_OK(pumice_tokenizer_open(argv[1], &tokenizer, &test_error));
    CHECK_OK(pumice_token_index_create(tokenizer, &token_index, &test_error));
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(request)) {
        json_t *reply = json_object();
        if (answer(request, reply) != PUMICE_OK)
            json_object_set_new(reply, "refusal", json_string(test_error.message));
        json_dumpf(reply, stdout, 0);
        json_decref(reply);
        CHECK(puts("") >= 0 && fflush(stdout) == 0);
    }
    pumice_token_index_destroy(token_index);
    pumice_tokenizer_close(tokenizer);
    return 0;
}
