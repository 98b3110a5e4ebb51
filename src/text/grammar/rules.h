/* A caller's rules as a grammar. */
#pragma once

#include "text/grammar/automaton.h"
#include "text/tokenizer.h"

#include <pumice/grammar.h>

/* `automaton` starts as zero. Its moves need freeing also after a failure. */
pumice_status pm_rules_compile(const pm_tokenizer *tokenizer, const pumice_rule *rule, pm_automaton *automaton,
                               pumice_error *err);
