/* Helpers for the tests of circuits. Each ends the test if its call fails. */
#pragma once

#include "support/check.h"

#include <pumice/circuit.h>

pumice_device *open_cpu(uint32_t threads, uint32_t disabled);
pumice_circuit_builder *make_builder(void);
pumice_wire integer_source(pumice_circuit_builder *builder, double least, double most);
pumice_wire real_source(pumice_circuit_builder *builder, double least, double most);
/* Destroys the builder. */
pumice_circuit *finish_circuit(const pumice_wire *outputs, size_t count, uint32_t stage_statements);
/* Through the bytes of a .hwc file. */
pumice_circuit *reload(const pumice_circuit *circuit, uint32_t stage_statements);

/* Runs one batch on a runner of its own. `counts` may be NULL. */
pumice_status run_once(pumice_device *device, const pumice_circuit *circuit, pumice_circuit_runner_desc desc,
                       pumice_circuit_run_desc batch, pumice_circuit_counts *counts);
/* Flat f32 records, and results for free(). */
float *run_flat(pumice_device *device, const pumice_circuit *circuit, pumice_circuit_engine engine,
                const float *records, size_t count);
void check_same_bits(const float *results, const float *expected, size_t count, const char *what);

typedef enum circuit_style { INTEGERS, NEAR_2_TO_24, REALS, NEAR_ZERO, STYLE_COUNT } circuit_style;
typedef struct circuit_shape {
    circuit_style style;
    bool is_wide;   /* or else deep */
    bool shows_all; /* every op is an output */
    uint32_t op_count, stage_statements;
} circuit_shape;

/* Of all four ops, with long forms, large and small tables, and biases of -0. */
pumice_circuit *random_circuit(circuit_shape shape);
/* For free(). Zeros of both signs, subnormals and the ends of the ranges are common. */
float *random_records(const pumice_circuit *circuit, size_t count);
