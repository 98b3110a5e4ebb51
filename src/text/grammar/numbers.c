/* Bounds on a number become ranges of digits, one for each sign and each count of digits before the point. */
#include "text/grammar/numbers.h"

#include "text/grammar/keywords.h"
#include "text/grammar/strings.h"

enum { INTEGER_DIGITS = 19, EXACT_DIGITS = 15 };

/* A number, as a count of 1 / `scale`. */
typedef struct fixed {
    int64_t units, scale;
} fixed;

/* The sign of the number minus the bound. */
static int compare(fixed number, const json_t *bound) {
    if (number.scale == 1 && json_is_integer(bound))
        return (number.units > json_integer_value(bound)) - (number.units < json_integer_value(bound));
    double value = (double)number.units / (double)number.scale;
    double limit = json_number_value(bound);
    if (value != limit || number.scale > 1)
        return (value > limit) - (value < limit);
    /* An integer that only rounds to the bound. */
    return limit >= 0x1p63 ? -1 : (number.units > (int64_t)limit) - (number.units < (int64_t)limit);
}

/* Whether the number is past the schema's bounds on the side of `direction`, which is 1 or -1. */
static bool is_past(const json_t *schema, fixed number, int direction) {
    const json_t *inclusive = json_object_get(schema, direction > 0 ? "maximum" : "minimum");
    const json_t *exclusive = json_object_get(schema, direction > 0 ? "exclusiveMaximum" : "exclusiveMinimum");
    return (inclusive && compare(number, inclusive) * direction > 0) ||
           (exclusive && compare(number, exclusive) * direction >= 0);
}

/* The first magnitude from `least` to `most` at which the number is too far from zero (`outer`), or else no longer too
 * near to it. One past `most` if there is none. */
static uint64_t find_edge(const json_t *schema, int sign, int64_t scale, uint64_t least, uint64_t most, bool outer) {
    for (most++; least < most;) {
        uint64_t middle = least + (most - least) / 2;
        if (is_past(schema, (fixed){sign * (int64_t)middle, scale}, outer ? sign : -sign) == outer)
            most = middle;
        else
            least = middle + 1;
    }
    return least;
}

static uint64_t power_of_ten(uint32_t exponent) {
    return exponent ? 10 * power_of_ten(exponent - 1) : 1;
}

static pm_place match_magnitudes(pm_automaton *automaton, const json_t *schema, int sign, bool has_fraction) {
    pm_place start = PM_NOWHERE;
    for (uint32_t whole = 1; whole <= INTEGER_DIGITS; whole++) {
        uint32_t decimals = has_fraction && whole < EXACT_DIGITS ? EXACT_DIGITS - whole : 0;
        pm_numeral numeral = {10, whole + decimals, decimals, '0', '0'};
        int64_t scale = (int64_t)power_of_ten(decimals);
        uint64_t least = whole > 1 ? power_of_ten(numeral.digits - 1) : sign < 0;
        uint64_t most = PM_MIN(power_of_ten(numeral.digits) - 1, (uint64_t)INT64_MAX);
        uint64_t first = find_edge(schema, sign, scale, least, most, false);
        uint64_t end = find_edge(schema, sign, scale, least, most, true);
        if (first < end)
            start = pm_match_either(automaton, start, pm_match_numerals(automaton, numeral, first, end - 1, PM_RETURN));
    }
    return start;
}

static pm_place match_bounded(pm_automaton *automaton, const json_t *schema, bool has_fraction) {
    pm_place negative = pm_match_text(automaton, "-", match_magnitudes(automaton, schema, -1, has_fraction));
    return pm_match_either(automaton, negative, match_magnitudes(automaton, schema, 1, has_fraction));
}

pm_place pm_match_integer(pm_automaton *automaton, const json_t *schema) {
    return match_bounded(automaton, schema, false);
}

pm_place pm_match_number(pm_automaton *automaton, const json_t *schema) {
    if (pm_schema_limit_on(schema, PM_JSON_NUMBER))
        return match_bounded(automaton, schema, true);
    return pm_match_pattern(automaton, pm_span_of("^-?(0|[1-9]\\d{0,17})(\\.\\d{1,20})?([eE][-+]?\\d{1,2})?$"),
                            PM_RETURN);
}
