/* A vocabulary as tries of bytes. Most tokens are a few plain characters. Inside a string or free text all of those are
 * allowed at once, and only the small trie of the others is walked. */
#pragma once

#include "text/grammar/automaton.h"
#include "text/tokenizer.h"

#include <pumice/grammar.h>

enum { PM_PLAIN_LENGTH = 16 }; /* the most characters of a plain token */

/* Nodes lie in preorder. */
typedef struct pm_trie_node {
    int32_t token; /* that ends here, or -1 */
    uint32_t end;  /* the node after its last descendant */
    uint32_t depth;
    uint8_t byte;
} pm_trie_node;
typedef PM_LIST(pm_trie_node) pm_trie;

struct pumice_token_index {
    const pm_tokenizer *tokenizer;
    size_t token_count, word_count, longest;
    pm_trie plain, others;
    uint32_t *plain_bits;
    PM_LIST(int32_t) ends;
};

pumice_status pm_token_index_create(const pm_tokenizer *tokenizer, pumice_token_index **index, pumice_error *err);

/* The bytes that a grammar sees for the token, which may lie in `room`. None for a token that no rule matches. */
pm_span pm_token_spelling(const pm_tokenizer *tokenizer, int32_t token, char room[PM_CONTROL_SIZE]);

static inline void pm_allow_token(uint32_t *bits, int32_t token) {
    bits[token / 32] |= 1U << token % 32;
}
