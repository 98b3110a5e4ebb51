/* A JSON Schema as a grammar. */
#pragma once

#include "text/grammar/automaton.h"

/* Optional white space, and then a value that fits the schema. */
pm_place pm_match_schema(pm_automaton *automaton, const char *schema, pm_place next);
