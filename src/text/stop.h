/* Ending a stream of text at the first stop string that it completes, however the text is cut into chunks. */
#pragma once

#include "base/string.h"

/* Holds back text that may become a stop string. Only its creation allocates. */
typedef struct pm_stopper pm_stopper;

/* The strings are copied. At most `most_bytes` are pushed between two takes. */
pumice_status pm_stopper_create(const char *const *strings, size_t count, size_t most_bytes, pm_stopper **stopper,
                                pumice_error *err);
void pm_stopper_destroy(pm_stopper *stopper);

/* Adds whole characters. True if they complete a stop string, which is dropped with all that follows it. */
bool pm_stopper_push(pm_stopper *stopper, pm_span text);
/* The text that can be no part of a stop string, or `all` of it, after which matching starts afresh. It ends in a NUL,
 * and lasts until the next take. */
pm_span pm_stopper_take(pm_stopper *stopper, bool all);
/* Whether this is one of the stop strings. */
bool pm_stopper_lists(const pm_stopper *stopper, pm_span text);
