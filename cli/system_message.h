/* The --system option against the chat template. */
#pragma once

#include "report.h"

#include <pumice/text.h>

/* Fails if the conversation starts with a system message that its template leaves out, as Phi-3's first one does. */
pumice_status cli_check_system_message(const pumice_tokenizer *tokenizer, const pumice_chat_desc *chat,
                                       pumice_error *err);
