/* The builder's life, its sources and constants, and the four ops. */
#include "circuit/builder.h"

#include "circuit/circuit.h"
#include "circuit/floats.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

pumice_status pumice_circuit_builder_create(pumice_circuit_builder **builder, pumice_error *err) {
    *builder = PM_NEW(pumice_circuit_builder, 1);
    if (!*builder)
        return pm_fail_memory(err);
    (*builder)->wires.shares_ops = true;
    return PUMICE_OK;
}

void pumice_circuit_builder_destroy(pumice_circuit_builder *builder) {
    if (!builder)
        return;
    pm_wires_free(&builder->wires);
    pm_map_free(&builder->bits_of_wires);
    pm_free(builder->bits.items);
    pm_free(builder->cells.items);
    pm_free(builder);
}

pumice_status pumice_circuit_builder_check(const pumice_circuit_builder *builder, pumice_error *err) {
    return builder ? pm_wires_check(&builder->wires, err) : pm_fail(err, PUMICE_ERR_ARGUMENT, "the builder is NULL");
}

static bool is_working(const pumice_circuit_builder *builder) {
    return builder && !builder->wires.error.status;
}

static bool owns(const pumice_circuit_builder *builder, pumice_wire wire) {
    return wire.builder == builder && wire.index < builder->wires.nodes.count;
}

bool pm_wires_agree(pumice_circuit_builder *builder, pumice_wire a, pumice_wire b) {
    if (is_working(builder) && !(owns(builder, a) && owns(builder, b)))
        (void)pm_wire_fail(builder, "a wire belongs to another builder, or to none");
    return is_working(builder);
}

bool pm_wires_are_integers(pumice_wire a, pumice_wire b, const char *action) {
    if (pm_wires_agree(a.builder, a, b) && pm_common_kind(a, b) == PUMICE_WIRE_REAL)
        (void)pm_wire_fail(a.builder, "%s needs integers, and was given a real", action);
    return is_working(a.builder);
}

pumice_wire pm_wire_failed(pumice_wire any) {
    return (pumice_wire){any.builder};
}

/* A host that reads subnormals as zero must still see the signs of the ends. */
static float widened(float end, float outward) {
    uint32_t bits = pm_bits_of(end) ^ (outward < 0 ? 0x80000000 : 0);
    return bits > 0 && bits < pm_bits_of(FLT_MIN) ? outward : end;
}

pm_facts pm_wire_facts(pumice_wire wire) {
    pm_facts facts = pm_wire_node(&wire.builder->wires, wire.index)->facts;
    facts.least = widened(facts.least, -FLT_MIN);
    facts.most = widened(facts.most, FLT_MIN);
    return facts;
}

bool pm_wire_constant(pumice_wire wire, float *value) {
    return pm_is_constant_node(pm_wire_node(&wire.builder->wires, wire.index), value);
}

pumice_interval pumice_wire_get_range(pumice_wire wire) {
    return pm_wires_agree(wire.builder, wire, wire) ? pm_facts_range(pm_wire_facts(wire)) : (pumice_interval){0};
}

pumice_wire_kind pm_common_kind(pumice_wire a, pumice_wire b) {
    return PM_MIN(a.kind, b.kind);
}

pumice_wire pm_wire_as(pumice_wire wire, pumice_wire_kind kind) {
    pm_facts facts = pm_wire_facts(wire);
    if (kind != PUMICE_WIRE_REAL && (facts.least <= -PM_EXACT_INTEGERS || facts.most >= PM_EXACT_INTEGERS))
        return pm_wire_fail(wire.builder, "an integer may range from %.0f to %.0f, and must stay strictly inside +-%d",
                            facts.least, facts.most, PM_EXACT_INTEGERS);
    wire.kind = kind;
    return wire;
}

static pumice_wire add_op(pumice_circuit_builder *builder, pumice_op op) {
    fenv_t host = pm_enter_default_floats();
    pumice_wire wire = {builder, pm_wires_add(&builder->wires, op)};
    fesetenv(&host);
    return wire;
}

