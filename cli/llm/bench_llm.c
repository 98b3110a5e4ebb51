/* The `bench llm` command. Like llama-bench, it feeds random token ids and waits for the logits of each step. */
#include "commands.h"
#include "generate.h"
#include "statistics.h"
#include "system.h"

#include <stdlib.h>

enum { MAX_PROMPTS = 32, MAX_REPEATS = 1000, MOST_TOKENS = 1 << 23 };

static const cli_option OPTIONS[] = {
    {"prompt", 'p', CLI_INTEGERS, "N,...", "time reading prompts of these lengths; 0 for none (default: 512)", 0,
     MOST_TOKENS},
    {"generate", 'n', CLI_INTEGER, "N", "time generating N tokens; 0 for none (default: 128)", 0, MOST_TOKENS},
    {"depth", 'd', CLI_INTEGER, "N", "tokens in the cache before each run (default: 0)", 0, MOST_TOKENS},
    {"sequences", 0, CLI_INTEGER, "N", "run N sequences in one batch, which generate after the first prompt length", 1,
     PUMICE_MAX_SEQUENCES},
    {"repeats", 'r', CLI_INTEGER, "N", "report the median of N runs (default: 5)", 1, MAX_REPEATS},
    {0},
};

/* Sampling is generating as an application does it: with the model's default settings, and with text if it can. */
typedef enum work { READ, GENERATE, SAMPLE } work;
static const char *const WORK_NAMES[] = {"read", "generate", "sample"};

typedef struct test {
    work kind;
    uint32_t depth, tokens;  /* of each sequence */
    cli_spread tokens_per_s; /* of all together */
} test;

/* Seconds since the process started, when each part was done. */
typedef struct start_times {
    double located, device, weights, kernels, first_token;
} start_times;

typedef struct job {
    cli_model model;
    test tests[MAX_PROMPTS + 2];
    size_t test_count;
    uint32_t depth, repeats, context, sequences;
    pumice_session *sessions[PUMICE_MAX_SEQUENCES]; /* the model's own, or those of its batch */
    uint32_t filled;                                /* tokens at their start that stay from run to run */
    int32_t *tokens;                                /* a context for each sequence */
    uint64_t random_state;
    start_times start;
} job;

static void add_test(job *bench, work kind, uint32_t depth, uint64_t tokens) {
    if (tokens == 0)
        return;
    bench->tests[bench->test_count++] = (test){kind, depth, (uint32_t)tokens};
    uint32_t context = depth + (uint32_t)tokens + (kind == SAMPLE);
    if (context > bench->context)
        bench->context = context;
}

static pumice_status plan_tests(job *bench, const cli_arguments *arguments, pumice_error *err) {
    const char *prompts = cli_flag(arguments, "prompt") ? cli_text(arguments, "prompt") : "512";
    if (cli_count_integers(prompts) > MAX_PROMPTS)
        return cli_usage_error(err, "--prompt takes %d lengths at most", MAX_PROMPTS);
    bench->depth = (uint32_t)cli_integer(arguments, "depth", 0);
    bench->repeats = (uint32_t)cli_integer(arguments, "repeats", 5);
    bench->sequences = (uint32_t)cli_integer(arguments, "sequences", 1);
    for (uint64_t tokens = 0; cli_next_integer(&prompts, &tokens);)
        add_test(bench, READ, bench->depth, tokens);
    uint32_t prompt = cli_flag(arguments, "sequences") ? bench->tests[0].tokens : 0;
    for (work kind = GENERATE; kind <= SAMPLE; kind++)
        add_test(bench, kind, bench->depth + prompt, cli_integer(arguments, "generate", 128));
    if (bench->context == 0)
        return cli_usage_error(err, "-p 0 and -n 0 leave nothing to time");
    uint64_t cache_tokens = cli_integer(arguments, "context", bench->context);
    if (cli_flag(arguments, "sequences"))
        cache_tokens =
            bench->sequences * ((cache_tokens + PUMICE_PAGE_TOKENS - 1) / PUMICE_PAGE_TOKENS * PUMICE_PAGE_TOKENS);
    if (cache_tokens > UINT32_MAX)
        return cli_usage_error(err, "%u sequences of that length do not fit any cache", bench->sequences);
    bench->model.context = (uint32_t)cache_tokens;
    bench->tokens = calloc(bench->sequences, bench->context * sizeof *bench->tokens);
    return bench->tokens ? PUMICE_OK : cli_memory_error(err);
}

static pumice_status check_interrupt(pumice_error *err) {
    return cli_interrupted() ? cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted") : PUMICE_OK;
}

