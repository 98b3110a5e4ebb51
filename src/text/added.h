/* Added tokens, which are found in the text by their spelling before anything is split or merged. */
#pragma once

#include "base/memory.h"
#include "text/marked.h"

typedef struct pm_added_token {
    pm_span text;
    int32_t id;
    bool control;
    bool normalized;                /* looked for after the normaliser instead of before it */
    bool strips_left, strips_right; /* takes the white space beside it along */
} pm_added_token;

/* Zero is empty. Push the tokens, which must not be empty, then finish. Free it with pm_free(set.tokens.items). */
typedef struct pm_added_set {
    PM_LIST(pm_added_token) tokens;
    uint32_t starts[257]; /* where the tokens with each first byte start */
} pm_added_set;
void pm_added_finish(pm_added_set *set);

typedef struct pm_added_match {
    const pm_added_token *token; /* NULL if there is none, and then both bounds are the end of the text */
    size_t start, end;
} pm_added_match;

/* The leftmost and longest token at or after `offset`. A control token counts only with `parse_control`, and only if
 * none of its bytes is marked. */
pm_added_match pm_added_find(const pm_added_set *set, pm_marked text, size_t offset, bool parse_control);
