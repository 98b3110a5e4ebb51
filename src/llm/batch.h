/* What batches and sessions hold. A plain session is the only one of a batch of its own. */
#pragma once

#include "llm/generation.h"
#include "llm/runner.h"

#include <pumice/batch.h>

/* A session keeps its tokens on the host, so it can always give up its pages and read them again. */
struct pumice_session {
    pumice_batch *batch;
    pumice_session *earlier, *later;
    pumice_session_info info;
    pm_sequence sequence;
    uint32_t reusable;    /* leading tokens that may yet count as reused */
    pumice_logits logits; /* those after the cached tokens, if they are from the batch's last step */
    uint64_t logits_step;
    bool is_chosen; /* while pages are being found for a round */
    bool is_broken; /* its last step gave logits that are not finite, and a wider cache cannot help */
    bool generates;
    pm_generation *generation; /* outlasts `generates`, for the last piece */
};

struct pumice_batch {
    pumice_model *model; /* becomes its twin when the CPU takes over */
    pumice_batch_info info;
    bool is_shared, has_default_cache;
    pumice_progress progress;
    pm_runner_options options;
    pm_runner *runner;   /* NULL while it has to be built again */
    bool had_finite_row; /* of logits */
    uint64_t steps;      /* goes up whenever the logits on the device are lost */
    pm_page_pool pool;
    pumice_session *first, *last; /* those that generate are in the order that they started */
    bool *watched;                /* for each named value */
    pm_sampler **samplers;        /* one for each thread that may sample */
    uint32_t sampler_count;
    pumice_session *chosen[PUMICE_MAX_SEQUENCES];
    const pumice_piece *pieces[PUMICE_MAX_SEQUENCES];
};

/* batch.c */

pumice_status pm_batch_build_runner(pumice_batch *batch, pumice_error *err);
/* The next step builds another, and the sessions read their tokens again. */
void pm_batch_drop_runner(pumice_batch *batch);
void pm_batch_put_last(pumice_session *session);

/* schedule.c */

/* Whether the logits after the session's last token are at hand. */
bool pm_session_has_logits(const pumice_session *session);
/* Leaves at most `length` of its tokens in the cache. */
void pm_session_forget(pumice_session *session, uint32_t length);
/* Brings the session alone to its logits, so that its last `rows` tokens share the last step. */
pumice_status pm_session_catch_up(pumice_session *session, uint32_t rows, pumice_error *err);
/* Brings the first `count` of the batch's `chosen` to their logits together. */
pumice_status pm_batch_catch_up(pumice_batch *batch, uint32_t count, pumice_error *err);
/* Works towards that for a bounded time, for as many of the first as there is room for. */
pumice_status pm_batch_run_round(pumice_batch *batch, uint32_t count, pumice_error *err);
/* Says what is wrong with a broken session. */
pumice_status pm_batch_fail_broken(const pumice_batch *batch, pumice_error *err);
bool pm_are_finite(const float *values, size_t count);

/* session.c */

/* Whether these tokens may follow the first `kept` of the session's. */
pumice_status pm_session_check_tokens(const pumice_session *session, size_t kept, const int32_t *tokens, size_t count,
                                      pumice_error *err);
