/* Real programs over bytes, each as a circuit and as plain C, for benchmarks and tests. */
#pragma once

#include <pumice/circuit.h>

typedef struct cli_program {
    const char *name, *description;
    size_t record_bytes, result_bytes; /* each byte is a cell or an output */
    uint32_t blocks;                   /* of 64 bytes, for SHA-1 */
    void (*build)(const struct cli_program *program, const pumice_wire *record, pumice_wire *result);
    void (*compute)(const struct cli_program *program, const uint8_t *record, uint8_t *result);
} cli_program;

/* "search", "sha1" or "sha1x3"; NULL for another name. */
const cli_program *cli_find_program(const char *name);
pumice_status cli_program_compile(const cli_program *program, pumice_circuit_desc desc, pumice_circuit **circuit,
                                  pumice_error *err);
/* Random records, in which the search finds something about as often as not. */
void cli_program_fill(const cli_program *program, uint8_t *records, size_t count, uint64_t seed);
