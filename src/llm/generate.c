/* Generating, for a session alone and for a batch: run the model, then turn the logits into pieces. */
#include "llm/batch.h"

#include "gpu/device.h"

pumice_status pumice_session_start(pumice_session *session, const pumice_tokenizer *tokenizer,
                                   const pumice_generate_desc *desc, pumice_error *err) {
    PM_TRY(pm_session_check_tokens(session, session->info.length, NULL, 0, err));
    pm_generation *generation = NULL;
    PM_TRY(pm_generation_create(session, &session->info, session->batch->model->info.vocabulary, tokenizer, desc,
                                &generation, err));
    pm_generation_destroy(session->generation);
    session->generation = generation;
    session->generates = true;
    session->is_broken = false;
    pm_batch_put_last(session);
    return PUMICE_OK;
}

static bool is_full(const pumice_session *session) {
    return session->info.length == session->info.context;
}

/* Whether its next piece can be made without running the model. */
static bool is_ready(const pumice_session *session) {
    return is_full(session) || session->is_broken || pm_session_has_logits(session);
}

static bool takes_a_token(const pumice_session *session) {
    return !is_full(session) && !session->is_broken;
}

static void choose_token(void *context, size_t index, uint32_t thread) {
    const pumice_batch *batch = context;
    const pumice_session *session = batch->chosen[index];
    const pumice_logits *logits = &session->logits;
    if (takes_a_token(session))
        pm_generation_choose(session->generation, batch->samplers[thread],
                             logits->values + (logits->rows - 1) * logits->pitch);
}

static const pumice_piece *take_piece(pumice_session *session) {
    if (takes_a_token(session))
        return pm_generation_take_piece(session->generation);
    if (is_full(session))
        return pm_generation_give_up(session->generation, NULL);
    pumice_error failure;
    (void)pm_batch_fail_broken(session->batch, &failure);
    return pm_generation_give_up(session->generation, &failure);
}

/* Gives a piece to each of the first `count` chosen sessions that is ready, and returns their number. */
static uint32_t make_pieces(pumice_batch *batch, uint32_t count) {
    uint32_t ready = 0;
    for (uint32_t i = 0; i < count; i++)
        if (is_ready(batch->chosen[i]))
            batch->chosen[ready++] = batch->chosen[i];
    /* One row does not wait its turn for the pool, which another session may be computing on. */
    if (ready == 1)
        choose_token(batch, 0, 0);
    else if (ready > 1)
        pm_pool_run(pm_device_pool(batch->model->device), ready, choose_token, batch);
    for (uint32_t i = 0; i < ready; i++) {
        pumice_session *session = batch->chosen[i];
        const pumice_piece *piece = batch->pieces[i] = take_piece(session);
        if (piece->token >= 0)
            session->sequence.tokens[session->info.length++] = piece->token;
        session->generates = piece->stop == PUMICE_STOP_NONE;
    }
    return ready;
}

pumice_status pumice_session_next(pumice_session *session, const pumice_piece **piece, pumice_error *err) {
    pumice_batch *batch = session->batch;
    *piece = NULL;
    if (!session->generates)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the session is not generating: it has stopped, or was never started");
    if (!is_full(session))
        PM_TRY(pm_session_catch_up(session, 1, err));
    batch->chosen[0] = session;
    make_pieces(batch, 1);
    const pumice_error *failure = batch->pieces[0]->error;
    if (failure)
        return pm_fail(err, failure->status, "%s", failure->message);
    *piece = batch->pieces[0];
    return PUMICE_OK;
}

pumice_status pumice_batch_step(pumice_batch *batch, const pumice_piece *const **pieces, size_t *count,
                                pumice_error *err) {
    *pieces = batch->pieces;
    *count = 0;
    uint32_t chosen = 0;
    bool any_is_ready = false;
    for (pumice_session *session = batch->first; session && chosen < batch->info.sequences; session = session->later) {
        if (!session->generates)
            continue;
        batch->chosen[chosen++] = session;
        any_is_ready |= is_ready(session);
    }
    if (chosen > 0 && !any_is_ready)
        PM_TRY(pm_batch_run_round(batch, chosen, err));
    *count = make_pieces(batch, chosen);
    return PUMICE_OK;
}
