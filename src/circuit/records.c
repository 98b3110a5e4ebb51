#include "circuit/records.h"

#include "circuit/floats.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The SIMD loops test a grid by adding 2^23 steps, which must not overflow. */
#define MOST_FAST_STEP 0x1p100

/* An integer field takes part only as far as every integer is an f32. */
static const struct field_traits {
    const char *name;
    size_t bytes;
    float least, most;
} TRAITS[] = {
    [PUMICE_FIELD_F32] = {"f32", 4, -FLT_MAX, FLT_MAX},
    [PUMICE_FIELD_BOOL] = {"bool", 1, 0, 1},
    [PUMICE_FIELD_U8] = {"u8", 1, 0, UINT8_MAX},
    [PUMICE_FIELD_I8] = {"i8", 1, INT8_MIN, INT8_MAX},
    [PUMICE_FIELD_U16] = {"u16", 2, 0, UINT16_MAX},
    [PUMICE_FIELD_I16] = {"i16", 2, INT16_MIN, INT16_MAX},
    [PUMICE_FIELD_U32] = {"u32", 4, 0, PM_EXACT_INTEGERS},
    [PUMICE_FIELD_I32] = {"i32", 4, -PM_EXACT_INTEGERS, PM_EXACT_INTEGERS},
    [PUMICE_FIELD_U64] = {"u64", 8, 0, PM_EXACT_INTEGERS},
    [PUMICE_FIELD_I64] = {"i64", 8, -PM_EXACT_INTEGERS, PM_EXACT_INTEGERS},
};

static pumice_status check_layout(pumice_record_layout layout, uint32_t cells, const char *what, pumice_error *err) {
    size_t count = 0;
    if (!layout.fields)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the %s have %zu fields, but their pointer is NULL", what,
                       layout.field_count);
    for (size_t i = 0; i < layout.field_count; i++) {
        pumice_field field = layout.fields[i];
        size_t elements = PM_MAX(field.count, 1);
        if ((unsigned)field.type >= PM_COUNT(TRAITS))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "field %zu of the %s: %d is not a type", i, what, (int)field.type);
        if (field.offset > layout.size || elements > (layout.size - field.offset) / TRAITS[field.type].bytes)
            return pm_fail(err, PUMICE_ERR_ARGUMENT,
                           "field %zu of the %s, %zu %s at offset %zu, passes their size of %zu", i, what, elements,
                           TRAITS[field.type].name, field.offset, layout.size);
        count += PM_MIN(elements, UINT32_MAX);
    }
    if (count != cells)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the fields of the %s hold %zu values, and the circuit has %u", what,
                       count, cells);
    return PUMICE_OK;
}

static pumice_status list_columns(pm_arena *arena, pumice_record_layout layout, uint32_t cells, const char *what,
                                  pm_columns *columns, pumice_error *err) {
    const pumice_field flat = {PUMICE_FIELD_F32, 0, cells};
    if (layout.field_count == 0)
        layout = (pumice_record_layout){&flat, 1, layout.size ? layout.size : cells * sizeof(float)};
    PM_TRY(check_layout(layout, cells, what, err));
    *columns = (pm_columns){PM_ARENA_NEW(arena, pm_column, cells), 0, layout.size};
    for (const pumice_field *field = layout.fields; field != layout.fields + layout.field_count; field++) {
        const char *name = field->name ? pm_arena_copy(arena, field->name, strlen(field->name)) : NULL;
        if (!columns->items || (field->name && !name))
            return pm_fail_memory(err);
        for (size_t i = 0, bytes = TRAITS[field->type].bytes; i < PM_MAX(field->count, 1); i++)
            columns->items[columns->count++] =
                (pm_column){field->type, field->offset + i * bytes, bytes, name, field->count > 1 ? i : SIZE_MAX};
    }
    return PUMICE_OK;
}

static void bound_source(pm_record_format *format, pm_column *column, const pumice_cell_info *cell) {
    struct field_traits field = TRAITS[column->type];
    pm_facts facts = pm_facts_of_source(cell);
    format->has_rules |= cell->tagged || cell->value_count || cell->range.step > MOST_FAST_STEP;
    column->least = PM_MAX(facts.least, field.least);
    column->most = PM_MIN(facts.most, field.most);
    column->step = cell->range.step > MOST_FAST_STEP ? 0 : (float)cell->range.step;
    column->is_checked = column->type == PUMICE_FIELD_BOOL || field.bytes >= 4 || column->step > 1 ||
                         column->least > field.least || column->most < field.most;
}

