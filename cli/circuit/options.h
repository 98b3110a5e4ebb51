/* The options that `circuit` and `bench circuit` share. */
#pragma once

#include "arguments.h"

#include <pumice/circuit.h>

extern const cli_option CLI_CIRCUIT_OPTIONS[];

pumice_circuit_desc cli_circuit_desc(const cli_arguments *arguments);
pumice_circuit_runner_desc cli_runner_desc(const cli_arguments *arguments);
/* The counts of its ops, stages and carried values. NULL when out of memory. */
json_t *cli_circuit_counts(const pumice_circuit_info *info);
void cli_print_circuit_counts(const pumice_circuit_info *info);