/* Feeds each sequence `count` of its tokens, from the `first` on. */
static pumice_status feed(job *bench, uint32_t first, uint32_t count, pumice_error *err) {
    CLI_TRY(check_interrupt(err));
    if (!bench->model.batch)
        return pumice_session_feed(bench->sessions[0], bench->tokens + first, count, NULL, err);
    pumice_feed feeds[PUMICE_MAX_SEQUENCES];
    for (size_t i = 0; i < bench->sequences; i++)
        feeds[i] = (pumice_feed){bench->sessions[i], bench->tokens + i * bench->context + first, count};
    return pumice_batch_feed(bench->model.batch, feeds, bench->sequences, err);
}

/* Continues from the logits at hand. */
static pumice_status sample(job *bench, pumice_generate_desc desc, pumice_error *err) {
    for (uint32_t i = 0; i < bench->sequences; i++, desc.seed++)
        CLI_TRY(pumice_session_start(bench->sessions[i], bench->model.tokenizer, &desc, err));
    for (uint32_t running = bench->sequences; running > 0;) {
        const pumice_piece *lone = NULL, *const *pieces = &lone;
        size_t count = 1;
        CLI_TRY(check_interrupt(err));
        CLI_TRY(bench->model.batch ? pumice_batch_step(bench->model.batch, &pieces, &count, err)
                                   : pumice_session_next(bench->sessions[0], &lone, err));
        for (size_t i = 0; i < count; i++) {
            if (pieces[i]->error)
                return cli_fail(err, pieces[i]->error->status, "%s", pieces[i]->error->message);
            running -= pieces[i]->stop != PUMICE_STOP_NONE;
        }
    }
    return PUMICE_OK;
}

/* Leaves the sequences with `depth` tokens, and fresh ids to feed them. */
static pumice_status prepare(job *bench, uint32_t depth, pumice_error *err) {
    uint32_t vocabulary = pumice_model_get_info(bench->model.model)->vocabulary;
    for (size_t i = 0; i < (size_t)bench->sequences * bench->context; i++)
        bench->tokens[i] = (int32_t)(cli_random(&bench->random_state) % vocabulary);
    for (uint32_t i = 0; i < bench->sequences; i++)
        CLI_TRY(pumice_session_rewind(bench->sessions[i], bench->filled, err));
    if (depth > bench->filled)
        CLI_TRY(feed(bench, bench->filled, depth - bench->filled, err));
    bench->filled = depth;
    return PUMICE_OK;
}

static pumice_status run_once(job *bench, test timed, double *seconds, pumice_error *err) {
    pumice_generate_desc desc = {.struct_size = sizeof desc, .max_tokens = timed.tokens, .ignore_end = true};
    if (timed.kind == SAMPLE)
        CLI_TRY(cli_sampling_defaults(bench->model.model, &desc, err));
    CLI_TRY(prepare(bench, timed.depth, err));
    double start = cli_seconds();
    CLI_TRY(feed(bench, timed.depth, timed.kind == READ ? timed.tokens : 1, err));
    for (uint32_t done = 1; timed.kind == GENERATE && done < timed.tokens; done++)
        CLI_TRY(feed(bench, timed.depth + done, 1, err));
    if (timed.kind == SAMPLE)
        CLI_TRY(sample(bench, desc, err));
    *seconds = cli_seconds() - start;
    return PUMICE_OK;
}

/* A prompt, or else one token. */
static pumice_status warm_up(job *bench, const test *timed, uint32_t depth, pumice_error *err) {
    return run_once(bench, (test){timed->kind, depth, timed->kind == READ ? timed->tokens : 1}, &(double){0}, err);
}

static pumice_status create_sessions(job *bench, const cli_arguments *arguments, pumice_error *err) {
    cli_model *model = &bench->model;
    if (!cli_flag(arguments, "sequences")) {
        pumice_session_desc *desc = PUMICE_DESC(pumice_session_desc, .context = bench->context);
        CLI_TRY(cli_model_create_session(model, arguments, desc, err));
        bench->sessions[0] = model->session;
        return PUMICE_OK;
    }
    pumice_batch_desc *desc = PUMICE_DESC(pumice_batch_desc, .sequences = bench->sequences, .context = bench->context,
                                          .cache_tokens = bench->model.context, .step = bench->context);
    CLI_TRY(cli_model_create_batch(model, arguments, desc, err));
    for (uint32_t i = 0; i < bench->sequences; i++)
        CLI_TRY(pumice_batch_add_session(model->batch, &bench->sessions[i], err));
    return PUMICE_OK;
}

