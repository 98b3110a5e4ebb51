/* How a model writes its reasoning and its tool calls, as its chat template shows. */
#pragma once

#include "report.h"

#include <pumice/text.h>

/* Calls are written as `start`, then for each `head` NAME `neck` ARGUMENTS `tail` with `between` between them, then
 * `end`. The parser and the grammar both read these. A | parts off what may be a token of its own, and a part that is
 * one space may be left out. */
typedef struct serve_call_form {
    const char *opener; /* what no other text holds; NULL where calls have no marker, and can only start the answer */
    const char *start, *head, *neck, *tail, *between, *end;
    bool needs_short_ids; /* the template takes only ids of SERVE_ID_LENGTH characters */
} serve_call_form;
enum { SERVE_ID_LENGTH = 9 };

typedef struct serve_reasoning_form {
    const char *start, *end;
} serve_reasoning_form;

/* Each is NULL where the template shows none that is known. */
typedef struct serve_dialect {
    const serve_call_form *calls;
    const serve_reasoning_form *reasoning;
} serve_dialect;

/* `chat_template` is NULL for the model's own. */
pumice_status serve_find_dialect(const pumice_tokenizer *tokenizer, const char *chat_template, serve_dialect *dialect,
                                 pumice_error *err);
/* Whether the control token is one of the dialect's markers. */
bool serve_is_marker(serve_dialect dialect, pumice_token token);

typedef enum serve_reasoning { SERVE_NO_REASONING, SERVE_MAY_REASON, SERVE_IS_REASONING } serve_reasoning;
/* Where an answer starts, told from the text at the end of its prompt. */
serve_reasoning serve_reasoning_after(const serve_reasoning_form *form, const char *text, size_t size);

typedef enum serve_match { SERVE_DIFFERS, SERVE_MAY_MATCH, SERVE_MATCHES } serve_match;
/* Compares the text from `*at` with parts of a form, heeding no white space, and moves past what matches. The parts end
 * in NULL. */
serve_match serve_match_parts(const char *const *parts, const char **at, const char *end);
bool serve_is_space(char letter);
