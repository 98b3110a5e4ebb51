/* Compiles a circuit: keeps what its outputs need, lowers that, and plans for the CPU and the GPU. */
#include "circuit/circuit.h"

#include "circuit/floats.h"
#include "text/unicode.h"

#include <math.h>

enum { DEFAULT_STAGE_STATEMENTS = 2000, OBSERVED_RECORDS = 32 };

pumice_status pm_check_cell(const pumice_cell_info *cell, uint32_t number, pumice_status wrong, pumice_error *err) {
    pumice_interval range = cell->range;
    if (number >= PM_MOST_CELLS)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the circuit has more than %d sources", PM_MOST_CELLS);
    if (!isfinite(range.least) || !isfinite(range.most))
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "cell %u: its range, %g to %g, allows an infinity or a NaN", number,
                       range.least, range.most);
    if (!pm_is_step(range.step))
        return pm_fail(err, wrong, "cell %u: its step is %.9g, and must be 0 or a power of two from 2^-149 to 2^127",
                       number, range.step);
    pm_facts facts = pm_facts_of_range(range);
    if (facts.overflows || facts.least > facts.most)
        return pm_fail(err, wrong, "cell %u: its range, %.9g to %.9g with step %.9g, holds no f32", number, range.least,
                       range.most, range.step);
    if (cell->tagged && cell->tag >= number)
        return pm_fail(err, wrong, "cell %u: its tag, cell %u, does not come before it", number, cell->tag);
    if (cell->tagged && cell->variant > PM_EXACT_INTEGERS)
        return pm_fail(err, wrong, "cell %u: its variant, %u, is above %d", number, cell->variant, PM_EXACT_INTEGERS);
    return PUMICE_OK;
}

static bool copy_cells(pumice_circuit *circuit, const pumice_cell_info *given) {
    pumice_cell_info *cells = PM_ARENA_NEW(&circuit->arena, pumice_cell_info, circuit->info.source_count);
    for (uint32_t i = 0; cells && i < circuit->info.source_count; i++) {
        cells[i] = given[i];
        size_t bytes = cells[i].value_count * sizeof(float);
        if (bytes && !(cells[i].values = (const void *)pm_arena_copy(&circuit->arena, given[i].values, bytes)))
            return false;
    }
    circuit->info.sources = cells;
    return cells != NULL;
}

static pumice_status keep_needed(pumice_circuit *circuit, const pm_circuit_parts *parts, pumice_error *err) {
    pumice_circuit_info *info = &circuit->info;
    uint32_t *outputs = PM_ARENA_NEW(&circuit->arena, uint32_t, info->output_count);
    pumice_interval *ranges = PM_ARENA_NEW(&circuit->arena, pumice_interval, info->output_count);
    if (!outputs || !ranges || !copy_cells(circuit, parts->cells))
        return pm_fail_memory(err);
    info->outputs = memcpy(outputs, parts->outputs, info->output_count * sizeof *outputs);
    info->output_ranges = ranges;
    PM_TRY(pm_wires_extract(parts->wires, outputs, info->output_count, &circuit->wires, err));
    info->op_count = (uint32_t)circuit->wires.nodes.count - info->source_count;

    uint32_t *layers = pm_wires_layers(&circuit->wires);
    if (!layers)
        return pm_fail_memory(err);
    for (uint32_t i = 0; i < info->output_count; i++) {
        ranges[i] = pm_facts_range(circuit->wires.nodes.items[outputs[i]].facts);
        info->layer_count = PM_MAX(info->layer_count, layers[outputs[i]]);
    }
    pm_free(layers);
    return PUMICE_OK;
}

static pumice_status describe(pumice_circuit *circuit, pm_span text, pumice_status wrong, pumice_error *err) {
    for (size_t offset = 0; offset < text.size; offset += pm_character_at(text, offset).size)
        if (pm_character_at(text, offset).code == PM_NOT_UTF8)
            return pm_fail(err, wrong, "byte %zu of the description is not UTF-8", offset + 1);
    circuit->info.description = pm_arena_copy(&circuit->arena, text.bytes, text.size);
    return circuit->info.description ? PUMICE_OK : pm_fail_memory(err);
}

static pumice_status observe_sizes(const pumice_circuit *circuit, float *sizes, float *values, pumice_error *err) {
    for (uint32_t seed = 0; seed < OBSERVED_RECORDS; seed++) {
        pumice_circuit_sample(circuit, seed, values);
        if (!pm_circuit_evaluate(circuit, values))
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, PM_OVERFLOW_MESSAGE);
        for (size_t wire = 0; wire < circuit->wires.nodes.count; wire++)
            sizes[wire] = PM_MAX(sizes[wire], fabsf(values[wire]));
    }
    return PUMICE_OK;
}

