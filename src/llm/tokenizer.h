/* What a public tokenizer holds. */
#pragma once

#include "text/chat.h"

#include <pumice/llm.h>

struct pumice_tokenizer {
    pm_checkpoint *checkpoint;
    pm_tokenizer *vocabulary;
    pm_chat *chat; /* NULL if the model has no template */
};
