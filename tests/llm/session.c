/* Sessions: feeding, rewinding, their limits, and values that leave f16's range. */
#include "llm/tiny_model.h"
#include "support/check.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

typedef struct row {
    float logits[TINY_VOCABULARY];
} row;

static pumice_session *create(const tiny_model *tiny, const pumice_session_desc *desc) {
    pumice_session *session = NULL;
    CHECK_OK(pumice_session_create(tiny->model, desc, &session, &test_error));
    return session;
}

static row feed(pumice_session *session, const int32_t *tokens, size_t count) {
    pumice_logits logits;
    CHECK_OK(pumice_session_feed(session, tokens, count, &logits, &test_error));
    row last;
    memcpy(last.logits, logits.values + (logits.rows - 1) * logits.pitch, sizeof last.logits);
    return last;
}

static row feed_fresh(const tiny_model *tiny, const pumice_session_desc *desc, const int32_t *tokens, size_t count) {
    pumice_session *session = create(tiny, desc);
    row last = feed(session, tokens, count);
    pumice_session_destroy(session);
    return last;
}

/* Within this part of the largest logit. */
static const float EXACT = 0, IN_F32 = 1e-4F, BY_DEFAULT = 2e-2F;

static void check_close(const row *actual, const row *expected, float tolerance) {
    float largest = 0;
    for (size_t i = 0; i < TINY_VOCABULARY; i++)
        largest = fmaxf(largest, fabsf(expected->logits[i]));
    CHECK(largest > 0);
    for (size_t i = 0; i < TINY_VOCABULARY; i++)
        CHECK_THAT(fabsf(actual->logits[i] - expected->logits[i]) <= tolerance * largest, "logit %zu is %g, not %g", i,
                   actual->logits[i], expected->logits[i]);
}

#define F32_SESSION(...) PUMICE_DESC(pumice_session_desc, .precision = PUMICE_PRECISION_F32, __VA_ARGS__)

static void the_last_logits_do_not_depend_on_the_steps(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[130];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_session *single = create(&tiny, F32_SESSION(.step = 1, .all_logits = true));
    pumice_session *whole = create(&tiny, F32_SESSION(.step = 0));
    pumice_session *parted = create(&tiny, F32_SESSION(.step = 20));
    pumice_session *narrow = create(&tiny, NULL);
    for (size_t count = 1; count <= PM_COUNT(tokens); count++) {
        row expected = feed(single, tokens + count - 1, 1);
        if (count > 2 && count % 32 > 1 && count != 31)
            continue;
        pumice_session *const sessions[] = {whole, parted, narrow};
        for (size_t i = 0; i < PM_COUNT(sessions); i++) {
            CHECK_OK(pumice_session_rewind(sessions[i], 0, &test_error));
            row actual = feed(sessions[i], tokens, count);
            check_close(&actual, &expected, sessions[i] == narrow ? BY_DEFAULT : IN_F32);
        }
    }
    pumice_session_destroy(single);
    pumice_session_destroy(whole);
    pumice_session_destroy(parted);
    pumice_session_destroy(narrow);
    tiny_model_close(&tiny);
}

static void rewound_tokens_leave_no_trace(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t kept[70];
    int32_t discarded[70];
    tiny_random_tokens(kept, PM_COUNT(kept));
    tiny_random_tokens(discarded, PM_COUNT(discarded));
    pumice_session *session = create(&tiny, NULL);
    pumice_session *fresh = create(&tiny, NULL);
    row before = feed(session, kept, 62);
    feed(fresh, kept, 62);
    feed(session, discarded, PM_COUNT(discarded));
    CHECK_OK(pumice_session_rewind(session, 62, &test_error));
    for (size_t i = 62; i < PM_COUNT(kept); i++) {
        row actual = feed(session, kept + i, 1);
        row expected = feed(fresh, kept + i, 1);
        check_close(&actual, &expected, EXACT);
    }
    const pumice_session_info *info = pumice_session_get_info(session);
    CHECK(info->length == PM_COUNT(kept) && memcmp(info->tokens, kept, sizeof kept) == 0);

    CHECK_OK(pumice_session_rewind(session, 62, &test_error));
    row again = feed(session, NULL, 0);
    check_close(&again, &before, BY_DEFAULT);
    CHECK_FAILS(pumice_session_rewind(session, 63, &test_error), PUMICE_ERR_ARGUMENT,
                "62 tokens cannot be rewound to 63");
    pumice_session_destroy(session);
    pumice_session_destroy(fresh);
    tiny_model_close(&tiny);
}