static pumice_wire add_index(pumice_circuit_builder *builder, pumice_sum position, const uint32_t *table, size_t count,
                             uint32_t flags) {
    fenv_t host = pm_enter_default_floats();
    pumice_wire wire = {builder, pm_wires_index(&builder->wires, position, table, count, flags)};
    fesetenv(&host);
    return wire;
}

static pumice_wire add_source(pumice_circuit_builder *builder, pumice_wire_kind kind, pumice_interval range) {
    uint32_t number = (uint32_t)builder->cells.count;
    if (kind == PUMICE_WIRE_BOOL)
        range = (pumice_interval){0, 1, 1};
    else if (kind == PUMICE_WIRE_INTEGER && range.step >= 0 && range.step < 1)
        range.step = 1;
    else if (range.step == 0) /* so that a range up to 0.1 takes 0.1f */
        range = (pumice_interval){(float)range.least, (float)range.most};
    pumice_cell_info cell = {range};
    if (pm_check_cell(&cell, number, PUMICE_ERR_ARGUMENT, &builder->wires.error) != PUMICE_OK)
        return (pumice_wire){builder};
    if (range.step != 0 && fmax(-range.least, range.most) > range.step * PM_EXACT_INTEGERS)
        return pm_wire_fail(builder, "cell %u: an f32 cannot hold every multiple of %.9g from %.9g to %.9g", number,
                            range.step, range.least, range.most);
    if (!PM_PUSH(&builder->cells, cell))
        return (pumice_wire){builder, pm_wires_fail_memory(&builder->wires)};
    return pm_wire_as((pumice_wire){builder, pm_wires_source(&builder->wires, number, pm_facts_of_source(&cell))},
                      kind);
}

static bool is_kind(pumice_circuit_builder *builder, pumice_wire_kind kind) {
    if (is_working(builder) && (unsigned)kind > PUMICE_WIRE_BOOL)
        (void)pm_wire_fail(builder, "%d is not a kind of wire", (int)kind);
    return is_working(builder);
}

pumice_wire pumice_wire_source(pumice_circuit_builder *builder, pumice_wire_kind kind, pumice_interval range) {
    if (!is_kind(builder, kind))
        return (pumice_wire){builder};
    fenv_t host = pm_enter_default_floats();
    pumice_wire wire = add_source(builder, kind, range);
    fesetenv(&host);
    return wire;
}

pumice_wire pumice_wire_real(pumice_circuit_builder *builder, float value) {
    return pumice_wire_affine(builder, (pumice_form){value});
}

pumice_wire pumice_wire_integer(pumice_circuit_builder *builder, int64_t value) {
    if (is_working(builder) && (value <= -PM_EXACT_INTEGERS || value >= PM_EXACT_INTEGERS))
        return pm_wire_fail(builder, "the integer %" PRId64 " is not strictly inside +-%d", value, PM_EXACT_INTEGERS);
    return (pumice_wire){builder, pumice_wire_real(builder, (float)value).index, PUMICE_WIRE_INTEGER};
}

pumice_wire pumice_wire_bool(pumice_circuit_builder *builder, bool value) {
    return (pumice_wire){builder, pumice_wire_real(builder, value).index, PUMICE_WIRE_BOOL};
}

static bool is_list(pumice_circuit_builder *builder, const void *items, size_t count, size_t least, const char *what) {
    if (is_working(builder) && (count < least || count > PM_EXACT_INTEGERS))
        (void)pm_wire_fail(builder, "there are %zu %s, and there must be %zu to %d", count, what, least,
                           PM_EXACT_INTEGERS);
    else if (is_working(builder) && count && !items)
        (void)pm_wire_fail(builder, "there are %zu %s, but their pointer is NULL", count, what);
    return is_working(builder);
}

