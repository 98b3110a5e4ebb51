/* Token ids to a stream of text. Each chunk is valid UTF-8, and the chunks join to the text of the whole sequence. */
#pragma once

#include "text/tokenizer.h"

/* Holds back an unfinished character between tokens. Only its creation allocates. */
typedef struct pm_decoder pm_decoder;

/* The tokenizer must outlive the decoder, which starts as after pm_decoder_begin(decoder, PM_TEXT_STARTS). */
pumice_status pm_decoder_create(const pm_tokenizer *tokenizer, pm_decoder **decoder, pumice_error *err);
void pm_decoder_destroy(pm_decoder *decoder);
/* The size of the longest chunk, with its NUL. */
size_t pm_decoder_most_bytes(const pm_tokenizer *tokenizer);

typedef enum pm_text_position {
    PM_TEXT_STARTS,   /* a whole text or a chat answer: the space that SentencePiece puts before a text is dropped */
    PM_TEXT_CONTINUES /* what follows a prompt that is not empty: a leading space is part of the text */
} pm_text_position;
void pm_decoder_begin(pm_decoder *decoder, pm_text_position position);

/* The text that the token completes, which may be empty. Control tokens and ids outside the vocabulary give no text,
 * and bytes that are not UTF-8 give U+FFFD. The span ends in a NUL and lasts until the decoder's next call. */
pm_span pm_decoder_push(pm_decoder *decoder, int32_t token);
/* The same, but a control token gives its name. */
pm_span pm_decoder_spell(pm_decoder *decoder, int32_t token);
/* Ends the text: U+FFFD if a character was left unfinished, otherwise nothing. */
pm_span pm_decoder_finish(pm_decoder *decoder);
