/* Writes a stage as straight-line WGSL. Wire N is `vN`: an f32 whose zero has no certain sign, or where it is emulated
 * a u32 with its exact bits. @exact keeps the driver from fusing or regrouping. */
#include "circuit/generate.h"

#include "circuit/floats.h"

#include <math.h>

static const char exact_source[] = {
#include "exact.wgsl.inc"
};
static const char interpreter_source[] = {
#include "interpret.wgsl.inc"
};

typedef struct generator {
    const pm_circuit_program *program;
    const pm_circuit_node *nodes;
    const pm_stages *stages;
    uint32_t stage;
    pm_string text;
    bool *is_defined;            /* by wire */
    bool *has_input, *has_carry; /* by word: whether `iN` or `cN` holds it */
    bool *is_packing;            /* by carry word: whether `pN` collects it */
    pm_words packing;
} generator;

#define PUT(g, ...) pm_string_printf(&(g)->text, __VA_ARGS__)

static void put_text(generator *g, const char *text) {
    pm_string_append(&g->text, text, strlen(text));
}

static void put_number(generator *g, float value) {
    pm_string_append_double(&g->text, value + 0.0, 9);
    put_text(g, "f");
}

static bool is_literal(const generator *g, uint32_t wire) {
    return pm_is_literal(&g->nodes[wire].op);
}

static void put_float(generator *g, uint32_t wire) {
    if (is_literal(g, wire))
        put_number(g, g->nodes[wire].op.form.bias);
    else
        PUT(g, g->program->emulated[wire] ? "bitcast<f32>(v%u)" : "v%u", wire);
}

static void put_bits(generator *g, uint32_t wire) {
    if (is_literal(g, wire))
        PUT(g, "0x%xu", pm_bits_of(g->nodes[wire].op.form.bias));
    else
        PUT(g, g->program->emulated[wire] ? "v%u" : "bits_of(v%u)", wire);
}

static void put_packed(generator *g, uint32_t wire, pm_place place) {
    if (place.bits == PM_RAW_BITS) {
        put_bits(g, wire);
        return;
    }
    put_text(g, "(pack(");
    put_float(g, wire);
    put_text(g, ", ");
    put_number(g, place.scale);
    put_text(g, ", ");
    put_number(g, place.lift);
    PUT(g, ") << %uu)", place.shift);
}

static void carry_on(generator *g, uint32_t wire) {
    pm_place place = g->stages->carried[wire];
    if (!place.bits || g->stages->made_in[wire] != g->stage)
        return;
    if (place.bits == PM_RAW_BITS) {
        PUT(g, "    carry[carried + %uu] = ", place.word * PM_TILE);
    } else if (g->is_packing[place.word]) {
        PUT(g, "    p%u |= ", place.word);
    } else {
        PUT(g, "    var p%u = ", place.word);
        g->is_packing[place.word] = true;
        g->text.failed |= !PM_PUSH(&g->packing, place.word);
    }
    put_packed(g, wire, place);
    put_text(g, ";\n");
}

/* The bits stay where they are, if that is among the 23 of a fraction, so most of a word's parts share one shift. */
static void put_unpacked(generator *g, char name, pm_place place) {
    enum { FRACTION_BITS = 23, UPPER_PART = PM_RAW_BITS - FRACTION_BITS };
    int moved = place.shift + place.bits <= FRACTION_BITS ? 0 : PM_MIN(place.shift, UPPER_PART);
    int left = place.shift - moved;
    PUT(g, "unpack((%c%u >> %du) & 0x%xu, ", name, place.word, moved, ((1U << place.bits) - 1) << left);
    put_number(g, ldexpf(1 / place.scale, -left));
    put_text(g, ", ");
    put_number(g, (0x1p23F - place.lift - ldexpf(0x1p23F, -left)) / place.scale);
    put_text(g, ")");
}

/* Unpacks a value of the host or of an earlier stage, as late as possible. */
static void fetch(generator *g, uint32_t wire) {
    if (g->is_defined[wire] || is_literal(g, wire))
        return;
    bool is_input = g->stages->made_in[wire] == g->stage, emulated = g->program->emulated[wire];
    pm_place place = is_input ? g->stages->inputs[wire] : g->stages->carried[wire];
    bool *has_word = is_input ? &g->has_input[place.word] : &g->has_carry[place.word];
    char name = is_input ? 'i' : 'c';
    if (!*has_word)
        PUT(g, "    let %c%u = %s + %uu];\n", name, place.word, is_input ? "inputs[read" : "carry[carried",
            place.word * PM_TILE);
    *has_word = g->is_defined[wire] = true;
    if (place.bits == PM_RAW_BITS) {
        PUT(g, emulated ? "    let v%u = %c%u;\n" : "    let v%u = bitcast<f32>(%c%u);\n", wire, name, place.word);
    } else {
        PUT(g, emulated ? "    let v%u = bits_of(" : "    let v%u = (", wire);
        put_unpacked(g, name, place);
        put_text(g, ");\n");
    }
    carry_on(g, wire);
}

