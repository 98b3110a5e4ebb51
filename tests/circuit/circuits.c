#include "circuits.h"

#include "circuit/floats.h"

#include <stdlib.h>

pumice_device *open_cpu(uint32_t threads, uint32_t disabled) {
    pumice_device *device = NULL;
    CHECK_OK(
        pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = threads, .disable = disabled),
                           &device, &test_error));
    return device;
}

pumice_circuit_builder *make_builder(void) {
    pumice_circuit_builder *builder = NULL;
    CHECK_OK(pumice_circuit_builder_create(&builder, &test_error));
    return builder;
}

pumice_wire integer_source(pumice_circuit_builder *builder, double least, double most) {
    return pumice_wire_source(builder, PUMICE_WIRE_INTEGER, (pumice_interval){least, most});
}

pumice_wire real_source(pumice_circuit_builder *builder, double least, double most) {
    return pumice_wire_source(builder, PUMICE_WIRE_REAL, (pumice_interval){least, most});
}

pumice_circuit *finish_circuit(const pumice_wire *outputs, size_t count, uint32_t stage_statements) {
    pumice_circuit *circuit = NULL;
    CHECK_OK(pumice_circuit_compile(outputs->builder, outputs, count,
                                    PUMICE_DESC(pumice_circuit_desc, .stage_statements = stage_statements), &circuit,
                                    &test_error));
    pumice_circuit_builder_destroy(outputs->builder);
    return circuit;
}

pumice_circuit *reload(const pumice_circuit *circuit, uint32_t stage_statements) {
    void *bytes = NULL;
    size_t size = 0;
    pumice_circuit *loaded = NULL;
    CHECK_OK(pumice_circuit_encode(circuit, &bytes, &size, &test_error));
    CHECK_OK(pumice_circuit_decode(bytes, size, PUMICE_DESC(pumice_circuit_desc, .stage_statements = stage_statements),
                                   &loaded, &test_error));
    pumice_free(bytes);
    return loaded;
}

pumice_status run_once(pumice_device *device, const pumice_circuit *circuit, pumice_circuit_runner_desc desc,
                       pumice_circuit_run_desc batch, pumice_circuit_counts *counts) {
    pumice_circuit_runner *runner = NULL;
    desc.struct_size = sizeof desc;
    batch.struct_size = sizeof batch;
    PM_TRY(pumice_circuit_runner_create(device, circuit, &desc, &runner, &test_error));
    pumice_status status = pumice_circuit_run(runner, &batch, &test_error);
    if (counts)
        *counts = pumice_circuit_runner_get_counts(runner);
    pumice_circuit_runner_destroy(runner);
    return status;
}

float *run_flat(pumice_device *device, const pumice_circuit *circuit, pumice_circuit_engine engine,
                const float *records, size_t count) {
    const pumice_circuit_info *info = pumice_circuit_get_info(circuit);
    size_t bytes = count * info->output_count * sizeof(float);
    float *results = malloc(bytes);
    CHECK(results);
    memset(results, 0xff, bytes);
    pumice_circuit_run_desc batch = {0, records, count * info->source_count * sizeof(float), results, bytes};
    CHECK_OK(run_once(device, circuit, (pumice_circuit_runner_desc){.engine = engine}, batch, NULL));
    return results;
}

void check_same_bits(const float *results, const float *expected, size_t count, const char *what) {
    for (size_t i = 0; i < count; i++)
        CHECK_THAT(pm_bits_of(results[i]) == pm_bits_of(expected[i]), "%s: value %zu is %a, not %a", what, i,
                   results[i], expected[i]);
}
