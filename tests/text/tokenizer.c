/* What only C can check: threads, allocations, and running out of memory. The ids are checked by the pytest files. */
#include "base/file.h"
#include "base/thread.h"
#include "support/check.h"
#include "text/chat.h"
#include "text/decoder.h"
#include "text/sampler.h"

#include <string.h>

/* The linker sends the library's allocations here. */
static _Thread_local size_t allocations, failing_allocation;
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_calloc(size_t, size_t), *__wrap_calloc(size_t, size_t);
void *__real_realloc(void *, size_t), *__wrap_realloc(void *, size_t);

void *__wrap_calloc(size_t count, size_t size) {
    return ++allocations == failing_allocation ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return ++allocations == failing_allocation ? NULL : __real_realloc(memory, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#define FOLDER "text_tokenizer_model"
enum { START, A, B, AB, SPACE, SPACE_AB, BYTE_C3, BYTE_A9 };

static const char TOKENIZER[] =
    "{'model': {'vocab': {'<s>': 0, 'a': 1, 'b': 2, 'ab': 3, '\u2581': 4, '\u2581ab': 5, '<0xC3>': 6, '<0xA9>': 7},"
    "           'merges': ['a b', ['\u2581', 'ab']], 'byte_fallback': true},"
    " 'added_tokens': [{'id': 0, 'content': '<s>', 'special': true, 'normalized': true}],"
    " 'normalizer': {'type': 'NFC'},"
    " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'Metaspace', 'replacement': '\u2581'},"
    "                                                         {'type': 'Digits'}]}}";
static const char CONFIG[] =
    "{'bos_token': '<s>', 'chat_template':"
    " '{{ bos_token }}{% for m in messages if m.role != 0.5 | string %}{{ m.content }}{% endfor %}'}";

static const pumice_message MESSAGE = {"user", "ab bae\xCC\x81"};
static const int32_t EXPECTED[] = {START, SPACE_AB, SPACE, B, A, BYTE_C3, BYTE_A9};

typedef struct model {
    pm_checkpoint *checkpoint;
    pm_tokenizer *tokenizer;
    pm_chat *chat;
    pm_decoder *decoder;
    pm_sampler *sampler;
} model;

/* The JSON above has single quotes, to be readable. */
static void write_json(const char *path, const char *text) {
    char *json = pm_strdup(text);
    CHECK(json);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    CHECK_OK(pm_file_replace(path, json, strlen(json), &test_error));
    pm_free(json);
}

static pumice_status load(model *loaded) {
    PM_TRY(pm_checkpoint_open(FOLDER, &loaded->checkpoint, &test_error));
    PM_TRY(pm_tokenizer_load(loaded->checkpoint, &loaded->tokenizer, &test_error));
    PM_TRY(pm_chat_load(loaded->checkpoint, loaded->tokenizer, &loaded->chat, &test_error));
    PM_TRY(pm_decoder_create(loaded->tokenizer, &loaded->decoder, &test_error));
    return pm_sampler_create(pm_tokenizer_size(loaded->tokenizer), &loaded->sampler, &test_error);
}

static void unload(model *loaded) {
    pm_sampler_destroy(loaded->sampler);
    pm_decoder_destroy(loaded->decoder);
    pm_chat_destroy(loaded->chat);
    pm_tokenizer_destroy(loaded->tokenizer);
    pm_checkpoint_close(loaded->checkpoint);
}

/* The list gains the right ids, or on failure none. */
static pumice_status encode_and_check(const model *loaded) {
    pm_token_list tokens = {0};
    pumice_status status = pm_chat_encode(loaded->chat, &(pumice_chat_desc){.messages = &MESSAGE, .message_count = 1},
                                          &tokens, &test_error);
    CHECK(tokens.count == (status == PUMICE_OK ? PM_COUNT(EXPECTED) : 0));
    CHECK(tokens.count == 0 || memcmp(tokens.items, EXPECTED, sizeof EXPECTED) == 0);
    pm_free(tokens.items);
    return status;
}

static void encode_task(void *loaded, size_t index, uint32_t thread) {
    (void)index;
    (void)thread;
    CHECK_OK(encode_and_check(loaded));
}

static void threads_share_a_tokenizer(void) {
    model loaded = {0};
    pm_pool *pool = NULL;
    CHECK_OK(load(&loaded));
    CHECK_OK(pm_pool_create(4, &pool, &test_error));
    pm_pool_run(pool, 4000, encode_task, &loaded);
    pm_pool_destroy(pool);
    unload(&loaded);
}

static void sampling_and_streaming_allocate_nothing(void) {
    static const char *const CHUNKS[PM_COUNT(EXPECTED)] = {"", "ab", " ", "b", "a", "", "\u00E9"};
    model loaded = {0};
    CHECK_OK(load(&loaded));
    size_t before = allocations;
    CHECK(before > 0);
    pm_sampling sampling = {1, 3, 0.9F};
    for (size_t i = 0; i < PM_COUNT(EXPECTED); i++) {
        float logits[BYTE_A9 + 1] = {0};
        logits[EXPECTED[i]] = 50;
        int32_t token = PM_NO_TOKEN;
        CHECK_OK(pm_sampler_pick(loaded.sampler, &sampling, &(pm_adjustments){0}, logits, &token, &test_error));
        CHECK(strcmp(pm_decoder_push(loaded.decoder, token).bytes, CHUNKS[i]) == 0);
    }
    CHECK(pm_decoder_finish(loaded.decoder).size == 0);
    CHECK(allocations == before);
    unload(&loaded);
}

/* A few failures are harmless, such as that of compiling a pattern to machine code. The sanitizers find any leak. */
static void any_allocation_may_fail(void) {
    size_t refusals = 0;
    for (size_t failing = 1; failing == 1 || allocations >= failing - 1; failing++) {
        allocations = 0;
        failing_allocation = failing;
        model loaded = {0};
        pumice_status status = load(&loaded);
        if (status == PUMICE_OK)
            status = encode_and_check(&loaded);
        unload(&loaded);
        CHECK_THAT(status == PUMICE_OK || status == PUMICE_ERR_MEMORY, "allocation %zu: %s", failing,
                   test_error.message);
        refusals += status != PUMICE_OK;
    }
    failing_allocation = 0;
    CHECK(refusals > 40);
}

int main(int argc, char **argv) {
    write_json(FOLDER "/tokenizer.json", TOKENIZER);
    write_json(FOLDER "/tokenizer_config.json", CONFIG);
    return RUN_TESTS(argc, argv, TEST(threads_share_a_tokenizer), TEST(sampling_and_streaming_allocate_nothing),
                     TEST(any_allocation_may_fail));
}
