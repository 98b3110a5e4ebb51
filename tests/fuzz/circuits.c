/* The reader of .hwc files. */
#include "circuit/hwc.h"
#include "circuit/records.h"
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

static pumice_status run(const pumice_circuit *circuit, pumice_circuit_engine engine, pumice_circuit_run_desc batch) {
    static pumice_device *cpu;
    CHECK(cpu || !pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = 1), &cpu, NULL));
    pumice_circuit_runner *runner = NULL;
    CHECK(!pumice_circuit_runner_create(cpu, circuit, PUMICE_DESC(pumice_circuit_runner_desc, .engine = engine),
                                        &runner, NULL));
    pumice_status status = pumice_circuit_run(runner, &batch, NULL);
    pumice_circuit_runner_destroy(runner);
    return status;
}

/* The SIMD path on the circuit, and the reference on the file written from it, must agree on one record. */
static void compare(const pumice_circuit *circuit, const pumice_circuit *copy, uint32_t choices) {
    const pumice_circuit_info *info = &circuit->info;
    size_t bytes = info->output_count * sizeof(float);
    float *record = calloc(info->source_count, sizeof(float));
    char *results = calloc(2, bytes);
    CHECK(record && results);
    for (uint32_t i = 0; i < info->source_count; i++) {
        pm_facts facts = circuit->wires.nodes.items[i].facts;
        record[i] = choices >> i % 32 & 1 ? facts.most : facts.least;
    }
    pumice_circuit_run_desc batch = {sizeof batch, record, info->source_count * sizeof(float), results, bytes};
    pumice_status status = run(circuit, PUMICE_ENGINE_DEFAULT, batch);
    batch.results = results + bytes;
    CHECK(status == run(copy, PUMICE_ENGINE_REFERENCE, batch) && memcmp(results, results + bytes, bytes) == 0);
    free(results);
    free(record);
}

static void use(const pumice_circuit *circuit, uint32_t choices) {
    void *bytes = NULL;
    size_t size = 0;
    char *text = NULL;
    pumice_circuit *copy = NULL;
    CHECK(!pumice_circuit_get_wgsl(circuit, choices % circuit->info.stage_count, &text, NULL) &&
          !pumice_circuit_encode(circuit, &bytes, &size, NULL) &&
          !pumice_circuit_decode(bytes, size, NULL, &copy, NULL));
    compare(circuit, copy, choices);
    pumice_circuit_destroy(copy);
    pumice_free(bytes);
    pumice_free(text);
}

/* The checksum is mended first, or no change would get past it. */
bool fuzz_hwc(pm_mapping input) {
    if (input.size < PM_HWC_CHECKSUM_BYTES)
        return false;
    uint32_t checksum = pm_hwc_checksum(input.bytes, input.size - PM_HWC_CHECKSUM_BYTES);
    uint8_t *file = malloc(input.size);
    CHECK(file);
    memcpy(file, input.bytes, input.size);
    memcpy(file + input.size - PM_HWC_CHECKSUM_BYTES, &checksum, sizeof checksum);
    pumice_circuit *circuit = NULL;
    const pumice_circuit_desc *desc = PUMICE_DESC(pumice_circuit_desc, .stage_statements = 5);
    bool accepted = fuzz_accepted(pumice_circuit_decode(file, input.size, desc, &circuit, &test_error));
    CHECK(accepted == (circuit != NULL));
    if (circuit)
        use(circuit, checksum);
    pumice_circuit_destroy(circuit);
    free(file);
    return accepted;
}
