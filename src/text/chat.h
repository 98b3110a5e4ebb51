/* A conversation to text and token ids, through the model's own chat template. */
#pragma once

#include "text/marked.h"
#include "text/tokenizer.h"

/* Read-only once loaded, so threads may share it. */
typedef struct pm_chat pm_chat;

/* The tokenizer must outlive the result. A template that is absent, wrong or unsupported fails when it is used, so that
 * such a model still continues plain text. */
pumice_status pm_chat_load(const pm_checkpoint *checkpoint, const pm_tokenizer *tokenizer, pm_chat **chat,
                           pumice_error *err);
void pm_chat_destroy(pm_chat *chat);
/* The model's default template, or NULL if it has none. */
const char *pm_chat_source(const pm_chat *chat);

/* Appends the prompt, with all that came from the conversation marked. A conversation that the template refuses is
 * PUMICE_ERR_ARGUMENT. */
pumice_status pm_chat_render(const pm_chat *chat, const pumice_chat_desc *desc, pm_marked_buffer *prompt,
                             pumice_error *err);
/* Appends the prompt's ids, with a start token only where the template writes one. */
pumice_status pm_chat_encode(const pm_chat *chat, const pumice_chat_desc *desc, pm_token_list *tokens,
                             pumice_error *err);
