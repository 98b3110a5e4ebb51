/* The subset construction, done lazily, over readings that each carry their stack of loops. */
#include "text/grammar/states.h"

#include <stdlib.h>

enum { MOST_VISITS = 1 << 16, BYTES_TO_REMEMBER = 4 << 20, MOST_BYTES = 64 << 20, READING_BYTES = 96 };
#define NO_CALLER UINT32_MAX

typedef struct position {
    pm_place place;
    uint32_t turns;  /* that a loop has made */
    uint32_t caller; /* the reading to return to, whose id is lower */
} position;

typedef struct pm_reading {
    const position *at; /* in the arena, as it is also a key */
    uint32_t visit;
} reading;

static void *allocate(pm_states *states, size_t count, size_t size) {
    states->bytes += count * size;
    return pm_arena_alloc(&states->arena, count, size);
}

static bool find_reading(pm_states *states, position at, uint32_t *id) {
    size_t known = states->readings.count;
    if (!pm_map_get(&states->reading_ids, (pm_span){(const char *)&at, sizeof at}, &known)) {
        position *added = PM_ARENA_NEW(&states->arena, position, 1);
        if (!added)
            return false;
        *added = at;
        states->bytes += READING_BYTES;
        if (!PM_PUSH(&states->readings, (reading){added}) ||
            !pm_map_put(&states->reading_ids, (pm_span){(const char *)added, sizeof at}, known))
            return false;
    }
    *id = (uint32_t)known;
    return true;
}

static bool go_to(pm_states *states, pm_place place, uint32_t caller) {
    uint32_t id = 0;
    return !states->automaton->moves.items[place].can_finish ||
           (find_reading(states, (position){place, 0, caller}, &id) && PM_PUSH(&states->pending, id));
}

/* A loop with no upper bound stops counting at its lower one, so that its turns share a state. */
static bool enter_loop(pm_states *states, const pm_move *loop, position at) {
    position again = {at.place, at.turns + (loop->most != PM_UNBOUNDED || at.turns < loop->least), at.caller};
    uint32_t caller = 0;
    if (at.turns < loop->most && !(find_reading(states, again, &caller) && go_to(states, loop->other, caller)))
        return false;
    return at.turns < loop->least || go_to(states, loop->next, at.caller);
}

/* Keeps the readings that wait for a byte, are at the end, or tell of plain characters. */
static bool follow(pm_states *states, uint32_t id) {
    position at = *states->readings.items[id].at;
    const pm_move *move = &states->automaton->moves.items[at.place];
    bool is_end = move->kind == PM_MOVE_RETURN && at.caller == NO_CALLER;
    if ((is_end || move->kind == PM_MOVE_BYTE || move->takes_plain) && !PM_PUSH(&states->found, id))
        return false;
    if (move->kind == PM_MOVE_RETURN)
        return is_end || PM_PUSH(&states->pending, at.caller);
    if (move->kind == PM_MOVE_FORK)
        return go_to(states, move->next, at.caller) && go_to(states, move->other, at.caller);
    return move->kind != PM_MOVE_LOOP || enter_loop(states, move, at);
}

static int compare_ids(const void *one, const void *other) {
    return (*(const uint32_t *)one > *(const uint32_t *)other) - (*(const uint32_t *)one < *(const uint32_t *)other);
}

static void describe(const pm_states *states, pm_state *state) {
    for (size_t i = 0; i < state->reading_count; i++) {
        position at = *states->readings.items[state->readings[i]].at;
        const pm_move *move = &states->automaton->moves.items[at.place];
        state->is_complete |= move->kind == PM_MOVE_RETURN;
        if (move->takes_plain)
            state->plain_room =
                PM_MAX(state->plain_room, move->kind == PM_MOVE_LOOP ? move->most - at.turns : PM_UNBOUNDED);
    }
}

