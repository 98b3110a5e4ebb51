#include "circuit/program.h"

#include "circuit/floats.h"

#include <math.h>

/* Exponents. A range is assumed only once the proven one has grown past LOOSE_SIZE. It then takes in every exact
 * integer, and has a margin over what was seen. */
enum { LOOSE_SIZE = 32, LEAST_ASSUMED_SIZE = 25, ASSUMED_MARGIN = 5 };
enum { LEAST_GUARDED_TERMS = 3 };

static bool constant_of(const pm_wires *wires, uint32_t wire, float *value) {
    return pm_is_constant_node(pm_wire_node(wires, wire), value);
}

/* Folds leading constants into the bias, and makes ops of all but the last piece of a long form. The result borrows
 * `room`. */
static pumice_sum shorten(pm_wires *wires, pumice_sum form, pumice_term room[PM_MOST_TERMS]) {
    pumice_sum piece = {form.bias, 0, room};
    for (uint32_t i = 0; i < form.count; i++) {
        float value;
        if (piece.count == 0 && constant_of(wires, form.terms[i].wire, &value)) {
            piece.bias += form.terms[i].weight * value;
            continue;
        }
        if (piece.count == PM_MOST_TERMS) {
            room[0] = (pumice_term){pm_wires_affine(wires, piece), 1};
            piece = (pumice_sum){-0.0F, 1, room};
        }
        room[piece.count++] = form.terms[i];
    }
    return piece;
}

static bool all_are_constant(const pm_wires *wires, pumice_sum table) {
    float value;
    for (uint32_t i = 0; i < table.count; i++)
        if (!constant_of(wires, table.terms[i].wire, &value))
            return false;
    return true;
}

/* Each link of the chain chooses among the next few entries and, for all lower positions, the link before it. */
static uint32_t chain_choices(pm_wires *wires, pumice_op op) {
    uint32_t position = pm_wires_affine(wires, op.form), chosen = op.other.terms[0].wire;
    for (uint32_t done = 1; done < op.other.count; done += PM_MOST_CHOICES - 1) {
        pumice_term entries[PM_MOST_CHOICES] = {{chosen}};
        uint32_t added = PM_MIN(op.other.count - done, PM_MOST_CHOICES - 1);
        memcpy(entries + 1, op.other.terms + done, added * sizeof *entries);
        chosen = pm_wires_add(
            wires,
            (pumice_op){PUMICE_OP_INDEX, op.first + (int32_t)done - 1, PM_COPY_OF(position), {0, added + 1, entries}});
    }
    return chosen;
}

static uint32_t lower_index(pm_wires *wires, pumice_op op) {
    pm_facts position = pm_facts_of_sum(wires->nodes.items, op.form);
    uint32_t first = pm_index_entry(&op, position.least), last = pm_index_entry(&op, position.most);
    op.first += (int32_t)first;
    op.other = (pumice_sum){0, last - first + 1, op.other.terms + first};
    if (first == last && !position.overflows)
        return op.other.terms[0].wire;
    return pm_is_lookup(&op) && !all_are_constant(wires, op.other) ? chain_choices(wires, op) : pm_wires_add(wires, op);
}

static uint32_t lower_op(pm_wires *wires, pumice_op op) {
    pumice_term form[PM_MOST_TERMS], gate[PM_MOST_TERMS];
    op.form = shorten(wires, op.form, form);
    if (wires->error.status)
        return 0;
    if (op.kind == PUMICE_OP_INDEX)
        return lower_index(wires, op);
    if (op.kind == PUMICE_OP_BOOLEAN) {
        uint32_t raised = pm_wires_affine(wires, PM_SUM(PM_BOOLEAN_ROUNDER, {pm_wires_affine(wires, op.form), 1}));
        return pm_wires_affine(wires, PM_SUM(-PM_BOOLEAN_ROUNDER, {raised, 1}));
    }
    op.other = shorten(wires, op.other, gate);
    return pm_wires_add(wires, op);
}

static uint32_t lower_node(pm_wires *lowered, const pm_circuit_node *node, const uint32_t *numbers, pm_terms *terms) {
    float value;
    uint32_t wire = node->op.kind == PUMICE_OP_SOURCE
                        ? pm_wires_source(lowered, (uint32_t)node->op.first, node->facts)
                        : lower_op(lowered, pm_wires_renumber(lowered, &node->op, numbers, terms));
    return constant_of(lowered, wire, &value) ? pm_wires_constant(lowered, value) : wire;
}

/* The same value with a narrower range. `doubt` becomes 1 where that is wrong, which is seen before anything that
 * relies on it can overflow. */
static uint32_t assume_size(pm_wires *lowered, uint32_t wire, float seen, uint32_t *doubt) {
    const pm_circuit_node *node = pm_wire_node(lowered, wire);
    int exponent = PM_MAX(ilogbf(PM_MAX(seen, 1)) + ASSUMED_MARGIN, LEAST_ASSUMED_SIZE);
    if (node->op.kind == PUMICE_OP_SOURCE ||
        PM_MAX(-node->facts.least, node->facts.most) <= ldexp(1, PM_MAX(exponent, LOOSE_SIZE)))
        return wire;
    uint32_t one = pm_wires_constant(lowered, 1);
    pumice_sum verdicts = PM_SUM(0, {one}, {*doubt}, {*doubt}, {one});
    *doubt = pm_wires_add(lowered, (pumice_op){PUMICE_OP_INDEX, -2, PM_SUM(0, {wire, ldexpf(1, -exponent)}), verdicts});
    return pm_wires_add(lowered, (pumice_op){PUMICE_OP_AFFINE, exponent, PM_COPY_OF(wire)});
}

