/* Integer division: of the magnitudes first, and then the signs. Values on the way are reals, whose facts may be loose
 * but whose arithmetic is exact. */
#include "circuit/builder.h"
#include "circuit/floats.h"

#include <math.h>

/* Up to this quotient, a product with the divisor's rounded reciprocal is off by less than a half. */
enum { MOST_ESTIMATED = 1 << 21 };

typedef struct division {
    pumice_wire quotient, remainder;
} division;

static division divide_by_estimate(pumice_wire a, float divisor) {
    pumice_circuit_builder *builder = a.builder;
    pumice_wire estimate = pumice_wire_round(pm_wire_sum(builder, PM_SUM(0, {a.index, 1 / divisor})));
    pumice_wire rest = pm_wire_sum(builder, PM_SUM(0, {a.index, 1}, {estimate.index, -divisor}));
    pumice_wire fits = pm_wire_test(builder, PM_SUM(0, {rest.index, 1}), 0);
    division result = {pm_wire_sum(builder, PM_SUM(-1, {estimate.index, 1}, {fits.index, 1}))};
    result.remainder = pm_wire_sum(builder, PM_SUM(divisor, {rest.index, 1}, {fits.index, -divisor}));
    return result;
}

/* One comparison and one subtraction for each bit of the quotient. */
static division divide_long(pumice_wire a, pumice_wire b, float most_quotient) {
    pumice_circuit_builder *builder = a.builder;
    pumice_term bits[PM_WIRE_BITS];
    uint32_t count = 0;
    for (int power = most_quotient >= 1 ? ilogbf(most_quotient) : -1; power >= 0; power--) {
        float weight = ldexpf(1, power);
        pumice_wire reduced = pm_wire_sum(builder, PM_SUM(0, {a.index, 1}, {b.index, -weight}));
        pumice_wire fits = pm_wire_test(builder, PM_SUM(0, {reduced.index, 1}), 0);
        a = pumice_wire_select(fits, reduced, a);
        bits[count++] = (pumice_term){fits.index, weight};
    }
    return (division){pm_wire_sum(builder, (pumice_sum){0, count, bits}), a};
}

/* a is at least 0, and b at least 1. */
static division divide_magnitudes(pumice_wire a, pumice_wire b) {
    pm_facts top = pm_wire_facts(a), bottom = pm_wire_facts(b);
    if (!pm_wires_agree(a.builder, a, b))
        return (division){a, a};
    float most = (float)floor((double)top.most / bottom.least), least = (float)floor((double)top.least / bottom.most);
    bool can_estimate =
        bottom.least == bottom.most && most < MOST_ESTIMATED && (double)top.most + bottom.most <= PM_EXACT_INTEGERS;
    division result = can_estimate ? divide_by_estimate(a, bottom.most) : divide_long(a, b, most);
    result.quotient = pm_wire_narrow(result.quotient, least, most);
    result.remainder = pm_wire_narrow(result.remainder, 0, PM_MIN(top.most, bottom.most - 1));
    return result;
}

static pumice_wire negate_where(pumice_wire condition, pumice_wire value) {
    return pumice_wire_select(condition, pumice_wire_negate(value), value);
}

/* From a quotient that is rounded toward zero to one that is rounded down. */
static division round_down(division result, pumice_wire a, pumice_wire b, pumice_wire signs_differ) {
    pm_facts top = pm_wire_facts(a), bottom = pm_wire_facts(b);
    pumice_wire moves = pumice_wire_and(signs_differ, result.remainder);
    pumice_wire remainder = pumice_wire_select(moves, pumice_wire_add(result.remainder, b), result.remainder);
    float reach = PM_MAX(-top.least, top.most);
    result.quotient = pm_wire_narrow(pumice_wire_subtract(result.quotient, moves), -reach, reach);
    result.remainder = pm_wire_narrow(remainder, PM_MIN(bottom.least + 1, 0), PM_MAX(bottom.most - 1, 0));
    return result;
}

static division divide(pumice_wire a, pumice_wire b, bool floored) {
    if (!pm_wires_are_integers(a, b, "integer division"))
        return (division){pm_wire_failed(a), pm_wire_failed(a)};
    pumice_wire zero = pumice_wire_integer(a.builder, 0), one = pumice_wire_integer(a.builder, 1);
    pumice_wire size = pumice_wire_abs(b), defined = pumice_wire_greater_equal(size, one);
    pumice_wire is_negative = pumice_wire_less(a, zero);
    pumice_wire signs_differ = pumice_wire_xor(is_negative, pumice_wire_less(b, zero));
    size = pumice_wire_max(size, one);
    division result = divide_magnitudes(pumice_wire_abs(a), size);
    result.quotient = negate_where(signs_differ, result.quotient);
    result.remainder = negate_where(is_negative, result.remainder);
    if (floored)
        result = round_down(result, a, b, signs_differ);
    result.quotient = pm_wire_as(pumice_wire_select(defined, result.quotient, zero), PUMICE_WIRE_INTEGER);
    result.remainder = pm_wire_as(result.remainder, PUMICE_WIRE_INTEGER);
    return result;
}

pumice_wire pumice_wire_quotient(pumice_wire a, pumice_wire b) {
    return divide(a, b, false).quotient;
}

pumice_wire pumice_wire_remainder(pumice_wire a, pumice_wire b) {
    return divide(a, b, false).remainder;
}

pumice_wire pumice_wire_floor_quotient(pumice_wire a, pumice_wire b) {
    return divide(a, b, true).quotient;
}

pumice_wire pumice_wire_modulo(pumice_wire a, pumice_wire b) {
    return divide(a, b, true).remainder;
}
