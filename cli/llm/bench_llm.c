/* The `bench llm` command. Like llama-bench, it feeds random token ids and waits for the logits of each step. */
#include "commands.h"
#include "model.h"
#include "statistics.h"
#include "system.h"

#include <stdlib.h>

enum { MAX_PROMPTS = 32, MAX_REPEATS = 1000, MOST_TOKENS = 1 << 23 };

static const cli_option OPTIONS[] = {
    {"prompt", 'p', CLI_INTEGERS, "N,...", "time reading prompts of these lengths; 0 for none (default: 512)", 0,
     MOST_TOKENS},
    {"generate", 'n', CLI_INTEGER, "N", "time generating N tokens; 0 for none (default: 128)", 0, MOST_TOKENS},
    {"depth", 'd', CLI_INTEGER, "N", "tokens in the cache before each run (default: 0)", 0, MOST_TOKENS},
    {"repeats", 'r', CLI_INTEGER, "N", "report the median of N runs (default: 5)", 1, MAX_REPEATS},
    {0},
};

typedef struct test {
    bool generates;
    uint32_t tokens;
    cli_spread tokens_per_s;
} test;

/* Seconds since the process started, when each part was done. */
typedef struct start_times {
    double located, device, weights, kernels, first_token;
} start_times;

typedef struct job {
    cli_model model;
    test tests[MAX_PROMPTS + 1];
    size_t test_count;
    uint32_t depth, repeats, longest;
    int32_t *tokens;
    uint64_t random_state;
    start_times start;
} job;

static void add_test(job *bench, bool generates, uint64_t tokens) {
    if (tokens > 0)
        bench->tests[bench->test_count++] = (test){generates, (uint32_t)tokens};
    if (tokens > bench->longest)
        bench->longest = (uint32_t)tokens;
}

static pumice_status plan_tests(job *bench, const cli_arguments *arguments, pumice_error *err) {
    const char *prompts = cli_flag(arguments, "prompt") ? cli_text(arguments, "prompt") : "512";
    if (cli_count_integers(prompts) > MAX_PROMPTS)
        return cli_usage_error(err, "--prompt takes %d lengths at most", MAX_PROMPTS);
    for (uint64_t tokens = 0; cli_next_integer(&prompts, &tokens);)
        add_test(bench, false, tokens);
    add_test(bench, true, cli_integer(arguments, "generate", 128));
    if (bench->test_count == 0)
        return cli_usage_error(err, "-p 0 and -n 0 leave nothing to time");
    bench->depth = (uint32_t)cli_integer(arguments, "depth", 0);
    bench->repeats = (uint32_t)cli_integer(arguments, "repeats", 5);
    bench->tokens = calloc((size_t)bench->depth + bench->longest, sizeof *bench->tokens);
    return bench->tokens ? PUMICE_OK : cli_memory_error(err);
}

/* Feeds `count` fresh ids after the first `depth` tokens, `at_once` at a time. */
static pumice_status feed_random(job *bench, uint32_t depth, uint32_t count, uint32_t at_once, double *seconds,
                                 pumice_error *err) {
    uint32_t vocabulary = pumice_model_get_info(bench->model.model)->vocabulary;
    for (uint32_t i = 0; i < count; i++)
        bench->tokens[i] = (int32_t)(cli_random(&bench->random_state) % vocabulary);
    CLI_TRY(pumice_session_rewind(bench->model.session, depth, err));
    double start = cli_seconds();
    for (uint32_t done = 0; done < count; done += at_once) {
        if (cli_interrupted())
            return cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted");
        CLI_TRY(pumice_session_feed(bench->model.session, bench->tokens + done, at_once, NULL, err));
    }
    *seconds = cli_seconds() - start;
    return PUMICE_OK;
}

/* The tokens that a test feeds at a time, which are also its warm-up. */
static uint32_t step_of(const test *timed) {
    return timed->generates ? 1 : timed->tokens;
}

static pumice_status start_up(job *bench, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(cli_model_locate(&bench->model, arguments, true, err));
    bench->start.located = cli_seconds();
    CLI_TRY(cli_model_open_device(&bench->model, arguments, err));
    bench->start.device = cli_seconds();
    bench->model.context = bench->depth + bench->longest;
    CLI_TRY(cli_model_load_weights(&bench->model, err));
    bench->start.weights = cli_seconds();
    pumice_session_desc *desc = PUMICE_DESC(pumice_session_desc, .context = bench->depth + bench->longest);
    CLI_TRY(cli_model_create_session(&bench->model, arguments, desc, err));
    bench->start.kernels = cli_seconds();
    double seconds = 0;
    CLI_TRY(feed_random(bench, 0, step_of(bench->tests), step_of(bench->tests), &seconds, err));
    bench->start.first_token = cli_seconds();
    return feed_random(bench, 0, bench->depth, bench->depth, &seconds, err);
}

