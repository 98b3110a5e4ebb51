/* The CPU's interpreter. A form's sums for many records stay in eight registers, so a term costs a load, a product and
 * a sum for each, and decoding is paid once for all. The includer defines VECTOR_BYTES. */
#pragma once

#include "circuit/floats.h"
#include "circuit/lanes/lanes.h"

typedef float vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int32_t mask __attribute__((vector_size(VECTOR_BYTES), may_alias));
enum { WIDTH = VECTOR_BYTES / sizeof(float), REGISTERS = 8, SLOT_VECTORS = PM_TILE / WIDTH };

#define INLINED static inline __attribute__((always_inline))
/* Unrolled, so that the vectors stay in registers. */
#define PM_EACH(i, count) _Pragma("GCC unroll 8") for (size_t i = 0; (i) < (count); (i)++)

/* Returns the code after the form. */
INLINED const uint32_t *sum_form(const uint32_t *code, uint32_t count, const vector *slots, vector *sums) {
    float bias = pm_float_of(*code++);
    PM_EACH(i, REGISTERS)
        sums[i] = bias - (vector){0};
    for (; count > 0; count--, code += 2) {
        const vector *values = slots + (size_t)code[0] * SLOT_VECTORS;
        float weight = pm_float_of(code[1]);
        PM_EACH(i, REGISTERS)
            sums[i] += weight * values[i];
    }
    return code;
}

/* Each bound that a position reaches turns the bits of one entry into those of the next. */
INLINED void choose_constant(const uint32_t *code, uint32_t count, const vector *positions, mask *results) {
    float first = pm_float_of(code[0]);
    int32_t entries[PM_MOST_CHOICES];
    memcpy(entries, code + 1, count * sizeof *entries);
    PM_EACH(i, REGISTERS) {
        mask chosen = entries[0] + (mask){0};
        for (uint32_t entry = 1; entry < count; entry++)
            chosen ^= (positions[i] >= first + (float)entry) & (entries[entry] ^ entries[entry - 1]);
        results[i] = chosen;
    }
}

INLINED void choose_slot(const uint32_t *code, uint32_t count, const vector *positions, const vector *slots,
                         mask *results) {
    const mask *chosen = (const mask *)slots + (size_t)code[1] * SLOT_VECTORS;
    for (uint32_t entry = 1; entry < count; entry++, chosen = results) {
        const mask *next = (const mask *)slots + (size_t)code[1 + entry] * SLOT_VECTORS;
        float bound = pm_float_of(code[0]) + (float)entry;
        PM_EACH(i, REGISTERS)
            results[i] = chosen[i] ^ ((positions[i] >= bound) & (chosen[i] ^ next[i]));
    }
}

/* Replaces the positions with their entries. */
static void look_up(const uint32_t *code, const uint32_t *constants, float *restrict values) {
    float first = pm_float_of(code[0]), last = pm_float_of(code[1]);
    int32_t entries[REGISTERS * WIDTH];
    for (int i = 0; i < REGISTERS * WIDTH; i++) {
        float above = values[i] > first ? values[i] : first, position = above < last ? above : last;
        entries[i] = (int32_t)position - ((float)(int32_t)position > position) - (int32_t)first;
    }
    for (int i = 0; i < REGISTERS * WIDTH; i++)
        values[i] = pm_float_of(constants[code[2] + (uint32_t)entries[i]]);
}

/* Runs REGISTERS vectors of each slot. Returns the next instruction. */
INLINED const uint32_t *run_instruction(const uint32_t *code, const uint32_t *constants, vector *slots) {
    uint32_t instruction = code[0] & 0xff, count = code[0] >> 8 & 0xff, other = code[0] >> 16;
    vector *results = slots + (size_t)code[1] * SLOT_VECTORS, sums[REGISTERS];
    code = sum_form(code + 2, instruction == PM_DO_PRODUCT ? other : count, slots, sums);
    if (instruction == PM_DO_CONSTANT) {
        if (other == 2)
            choose_constant(code, 2, sums, (mask *)results);
        else if (other == 3)
            choose_constant(code, 3, sums, (mask *)results);
        else
            choose_constant(code, other, sums, (mask *)results);
        return code + 1 + other;
    }
    if (instruction == PM_DO_CHOOSE) {
        choose_slot(code, other, sums, slots, (mask *)results);
        return code + 1 + other;
    }
    if (instruction == PM_DO_PRODUCT) {
        PM_EACH(i, REGISTERS)
            results[i] = (vector)((sums[i] > 0) & (mask)sums[i]);
        code = sum_form(code, count, slots, sums);
        PM_EACH(i, REGISTERS)
            results[i] *= sums[i];
        return code;
    }
    PM_EACH(i, REGISTERS)
        results[i] = sums[i];
    if (instruction == PM_DO_SUM)
        return code;
    look_up(code, constants, (float *)results);
    return code + 3;
}

static void interpret(const pumice_circuit *circuit, float *slots) {
    const uint32_t *words = circuit->code.words.items, *constants = circuit->program.constants.items;
    for (size_t lane = 0; lane < PM_TILE; lane += (size_t)REGISTERS * WIDTH)
        for (const uint32_t *code = words + circuit->code.body_start, *end = words + circuit->code.body_end;
             code < end;)
            code = run_instruction(code, constants, (vector *)(slots + lane));
}
