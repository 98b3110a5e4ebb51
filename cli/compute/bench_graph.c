#include "bench_graph.h"

#include "system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REPEATS = 1000, MOST_RUNS = 1000 };

/* Runs are queued back to back for about this long, so that the wait at their end counts for little. */
static const double SAMPLE_SECONDS = 0.02;
/* A GPU lowers its clocks while the host prepares and checks a case. */
static const double WARMING_SECONDS = 0.2;
/* As shares of the sum of the terms' magnitudes. */
static const double F16_TOLERANCE = 1.5e-3, F32_TOLERANCE = 1e-5;

const cli_option CLI_BENCH_GRAPH_OPTIONS[] = {
    {"precision", 0, CLI_CHOICE, "f16|f32", "f16 lets the matrix units round the operands (default: f16)"},
    {"repeats", 'r', CLI_INTEGER, "N", "report the median of N samples (default: 11)", 1, MAX_REPEATS},
    {0},
};

static bool rounds_operands(const cli_bench *bench) {
    return bench->f16_operands && bench->has_matrix_kernels;
}

static void end_case(cli_bench *bench) {
    pumice_graph_destroy(bench->graph);
    bench->graph = NULL;
    for (; bench->tensor_count > 0; bench->tensor_count--) {
        pumice_tensor_destroy(bench->tensors[bench->tensor_count - 1]);
        free(bench->elements[bench->tensor_count - 1]);
    }
}

pumice_status cli_bench_start_case(cli_bench *bench, pumice_error *err) {
    end_case(bench);
    return pumice_graph_create(bench->device, PUMICE_DESC(pumice_graph_desc, .f16_operands = bench->f16_operands),
                               &bench->graph, err);
}

float *cli_bench_random_floats(cli_bench *bench, size_t count, float bound) {
    float *values = calloc(count, sizeof *values);
    for (size_t i = 0; values && i < count; i++)
        values[i] = ((float)cli_random(&bench->random_state) * 0x1p-31F - 1) * bound;
    return values;
}

pumice_status cli_bench_add_tensor(cli_bench *bench, pumice_shape shape, pumice_error *err) {
    size_t i = bench->tensor_count;
    CLI_TRY(
        pumice_tensor_create(bench->device, PUMICE_DESC(pumice_tensor_desc, .shape = shape), &bench->tensors[i], err));
    bench->elements[bench->tensor_count++] =
        cli_bench_random_floats(bench, pumice_tensor_get_info(bench->tensors[i])->count, 1);
    if (!bench->elements[i])
        return cli_memory_error(err);
    return pumice_tensor_write(bench->tensors[i], bench->stream, bench->elements[i], err);
}

static pumice_status time_runs(const cli_bench *bench, uint32_t runs, double *seconds_each, pumice_error *err) {
    if (cli_interrupted())
        return cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted");
    double start = cli_seconds();
    for (uint32_t i = 0; i < runs; i++)
        CLI_TRY(pumice_graph_run(bench->graph, bench->stream, err));
    if (bench->stream)
        CLI_TRY(pumice_stream_wait(bench->stream, err));
    *seconds_each = (cli_seconds() - start) / runs;
    return PUMICE_OK;
}

static pumice_status time_graph(const cli_bench *bench, cli_spread *seconds, pumice_error *err) {
    double samples[MAX_REPEATS];
    uint32_t repeats = (uint32_t)cli_integer(bench->arguments, "repeats", 11);
    uint32_t runs = 1;
    double warm_at = cli_seconds() + WARMING_SECONDS;
    do {
        CLI_TRY(time_runs(bench, runs, samples, err));
        runs = (uint32_t)fmin(ceil(SAMPLE_SECONDS / samples[0]), MOST_RUNS);
    } while (cli_seconds() < warm_at);
    for (uint32_t i = 0; i < repeats; i++)
        CLI_TRY(time_runs(bench, runs, &samples[i], err));
    *seconds = cli_spread_of(samples, repeats);
    return PUMICE_OK;
}

