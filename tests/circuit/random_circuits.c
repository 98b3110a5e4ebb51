/* Seeded random circuits, and records for them. */
#include "circuit/floats.h"
#include "circuits.h"

#include <math.h>
#include <stdlib.h>

enum { SOURCES = 7, MOST_TERMS = 40, MOST_ENTRIES = 40, DEEP_OUTPUTS = 6 };

typedef struct maker {
    circuit_shape shape;
    pumice_circuit_builder *builder;
    pumice_wire *wires;
    uint32_t count;
} maker;

typedef struct form_room {
    float weights[MOST_TERMS];
    pumice_wire wires[MOST_TERMS];
} form_room;

static uint32_t below(uint32_t count) {
    return random_bits() % count;
}

static float one_of(const float *values, size_t count) {
    return values[below((uint32_t)count)];
}

static double size_of(pumice_wire wire) {
    pumice_interval range = pumice_wire_get_range(wire);
    return fmax(-range.least, range.most);
}

static pumice_interval source_range(circuit_style style, uint32_t number) {
    static const pumice_interval ranges[STYLE_COUNT][4] = {
        [INTEGERS] = {{0, 255, 1}, {-100, 100, 1}, {0, 1, 1}, {-64, 64, 4}},
        [NEAR_2_TO_24] = {{0x1p24 - 40, 0x1p24, 1}, {-0x1p24, 0x1p24, 1}, {-3, 3, 0.5}, {0x1p23 - 4, 0x1p23, 0.5}},
        [REALS] = {{-4, 4}, {1, 1000}, {-2, 2, 0x1p-10}, {-3, -0.25}},
        [NEAR_ZERO] = {{-0x1p-124, 0x1p-124}, {-1, 1}, {-0x1p-140, 0x1p-140, 0x1p-149}, {0, 0x1p-110, 0x1p-126}}};
    return ranges[style][number % 4];
}

static float random_weight(circuit_style style) {
    static const float small[] = {1, 1, -1, -1, 2, -3, 0, 5}, fine[] = {0.5F, -0.25F, 0x1p-30F, 0x1.8p-64F, 0x1p-140F};
    if (style == INTEGERS || below(2))
        return one_of(small, PM_COUNT(small));
    return style == NEAR_ZERO && below(2) ? one_of(fine, PM_COUNT(fine)) : 2 * random_float();
}

static float random_constant(circuit_style style) {
    if (below(3) == 0)
        return below(2) ? 0.0F : -0.0F;
    float whole = (float)below(41) - 20;
    if (style == NEAR_ZERO)
        return below(4) ? ldexpf(whole, -149 + (int)below(30)) : whole;
    return style == INTEGERS ? whole : style == REALS ? 3 * random_float() : below(2) ? whole : 0x1p24F - whole;
}

static pumice_wire random_wire(const maker *m) {
    uint32_t reach = m->shape.is_wide || below(4) == 0 ? m->count : 4;
    return m->wires[m->count - 1 - below(reach)];
}

/* A term that could pass `limit` is scaled down, so that nothing overflows. */
static pumice_form random_form(const maker *m, form_room *room, double limit) {
    size_t count = below(16) ? below(4) + (below(4) > 0) : below(MOST_TERMS + 1);
    for (size_t i = 0; i < count; i++) {
        room->wires[i] = random_wire(m);
        room->weights[i] = random_weight(m->shape.style);
        double size = size_of(room->wires[i]);
        if (size > limit)
            room->weights[i] = ldexpf(room->weights[i], ilogb(limit) - ilogb(size));
    }
    return (pumice_form){random_constant(m->shape.style), room->weights, room->wires, count};
}

static pumice_wire random_boolean(const maker *m) {
    pumice_wire wire = random_wire(m);
    float weight = ldexpf(1, -2 - ilogb(fmax(size_of(wire), 0x1p-100)));
    return pumice_wire_boolean(m->builder, (pumice_form){0.5F, &weight, &wire, 1});
}

static pumice_wire random_table(const maker *m) {
    form_room room;
    pumice_wire position = below(2) ? random_wire(m) : pumice_wire_affine(m->builder, random_form(m, &room, 16));
    pumice_wire table[MOST_ENTRIES];
    size_t count = 1 + below(below(2) ? 4 : MOST_ENTRIES);
    bool is_constant = below(2);
    for (size_t i = 0; i < count; i++)
        table[i] = is_constant ? pumice_wire_real(m->builder, random_constant(m->shape.style)) : random_wire(m);
    return pumice_wire_index(position, table, count, below(4));
}

static pumice_wire random_op(const maker *m) {
    form_room room, gate_room;
    double limit = m->shape.style == INTEGERS ? 0x1p30 : 0x1p26;
    uint32_t kind = below(10);
    if (kind < 3)
        return pumice_wire_affine(m->builder, random_form(m, &room, limit));
    if (kind < 6) {
        pumice_form value = below(3) ? random_form(m, &room, limit) : (pumice_form){1};
        return pumice_wire_reglu(m->builder, value, random_form(m, &gate_room, limit));
    }
    if (kind > 6)
        return kind == 7 ? random_boolean(m) : random_table(m);
    pumice_wire a = random_wire(m), b = random_wire(m);
    return below(2) ? pumice_wire_min(a, b) : pumice_wire_max(a, b);
}

pumice_circuit *random_circuit(circuit_shape shape) {
    maker m = {shape, make_builder(), calloc(SOURCES + shape.op_count, sizeof(pumice_wire))};
    CHECK(m.wires);
    for (; m.count < SOURCES + shape.op_count; m.count++)
        m.wires[m.count] = m.count < SOURCES
                               ? pumice_wire_source(m.builder, PUMICE_WIRE_REAL, source_range(shape.style, m.count))
                               : pumice_wire_to_real(random_op(&m));
    size_t outputs = shape.shows_all ? m.count : shape.is_wide ? m.count / 3 : DEEP_OUTPUTS;
    pumice_circuit *circuit = finish_circuit(m.wires + m.count - outputs, outputs, shape.stage_statements);
    free(m.wires);
    return circuit;
}

static float random_cell(pumice_interval range) {
    double share = (double)random_float() / 2 + 0.5, value = range.least + share * (range.most - range.least);
    uint32_t kind = below(8);
    if (kind < 2)
        value = kind ? range.least : range.most;
    else if (kind < 4)
        value = ldexp(value, kind == 2 ? -(int)below(160) : -400);
    if (range.step != 0)
        value = trunc(value / range.step) * range.step;
    return (float)(value < range.least ? range.least : value > range.most ? range.most : value);
}

float *random_records(const pumice_circuit *circuit, size_t count) {
    const pumice_circuit_info *info = pumice_circuit_get_info(circuit);
    float *records = calloc(count * info->source_count, sizeof *records);
    CHECK(records);
    for (size_t i = 0; i < count * info->source_count; i++)
        records[i] = random_cell(info->sources[i % info->source_count].range);
    return records;
}
