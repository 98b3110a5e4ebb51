#include "circuit_case.h"

#include <string.h>

enum { DISTINCT_RECORDS = 4093 };

static float *repeat_as_floats(const uint8_t *bytes, size_t size, size_t count) {
    float *values = allocate(count * size, sizeof *values);
    for (size_t record = 0; record < count; record++)
        for (size_t i = 0; i < size; i++)
            values[record * size + i] = bytes[record % DISTINCT_RECORDS * size + i];
    return values;
}

circuit_case case_open(const char *name, size_t count) {
    const cli_program *program = cli_find_program(name);
    require(program != NULL, "the programs are search, sha1 and sha1x3");
    circuit_case bench = {.count = count};
    pumice_error error;
    require(!cli_program_compile(program, *PUMICE_DESC(pumice_circuit_desc, NULL), &bench.circuit, &error),
            error.message);
    bench.info = pumice_circuit_get_info(bench.circuit);

    uint8_t *records = allocate(DISTINCT_RECORDS, program->record_bytes);
    uint8_t *results = allocate(DISTINCT_RECORDS, program->result_bytes);
    cli_program_fill(program, records, DISTINCT_RECORDS, 1);
    for (size_t i = 0; i < DISTINCT_RECORDS; i++)
        program->compute(program, records + i * program->record_bytes, results + i * program->result_bytes);
    bench.records = repeat_as_floats(records, program->record_bytes, count);
    bench.expected = repeat_as_floats(results, program->result_bytes, count);
    bench.results = allocate(count * program->result_bytes, sizeof(float));
    free(results);
    free(records);
    return bench;
}

void case_check(const circuit_case *bench) {
    size_t count = bench->count * bench->info->output_count;
    for (size_t i = 0; i < count; i++)
        require(bench->results[i] == bench->expected[i], "a result differs from plain C's");
    memset(bench->results, 0xff, count * sizeof(float));
}
