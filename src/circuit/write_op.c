#include "circuit/write_op.h"

#include "circuit/floats.h"

#include <math.h>

void pm_write_text(pm_op_writer *out, const char *text) {
    pm_string_append(&out->text, text, strlen(text));
}

void pm_write_number(pm_op_writer *out, float value) {
    pm_string_append_double(&out->text, value + 0.0, 9);
    pm_write_text(out, "f");
}

static bool is_literal(const pm_op_writer *out, uint32_t wire) {
    return pm_is_literal(&out->nodes[wire].op);
}

void pm_write_float(pm_op_writer *out, uint32_t wire) {
    if (is_literal(out, wire))
        pm_write_number(out, out->nodes[wire].op.form.bias);
    else
        PM_WRITE(out, out->program->emulated[wire] ? "bitcast<f32>(v%u)" : "v%u", wire);
}

void pm_write_bits(pm_op_writer *out, uint32_t wire) {
    if (is_literal(out, wire))
        PM_WRITE(out, "0x%xu", pm_bits_of(out->nodes[wire].op.form.bias));
    else
        PM_WRITE(out, out->program->emulated[wire] ? "v%u" : "bits_of(v%u)", wire);
}

static bool is_fused(const pm_op_writer *out, pumice_term term) {
    return fabsf(term.weight) != 1 && !is_literal(out, term.wire) &&
           pm_product_is_exact(term.weight, out->nodes[term.wire].facts);
}

static void put_product(pm_op_writer *out, pumice_term term, const char *between) {
    if (is_literal(out, term.wire)) {
        pm_write_number(out, term.weight * out->nodes[term.wire].op.form.bias);
        return;
    }
    if (fabsf(term.weight) != 1) {
        pm_write_number(out, term.weight);
        pm_write_text(out, between);
    } else if (term.weight < 0) {
        pm_write_text(out, "-");
    }
    pm_write_float(out, term.wire);
}

static void put_form(pm_op_writer *out, pumice_sum form) {
    uint32_t start = form.bias == 0 && form.count > 0;
    for (uint32_t i = form.count; i-- > start;) {
        pm_write_text(out, is_fused(out, form.terms[i]) ? "fma(" : "(");
        if (is_fused(out, form.terms[i])) {
            put_product(out, form.terms[i], ", ");
            pm_write_text(out, ", ");
        }
    }
    if (start)
        put_product(out, form.terms[0], " * ");
    else
        pm_write_number(out, form.bias);
    for (uint32_t i = start; i < form.count; i++) {
        if (!is_fused(out, form.terms[i])) {
            pm_write_text(out, " + ");
            put_product(out, form.terms[i], " * ");
        }
        pm_write_text(out, ")");
    }
}

static void put_emulated_form(pm_op_writer *out, pumice_sum form) {
    for (uint32_t i = 0; i < form.count; i++)
        pm_write_text(out, "exact_add(");
    PM_WRITE(out, "0x%xu", pm_bits_of(form.bias));
    for (const pumice_term *term = form.terms; term != form.terms + form.count; term++) {
        bool is_unit = fabsf(term->weight) == 1;
        if (is_unit)
            pm_write_text(out, term->weight < 0 ? ", SIGN ^ " : ", ");
        else
            PM_WRITE(out, ", exact_multiply(0x%xu, ", pm_bits_of(term->weight));
        pm_write_bits(out, term->wire);
        pm_write_text(out, is_unit ? ")" : "))");
    }
}

/* Whether the position is a sum of small integers, whose bias may therefore be moved. */
static bool is_integer_sum(const pm_op_writer *out, const pumice_op *op) {
    double reach = fabs((double)op->form.bias) + fabs((double)op->first) + PM_MOST_CHOICES;
    bool is_integer = op->form.bias == floorf(op->form.bias);
    for (const pumice_term *term = op->form.terms; term != op->form.terms + op->form.count; term++) {
        pm_facts facts = out->nodes[term->wire].facts;
        is_integer &= facts.grid >= 0 && term->weight == floorf(term->weight);
        reach += fabs((double)term->weight) * PM_MAX(-facts.least, facts.most);
    }
    return is_integer && reach <= PM_EXACT_INTEGERS;
}

static void put_choice(pm_op_writer *out, uint32_t wire) {
    pumice_sum table = out->nodes[wire].op.other;
    void (*put)(pm_op_writer *, uint32_t) = out->program->emulated[wire] ? pm_write_bits : pm_write_float;
    for (uint32_t i = 1; i < table.count; i++)
        pm_write_text(out, "select(");
    put(out, table.terms[0].wire);
    for (uint32_t i = 1; i < table.count; i++) {
        pm_write_text(out, ", ");
        put(out, table.terms[i].wire);
        PM_WRITE(out, ", x%u >= %df)", wire, out->nodes[wire].op.first + (int32_t)i);
    }
}