static pumice_status lower_wires(const pm_wires *wires, const pumice_circuit_info *info, const float *sizes,
                                 pm_circuit_program *program, pumice_error *err) {
    uint32_t *numbers = PM_NEW(uint32_t, wires->nodes.count);
    if (!numbers)
        return pm_fail_memory(err);
    pm_wires lowered = {0};
    pm_terms terms = {0};
    uint32_t doubt = pm_wires_constant(&lowered, 0);
    for (size_t wire = 0; wire < wires->nodes.count; wire++) {
        numbers[wire] = lower_node(&lowered, &wires->nodes.items[wire], numbers, &terms);
        if (sizes)
            numbers[wire] = assume_size(&lowered, numbers[wire], sizes[wire], &doubt);
    }
    if (pm_wires_may_overflow(&lowered))
        (void)pm_wires_fail(&lowered, PUMICE_ERR_UNSUPPORTED, PM_OVERFLOW_MESSAGE);
    program->outputs[0] = doubt;
    for (uint32_t i = 0; i < info->output_count; i++)
        program->outputs[program->has_doubt + i] = numbers[info->outputs[i]];
    pumice_status status = pm_wires_extract(&lowered, program->outputs, program->output_count, &program->wires, err);
    pm_wires_free(&lowered);
    pm_free(terms.items);
    pm_free(numbers);
    return status;
}

static bool add_table(pm_circuit_program *program, pm_map *tables, uint32_t wire) {
    const pm_circuit_node *nodes = program->wires.nodes.items;
    pumice_sum table = nodes[wire].op.other;
    pm_span key = {(const char *)table.terms, table.count * sizeof *table.terms};
    size_t start = program->constants.count;
    if (!pm_map_get(tables, key, &start)) {
        if (!pm_map_put(tables, key, start) || !PM_RESERVE(&program->constants, start + table.count))
            return false;
        for (uint32_t i = 0; i < table.count; i++)
            program->constants.items[program->constants.count++] = pm_bits_of(nodes[table.terms[i].wire].op.form.bias);
    }
    program->table_starts[wire] = (uint32_t)start;
    return true;
}

static bool gather_tables(pm_circuit_program *program) {
    pm_map tables = {0};
    bool has_memory = true;
    for (uint32_t wire = 0; wire < program->wires.nodes.count && has_memory; wire++)
        has_memory = !pm_is_lookup(&program->wires.nodes.items[wire].op) || add_table(program, &tables, wire);
    pm_map_free(&tables);
    return has_memory;
}

/* The sign of a zero changes nothing but the signs of other zeros. It passes through a table, and through a form
 * whose bias is -0; any other bias wipes it out. */
static void find_emulated(pm_circuit_program *program) {
    for (uint32_t i = 0; i < program->output_count; i++)
        program->needs_sign[program->outputs[i]] = true;
    for (size_t wire = program->wires.nodes.count; wire-- > 0;) {
        const pm_circuit_node *node = &program->wires.nodes.items[wire];
        program->needs_sign[wire] &= node->facts.negative_zero;
        program->emulated[wire] = program->needs_sign[wire] || node->facts.met_subnormal;
        bool is_index = node->op.kind == PUMICE_OP_INDEX;
        if (!program->needs_sign[wire] || !(is_index || pm_is_negative_zero(node->op.form.bias)))
            continue;
        pumice_sum passed = is_index ? node->op.other : node->op.form;
        for (uint32_t i = 0; i < passed.count; i++)
            program->needs_sign[passed.terms[i].wire] = true;
    }
}

pumice_status pm_circuit_lower(const pm_wires *wires, const pumice_circuit_info *info, const float *sizes,
                               pm_circuit_program *program, pumice_error *err) {
    program->source_count = info->source_count;
    program->has_doubt = sizes != NULL;
    program->output_count = program->has_doubt + info->output_count;
    program->outputs = PM_NEW(uint32_t, program->output_count);
    if (!program->outputs)
        return pm_fail_memory(err);
    PM_TRY(lower_wires(wires, info, sizes, program, err));
    size_t count = program->wires.nodes.count;
    program->table_starts = PM_NEW(uint32_t, count);
    program->emulated = PM_NEW(bool, count);
    program->needs_sign = PM_NEW(bool, count);
    if (!program->table_starts || !program->emulated || !program->needs_sign || !gather_tables(program))
        return pm_fail_memory(err);
    find_emulated(program);
    return PUMICE_OK;
}

bool pm_can_guard(const pm_circuit_program *program, uint32_t wire, pumice_sum form) {
    for (uint32_t i = 0; i < form.count; i++)
        if (pm_facts_of_constant(form.terms[i].weight).grid < PM_SAFE_GRID)
            return false;
    return form.count >= LEAST_GUARDED_TERMS && pm_facts_of_constant(form.bias).grid >= PM_NORMAL_GRID &&
           !(program->needs_sign[wire] && pm_is_negative_zero(form.bias));
}

void pm_circuit_program_free(pm_circuit_program *program) {
    pm_wires_free(&program->wires);
    pm_free(program->outputs);
    pm_free(program->constants.items);
    pm_free(program->table_starts);
    pm_free(program->emulated);
    pm_free(program->needs_sign);
}
