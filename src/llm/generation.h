/* One sequence's generating: from a row of logits to a piece of text. It knows nothing of devices or other sequences.
 */
#pragma once

#include "text/sampler.h"

#include <pumice/generate.h>

/* Only its creation allocates. */
typedef struct pm_generation pm_generation;

/* `info` is the session's, and stays in use. */
pumice_status pm_generation_create(pumice_session *session, const pumice_session_info *info, uint32_t vocabulary,
                                   const pumice_tokenizer *tokenizer, const pumice_generate_desc *desc,
                                   pm_generation **generation, pumice_error *err);
void pm_generation_destroy(pm_generation *generation);

/* A token takes these two calls, of which the first may run on any thread. A failure comes out as the piece. */
void pm_generation_choose(pm_generation *generation, pm_sampler *sampler, const float *logits);
/* The caller then appends the piece's token, if it has one. */
const pumice_piece *pm_generation_take_piece(pm_generation *generation);

/* The last piece, without a token: for a failure or, where that is NULL, for a context that is already full. */
const pumice_piece *pm_generation_give_up(pm_generation *generation, const pumice_error *failure);
