/* Stepping through JSON in place. A tokenizer's vocabulary and merges are a million short strings, and a tree of them
 * would take four fifths of the time to load it. Jansson still reads every escape, and all the rest of the file. */
#pragma once

#include "base/memory.h"
#include "base/string.h"

typedef struct pm_skimmer {
    const char *at, *end;
    pm_arena *unescaped;  /* holds the strings that have escapes; the others point into the text */
    pumice_status status; /* PUMICE_ERR_FORMAT once the text is not as expected, and then all calls do nothing */
} pm_skimmer;

/* The text of a member's value, unchecked, or no bytes if `object` is no object or lacks it. */
pm_span pm_skim_member(pm_span object, const char *name);

/* Passes this sign if it comes next. */
bool pm_skim_take(pm_skimmer *skimmer, char sign);
void pm_skim_expect(pm_skimmer *skimmer, char sign);
/* Whether another item follows the `count` read so far. If not, it passes the closing bracket. */
bool pm_skim_more(pm_skimmer *skimmer, size_t count, char closing);
pm_span pm_skim_string(pm_skimmer *skimmer);
/* Passes any value, and gives it if it is a whole number from 0 to INT32_MAX, or else -1. */
int32_t pm_skim_index(pm_skimmer *skimmer);
