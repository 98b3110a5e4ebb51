/* What all requests share. It does not change while the server runs. */
#pragma once

#include "dialect.h"
#include "engine.h"

#include <time.h>

typedef struct serve_service {
    json_t *name;
    time_t started;
    const pumice_tokenizer *tokenizer;
    const char *chat_template; /* NULL for the model's own */
    serve_dialect dialect;
    pumice_token_index *index;
    pumice_generate_desc defaults;
    uint32_t vocabulary, context;
    size_t capacity; /* answers that may run or wait */
    serve_engine *engine;
} serve_service;
