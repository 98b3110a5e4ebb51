/* Texts, and the ways to put rules together. */
#include "text/grammar/rules.h"

#include "text/grammar/schema.h"

#include <string.h>

enum { MOST_DEPTH = 64, MOST_AVOIDED = 64 };

typedef struct compiler {
    const pm_tokenizer *tokenizer;
    pm_automaton *automaton;
} compiler;

static pm_place match_text(const compiler *c, const char *text, pm_place next) {
    int32_t token = pm_tokenizer_find_added(c->tokenizer, pm_span_of(text));
    if (pm_tokenizer_token(c->tokenizer, token).kind != PUMICE_TOKEN_CONTROL)
        return pm_match_text(c->automaton, text, next);
    char bytes[PM_CONTROL_SIZE];
    pm_spell_control(token, bytes);
    return pm_match_bytes(c->automaton, (pm_span){bytes, sizeof bytes}, next);
}

/* How much of `avoided` a text ends in, if it ended in `matched` bytes of it before this byte. */
static size_t match_after(const char *avoided, size_t matched, uint32_t byte) {
    size_t kept = matched + 1;
    while (kept > 0 &&
           ((uint8_t)avoided[kept - 1] != byte || memcmp(avoided, avoided + matched + 1 - kept, kept - 1) != 0))
        kept--;
    return kept;
}

/* There is a place for each start of `avoided` that the text may end in. */
static pm_place match_any_text(pm_automaton *automaton, const char *avoided, pm_place next) {
    static const char never[] = {(char)PM_CONTROL_BYTE, '\0'};
    avoided = avoided && *avoided ? avoided : never;
    size_t size = strlen(avoided);
    if (size > MOST_AVOIDED)
        return PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "a text to avoid has %zu bytes, over %d", size, MOST_AVOIDED);
    pm_place places[MOST_AVOIDED + 1] = {PM_NOWHERE};
    for (size_t matched = 0; matched < size; matched++)
        places[matched] = pm_match_later(automaton);
    for (size_t matched = 0; matched < size; matched++) {
        pm_place start = next;
        for (uint32_t from = 0, to = 0; from < PM_CONTROL_BYTE; from = ++to) {
            size_t after = match_after(avoided, matched, from);
            while (to + 1 < PM_CONTROL_BYTE && match_after(avoided, matched, to + 1) == after)
                to++;
            start = pm_match_either(automaton, start, pm_match_byte(automaton, from, to, places[after]));
        }
        pm_join(automaton, places[matched], start);
    }
    if (avoided == never || !pm_is_plain((uint8_t)avoided[0]))
        pm_mark_plain(automaton, places[0]);
    return places[0];
}

static pm_place match_rule(const compiler *c, const pumice_rule *rule, int depth, pm_place next);

static pm_place match_sequence(const compiler *c, const pumice_rule *rule, int depth, pm_place next) {
    for (size_t i = rule->part_count; i-- > 0;)
        next = match_rule(c, &rule->parts[i], depth + 1, next);
    return next;
}

static pm_place match_choice(const compiler *c, const pumice_rule *rule, int depth, pm_place next) {
    pm_place start = PM_NOWHERE;
    for (size_t i = 0; i < rule->part_count; i++)
        start = pm_match_either(c->automaton, start, match_rule(c, &rule->parts[i], depth + 1, next));
    return start;
}

static pm_place match_repeat(const compiler *c, const pumice_rule *rule, int depth, pm_place next) {
    pm_place again = pm_match_later(c->automaton);
    pm_place start = match_sequence(c, rule, depth, pm_match_either(c->automaton, again, next));
    pm_join(c->automaton, again, rule->text ? match_text(c, rule->text, start) : start);
    return start;
}

static pm_place match_rule(const compiler *c, const pumice_rule *rule, int depth, pm_place next) {
    pm_automaton *automaton = c->automaton;
    bool needs_text = rule->kind == PUMICE_RULE_JSON || rule->kind == PUMICE_RULE_TEXT;
    if (automaton->error.status || depth == MOST_DEPTH)
        return PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "the rules are nested over %d deep", MOST_DEPTH);
    if ((needs_text && !rule->text) || (rule->part_count && !rule->parts))
        return PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "a rule lacks its text or its parts");
    switch (rule->kind) {
    case PUMICE_RULE_JSON:
        return pm_match_schema(automaton, rule->text, next);
    case PUMICE_RULE_TEXT:
        return match_text(c, rule->text, next);
    case PUMICE_RULE_ANY_TEXT:
        return match_any_text(automaton, rule->text, next);
    case PUMICE_RULE_SEQUENCE:
        return match_sequence(c, rule, depth, next);
    case PUMICE_RULE_CHOICE:
        return match_choice(c, rule, depth, next);
    case PUMICE_RULE_OPTIONAL:
        return pm_match_either(automaton, next, match_sequence(c, rule, depth, next));
    case PUMICE_RULE_REPEAT:
        return match_repeat(c, rule, depth, next);
    }
    return PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "%d is no kind of rule", (int)rule->kind);
}

pumice_status pm_rules_compile(const pm_tokenizer *tokenizer, const pumice_rule *rule, pm_automaton *automaton,
                               pumice_error *err) {
    pm_automaton_begin(automaton);
    return pm_automaton_finish(automaton, match_rule(&(compiler){tokenizer, automaton}, rule, 0, PM_RETURN), err);
}
