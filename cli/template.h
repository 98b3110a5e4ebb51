/* Trying a chat template before the weights are loaded. */
#pragma once

#include "report.h"

#include <pumice/text.h>

/* Fails if the template is broken or leaves out the user's message, or the system message where the conversation starts
 * with one, as Phi-3's first template does. */
pumice_status cli_check_template(const pumice_tokenizer *tokenizer, const pumice_chat_desc *chat, pumice_error *err);
/* The variables of --thinking, which are the only ones that the check expects. */
const char *cli_thinking_variables(bool thinks);
