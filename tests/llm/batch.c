/* Batches: sessions give what they give alone, whatever they share and however they wait. */
#include "llm/tiny_model.h"
#include "support/check.h"
#include "support/faults.h"

#include <math.h>
#include <string.h>

enum { MOST_NEW = 100, PAGE = PUMICE_PAGE_TOKENS };

typedef struct request {
    int32_t prompt[TINY_CONTEXT];
    uint32_t prompt_size, max_tokens;
    pumice_session *session; /* until its last piece */
    uint32_t generated, reused, first_step, last_step;
    int32_t tokens[MOST_NEW];
    float log_probabilities[MOST_NEW];
    pumice_stop stop;
} request;

/* A batch, and a plain session to compare with. */
typedef struct fixture {
    tiny_model tiny;
    pumice_batch *batch;
    pumice_session *lone;
    uint32_t steps;
    float tolerance; /* of a log-probability */
} fixture;

static fixture open_fixture(pumice_batch_desc desc) {
    fixture at = {tiny_model_open(NULL, 0), .tolerance = desc.precision == PUMICE_PRECISION_F32 ? 1e-3F : 5e-2F};
    desc.struct_size = sizeof desc;
    desc.step = desc.step ? desc.step : 64;
    CHECK_OK(pumice_batch_create(at.tiny.model, &desc, &at.batch, &test_error));
    const pumice_session_desc *lone =
        PUMICE_DESC(pumice_session_desc, .step = 64, .precision = PUMICE_PRECISION_F32, .all_logits = true);
    CHECK_OK(pumice_session_create(at.tiny.model, lone, &at.lone, &test_error));
    return at;
}

#define OPEN_F32(...) open_fixture((pumice_batch_desc){.precision = PUMICE_PRECISION_F32, __VA_ARGS__})

static void close_fixture(fixture *at) {
    pumice_session_destroy(at->lone);
    pumice_batch_destroy(at->batch);
    tiny_model_close(&at->tiny);
}

/* Its prompt begins with `shared` tokens of another's. */
static request make_request(uint32_t prompt_size, uint32_t max_tokens, const request *other, uint32_t shared) {
    request made = {.prompt_size = prompt_size, .max_tokens = max_tokens};
    tiny_random_tokens(made.prompt, prompt_size);
    if (other)
        memcpy(made.prompt, other->prompt, shared * sizeof *made.prompt);
    return made;
}

static void start(pumice_session *session, request *asked) {
    CHECK_OK(pumice_session_assign(session, asked->prompt, asked->prompt_size, &test_error));
    const pumice_bias never_nan = {TINY_NAN, -INFINITY}, never_huge = {TINY_HUGE, -INFINITY};
    const pumice_generate_desc *desc =
        PUMICE_DESC(pumice_generate_desc, .biases = (pumice_bias[]){never_nan, never_huge}, .bias_count = 2,
                    .temperature = 1, .top_k = 30, .seed = asked->prompt_size, .max_tokens = asked->max_tokens,
                    .log_probabilities = true, .user = asked);
    CHECK_OK(pumice_session_start(session, NULL, desc, &test_error));
}

static void submit(fixture *at, request *asked) {
    CHECK_OK(pumice_batch_add_session(at->batch, &asked->session, &test_error));
    start(asked->session, asked);
}

static void leave(request *asked) {
    pumice_session_destroy(asked->session);
    asked->session = NULL;
}

static size_t step(fixture *at) {
    const pumice_piece *const *pieces = NULL;
    size_t count = 0;
    CHECK_OK(pumice_batch_step(at->batch, &pieces, &count, &test_error));
    CHECK(count <= pumice_batch_get_info(at->batch)->sequences);
    at->steps++;
    for (size_t i = 0; i < count; i++) {
        request *asked = pieces[i]->user;
        CHECK(pieces[i]->session == asked->session && asked->last_step != at->steps);
        asked->first_step = asked->first_step ? asked->first_step : at->steps;
        asked->last_step = at->steps;
        asked->reused = pumice_session_get_info(asked->session)->reused;
        asked->stop = pieces[i]->stop;
        if (pieces[i]->token >= 0) {
            asked->log_probabilities[asked->generated] = pieces[i]->log_probability;
            asked->tokens[asked->generated++] = pieces[i]->token;
        }
        if (asked->stop != PUMICE_STOP_NONE)
            leave(asked);
    }
    return count;
}

