/* Interval arithmetic in f32. Rounding to nearest never reverses an order, so the ends need no margin, and it never
 * takes a value off a grid of powers of two. */
#include "circuit/facts.h"

#include "base/status.h"
#include "circuit/floats.h"

#include <float.h>
#include <math.h>

static bool holds_zero(pm_facts x) {
    return x.least <= 0 && x.most >= 0;
}

/* The spacing of the f32 values at the end of the range that is nearest to zero. */
static int spacing_of(pm_facts x) {
    if (holds_zero(x))
        return x.least == x.most ? PM_COARSEST_GRID : PM_FINEST_GRID;
    int exponent = (int)(pm_bits_of(x.least > 0 ? x.least : x.most) >> 23 & 0xff);
    return PM_MAX(exponent, 1) - 150;
}

static pm_facts make(float least, float most, int grid, bool negative_zero) {
    pm_facts made = {.least = isfinite(least) ? least : -FLT_MAX,
                     .most = isfinite(most) ? most : FLT_MAX,
                     .overflows = !isfinite(least) || !isfinite(most)};
    int spacing = spacing_of(made);
    made.grid = (int16_t)PM_MIN(PM_MAX(grid, spacing), PM_COARSEST_GRID);
    made.negative_zero = negative_zero && holds_zero(made);
    made.subnormal = made.met_subnormal = made.grid < PM_NORMAL_GRID && made.least <= FLT_MIN && made.most >= -FLT_MIN;
    return made;
}

static pm_facts derived_from(pm_facts result, pm_facts a, pm_facts b) {
    result.met_subnormal |= a.met_subnormal || b.met_subnormal;
    result.overflows |= a.overflows || b.overflows;
    return result;
}

/* A reader meets the value, and not how it was made. */
static pm_facts operand(const pm_circuit_node *nodes, uint32_t wire) {
    pm_facts facts = nodes[wire].facts;
    facts.met_subnormal = facts.subnormal;
    facts.overflows = false;
    return facts;
}

pm_facts pm_facts_of_constant(float value) {
    uint32_t bits = pm_bits_of(value), exponent = bits >> 23 & 0xff;
    uint32_t significand = (bits & 0x7fffff) | (exponent ? 0x800000 : 0);
    int grid = significand ? (int)PM_MAX(exponent, 1) - 150 + __builtin_ctz(significand) : PM_COARSEST_GRID;
    return make(value, value, grid, pm_is_negative_zero(value));
}

static float round_up(double value, double step) {
    double on_grid = step != 0 && fabs(value) <= FLT_MAX ? ceil(value / step) * step : value;
    float rounded = (float)on_grid;
    return rounded < value ? nextafterf(rounded, INFINITY) : rounded;
}

pm_facts pm_facts_of_range(pumice_interval range) {
    return make(round_up(range.least, range.step), -round_up(-range.most, range.step),
                range.step != 0 ? ilogb(range.step) : PM_FINEST_GRID, true);
}

static pm_facts either(pm_facts a, pm_facts b) {
    pm_facts both = make(PM_MIN(a.least, b.least), PM_MAX(a.most, b.most), PM_MIN(a.grid, b.grid),
                         a.negative_zero || b.negative_zero);
    both.subnormal = both.met_subnormal = a.subnormal || b.subnormal;
    return derived_from(both, a, b);
}

pm_facts pm_facts_of_source(const pumice_cell_info *cell) {
    pm_facts facts = pm_facts_of_range(cell->range);
    return cell->tagged ? either(facts, pm_facts_of_constant(-0.0F)) : facts;
}

static pm_facts add(pm_facts a, pm_facts b) {
    /* A sum that is much smaller than one side cancelled it, so the other side was of that size too. */
    int grid = PM_MIN(a.grid, b.grid);
    if (!holds_zero(a))
        grid = PM_MAX(grid, spacing_of(a) - 1);
    if (!holds_zero(b))
        grid = PM_MAX(grid, spacing_of(b) - 1);
    return derived_from(make(a.least + b.least, a.most + b.most, grid, a.negative_zero && b.negative_zero), a, b);
}

static bool may_have_minus(pm_facts x) {
    return x.least < 0 || x.negative_zero;
}

static pm_facts multiply(pm_facts a, pm_facts b) {
    float corners[] = {a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most};
    float least = PM_MIN(PM_MIN(corners[0], corners[1]), PM_MIN(corners[2], corners[3]));
    float most = PM_MAX(PM_MAX(corners[0], corners[1]), PM_MAX(corners[2], corners[3]));
    bool signs_may_differ = (may_have_minus(a) && b.most >= 0) || (may_have_minus(b) && a.most >= 0);
    return derived_from(make(least, most, a.grid + b.grid, signs_may_differ), a, b);
}

pm_facts pm_facts_of_sum(const pm_circuit_node *nodes, pumice_sum sum) {
    pm_facts total = pm_facts_of_constant(sum.bias);
    for (const pumice_term *term = sum.terms; term != sum.terms + sum.count; term++)
        total = add(total, multiply(pm_facts_of_constant(term->weight), operand(nodes, term->wire)));
    return total;
}

static pm_facts relu(pm_facts x) {
    return derived_from(make(PM_MAX(x.least, 0), PM_MAX(x.most, 0), x.grid, false), x, x);
}

