/* Bringing the cache up to sessions' tokens: who gets pages, and which tokens go into which step.
 *
 * A round ends with one joint step, which has the last token of every session that is ready, and short prompts in its
 * spare rows. Longer prompts are read before that in steps of their own, where attention is faster. */
#include "llm/batch.h"

#include "gpu/device.h"
#include "text/heap.h"

static uint32_t unread(const pumice_session *session) {
    return session->info.length - session->sequence.cached;
}

bool pm_session_has_logits(const pumice_session *session) {
    return unread(session) == 0 && session->logits.rows > 0 && session->logits_step == session->batch->steps;
}

void pm_session_forget(pumice_session *session, uint32_t length) {
    if (length < session->sequence.cached)
        session->logits.rows = 0;
    pm_sequence_truncate(&session->sequence, &session->batch->pool, length);
    session->info.reused = PM_MIN(session->info.reused, session->sequence.cached);
}

/* The last token is always left to be run, for its logits. */
static void adopt(pumice_session *session) {
    uint32_t before = session->sequence.cached;
    pm_sequence_adopt(&session->sequence, &session->batch->pool, session->info.length - 1);
    if (session->sequence.cached > before)
        session->logits.rows = 0;
    if (before < session->reusable)
        session->info.reused += PM_MIN(session->sequence.cached, session->reusable) - before;
}

/* Takes pages from the session's end until `wanted` are free. Those that it has filled stay published, so it reads
 * again only what others then really use. */
static void evict(pumice_session *session, uint32_t wanted) {
    pm_sequence *sequence = &session->sequence;
    while (sequence->page_count > 0 && session->batch->pool.free_count < wanted) {
        uint32_t kept = (sequence->page_count - 1) * PM_PAGE_ROWS;
        if (kept < sequence->cached)
            session->logits.rows = session->reusable = 0;
        pm_sequence_truncate(sequence, &session->batch->pool, kept);
    }
}

/* Takes from those that are not chosen, and then from those chosen after `index`; among both, the latest first. */
static bool make_room(pumice_batch *batch, uint32_t index, uint32_t count, uint32_t wanted) {
    for (pumice_session *other = batch->last; other && batch->pool.free_count < wanted; other = other->earlier)
        if (!other->is_chosen)
            evict(other, wanted);
    for (uint32_t i = count - 1; i > index && batch->pool.free_count < wanted; i--)
        evict(batch->chosen[i], wanted);
    return batch->pool.free_count >= wanted;
}

/* Gives the chosen sessions pages for all their tokens, and returns how many got them. The first always does. One that
 * `may_wait` with a prompt leaves a page for each before it to grow into, or they would soon take its own. */
static uint32_t admit(pumice_batch *batch, uint32_t count, bool may_wait) {
    for (uint32_t i = 0; i < count; i++) {
        batch->chosen[i]->is_chosen = true;
        batch->chosen[i]->is_broken = false;
    }
    uint32_t admitted = 0;
    for (; admitted < count; admitted++) {
        pumice_session *session = batch->chosen[admitted];
        if (unread(session) == 0)
            pm_session_forget(session, session->info.length - 1);
        adopt(session);
        uint32_t missing = pm_sequence_missing(&session->sequence, session->info.length);
        if (!make_room(batch, admitted, count, missing + (may_wait && missing > 1 ? admitted : 0)))
            break;
        pm_sequence_reserve(&session->sequence, &batch->pool, session->info.length);
    }
    for (uint32_t i = 0; i < count; i++)
        batch->chosen[i]->is_chosen = false;
    return admitted;
}

/* An exponent of all ones carries into the sign bit. With no early exit, compilers use vectors. */
bool pm_are_finite(const float *values, size_t count) {
    uint32_t carries = 0;
    for (size_t i = 0; i < count; i++)
        carries |= ((pm_float_bits){values[i]}.bits & 0x7F800000) + 0x00800000;
    return carries >> 31 == 0;
}

/* A NaN anywhere in the layers reaches every logit of its row, and one among the output's weights shows in every row.
 * So once a whole row has been finite, one logit tells whether the cache is spoilt. Whoever takes the row scans it. */
static bool look_finite(pumice_batch *batch, const pumice_logits *logits) {
    size_t columns = batch->options.all_logits || !batch->had_finite_row ? batch->model->info.vocabulary : 1;
    for (size_t row = 0; row < logits->rows; row++)
        if (!pm_are_finite(logits->values + row * logits->pitch, columns))
            return false;
    batch->had_finite_row = true;
    return true;
}

pumice_status pm_batch_fail_broken(const pumice_batch *batch, pumice_error *err) {
    return pm_fail(err, PUMICE_ERR_NUMERIC,
                   "%s: the logits are not finite, even with an f32 cache; the weights may be damaged",
                   pm_checkpoint_path(batch->model->checkpoint));
}

static void widen_cache(pumice_batch *batch) {
    pm_log(pm_device_logger(batch->model->device), PUMICE_LOG_NOTICE,
           "the logits are not finite with an f16 key/value cache; continuing with an f32 cache");
    batch->options.cache_type = PM_TYPE_F32;
    pm_batch_drop_runner(batch);
}

