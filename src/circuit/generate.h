/* The WGSL of circuits. */
#pragma once

#include "circuit/circuit.h"

/* The bindings of exact.wgsl and interpret.wgsl. */
enum { PM_BIND_INPUTS, PM_BIND_OUTPUTS, PM_BIND_CARRY, PM_BIND_CONSTANTS, PM_BIND_CODE };

/* The immediates of interpret.wgsl. */
typedef struct pm_interpreted_part {
    uint32_t start, end, input_words, output_words, slot_count;
} pm_interpreted_part;

/* For pm_free; NULL when out of memory. */
char *pm_interpreter_wgsl(void);