static bool is_packed_word(const pm_record_format *format, uint32_t cell) {
    const pm_column *columns = format->sources.items + cell;
    const pm_place *places = format->circuit->stages.inputs + cell;
    for (uint32_t i = 0; i < 4; i++)
        if (cell + i == format->sources.count || columns[i].type != PUMICE_FIELD_U8 || columns[i].is_checked ||
            columns[i].offset != columns[0].offset + i || places[i].shift != 8 * i || places[i].bits != 8 ||
            places[i].scale != 1 || places[i].lift != 0x1p23F)
            return false;
    return !format->has_rules;
}

static void bound_result(pm_column *column, pumice_interval range) {
    column->least = TRAITS[column->type].least;
    column->most = TRAITS[column->type].most;
    column->step = column->type == PUMICE_FIELD_F32 ? 0 : 1;
    column->is_checked = range.least < column->least || range.most > column->most || range.step < column->step;
}

pumice_status pm_record_format_init(pm_record_format *format, const pumice_circuit *circuit,
                                    const pumice_circuit_runner_desc *desc, pumice_error *err) {
    const pumice_circuit_info *info = &circuit->info;
    format->circuit = circuit;
    PM_TRY(list_columns(&format->arena, desc->records, info->source_count, "records", &format->sources, err));
    PM_TRY(list_columns(&format->arena, desc->results, info->output_count, "results", &format->results, err));
    for (uint32_t i = 0; i < info->source_count; i++)
        bound_source(format, &format->sources.items[i], &info->sources[i]);
    for (uint32_t i = 0; i < info->source_count; i++)
        format->sources.items[i].is_packed_word = is_packed_word(format, i);
    for (uint32_t i = 0; i < info->output_count; i++)
        bound_result(&format->results.items[i], info->output_ranges[i]);
    return PUMICE_OK;
}

static bool is_in_range(const pumice_cell_info *cell, float value) {
    return value >= cell->range.least && value <= cell->range.most;
}

static bool is_on_grid(const pumice_cell_info *cell, float value) {
    return cell->range.step == 0 || value / cell->range.step == floor(value / cell->range.step);
}

static bool is_listed(const pumice_cell_info *cell, float value) {
    for (uint32_t i = 0; i < cell->value_count; i++)
        if (cell->values[i] == value)
            return true;
    return cell->value_count == 0;
}

uint32_t pm_find_refused_cell(const pumice_circuit_info *info, const float *values, size_t stride, bool *in_use) {
    for (uint32_t i = 0; i < info->source_count; i++) {
        const pumice_cell_info *cell = &info->sources[i];
        float value = values[i * stride];
        in_use[i] = !cell->tagged || (in_use[cell->tag] && values[cell->tag * stride] == (float)cell->variant);
        if (in_use[i] ? !is_in_range(cell, value) || !is_on_grid(cell, value) || !is_listed(cell, value) : value != 0)
            return i;
    }
    return info->source_count;
}

/* An integer field, extended to 64 bits. */
static uint64_t read_integer(const pm_column *column, const uint8_t *record) {
    struct field_traits field = TRAITS[column->type];
    uint64_t bits = 0, sign = field.least < 0 ? (uint64_t)1 << (8 * field.bytes - 1) : 0;
    memcpy(&bits, record + column->offset, field.bytes);
    return (bits ^ sign) - sign;
}

static double read_field(const pm_column *column, const uint8_t *record) {
    uint64_t bits = read_integer(column, record);
    if (column->type == PUMICE_FIELD_F32)
        return pm_float_of((uint32_t)bits);
    return TRAITS[column->type].least < 0 ? (double)(int64_t)bits : (double)bits;
}

static bool fits_field(const pm_column *column, double value) {
    struct field_traits field = TRAITS[column->type];
    return column->type == PUMICE_FIELD_F32 || (value >= field.least && value <= field.most && value == floor(value));
}

static pumice_status refuse(const pm_column *column, const char *what, uint32_t number, pumice_error *err) {
    if (!column->name)
        pm_error_prefix(err, "%s %u", what, number);
    else if (column->element == SIZE_MAX)
        pm_error_prefix(err, "%s %u (%s)", what, number, column->name);
    else
        pm_error_prefix(err, "%s %u (%s[%zu])", what, number, column->name, column->element);
    return PUMICE_ERR_ARGUMENT;
}

