/* Generating: the text, the reasons to stop, and the use of memory. */
#include "llm/tiny_model.h"
#include "support/check.h"

#include <stdatomic.h>
#include <string.h>

#define BYTE(value) (TINY_FIRST_BYTE + (value))

typedef struct output {
    char text[1024];
    size_t tokens;
    pumice_stop stop;
} output;

static output generate(pumice_session *session, const tiny_model *tiny, pumice_generate_desc desc, size_t stop_after) {
    output out = {0};
    desc.struct_size = sizeof desc;
    CHECK_OK(pumice_session_start(session, tiny->tokenizer, &desc, &test_error));
    while (out.stop == PUMICE_STOP_NONE && (stop_after == 0 || out.tokens < stop_after)) {
        const pumice_piece *piece = NULL;
        CHECK_OK(pumice_session_next(session, &piece, &test_error));
        size_t used = strlen(out.text);
        CHECK(piece->text[piece->size] == '\0' && used + piece->size < sizeof out.text);
        memcpy(out.text + used, piece->text, piece->size + 1);
        out.tokens += piece->token >= 0;
        out.stop = piece->stop;
        CHECK(piece->generated == out.tokens);
    }
    return out;
}

/* A session that holds `length` start tokens. */
static pumice_session *start(const tiny_model *tiny, uint32_t context, size_t length) {
    pumice_session *session = NULL;
    CHECK_OK(pumice_session_create(tiny->model, PUMICE_DESC(pumice_session_desc, .context = context, .step = 1),
                                   &session, &test_error));
    for (size_t i = 0; i < length; i++)
        CHECK_OK(pumice_session_feed(session, (int32_t[]){TINY_START}, 1, NULL, &test_error));
    return session;
}

static void check_output(output out, const char *text, pumice_stop stop) {
    CHECK_THAT(strcmp(out.text, text) == 0 && out.stop == stop, "got \"%s\" and stop %d, not \"%s\" and %d", out.text,
               (int)out.stop, text, (int)stop);
}

static void stops_at_either_end_token(void) {
    const int32_t ends[] = {TINY_END, TINY_END_OF_TURN};
    for (size_t i = 0; i < PM_COUNT(ends); i++) {
        const int32_t script[] = {TINY_START, TINY_HELLO, TINY_WORLD, BYTE('!'), BYTE('E'), ends[i], BYTE('x')};
        tiny_model tiny = tiny_model_open(script, PM_COUNT(script));
        pumice_session *session = start(&tiny, 0, 1);
        check_output(generate(session, &tiny, (pumice_generate_desc){.starts_text = true}, 0), "Hello world!E",
                     PUMICE_STOP_END);
        const pumice_session_info *info = pumice_session_get_info(session);
        CHECK(info->length == 6 && memcmp(info->tokens, script, 6 * sizeof *script) == 0);
        pumice_session_destroy(session);
        tiny_model_close(&tiny);
    }
}

static void carries_on_where_it_was_stopped(void) {
    const int32_t script[] = {TINY_START, TINY_HELLO, TINY_WORLD, BYTE(0xf0),
                              BYTE(0x9f), BYTE(0x8c), BYTE(0x8b), TINY_END};
    tiny_model tiny = tiny_model_open(script, PM_COUNT(script));
    pumice_session *session = start(&tiny, 0, 1);
    check_output(generate(session, &tiny, (pumice_generate_desc){.max_tokens = 1}, 0), " Hello",
                 PUMICE_STOP_MAX_TOKENS);
    check_output(generate(session, &tiny, (pumice_generate_desc){0}, 1), " world", PUMICE_STOP_NONE);
    check_output(generate(session, &tiny, (pumice_generate_desc){0}, 0), "\U0001F30B", PUMICE_STOP_END);
    CHECK_OK(pumice_session_rewind(session, 3, &test_error));
    check_output(generate(session, &tiny, (pumice_generate_desc){.max_tokens = 2}, 0), "\uFFFD",
                 PUMICE_STOP_MAX_TOKENS);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static void stops_when_the_context_is_full(void) {
    const int32_t script[] = {TINY_START, TINY_HELLO, TINY_WORLD};
    tiny_model tiny = tiny_model_open(script, PM_COUNT(script));
    const struct {
        uint32_t context, prompt;
        const char *text;
    } cases[] = {{32, 31, " Hello"}, {32, 32, ""}, {1, 1, ""}};
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pumice_session *session = start(&tiny, cases[i].context, cases[i].prompt);
        check_output(generate(session, &tiny, (pumice_generate_desc){0}, 0), cases[i].text, PUMICE_STOP_CONTEXT_FULL);
        pumice_session_destroy(session);
    }
    pumice_session *empty = start(&tiny, 32, 0);
    CHECK_FAILS(pumice_session_start(empty, tiny.tokenizer, NULL, &test_error), PUMICE_ERR_ARGUMENT, "0 tokens");
    pumice_session_destroy(empty);
    tiny_model_close(&tiny);
}

