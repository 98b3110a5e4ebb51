/* Arithmetic, comparisons, logic, selection and rounding, built from the four ops. */
#include "circuit/builder.h"
#include "circuit/floats.h"

#include <math.h>

/* Adding this and taking it away again rounds anything within +-2^22 to an integer. */
#define ROUNDER 12582912.0F
enum { MOST_ROUNDED = 1 << 22 };

static pumice_wire as_number(pumice_wire result, pumice_wire a, pumice_wire b) {
    return pm_wire_as(result, PM_MIN(pm_common_kind(a, b), PUMICE_WIRE_INTEGER));
}

static pumice_wire combine(pumice_wire a, float sign, pumice_wire b) {
    if (!pm_wires_agree(a.builder, a, b))
        return pm_wire_failed(a);
    return as_number(pm_wire_sum(a.builder, PM_SUM(0, {a.index, 1}, {b.index, sign})), a, b);
}

pumice_wire pumice_wire_add(pumice_wire a, pumice_wire b) {
    return combine(a, 1, b);
}

pumice_wire pumice_wire_subtract(pumice_wire a, pumice_wire b) {
    return combine(a, -1, b);
}

static pumice_wire scale(pumice_wire a, float factor) {
    return pm_wire_sum(a.builder, PM_SUM(0, {a.index, factor}));
}

pumice_wire pumice_wire_negate(pumice_wire a) {
    return pm_wires_agree(a.builder, a, a) ? as_number(scale(a, -1), a, a) : pm_wire_failed(a);
}

/* (sign * a) * relu(sign * b), which is a * b wherever b has that sign. */
static pumice_wire gated_product(pumice_wire a, pumice_wire b, float sign) {
    return pm_wire_product(a.builder, PM_SUM(0, {a.index, sign}), PM_SUM(0, {b.index, sign}));
}

static pumice_wire is_at_least_zero(pumice_wire a) {
    return pm_wire_test(a.builder, PM_SUM(0, {a.index, 1}), 0);
}

static pumice_wire product(pumice_wire a, pumice_wire b) {
    float value;
    if (pm_wire_constant(b, &value))
        return scale(a, value);
    if (pm_wire_constant(a, &value))
        return scale(b, value);
    if (pm_wire_facts(b).least >= 0)
        return gated_product(a, b, 1);
    if (pm_wire_facts(a).least >= 0)
        return gated_product(b, a, 1);
    pumice_wire above = gated_product(a, b, 1), below = gated_product(a, b, -1);
    return pumice_wire_select(is_at_least_zero(b), above, below);
}

pumice_wire pumice_wire_multiply(pumice_wire a, pumice_wire b) {
    if (!pm_wires_agree(a.builder, a, b))
        return pm_wire_failed(a);
    pumice_wire result = product(a, b);
    if (pm_wire_facts(result).negative_zero)
        result = scale(result, 1);
    return as_number(a.index == b.index ? pm_wire_narrow(result, 0, INFINITY) : result, a, b);
}

pumice_wire pumice_wire_abs(pumice_wire a) {
    if (!pm_wires_agree(a.builder, a, a))
        return pm_wire_failed(a);
    pumice_wire above = pm_wire_product(a.builder, (pumice_sum){1}, PM_SUM(0, {a.index, 1}));
    pumice_wire below = pm_wire_product(a.builder, (pumice_sum){1}, PM_SUM(0, {a.index, -1}));
    return as_number(pumice_wire_select(is_at_least_zero(a), above, below), a, a);
}

pumice_wire pumice_wire_divide(pumice_wire a, pumice_wire b) {
    float divisor;
    if (!pm_wires_agree(a.builder, a, b))
        return pm_wire_failed(a);
    if (!pm_wire_constant(b, &divisor) || !isnormal(divisor) || !isnormal(1 / divisor) || !pm_is_step(fabsf(divisor)))
        return pm_wire_fail(a.builder, "real division is exact only by a constant power of two; multiply by the "
                                       "reciprocal, or divide integers");
    return scale(a, 1 / divisor);
}

/* A difference of two f32 values is zero only if they are equal, and rounding never changes its sign. */
pumice_wire pumice_wire_greater_equal(pumice_wire a, pumice_wire b) {
    if (!pm_wires_agree(a.builder, a, b))
        return pm_wire_failed(a);
    return pm_wire_test(a.builder, PM_SUM(0, {a.index, 1}, {b.index, -1}), 0);
}