static void finish(fixture *at, request *asked) {
    for (uint32_t steps = 0; asked->session; steps++) {
        CHECK(steps < 1000);
        step(at);
    }
}

/* The tokens had the probabilities that a plain session gives them. */
static void check_probabilities(const fixture *at, const request *asked) {
    float expected[MOST_NEW];
    CHECK_OK(pumice_session_assign(at->lone, asked->prompt, asked->prompt_size, &test_error));
    CHECK_OK(pumice_session_score(at->lone, asked->tokens, asked->generated, expected, &test_error));
    for (uint32_t i = 0; i < asked->generated; i++)
        CHECK_THAT(fabsf(asked->log_probabilities[i] - expected[i]) <= at->tolerance,
                   "token %u after a prompt of %u has the log-probability %g, not %g", i, asked->prompt_size,
                   asked->log_probabilities[i], expected[i]);
}

static void finish_and_check(fixture *at, request *requests, size_t count) {
    for (request *asked = requests; asked < requests + count; asked++) {
        finish(at, asked);
        CHECK(asked->stop == PUMICE_STOP_MAX_TOKENS && asked->generated == asked->max_tokens);
        check_probabilities(at, asked);
    }
}

static void sessions_draw_the_tokens_that_they_draw_alone(void) {
    fixture at = OPEN_F32(.sequences = 4);
    const uint32_t prompt_sizes[] = {1, 70, 5, 130, 60, 2, 17};
    request requests[PM_COUNT(prompt_sizes)];
    for (uint32_t i = 0; i < PM_COUNT(requests); i++) {
        requests[i] = make_request(prompt_sizes[i], 6 + i, NULL, 0);
        submit(&at, &requests[i]);
        step(&at);
    }
    finish_and_check(&at, requests, PM_COUNT(requests));
    CHECK(step(&at) == 0);
    for (request *asked = requests; asked < requests + PM_COUNT(requests); asked++) {
        start(at.lone, asked);
        for (uint32_t i = 0; i < asked->generated; i++) {
            const pumice_piece *piece = NULL;
            CHECK_OK(pumice_session_next(at.lone, &piece, &test_error));
            CHECK(piece->token == asked->tokens[i]);
        }
    }
    close_fixture(&at);
}

static void more_sessions_than_the_smallest_step_holds(void) {
    fixture at = open_fixture((pumice_batch_desc){.sequences = 20});
    static request requests[22];
    for (uint32_t i = 0; i < PM_COUNT(requests); i++) {
        requests[i] = make_request(1 + i % 3, 3, NULL, 0);
        submit(&at, &requests[i]);
    }
    CHECK(step(&at) == 20);
    finish_and_check(&at, requests, PM_COUNT(requests));
    CHECK(requests[20].first_step == 4);
    close_fixture(&at);
}

static void a_long_prompt_is_read_between_the_others_tokens(void) {
    fixture at = OPEN_F32(.sequences = 2, .step = 16);
    request requests[] = {make_request(3, 12, NULL, 0), make_request(100, 2, NULL, 0)};
    submit(&at, &requests[0]);
    submit(&at, &requests[1]);
    finish_and_check(&at, requests, 2);
    CHECK(requests[0].first_step == 1 && requests[0].last_step == 12);
    CHECK(requests[1].first_step > 4 && requests[1].last_step < 12);
    close_fixture(&at);
}