static pumice_generate_desc sampled(uint32_t tokens, uint64_t seed) {
    return (pumice_generate_desc){.max_tokens = tokens, .temperature = 1, .top_k = 20, .top_p = 0.9F, .seed = seed};
}

static void a_seed_repeats_its_text(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_session *session = start(&tiny, 0, 1);
    const uint64_t seeds[] = {7, 8, 7};
    output outputs[PM_COUNT(seeds)];
    for (size_t i = 0; i < PM_COUNT(seeds); i++) {
        CHECK_OK(pumice_session_rewind(session, 1, &test_error));
        outputs[i] = generate(session, &tiny, sampled(30, seeds[i]), 0);
    }
    CHECK(strcmp(outputs[0].text, outputs[2].text) == 0 && strcmp(outputs[0].text, outputs[1].text) != 0);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

/* The linker sends the library's allocations here, to be counted and made to fail. */
static atomic_long allocations;
static atomic_long failing_allocation = -1;

// NOLINTBEGIN(bugprone-reserved-identifier)
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return allocations++ == failing_allocation ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return allocations++ == failing_allocation ? NULL : __real_realloc(memory, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static void allocates_nothing_for_each_token(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_session *session = NULL;
    CHECK_OK(pumice_session_create(tiny.model, NULL, &session, &test_error));
    const int32_t prompt[40] = {TINY_START};
    long before = allocations;
    CHECK(before > 0);
    for (size_t count = 1; count <= PM_COUNT(prompt); count += 13)
        CHECK_OK(pumice_session_feed(session, prompt, count, NULL, &test_error));
    CHECK_THAT(allocations == before, "feeding made %ld allocations", allocations - before);

    CHECK(generate(session, &tiny, sampled(1, 1), 0).tokens == 1);
    long for_one_token = allocations - before;
    CHECK(generate(session, &tiny, sampled(150, 1), 0).tokens == 150);
    CHECK(allocations - before == 2 * for_one_token);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

/* Opens everything, generates across a change to an f32 cache, and closes everything. */
static pumice_status run_whole(pumice_device *device, const char *path) {
    pumice_tokenizer *tokenizer = NULL;
    pumice_tokens tokens = {0};
    pumice_model *model = NULL;
    pumice_session *session = NULL;
    pumice_status status = pumice_tokenizer_open(path, &tokenizer, &test_error);
    status = status ? status : pumice_tokenize(tokenizer, "Hello", 5, NULL, &tokens, &test_error);
    status = status ? status : pumice_model_open(device, path, NULL, &model, &test_error);
    status = status ? status : pumice_session_create(model, NULL, &session, &test_error);
    status = status ? status : pumice_session_feed(session, tokens.ids, tokens.count, NULL, &test_error);
    status = status ? status : pumice_session_feed(session, (int32_t[]){TINY_HUGE}, 1, NULL, &test_error);
    const pumice_generate_desc *desc =
        PUMICE_DESC(pumice_generate_desc, .stop_strings = (const char *[]){"END"}, .stop_count = 1);
    status = status ? status : pumice_session_start(session, tokenizer, desc, &test_error);
    status = status ? status : pumice_session_next(session, &(const pumice_piece *){NULL}, &test_error);
    pumice_session_destroy(session);
    pumice_model_close(model);
    pumice_free(tokens.ids);
    pumice_tokenizer_close(tokenizer);
    return status;
}

static void models_come_and_go_in_level_memory(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_memory_usage level = {0};
    for (int cycle = 0; cycle < 100; cycle++) {
        CHECK_OK(run_whole(tiny_device(), tiny.path));
        pumice_memory_usage usage = pumice_device_get_memory_usage(tiny_device());
        if (cycle == 10)
            level = usage;
        CHECK(cycle < 10 ||
              (usage.device.reserved <= level.device.reserved && usage.host.reserved <= level.host.reserved));
    }
    tiny_model_close(&tiny);
}

static void every_allocation_may_fail(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_device *cpu = NULL;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &cpu, &test_error));
    for (long number = 0, failed = true; failed; number++) {
        failing_allocation = allocations + number;
        pumice_status status = run_whole(cpu, tiny.path);
        failed = allocations > failing_allocation;
        CHECK_THAT(status == (failed ? PUMICE_ERR_MEMORY : PUMICE_OK), "allocation %ld gave status %d: %s", number,
                   (int)status, test_error.message);
    }
    failing_allocation = -1;
    pumice_device_close(cpu);
    tiny_model_close(&tiny);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(stops_at_either_end_token), TEST(carries_on_where_it_was_stopped),
                     TEST(stops_when_the_context_is_full), TEST(a_seed_repeats_its_text),
                     TEST(allocates_nothing_for_each_token), TEST(models_come_and_go_in_level_memory),
                     TEST(every_allocation_may_fail));
}
