/* JSON numbers within a schema's bounds. */
#pragma once

#include "text/grammar/automaton.h"

#include <jansson.h>

/* Both end in PM_RETURN. Integers fit 64 bits. A number with bounds has no exponent, and with a fraction at most 15
 * digits, so that it stays within the bounds when it is read as a double. */
pm_place pm_match_integer(pm_automaton *automaton, const json_t *schema);
pm_place pm_match_number(pm_automaton *automaton, const json_t *schema);