static void common_beginnings_are_read_once(void) {
    /* Apart, the first three would take 9 pages. */
    fixture at = OPEN_F32(.sequences = 4, .cache_tokens = 5 * PAGE, .context = 3 * PAGE);
    request requests[6] = {make_request(140, 8, NULL, 0)};
    requests[1] = make_request(150, 4, requests, 135);
    requests[2] = make_request(140, 4, requests, 140);
    submit(&at, &requests[0]);
    while (requests[0].generated == 0)
        step(&at);
    submit(&at, &requests[1]);
    submit(&at, &requests[2]);
    CHECK(step(&at) == 3);
    finish_and_check(&at, requests, 3);
    CHECK(requests[0].reused == 0 && requests[1].reused == 2 * PAGE && requests[2].reused == 2 * PAGE);

    /* All those have gone. The second page of the last one has the same tokens, but follows others. */
    requests[3] = make_request(2 * PAGE, 2, requests, 2 * PAGE);
    requests[4] = make_request(140, 2, requests, 2 * PAGE - 1);
    requests[4].prompt[2 * PAGE - 1] = TINY_HELLO;
    requests[5] = make_request(140, 2, requests, 140);
    requests[5].prompt[0] = TINY_HELLO;
    for (size_t i = 3; i < 6; i++) {
        submit(&at, &requests[i]);
        finish_and_check(&at, &requests[i], 1);
        CHECK(requests[i].reused == (i < 5 ? PAGE : 0));
    }
    close_fixture(&at);
}

static void a_full_cache_makes_the_latest_wait(void) {
    fixture at = OPEN_F32(.sequences = 4, .cache_tokens = 3 * PAGE, .context = 3 * PAGE);
    request requests[] = {make_request(60, 72, NULL, 0), make_request(58, 12, NULL, 0), make_request(61, 10, NULL, 0),
                          make_request(150, 2, NULL, 0)};
    for (size_t i = 0; i < PM_COUNT(requests); i++)
        submit(&at, &requests[i]);
    finish_and_check(&at, requests, PM_COUNT(requests));
    CHECK(requests[0].first_step == 1 && requests[0].last_step == 72);
    CHECK(requests[2].first_step < 5 && requests[2].last_step > requests[2].first_step + 10);
    CHECK(requests[3].first_step > 72);
    close_fixture(&at);
}

static void check_feed(const fixture *at, const pumice_feed *feed) {
    const pumice_session_info *info = pumice_session_get_info(feed->session);
    pumice_logits expected;
    CHECK_OK(pumice_session_assign(at->lone, info->tokens, info->length, &test_error));
    CHECK_OK(pumice_session_feed(at->lone, NULL, 0, &expected, &test_error));
    for (size_t i = 0; i < TINY_VOCABULARY; i++)
        CHECK_THAT(fabsf(feed->logits[i] - expected.values[i]) <= at->tolerance,
                   "logit %zu after %u tokens is %g, not %g", i, info->length, feed->logits[i], expected.values[i]);
}

static void feed_and_check(const fixture *at, pumice_feed *feeds, size_t count) {
    CHECK_OK(pumice_batch_feed(at->batch, feeds, count, &test_error));
    for (size_t i = 0; i < count; i++)
        check_feed(at, &feeds[i]);
}

static void rewinding_into_a_shared_page_spares_its_other_users(void) {
    fixture at = OPEN_F32(.sequences = 2);
    int32_t tokens[170];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_feed feeds[] = {{NULL, tokens, 130}, {NULL, tokens, 135}};
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(pumice_batch_add_session(at.batch, &feeds[i].session, &test_error));
    feed_and_check(&at, feeds, 2);
    const size_t lengths[] = {100, 70, 30};
    for (size_t i = 0; i < PM_COUNT(lengths); i++) {
        CHECK_OK(pumice_session_rewind(feeds[i / 2].session, lengths[i], &test_error));
        feeds[i / 2] = (pumice_feed){feeds[i / 2].session, tokens + 130 + i, 30};
        feeds[1 - i / 2].count = i % 2;
        feed_and_check(&at, feeds, 2);
    }
    CHECK_OK(pumice_session_assign(feeds[0].session, tokens, 140, &test_error));
    feeds[0].count = 0;
    feed_and_check(&at, feeds, 1);
    pumice_session_destroy(feeds[0].session);
    pumice_session_destroy(feeds[1].session);
    close_fixture(&at);
}