uint32_t pm_index_entry(const pumice_op *op, float position) {
    double entry = (double)floorf(position) - op->first;
    return entry > 0 ? (uint32_t)PM_MIN(entry, op->other.count - 1) : 0;
}

static bool is_constant(const pm_circuit_node *nodes, uint32_t wire, float wanted) {
    float value;
    return pm_is_constant_node(&nodes[wire], &value) && value == wanted;
}

/* The difference x - y whose sign `op` selects by, where x and y are each a wire or a constant. Else NULL. */
static const pumice_sum *deciding_difference(const pm_circuit_node *nodes, const pumice_op *op) {
    pumice_sum position = op->form;
    if (op->first != 0 || op->other.count != 2 || position.count != 1 || position.bias != 0 ||
        position.terms[0].weight != 1)
        return NULL;
    const pumice_op *test = &nodes[position.terms[0].wire].op;
    if (test->kind != PUMICE_OP_INDEX || test->first != -1 || test->other.count != 2 ||
        !is_constant(nodes, test->other.terms[0].wire, 0) || !is_constant(nodes, test->other.terms[1].wire, 1) ||
        test->form.count + (test->form.bias != 0) > 2)
        return NULL;
    for (uint32_t i = 0; i < test->form.count; i++)
        if (fabsf(test->form.terms[i].weight) != 1)
            return NULL;
    return &test->form;
}

/* A select that gives one of the two values which it compares, as min and max do, bounds that one by the other. */
static pm_facts bounded_by_test(const pm_circuit_node *nodes, const pumice_sum *difference, uint32_t wire,
                                bool passed) {
    pm_facts facts = operand(nodes, wire);
    for (uint32_t i = 0; difference && i < difference->count; i++) {
        if (difference->terms[i].wire != wire)
            continue;
        float sign = difference->terms[i].weight;
        pumice_sum rest = {difference->bias, difference->count - 1, &difference->terms[1 - i]};
        pm_facts bound = multiply(pm_facts_of_constant(-sign), pm_facts_of_sum(nodes, rest));
        if ((sign > 0) == passed)
            facts.least = PM_MIN(PM_MAX(facts.least, bound.least), facts.most);
        else
            facts.most = PM_MAX(PM_MIN(facts.most, bound.most), facts.least);
    }
    return facts;
}

static pm_facts read_table(const pm_circuit_node *nodes, const pumice_op *op, pm_facts position) {
    const pumice_sum *difference = deciding_difference(nodes, op);
    uint32_t first = pm_index_entry(op, position.least), last = pm_index_entry(op, position.most);
    pm_facts result = bounded_by_test(nodes, difference, op->other.terms[first].wire, first == 1);
    for (uint32_t i = first + 1; i <= last; i++)
        result = either(result, bounded_by_test(nodes, difference, op->other.terms[i].wire, i == 1));
    return derived_from(result, position, position);
}

static pm_facts assumed_within(pm_facts x, float bound) {
    x.least = PM_MIN(PM_MAX(x.least, -bound), x.most);
    x.most = PM_MAX(PM_MIN(x.most, bound), x.least);
    return x;
}

pm_facts pm_facts_of_op(const pm_circuit_node *nodes, const pumice_op *op) {
    pm_facts value = pm_facts_of_sum(nodes, op->form);
    switch (op->kind) {
    case PUMICE_OP_REGLU:
        return multiply(value, relu(pm_facts_of_sum(nodes, op->other)));
    case PUMICE_OP_BOOLEAN:
        return add(add(value, pm_facts_of_constant(PM_BOOLEAN_ROUNDER)), pm_facts_of_constant(-PM_BOOLEAN_ROUNDER));
    case PUMICE_OP_INDEX:
        return read_table(nodes, op, value);
    default:
        return op->first ? assumed_within(value, ldexpf(1, op->first)) : value;
    }
}

pumice_interval pm_facts_range(pm_facts facts) {
    return (pumice_interval){facts.least + 0.0, facts.most + 0.0,
                             facts.grid > PM_FINEST_GRID ? ldexp(1, facts.grid) : 0};
}

bool pm_is_step(double step) {
    int exponent;
    return step == 0 || (step >= 0x1p-149 && step <= 0x1p127 && frexp(step, &exponent) == 0.5);
}

/* By bits, because the builder asks in the host's floating-point state. */
bool pm_is_constant_node(const pm_circuit_node *node, float *value) {
    bool is_literal = node->op.kind == PUMICE_OP_AFFINE && node->op.form.count == 0;
    uint32_t least = pm_bits_of(node->facts.least), most = pm_bits_of(node->facts.most);
    bool is_zero = (least | most) << 1 == 0;
    *value = is_literal ? node->op.form.bias : pm_float_of(is_zero ? 0 : least);
    return is_literal || ((least == most || is_zero) && !node->facts.negative_zero && !node->facts.overflows);
}

bool pm_product_is_exact(float weight, pm_facts x) {
    int grid = pm_facts_of_constant(weight).grid;
    double size = fabs((double)weight);
    return size == ldexp(1, grid) || size * PM_MAX(-x.least, x.most) <= ldexp(PM_EXACT_INTEGERS, grid + x.grid);
}
