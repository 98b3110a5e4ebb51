/* Output that can only be valid. A matcher follows one text as it is generated, and says which tokens may come next:
 *
 *     pumice_token_index_create(tokenizer, &index, &error);
 *     pumice_matcher_create(index, &(pumice_rule){PUMICE_RULE_JSON, schema}, &matcher, &error);
 *     pumice_session_start(session, tokenizer, PUMICE_DESC(pumice_generate_desc, .matcher = matcher), &error); */
#ifndef PUMICE_GRAMMAR_H
#define PUMICE_GRAMMAR_H

#include <pumice/text.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A vocabulary, sorted for matching. Threads may share it. It must outlive its matchers, and the tokenizer it. */
typedef struct pumice_token_index pumice_token_index;

PUMICE_API pumice_status pumice_token_index_create(const pumice_tokenizer *tokenizer, pumice_token_index **index,
                                                   pumice_error *err);
PUMICE_API void pumice_token_index_destroy(pumice_token_index *index);

typedef enum pumice_rule_kind {
    PUMICE_RULE_JSON,     /* a value that fits the JSON Schema in `text`, after optional white space */
    PUMICE_RULE_TEXT,     /* exactly `text`, or the control token of that name if there is one */
    PUMICE_RULE_ANY_TEXT, /* any text that does not hold `text`, which may be NULL, and has up to 64 bytes */
    PUMICE_RULE_SEQUENCE, /* all of `parts`, in order */
    PUMICE_RULE_CHOICE,   /* one of `parts` */
    PUMICE_RULE_OPTIONAL, /* all of `parts`, or nothing */
    PUMICE_RULE_REPEAT    /* all of `parts`, once or more, with `text` between the turns if it is not NULL */
} pumice_rule_kind;

typedef struct pumice_rule {
    pumice_rule_kind kind;
    const char *text;
    const struct pumice_rule *parts;
    size_t part_count;
} pumice_rule;

/* A rule, and how far one text has come in it. One thread uses it at a time. */
typedef struct pumice_matcher pumice_matcher;

/* Keeps nothing of `rule`. A schema with a keyword that cannot be honoured is PUMICE_ERR_UNSUPPORTED, with a message
 * that names the keyword. A malformed one, or one that no value fits, is PUMICE_ERR_ARGUMENT. */
PUMICE_API pumice_status pumice_matcher_create(const pumice_token_index *index, const pumice_rule *rule,
                                               pumice_matcher **matcher, pumice_error *err);
PUMICE_API void pumice_matcher_destroy(pumice_matcher *matcher);

/* Bit `t % 32` of `(*bits)[t / 32]` allows the token t, and those from `*token_count` on are forbidden. End tokens are
 * allowed when the text is complete. The bits last until the matcher's next call. */
PUMICE_API pumice_status pumice_matcher_get_allowed(pumice_matcher *matcher, const uint32_t **bits, size_t *token_count,
                                                    pumice_error *err);
/* A token that is not allowed is PUMICE_ERR_ARGUMENT. That, and an end token, leave the matcher as it was. */
PUMICE_API pumice_status pumice_matcher_accept(pumice_matcher *matcher, int32_t token, pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
