/* Changing a session's tokens, and getting what follows from them. */
#include "llm/batch.h"

#include "gpu/device.h"
#include "llm/names.h"

#include <string.h>

const pumice_session_info *pumice_session_get_info(const pumice_session *session) {
    return &session->info;
}

pumice_status pumice_session_watch(pumice_session *session, const char *name, pumice_error *err) {
    pumice_batch *batch = session->batch;
    if (batch->is_shared)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a session of a batch cannot watch values");
    uint32_t index;
    PM_TRY(pm_named_find(batch->model, name, &index, err));
    if (!batch->watched[index])
        pm_batch_drop_runner(batch);
    batch->watched[index] = true;
    return PUMICE_OK;
}

pumice_status pumice_session_fetch(const pumice_session *session, const char *name, pumice_watched *watched,
                                   pumice_error *err) {
    const pumice_batch *batch = session->batch;
    uint32_t index;
    PM_TRY(pm_named_find(batch->model, name, &index, err));
    if (batch->is_shared || !batch->watched[index])
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "'%s' is not watched", name);
    if (!batch->runner || !pm_runner_fetch(batch->runner, index, watched))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "'%s' has no value until the session is fed", name);
    return PUMICE_OK;
}

static void truncate_tokens(pumice_session *session, uint32_t length) {
    session->generates = false;
    session->info.length = length;
    session->reusable = PM_MIN(session->reusable, length);
    pm_session_forget(session, length);
}

static void append_tokens(pumice_session *session, const int32_t *tokens, size_t count) {
    session->generates = false;
    if (count > 0)
        memmove(session->sequence.tokens + session->info.length, tokens, count * sizeof *tokens);
    session->info.length += (uint32_t)count;
}

pumice_status pumice_session_rewind(pumice_session *session, size_t length, pumice_error *err) {
    if (length > session->info.length)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a session of %u tokens cannot be rewound to %zu",
                       session->info.length, length);
    truncate_tokens(session, (uint32_t)length);
    return PUMICE_OK;
}

pumice_status pm_session_check_tokens(const pumice_session *session, size_t kept, const int32_t *tokens, size_t count,
                                      pumice_error *err) {
    uint32_t context = session->info.context, vocabulary = session->batch->model->info.vocabulary;
    if (kept == 0 && count == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "there are 0 tokens to continue, and a model needs at least 1");
    if (count > context - kept)
        return pm_fail(err, PUMICE_ERR_CONTEXT_FULL, "%zu tokens do not fit the context of %u", kept + count, context);
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= vocabulary)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "token %d is outside the model's vocabulary of %u", tokens[i],
                           vocabulary);
    return PUMICE_OK;
}

pumice_status pumice_session_assign(pumice_session *session, const int32_t *tokens, size_t count, pumice_error *err) {
    PM_TRY(pm_session_check_tokens(session, 0, tokens, count, err));
    uint32_t common = 0;
    while (common < PM_MIN(count, session->info.length) && tokens[common] == session->sequence.tokens[common])
        common++;
    truncate_tokens(session, common);
    append_tokens(session, tokens + common, count - common);
    session->info.reused = session->sequence.cached;
    session->reusable = session->info.length;
    return PUMICE_OK;
}

static pumice_status fail_not_finite(const pumice_batch *batch, pumice_error *err) {
    return pm_fail(err, PUMICE_ERR_NUMERIC, "%s: a logit is not finite; the weights may be damaged",
                   pm_checkpoint_path(batch->model->checkpoint));
}

static void scan_logits(void *context, size_t index, uint32_t thread) {
    (void)thread;
    pumice_session *session = ((pumice_session *const *)context)[index];
    session->is_broken = !pm_are_finite(session->logits.values, session->batch->model->info.vocabulary);
}

/* Of a step's one row for each session, the step itself looks at little. */
static pumice_status require_finite(pumice_session **sessions, size_t count, pumice_error *err) {
    const pumice_batch *batch = sessions[0]->batch;
    if (batch->options.all_logits)
        return PUMICE_OK;
    pm_pool_run(pm_device_pool(batch->model->device), count, scan_logits, (void *)sessions);
    for (size_t i = 0; i < count; i++)
        if (sessions[i]->is_broken)
            return fail_not_finite(batch, err);
    return PUMICE_OK;
}

