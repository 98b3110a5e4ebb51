/* Faults strike a language model while it loads, reads, scores and generates, alone and in a batch. */
#define _POSIX_C_SOURCE 200809L
#include "base/file.h"
#include "base/thread.h"
#include "faults/sweep.h"
#include "llm/tiny_model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROMPT = 70, SCORED = 3, GENERATED = 4, SESSIONS = 3, CONTEXT = 128, STEP = 16, SPLITTING_CAP = 480 << 10 };

static tiny_model tiny;
static int32_t prompt[PROMPT];

typedef struct parts {
    pumice_model *model;
    pumice_batch *batch;
    pumice_session *sessions[SESSIONS];
} parts;

static pumice_status open_model(pumice_device *device, parts *p) {
    return pumice_model_open(device, tiny.path, PUMICE_DESC(pumice_model_desc, .context = CONTEXT), &p->model,
                             &test_error);
}

static pumice_status create_session(const parts *p, pumice_session **session) {
    return pumice_session_create(
        p->model, PUMICE_DESC(pumice_session_desc, .context = CONTEXT, .step = STEP, .precision = PUMICE_PRECISION_F32),
        session, &test_error);
}

static void close_parts(const parts *p) {
    for (size_t i = 0; i < SESSIONS; i++)
        pumice_session_destroy(p->sessions[i]);
    pumice_batch_destroy(p->batch);
    pumice_model_close(p->model);
}

/* Seeded sampling shows a random number that is drawn twice. */
static pumice_status start(pumice_session *session) {
    return pumice_session_start(session, tiny.tokenizer,
                                PUMICE_DESC(pumice_generate_desc, .max_tokens = GENERATED, .temperature = 1, .top_k = 8,
                                            .seed = 7, .ignore_end = true),
                                &test_error);
}

static void note_tokens(const pumice_session *session, uint32_t pieces) {
    const pumice_session_info *info = pumice_session_get_info(session);
    CHECK(pieces == GENERATED);
    note_results(&(float){(float)info->length}, 1);
    for (uint32_t i = 0; i < info->length; i++)
        note_results(&(float){(float)info->tokens[i]}, 1);
}

static pumice_status use_session(pumice_device *device, parts *p) {
    PM_TRY(open_model(device, p));
    ATTEMPT(create_session(p, &p->sessions[0]));
    pumice_session *session = p->sessions[0];
    pumice_logits logits;
    ATTEMPT(pumice_session_feed(session, prompt, STEP + 4, &logits, &test_error));
    note_results(logits.values, TINY_VOCABULARY);
    float scores[SCORED];
    ATTEMPT(pumice_session_score(session, prompt, SCORED, scores, &test_error));
    note_results(scores, SCORED);
    ATTEMPT(start(session));
    uint32_t pieces = 0;
    for (const pumice_piece *piece = NULL; !piece || piece->stop == PUMICE_STOP_NONE; pieces += piece->token >= 0)
        ATTEMPT(pumice_session_next(session, &piece, &test_error));
    note_tokens(session, pieces);
    return PUMICE_OK;
}

static pumice_status generate_together(const parts *p) {
    uint32_t given[SESSIONS] = {0};
    for (size_t stopped = 0, count; stopped < SESSIONS;) {
        const pumice_piece *const *pieces;
        ATTEMPT(pumice_batch_step(p->batch, &pieces, &count, &test_error));
        for (size_t i = 0; i < count; i++) {
            stopped += pieces[i]->stop != PUMICE_STOP_NONE;
            for (size_t s = 0; s < SESSIONS; s++)
                given[s] += pieces[i]->session == p->sessions[s] && pieces[i]->token >= 0;
        }
    }
    for (size_t s = 0; s < SESSIONS; s++)
        note_tokens(p->sessions[s], given[s]);
    return PUMICE_OK;
}

/* Two of the sessions share a page. */
static pumice_status use_batch(pumice_device *device, parts *p) {
    PM_TRY(open_model(device, p));
    ATTEMPT(pumice_batch_create(p->model,
                                PUMICE_DESC(pumice_batch_desc, .sequences = SESSIONS, .context = CONTEXT,
                                            .cache_tokens = SESSIONS * CONTEXT, .step = STEP,
                                            .precision = PUMICE_PRECISION_F32),
                                &p->batch, &test_error));
    const size_t lengths[SESSIONS] = {PROMPT, PROMPT - 3, 2};
    pumice_feed feeds[SESSIONS];
    for (size_t i = 0; i < SESSIONS; i++) {
        ATTEMPT(pumice_batch_add_session(p->batch, &p->sessions[i], &test_error));
        ATTEMPT(pumice_session_assign(p->sessions[i], prompt, lengths[i], &test_error));
        ATTEMPT(start(p->sessions[i]));
        feeds[i] = (pumice_feed){p->sessions[i], prompt + i, 2};
    }
    PM_TRY(generate_together(p));
    ATTEMPT(pumice_batch_feed(p->batch, feeds, SESSIONS, &test_error));
    for (size_t i = 0; i < SESSIONS; i++)
        note_results(feeds[i].logits, TINY_VOCABULARY);
    return PUMICE_OK;
}

static pumice_status run_session(pumice_device *device) {
    parts p = {0};
    pumice_status status = use_session(device, &p);
    close_parts(&p);
    return status;
}

static pumice_status run_split_session(pumice_device *device) {
    pumice_estimate estimate;
    PM_TRY(pumice_model_estimate(device, tiny.path, PUMICE_DESC(pumice_model_desc, .context = CONTEXT), &estimate,
                                 &test_error));
    CHECK_THAT(estimate.gpu.weights == 0 || estimate.host_layers == 1, "the CPU has %u layers", estimate.host_layers);
    return run_session(device);
}