static pumice_status run_test(job *bench, test *timed, pumice_error *err) {
    double rates[MAX_REPEATS];
    double seconds = 0;
    bool warmed_by_start_up = timed == bench->tests;
    if (!warmed_by_start_up)
        CLI_TRY(feed_random(bench, bench->depth, step_of(timed), step_of(timed), &seconds, err));
    for (uint32_t i = 0; i < bench->repeats; i++) {
        CLI_TRY(feed_random(bench, bench->depth, timed->tokens, step_of(timed), &seconds, err));
        rates[i] = timed->tokens / seconds;
    }
    timed->tokens_per_s = cli_spread_of(rates, bench->repeats);
    return PUMICE_OK;
}

static json_t *first_rate(const job *bench, bool generates) {
    for (size_t i = 0; i < bench->test_count; i++)
        if (bench->tests[i].generates == generates)
            return json_real(bench->tests[i].tokens_per_s.median);
    return json_null();
}

static json_t *tests_as_json(const job *bench) {
    json_t *tests = json_array();
    for (const test *timed = bench->tests; timed < bench->tests + bench->test_count; timed++)
        json_array_append_new(tests,
                              json_pack("{s:s, s:i, s:f, s:f, s:f}", "work", timed->generates ? "generate" : "read",
                                        "tokens", (int)timed->tokens, "tokens_per_s", timed->tokens_per_s.median,
                                        "slowest", timed->tokens_per_s.least, "fastest", timed->tokens_per_s.most));
    return tests;
}

static pumice_status print_json(const job *bench, pumice_error *err) {
    const start_times *start = &bench->start;
    pumice_memory_usage usage = pumice_device_get_memory_usage(bench->model.device);
    json_t *parts = json_pack("{s:f, s:f, s:f, s:f, s:f}", "process", start->located, "device",
                              start->device - start->located, "weights", start->weights - start->device, "kernels",
                              start->kernels - start->weights, "reading", start->first_token - start->kernels);
    json_t *memory = json_pack("{s:I, s:I, s:I, s:I, s:I}", "weights",
                               (json_int_t)pumice_model_get_info(bench->model.model)->weight_bytes, "cache",
                               (json_int_t)pumice_session_get_info(bench->model.session)->cache_bytes, "device",
                               (json_int_t)usage.device.reserved, "device_peak", (json_int_t)usage.device.peak,
                               "host_visible", (json_int_t)usage.host.reserved);
    return cli_print_json(json_pack("{s:s, s:i, s:i, s:o, s:o, s:o, s:f, s:o, s:o}", "device",
                                    pumice_device_get_info(bench->model.device)->name, "depth", (int)bench->depth,
                                    "repeats", (int)bench->repeats, "read_tokens_per_s", first_rate(bench, false),
                                    "generate_tokens_per_s", first_rate(bench, true), "tests", tests_as_json(bench),
                                    "first_token_s", start->first_token, "first_token_parts_s", parts, "memory_bytes",
                                    memory),
                          err);
}

static void print_table(const job *bench) {
    const pumice_device_info *device = pumice_device_get_info(bench->model.device);
    printf("%s; medians of %u, after %u cached tokens\n", device->name, bench->repeats, bench->depth);
    for (const test *timed = bench->tests; timed < bench->tests + bench->test_count; timed++)
        printf("%-8s %6u %10.1f tokens/s (%.1f to %.1f)\n", timed->generates ? "generate" : "read", timed->tokens,
               timed->tokens_per_s.median, timed->tokens_per_s.least, timed->tokens_per_s.most);
    const start_times *start = &bench->start;
    printf("first token after %.3f s: process %.3f, device %.3f, weights %.3f, kernels %.3f, reading %.3f\n",
           start->first_token, start->located, start->device - start->located, start->weights - start->device,
           start->kernels - start->weights, start->first_token - start->kernels);
    printf("memory in MB: weights %.1f, cache %.1f",
           (double)pumice_model_get_info(bench->model.model)->weight_bytes / 1e6,
           (double)pumice_session_get_info(bench->model.session)->cache_bytes / 1e6);
    pumice_memory_usage usage = pumice_device_get_memory_usage(bench->model.device);
    if (device->kind != PUMICE_DEVICE_CPU)
        printf("; device %.1f (peak %.1f), host-visible %.1f", (double)usage.device.reserved / 1e6,
               (double)usage.device.peak / 1e6, (double)usage.host.reserved / 1e6);
    putchar('\n');
}

static pumice_status measure(job *bench, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(plan_tests(bench, arguments, err));
    CLI_TRY(start_up(bench, arguments, err));
    for (size_t i = 0; i < bench->test_count; i++)
        CLI_TRY(run_test(bench, &bench->tests[i], err));
    if (cli_flag(arguments, "json"))
        return print_json(bench, err);
    print_table(bench);
    return PUMICE_OK;
}

static pumice_status bench_llm(const cli_arguments *arguments, pumice_error *err) {
    job bench = {0};
    pumice_status status = measure(&bench, arguments, err);
    cli_model_close(&bench.model);
    free(bench.tokens);
    return status;
}

const cli_command CLI_BENCH_LLM = {
    .name = "bench llm",
    .usage = "MODEL [-p 512] [-n 128] [OPTIONS]",
    .summary = "Time a language model as it starts, reads and generates.\nThe model needs no tokenizer.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {OPTIONS, CLI_JSON_OPTION, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = bench_llm,
};
