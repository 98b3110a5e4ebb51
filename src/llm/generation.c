/* A sequence's settings, and what it has generated so far. */
#include "llm/generation.h"

#include "llm/tokenizer.h"
#include "text/decoder.h"
#include "text/stop.h"

#include <math.h>
#include <string.h>

struct pm_generation {
    const pumice_session_info *info;
    pumice_generate_desc desc; /* its arrays are the caller's, and gone */
    const pm_tokenizer *tokenizer;
    pm_sampling sampling;
    pm_adjustments adjustments;
    pm_decoder *decoder;
    pm_stopper *stopper;
    pumice_piece piece;
    pumice_candidate alternatives[PUMICE_MAX_ALTERNATIVES];
    pumice_error error;
    pumice_bias biases[];
};

static pumice_status check_settings(const pumice_generate_desc *desc, uint32_t vocabulary, bool has_tokenizer,
                                    pumice_error *err) {
    if (desc->alternatives > PUMICE_MAX_ALTERNATIVES)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%u alternatives are beyond the limit of %d", desc->alternatives,
                       PUMICE_MAX_ALTERNATIVES);
    if (desc->stop_count > 0 && !has_tokenizer)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "stop strings need a tokenizer");
    if (desc->bias_count > vocabulary)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%zu biases are more than the model's %u tokens", desc->bias_count,
                       vocabulary);
    return PUMICE_OK;
}

static pumice_status initialize(pm_generation *generation, uint32_t vocabulary, pumice_error *err) {
    const pumice_generate_desc *desc = &generation->desc;
    if (desc->bias_count > 0)
        memcpy(generation->biases, desc->biases, desc->bias_count * sizeof *desc->biases);
    generation->sampling = (pm_sampling){desc->temperature, desc->top_k, desc->top_p, desc->seed, desc->min_p};
    generation->adjustments = (pm_adjustments){.biases = generation->biases,
                                               .bias_count = desc->bias_count,
                                               .repetition_penalty = desc->repetition_penalty,
                                               .presence_penalty = desc->presence_penalty,
                                               .frequency_penalty = desc->frequency_penalty};
    PM_TRY(pm_sampling_check(&generation->sampling, err));
    PM_TRY(pm_adjustments_check(&generation->adjustments, vocabulary, err));
    if (!generation->tokenizer)
        return PUMICE_OK;
    PM_TRY(pm_decoder_create(generation->tokenizer, &generation->decoder, err));
    pm_decoder_begin(generation->decoder, desc->starts_text ? PM_TEXT_STARTS : PM_TEXT_CONTINUES);
    /* A piece has the text of one token, and of the text's end. */
    return pm_stopper_create(desc->stop_strings, desc->stop_count, 2 * pm_decoder_most_bytes(generation->tokenizer),
                             &generation->stopper, err);
}

pumice_status pm_generation_create(pumice_session *session, const pumice_session_info *info, uint32_t vocabulary,
                                   const pumice_tokenizer *tokenizer, const pumice_generate_desc *desc,
                                   pm_generation **generation, pumice_error *err) {
    pumice_generate_desc settings;
    PM_TRY(PM_DESC_READ(pumice_generate_desc, &settings, desc, err));
    PM_TRY(check_settings(&settings, vocabulary, tokenizer != NULL, err));
    pm_generation *created = pm_alloc(1, sizeof *created + settings.bias_count * sizeof(pumice_bias));
    if (!created)
        return pm_fail_memory(err);
    created->info = info;
    created->desc = settings;
    created->tokenizer = tokenizer ? tokenizer->vocabulary : NULL;
    created->piece = (pumice_piece){session, settings.user, .text = "", .alternatives = created->alternatives};
    pumice_status status = initialize(created, vocabulary, err);
    if (status == PUMICE_OK)
        *generation = created;
    else
        pm_generation_destroy(created);
    return status;
}

void pm_generation_destroy(pm_generation *generation) {
    if (!generation)
        return;
    pm_stopper_destroy(generation->stopper);
    pm_decoder_destroy(generation->decoder);
    pm_free(generation);
}

