/* The inside of a compiled circuit. */
#pragma once

#include "circuit/code.h"

struct pumice_circuit {
    pumice_circuit_info info;
    pm_arena arena;             /* owns what `info` points to */
    pm_wires wires;             /* as written: what files hold and the reference runs */
    pm_circuit_program program; /* what the next two are made from */
    pm_stages stages;
    pm_circuit_code code;
};

/* What a builder or a file provides. All of it is borrowed. */
typedef struct pm_circuit_parts {
    const pm_wires *wires;
    const pumice_cell_info *cells;
    size_t cell_count;
    const uint32_t *outputs;
    size_t output_count;
    pm_span description;
    bool is_from_file;
} pm_circuit_parts;

pumice_status pm_circuit_create(const pm_circuit_parts *parts, const pumice_circuit_desc *desc,
                                pumice_circuit **circuit, pumice_error *err);
/* Checks a declaration. One that makes no sense fails with `wrong`. */
pumice_status pm_check_cell(const pumice_cell_info *cell, uint32_t number, pumice_status wrong, pumice_error *err);

/* The reference. `values` has room for every wire, and starts with the sources. False if anything overflowed. */
bool pm_circuit_evaluate(const pumice_circuit *circuit, float *values);
