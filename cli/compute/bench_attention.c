/* The `bench attention` command: attention over f32 queries, keys and values. */
#include "bench_graph.h"
#include "commands.h"

#include <math.h>

enum { MOST = 1 << 24 };

static const cli_option OPTIONS[] = {
    {"batches", 0, CLI_INTEGER, "N", "sequences (default: 1)", 1, MOST},
    {"queries", 0, CLI_INTEGER, "N", "queries in a sequence (default: 4096)", 1, MOST},
    {"keys", 0, CLI_INTEGER, "N", "keys in a sequence (default: as many as queries)", 1, MOST},
    {"heads", 0, CLI_INTEGER, "N", "query heads (default: 32)", 1, MOST},
    {"key-heads", 0, CLI_INTEGER, "N", "key and value heads (default: as many as query heads)", 1, MOST},
    {"head-size", 0, CLI_INTEGER, "N", "elements in a head (default: 128)", 1, MOST},
    {"causal", 0, CLI_FLAG, NULL, "hide later keys from each query, and count only the others"},
    {0},
};

enum { QUERIES, KEYS, VALUES };

typedef struct attention {
    uint32_t batches, queries, keys, heads, key_heads, head_size;
    bool causal;
    float *const *elements;
} attention;

/* The inputs are within 1 of 0, so no score overflows its exponential. */
static cli_expected expect(const void *user, size_t element) {
    const attention *a = user;
    size_t head = element / a->head_size;
    size_t row = head / a->heads;
    size_t key_head = head % a->heads / (a->heads / a->key_heads);
    size_t seen = a->causal ? a->keys - a->queries + row % a->queries + 1 : a->keys;
    cli_expected sums = {0};
    double total = 0;
    for (size_t key = 0; key < seen; key++) {
        size_t start = ((row / a->queries * a->keys + key) * a->key_heads + key_head) * a->head_size;
        double score = 0;
        for (size_t i = 0; i < a->head_size; i++)
            score += (double)a->elements[QUERIES][head * a->head_size + i] * a->elements[KEYS][start + i];
        double weight = exp(score / sqrt(a->head_size));
        double term = weight * a->elements[VALUES][start + element % a->head_size];
        total += weight;
        sums.value += term;
        sums.magnitude += fabs(term);
    }
    return (cli_expected){sums.value / total, sums.magnitude / total};
}

static attention read_sizes(const cli_arguments *arguments) {
    attention a = {.batches = (uint32_t)cli_integer(arguments, "batches", 1),
                   .queries = (uint32_t)cli_integer(arguments, "queries", 4096),
                   .heads = (uint32_t)cli_integer(arguments, "heads", 32),
                   .head_size = (uint32_t)cli_integer(arguments, "head-size", 128),
                   .causal = cli_flag(arguments, "causal")};
    a.keys = (uint32_t)cli_integer(arguments, "keys", a.queries);
    a.key_heads = (uint32_t)cli_integer(arguments, "key-heads", a.heads);
    return a;
}

static pumice_status run_case(cli_bench *bench, pumice_error *err) {
    attention a = read_sizes(bench->arguments);
    a.elements = bench->elements;
    pumice_value inputs[3];
    CLI_TRY(cli_bench_start_case(bench, err));
    for (size_t i = QUERIES; i <= VALUES; i++) {
        pumice_shape shape = i == QUERIES ? PUMICE_SHAPE(a.batches, a.queries, a.heads, a.head_size)
                                          : PUMICE_SHAPE(a.batches, a.keys, a.key_heads, a.head_size);
        CLI_TRY(cli_bench_add_tensor(bench, shape, err));
        inputs[i] = pumice_load(bench->graph, bench->tensors[i]);
    }
    pumice_value result = pumice_attend(inputs[QUERIES], inputs[KEYS], inputs[VALUES],
                                        PUMICE_DESC(pumice_attention_desc, .causal = a.causal));
    char title[128];
    snprintf(title, sizeof title, "%u x %u on %u%s, %u/%u heads of %u", a.batches, a.queries, a.keys,
             a.causal ? " causal" : "", a.heads, a.key_heads, a.head_size);
    json_t *description = json_pack("{s:i, s:i, s:i, s:i, s:i, s:i, s:b}", "batches", (int)a.batches, "queries",
                                    (int)a.queries, "keys", (int)a.keys, "heads", (int)a.heads, "key_heads",
                                    (int)a.key_heads, "head_size", (int)a.head_size, "causal", a.causal);
    double keys_seen = a.keys - (a.causal ? (a.queries - 1) / 2.0 : 0);
    double operations = 4 * keys_seen * a.batches * a.queries * a.heads * a.head_size;
    return cli_bench_measure(bench, result, (cli_bench_case){title, description, operations, expect, &a}, err);
}

static pumice_status bench_attention(const cli_arguments *arguments, pumice_error *err) {
    return cli_bench_run(arguments, run_case, err);
}

const cli_command CLI_BENCH_ATTENTION = {
    .name = "bench attention",
    .usage = "[OPTIONS]",
    .summary = "Time attention, after checking it.\nThe error is the largest among sampled outputs, as a share of the "
               "weighted sum of |value|.",
    .options = {OPTIONS, CLI_BENCH_GRAPH_OPTIONS, CLI_JSON_OPTION, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = bench_attention,
    .examples = {"--queries 2048 --heads 32 --key-heads 8 --causal"},
};
