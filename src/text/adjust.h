/* Changing logits before a token is drawn: biases, penalties and forbidden tokens. */
#pragma once

#include "base/status.h"

#include <pumice/generate.h>

#include <float.h>

/* The logit of a forbidden token. Every other stays above it. */
#define PM_FORBIDDEN (-FLT_MAX)

/* Zero changes nothing. The fields mean what those of pumice_generate_desc do. */
typedef struct pm_adjustments {
    const uint32_t *allowed;
    size_t allowed_count;
    const pumice_bias *biases;
    size_t bias_count;
    float repetition_penalty, presence_penalty, frequency_penalty;
    const int32_t *end_of_tokens;
    uint32_t repetition_window, generated; /* how many tokens before that end the penalties count */
} pm_adjustments;

pumice_status pm_adjustments_check(const pm_adjustments *adjustments, size_t vocabulary, pumice_error *err);
bool pm_adjustments_are_none(const pm_adjustments *adjustments);
/* Marks each block of tokens that has one whose logit may change. */
void pm_adjustments_mark(const pm_adjustments *adjustments, size_t vocabulary, size_t block_tokens, bool *marks);
/* Changes finite logits in place, and reads no others than it may change. `seen` is all false, before and after. */
void pm_adjust(const pm_adjustments *adjustments, float *logits, bool *seen, size_t vocabulary);