static void describe_misfit(const pm_column *column, const char *value, pumice_error *err) {
    struct field_traits field = TRAITS[column->type];
    pm_error_set(err, PUMICE_ERR_ARGUMENT, "%s is not an integer from %.0f to %.0f, as a field of type %s needs", value,
                 field.least, field.most, field.name);
}

static void describe_refusal(const pm_column *column, const pumice_cell_info *cell, const uint8_t *record, bool in_use,
                             pumice_error *err) {
    const pumice_status status = PUMICE_ERR_ARGUMENT;
    pumice_interval range = cell->range;
    double value = read_field(column, record);
    uint64_t bits = read_integer(column, record);
    char text[32];
    if (column->type == PUMICE_FIELD_F32)
        snprintf(text, sizeof text, "%.9g", value);
    else
        snprintf(text, sizeof text, "%s%" PRIu64, value < 0 ? "-" : "", value < 0 ? 0 - bits : bits);
    if (!in_use)
        pm_error_set(err, status, "%s should be 0, because cell %u does not select variant %u", text, cell->tag,
                     cell->variant);
    else if (!(value >= range.least && value <= range.most))
        pm_error_set(err, status, "%s is outside its range, %.9g to %.9g", text, range.least, range.most);
    else if (!fits_field(column, value))
        describe_misfit(column, text, err);
    else if (!is_on_grid(cell, (float)value))
        pm_error_set(err, status, "%s is off its grid, the multiples of %.9g from %.9g to %.9g", text, range.step,
                     range.least, range.most);
    else
        pm_error_set(err, status, "%s is not one of its %u allowed values from %.9g to %.9g", text, cell->value_count,
                     range.least, range.most);
}

static pumice_status read_record(const pm_record_format *format, const uint8_t *record, float *values, bool *in_use,
                                 pumice_error *err) {
    const pumice_circuit_info *info = &format->circuit->info;
    const pm_column *columns = format->sources.items;
    for (uint32_t i = 0; i < info->source_count; i++) {
        double value = read_field(&columns[i], record);
        values[i] = fits_field(&columns[i], value) ? (float)value : NAN;
    }
    uint32_t cell = pm_find_refused_cell(info, values, 1, in_use);
    if (cell == info->source_count)
        return PUMICE_OK;
    describe_refusal(&columns[cell], &info->sources[cell], record, in_use[cell], err);
    return refuse(&columns[cell], "cell", cell, err);
}

static pumice_status write_result(const pm_record_format *format, const float *values, uint8_t *result,
                                  pumice_error *err) {
    for (uint32_t i = 0; i < format->results.count; i++) {
        const pm_column *column = &format->results.items[i];
        float value = values[format->circuit->info.outputs[i]];
        if (!fits_field(column, value)) {
            char text[32];
            snprintf(text, sizeof text, "%.9g", value);
            describe_misfit(column, text, err);
            return refuse(column, "output", i, err);
        }
        int64_t bits = column->type == PUMICE_FIELD_F32 ? pm_bits_of(value) : (int64_t)value;
        memcpy(result + column->offset, &bits, column->bytes);
    }
    return PUMICE_OK;
}

pumice_status pm_run_reference(const pm_record_format *format, pm_records part, size_t *done, pumice_error *err) {
    float *values = PM_NEW(float, format->circuit->wires.nodes.count);
    bool *in_use = PM_NEW(bool, format->sources.count);
    pumice_status status = values && in_use ? PUMICE_OK : pm_fail_memory(err);
    for (size_t i = 0; i < part.count && status == PUMICE_OK; i++) {
        pm_records one = pm_records_from(format, part, i, 1);
        status = read_record(format, one.records, values, in_use, err);
        if (status == PUMICE_OK && !pm_circuit_evaluate(format->circuit, values))
            status = pm_fail(err, PUMICE_ERR_ARGUMENT, "its values make the circuit overflow to an infinity");
        if (status == PUMICE_OK)
            status = write_result(format, values, one.results, err);
        *done += status == PUMICE_OK;
    }
    pm_free(in_use);
    pm_free(values);
    return status;
}
