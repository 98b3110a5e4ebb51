/* A tokenizer's pieces, and byte-pair merging over them. */
#pragma once

#include "base/map.h"
#include "text/tokenizer.h"

#define PM_MAX_VOCABULARY (1 << 22)
#define PM_MAX_TOKEN_BYTES (1 << 14)

typedef enum pm_piece_kind {
    PM_PIECE_UNUSED,  /* a gap in the ids, or padding */
    PM_PIECE_NORMAL,  /* spelled as the steps leave text */
    PM_PIECE_BYTE,    /* one byte of a character that has no piece, spelled like <0x0A>; set as normal */
    PM_PIECE_ADDED,   /* spelled as it stands in the input */
    PM_PIECE_CONTROL, /* the same, but it is no part of any text, and merging never makes it */
} pm_piece_kind;

typedef struct pm_piece {
    pm_span text;  /* as the vocabulary spells it */
    pm_span bytes; /* what it stands for */
    pm_piece_kind kind;
    bool ends_generation;
} pm_piece;

/* One way to make a piece from two. A merge's place in the list is its rank. */
typedef struct pm_merge {
    uint32_t left_size;
    uint32_t other; /* the rank of another merge that makes the same piece, or PM_NO_RANK */
} pm_merge;
#define PM_NO_RANK UINT32_MAX

/* Zero is empty. Merges are found by the text that they make, so that loading one costs a single look-up. */
typedef struct pm_vocabulary {
    PM_LIST(pm_piece) pieces;
    pm_map ids;
    /* For each piece that merging may make: the rank of its last listed merge, or in a scored vocabulary, where any
     * two parts will do, the rank of its score. Lower ranks merge first. */
    PM_LIST(uint32_t) ranks;
    PM_LIST(pm_merge) merges;
    size_t last_merged; /* the piece that the latest merge makes */
    bool scored;
    bool whole_words_first; /* a word that is a piece is not merged at all */

    /* A character without a piece becomes its bytes, or else `unknown`, or else nothing. */
    bool byte_fallback, fuses_unknown;
    int32_t unknown;

    /* Filled by pm_vocabulary_finish. */
    int32_t byte_ids[256];
    int32_t character_ids[324]; /* by code, as far as the byte-level alphabet goes */
    bool splits_at_metaspace;   /* a text merges as its words do, each on its own */
    bool joins_space[256];      /* some piece reaches from a word that ends in this byte into the space after it */
} pm_vocabulary;

/* Gives the id its text, which is borrowed. Only a piece once set as normal takes part in merging. */
pumice_status pm_vocabulary_set(pm_vocabulary *vocabulary, size_t id, pm_span text, pm_piece_kind kind,
                                pumice_error *err);
void pm_vocabulary_score(pm_vocabulary *vocabulary, size_t id, float score);
/* Adds the next merge, after all the pieces. The second form takes both parts with a space between them. */
pumice_status pm_vocabulary_add_merge(pm_vocabulary *vocabulary, pm_span left, pm_span right, pumice_error *err);
pumice_status pm_vocabulary_add_merge_line(pm_vocabulary *vocabulary, pm_span line, pumice_error *err);
void pm_vocabulary_finish(pm_vocabulary *vocabulary);
void pm_vocabulary_free(pm_vocabulary *vocabulary);

/* The id of a piece that was once set as normal, or PM_NO_TOKEN. */
int32_t pm_vocabulary_find(const pm_vocabulary *vocabulary, pm_span text);
/* The same, but never a control token. */
int32_t pm_vocabulary_find_text(const pm_vocabulary *vocabulary, pm_span text);

/* The end of the run of SentencePiece's spaces at `offset`. */
size_t pm_skip_spaces(pm_span text, size_t offset);
/* The end of the word at `offset`: its leading spaces, and all up to the next space that no piece reaches into. */
size_t pm_vocabulary_next_word(const pm_vocabulary *vocabulary, pm_span text, size_t offset);

/* One thread's scratch space for merging. Zero is empty. */
typedef struct pm_merger {
    PM_LIST(struct pm_symbol) symbols;
    PM_LIST(uint64_t) queue;
    PM_LIST(char) text;
    struct pm_memo *memos; /* recent look-ups, which a text keeps repeating */
    unsigned memo_bits;
} pm_merger;
/* Readies it for a text of about this size. False when out of memory. */
bool pm_merger_init(pm_merger *merger, size_t text_size);
void pm_merger_free(pm_merger *merger);

/* Appends the ids of one word, in O(n log n) time. */
pumice_status pm_vocabulary_encode(const pm_vocabulary *vocabulary, pm_merger *merger, pm_span word,
                                   pm_token_list *tokens, pumice_error *err);