static void a_cache_full_of_nan_leaves_no_trace(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t poison[TINY_CONTEXT];
    int32_t tokens[40];
    for (size_t i = 0; i < TINY_CONTEXT; i++)
        poison[i] = TINY_NAN;
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    const pumice_session_desc *descs[] = {F32_SESSION(.step = 0), NULL};
    for (size_t i = 0; i < PM_COUNT(descs); i++) {
        pumice_session *session = create(&tiny, descs[i]);
        CHECK_FAILS(pumice_session_feed(session, poison, TINY_CONTEXT, NULL, &test_error), PUMICE_ERR_NUMERIC,
                    "not finite");
        CHECK(pumice_session_get_info(session)->length == 0);
        feed(session, tokens, 5);
        CHECK_OK(pumice_session_rewind(session, 2, &test_error));
        feed(session, tokens + 2, PM_COUNT(tokens) - 3);
        row actual = feed(session, tokens + PM_COUNT(tokens) - 1, 1);
        row expected = feed_fresh(&tiny, descs[0], tokens, PM_COUNT(tokens));
        check_close(&actual, &expected, descs[i] ? IN_F32 : BY_DEFAULT);
        pumice_session_destroy(session);
    }
    tiny_model_close(&tiny);
}

static void one_late_infinite_logit_is_an_error(void) {
    const int32_t hello = TINY_HELLO, huge_and_hello[] = {TINY_HUGE, TINY_HELLO};
    tiny_model tiny = tiny_model_open(&hello, 1);
    pumice_batch *batch = NULL;
    CHECK_OK(pumice_batch_create(tiny.model,
                                 PUMICE_DESC(pumice_batch_desc, .sequences = 2, .precision = PUMICE_PRECISION_F32),
                                 &batch, &test_error));
    pumice_feed feeds[] = {{NULL, &hello, 1}, {NULL, huge_and_hello, 1}};
    for (size_t i = 0; i < PM_COUNT(feeds); i++)
        CHECK_OK(pumice_batch_add_session(batch, &feeds[i].session, &test_error));
    pumice_session *session = feeds[1].session;
    feed(session, &hello, 1);
    CHECK_FAILS(pumice_session_feed(session, huge_and_hello, 1, &(pumice_logits){0}, &test_error), PUMICE_ERR_NUMERIC,
                "a logit is not finite");
    CHECK_FAILS(pumice_session_score(session, huge_and_hello, 2, (float[2]){0}, &test_error), PUMICE_ERR_NUMERIC,
                "a logit is not finite");
    CHECK_FAILS(pumice_batch_feed(batch, feeds, 2, &test_error), PUMICE_ERR_NUMERIC, "a logit is not finite");
    CHECK(pumice_session_get_info(session)->length == 1);
    feed(session, &hello, 1);
    for (size_t i = 0; i < PM_COUNT(feeds); i++)
        pumice_session_destroy(feeds[i].session);
    pumice_batch_destroy(batch);
    tiny_model_close(&tiny);
}

static void values_beyond_f16_move_the_cache_to_f32(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[50];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    tokens[40] = TINY_HUGE;
    const struct {
        size_t count;
        bool all_logits;
    } feeds[] = {{1, false}, {9, false}, {9, true}};
    for (size_t i = 0; i < PM_COUNT(feeds); i++) {
        pumice_session *session =
            create(&tiny, PUMICE_DESC(pumice_session_desc, .step = 40, .all_logits = feeds[i].all_logits));
        const pumice_session_info *info = pumice_session_get_info(session);
        uint64_t f16_bytes = info->cache_bytes;
        int notices = tiny_notices("f32 cache");
        feed(session, tokens, 40);
        CHECK(tiny_notices("f32 cache") == notices);
        for (size_t count = feeds[i].count; count > 0; count = info->length == 40 + feeds[i].count) {
            row actual = feed(session, tokens + info->length, count);
            row expected = feed_fresh(&tiny, F32_SESSION(.step = 0), tokens, info->length);
            check_close(&actual, &expected, BY_DEFAULT);
        }
        CHECK(tiny_notices("f32 cache") == notices + 1 && info->cache_bytes == 2 * f16_bytes);
        pumice_session_destroy(session);
    }
    tiny_model_close(&tiny);
}

