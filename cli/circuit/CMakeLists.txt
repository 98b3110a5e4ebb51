pumice_commands(CLI_CIRCUIT CLI_BENCH_CIRCUIT
    SOURCES bench_circuit.c circuit.c csv.c numbers.c options.c programs.c tables.c)