pumice_wire pumice_wire_less_equal(pumice_wire a, pumice_wire b) {
    return pm_wires_agree(a.builder, a, b) ? pumice_wire_greater_equal(b, a) : pm_wire_failed(a);
}

pumice_wire pumice_wire_greater(pumice_wire a, pumice_wire b) {
    return pumice_wire_not(pumice_wire_less_equal(a, b));
}

pumice_wire pumice_wire_less(pumice_wire a, pumice_wire b) {
    return pumice_wire_not(pumice_wire_greater_equal(a, b));
}

pumice_wire pumice_wire_equal(pumice_wire a, pumice_wire b) {
    if (!pm_wires_agree(a.builder, a, b))
        return pm_wire_failed(a);
    if (pm_wire_facts(a).grid >= 0 && pm_wire_facts(b).grid >= 0)
        return pm_wire_test(a.builder, PM_SUM(0, {a.index, 1}, {b.index, -1}), PUMICE_ZERO_ABOVE);
    pumice_wire at_least = pumice_wire_greater_equal(a, b);
    return pumice_wire_and(at_least, pumice_wire_less_equal(a, b));
}

pumice_wire pumice_wire_not_equal(pumice_wire a, pumice_wire b) {
    return pumice_wire_not(pumice_wire_equal(a, b));
}

pumice_wire pumice_wire_to_bool(pumice_wire a) {
    if (!pm_wires_agree(a.builder, a, a))
        return pm_wire_failed(a);
    return a.kind == PUMICE_WIRE_BOOL ? a : pumice_wire_not_equal(a, pumice_wire_real(a.builder, 0));
}

pumice_wire pumice_wire_to_real(pumice_wire a) {
    return (pumice_wire){a.builder, a.index, PUMICE_WIRE_REAL};
}

/* The bool that `bit` negates, if it was made so. */
static bool find_negated(pumice_wire bit, pumice_wire *negated) {
    const pumice_op *op = &pm_wire_node(&bit.builder->wires, bit.index)->op;
    if (op->kind != PUMICE_OP_AFFINE || op->form.bias != 1 || op->form.count != 1 || op->form.terms[0].weight != -1)
        return false;
    *negated = (pumice_wire){bit.builder, op->form.terms[0].wire, PUMICE_WIRE_BOOL};
    return !pm_wire_facts(*negated).negative_zero;
}

pumice_wire pumice_wire_not(pumice_wire a) {
    if (!pm_wires_agree(a.builder, a, a))
        return pm_wire_failed(a);
    pumice_wire bit = pumice_wire_to_bool(a), negated;
    if (find_negated(bit, &negated))
        return negated;
    return pm_wire_as(pm_wire_sum(a.builder, PM_SUM(1, {bit.index, -1})), PUMICE_WIRE_BOOL);
}

typedef enum gate { AND, OR, XOR } gate;

static pumice_wire gate_with_constant(gate kind, pumice_wire bit, bool constant) {
    if (kind == XOR)
        return constant ? pumice_wire_not(bit) : bit;
    return constant == (kind == AND) ? bit : pumice_wire_bool(bit.builder, constant);
}

static pumice_wire apply_gate(gate kind, pumice_wire a, pumice_wire b) {
    if (!pm_wires_agree(a.builder, a, b))
        return pm_wire_failed(a);
    a = pumice_wire_to_bool(a);
    b = pumice_wire_to_bool(b);
    float value;
    if (pm_wire_constant(b, &value))
        return gate_with_constant(kind, a, value != 0);
    if (pm_wire_constant(a, &value))
        return gate_with_constant(kind, b, value != 0);
    uint32_t low = PM_MIN(a.index, b.index), high = PM_MAX(a.index, b.index);
    return pm_wire_test(a.builder, PM_SUM(kind == AND ? -2 : -1, {low, 1}, {high, 1}),
                        kind == XOR ? PUMICE_ZERO_ABOVE : 0);
}

pumice_wire pumice_wire_and(pumice_wire a, pumice_wire b) {
    return apply_gate(AND, a, b);
}