static bool is_fused(const generator *g, pumice_term term) {
    return fabsf(term.weight) != 1 && !is_literal(g, term.wire) &&
           pm_product_is_exact(term.weight, g->nodes[term.wire].facts);
}

static void put_product(generator *g, pumice_term term, const char *between) {
    if (is_literal(g, term.wire)) {
        put_number(g, term.weight * g->nodes[term.wire].op.form.bias);
        return;
    }
    if (fabsf(term.weight) != 1) {
        put_number(g, term.weight);
        put_text(g, between);
    } else if (term.weight < 0) {
        put_text(g, "-");
    }
    put_float(g, term.wire);
}

static void put_form(generator *g, pumice_sum form) {
    uint32_t start = form.bias == 0 && form.count > 0;
    for (uint32_t i = form.count; i-- > start;) {
        put_text(g, is_fused(g, form.terms[i]) ? "fma(" : "(");
        if (is_fused(g, form.terms[i])) {
            put_product(g, form.terms[i], ", ");
            put_text(g, ", ");
        }
    }
    if (start)
        put_product(g, form.terms[0], " * ");
    else
        put_number(g, form.bias);
    for (uint32_t i = start; i < form.count; i++) {
        if (!is_fused(g, form.terms[i])) {
            put_text(g, " + ");
            put_product(g, form.terms[i], " * ");
        }
        put_text(g, ")");
    }
}

static void put_emulated_form(generator *g, pumice_sum form) {
    for (uint32_t i = 0; i < form.count; i++)
        put_text(g, "exact_add(");
    PUT(g, "0x%xu", pm_bits_of(form.bias));
    for (const pumice_term *term = form.terms; term != form.terms + form.count; term++) {
        bool is_unit = fabsf(term->weight) == 1;
        if (is_unit)
            put_text(g, term->weight < 0 ? ", SIGN ^ " : ", ");
        else
            PUT(g, ", exact_multiply(0x%xu, ", pm_bits_of(term->weight));
        put_bits(g, term->wire);
        put_text(g, is_unit ? ")" : "))");
    }
}

static void put_reglu(generator *g, const pumice_op *op, bool emulated) {
    bool is_relu = op->form.count == 0 && op->form.bias == 1;
    void (*put)(generator *, pumice_sum) = emulated ? put_emulated_form : put_form;
    if (!is_relu) {
        put_text(g, emulated ? "exact_multiply(" : "(");
        put(g, op->form);
        put_text(g, emulated ? ", " : " * ");
    }
    put_text(g, emulated ? "exact_relu(" : "max(");
    put(g, op->other);
    put_text(g, emulated ? ")" : ", 0f)");
    put_text(g, is_relu ? "" : ")");
}

/* Whether the position is a sum of small integers, whose bias may therefore be moved. */
static bool is_integer_sum(const generator *g, const pumice_op *op) {
    double reach = fabs((double)op->form.bias) + fabs((double)op->first) + PM_MOST_CHOICES;
    bool is_integer = op->form.bias == floorf(op->form.bias);
    for (const pumice_term *term = op->form.terms; term != op->form.terms + op->form.count; term++) {
        pm_facts facts = g->nodes[term->wire].facts;
        is_integer &= facts.grid >= 0 && term->weight == floorf(term->weight);
        reach += fabs((double)term->weight) * PM_MAX(-facts.least, facts.most);
    }
    return is_integer && reach <= PM_EXACT_INTEGERS;
}

static void put_position(generator *g, uint32_t wire) {
    const pumice_op *op = &g->nodes[wire].op;
    bool emulated = g->program->emulated[wire];
    PUT(g, emulated ? "    let x%u = position_of(" : "    let x%u = (", wire);
    (emulated ? put_emulated_form : put_form)(g, op->form);
    put_text(g, ");\n");
}

static void put_choice(generator *g, uint32_t wire) {
    pumice_sum table = g->nodes[wire].op.other;
    void (*put)(generator *, uint32_t) = g->program->emulated[wire] ? put_bits : put_float;
    for (uint32_t i = 1; i < table.count; i++)
        put_text(g, "select(");
    put(g, table.terms[0].wire);
    for (uint32_t i = 1; i < table.count; i++) {
        put_text(g, ", ");
        put(g, table.terms[i].wire);
        PUT(g, ", x%u >= %df)", wire, g->nodes[wire].op.first + (int32_t)i);
    }
}

/* Whether the table is 0, 1 or 0, 1, 0 over integers, as those of comparisons and logic are. */
static bool is_integer_test(const generator *g, uint32_t wire) {
    const pumice_op *op = &g->nodes[wire].op;
    if (op->kind != PUMICE_OP_INDEX || op->other.count > 3 || g->program->emulated[wire])
        return false;
    for (uint32_t i = 0; i < op->other.count; i++)
        if (!is_literal(g, op->other.terms[i].wire) || g->nodes[op->other.terms[i].wire].op.form.bias != (i == 1))
            return false;
    return is_integer_sum(g, op);
}