/* The result borrows `terms`, and is empty after a failure. */
static pumice_sum read_form(pumice_circuit_builder *builder, pumice_form form, pm_terms *terms) {
    if (!is_list(builder, form.wires, form.count, 0, "terms") ||
        !is_list(builder, form.weights, form.count, 0, "weights"))
        return (pumice_sum){0};
    for (size_t i = 0; i < form.count && pm_wires_agree(builder, form.wires[i], form.wires[i]); i++)
        if (!PM_PUSH(terms, (pumice_term){form.wires[i].index, form.weights[i]}))
            (void)pm_wires_fail_memory(&builder->wires);
    return (pumice_sum){form.bias, (uint32_t)terms->count, terms->items};
}

static pumice_wire add_forms(pumice_circuit_builder *builder, pumice_op_kind kind, pumice_form form, pumice_form gate) {
    if (!is_working(builder))
        return (pumice_wire){builder};
    pm_terms terms = {0}, gate_terms = {0};
    pumice_op op = {kind, .form = read_form(builder, form, &terms)};
    op.other = read_form(builder, gate, &gate_terms);
    pumice_wire wire = add_op(builder, op);
    pm_free(gate_terms.items);
    pm_free(terms.items);
    return wire;
}

pumice_wire pumice_wire_affine(pumice_circuit_builder *builder, pumice_form form) {
    return add_forms(builder, PUMICE_OP_AFFINE, form, (pumice_form){0});
}

pumice_wire pumice_wire_reglu(pumice_circuit_builder *builder, pumice_form value, pumice_form gate) {
    return add_forms(builder, PUMICE_OP_REGLU, value, gate);
}

pumice_wire pumice_wire_boolean(pumice_circuit_builder *builder, pumice_form form) {
    pumice_wire wire = add_forms(builder, PUMICE_OP_BOOLEAN, form, (pumice_form){0});
    if (!is_working(builder))
        return wire;
    fenv_t host = pm_enter_default_floats();
    pm_facts facts = pm_facts_of_sum(builder->wires.nodes.items, builder->wires.nodes.items[wire.index].op.form);
    if (facts.least < 0 || facts.most > 1)
        wire = pm_wire_fail(builder, "a boolean's form must stay within 0 to 1, and this may range from %.9g to %.9g",
                            facts.least, facts.most);
    fesetenv(&host);
    return pm_wire_as(wire, PUMICE_WIRE_BOOL);
}

/* For pm_free; NULL after a failure. */
static uint32_t *start_table(pumice_wire position, const void *table, size_t count, uint32_t flags) {
    pumice_circuit_builder *builder = position.builder;
    if (pm_wires_agree(builder, position, position) && flags > (PUMICE_ZERO_BELOW | PUMICE_ZERO_ABOVE))
        (void)pm_wire_fail(builder, "%u is not a set of table flags", flags);
    if (!is_list(builder, table, count, 1, "table entries"))
        return NULL;
    uint32_t *entries = PM_NEW(uint32_t, count);
    if (!entries)
        (void)pm_wires_fail_memory(&builder->wires);
    return entries;
}

static pumice_wire finish_table(pumice_wire position, uint32_t *entries, size_t count, uint32_t flags,
                                pumice_wire_kind kind) {
    if (!entries)
        return pm_wire_failed(position);
    pumice_wire wire = add_index(position.builder, PM_SUM(0, {position.index, 1}), entries, count, flags);
    pm_free(entries);
    return pm_wire_as(wire, kind);
}

pumice_wire pumice_wire_index(pumice_wire position, const pumice_wire *table, size_t count, uint32_t flags) {
    uint32_t *entries = start_table(position, table, count, flags);
    pumice_wire common = {.kind = PUMICE_WIRE_BOOL};
    for (size_t i = 0; entries && i < count && pm_wires_agree(position.builder, table[i], table[i]); i++) {
        entries[i] = table[i].index;
        common.kind = pm_common_kind(common, table[i]);
    }
    return finish_table(position, entries, count, flags, common.kind);
}

