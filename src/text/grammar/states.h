/* Following a text through a grammar. A state is the set of all the ways to read the text so far. States and the steps
 * between them are found when they are first needed and then remembered, so that most bytes cost one look-up. */
#pragma once

#include "base/map.h"
#include "text/grammar/automaton.h"

typedef struct pm_state {
    struct pm_state *after[256]; /* NULL where it is not yet known */
    const uint32_t *readings;    /* sorted; none where the text does not fit */
    size_t reading_count;
    uint32_t plain_room; /* so many plain characters may follow, at least */
    bool is_complete;
} pm_state;

/* Zero is empty. */
typedef struct pm_states {
    const pm_automaton *automaton;
    PM_LIST(struct pm_reading) readings;
    pm_map reading_ids, state_ids;
    PM_LIST(void *) states;
    PM_LIST(uint32_t) pending, found;
    uint32_t visit;
    size_t bytes; /* about what the arena holds */
    pm_arena arena;
    pumice_status fault;
} pm_states;

/* These give NULL after a failure, which pm_states_fail then explains. */
pm_state *pm_states_start(pm_states *states, const pm_automaton *automaton);
pm_state *pm_states_find_step(pm_states *states, pm_state *state, uint8_t byte);
static inline pm_state *pm_states_step(pm_states *states, pm_state *state, uint8_t byte) {
    return state->after[byte] ? state->after[byte] : pm_states_find_step(states, state, byte);
}
pumice_status pm_states_fail(pm_states *states, pumice_error *err);

/* Whether so much is remembered that it is time to forget. */
bool pm_states_are_many(const pm_states *states);
/* Forgets all states but one, and gives its new address. A failure changes nothing. */
pm_state *pm_states_keep_only(pm_states *states, const pm_state *state);
void pm_states_free(pm_states *states);
