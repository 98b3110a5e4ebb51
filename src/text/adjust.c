/* Biases, penalties and forbidden tokens. */
#include "text/adjust.h"

#include <math.h>
#include <string.h>

static bool penalizes_repetition(const pm_adjustments *adjustments) {
    return adjustments->repetition_penalty != 0 && adjustments->repetition_penalty != 1;
}

static bool penalizes_generated(const pm_adjustments *adjustments) {
    return adjustments->presence_penalty != 0 || adjustments->frequency_penalty != 0;
}

bool pm_adjustments_are_none(const pm_adjustments *adjustments) {
    return !adjustments->allowed && adjustments->bias_count == 0 && !penalizes_repetition(adjustments) &&
           !penalizes_generated(adjustments);
}

pumice_status pm_adjustments_check(const pm_adjustments *adjustments, size_t vocabulary, pumice_error *err) {
    if (!isfinite(adjustments->repetition_penalty) || adjustments->repetition_penalty < 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the repetition penalty is %g, but must be finite and 0 or more",
                       adjustments->repetition_penalty);
    if (!isfinite(adjustments->presence_penalty) || !isfinite(adjustments->frequency_penalty))
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "the presence and frequency penalties are %g and %g, but must be finite",
                       adjustments->presence_penalty, adjustments->frequency_penalty);
    for (size_t i = 0; i < adjustments->bias_count; i++) {
        pumice_bias given = adjustments->biases[i];
        if ((size_t)given.token >= vocabulary)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "the biased token %d is outside the model's vocabulary of %zu",
                           given.token, vocabulary);
        if (isnan(given.bias) || given.bias == INFINITY)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "the bias of token %d is %g", given.token, given.bias);
    }
    return PUMICE_OK;
}

void pm_adjustments_mark(const pm_adjustments *adjustments, size_t vocabulary, size_t block_tokens, bool *marks) {
    memset(marks, adjustments->allowed != NULL, PM_DIVIDE_UP(vocabulary, block_tokens) * sizeof *marks);
    for (size_t i = 0; i < adjustments->bias_count; i++)
        marks[(size_t)adjustments->biases[i].token / block_tokens] = true;
    uint32_t counted = PM_MAX(penalizes_repetition(adjustments) ? adjustments->repetition_window : 0,
                              penalizes_generated(adjustments) ? adjustments->generated : 0);
    for (; counted > 0; counted--)
        marks[(size_t) * (adjustments->end_of_tokens - counted) / block_tokens] = true;
}

/* No setting makes a logit infinite, forbids a token by accident, or allows one that is forbidden. */
static void change(float *logit, double value) {
    if (*logit != PM_FORBIDDEN)
        *logit = (float)PM_MAX(PM_MIN(value, FLT_MAX), PM_FORBIDDEN / 2);
}

static void forget(const int32_t *first, const int32_t *end, bool *seen) {
    for (const int32_t *token = first; token < end; token++)
        seen[*token] = false;
}

static void penalize_repetition(const pm_adjustments *adjustments, float *logits, bool *seen) {
    const int32_t *end = adjustments->end_of_tokens, *first = end - adjustments->repetition_window;
    double penalty = adjustments->repetition_penalty;
    for (const int32_t *token = first; token < end; token++) {
        float *logit = &logits[*token];
        if (!seen[*token])
            change(logit, *logit > 0 ? *logit / penalty : *logit * penalty);
        seen[*token] = true;
    }
    forget(first, end, seen);
}

static void penalize_generated(const pm_adjustments *adjustments, float *logits, bool *seen) {
    const int32_t *end = adjustments->end_of_tokens, *first = end - adjustments->generated;
    for (const int32_t *token = first; token < end; token++) {
        double presence = seen[*token] ? 0 : adjustments->presence_penalty;
        change(&logits[*token], logits[*token] - presence - adjustments->frequency_penalty);
        seen[*token] = true;
    }
    forget(first, end, seen);
}

static void forbid(const uint32_t *allowed, size_t allowed_count, float *logits, size_t vocabulary) {
    /* A table, because vector units of the baseline cannot shift each lane by its own count. */
#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)
    static const uint32_t BITS[32] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                      FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
    size_t known = PM_MIN(allowed_count, vocabulary), token = 0;
    for (; token + 32 <= known; token += 32)
        for (size_t bit = 0, word = token / 32; bit < 32; bit++)
            logits[token + bit] = allowed[word] & BITS[bit] ? logits[token + bit] : PM_FORBIDDEN;
    for (; token < vocabulary; token++)
        if (token >= known || !(allowed[token / 32] & BITS[token % 32]))
            logits[token] = PM_FORBIDDEN;
}

void pm_adjust(const pm_adjustments *adjustments, float *logits, bool *seen, size_t vocabulary) {
    if (adjustments->allowed)
        forbid(adjustments->allowed, adjustments->allowed_count, logits, vocabulary);
    for (size_t i = 0; i < adjustments->bias_count; i++) {
        pumice_bias given = adjustments->biases[i];
        if (given.bias == -INFINITY)
            logits[given.token] = PM_FORBIDDEN;
        else
            change(&logits[given.token], (double)logits[given.token] + given.bias);
    }
    if (penalizes_repetition(adjustments))
        penalize_repetition(adjustments, logits, seen);
    if (penalizes_generated(adjustments))
        penalize_generated(adjustments, logits, seen);
}
