/* A model's tokenizer and chat template: text and conversations to tokens, and tokens back to text. */
#ifndef PUMICE_TEXT_H
#define PUMICE_TEXT_H

#include <pumice/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model's vocabulary and chat template. It needs no device, and threads may share it. */
typedef struct pumice_tokenizer pumice_tokenizer;

/* Owned by the library, which may add fields at the end. */
typedef struct pumice_tokenizer_info {
    uint32_t tokens;           /* one more than the highest id; a model may have more logits than this */
    const char *chat_template; /* the Jinja source, or NULL if the model has none */
} pumice_tokenizer_info;

/* `path` is a model's file or folder. A model that has no tokenizer is PUMICE_ERR_UNSUPPORTED. */
PUMICE_API pumice_status pumice_tokenizer_open(const char *path, pumice_tokenizer **tokenizer, pumice_error *err);
PUMICE_API void pumice_tokenizer_close(pumice_tokenizer *tokenizer);
PUMICE_API const pumice_tokenizer_info *pumice_tokenizer_get_info(const pumice_tokenizer *tokenizer);

typedef enum pumice_token_kind {
    PUMICE_TOKEN_UNUSED,  /* padding, or an id outside the vocabulary; it has no bytes */
    PUMICE_TOKEN_TEXT,    /* its bytes are what it adds to a text, which may be part of a character */
    PUMICE_TOKEN_CONTROL, /* it adds nothing to a text; its bytes are its name, such as [TOOL_CALLS] */
    PUMICE_TOKEN_END      /* a control token that ends an answer; a model may have several */
} pumice_token_kind;

/* `bytes` lasts as long as the tokenizer, and does not end in a NUL. */
typedef struct pumice_token {
    pumice_token_kind kind;
    const char *bytes;
    size_t size;
} pumice_token;

PUMICE_API pumice_token pumice_tokenizer_get_token(const pumice_tokenizer *tokenizer, int32_t id);
/* The id of the control token or other added token with this name, such as "<|eot_id|>" or "<think>", or else -1. */
PUMICE_API int32_t pumice_tokenizer_find_token(const pumice_tokenizer *tokenizer, const char *name);

/* Where Pumice fills one in, the caller frees `ids` with pumice_free. */
typedef struct pumice_tokens {
    int32_t *ids;
    size_t count;
} pumice_tokens;

/* The caller frees `bytes` with pumice_free. A NUL follows them. */
typedef struct pumice_text {
    char *bytes;
    size_t size;
} pumice_text;

typedef struct pumice_tokenize_desc {
    size_t struct_size;
    bool no_start_token; /* for text that continues what a session holds */
    bool control_tokens; /* control tokens that the text spells out become those tokens, instead of staying text */
} pumice_tokenize_desc;

PUMICE_API pumice_status pumice_tokenize(const pumice_tokenizer *tokenizer, const char *text, size_t size,
                                         const pumice_tokenize_desc *desc, pumice_tokens *tokens, pumice_error *err);

typedef struct pumice_detokenize_desc {
    size_t struct_size;
    bool continues_text; /* keep the space that some tokenizers put before a text */
    bool control_tokens; /* spell control tokens out, instead of dropping them */
} pumice_detokenize_desc;

/* Gives valid UTF-8: bytes that form no character become U+FFFD. A negative id is PUMICE_ERR_ARGUMENT. */
PUMICE_API pumice_status pumice_detokenize(const pumice_tokenizer *tokenizer, const int32_t *ids, size_t count,
                                           const pumice_detokenize_desc *desc, pumice_text *text, pumice_error *err);

typedef struct pumice_message {
    const char *role; /* "system", "user" or "assistant" */
    const char *content;
} pumice_message;

/* A conversation. Its messages, tools and variables stay text: no control token is read from them. */
typedef struct pumice_chat_desc {
    size_t struct_size;
    const pumice_message *messages;
    size_t message_count;
    /* Further messages, as a JSON array in the form that OpenAI's clients or transformers use: each has "role" and
     * "content" (a string, null, or text parts), and may have "reasoning_content", "tool_calls" (with "arguments" as an
     * object or as JSON in a string), "tool_call_id" and "name". */
    const char *messages_json;
    const char *tools_json;     /* an array of {"type": "function", "function": {"name": ..., "parameters": ...}} */
    const char *variables_json; /* an object of further variables for the template, such as "enable_thinking" */
    const char *chat_template;  /* Jinja source; default: the model's own */
    bool no_answer_start;       /* end with the last message, instead of opening the assistant's turn */
} pumice_chat_desc;

/* Lays the conversation out by the chat template. One that is malformed, or that the template refuses or has no place
 * for, is PUMICE_ERR_ARGUMENT. With no template at all the status is PUMICE_ERR_UNSUPPORTED. */
PUMICE_API pumice_status pumice_tokenize_chat(const pumice_tokenizer *tokenizer, const pumice_chat_desc *desc,
                                              pumice_tokens *tokens, pumice_error *err);
/* The same as text, for reading. Tokenizing this text would lose the difference between a user's text and the rest. */
PUMICE_API pumice_status pumice_render_chat(const pumice_tokenizer *tokenizer, const pumice_chat_desc *desc,
                                            pumice_text *text, pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