static void refused_feeds_change_nothing(void) {
    fixture at = OPEN_F32(.sequences = 2, .cache_tokens = 2 * PAGE);
    int32_t tokens[70];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_feed feeds[3] = {{NULL, tokens, 5}, {NULL, tokens + 1, 69}};
    for (size_t i = 0; i < 2; i++)
        CHECK_OK(pumice_batch_add_session(at.batch, &feeds[i].session, &test_error));
    CHECK_FAILS(pumice_batch_feed(at.batch, feeds, 2, &test_error), PUMICE_ERR_CONTEXT_FULL, "1 of 2 sessions fit");
    CHECK_FAILS(pumice_batch_feed(at.batch, feeds, 3, &test_error), PUMICE_ERR_ARGUMENT, "not 3");
    CHECK_FAILS(pumice_batch_feed(at.batch, (pumice_feed[]){feeds[0], feeds[0]}, 2, &test_error), PUMICE_ERR_ARGUMENT,
                "same session");
    CHECK_FAILS(pumice_batch_feed(at.batch, &(pumice_feed){at.lone, tokens, 1}, 1, &test_error), PUMICE_ERR_ARGUMENT,
                "not one of this batch");
    CHECK_FAILS(pumice_session_watch(feeds[0].session, "logits", &test_error), PUMICE_ERR_ARGUMENT, "of a batch");
    CHECK(pumice_session_get_info(feeds[0].session)->length == 0);
    feeds[1].count = PAGE;
    feed_and_check(&at, feeds, 2);
    pumice_session_destroy(feeds[0].session);
    pumice_session_destroy(feeds[1].session);
    pumice_batch *refused = NULL;
    CHECK_FAILS(pumice_batch_create(at.tiny.model, PUMICE_DESC(pumice_batch_desc, .context = 100, .cache_tokens = 99),
                                    &refused, &test_error),
                PUMICE_ERR_ARGUMENT, "99 tokens cannot hold a context of 100");
    CHECK_FAILS(
        pumice_batch_create(at.tiny.model, PUMICE_DESC(pumice_batch_desc, .sequences = 257), &refused, &test_error),
        PUMICE_ERR_ARGUMENT, "257 sequences");
    close_fixture(&at);
}

/* The refused feed finds the second page in the cache, and runs no step. */
static void logits_do_not_outlast_a_page_that_was_found(void) {
    fixture at = OPEN_F32(.sequences = 2, .cache_tokens = 4 * PAGE);
    int32_t tokens[4 * PAGE];
    tiny_random_tokens(tokens, PM_COUNT(tokens));
    pumice_feed feeds[] = {{NULL, tokens, (size_t)2 * PAGE}, {NULL, tokens, PAGE}};
    for (size_t i = 0; i < 2; i++) {
        CHECK_OK(pumice_batch_add_session(at.batch, &feeds[i].session, &test_error));
        feed_and_check(&at, &feeds[i], 1);
    }
    pumice_session *session = feeds[1].session;
    CHECK_OK(pumice_session_assign(session, tokens, PM_COUNT(tokens), &test_error));
    feeds[0].count = 1;
    feeds[1].count = 0;
    CHECK_FAILS(pumice_batch_feed(at.batch, feeds, 2, &test_error), PUMICE_ERR_CONTEXT_FULL, "1 of 2 sessions fit");
    CHECK_OK(pumice_session_rewind(session, (size_t)2 * PAGE, &test_error));
    pumice_logits logits;
    CHECK_OK(pumice_session_feed(session, NULL, 0, &logits, &test_error));
    check_feed(&at, &(pumice_feed){session, .logits = logits.values});
    pumice_session_destroy(feeds[0].session);
    pumice_session_destroy(session);
    close_fixture(&at);
}

