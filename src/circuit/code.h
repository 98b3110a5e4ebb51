/* A program as instructions for the two interpreters, the CPU's SIMD loop and interpret.wgsl. Values lie in slots,
 * which are reused; the sources start in the first. */
#pragma once

#include "circuit/stages.h"

/* An instruction is its head, its slot, and these words. A form is a bias, and a slot and a weight for each term. */
typedef enum pm_instruction {
    PM_DO_SUM,      /* the form */
    PM_DO_PRODUCT,  /* the gate's form, the form */
    PM_DO_CHOOSE,   /* the form, the first position as an f32, a slot for each entry */
    PM_DO_CONSTANT, /* the same, with each entry's bits in place of a slot */
    PM_DO_LOOKUP,   /* the form, the first and the last position as f32, the start among the constants */
    PM_DO_UNPACK,   /* an input's word, scale and lift; the head holds its shift and bits */
    PM_DO_PACK      /* the same for an output */
} pm_instruction;

/* A head holds the instruction, the form's count of terms, and the gate's or the entries' count, a byte each. */
#define PM_HEAD(instruction, count, other) ((uint32_t)(instruction) | (uint32_t)(count) << 8 | (uint32_t)(other) << 16)

typedef struct pm_circuit_code {
    pm_words words;
    size_t body_start, body_end; /* without the unpacking and packing, which only the GPU needs */
    pm_words cuts;               /* the ends of the GPU's dispatches, in words */
    uint32_t slot_count;
    uint32_t *output_slots;
} pm_circuit_code;

pumice_status pm_circuit_assemble(const pm_circuit_program *program, const pm_stages *stages, pm_circuit_code *code,
                                  pumice_error *err);
void pm_circuit_code_free(pm_circuit_code *code);
