/* What stands between the quotes of a JSON string: characters, and the patterns and formats of a schema. */
#pragma once

#include "text/grammar/automaton.h"

enum { PM_LAST_CODE = 0x10FFFF };

/* One character from `least` to `most`, as UTF-8 or as an escape. Never a NUL, and never half a surrogate pair. */
pm_place pm_match_character(pm_automaton *automaton, int32_t least, int32_t most, pm_place next);
/* Characters in which the regular expression, in ECMAScript's syntax, finds a match. */
pm_place pm_match_pattern(pm_automaton *automaton, pm_span pattern, pm_place next);
/* A pattern for strings of the format, or NULL. */
const char *pm_format_pattern(const char *format);
