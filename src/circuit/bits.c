/* Bit operations. A wire remembers the bits that it was split into or joined from, so a chain of operations stays in
 * bits, and the sums between them are dropped unread. */
#include "circuit/builder.h"

#include <math.h>

enum { SIGN = PM_WIRE_BITS - 1 };

static pumice_wire bit_at(pumice_circuit_builder *builder, const pm_wire_bits *number, int position) {
    return position < 0 ? pumice_wire_bool(builder, false)
                        : (pumice_wire){builder, number->bits[PM_MIN(position, SIGN)], PUMICE_WIRE_BOOL};
}

static const pm_wire_bits *recall(pumice_wire wire) {
    size_t position;
    pm_span key = {(const char *)&wire.index, sizeof wire.index};
    return pm_map_get(&wire.builder->bits_of_wires, key, &position) ? wire.builder->bits.items[position] : NULL;
}

static void remember(pumice_circuit_builder *builder, const pm_wire_bits *number) {
    if (recall((pumice_wire){builder, number->wire}))
        return;
    pm_wire_bits *kept = PM_ARENA_NEW(&builder->wires.arena, pm_wire_bits, 1);
    if (kept)
        *kept = *number;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers */
    if (!kept || !PM_PUSH(&builder->bits, kept) ||
        !pm_map_put(&builder->bits_of_wires, (pm_span){(const char *)&kept->wire, sizeof kept->wire},
                    builder->bits.count - 1))
        (void)pm_wires_fail_memory(&builder->wires);
}

/* From the top down: test for a bit, and take it away. */
static pm_wire_bits split(pumice_wire wire) {
    const pm_wire_bits *known = recall(wire);
    if (known)
        return *known;
    pumice_circuit_builder *builder = wire.builder;
    pm_facts facts = pm_wire_facts(wire);
    float largest = PM_MAX(facts.most, -1 - facts.least);
    int width = largest >= 1 ? ilogbf(largest) + 1 : 0;
    pumice_wire zero = pumice_wire_bool(builder, false), sign = pumice_wire_less(wire, zero), rest = wire;
    if (facts.least < 0)
        rest = pm_wire_sum(builder, PM_SUM(0, {wire.index, 1}, {sign.index, ldexpf(1, width)}));

    pm_wire_bits number = {wire.index};
    for (int position = SIGN; position >= 0; position--) {
        number.bits[position] = position >= width ? sign.index : zero.index;
        if (position >= width || position < facts.grid)
            continue;
        float weight = ldexpf(1, position);
        number.bits[position] = pm_wire_test(builder, PM_SUM(-weight, {rest.index, 1}), 0).index;
        rest = pm_wire_sum(builder, PM_SUM(0, {rest.index, 1}, {number.bits[position], -weight}));
    }
    remember(builder, &number);
    return number;
}

static pumice_wire join(pumice_circuit_builder *builder, pm_wire_bits number) {
    int width = SIGN;
    while (width > 0 && number.bits[width - 1] == number.bits[SIGN])
        width--;
    pumice_term terms[PM_WIRE_BITS];
    pumice_sum sum = {.terms = terms};
    for (int position = 0; position <= width; position++) {
        float weight = ldexpf(position < width ? 1 : -1, position), value;
        if (pm_wire_constant(bit_at(builder, &number, position), &value))
            sum.bias += value * weight;
        else
            terms[sum.count++] = (pumice_term){number.bits[position], weight};
    }
    pumice_wire joined = pm_wire_sum(builder, sum);
    number.wire = joined.index;
    remember(builder, &number);
    return pm_wire_as(joined, PUMICE_WIRE_INTEGER);
}

static pumice_wire bitwise(pumice_wire (*gate)(pumice_wire, pumice_wire), pumice_wire a, pumice_wire b) {
    pumice_circuit_builder *builder = a.builder;
    if (!pm_wires_are_integers(a, b, "a bit operation"))
        return pm_wire_failed(a);
    if (pm_common_kind(a, b) == PUMICE_WIRE_BOOL)
        return gate(a, b);
    pm_wire_bits left = split(a), right = split(b), result;
    for (int position = 0; position <= SIGN; position++)
        result.bits[position] = gate(bit_at(builder, &left, position), bit_at(builder, &right, position)).index;
    return join(builder, result);
}

pumice_wire pumice_wire_bit_and(pumice_wire a, pumice_wire b) {
    return bitwise(pumice_wire_and, a, b);
}

pumice_wire pumice_wire_bit_or(pumice_wire a, pumice_wire b) {
    return bitwise(pumice_wire_or, a, b);
}

pumice_wire pumice_wire_bit_xor(pumice_wire a, pumice_wire b) {
    return bitwise(pumice_wire_xor, a, b);
}

pumice_wire pumice_wire_bit_not(pumice_wire a) {
    if (!pm_wires_are_integers(a, a, "a bit operation"))
        return pm_wire_failed(a);
    pumice_wire ones = pumice_wire_integer(a.builder, -1);
    return recall(a) ? pumice_wire_bit_xor(a, ones) : pumice_wire_subtract(ones, a);
}

/* To the left where `amount` is positive. */
static pumice_wire shift_by(pumice_wire a, int amount) {
    pumice_circuit_builder *builder = a.builder;
    if (amount >= 0) {
        pumice_wire scaled = pm_wire_sum(builder, PM_SUM(0, {a.index, ldexpf(1, amount)}));
        scaled = pm_wire_as(scaled, PUMICE_WIRE_INTEGER);
        if (!recall(a))
            return scaled;
    }
    pm_wire_bits number = split(a), moved;
    for (int position = 0; position <= SIGN; position++)
        moved.bits[position] = bit_at(builder, &number, position - amount).index;
    return join(builder, moved);
}

/* Reads a table of the results for all amounts. */
static pumice_wire shift(pumice_wire a, pumice_wire amount, int direction) {
    if (!pm_wires_are_integers(a, amount, "a shift"))
        return pm_wire_failed(a);
    pm_facts facts = pm_wire_facts(amount);
    int least = (int)PM_MIN(PM_MAX(facts.least, 0), SIGN), most = (int)PM_MIN(PM_MAX(facts.most, 0), SIGN);
    if (least == most)
        return shift_by(a, direction * least);
    uint32_t results[PM_WIRE_BITS];
    for (int i = least; i <= most; i++)
        results[i - least] = shift_by(a, direction * i).index;
    pumice_sum position = PM_SUM((float)-least, {amount.index, 1});
    return pm_wire_as(pm_wire_choose(a.builder, position, results, (size_t)(most - least) + 1, 0), PUMICE_WIRE_INTEGER);
}

pumice_wire pumice_wire_shift_left(pumice_wire a, pumice_wire amount) {
    return shift(a, amount, 1);
}

pumice_wire pumice_wire_shift_right(pumice_wire a, pumice_wire amount) {
    return shift(a, amount, -1);
}

pumice_wire pumice_wire_count_ones(pumice_wire a) {
    if (!pm_wires_are_integers(a, a, "a count of bits"))
        return pm_wire_failed(a);
    pm_wire_bits number = split(pm_wire_facts(a).least < 0 ? pumice_wire_abs(a) : a);
    uint32_t zero = pumice_wire_bool(a.builder, false).index, count = 0;
    pumice_term terms[PM_WIRE_BITS];
    for (int position = 0; position < SIGN; position++)
        if (number.bits[position] != zero)
            terms[count++] = (pumice_term){number.bits[position], 1};
    return pm_wire_as(pm_wire_sum(a.builder, (pumice_sum){0, count, terms}), PUMICE_WIRE_INTEGER);
}