/* Intervals cannot see that x - relu(x - 1) stays below 1, and files are full of such forms. So where they prove no
 * bound, some records suggest one, and every record is checked against it. */
static pumice_status lower(pumice_circuit *circuit, pumice_error *err) {
    if (!pm_wires_may_overflow(&circuit->wires))
        return pm_circuit_lower(&circuit->wires, &circuit->info, NULL, &circuit->program, err);
    size_t count = circuit->wires.nodes.count;
    float *sizes = PM_NEW(float, 2 * count);
    pumice_status status = sizes ? observe_sizes(circuit, sizes, sizes + count, err) : pm_fail_memory(err);
    if (status == PUMICE_OK)
        status = pm_circuit_lower(&circuit->wires, &circuit->info, sizes, &circuit->program, err);
    pm_free(sizes);
    return status;
}

static pumice_status compile(pumice_circuit *circuit, const pm_circuit_parts *parts, pumice_circuit_desc options,
                             pumice_error *err) {
    pumice_circuit_info *info = &circuit->info;
    if (parts->cell_count == 0 || parts->output_count == 0 || parts->output_count > PM_MOST_CELLS)
        return pm_fail(err, parts->is_from_file ? PUMICE_ERR_UNSUPPORTED : PUMICE_ERR_ARGUMENT,
                       "the circuit has %zu sources and %zu outputs, and needs 1 to %d of each", parts->cell_count,
                       parts->output_count, PM_MOST_CELLS);
    info->source_count = (uint32_t)parts->cell_count;
    info->output_count = (uint32_t)parts->output_count;
    PM_TRY(options.description ? describe(circuit, pm_span_of(options.description), PUMICE_ERR_ARGUMENT, err)
                               : describe(circuit, parts->description, PUMICE_ERR_FORMAT, err));
    PM_TRY(keep_needed(circuit, parts, err));
    PM_TRY(lower(circuit, err));
    uint32_t length = options.stage_statements ? options.stage_statements : DEFAULT_STAGE_STATEMENTS;
    PM_TRY(pm_stages_plan(&circuit->program, length, &circuit->stages, err));
    PM_TRY(pm_circuit_assemble(&circuit->program, &circuit->stages, &circuit->code, err));

    for (uint32_t wire = info->source_count; wire < circuit->program.wires.nodes.count; wire++) {
        uint32_t statements = pm_statement_count(&circuit->program.wires.nodes.items[wire].op);
        info->statement_count += statements;
        info->emulated_count += circuit->program.emulated[wire] ? statements : 0;
    }
    info->stage_count = circuit->stages.count;
    info->carried_value_count = circuit->stages.carried_count;
    info->carry_bytes = circuit->stages.carry_words * sizeof(uint32_t);
    return PUMICE_OK;
}

pumice_status pm_circuit_create(const pm_circuit_parts *parts, const pumice_circuit_desc *desc,
                                pumice_circuit **circuit, pumice_error *err) {
    pumice_circuit_desc options;
    PM_TRY(PM_DESC_READ(pumice_circuit_desc, &options, desc, err));
    pumice_circuit *created = PM_NEW(pumice_circuit, 1);
    if (!created)
        return pm_fail_memory(err);
    fenv_t host = pm_enter_default_floats();
    pumice_status status = compile(created, parts, options, err);
    fesetenv(&host);
    if (status == PUMICE_OK)
        *circuit = created;
    else
        pumice_circuit_destroy(created);
    return status;
}

void pumice_circuit_destroy(pumice_circuit *circuit) {
    if (!circuit)
        return;
    pm_circuit_code_free(&circuit->code);
    pm_stages_free(&circuit->stages);
    pm_circuit_program_free(&circuit->program);
    pm_wires_free(&circuit->wires);
    pm_arena_free(&circuit->arena);
    pm_free(circuit);
}

const pumice_circuit_info *pumice_circuit_get_info(const pumice_circuit *circuit) {
    return &circuit->info;
}

const pumice_op *pumice_circuit_get_op(const pumice_circuit *circuit, uint32_t wire, pumice_interval *range) {
    if (wire >= circuit->wires.nodes.count)
        return NULL;
    if (range)
        *range = pm_facts_range(circuit->wires.nodes.items[wire].facts);
    return &circuit->wires.nodes.items[wire].op;
}
