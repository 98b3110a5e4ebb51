/* Building the graph of a grammar. */
#include "text/grammar/automaton.h"

enum { MOST_MOVES = 1 << 19 };

void pm_spell_control(int32_t token, char bytes[PM_CONTROL_SIZE]) {
    bytes[0] = (char)PM_CONTROL_BYTE;
    for (int i = 1; i < PM_CONTROL_SIZE; i++, token >>= 8)
        bytes[i] = (char)token;
}

static pm_place add(pm_automaton *automaton, pm_move move) {
    if (automaton->moves.count == MOST_MOVES)
        return PM_REFUSE(automaton, PUMICE_ERR_UNSUPPORTED, "the grammar is too large: it has over %d parts",
                         MOST_MOVES);
    if (automaton->error.status || !PM_PUSH(&automaton->moves, move))
        return PM_REFUSE(automaton, PUMICE_ERR_MEMORY, "out of memory");
    return (pm_place)automaton->moves.count - 1;
}

void pm_automaton_begin(pm_automaton *automaton) {
    add(automaton, (pm_move){PM_MOVE_NONE});
    add(automaton, (pm_move){PM_MOVE_RETURN, .can_finish = true});
}

pm_place pm_match_byte(pm_automaton *automaton, uint32_t least, uint32_t most, pm_place next) {
    return least > most ? PM_NOWHERE : add(automaton, (pm_move){PM_MOVE_BYTE, next, .least = least, .most = most});
}

pm_place pm_match_bytes(pm_automaton *automaton, pm_span bytes, pm_place next) {
    for (size_t i = bytes.size; i-- > 0;)
        next = pm_match_byte(automaton, (uint8_t)bytes.bytes[i], (uint8_t)bytes.bytes[i], next);
    return next;
}

pm_place pm_match_text(pm_automaton *automaton, const char *text, pm_place next) {
    return pm_match_bytes(automaton, pm_span_of(text), next);
}

pm_place pm_match_either(pm_automaton *automaton, pm_place one, pm_place other) {
    if (one == PM_NOWHERE || other == PM_NOWHERE)
        return one == PM_NOWHERE ? other : one;
    return add(automaton, (pm_move){PM_MOVE_FORK, one, other});
}

pm_place pm_match_loop(pm_automaton *automaton, pm_place body, uint32_t least, uint32_t most, pm_place next) {
    return least > most ? PM_NOWHERE : add(automaton, (pm_move){PM_MOVE_LOOP, next, body, least, most});
}

pm_place pm_match_call(pm_automaton *automaton, pm_place body, pm_place next) {
    return pm_match_loop(automaton, body, 1, 1, next);
}

pm_place pm_match_later(pm_automaton *automaton) {
    return add(automaton, (pm_move){PM_MOVE_FORK});
}

void pm_join(pm_automaton *automaton, pm_place later, pm_place next) {
    if (later != PM_NOWHERE)
        automaton->moves.items[later].next = next;
}

void pm_mark_plain(pm_automaton *automaton, pm_place place) {
    if (place != PM_NOWHERE)
        automaton->moves.items[place].takes_plain = true;
}

static pm_place match_digit(pm_automaton *automaton, pm_numeral numeral, uint64_t least, uint64_t most, pm_place next) {
    uint32_t low = (uint32_t)least;
    uint32_t high = (uint32_t)most;
    if (numeral.base != 16)
        return pm_match_byte(automaton, numeral.first_zero + low, numeral.first_zero + high, next);
    pm_place digit = pm_match_byte(automaton, '0' + low, '0' + PM_MIN(high, 9), next);
    for (const char *ten = "aA"; *ten; ten++) {
        uint32_t zero = (uint32_t)*ten - 10;
        digit = pm_match_either(automaton, digit, pm_match_byte(automaton, zero + PM_MAX(low, 10), zero + high, next));
    }
    return digit;
}

/* The first digit of the least and of the most bound what follows them. Those between them do not. */
pm_place pm_match_numerals(pm_automaton *automaton, pm_numeral numeral, uint64_t least, uint64_t most, pm_place next) {
    if (least > most || numeral.digits == 0)
        return least > most ? PM_NOWHERE : next;
    pm_numeral rest = {numeral.base, numeral.digits - 1, numeral.decimals, numeral.zero, numeral.zero};
    uint64_t unit = 1;
    for (uint32_t i = 0; i < rest.digits; i++)
        unit *= numeral.base;
    pm_place start = PM_NOWHERE;
    for (uint64_t from = least, to = 0; from <= most; from = to + 1) {
        bool is_whole = from % unit == 0 && most - from >= unit - 1;
        to = is_whole ? (most + 1) / unit * unit - 1 : PM_MIN(most, from / unit * unit + unit - 1);
        pm_place tail = pm_match_numerals(automaton, rest, from % unit, to % unit, next);
        start = pm_match_either(automaton, start, match_digit(automaton, numeral, from / unit, to / unit, tail));
    }
    if (numeral.digits == numeral.decimals)
        start = pm_match_text(automaton, ".", start);
    return numeral.digits <= numeral.decimals && least == 0 ? pm_match_either(automaton, start, next) : start;
}

static bool learn_of_end(const pm_move *moves, pm_move *move) {
    bool next = moves[move->next].can_finish;
    bool other = moves[move->other].can_finish;
    if (move->can_finish)
        return false;
    if (move->kind == PM_MOVE_LOOP)
        move->can_finish = next && (other || move->least == 0);
    else
        move->can_finish = next || other;
    return move->can_finish;
}

pumice_status pm_automaton_finish(pm_automaton *automaton, pm_place start, pumice_error *err) {
    if (automaton->error.status)
        return pm_fail(err, automaton->error.status, "%s", automaton->error.message);
    pm_move *moves = automaton->moves.items;
    for (bool learned = true; learned;) {
        learned = false;
        for (size_t i = 0; i < automaton->moves.count; i++)
            learned |= learn_of_end(moves, &moves[i]);
        for (size_t i = automaton->moves.count; i-- > 0;)
            learned |= learn_of_end(moves, &moves[i]);
    }
    automaton->start = start;
    return moves[start].can_finish ? PUMICE_OK : pm_fail(err, PUMICE_ERR_ARGUMENT, "no output fits the schema or rule");
}