static pumice_status choose(pm_generation *generation, pm_sampler *sampler, const float *logits, pumice_error *err) {
    const pumice_session_info *info = generation->info;
    const pumice_generate_desc *desc = &generation->desc;
    pumice_piece *piece = &generation->piece;
    pm_adjustments *adjustments = &generation->adjustments;
    adjustments->end_of_tokens = info->tokens + info->length;
    adjustments->repetition_window =
        desc->repetition_window ? PM_MIN(desc->repetition_window, info->length) : info->length;
    adjustments->generated = piece->generated;
    if (desc->matcher)
        PM_TRY(pumice_matcher_get_allowed(desc->matcher, &adjustments->allowed, &adjustments->allowed_count, err));
    PM_TRY(pm_sampler_pick(sampler, &generation->sampling, adjustments, logits, &piece->token, err));
    if (desc->matcher)
        PM_TRY(pumice_matcher_accept(desc->matcher, piece->token, err));
    if (!desc->log_probabilities)
        return PUMICE_OK;
    double log_sum = pm_sampler_log_sum(sampler, logits);
    if (!isfinite(log_sum))
        return pm_fail(err, PUMICE_ERR_NUMERIC, "a logit is not finite");
    piece->log_probability = (float)(logits[piece->token] - log_sum);
    int32_t best[PUMICE_MAX_ALTERNATIVES];
    piece->alternative_count = (uint32_t)pm_sampler_rank(sampler, desc->alternatives, best);
    for (uint32_t i = 0; i < piece->alternative_count; i++)
        generation->alternatives[i] = (pumice_candidate){best[i], (float)(logits[best[i]] - log_sum)};
    return PUMICE_OK;
}

void pm_generation_choose(pm_generation *generation, pm_sampler *sampler, const float *logits) {
    if (generation->error.status == PUMICE_OK)
        (void)choose(generation, sampler, logits, &generation->error);
}

/* Adds the text's end if the piece is the last, and gives the piece what is ready. */
static const pumice_piece *close_piece(pm_generation *generation, bool releases_all) {
    pumice_piece *piece = &generation->piece;
    if (!generation->stopper)
        return piece;
    if (piece->stop != PUMICE_STOP_NONE && piece->stop != PUMICE_STOP_STRING &&
        pm_stopper_push(generation->stopper, pm_decoder_finish(generation->decoder)) && !piece->error)
        piece->stop = PUMICE_STOP_STRING;
    pm_span text = pm_stopper_take(generation->stopper, releases_all || piece->stop != PUMICE_STOP_NONE);
    piece->text = text.bytes;
    piece->size = text.size;
    return piece;
}

const pumice_piece *pm_generation_give_up(pm_generation *generation, const pumice_error *failure) {
    pumice_piece *piece = &generation->piece;
    if (failure) {
        generation->error = *failure;
        piece->error = &generation->error;
    }
    piece->stop = failure ? PUMICE_STOP_FAILED : PUMICE_STOP_CONTEXT_FULL;
    piece->token = PM_NO_TOKEN;
    piece->log_probability = 0;
    piece->alternative_count = 0;
    return close_piece(generation, true);
}

static pumice_stop stop_of_token(pm_generation *generation, pumice_token token) {
    if (token.kind == PUMICE_TOKEN_END && !generation->desc.ignore_end)
        return PUMICE_STOP_END;
    if (token.kind == PUMICE_TOKEN_TEXT
            ? pm_stopper_push(generation->stopper, pm_decoder_push(generation->decoder, generation->piece.token))
            : token.size > 0 && pm_stopper_lists(generation->stopper, (pm_span){token.bytes, token.size}))
        return PUMICE_STOP_STRING;
    if (generation->piece.generated == generation->desc.max_tokens)
        return PUMICE_STOP_MAX_TOKENS;
    return generation->info->length + 1 == generation->info->context ? PUMICE_STOP_CONTEXT_FULL : PUMICE_STOP_NONE;
}

const pumice_piece *pm_generation_take_piece(pm_generation *generation) {
    if (generation->error.status != PUMICE_OK)
        return pm_generation_give_up(generation, &generation->error);
    pumice_piece *piece = &generation->piece;
    pumice_token token =
        generation->tokenizer ? pm_tokenizer_token(generation->tokenizer, piece->token) : (pumice_token){0};
    piece->generated++;
    piece->stop = stop_of_token(generation, token);
    return close_piece(generation, token.kind == PUMICE_TOKEN_CONTROL || token.kind == PUMICE_TOKEN_END);
}