pumice_status pumice_session_feed(pumice_session *session, const int32_t *tokens, size_t count, pumice_logits *logits,
                                  pumice_error *err) {
    uint32_t length_before = session->info.length;
    bool all_logits = session->batch->options.all_logits;
    PM_TRY(pm_session_check_tokens(session, length_before, tokens, count, err));
    if (all_logits && count > session->info.step)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a session with all_logits takes %u tokens at a time, not %zu",
                       session->info.step, count);
    append_tokens(session, tokens, count);
    uint32_t rows = all_logits && count > 0 ? (uint32_t)count : 1;
    pumice_status status = pm_session_catch_up(session, rows, err);
    if (status == PUMICE_OK && logits)
        status = require_finite(&session, 1, err);
    if (status != PUMICE_OK) {
        truncate_tokens(session, length_before);
        return status;
    }
    const pumice_logits *all = &session->logits;
    if (logits)
        *logits = (pumice_logits){all->values + (all->rows - rows) * all->pitch, rows, all->pitch};
    return PUMICE_OK;
}

static pumice_status check_feeds(const pumice_batch *batch, const pumice_feed *feeds, size_t count, pumice_error *err) {
    if (count == 0 || count > batch->info.sequences)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the batch feeds 1 to %u sessions at once, not %zu",
                       batch->info.sequences, count);
    for (size_t i = 0; i < count; i++) {
        const pumice_session *session = feeds[i].session;
        if (!session || session->batch != batch)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "the session of feed %zu is not one of this batch", i);
        for (size_t other = 0; other < i; other++)
            if (feeds[other].session == session)
                return pm_fail(err, PUMICE_ERR_ARGUMENT, "feeds %zu and %zu have the same session", other, i);
        PM_TRY(pm_session_check_tokens(session, session->info.length, feeds[i].tokens, feeds[i].count, err));
    }
    return PUMICE_OK;
}

pumice_status pumice_batch_feed(pumice_batch *batch, pumice_feed *feeds, size_t count, pumice_error *err) {
    PM_TRY(check_feeds(batch, feeds, count, err));
    for (size_t i = 0; i < count; i++) {
        append_tokens(feeds[i].session, feeds[i].tokens, feeds[i].count);
        batch->chosen[i] = feeds[i].session;
    }
    pumice_status status = pm_batch_catch_up(batch, (uint32_t)count, err);
    if (status == PUMICE_OK)
        status = require_finite(batch->chosen, count, err);
    for (pumice_feed *feed = feeds; feed < feeds + count; feed++) {
        feed->logits = status == PUMICE_OK ? feed->session->logits.values : NULL;
        if (status != PUMICE_OK)
            truncate_tokens(feed->session, feed->session->info.length - (uint32_t)feed->count);
    }
    return status;
}

typedef struct scoring {
    pm_sampler *const *samplers;
    pumice_logits logits;
    const int32_t *tokens; /* the one that follows each row */
    float *log_probabilities;
} scoring;

static void score_row(void *context, size_t row, uint32_t thread) {
    const scoring *job = context;
    const float *logits = job->logits.values + row * job->logits.pitch;
    job->log_probabilities[row] = (float)(logits[job->tokens[row]] - pm_sampler_log_sum(job->samplers[thread], logits));
}

/* Each step's rows are those of the token before the first that it scores, and of all but the last. */
static pumice_status score_tokens(pumice_session *session, const int32_t *tokens, size_t count,
                                  float *log_probabilities, pumice_error *err) {
    pumice_batch *batch = session->batch;
    size_t most_rows = batch->options.all_logits ? session->info.step : 1;
    for (size_t done = 0, rows; done < count; done += rows) {
        rows = PM_MIN(count - done, most_rows);
        pm_session_forget(session, session->info.length - 1);
        append_tokens(session, tokens + done, rows - 1);
        PM_TRY(pm_session_catch_up(session, (uint32_t)rows, err));
        scoring job = {batch->samplers, session->logits, tokens + done};
        job.log_probabilities = log_probabilities + done;
        job.logits.values += (job.logits.rows - rows) * job.logits.pitch;
        pm_pool_run(pm_device_pool(batch->model->device), rows, score_row, &job);
        if (!pm_are_finite(job.log_probabilities, rows))
            return fail_not_finite(batch, err);
        append_tokens(session, tokens + done + rows - 1, 1);
    }
    return PUMICE_OK;
}

pumice_status pumice_session_score(pumice_session *session, const int32_t *tokens, size_t count,
                                   float *log_probabilities, pumice_error *err) {
    uint32_t length_before = session->info.length;
    PM_TRY(pm_session_check_tokens(session, length_before, NULL, 0, err));
    PM_TRY(pm_session_check_tokens(session, length_before, tokens, count, err));
    pumice_status status = score_tokens(session, tokens, count, log_probabilities, err);
    if (status != PUMICE_OK)
        truncate_tokens(session, length_before);
    return status;
}
