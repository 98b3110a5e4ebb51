/* What the commands that time a graph share: random inputs, a check of sampled outputs, and the timing itself. */
#pragma once

#include "device.h"
#include "profile.h"
#include "statistics.h"

#include <pumice/tensor.h>

extern const cli_option CLI_BENCH_GRAPH_OPTIONS[];

enum { CLI_BENCH_TENSORS = 4, CLI_BENCH_SAMPLES = 1024 };

typedef struct cli_bench {
    const cli_arguments *arguments;
    pumice_device *device;
    pumice_stream *stream; /* NULL on the CPU */
    bool f16_operands, has_matrix_kernels;
    uint64_t random_state;
    json_t *results;

    /* Of the case at hand. */
    pumice_graph *graph;
    pumice_tensor *tensors[CLI_BENCH_TENSORS];
    float *elements[CLI_BENCH_TENSORS];
    size_t tensor_count;
} cli_bench;

/* Opens the device, lets `run_cases` measure, and prints. */
pumice_status cli_bench_run(const cli_arguments *arguments, pumice_status (*run_cases)(cli_bench *, pumice_error *),
                            pumice_error *err);
/* Frees the last case, and starts an empty graph. */
pumice_status cli_bench_start_case(cli_bench *bench, pumice_error *err);

/* Uniform within `bound` of 0, for free(). NULL when out of memory. */
float *cli_bench_random_floats(cli_bench *bench, size_t count, float bound);
/* Adds a tensor to the case, with a copy of its random elements in `elements`. */
pumice_status cli_bench_add_tensor(cli_bench *bench, pumice_shape shape, pumice_error *err);

/* What an element of the output should be, and the sum of its terms' magnitudes. */
typedef struct cli_expected {
    double value, magnitude;
} cli_expected;

typedef struct cli_bench_case {
    const char *title;
    json_t *description; /* an object, which cli_bench_measure takes over */
    double operations;
    cli_expected (*expect)(const void *user, size_t element);
    const void *user;
} cli_bench_case;

/* Stores `result` in a new tensor, and times the graph if that then holds the right values. */
pumice_status cli_bench_measure(cli_bench *bench, pumice_value result, cli_bench_case measured, pumice_error *err);