static pumice_status start_up(job *bench, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(cli_model_locate(&bench->model, arguments, true, err));
    bench->start.located = cli_seconds();
    CLI_TRY(cli_model_open_device(&bench->model, arguments, err));
    bench->start.device = cli_seconds();
    CLI_TRY(cli_model_load_weights(&bench->model, err));
    bench->start.weights = cli_seconds();
    CLI_TRY(create_sessions(bench, arguments, err));
    bench->start.kernels = cli_seconds();
    CLI_TRY(warm_up(bench, bench->tests, 0, err));
    bench->start.first_token = cli_seconds();
    return PUMICE_OK;
}

static pumice_status run_test(job *bench, test *timed, pumice_error *err) {
    double rates[MAX_REPEATS];
    if (timed->kind == SAMPLE && pumice_tokenizer_open(bench->model.path, &bench->model.tokenizer, err) != PUMICE_OK &&
        err->status != PUMICE_ERR_UNSUPPORTED)
        return err->status;
    bool warmed_by_start_up = timed == bench->tests;
    if (!warmed_by_start_up)
        CLI_TRY(warm_up(bench, timed, timed->depth, err));
    for (uint32_t i = 0; i < bench->repeats; i++) {
        double seconds = 0;
        CLI_TRY(run_once(bench, *timed, &seconds, err));
        rates[i] = (double)bench->sequences * timed->tokens / seconds;
    }
    timed->tokens_per_s = cli_spread_of(rates, bench->repeats);
    return PUMICE_OK;
}

static json_t *first_rate(const job *bench, work kind) {
    for (size_t i = 0; i < bench->test_count; i++)
        if (bench->tests[i].kind == kind)
            return json_real(bench->tests[i].tokens_per_s.median);
    return json_null();
}

static json_t *tests_as_json(const job *bench) {
    json_t *tests = json_array();
    for (const test *timed = bench->tests; timed < bench->tests + bench->test_count; timed++)
        json_array_append_new(tests,
                              json_pack("{s:s, s:i, s:f, s:f, s:f}", "work", WORK_NAMES[timed->kind], "tokens",
                                        (int)timed->tokens, "tokens_per_s", timed->tokens_per_s.median, "slowest",
                                        timed->tokens_per_s.least, "fastest", timed->tokens_per_s.most));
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
                               (json_int_t)pumice_session_get_info(bench->sessions[0])->cache_bytes, "device",
                               (json_int_t)usage.device.reserved, "device_peak", (json_int_t)usage.device.peak,
                               "host_visible", (json_int_t)usage.host.reserved);
    return cli_print_json(json_pack("{s:s, s:i, s:i, s:i, s:o, s:o, s:o, s:o, s:f, s:o, s:o}", "device",
                                    pumice_device_get_info(bench->model.device)->name, "depth", (int)bench->depth,
                                    "repeats", (int)bench->repeats, "sequences", (int)bench->sequences,
                                    "read_tokens_per_s", first_rate(bench, READ), "generate_tokens_per_s",
                                    first_rate(bench, GENERATE), "sample_tokens_per_s", first_rate(bench, SAMPLE),
                                    "tests", tests_as_json(bench), "first_token_s", start->first_token,
                                    "first_token_parts_s", parts, "memory_bytes", memory),
                          err);
}

static void print_table(const job *bench) {
    const pumice_device_info *device = pumice_device_get_info(bench->model.device);
    printf("%s; medians of %u, after %u cached tokens", device->name, bench->repeats, bench->depth);
    if (bench->sequences > 1)
        printf("; %u sequences together", bench->sequences);
    putchar('\n');
    for (const test *timed = bench->tests; timed < bench->tests + bench->test_count; timed++)
        printf("%-8s %6u %10.1f tokens/s (%.1f to %.1f)\n", WORK_NAMES[timed->kind], timed->tokens,
               timed->tokens_per_s.median, timed->tokens_per_s.least, timed->tokens_per_s.most);
    const start_times *start = &bench->start;
    printf("first token after %.3f s: process %.3f, device %.3f, weights %.3f, kernels %.3f, reading %.3f\n",
           start->first_token, start->located, start->device - start->located, start->weights - start->device,
           start->kernels - start->weights, start->first_token - start->kernels);
    printf("memory in MB: weights %.1f, cache %.1f",
           (double)pumice_model_get_info(bench->model.model)->weight_bytes / 1e6,
           (double)pumice_session_get_info(bench->sessions[0])->cache_bytes / 1e6);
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
    for (uint32_t i = 0; bench.model.batch && i < bench.sequences; i++)
        pumice_session_destroy(bench.sessions[i]);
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
    .examples = {"model.gguf -p 512 -n 128", "model.gguf -p 128 -n 128 --sequences 16 --json"},
};
