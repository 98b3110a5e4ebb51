/* Faults strike a circuit while it is built, saved, loaded and run by each engine. */
#include "faults/sweep.h"

#include <pumice/circuit.h>

#include <stdio.h>

enum { RECORDS = 300, OUTPUTS = 3 };

typedef struct parts {
    pumice_circuit_builder *builder;
    pumice_circuit *built, *loaded;
    pumice_circuit_runner *runner;
} parts;

static char path[] = "/tmp/pumice-circuit-XXXXXX";
static pumice_circuit_engine engine;

static pumice_status build(parts *p) {
    PM_TRY(pumice_circuit_builder_create(&p->builder, &test_error));
    pumice_wire a = pumice_wire_source(p->builder, PUMICE_WIRE_INTEGER, (pumice_interval){0, RECORDS});
    pumice_wire b = pumice_wire_source(p->builder, PUMICE_WIRE_INTEGER, (pumice_interval){0, 3});
    pumice_wire outputs[OUTPUTS] = {pumice_wire_add(pumice_wire_multiply(a, a), b),
                                    pumice_wire_lookup(b, PUMICE_WIRE_INTEGER, (float[]){7, 1, 4, 9}, 4, 0),
                                    pumice_wire_min(a, b)};
    return pumice_circuit_compile(p->builder, outputs, OUTPUTS, NULL, &p->built, &test_error);
}

static pumice_status use_circuit(pumice_device *device, parts *p) {
    pumice_error *err = &test_error;
    PM_TRY(build(p));
    ATTEMPT(pumice_circuit_save(p->built, path, err));
    ATTEMPT(pumice_circuit_load(path, PUMICE_DESC(pumice_circuit_desc, .stage_statements = 12), &p->loaded, err));
    ATTEMPT(pumice_circuit_runner_create(
        device, p->loaded, PUMICE_DESC(pumice_circuit_runner_desc, .engine = engine, .dispatch_records = RECORDS / 3),
        &p->runner, err));
    float records[RECORDS][2], results[RECORDS * OUTPUTS] = {0};
    for (size_t i = 0; i < RECORDS; i++) {
        records[i][0] = (float)i;
        records[i][1] = (float)(i % 4);
    }
    ATTEMPT(pumice_circuit_run(
        p->runner, PUMICE_DESC(pumice_circuit_run_desc, records, sizeof records, results, sizeof results), err));
    note_results(results, PM_COUNT(results));
    return PUMICE_OK;
}

static pumice_status run_circuit(pumice_device *device) {
    parts p = {0};
    pumice_status status = use_circuit(device, &p);
    pumice_circuit_runner_destroy(p.runner);
    pumice_circuit_destroy(p.loaded);
    pumice_circuit_destroy(p.built);
    pumice_circuit_builder_destroy(p.builder);
    return status;
}

static void interpreted_circuits_survive(void) {
    engine = PUMICE_ENGINE_INTERPRETER;
    sweep(&(workload){run_circuit, .samples = 3});
}

static void staged_circuits_survive(void) {
    engine = PUMICE_ENGINE_STAGES;
    sweep(&(workload){run_circuit, .samples = 3});
}

int main(int argc, char **argv) {
    make_scratch_file(path);
    int status = RUN_TESTS(argc, argv, TEST(interpreted_circuits_survive), TEST(staged_circuits_survive));
    remove(path);
    return status;
}
