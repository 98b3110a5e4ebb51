/* The `bench matmul` command: f32 activations times weights that are already on the device. */
#include "bench_graph.h"
#include "commands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const cli_option OPTIONS[] = {
    {"shape", 0, CLI_INTEGERS, "M,N,K", "M rows of K activations, and N rows of weights (default: 4096,4096,4096)", 1,
     1 << 24},
    {"type", 0, CLI_CHOICE, "f32|f16|bf16|q8_0|q4_0|q4tp", "of the weights (default: f16)"},
    {0},
};

typedef struct product {
    uint32_t rows;
    pumice_weights_format format;
    const float *activations;
    float *decoded;
} product;

static const product STANDARD[] = {{2085, {PUMICE_WEIGHTS_Q4TP, 9216, 2304}}, {4096, {PUMICE_WEIGHTS_F16, 4096, 4096}}};

static cli_expected expect(const void *user, size_t element) {
    const product *p = user;
    const float *x = p->activations + element / p->format.rows * p->format.columns;
    const float *w = p->decoded + element % p->format.rows * p->format.columns;
    cli_expected sums = {0};
    for (uint32_t k = 0; k < p->format.columns; k++) {
        sums.value += (double)w[k] * x[k];
        sums.magnitude += fabs((double)w[k] * x[k]);
    }
    return sums;
}

/* Encodes the random values in `decoded`, and leaves there what the scalar decoder makes of that. */
static pumice_status load_weights(cli_bench *bench, product *p, pumice_value *loaded, pumice_error *err) {
    void *encoded;
    size_t size;
    pumice_weights *weights = NULL;
    CLI_TRY(pumice_weights_encode(p->format, p->decoded, &encoded, &size, err));
    pumice_status status = pumice_weights_decode(p->format, encoded, size, p->decoded, err);
    if (status == PUMICE_OK)
        status = pumice_weights_create(
            bench->device,
            PUMICE_DESC(pumice_weights_desc, .format = p->format, .encoded = encoded, .encoded_bytes = size), &weights,
            err);
    if (status == PUMICE_OK)
        *loaded = pumice_load_weights(bench->graph, weights);
    pumice_weights_destroy(weights);
    pumice_free(encoded);
    return status;
}

static pumice_status measure(cli_bench *bench, product *p, pumice_error *err) {
    uint32_t m = p->rows, n = p->format.rows, k = p->format.columns;
    pumice_value weights;
    CLI_TRY(cli_bench_start_case(bench, err));
    CLI_TRY(load_weights(bench, p, &weights, err));
    CLI_TRY(cli_bench_add_tensor(bench, PUMICE_SHAPE(m, k), err));
    p->activations = bench->elements[0];
    const char *type = pumice_weight_type_name(p->format.type);
    char title[64];
    snprintf(title, sizeof title, "%s, %u x %u x %u", type, m, n, k);
    json_t *description = json_pack("{s:s, s:i, s:i, s:i}", "type", type, "m", (int)m, "n", (int)n, "k", (int)k);
    return cli_bench_measure(bench, pumice_linear(pumice_load(bench->graph, bench->tensors[0]), weights),
                             (cli_bench_case){title, description, 2.0 * m * n * k, expect, p}, err);
}

static pumice_status run_case(cli_bench *bench, product p, pumice_error *err) {
    uint64_t count = (uint64_t)p.format.rows * p.format.columns;
    if (count > UINT32_MAX)
        return cli_usage_error(err, "%u x %u weights are 2^32 or more", p.format.rows, p.format.columns);
    p.decoded = cli_bench_random_floats(bench, count, 0.05F);
    pumice_status status = p.decoded ? measure(bench, &p, err) : cli_memory_error(err);
    free(p.decoded);
    return status;
}

static pumice_status run_cases(cli_bench *bench, pumice_error *err) {
    const char *shape = cli_text(bench->arguments, "shape");
    const char *type = cli_text(bench->arguments, "type");
    if (!shape && !type) {
        for (size_t i = 0; i < CLI_COUNT(STANDARD); i++)
            CLI_TRY(run_case(bench, STANDARD[i], err));
        return PUMICE_OK;
    }
    uint64_t sizes[] = {4096, 4096, 4096};
    for (size_t i = 0; shape && i < CLI_COUNT(sizes); i++)
        (void)cli_next_integer(&shape, &sizes[i]);
    product p = {(uint32_t)sizes[0], {PUMICE_WEIGHTS_F32, (uint32_t)sizes[1], (uint32_t)sizes[2]}};
    while (strcmp(pumice_weight_type_name(p.format.type), type ? type : "f16") != 0)
        p.format.type++;
    return run_case(bench, p, err);
}

static pumice_status bench_matmul(const cli_arguments *arguments, pumice_error *err) {
    const char *shape = cli_text(arguments, "shape");
    if (shape && cli_count_integers(shape) != 3)
        return cli_usage_error(err, "--shape takes three sizes, M,N,K, not '%.60s'", shape);
    return cli_bench_run(arguments, run_cases, err);
}

const cli_command CLI_BENCH_MATMUL = {
    .name = "bench matmul",
    .usage = "[--shape M,N,K] [--type TYPE] [OPTIONS]",
    .summary = "Time a matrix product, after checking it.\nWith neither option: q4tp at 2085,9216,2304, then f16 at "
               "4096,4096,4096.\nThe error is the largest among sampled outputs, as a share of the sum of |w x|.",
    .options = {OPTIONS, CLI_BENCH_GRAPH_OPTIONS, CLI_JSON_OPTION, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = bench_matmul,
    .examples = {"--shape 1,4096,4096 --type q4_0"},
};
