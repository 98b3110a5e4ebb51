/* Tokenizers' regular expressions, which are written for Oniguruma and run here on PCRE2. */
#pragma once

#include "base/string.h"

typedef struct pm_pattern pm_pattern;

/* A literal pattern matches its own bytes. Syntax whose meaning PCRE2 does not share is refused. */
pumice_status pm_pattern_compile(pm_span source, bool literal, pm_pattern **pattern, pumice_error *err);
void pm_pattern_destroy(pm_pattern *pattern);

/* One thread's scratch space, good for any pattern on texts of about `text_size` bytes. NULL when out of memory. */
typedef struct pm_matcher pm_matcher;
pm_matcher *pm_matcher_create(size_t text_size);
void pm_matcher_destroy(pm_matcher *matcher);

typedef struct pm_match {
    bool found;
    size_t start, end;
} pm_match;

/* The first match at or after `offset`. The text must be valid UTF-8. */
pumice_status pm_pattern_find(const pm_pattern *pattern, pm_matcher *matcher, pm_span text, size_t offset,
                              pm_match *match, pumice_error *err);
