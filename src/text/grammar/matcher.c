/* Which tokens a grammar allows next: a walk through the vocabulary's tries that leaves a branch at its first byte that
 * does not fit. */
#include "text/grammar/index.h"
#include "text/grammar/rules.h"
#include "text/grammar/states.h"

#include <string.h>

struct pumice_matcher {
    const pumice_token_index *index;
    pm_automaton automaton;
    pm_states states;
    pm_state *state;
    const pm_state *state_of_bits; /* a run of tokens in one state, as in a string, needs only one walk */
    uint32_t *bits;
    pm_state **path;
};

static pumice_status build(pumice_matcher *matcher, const pumice_rule *rule, pumice_error *err) {
    matcher->bits = PM_NEW(uint32_t, matcher->index->word_count);
    matcher->path = PM_NEW(pm_state *, matcher->index->longest + 1);
    if (!matcher->bits || !matcher->path)
        return pm_fail_memory(err);
    PM_TRY(pm_rules_compile(matcher->index->tokenizer, rule, &matcher->automaton, err));
    matcher->state = pm_states_start(&matcher->states, &matcher->automaton);
    return matcher->state ? PUMICE_OK : pm_states_fail(&matcher->states, err);
}

pumice_status pumice_matcher_create(const pumice_token_index *index, const pumice_rule *rule, pumice_matcher **matcher,
                                    pumice_error *err) {
    *matcher = NULL;
    if (!index || !rule)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a matcher takes an index of tokens and a rule");
    pumice_matcher *created = PM_NEW(pumice_matcher, 1);
    if (!created)
        return pm_fail_memory(err);
    created->index = index;
    pumice_status status = build(created, rule, err);
    if (status == PUMICE_OK)
        *matcher = created;
    else
        pumice_matcher_destroy(created);
    return status;
}

void pumice_matcher_destroy(pumice_matcher *matcher) {
    if (!matcher)
        return;
    pm_states_free(&matcher->states);
    pm_free(matcher->automaton.moves.items);
    pm_free(matcher->bits);
    pm_free(matcher->path);
    pm_free(matcher);
}

static bool walk(pumice_matcher *matcher, const pm_trie *trie) {
    pm_state **path = matcher->path;
    path[0] = matcher->state;
    for (size_t i = 0; i < trie->count;) {
        const pm_trie_node *node = &trie->items[i];
        pm_state *after = pm_states_step(&matcher->states, path[node->depth], node->byte);
        if (!after)
            return false;
        path[node->depth + 1] = after;
        if (after->reading_count > 0 && node->token >= 0)
            pm_allow_token(matcher->bits, node->token);
        i = after->reading_count > 0 ? i + 1 : node->end;
    }
    return true;
}

static bool find_allowed(pumice_matcher *matcher) {
    const pumice_token_index *index = matcher->index;
    matcher->state_of_bits = NULL;
    if (pm_states_are_many(&matcher->states)) {
        pm_state *kept = pm_states_keep_only(&matcher->states, matcher->state);
        if (!kept)
            return false;
        matcher->state = kept;
    }
    bool allows_plain = matcher->state->plain_room >= PM_PLAIN_LENGTH;
    if (allows_plain)
        memcpy(matcher->bits, index->plain_bits, index->word_count * sizeof(uint32_t));
    else
        memset(matcher->bits, 0, index->word_count * sizeof(uint32_t));
    for (size_t i = 0; i < index->ends.count && matcher->state->is_complete; i++)
        pm_allow_token(matcher->bits, index->ends.items[i]);
    if (!walk(matcher, &index->others) || (!allows_plain && !walk(matcher, &index->plain)))
        return false;
    matcher->state_of_bits = matcher->state;
    return true;
}

pumice_status pumice_matcher_get_allowed(pumice_matcher *matcher, const uint32_t **bits, size_t *token_count,
                                         pumice_error *err) {
    if (matcher->state_of_bits != matcher->state && !find_allowed(matcher))
        return pm_states_fail(&matcher->states, err);
    *bits = matcher->bits;
    *token_count = matcher->index->token_count;
    return PUMICE_OK;
}

pumice_status pumice_matcher_accept(pumice_matcher *matcher, int32_t token, pumice_error *err) {
    const pm_tokenizer *tokenizer = matcher->index->tokenizer;
    if (matcher->state->is_complete && pm_tokenizer_token(tokenizer, token).kind == PUMICE_TOKEN_END)
        return PUMICE_OK;
    char room[PM_CONTROL_SIZE];
    pm_span bytes = pm_token_spelling(tokenizer, token, room);
    pm_state *state = matcher->state;
    for (size_t i = 0; i < bytes.size; i++)
        if (!(state = pm_states_step(&matcher->states, state, (uint8_t)bytes.bytes[i])))
            return pm_states_fail(&matcher->states, err);
    if (bytes.size == 0 || state->reading_count == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the grammar does not allow the token %d here", (int)token);
    matcher->state = state;
    return PUMICE_OK;
}
