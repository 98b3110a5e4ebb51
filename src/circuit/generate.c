/* Writes a stage as straight-line WGSL: its ops, and the unpacking and packing around them. @exact keeps the driver
 * from fusing or regrouping. */
#include "circuit/generate.h"

#include "circuit/floats.h"
#include "circuit/write_op.h"

#include <math.h>

static const char exact_source[] = {
#include "exact.wgsl.inc"
};
static const char interpreter_source[] = {
#include "interpret.wgsl.inc"
};

typedef struct generator {
    pm_op_writer out;
    const pm_stages *stages;
    uint32_t stage;
    bool *is_defined;            /* by wire */
    bool *has_input, *has_carry; /* by word: whether `iN` or `cN` holds it */
    bool *is_packing;            /* by carry word: whether `pN` collects it */
    pm_words packing;
} generator;

static bool is_literal(const generator *g, uint32_t wire) {
    return pm_is_literal(&g->out.nodes[wire].op);
}

/* In a record that breaks an assumed range a value may outgrow its bits, and must not spoil the neighbour by which that
 * is noticed. */
static void put_packed(generator *g, uint32_t wire, pm_place place) {
    if (place.bits == PM_RAW_BITS) {
        pm_write_bits(&g->out, wire);
        return;
    }
    pm_write_text(&g->out, "((pack(");
    pm_write_float(&g->out, wire);
    pm_write_text(&g->out, ", ");
    pm_write_number(&g->out, place.scale);
    pm_write_text(&g->out, ", ");
    pm_write_number(&g->out, place.lift);
    pm_write_text(&g->out, ")");
    if (g->out.program->has_doubt)
        PM_WRITE(&g->out, " & 0x%xu", (1U << place.bits) - 1);
    PM_WRITE(&g->out, ") << %uu)", place.shift);
}

static void carry_on(generator *g, uint32_t wire) {
    pm_place place = g->stages->carried[wire];
    if (!place.bits || g->stages->made_in[wire] != g->stage)
        return;
    if (place.bits == PM_RAW_BITS) {
        PM_WRITE(&g->out, "    carry[carried + %uu] = ", place.word * PM_TILE);
    } else if (g->is_packing[place.word]) {
        PM_WRITE(&g->out, "    p%u |= ", place.word);
    } else {
        PM_WRITE(&g->out, "    var p%u = ", place.word);
        g->is_packing[place.word] = true;
        g->out.text.failed |= !PM_PUSH(&g->packing, place.word);
    }
    put_packed(g, wire, place);
    pm_write_text(&g->out, ";\n");
}

/* The bits stay where they are, if that is among the 23 of a fraction, so most of a word's parts share one shift. */
static void put_unpacked(generator *g, char name, pm_place place) {
    enum { FRACTION_BITS = 23, UPPER_PART = PM_RAW_BITS - FRACTION_BITS };
    int moved = place.shift + place.bits <= FRACTION_BITS ? 0 : PM_MIN(place.shift, UPPER_PART);
    int left = place.shift - moved;
    PM_WRITE(&g->out, "unpack((%c%u >> %du) & 0x%xu, ", name, place.word, moved, ((1U << place.bits) - 1) << left);
    pm_write_number(&g->out, ldexpf(1 / place.scale, -left));
    pm_write_text(&g->out, ", ");
    pm_write_number(&g->out, (0x1p23F - place.lift - ldexpf(0x1p23F, -left)) / place.scale);
    pm_write_text(&g->out, ")");
}

