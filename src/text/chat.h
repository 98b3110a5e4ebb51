/* A conversation to token ids, through the model's own chat template. */
#pragma once

#include "text/tokenizer.h"

/* Read-only once loaded, so threads may share it. */
typedef struct pm_chat pm_chat;

/* Gives NULL if the model has no template, or `tokenizer` is NULL. The tokenizer must outlive the result. A template
 * that is wrong or unsupported fails when it is used, so that such a model still continues plain text. */
pumice_status pm_chat_load(const pm_checkpoint *checkpoint, const pm_tokenizer *tokenizer, pm_chat **chat,
                           pumice_error *err);
void pm_chat_destroy(pm_chat *chat);

typedef struct pm_chat_message {
    pm_span role, content;
} pm_chat_message;

typedef struct pm_conversation {
    const pm_chat_message *messages;
    size_t count;
    bool open_answer; /* end with the start of the assistant's turn (the template's add_generation_prompt) */
} pm_conversation;

/* Appends the conversation's ids to `tokens`, with a start token only where the template writes one. A control token
 * that a message spells out stays text. A conversation that the template refuses is PUMICE_ERR_ARGUMENT. */
pumice_status pm_chat_encode(const pm_chat *chat, const pm_conversation *conversation, pm_token_list *tokens,
                             pumice_error *err);