/* Afterwards the batch may have no runner, and the sessions no pages. */
static pumice_status run_step(pumice_batch *batch, pumice_session *const *sessions, pm_run *runs, uint32_t count,
                              pumice_error *err) {
    batch->steps++;
    pumice_error failure;
    if (pm_runner_step(batch->runner, runs, count, &failure) != PUMICE_OK) {
        PM_TRY(pm_model_take_over(&batch->model, &failure, err));
        pm_batch_drop_runner(batch);
    }
    for (uint32_t i = 0; i < count && batch->runner; i++) {
        if (look_finite(batch, &runs[i].logits)) {
            pm_sequence_advance(&sessions[i]->sequence, &batch->pool, runs[i].count);
            sessions[i]->logits = runs[i].logits;
            sessions[i]->logits_step = batch->steps;
        } else if (batch->options.cache_type == PM_TYPE_F32) {
            sessions[i]->is_broken = true;
        } else {
            widen_cache(batch);
        }
    }
    return PUMICE_OK;
}

static pumice_status run_alone(pumice_session *session, uint32_t tokens, pumice_error *err) {
    return run_step(session->batch, &session, &(pm_run){&session->sequence, tokens}, 1, err);
}

static pumice_status require_runner(pumice_batch *batch, pumice_error *err) {
    return batch->runner ? PUMICE_OK : pm_batch_build_runner(batch, err);
}

pumice_status pm_session_catch_up(pumice_session *session, uint32_t rows, pumice_error *err) {
    pumice_batch *batch = session->batch;
    uint32_t length = session->info.length, step = batch->info.step;
    bool reports = false;
    while (!pm_session_has_logits(session)) {
        PM_TRY(require_runner(batch, err));
        reports |= unread(session) > step;
        batch->chosen[0] = session;
        admit(batch, 1, false);
        if (reports)
            PM_TRY(pm_report(&batch->progress, "reading", session->sequence.cached, length, err));
        uint32_t left = unread(session);
        PM_TRY(run_alone(session, left <= step ? left : PM_MIN(step, left - rows), err));
        if (session->is_broken)
            return pm_batch_fail_broken(batch, err);
    }
    return reports ? pm_report(&batch->progress, "reading", length, length, err) : PUMICE_OK;
}

/* Reads in steps of the session's own until `kept` tokens are left, or the budget of tokens is spent. */
static pumice_status read_alone(pumice_session *session, uint32_t kept, uint32_t *budget, pumice_error *err) {
    pumice_batch *batch = session->batch;
    while (*budget > 0 && unread(session) > kept && batch->runner && !session->is_broken) {
        uint32_t tokens = PM_MIN(unread(session) - kept, batch->info.step);
        /* A step of few tokens takes about as long as a joint one. */
        *budget -= PM_MIN(*budget, PM_MAX(tokens, PM_MOST_PROMPT_ROWS));
        PM_TRY(run_alone(session, tokens, err));
    }
    return PUMICE_OK;
}

static pumice_status run_admitted(pumice_batch *batch, uint32_t count, uint32_t budget, pumice_error *err) {
    if (count == 1)
        return read_alone(batch->chosen[0], 0, &budget, err);
    const pm_buckets *joint = &batch->options.joint_buckets;
    uint32_t spare_rows = PM_MIN(joint->sizes[joint->count - 1] - count, PM_MOST_PROMPT_ROWS);
    pumice_session *ready[PUMICE_MAX_SEQUENCES];
    pm_run runs[PUMICE_MAX_SEQUENCES];
    uint32_t ready_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        pumice_session *session = batch->chosen[i];
        adopt(session); /* what those before it have just read */
        if (unread(session) - 1 > spare_rows)
            PM_TRY(read_alone(session, 1, &budget, err));
        if (!batch->runner)
            return PUMICE_OK;
        if (session->is_broken || unread(session) - 1 > spare_rows)
            continue;
        spare_rows -= unread(session) - 1;
        ready[ready_count] = session;
        runs[ready_count++] = (pm_run){&session->sequence, unread(session)};
    }
    return ready_count > 0 ? run_step(batch, ready, runs, ready_count, err) : PUMICE_OK;
}

pumice_status pm_batch_run_round(pumice_batch *batch, uint32_t count, pumice_error *err) {
    PM_TRY(require_runner(batch, err));
    return run_admitted(batch, admit(batch, count, true), batch->info.step, err);
}

pumice_status pm_batch_catch_up(pumice_batch *batch, uint32_t count, pumice_error *err) {
    do {
        PM_TRY(require_runner(batch, err));
        uint32_t admitted = admit(batch, count, false);
        if (admitted < count)
            return pm_fail(err, PUMICE_ERR_CONTEXT_FULL, "only %u of %u sessions fit the cache of %u tokens together",
                           admitted, count, batch->info.cache_tokens);
        PM_TRY(run_admitted(batch, count, UINT32_MAX, err));
        for (uint32_t i = 0; i < count; i++)
            if (batch->chosen[i]->is_broken)
                return pm_batch_fail_broken(batch, err);
    } while (!batch->runner);
    return PUMICE_OK;
}