/* Unpacks a value of the host or of an earlier stage, as late as possible. */
static void fetch(generator *g, uint32_t wire) {
    if (g->is_defined[wire] || is_literal(g, wire))
        return;
    bool is_input = g->stages->made_in[wire] == g->stage, emulated = g->out.program->emulated[wire];
    pm_place place = is_input ? g->stages->inputs[wire] : g->stages->carried[wire];
    bool *has_word = is_input ? &g->has_input[place.word] : &g->has_carry[place.word];
    char name = is_input ? 'i' : 'c';
    if (!*has_word)
        PM_WRITE(&g->out, "    let %c%u = %s + %uu];\n", name, place.word, is_input ? "inputs[read" : "carry[carried",
                 place.word * PM_TILE);
    *has_word = g->is_defined[wire] = true;
    if (place.bits == PM_RAW_BITS) {
        PM_WRITE(&g->out, emulated ? "    let v%u = %c%u;\n" : "    let v%u = bitcast<f32>(%c%u);\n", wire, name,
                 place.word);
    } else {
        PM_WRITE(&g->out, emulated ? "    let v%u = bits_of(" : "    let v%u = (", wire);
        put_unpacked(g, name, place);
        pm_write_text(&g->out, ");\n");
    }
    carry_on(g, wire);
}

static void put_op(generator *g, uint32_t wire) {
    const pumice_op *op = &g->out.nodes[wire].op;
    for (uint32_t i = 0; i < pm_read_count(op); i++)
        fetch(g, op->form.terms[i].wire);
    pm_write_op(&g->out, wire);
    g->is_defined[wire] = true;
    carry_on(g, wire);
}

static void put_outputs(generator *g) {
    const pm_place *places = g->stages->outputs;
    for (uint32_t start = 0, end = 0; start < g->out.program->output_count; start = end) {
        while (end < g->out.program->output_count && places[end].word == places[start].word)
            end++;
        if (g->stages->written_in[places[start].word] != g->stage)
            continue;
        for (uint32_t i = start; i < end; i++)
            fetch(g, g->out.program->outputs[i]);
        PM_WRITE(&g->out, "    outputs[written + %uu] = ", places[start].word * PM_TILE);
        for (uint32_t i = start; i < end; i++) {
            put_packed(g, g->out.program->outputs[i], places[i]);
            pm_write_text(&g->out, i + 1 < end ? " | " : ";\n");
        }
    }
}

static void put_stage(generator *g) {
    const pm_stages *stages = g->stages;
    PM_WRITE(&g->out,
             "%s\n@compute @workgroup_size(TILE)\n"
             "@exact fn main(@builtin(workgroup_id) tile: vec3u, @builtin(local_invocation_index) lane: u32) {\n"
             "    let read = tile.x * %uu + lane;\n"
             "    let written = tile.x * %uu + lane;\n"
             "    let carried = tile.x * %uu + lane;\n",
             exact_source, stages->input_words * PM_TILE, stages->output_words * PM_TILE,
             stages->carry_words * PM_TILE);
    for (uint32_t wire = stages->starts.items[g->stage]; wire < stages->starts.items[g->stage + 1]; wire++)
        if (!is_literal(g, wire))
            put_op(g, wire);
    for (uint32_t wire = 0; wire < g->out.program->source_count; wire++)
        if (stages->made_in[wire] == g->stage)
            fetch(g, wire);
    put_outputs(g);
    for (size_t i = 0; i < g->packing.count; i++)
        PM_WRITE(&g->out, "    carry[carried + %uu] = p%u;\n", g->packing.items[i] * PM_TILE, g->packing.items[i]);
    pm_write_text(&g->out, "}\n");
}

pumice_status pumice_circuit_get_wgsl(const pumice_circuit *circuit, uint32_t stage, char **text, pumice_error *err) {
    const pm_stages *stages = &circuit->stages;
    size_t wire_count = circuit->program.wires.nodes.count;
    *text = NULL;
    if (stage >= stages->count)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "there is no stage %u; the circuit has %u, counted from 0", stage,
                       stages->count);
    generator g = {{&circuit->program, circuit->program.wires.nodes.items}, stages, stage};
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
    if (g.out.text.failed) {
        pm_free(g.out.text.bytes);
        return pm_fail_memory(err);
    }
    *text = g.out.text.bytes;
    return PUMICE_OK;
}

char *pm_interpreter_wgsl(void) {
    return pm_format("%s\n%s", exact_source, interpreter_source);
}
