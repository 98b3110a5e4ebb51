/* One of the programs of `pumice bench circuit`, with flat f32 records and the results that plain C gives. */
#pragma once

#include "circuit/programs.h"
#include "peer.h"

typedef struct circuit_case {
    pumice_circuit *circuit;
    const pumice_circuit_info *info;
    size_t count;
    float *records, *expected, *results;
} circuit_case;

circuit_case case_open(const char *name, size_t count);
/* Clears the results afterwards. */
void case_check(const circuit_case *bench);
