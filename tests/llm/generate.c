/* Generating: the text, the reasons to stop, and the use of memory. */
#include "llm/tiny_model.h"
#include "support/check.h"
#include "support/faults.h"

#include <math.h>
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

#define STOPS(...) \
    .stop_strings = (const char *[]){__VA_ARGS__}, .stop_count = PM_COUNT(((const char *[]){__VA_ARGS__}))

static void stop_strings_are_withheld_and_nothing_else(void) {
    const int32_t script[] = {TINY_START, TINY_HELLO, BYTE('E'), BYTE('N'), BYTE('D'),        TINY_WORLD, BYTE(0xc3),
                              BYTE(0xa9), BYTE('!'),  0,         BYTE('x'), TINY_END_OF_TURN, BYTE('y'),  TINY_END};
    tiny_model tiny = tiny_model_open(script, PM_COUNT(script));
    const struct {
        pumice_generate_desc desc;
        const char *text;
        pumice_stop stop;
        size_t tokens;
    } cases[] = {
        {{STOPS("END")}, " Hello", PUMICE_STOP_STRING, 4},
        {{STOPS("ENDS", "orl")}, " HelloEND w", PUMICE_STOP_STRING, 5},
        {{STOPS("END", "loEN")}, " Hel", PUMICE_STOP_STRING, 3},
        {{STOPS("\u00e9")}, " HelloEND world", PUMICE_STOP_STRING, 7},
        {{STOPS("END"), .max_tokens = 2}, " HelloE", PUMICE_STOP_MAX_TOKENS, 2},
        {{STOPS("END"), .max_tokens = 4}, " Hello", PUMICE_STOP_STRING, 4},
        {{STOPS("xy", "!x")}, " HelloEND world\u00e9!x", PUMICE_STOP_END, 11},
        {{STOPS("<unk>")}, " HelloEND world\u00e9!", PUMICE_STOP_STRING, 9},
        {{STOPS("xy"), .ignore_end = true, .max_tokens = 13}, " HelloEND world\u00e9!xy", PUMICE_STOP_MAX_TOKENS, 13},
    };
    pumice_session *session = start(&tiny, 0, 1);
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        CHECK_OK(pumice_session_rewind(session, 1, &test_error));
        output out = generate(session, &tiny, cases[i].desc, 0);
        check_output(out, cases[i].text, cases[i].stop);
        CHECK(out.tokens == cases[i].tokens);
    }
    CHECK_FAILS(pumice_session_next(session, &(const pumice_piece *){NULL}, &test_error), PUMICE_ERR_ARGUMENT,
                "not generating");
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static void text_that_might_have_become_a_stop_string_comes_at_the_end(void) {
    const int32_t script[] = {TINY_START, TINY_HELLO, BYTE('E'), TINY_END_OF_TURN};
    tiny_model tiny = tiny_model_open(script, PM_COUNT(script));
    pumice_session *session = start(&tiny, 0, 1);
    check_output(generate(session, &tiny, (pumice_generate_desc){STOPS("END")}, 0), " HelloE", PUMICE_STOP_END);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static void a_matcher_decides_what_may_come(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_token_index *index = NULL;
    CHECK_OK(pumice_token_index_create(tiny.tokenizer, &index, &test_error));
    pumice_session *session = start(&tiny, 0, 1);
    pumice_generate_desc desc = {sizeof desc, .temperature = 1000, .top_k = 5};
    CHECK_OK(pumice_matcher_create(index, &(pumice_rule){PUMICE_RULE_TEXT, "yes"}, &desc.matcher, &test_error));
    desc.biases = &(pumice_bias){BYTE('y'), -INFINITY};
    desc.bias_count = 1;
    CHECK_OK(pumice_session_start(session, tiny.tokenizer, &desc, &test_error));
    CHECK_FAILS(pumice_session_next(session, &(const pumice_piece *){NULL}, &test_error), PUMICE_ERR_ARGUMENT,
                "forbidden");
    desc.biases = &(pumice_bias){BYTE('n'), 1e38F};
    check_output(generate(session, &tiny, desc, 0), "yes", PUMICE_STOP_END);
    pumice_matcher_destroy(desc.matcher);
    pumice_token_index_destroy(index);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

/* The settings' effect on one logit, worked out from the tokens. */
static double adjusted(const pumice_generate_desc *desc, const pumice_session_info *info, uint32_t generated,
                       int32_t token, double logit) {
    bool repeats = false;
    double count = 0;
    for (uint32_t back = 1; back <= info->length; back++) {
        repeats |= info->tokens[info->length - back] == token && back <= desc->repetition_window;
        count += info->tokens[info->length - back] == token && back <= generated;
    }
    for (size_t i = 0; i < desc->bias_count; i++)
        logit += desc->biases[i].token == token ? desc->biases[i].bias : 0;
    if (repeats)
        logit = logit > 0 ? logit / desc->repetition_penalty : logit * desc->repetition_penalty;
    return logit - count * desc->frequency_penalty - (count > 0) * (double)desc->presence_penalty;
}

static void check_log_probabilities(const pumice_piece *piece, const float *logits) {
    CHECK(fabs(piece->log_probability - tiny_log_probability(logits, piece->token)) < 1e-4 &&
          piece->alternative_count == 5);
    for (uint32_t rank = 0; rank < piece->alternative_count; rank++) {
        pumice_candidate candidate = piece->alternatives[rank];
        uint32_t ahead = 0;
        for (size_t i = 0; i < TINY_VOCABULARY; i++)
            ahead += logits[i] > logits[candidate.token];
        CHECK(ahead == rank && fabs(candidate.log_probability - tiny_log_probability(logits, candidate.token)) < 1e-4);
    }
}

static void penalties_change_the_choice_and_not_the_log_probabilities(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    const pumice_bias biases[] = {{BYTE('a'), 6}, {BYTE('b'), 5}, {BYTE('c'), 5}, {BYTE('d'), 4}};
    const pumice_generate_desc *desc =
        PUMICE_DESC(pumice_generate_desc, .biases = biases, .bias_count = PM_COUNT(biases), .repetition_penalty = 1.3F,
                    .repetition_window = 3, .presence_penalty = 0.7F, .frequency_penalty = 0.4F,
                    .log_probabilities = true, .alternatives = 5);
    pumice_session *session = start(&tiny, 0, 1), *twin = start(&tiny, 0, 1);
    const pumice_session_info *info = pumice_session_get_info(twin);
    int32_t token = BYTE('a');
    CHECK_OK(pumice_session_feed(session, &token, 1, NULL, &test_error));
    CHECK_OK(pumice_session_start(session, NULL, desc, &test_error));
    for (uint32_t generated = 0; generated < 40; generated++) {
        pumice_logits logits;
        const pumice_piece *piece = NULL;
        CHECK_OK(pumice_session_feed(twin, &token, 1, &logits, &test_error));
        CHECK_OK(pumice_session_next(session, &piece, &test_error));
        token = piece->token;
        for (int32_t other = 0; other < TINY_VOCABULARY; other++)
            CHECK(adjusted(desc, info, generated, other, logits.values[other]) <=
                  adjusted(desc, info, generated, token, logits.values[token]) + 1e-5);
        check_log_probabilities(piece, logits.values);
    }
    pumice_session_destroy(session);
    pumice_session_destroy(twin);
    tiny_model_close(&tiny);
}

static void wrong_settings_are_refused(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_session *session = start(&tiny, 0, 1);
    struct {
        pumice_generate_desc desc;
        const char *cause;
    } cases[] = {{{.repetition_penalty = -1}, "repetition penalty is -1"},
                 {{.frequency_penalty = NAN}, "penalties"},
                 {{.alternatives = 65}, "65 alternatives"},
                 {{STOPS("a")}, "need a tokenizer"},
                 {{.biases = &(pumice_bias){TINY_VOCABULARY}, .bias_count = 1}, "token 264"},
                 {{.biases = &(pumice_bias){-1}, .bias_count = 1}, "token -1"},
                 {{.biases = &(pumice_bias){3, INFINITY}, .bias_count = 1}, "token 3 is inf"}};
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        cases[i].desc.struct_size = sizeof cases[i].desc;
        CHECK_FAILS(pumice_session_start(session, NULL, &cases[i].desc, &test_error), PUMICE_ERR_ARGUMENT,
                    cases[i].cause);
    }
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static void a_model_recommends_some_settings(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_generate_desc desc = {sizeof desc, .temperature = 1, .top_k = 40, .top_p = 0.5F};
    CHECK_OK(pumice_model_get_sampling(tiny.model, &desc, &test_error));
    CHECK(desc.temperature == 0.25F && desc.top_k == 0 && desc.top_p == 0.5F && desc.repetition_penalty == 1.5F &&
          desc.repetition_window == 64);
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

static void allocates_nothing_for_each_token(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_session *session = NULL;
    CHECK_OK(pumice_session_create(tiny.model, NULL, &session, &test_error));
    const int32_t prompt[40] = {TINY_START};
    size_t before = allocation_count();
    CHECK(before > 0);
    for (size_t count = 1; count <= PM_COUNT(prompt); count += 13)
        CHECK_OK(pumice_session_feed(session, prompt, count, NULL, &test_error));
    CHECK(allocation_count() == before);

    CHECK(generate(session, &tiny, sampled(1, 1), 0).tokens == 1);
    size_t for_one_token = allocation_count() - before;
    CHECK(generate(session, &tiny, sampled(150, 1), 0).tokens == 150);
    CHECK(allocation_count() - before == 2 * for_one_token);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static pumice_status run_batch(pumice_model *model, const pumice_tokenizer *tokenizer) {
    pumice_batch *batch = NULL;
    pumice_session *sessions[2] = {0};
    pumice_status status =
        pumice_batch_create(model, PUMICE_DESC(pumice_batch_desc, .sequences = 2, .step = 1), &batch, &test_error);
    for (size_t i = 0; i < PM_COUNT(sessions); i++) {
        status = status ? status : pumice_batch_add_session(batch, &sessions[i], &test_error);
        status = status ? status : pumice_session_assign(sessions[i], (int32_t[]){TINY_START}, 1, &test_error);
        status = status ? status : pumice_session_start(sessions[i], tokenizer, NULL, &test_error);
    }
    status =
        status ? status : pumice_batch_step(batch, &(const pumice_piece *const *){NULL}, &(size_t){0}, &test_error);
    pumice_session_destroy(sessions[0]);
    pumice_session_destroy(sessions[1]);
    pumice_batch_destroy(batch);
    return status;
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
    status = status ? status : run_batch(model, tokenizer);
    pumice_model_close(model);
    pumice_free(tokens.ids);
    pumice_tokenizer_close(tokenizer);
    return status;
}

static void models_come_and_go_in_level_memory(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_memory_usage level = {0};
    ptrdiff_t held = 0;
    for (int cycle = 0; cycle < 100; cycle++) {
        CHECK_OK(run_whole(tiny_device(), tiny.path));
        pumice_memory_usage usage = pumice_device_get_memory_usage(tiny_device());
        if (cycle == 10) {
            level = usage;
            held = live_allocations();
        }
        CHECK(cycle < 10 || live_allocations() < held + 50); /* the queue may add a few spare batches */
        CHECK(cycle < 10 ||
              (usage.device.reserved <= level.device.reserved && usage.host.reserved <= level.host.reserved));
    }
    tiny_model_close(&tiny);
}

static void every_allocation_may_fail(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    pumice_device *cpu = NULL;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &cpu, &test_error));
    for (size_t number = 0, failed = true; failed; number++) {
        fail_allocation_after(number, false);
        pumice_status status = run_whole(cpu, tiny.path);
        failed = stop_failing_allocations();
        CHECK_THAT(status == (failed ? PUMICE_ERR_MEMORY : PUMICE_OK), "allocation %zu gave status %d: %s", number,
                   (int)status, test_error.message);
    }
    pumice_device_close(cpu);
    tiny_model_close(&tiny);
}

int main(int argc, char **argv) {
    return RUN_TESTS(
        argc, argv, TEST(stops_at_either_end_token), TEST(carries_on_where_it_was_stopped),
        TEST(stops_when_the_context_is_full), TEST(stop_strings_are_withheld_and_nothing_else),
        TEST(text_that_might_have_become_a_stop_string_comes_at_the_end), TEST(a_matcher_decides_what_may_come),
        TEST(penalties_change_the_choice_and_not_the_log_probabilities), TEST(wrong_settings_are_refused),
        TEST(a_model_recommends_some_settings), TEST(a_seed_repeats_its_text), TEST(allocates_nothing_for_each_token),
        TEST(models_come_and_go_in_level_memory), TEST(every_allocation_may_fail));
}