/* The state of the readings that were found. */
static pm_state *find_state(pm_states *states) {
    size_t count = states->found.count;
    if (count > 1)
        qsort(states->found.items, count, sizeof(uint32_t), compare_ids);
    size_t id = states->states.count;
    if (id > 0 &&
        pm_map_get(&states->state_ids, (pm_span){(const char *)states->found.items, count * sizeof(uint32_t)}, &id))
        return states->states.items[id];
    pm_state *state = allocate(states, 1, sizeof *state);
    uint32_t *readings = allocate(states, count, sizeof *readings);
    if (!state || !readings)
        return NULL;
    for (size_t i = 0; i < count; i++)
        readings[i] = states->found.items[i];
    state->readings = readings;
    state->reading_count = count;
    describe(states, state);
    pm_span key = {(const char *)readings, count * sizeof *readings};
    return PM_PUSH(&states->states, state) && pm_map_put(&states->state_ids, key, id) ? state : NULL;
}

/* Follows the pending readings as far as they go without a byte. */
static pm_state *settle(pm_states *states) {
    states->found.count = 0;
    states->visit++;
    for (size_t visits = 0; states->pending.count > 0;) {
        uint32_t id = states->pending.items[--states->pending.count];
        if (states->readings.items[id].visit == states->visit)
            continue;
        states->readings.items[id].visit = states->visit;
        if (++visits > MOST_VISITS || states->bytes > MOST_BYTES)
            states->fault = PUMICE_ERR_UNSUPPORTED;
        if (states->fault || !follow(states, id))
            return NULL;
    }
    return find_state(states);
}

pm_state *pm_states_start(pm_states *states, const pm_automaton *automaton) {
    states->automaton = automaton;
    return go_to(states, automaton->start, NO_CALLER) ? settle(states) : NULL;
}

/* The bytes next to this one that all readings treat alike take the same step. */
pm_state *pm_states_find_step(pm_states *states, pm_state *state, uint8_t byte) {
    uint32_t first = 0;
    uint32_t last = UINT8_MAX;
    states->pending.count = 0;
    for (size_t i = 0; i < state->reading_count; i++) {
        position at = *states->readings.items[state->readings[i]].at;
        const pm_move *move = &states->automaton->moves.items[at.place];
        if (move->kind != PM_MOVE_BYTE)
            continue;
        if (move->least <= byte)
            first = PM_MAX(first, move->most < byte ? move->most + 1 : move->least);
        if (move->most >= byte)
            last = PM_MIN(last, move->least > byte ? move->least - 1 : move->most);
        if (move->least <= byte && byte <= move->most && !go_to(states, move->next, at.caller))
            return NULL;
    }
    pm_state *after = settle(states);
    for (uint32_t alike = first; alike <= last; alike++)
        state->after[alike] = after;
    return after;
}

pumice_status pm_states_fail(pm_states *states, pumice_error *err) {
    if (!states->fault)
        return pm_fail_memory(err);
    return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                   "the schema or rule starts with itself, or has too many ways to read one text");
}

bool pm_states_are_many(const pm_states *states) {
    return states->bytes > BYTES_TO_REMEMBER;
}

/* `ids` marks the readings to copy, and receives their new ids. */
static pm_state *copy_state(const pm_states *from, const pm_state *state, uint32_t *ids, pm_states *to) {
    for (size_t i = 0; i < state->reading_count; i++)
        for (uint32_t id = state->readings[i]; id != NO_CALLER && !ids[id]; id = from->readings.items[id].at->caller)
            ids[id] = true;
    for (size_t id = 0; id < from->readings.count; id++) {
        if (!ids[id])
            continue;
        position at = *from->readings.items[id].at;
        at.caller = at.caller == NO_CALLER ? NO_CALLER : ids[at.caller];
        if (!find_reading(to, at, &ids[id]))
            return NULL;
    }
    for (size_t i = 0; i < state->reading_count; i++)
        if (!PM_PUSH(&to->found, ids[state->readings[i]]))
            return NULL;
    return find_state(to);
}

pm_state *pm_states_keep_only(pm_states *states, const pm_state *state) {
    pm_states fresh = {states->automaton};
    uint32_t *ids = PM_NEW(uint32_t, states->readings.count);
    pm_state *kept = ids ? copy_state(states, state, ids, &fresh) : NULL;
    pm_free(ids);
    pm_states_free(kept ? states : &fresh);
    if (kept)
        *states = fresh;
    return kept;
}

void pm_states_free(pm_states *states) {
    pm_free(states->readings.items);
    pm_free(states->states.items);
    pm_free(states->pending.items);
    pm_free(states->found.items);
    pm_map_free(&states->reading_ids);
    pm_map_free(&states->state_ids);
    pm_arena_free(&states->arena);
}
