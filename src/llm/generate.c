/* The loop that turns logits into tokens and text. */
#include "llm/session.h"
#include "llm/tokenizer.h"
#include "text/decoder.h"
#include "text/sampler.h"

typedef struct generation {
    pumice_session *session;
    const pm_tokenizer *vocabulary;
    pumice_generate_desc desc;
    pm_sampler *sampler;
    pm_decoder *decoder;
} generation;

static bool deliver(const generation *run, int32_t token, pm_span text) {
    return !run->desc.receive || run->desc.receive(run->desc.user, token, text.bytes, text.size);
}

static pumice_status next_token(const generation *run, int32_t *token, pumice_error *err) {
    pumice_logits logits;
    PM_TRY(pumice_session_feed(run->session, NULL, 0, &logits, err));
    PM_TRY(pm_sampler_pick(run->sampler, logits.values, token, err));
    pm_session_append(run->session, *token);
    return PUMICE_OK;
}

static pumice_status generate_tokens(const generation *run, pumice_stop *stop, pumice_error *err) {
    const pumice_session_info *info = pumice_session_get_info(run->session);
    for (uint32_t made = 0; run->desc.max_tokens == 0 || made < run->desc.max_tokens; made++) {
        if (info->length == info->context) {
            *stop = PUMICE_STOP_CONTEXT_FULL;
            return PUMICE_OK;
        }
        int32_t token = 0;
        PM_TRY(next_token(run, &token, err));
        bool ends = pm_tokenizer_is_end(run->vocabulary, token);
        if (ends || !deliver(run, token, pm_decoder_push(run->decoder, token))) {
            *stop = ends ? PUMICE_STOP_END : PUMICE_STOP_CALLER;
            return PUMICE_OK;
        }
    }
    *stop = PUMICE_STOP_MAX_TOKENS;
    return PUMICE_OK;
}

static pumice_status generate_text(generation *run, pumice_stop *stop, pumice_error *err) {
    const pumice_generate_desc *desc = &run->desc;
    PM_TRY(pm_sampler_create(pm_session_vocabulary(run->session), &run->sampler, err));
    PM_TRY(pm_sampler_configure(run->sampler, &(pm_sampling){desc->temperature, desc->top_k, desc->top_p, desc->seed},
                                err));
    PM_TRY(pm_decoder_create(run->vocabulary, &run->decoder, err));
    pm_decoder_begin(run->decoder, desc->starts_text ? PM_TEXT_STARTS : PM_TEXT_CONTINUES);
    PM_TRY(generate_tokens(run, stop, err));
    pm_span rest = pm_decoder_finish(run->decoder);
    if (rest.size > 0 && *stop != PUMICE_STOP_CALLER)
        deliver(run, PM_NO_TOKEN, rest);
    return PUMICE_OK;
}

pumice_status pumice_session_generate(pumice_session *session, const pumice_tokenizer *tokenizer,
                                      const pumice_generate_desc *desc, pumice_stop *stop, pumice_error *err) {
    generation run = {session, tokenizer->vocabulary};
    PM_TRY(PM_DESC_READ(pumice_generate_desc, &run.desc, desc, err));
    pumice_stop unwanted;
    pumice_status status = generate_text(&run, stop ? stop : &unwanted, err);
    pm_decoder_destroy(run.decoder);
    pm_sampler_destroy(run.sampler);
    return status;
}