static void refused_tokens_change_nothing(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[33];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_session *session =
        create(&tiny, PUMICE_DESC(pumice_session_desc, .context = 32, .step = 31, .all_logits = true));
    CHECK_FAILS(pumice_session_feed(session, tokens, 0, NULL, &test_error), PUMICE_ERR_ARGUMENT, "0 tokens");
    CHECK_FAILS(pumice_session_feed(session, tokens, 33, NULL, &test_error), PUMICE_ERR_CONTEXT_FULL,
                "33 tokens do not fit the context of 32");
    CHECK_FAILS(pumice_session_feed(session, tokens, 32, NULL, &test_error), PUMICE_ERR_ARGUMENT,
                "31 tokens at a time");
    row before = feed(session, tokens, 30);
    CHECK_FAILS(pumice_session_feed(session, (int32_t[]){5, TINY_VOCABULARY}, 2, NULL, &test_error),
                PUMICE_ERR_ARGUMENT, "token 264 is outside the model's vocabulary of 264");
    CHECK_FAILS(pumice_session_feed(session, (int32_t[]){-1}, 1, NULL, &test_error), PUMICE_ERR_ARGUMENT, "token -1");
    CHECK_FAILS(pumice_session_feed(session, tokens, 3, NULL, &test_error), PUMICE_ERR_CONTEXT_FULL, "33 tokens");
    row after = feed(session, NULL, 0);
    check_close(&after, &before, EXACT);
    pumice_session_destroy(session);
    CHECK_FAILS(pumice_session_create(tiny.model, PUMICE_DESC(pumice_session_desc, .context = UINT32_MAX), &session,
                                      &test_error),
                PUMICE_ERR_ARGUMENT, "4294967295");
    tiny_model_close(&tiny);
}

static bool stop_midway(void *user, const char *activity, uint64_t done, uint64_t total) {
    return !(*(bool *)user && strcmp(activity, "reading") == 0 && done >= total / 2);
}