static pumice_status run_batch(pumice_device *device) {
    parts p = {0};
    pumice_status status = use_batch(device, &p);
    close_parts(&p);
    return status;
}

static void a_session_survives(void) {
    sweep(&(workload){run_session, 1e-3F, 4 << 20, .samples = 6, .is_costly = true, .cache = NO_CACHE});
}

static void a_split_model_survives(void) {
    sweep(&(workload){run_split_session, 1e-3F, SPLITTING_CAP, .samples = 4, .is_costly = true, .cache = NO_CACHE,
                      .disable = PLAIN_KERNELS});
}

static void a_batch_survives(void) {
    sweep(&(workload){run_batch, 1e-3F, 4 << 20, .samples = 6, .is_costly = true, .cache = NO_CACHE,
                      .disable = PLAIN_KERNELS});
}

typedef struct feeding {
    parts parts;
    pumice_logits logits[SESSIONS];
} feeding;

static void feed_one(void *context, size_t index, uint32_t thread) {
    (void)thread;
    feeding *f = context;
    CHECK_OK(pumice_session_feed(f->parts.sessions[index], prompt + 5, 1, &f->logits[index], &test_error));
}

static void the_sessions_of_several_threads_move_to_one_twin(void) {
    pumice_device *device = open_card("auto");
    feeding f = {0};
    CHECK_OK(open_model(device, &f.parts));
    for (size_t i = 0; i < SESSIONS; i++) {
        CHECK_OK(create_session(&f.parts, &f.parts.sessions[i]));
        CHECK_OK(pumice_session_feed(f.parts.sessions[i], prompt, 5, NULL, &test_error));
    }
    lose(device);
    pm_pool *pool = NULL;
    CHECK_OK(pm_pool_create(SESSIONS, &pool, &test_error));
    pm_pool_run(pool, SESSIONS, feed_one, &f);
    pm_pool_destroy(pool);

    pumice_session *later = NULL;
    pumice_logits expected;
    CHECK_OK(create_session(&f.parts, &later));
    CHECK_OK(pumice_session_feed(later, prompt, 6, &expected, &test_error));
    for (size_t i = 0; i < SESSIONS; i++)
        for (size_t token = 0; token < TINY_VOCABULARY; token++)
            CHECK(fabsf(f.logits[i].values[token] - expected.values[token]) < 1e-4F);
    CHECK(takeover_notices() == 1);
    pumice_session_destroy(later);
    close_parts(&f.parts);
    close_card(device);
}

static pumice_status feed_token(const parts *p) {
    return pumice_session_feed(p->sessions[0], prompt, 1, &(pumice_logits){0}, &test_error);
}

static void a_file_in_use_may_be_replaced_or_cut_short(void) {
    pm_mapping whole;
    CHECK_OK(pm_file_map(tiny.path, &whole, &test_error));
    pumice_device *cpu = open_card("cpu"), *gpu = open_card("auto");
    parts replaced = {0}, on_cpu = {0}, on_gpu = {0};
    CHECK_OK(open_model(cpu, &replaced));
    CHECK_OK(pm_file_replace(tiny.path, whole.bytes, whole.size, &test_error));
    CHECK_OK(open_model(cpu, &on_cpu));
    CHECK_OK(open_model(gpu, &on_gpu));
    pumice_tokenizer *tokenizer = NULL;
    CHECK_OK(pumice_tokenizer_open(tiny.path, &tokenizer, &test_error));
    char moved[sizeof tiny.path + sizeof ".old"];
    snprintf(moved, sizeof moved, "%s.old", tiny.path);
    CHECK(rename(tiny.path, moved) == 0 && truncate(moved, 0) == 0);

    parts *all[] = {&replaced, &on_cpu, &on_gpu};
    for (size_t i = 0; i < PM_COUNT(all); i++)
        CHECK_OK(create_session(all[i], &all[i]->sessions[0]));
    CHECK_OK(feed_token(&replaced));
    CHECK_FAILS(feed_token(&on_cpu), PUMICE_ERR_IO, "was written to while in use");
    CHECK_OK(feed_token(&on_gpu));
    lose(gpu);
    CHECK_FAILS(feed_token(&on_gpu), PUMICE_ERR_IO, "the CPU cannot take over: tiny model");
    CHECK(pumice_tokenizer_find_token(tokenizer, "<|eot_id|>") == TINY_END_OF_TURN);
    pumice_tokens tokens;
    CHECK_OK(pumice_tokenize(tokenizer, "Hello", 5, NULL, &tokens, &test_error));

    pumice_free(tokens.ids);
    pumice_tokenizer_close(tokenizer);
    for (size_t i = 0; i < PM_COUNT(all); i++)
        close_parts(all[i]);
    pumice_device_close(cpu);
    close_card(gpu);
    pm_file_unmap(&whole);
    CHECK(rename(moved, tiny.path) == 0);
}

int main(int argc, char **argv) {
    tiny = tiny_model_open(NULL, 0);
    tiny_random_tokens(prompt, PROMPT);
    int status = RUN_TESTS(argc, argv, TEST(a_session_survives), TEST(a_split_model_survives), TEST(a_batch_survives),
                           TEST(the_sessions_of_several_threads_move_to_one_twin),
                           TEST(a_file_in_use_may_be_replaced_or_cut_short));
    tiny_model_close(&tiny);
    return status;
}