pumice_wire pumice_wire_or(pumice_wire a, pumice_wire b) {
    return apply_gate(OR, a, b);
}

pumice_wire pumice_wire_xor(pumice_wire a, pumice_wire b) {
    return apply_gate(XOR, a, b);
}

pumice_wire pumice_wire_select(pumice_wire condition, pumice_wire if_true, pumice_wire if_false) {
    pumice_circuit_builder *builder = condition.builder;
    if (!pm_wires_agree(builder, condition, if_true) || !pm_wires_agree(builder, condition, if_false))
        return pm_wire_failed(condition);
    pumice_wire_kind kind = pm_common_kind(if_true, if_false);
    pumice_wire bit = pumice_wire_to_bool(condition), negated;
    float value;
    if (pm_wire_constant(bit, &value) || if_true.index == if_false.index)
        return pm_wire_as(value != 0 ? if_true : if_false, kind);
    if (find_negated(bit, &negated))
        return pumice_wire_select(negated, if_false, if_true); /* NOLINT(readability-suspicious-call-argument) */
    uint32_t table[] = {if_false.index, if_true.index};
    return pm_wire_as(pm_wire_choose(builder, PM_SUM(0, {bit.index, 1}), table, 2, 0), kind);
}

pumice_wire pumice_wire_min(pumice_wire a, pumice_wire b) {
    return pumice_wire_select(pumice_wire_less_equal(a, b), a, b);
}

pumice_wire pumice_wire_max(pumice_wire a, pumice_wire b) {
    return pumice_wire_select(pumice_wire_greater_equal(a, b), a, b);
}

pumice_wire pm_wire_narrow(pumice_wire wire, float least, float most) {
    pumice_wire narrowed = pumice_wire_to_real(wire);
    if (pm_wire_facts(wire).least < least)
        narrowed = pumice_wire_max(narrowed, pumice_wire_real(wire.builder, least + 0.0F));
    if (pm_wire_facts(wire).most > most)
        narrowed = pumice_wire_min(narrowed, pumice_wire_real(wire.builder, most + 0.0F));
    return narrowed;
}

pumice_wire pumice_wire_round(pumice_wire a) {
    if (!pm_wires_agree(a.builder, a, a))
        return pm_wire_failed(a);
    pm_facts facts = pm_wire_facts(a);
    if (facts.grid >= 0)
        return pm_wire_as(facts.negative_zero ? scale(a, 1) : a, PUMICE_WIRE_INTEGER);
    if (facts.least < -MOST_ROUNDED || facts.most > MOST_ROUNDED)
        return pm_wire_fail(a.builder, "only a real within +-%d can be rounded, and this may range from %.9g to %.9g",
                            MOST_ROUNDED, facts.least, facts.most);
    pumice_wire raised = pm_wire_sum(a.builder, PM_SUM(ROUNDER, {a.index, 1}));
    return pm_wire_as(pm_wire_sum(a.builder, PM_SUM(-ROUNDER, {raised.index, 1})), PUMICE_WIRE_INTEGER);
}

pumice_wire pumice_wire_floor(pumice_wire a) {
    pumice_wire nearest = pumice_wire_round(a);
    if (!pm_wires_agree(a.builder, a, a) || pm_wire_facts(a).grid >= 0)
        return nearest;
    pm_facts facts = pm_wire_facts(a);
    pumice_wire below = pumice_wire_subtract(nearest, pumice_wire_less(a, nearest));
    return pm_wire_as(pm_wire_narrow(below, floorf(facts.least), floorf(facts.most)), PUMICE_WIRE_INTEGER);
}

pumice_wire pumice_wire_ceil(pumice_wire a) {
    return pumice_wire_negate(pumice_wire_floor(pumice_wire_negate(a)));
}

pumice_wire pumice_wire_truncate(pumice_wire a) {
    pumice_wire down = pumice_wire_floor(a), up = pumice_wire_ceil(a);
    if (!pm_wires_agree(a.builder, a, a))
        return pm_wire_failed(a);
    pm_facts facts = pm_wire_facts(a);
    pumice_wire inward = pumice_wire_select(is_at_least_zero(a), down, up);
    return pm_wire_as(pm_wire_narrow(inward, truncf(facts.least), truncf(facts.most)), PUMICE_WIRE_INTEGER);
}
