/* The steps that prepare text for merging. Every normaliser and pre-tokenizer is a short run of them. */
#pragma once

#include "text/marked.h"
#include "text/pattern.h"

/* How SentencePiece spells a space. */
#define PM_METASPACE "\xE2\x96\x81"
/* The split that byte-level tokenizers use unless they bring their own. */
#define PM_GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef enum pm_step_kind {
    PM_STEP_PREFIX,     /* puts `text` in front */
    PM_STEP_REPLACE,    /* replaces `from` with `text` */
    PM_STEP_NORMALIZE,  /* brings the text into a Unicode normal form */
    PM_STEP_BYTE_LEVEL, /* spells each byte as a printable character */
    PM_STEP_SPLIT       /* cuts the text around the matches of `pattern` */
} pm_step_kind;

/* What becomes of a split's matches. */
typedef enum pm_split_rule {
    PM_SPLIT_ISOLATED,
    PM_SPLIT_REMOVED,
    PM_SPLIT_JOINS_PREVIOUS,
    PM_SPLIT_JOINS_NEXT,
    PM_SPLIT_CONTIGUOUS
} pm_split_rule;

typedef struct pm_step {
    pm_step_kind kind;
    pm_span from, text;
    bool unless_present, only_at_start; /* of a prefix */
    bool composed, compatibility;       /* of a normal form: both for NFKC, neither for NFD */
    pm_pattern *pattern;
    pm_split_rule rule;
    bool inverted; /* the rule applies to what lies between the matches */
} pm_step;

#define PM_MAX_STEPS 16
#define PM_MAX_GROWTH 128 /* of a text's size, through all the steps */
typedef struct pm_steps {
    pm_step items[PM_MAX_STEPS];
    size_t count;
} pm_steps;

pumice_status pm_steps_add(pm_steps *steps, pm_step step, pumice_error *err);
pumice_status pm_steps_add_split(pm_steps *steps, pm_span pattern, bool literal, pm_split_rule rule, pumice_error *err);
void pm_steps_free(pm_steps *steps);

/* Applies any step but a split to `text`, which afterwards may point into `buffer`. `at_start` says that nothing came
 * before it in the input. Bytes that are not UTF-8 pass through, and all but the byte-level step keep the marks. */
pumice_status pm_step_rewrite(const pm_step *step, bool at_start, pm_marked_buffer *buffer, pm_marked *text,
                              pumice_error *err);

/* Applies steps that hold no split. `buffers` has one buffer for each. */
pumice_status pm_steps_rewrite(const pm_steps *steps, pm_marked_buffer *buffers, pm_marked *text, pumice_error *err);

/* The byte that the byte-level step spells as `code`, or -1. */
int pm_byte_level_byte(int32_t code);