static void one_sessions_bad_values_spare_the_others(void) {
    fixture at = open_fixture((pumice_batch_desc){.sequences = 4});
    request requests[] = {make_request(70, 8, NULL, 0), make_request(9, 3, NULL, 0), make_request(4, 3, NULL, 0),
                          make_request(100, 3, NULL, 0)};
    requests[1].prompt[5] = TINY_HUGE;
    requests[2].prompt[1] = requests[3].prompt[1] = TINY_NAN;
    int notices = tiny_notices("f32 cache");
    for (size_t i = 0; i < PM_COUNT(requests); i++) {
        submit(&at, &requests[i]);
        step(&at);
        step(&at);
    }
    finish_and_check(&at, requests, 2);
    CHECK(tiny_notices("f32 cache") == notices + 1);
    for (size_t i = 2; i < 4; i++) {
        finish(&at, &requests[i]);
        CHECK(requests[i].stop == PUMICE_STOP_FAILED && requests[i].generated == 0);
    }
    close_fixture(&at);
}

/* Requests come, share beginnings, take each other's pages, and leave at any time. */
static void churn(fixture *at, uint32_t total) {
    static request live[8];
    request stems[] = {make_request(200, 0, NULL, 0), make_request(200, 0, NULL, 0)};
    for (uint32_t submitted = 0; submitted < total; step(at)) {
        request *asked = &live[random_bits() % PM_COUNT(live)];
        if (asked->session && random_bits() % 4 > 0)
            continue;
        leave(asked);
        if (asked->generated > 0)
            check_probabilities(at, asked);
        uint32_t size = 1 + random_bits() % 200, shared = random_bits() % 2 ? size : random_bits() % size;
        *asked = make_request(size, 1 + random_bits() % 20, &stems[random_bits() % 2], shared);
        submit(at, asked);
        submitted++;
    }
    for (request *asked = live; asked < live + PM_COUNT(live); asked++) {
        finish(at, asked);
        *asked = (request){0};
    }
}

static void many_requests_leave_memory_level(void) {
    fixture at = OPEN_F32(.sequences = 4, .cache_tokens = 6 * PAGE);
    ptrdiff_t held = live_allocations();
    pumice_memory_usage before = pumice_device_get_memory_usage(tiny_device());
    churn(&at, pumice_device_get_info(tiny_device())->kind == PUMICE_DEVICE_CPU ? 500 : 12);
    pumice_memory_usage after = pumice_device_get_memory_usage(tiny_device());
    CHECK(live_allocations() == held);
    CHECK(after.device.reserved == before.device.reserved && after.host.reserved == before.host.reserved);

    /* No page was lost: six fit at once, and stepping allocates nothing. */
    request requests[] = {make_request(250, 4, NULL, 0), make_request(60, 4, NULL, 0), make_request(60, 4, NULL, 0)};
    for (size_t i = 0; i < PM_COUNT(requests); i++)
        submit(&at, &requests[i]);
    size_t allocations = allocation_count();
    finish_and_check(&at, requests, PM_COUNT(requests));
    CHECK(allocation_count() == allocations && requests[2].first_step <= requests[0].last_step);
    close_fixture(&at);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(sessions_draw_the_tokens_that_they_draw_alone),
                     TEST(more_sessions_than_the_smallest_step_holds),
                     TEST(a_long_prompt_is_read_between_the_others_tokens), TEST(common_beginnings_are_read_once),
                     TEST(a_full_cache_makes_the_latest_wait),
                     TEST(rewinding_into_a_shared_page_spares_its_other_users), TEST(refused_feeds_change_nothing),
                     TEST(logits_do_not_outlast_a_page_that_was_found), TEST(one_sessions_bad_values_spare_the_others),
                     TEST(many_requests_leave_memory_level));
}
