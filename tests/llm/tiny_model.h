/* Tiny Llama models with a tokenizer, written as GGUF files for the tests of sessions. */
#pragma once

#include <pumice/batch.h>

enum {
    TINY_START = 1,
    TINY_END = 2,
    TINY_FIRST_BYTE = 3,
    TINY_END_OF_TURN = 259,
    TINY_HELLO = 260, /* " Hello" */
    TINY_WORLD = 261, /* " world" */
    TINY_HUGE = 262,  /* gives values beyond f16's range, and in a scripted model one infinite logit */
    TINY_NAN = 263,   /* has an embedding of NaN */
    TINY_VOCABULARY = 264,
    TINY_CONTEXT = 256
};

typedef struct tiny_model {
    char path[64];
    pumice_tokenizer *tokenizer;
    pumice_model *model;
} tiny_model;

/* The device that $PUMICE_TEST_DEVICE names, which may be "cpu". Skips the tests if it is absent. */
pumice_device *tiny_device(void);
/* How many notices so far held this text. */
int tiny_notices(const char *text);

/* With a script, the model follows each of its tokens, which must differ, with the next. Without, it is random. */
tiny_model tiny_model_open(const int32_t *script, size_t script_length);
void tiny_model_close(tiny_model *tiny);

/* Tokens that stand for bytes. */
void tiny_random_tokens(int32_t *tokens, size_t count);
double tiny_log_probability(const float *logits, int32_t token);
