/* What a tokenizer is made of. The loaders fill it in; the encoder, the decoder and chat read it. */
#pragma once

#include "text/added.h"
#include "text/step.h"
#include "text/vocabulary.h"

/* Tokens that templates know by name. */
typedef enum pm_token_role { PM_TOKEN_BOS, PM_TOKEN_EOS, PM_TOKEN_UNK, PM_TOKEN_PAD, PM_TOKEN_ROLES } pm_token_role;
/* "bos_token" and so on. */
const char *pm_token_role_name(pm_token_role role);

/* Text passes through these in order: raw added tokens, the normaliser, normalised added tokens, the pre-tokenizer and
 * the vocabulary. */
struct pm_tokenizer {
    pm_added_set raw_added, normalized_added;
    pm_steps normalizer, pre_tokenizer;
    pm_vocabulary vocabulary;
    pm_token_list before, after; /* what add_start puts around a text */
    int32_t roles[PM_TOKEN_ROLES];
    PM_LIST(pm_added_token) added; /* as the loader lists them; the vocabulary has their final kind */
    pm_map added_ids;              /* by their text; the first to be listed counts */
    bool adds_space;               /* before a text, as SentencePiece does */
    size_t longest_token;          /* in bytes */
    pm_arena strings;
};

/* Each fills in a zeroed tokenizer, and leaves the vocabulary empty if the model has none. */
pumice_status pm_tokenizer_read_gguf(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err);
pumice_status pm_tokenizer_read_folder(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err);
/* The same for tokenizer.json alone. */
pumice_status pm_tokenizer_read_json(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err);

/* Gives each piece its bytes, once the steps and the kinds of the pieces are final. */
pumice_status pm_tokenizer_spell(pm_tokenizer *tokenizer, pumice_error *err);

/* Whether a token so spelled marks a turn, and is a control token whatever its file says. */
bool pm_spells_a_marker(pm_span text);
/* Lists an added token, or changes the one with that id. Its text is borrowed. */
pumice_status pm_tokenizer_add_token(pm_tokenizer *tokenizer, pm_added_token token, pumice_error *err);
/* The same from its JSON form, with "content" and flags. */
pumice_status pm_tokenizer_add_json_token(pm_tokenizer *tokenizer, int32_t id, const json_t *token, pumice_error *err);
/* The token id that a JSON number holds, or PM_NO_TOKEN if it is anything else. */
int32_t pm_json_token(const json_t *number);
/* A JSON string, or no bytes if it is anything else. */
pm_span pm_json_span(const json_t *string);

/* As pm_tokenizer_encode, but marked bytes are never part of a control token. */
pumice_status pm_tokenizer_encode_marked(const pm_tokenizer *tokenizer, pm_marked text, pm_encode_options options,
                                         pm_token_list *tokens, pumice_error *err);
