/* A program cut into kernels, and where its values lie between the host and those kernels.
 *
 * Inputs, outputs and carried values are all rows of u32 words in tiles: a tile has one row for each word, and a row
 * has that word of PM_TILE records. A workgroup runs a tile, so its every access is to one whole row. */
#pragma once

#include "circuit/program.h"

enum { PM_TILE = 64, PM_TILE_ROW_BYTES = PM_TILE * 4, PM_RAW_BITS = 32 };
/* The bits of 2^23. Above it, an f32's low 23 bits count in ones. */
#define PM_LIFT_BITS 0x4b000000U

/* A value on a grid travels as its count of steps from its least value: the low bits of value * scale + lift. Any
 * other travels raw. */
typedef struct pm_place {
    uint32_t word;
    uint8_t shift, bits; /* no bits: it does not travel */
    float scale, lift;
} pm_place;

typedef struct pm_stages {
    uint32_t count;
    pm_words starts; /* the first wire of each, and then the end */
    /* By wire. A source belongs to the first stage that reads any part of its word, so the host's memory is read
     * once. */
    uint32_t *made_in;
    pm_place *carried;          /* by wire */
    pm_place *inputs, *outputs; /* by source; by output */
    uint32_t *written_in;       /* by output word: its stage */
    uint32_t input_words, output_words, carry_words, carried_count;
} pm_stages;

pumice_status pm_stages_plan(const pm_circuit_program *program, uint32_t statements, pm_stages *stages,
                             pumice_error *err);
void pm_stages_free(pm_stages *stages);