pumice_wire pumice_wire_lookup(pumice_wire position, pumice_wire_kind kind, const float *table, size_t count,
                               uint32_t flags) {
    pumice_circuit_builder *builder = position.builder;
    uint32_t *entries = is_kind(builder, kind) ? start_table(position, table, count, flags) : NULL;
    for (size_t i = 0; entries && i < count; i++) {
        float value = table[i];
        if (kind == PUMICE_WIRE_BOOL ? value != 0 && value != 1 : kind == PUMICE_WIRE_INTEGER && value != floorf(value))
            (void)pm_wire_fail(builder, "table entry %zu, %.9g, is not %s", i, value,
                               kind == PUMICE_WIRE_BOOL ? "0 or 1" : "an integer");
        entries[i] = pumice_wire_real(builder, value).index;
    }
    return finish_table(position, entries, count, flags, kind);
}

static pumice_wire add_constant(pumice_circuit_builder *builder, float value) {
    return add_op(builder, (pumice_op){PUMICE_OP_AFFINE, .form.bias = value});
}

static pumice_wire folded(pumice_wire wire) {
    float value;
    return pm_wire_constant(wire, &value) ? add_constant(wire.builder, value) : wire;
}

/* A sum of two parts is the same in either order. The result may borrow `kept`. */
static pumice_sum with_constant_first(pumice_circuit_builder *builder, pumice_sum form, pumice_term *kept) {
    float value;
    for (uint32_t i = 0; form.count == 2 && pm_bits_of(form.bias) == 0 && i < 2; i++) {
        if (fabsf(form.terms[i].weight) == 1 && pm_wire_constant((pumice_wire){builder, form.terms[i].wire}, &value)) {
            *kept = form.terms[1 - i];
            float bias = form.terms[i].weight < 0 ? -value : value;
            return (pumice_sum){pm_is_negative_zero(bias) ? 0 : bias, 1, kept};
        }
    }
    return form;
}

pumice_wire pm_wire_sum(pumice_circuit_builder *builder, pumice_sum form) {
    pumice_term kept;
    return folded(add_op(builder, (pumice_op){PUMICE_OP_AFFINE, .form = with_constant_first(builder, form, &kept)}));
}

pumice_wire pm_wire_product(pumice_circuit_builder *builder, pumice_sum value, pumice_sum gate) {
    return folded(add_op(builder, (pumice_op){PUMICE_OP_REGLU, 0, value, gate}));
}

pumice_wire pm_wire_choose(pumice_circuit_builder *builder, pumice_sum position, const uint32_t *table, size_t count,
                           uint32_t flags) {
    pumice_term kept;
    return folded(add_index(builder, with_constant_first(builder, position, &kept), table, count, flags));
}

pumice_wire pm_wire_test(pumice_circuit_builder *builder, pumice_sum form, uint32_t flags) {
    uint32_t one = add_constant(builder, 1).index;
    return pm_wire_as(pm_wire_choose(builder, form, &one, 1, flags | PUMICE_ZERO_BELOW), PUMICE_WIRE_BOOL);
}

pumice_status pumice_circuit_compile(pumice_circuit_builder *builder, const pumice_wire *outputs, size_t output_count,
                                     const pumice_circuit_desc *desc, pumice_circuit **circuit, pumice_error *err) {
    *circuit = NULL;
    PM_TRY(pumice_circuit_builder_check(builder, err));
    for (size_t i = 0; i < output_count; i++)
        if (!outputs || !owns(builder, outputs[i]))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "output %zu is a wire of another builder, or of none", i);
    uint32_t *roots = PM_NEW(uint32_t, output_count);
    if (!roots)
        return pm_fail_memory(err);
    for (size_t i = 0; i < output_count; i++)
        roots[i] = outputs[i].index;
    pm_circuit_parts parts = {&builder->wires, builder->cells.items, builder->cells.count, roots, output_count};
    pumice_status status = pm_circuit_create(&parts, desc, circuit, err);
    pm_free(roots);
    return status;
}