static void a_cancelled_feed_is_undone(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[40];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    bool cancels = true;
    pumice_session *session = create(&tiny, F32_SESSION(.step = 8, .progress = {stop_midway, &cancels}));
    feed(session, tokens, 4);
    CHECK(pumice_session_feed(session, tokens + 4, 36, NULL, &test_error) == PUMICE_ERR_CANCELLED);
    CHECK(pumice_session_get_info(session)->length == 4);
    cancels = false;
    row actual = feed(session, tokens + 4, 36);
    row expected = feed_fresh(&tiny, F32_SESSION(.step = 0), tokens, PM_COUNT(tokens));
    check_close(&actual, &expected, IN_F32);
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

enum { THREADS = 4, THREAD_STEPS = 200 };

typedef struct thread_work {
    const tiny_model *tiny;
    int32_t tokens[THREAD_STEPS];
    row rows[THREAD_STEPS];
} thread_work;

static void *feed_one_by_one(void *argument) {
    thread_work *work = argument;
    pumice_session *session = create(work->tiny, PUMICE_DESC(pumice_session_desc, .step = 1));
    for (size_t i = 0; i < THREAD_STEPS; i++)
        work->rows[i] = feed(session, work->tokens + i, 1);
    pumice_session_destroy(session);
    return NULL;
}

static void sessions_on_several_threads_match_serial_ones(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    static thread_work parallel[THREADS];
    static thread_work serial;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        parallel[i].tiny = &tiny;
        tiny_random_tokens(parallel[i].tokens, THREAD_STEPS);
        CHECK(pthread_create(&threads[i], NULL, feed_one_by_one, &parallel[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    for (size_t i = 0; i < THREADS; i++) {
        serial = parallel[i];
        feed_one_by_one(&serial);
        for (size_t step = 0; step < THREAD_STEPS; step++)
            check_close(&parallel[i].rows[step], &serial.rows[step], EXACT);
    }
    tiny_model_close(&tiny);
}

static void a_value_is_fetched_once_it_is_watched(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[7];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    row expected = feed_fresh(&tiny, F32_SESSION(.step = 0), tokens, 7);
    pumice_session *session = create(&tiny, F32_SESSION(.step = 0));
    pumice_watched value;
    feed(session, tokens, 4);
    CHECK_FAILS(pumice_session_fetch(session, "layers.0.keys", &value, &test_error), PUMICE_ERR_ARGUMENT,
                "not watched");
    CHECK_FAILS(pumice_session_watch(session, "layers.99.keys", &test_error), PUMICE_ERR_ARGUMENT, "no value named");
    CHECK_OK(pumice_session_watch(session, "embedding", &test_error));
    CHECK_OK(pumice_session_watch(session, "output_norm", &test_error));
    CHECK_FAILS(pumice_session_fetch(session, "embedding", &value, &test_error), PUMICE_ERR_ARGUMENT, "until");
    row last = feed(session, tokens + 4, 3);
    check_close(&last, &expected, IN_F32);
    CHECK_OK(pumice_session_fetch(session, "embedding", &value, &test_error));
    CHECK(value.rows == 7);
    CHECK_OK(pumice_session_fetch(session, "output_norm", &value, &test_error));
    CHECK(value.rows == 1);

    CHECK_FAILS(pumice_session_feed(session, (int32_t[]){tokens[0], TINY_NAN}, 2, NULL, &test_error),
                PUMICE_ERR_NUMERIC, "not finite");
    CHECK_OK(pumice_session_fetch(session, "embedding", &value, &test_error));
    CHECK(value.rows == 2 && isfinite(value.values[0]) && isnan(value.values[value.pitch]));
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static void assigning_keeps_the_common_start(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[33];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_session *session = create(&tiny, F32_SESSION(.context = 32));
    const pumice_session_info *info = pumice_session_get_info(session);
    feed(session, tokens, 20);
    tokens[12] = TINY_HELLO;
    CHECK_FAILS(pumice_session_assign(session, tokens, 33, &test_error), PUMICE_ERR_CONTEXT_FULL,
                "33 tokens do not fit the context of 32");
    CHECK_FAILS(pumice_session_assign(session, tokens, 0, &test_error), PUMICE_ERR_ARGUMENT, "0 tokens");
    CHECK(info->length == 20);
    const uint32_t cases[][2] = {{25, 12}, {32, 25}, {7, 6}}; /* tokens, and those that are reused */
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        CHECK_OK(pumice_session_assign(session, tokens, cases[i][0], &test_error));
        row actual = feed(session, NULL, 0),
            expected = feed_fresh(&tiny, F32_SESSION(.context = 32), tokens, cases[i][0]);
        check_close(&actual, &expected, IN_F32);
        CHECK(info->length == cases[i][0] && info->reused == cases[i][1]);
    }
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

static void scores_are_the_logarithms_of_the_softmax(void) {
    tiny_model tiny = tiny_model_open(NULL, 0);
    int32_t tokens[24];
    float scores[2][PM_COUNT(tokens) - 3];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_session *session = NULL;
    for (size_t i = 0; i < 2; i++) {
        pumice_session_destroy(session);
        session = create(&tiny, F32_SESSION(.step = 8, .all_logits = i == 0));
        CHECK_FAILS(pumice_session_score(session, tokens, 1, scores[i], &test_error), PUMICE_ERR_ARGUMENT, "0 tokens");
        feed(session, tokens, 3);
        CHECK_OK(pumice_session_score(session, tokens + 3, PM_COUNT(scores[i]), scores[i], &test_error));
        CHECK(pumice_session_get_info(session)->length == PM_COUNT(tokens));
    }
    for (size_t i = PM_COUNT(tokens) - 1; i >= 3; i--) {
        CHECK_OK(pumice_session_rewind(session, i, &test_error));
        row before = feed(session, NULL, 0);
        double expected = tiny_log_probability(before.logits, tokens[i]);
        CHECK(fabs(scores[0][i - 3] - expected) < 1e-4 && fabs(scores[1][i - 3] - expected) < 1e-4);
    }
    pumice_session_destroy(session);
    tiny_model_close(&tiny);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(the_last_logits_do_not_depend_on_the_steps), TEST(rewound_tokens_leave_no_trace),
                     TEST(a_cache_full_of_nan_leaves_no_trace), TEST(one_late_infinite_logit_is_an_error),
                     TEST(values_beyond_f16_move_the_cache_to_f32), TEST(refused_tokens_change_nothing),
                     TEST(a_cancelled_feed_is_undone), TEST(sessions_on_several_threads_match_serial_ones),
                     TEST(a_value_is_fetched_once_it_is_watched), TEST(assigning_keeps_the_common_start),
                     TEST(scores_are_the_logarithms_of_the_softmax));
}