/* Whether the table is 0, 1 or 0, 1, 0 over integers, as those of comparisons and logic are. */
static bool is_integer_test(const pm_op_writer *out, uint32_t wire) {
    const pumice_op *op = &out->nodes[wire].op;
    if (op->kind != PUMICE_OP_INDEX || op->other.count > 3 || out->program->emulated[wire])
        return false;
    for (uint32_t i = 0; i < op->other.count; i++)
        if (!is_literal(out, op->other.terms[i].wire) || out->nodes[op->other.terms[i].wire].op.form.bias != (i == 1))
            return false;
    return is_integer_sum(out, op);
}

/* GPUs add, and saturate for free, at twice the rate at which they compare or select. */
static void put_integer_test(pm_op_writer *out, const pumice_op *op) {
    bool is_bump = op->other.count == 3;
    pm_write_text(out, is_bump ? "saturate(1f - abs(" : "saturate(");
    put_form(out, (pumice_sum){op->form.bias - (float)op->first - (float)is_bump, op->form.count, op->form.terms});
    pm_write_text(out, is_bump ? "))" : ")");
}

static void put_terms_in_turn(pm_op_writer *out, char name, uint32_t wire, pumice_sum form) {
    for (uint32_t i = 0; i < form.count; i++) {
        PM_WRITE(out, "        terms[%u] = vec2u(0x%xu, ", i, pm_bits_of(form.terms[i].weight));
        pm_write_bits(out, form.terms[i].wire);
        pm_write_text(out, ");\n");
    }
    PM_WRITE(out, "        %c%u = exact_sum(0x%xu, %uu);\n", name, wire, pm_bits_of(form.bias), form.count);
}

/* The hardware's sum, and a short loop in its place for a record with a tiny operand. */
static void define_guarded_form(pm_op_writer *out, char name, uint32_t wire, pumice_sum form) {
    PM_WRITE(out, "    var %c%u = bits_of(", name, wire);
    put_form(out, form);
    pm_write_text(out, ");\n    if false");
    for (uint32_t i = 0; i < form.count; i++) {
        if (out->nodes[form.terms[i].wire].facts.grid >= PM_SAFE_GRID)
            continue;
        pm_write_text(out, " | is_tiny(");
        pm_write_bits(out, form.terms[i].wire);
        pm_write_text(out, ")");
    }
    pm_write_text(out, " {\n");
    put_terms_in_turn(out, name, wire, form);
    pm_write_text(out, "    }\n");
}

static void define_form(pm_op_writer *out, char name, uint32_t wire, pumice_sum form) {
    bool emulated = out->program->emulated[wire];
    if (emulated && pm_can_guard(out->program, wire, form)) {
        define_guarded_form(out, name, wire, form);
        return;
    }
    PM_WRITE(out, "    let %c%u = ", name, wire);
    (emulated ? put_emulated_form : put_form)(out, form);
    pm_write_text(out, ";\n");
}

static void define_reglu(pm_op_writer *out, uint32_t wire) {
    const pumice_op *op = &out->nodes[wire].op;
    bool emulated = out->program->emulated[wire];
    define_form(out, 'g', wire, op->other);
    if (op->form.count == 0 && op->form.bias == 1) {
        PM_WRITE(out, emulated ? "    let v%u = exact_relu(g%u);\n" : "    let v%u = max(g%u, 0f);\n", wire, wire);
        return;
    }
    define_form(out, 'x', wire, op->form);
    PM_WRITE(out,
             emulated ? "    let v%u = exact_multiply(x%u, exact_relu(g%u));\n" : "    let v%u = x%u * max(g%u, 0f);\n",
             wire, wire, wire);
}

static void define_index(pm_op_writer *out, uint32_t wire) {
    const pumice_op *op = &out->nodes[wire].op;
    bool emulated = out->program->emulated[wire];
    define_form(out, emulated ? 'g' : 'x', wire, op->form);
    if (emulated)
        PM_WRITE(out, "    let x%u = position_of(g%u);\n", wire, wire);
    PM_WRITE(out, "    let v%u = ", wire);
    if (pm_is_lookup(op))
        PM_WRITE(out, "%s(look_up(x%u, %df, %df, %uu))", emulated ? "" : "bitcast<f32>", wire, op->first,
                 op->first + (int32_t)op->other.count - 1, out->program->table_starts[wire]);
    else
        put_choice(out, wire);
    pm_write_text(out, ";\n");
}

void pm_write_op(pm_op_writer *out, uint32_t wire) {
    const pumice_op *op = &out->nodes[wire].op;
    if (op->kind == PUMICE_OP_AFFINE) {
        define_form(out, 'v', wire, op->form);
    } else if (op->kind == PUMICE_OP_REGLU) {
        define_reglu(out, wire);
    } else if (is_integer_test(out, wire)) {
        PM_WRITE(out, "    let v%u = ", wire);
        put_integer_test(out, op);
        pm_write_text(out, ";\n");
    } else {
        define_index(out, wire);
    }
}
