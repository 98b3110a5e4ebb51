/* What a public tokenizer holds. */
#pragma once

#include "text/chat.h"

struct pumice_tokenizer {
    pm_checkpoint *checkpoint;
    pm_tokenizer *vocabulary;
    pm_chat *chat;
    pumice_tokenizer_info info;
};