/* GPUs add, and saturate for free, at twice the rate at which they compare or select. */
static void put_integer_test(generator *g, const pumice_op *op) {
    bool is_bump = op->other.count == 3;
    put_text(g, is_bump ? "saturate(1f - abs(" : "saturate(");
    put_form(g, (pumice_sum){op->form.bias - (float)op->first - (float)is_bump, op->form.count, op->form.terms});
    put_text(g, is_bump ? "))" : ")");
}

static void put_op(generator *g, uint32_t wire) {
    const pumice_op *op = &g->nodes[wire].op;
    bool emulated = g->program->emulated[wire];
    for (uint32_t i = 0; i < pm_read_count(op); i++)
        fetch(g, op->form.terms[i].wire);
    bool is_test = is_integer_test(g, wire);
    if (op->kind == PUMICE_OP_INDEX && !is_test)
        put_position(g, wire);
    PUT(g, "    let v%u = ", wire);
    if (is_test)
        put_integer_test(g, op);
    else if (op->kind == PUMICE_OP_AFFINE)
        (emulated ? put_emulated_form : put_form)(g, op->form);
    else if (op->kind == PUMICE_OP_REGLU)
        put_reglu(g, op, emulated);
    else if (pm_is_lookup(op))
        PUT(g, "%s(look_up(x%u, %df, %df, %uu))", emulated ? "" : "bitcast<f32>", wire, op->first,
            op->first + (int32_t)op->other.count - 1, g->program->table_starts[wire]);
    else
        put_choice(g, wire);
    put_text(g, ";\n");
    g->is_defined[wire] = true;
    carry_on(g, wire);
}

static void put_outputs(generator *g) {
    const pm_place *places = g->stages->outputs;
    for (uint32_t start = 0, end = 0; start < g->program->output_count; start = end) {
        while (end < g->program->output_count && places[end].word == places[start].word)
            end++;
        if (g->stages->written_in[places[start].word] != g->stage)
            continue;
        for (uint32_t i = start; i < end; i++)
            fetch(g, g->program->outputs[i]);
        PUT(g, "    outputs[written + %uu] = ", places[start].word * PM_TILE);
        for (uint32_t i = start; i < end; i++) {
            put_packed(g, g->program->outputs[i], places[i]);
            put_text(g, i + 1 < end ? " | " : ";\n");
        }
    }
}

static void put_stage(generator *g) {
    const pm_stages *stages = g->stages;
    PUT(g,
        "%s\n@compute @workgroup_size(TILE)\n"
        "@exact fn main(@builtin(workgroup_id) tile: vec3u, @builtin(local_invocation_index) lane: u32) {\n"
        "    let read = tile.x * %uu + lane;\n"
        "    let written = tile.x * %uu + lane;\n"
        "    let carried = tile.x * %uu + lane;\n",
        exact_source, stages->input_words * PM_TILE, stages->output_words * PM_TILE, stages->carry_words * PM_TILE);
    for (uint32_t wire = stages->starts.items[g->stage]; wire < stages->starts.items[g->stage + 1]; wire++)
        if (!is_literal(g, wire))
            put_op(g, wire);
    for (uint32_t wire = 0; wire < g->program->source_count; wire++)
        if (stages->made_in[wire] == g->stage)
            fetch(g, wire);
    put_outputs(g);
    for (size_t i = 0; i < g->packing.count; i++)
        PUT(g, "    carry[carried + %uu] = p%u;\n", g->packing.items[i] * PM_TILE, g->packing.items[i]);
    put_text(g, "}\n");
}

pumice_status pumice_circuit_get_wgsl(const pumice_circuit *circuit, uint32_t stage, char **text, pumice_error *err) {
    const pm_stages *stages = &circuit->stages;
    size_t wire_count = circuit->program.wires.nodes.count;
    *text = NULL;
    if (stage >= stages->count)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "there is no stage %u; the circuit has %u, counted from 0", stage,
                       stages->count);
    generator g = {&circuit->program, circuit->program.wires.nodes.items, stages, stage};
    g.is_defined = PM_NEW(bool, wire_count + stages->input_words + 2 * stages->carry_words);
    if (!g.is_defined)
        return pm_fail_memory(err);
    g.has_input = g.is_defined + wire_count;
    g.has_carry = g.has_input + stages->input_words;
    g.is_packing = g.has_carry + stages->carry_words;
    fenv_t host = pm_enter_default_floats();
    put_stage(&g);
    fesetenv(&host);
    pm_free(g.packing.items);
    pm_free(g.is_defined);
    if (g.text.failed) {
        pm_free(g.text.bytes);
        return pm_fail_memory(err);
    }
    *text = g.text.bytes;
    return PUMICE_OK;
}

char *pm_interpreter_wgsl(void) {
    return pm_format("%s\n%s", exact_source, interpreter_source);
}
