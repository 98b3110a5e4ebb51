/* Generating text. The caller pulls each piece:
 *
 *     pumice_session_assign(session, prompt.ids, prompt.count, &error);
 *     pumice_session_start(session, tokenizer, PUMICE_DESC(pumice_generate_desc, .max_tokens = 100), &error);
 *     const pumice_piece *piece;
 *     do {
 *         if (pumice_session_next(session, &piece, &error) != PUMICE_OK)
 *             break;
 *         fputs(piece->text, stdout);
 *     } while (!piece->stop); */
#ifndef PUMICE_GENERATE_H
#define PUMICE_GENERATE_H

#include <pumice/grammar.h>
#include <pumice/llm.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PUMICE_MAX_ALTERNATIVES = 64, PUMICE_MAX_STOP_STRINGS = 64, PUMICE_MAX_STOP_SIZE = 1024 };

typedef struct pumice_bias {
    int32_t token;
    float bias; /* added to the logit; -INFINITY forbids the token */
} pumice_bias;

/* The logits pass through these settings in the order of the fields. Arrays and strings are copied. */
typedef struct pumice_generate_desc {
    size_t struct_size;
    pumice_matcher *matcher; /* allows only the tokens that keep to its rule, and is told each one; it is borrowed */
    const pumice_bias *biases;
    size_t bias_count;
    float
        repetition_penalty; /* divides the positive logits of tokens that the session holds, multiplies negative ones */
    uint32_t repetition_window; /* only of its last so many tokens; default: all */
    float presence_penalty;     /* taken once from the logit of each token generated so far */
    float frequency_penalty;    /* taken for each time that it was generated */
    float temperature;          /* default: always the likeliest token */
    uint32_t top_k;             /* choose among this many of the likeliest tokens; default: all */
    float top_p;                /* among the fewest tokens whose probabilities reach this; default: all */
    float min_p;                /* among those with at least this share of the likeliest one's probability */
    uint64_t seed;

    uint32_t max_tokens;             /* default: no limit */
    const char *const *stop_strings; /* the text ends before the first of these that it completes */
    size_t stop_count;
    bool ignore_end;        /* go on past the model's end tokens */
    bool starts_text;       /* drop the space that some tokenizers put before a text, as for a chat answer */
    bool log_probabilities; /* of the model's own distribution, before all the settings above */
    uint32_t alternatives;  /* with those, this many of the likeliest tokens */
    void *user;             /* comes with each piece */
} pumice_generate_desc;

/* Sets the sampling fields that the model's files recommend a value for, and leaves the others as they are. */
PUMICE_API pumice_status pumice_model_get_sampling(const pumice_model *model, pumice_generate_desc *desc,
                                                   pumice_error *err);

typedef enum pumice_stop {
    PUMICE_STOP_NONE, /* more pieces follow */
    PUMICE_STOP_END,  /* the token is one of the model's end tokens */
    PUMICE_STOP_STRING,
    PUMICE_STOP_MAX_TOKENS,
    PUMICE_STOP_CONTEXT_FULL,
    PUMICE_STOP_FAILED /* only in a batch's step, where the other sessions go on */
} pumice_stop;

typedef struct pumice_candidate {
    int32_t token;
    float log_probability;
} pumice_candidate;

/* Owned by the library, which may add fields at the end. It lasts until its session next changes. */
typedef struct pumice_piece {
    pumice_session *session;
    void *user;
    int32_t token; /* now the session's last; -1 in a last piece that has none */
    /* Valid UTF-8 that ends in a NUL, and may be empty. Half a character, or what may become a stop string, waits for a
     * later piece. A control token has no text of its own, and releases all that waited. */
    const char *text;
    size_t size;
    pumice_stop stop;
    uint32_t generated; /* tokens so far, with this one */
    float log_probability;
    const pumice_candidate *alternatives; /* the likeliest first */
    uint32_t alternative_count;
    const pumice_error *error; /* with PUMICE_STOP_FAILED */
} pumice_piece;

/* Checks the settings, and prepares to continue the session's tokens. Generating lasts until a piece has a `stop`, or
 * the session is fed, assigned, rewound, started again or destroyed. Without a tokenizer there is no text and no end
 * token. */
PUMICE_API pumice_status pumice_session_start(pumice_session *session, const pumice_tokenizer *tokenizer,
                                              const pumice_generate_desc *desc, pumice_error *err);
/* Reads what the session has not yet read, and appends one token. Allocates nothing. */
PUMICE_API pumice_status pumice_session_next(pumice_session *session, const pumice_piece **piece, pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