/* The output starts as noise, so a kernel that stores nothing fails. The first and last elements are always sampled. */
static pumice_status check_output(cli_bench *bench, pumice_value result, const cli_bench_case *measured, double *worst,
                                  pumice_error *err) {
    CLI_TRY(cli_bench_add_tensor(bench, pumice_shape_of(result), err));
    const pumice_tensor *output = bench->tensors[bench->tensor_count - 1];
    float *got = bench->elements[bench->tensor_count - 1];
    pumice_store(bench->graph, output, result);
    CLI_TRY(pumice_graph_run(bench->graph, bench->stream, err));
    CLI_TRY(pumice_tensor_read(output, bench->stream, got, err));
    size_t count = pumice_tensor_get_info(output)->count;
    double tolerance = rounds_operands(bench) ? F16_TOLERANCE : F32_TOLERANCE;
    for (size_t i = 0; i < CLI_BENCH_SAMPLES; i++) {
        size_t element = i < 2 ? i * (count - 1) : cli_random(&bench->random_state) % count;
        cli_expected expected = measured->expect(measured->user, element);
        double error = fabs(got[element] - expected.value) / fmax(expected.magnitude, 1e-6);
        if (!(error <= tolerance))
            return cli_fail(err, PUMICE_ERR_NUMERIC, "%s: element %zu is %g, not %g", measured->title, element,
                            (double)got[element], expected.value);
        *worst = fmax(*worst, error);
    }
    return PUMICE_OK;
}

pumice_status cli_bench_measure(cli_bench *bench, pumice_value result, cli_bench_case measured, pumice_error *err) {
    if (json_array_append_new(bench->results, measured.description) != 0)
        return cli_memory_error(err);
    double error = 0;
    cli_spread seconds;
    CLI_TRY(check_output(bench, result, &measured, &error, err));
    CLI_TRY(time_graph(bench, &seconds, err));
    double teraflops = measured.operations * 1e-12;
    bool prints = !cli_flag(bench->arguments, "json");
    if (prints && json_array_size(bench->results) == 1)
        printf("%s; %s operands\n", pumice_device_get_info(bench->device)->name,
               rounds_operands(bench) ? "f16" : "f32");
    if (prints)
        printf("%-44s %10.3f ms %9.4g TFLOP/s (%.4g to %.4g), error %.1e\n", measured.title, seconds.median * 1e3,
               teraflops / seconds.median, teraflops / seconds.most, teraflops / seconds.least, error);
    json_t *figures =
        json_pack("{s:f, s:f, s:f, s:f, s:f}", "seconds", seconds.median, "tflop_per_s", teraflops / seconds.median,
                  "slowest", teraflops / seconds.most, "fastest", teraflops / seconds.least, "error", error);
    return json_object_update_new(measured.description, figures) == 0 ? PUMICE_OK : cli_memory_error(err);
}

static pumice_status run_on_device(cli_bench *bench, pumice_status (*run_cases)(cli_bench *, pumice_error *),
                                   pumice_error *err) {
    CLI_TRY(cli_open_device(bench->arguments, cli_device_desc(bench->arguments), &bench->device, err));
    const pumice_device_info *device = pumice_device_get_info(bench->device);
    if (device->kind != PUMICE_DEVICE_CPU)
        CLI_TRY(pumice_stream_create(bench->device, &bench->stream, err));
    CLI_TRY(pumice_probe_matrix_kernels(bench->device, &bench->has_matrix_kernels, err));
    CLI_TRY(run_cases(bench, err));
    if (!cli_flag(bench->arguments, "json"))
        return PUMICE_OK;
    return cli_print_json(json_pack("{s:s, s:s, s:O}", "device", device->name, "operands",
                                    rounds_operands(bench) ? "f16" : "f32", "results", bench->results),
                          err);
}

pumice_status cli_bench_run(const cli_arguments *arguments, pumice_status (*run_cases)(cli_bench *, pumice_error *),
                            pumice_error *err) {
    const char *precision = cli_text(arguments, "precision");
    cli_bench bench = {arguments, .f16_operands = !precision || strcmp(precision, "f16") == 0, .results = json_array()};
    pumice_status status = run_on_device(&bench, run_cases, err);
    pumice_stream_destroy(bench.stream);
    end_case(&bench);
    json_decref(bench.results);
    cli_close_device(arguments, bench.device);
    return status;
}
