/* A grammar as a graph over bytes, whose loops call other parts of the graph. It is built from the end: each building
 * call takes the node that follows, and gives the node at which its own part starts. */
#pragma once

#include "base/memory.h"
#include "base/string.h"

typedef uint32_t pm_place;
enum { PM_NOWHERE, PM_RETURN };
#define PM_UNBOUNDED UINT32_MAX

/* No UTF-8 holds this byte. A control token is matched as this byte and then the three bytes of its id. */
enum { PM_CONTROL_BYTE = 0xFF, PM_CONTROL_SIZE = 4 };
void pm_spell_control(int32_t token, char bytes[PM_CONTROL_SIZE]);

typedef enum pm_move_kind {
    PM_MOVE_NONE,
    PM_MOVE_RETURN, /* to the loop that called, or the end of the text */
    PM_MOVE_BYTE,   /* one from `least` to `most`, then `next` */
    PM_MOVE_FORK,   /* `next` or `other` */
    PM_MOVE_LOOP    /* calls `other` from `least` to `most` times, then `next` */
} pm_move_kind;

typedef struct pm_move {
    pm_move_kind kind;
    pm_place next, other;
    uint32_t least, most;
    bool takes_plain; /* any plain character may follow: one for each turn that a loop has left, else any number */
    bool can_finish;  /* set by pm_automaton_finish */
} pm_move;

/* Characters that most of a text is made of, and that neither a JSON string nor a tag gives a meaning to. */
static inline bool pm_is_plain(int32_t code) {
    return code >= ' ' && code != '"' && code != '\\' && code != '<';
}

/* After a failure, building calls do nothing and give PM_NOWHERE, so one check at the end serves. */
typedef struct pm_automaton {
    PM_LIST(pm_move) moves;
    pm_place start;
    pumice_error error;
} pm_automaton;
#define PM_REFUSE(automaton, cause, ...) \
    ((automaton)->error.status ? (void)0 : pm_error_set(&(automaton)->error, cause, __VA_ARGS__), (pm_place)PM_NOWHERE)

void pm_automaton_begin(pm_automaton *automaton);
/* Finds the moves from which an end can be reached, so that no text is led into a corner. */
pumice_status pm_automaton_finish(pm_automaton *automaton, pm_place start, pumice_error *err);

pm_place pm_match_byte(pm_automaton *automaton, uint32_t least, uint32_t most, pm_place next);
pm_place pm_match_bytes(pm_automaton *automaton, pm_span bytes, pm_place next);
pm_place pm_match_text(pm_automaton *automaton, const char *text, pm_place next);
pm_place pm_match_either(pm_automaton *automaton, pm_place one, pm_place other);
/* `body` ends in PM_RETURN. */
pm_place pm_match_loop(pm_automaton *automaton, pm_place body, uint32_t least, uint32_t most, pm_place next);
pm_place pm_match_call(pm_automaton *automaton, pm_place body, pm_place next);
/* A place that leads nowhere until it is joined to what follows, for cycles. */
pm_place pm_match_later(pm_automaton *automaton);
void pm_join(pm_automaton *automaton, pm_place later, pm_place next);
void pm_mark_plain(pm_automaton *automaton, pm_place place);

/* A way to write numbers with a fixed count of digits. */
typedef struct pm_numeral {
    uint32_t base, digits;
    uint32_t decimals;        /* digits after a point, where zeros at the end may be left out */
    uint8_t first_zero, zero; /* the byte for 0 in the first digit and in the others; base 16 goes on with letters */
} pm_numeral;
pm_place pm_match_numerals(pm_automaton *automaton, pm_numeral numeral, uint64_t least, uint64_t most, pm_place next);
