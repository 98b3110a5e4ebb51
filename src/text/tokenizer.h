/* A model's tokenizer: text to token ids, and what each id stands for. */
#pragma once

#include "base/memory.h"
#include "checkpoint/checkpoint.h"

#include <pumice/text.h>

/* Read-only once loaded, so threads may share it. */
typedef struct pm_tokenizer pm_tokenizer;

typedef PM_LIST(int32_t) pm_token_list;
#define PM_NO_TOKEN (-1)

/* Gives NULL if the model has no tokenizer. The checkpoint must outlive the result. */
pumice_status pm_tokenizer_load(const pm_checkpoint *checkpoint, pm_tokenizer **tokenizer, pumice_error *err);
void pm_tokenizer_destroy(pm_tokenizer *tokenizer);

/* One more than the highest id. A model may have more rows than this. */
size_t pm_tokenizer_size(const pm_tokenizer *tokenizer);
/* Whether the id ends a generation. A model may have several such ids. */
bool pm_tokenizer_is_end(const pm_tokenizer *tokenizer, int32_t token);
pumice_token pm_tokenizer_token(const pm_tokenizer *tokenizer, int32_t id);
/* The control token or other added token that is spelled so, or PM_NO_TOKEN. */
int32_t pm_tokenizer_find_added(const pm_tokenizer *tokenizer, pm_span text);

typedef struct pm_encode_options {
    bool add_start;     /* add what the tokenizer puts around a text, usually a start token; it is never doubled */
    bool stays_open;    /* with add_start, add nothing after the text */
    bool parse_control; /* control tokens that the text spells out become those tokens, instead of staying text */
} pm_encode_options;

/* Appends the ids of `text`, which may hold any bytes, to `tokens`. */
pumice_status pm_tokenizer_encode(const pm_tokenizer *tokenizer, pm_span text, pm_encode_options options,
                                  pm_token_list *tokens, pumice_error *err);
