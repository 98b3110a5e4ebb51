/* The `bench dispatch` command: what the runtime costs around kernels that do almost nothing. */
#include "commands.h"
#include "compute.h"
#include "statistics.h"
#include "system.h"

enum { INVOCATIONS = 4096, SLOT_BYTES = INVOCATIONS * sizeof(uint32_t), MAX_REPEATS = 1000, SINGLE_RUNS = 10 };

static const char SOURCE[] = {
#include "bench_dispatch.wgsl.inc"
};

static const cli_option OPTIONS[] = {
    {"dispatches", 'n', CLI_INTEGER, "N", "dispatches in a long sequence (default: 2048)", 1, 1 << 16},
    {"repeats", 'r', CLI_INTEGER, "N", "report the median of N runs (default: 21)", 1, MAX_REPEATS},
    {0},
};

typedef struct test {
    const char *key, *title;
    bool single, independent, replayed;
    pumice_memory memory;
} test;

/* A run ends with its result on the host, except that long replays end with a wait. */
static const test TESTS[] = {
    {"round_trip_us", "one dispatch and a read-back", .single = true},
    {"replayed_round_trip_us", "one replayed dispatch into read-back memory", .single = true, .replayed = true,
     .memory = PUMICE_MEMORY_READBACK},
    {"dependent_us", "dependent dispatches, each", .replayed = false},
    {"replayed_dependent_us", "dependent dispatches, replayed, each", .replayed = true},
    {"replayed_independent_us", "independent dispatches, replayed, each", .independent = true, .replayed = true},
};

typedef struct job {
    uint32_t dispatches, repeats;
    pumice_device *device;
    pumice_kernel *kernel;
    pumice_stream *stream;
    pumice_buffer *counts;       /* of the current test */
    pumice_recording *recording; /* likewise */
    double open_seconds;
    cli_spread results[CLI_COUNT(TESTS)];
} job;

static pumice_status issue(const job *bench, const test *timed, uint32_t count, pumice_error *err) {
    pumice_binding binding = {.range = {bench->counts, 0, SLOT_BYTES}};
    uint32_t groups = INVOCATIONS / pumice_kernel_get_info(bench->kernel)->workgroup_size[0];
    const pumice_dispatch_desc *desc = PUMICE_DESC(pumice_dispatch_desc, .kernel = bench->kernel, .groups = {groups},
                                                   .bindings = &binding, .binding_count = 1);
    for (uint32_t i = 0; i < count; i++) {
        CLI_TRY(pumice_stream_dispatch(bench->stream, desc, err));
        binding.range.offset += timed->independent ? SLOT_BYTES : 0;
    }
    return PUMICE_OK;
}

static pumice_status read_last_counts(const job *bench, uint32_t counts[4], pumice_error *err) {
    pumice_range last = {bench->counts, pumice_buffer_size(bench->counts) - 4 * sizeof *counts};
    return pumice_stream_read(bench->stream, last, counts, err);
}

static pumice_status run_once(const job *bench, const test *timed, uint32_t count, pumice_error *err) {
    uint32_t counts[4];
    if (cli_interrupted())
        return cli_fail(err, PUMICE_ERR_CANCELLED, "interrupted");
    CLI_TRY(timed->replayed ? pumice_stream_replay(bench->stream, bench->recording, err)
                            : issue(bench, timed, count, err));
    return timed->replayed && !timed->single ? pumice_stream_wait(bench->stream, err)
                                             : read_last_counts(bench, counts, err);
}

static pumice_status run_test(job *bench, const test *timed, cli_spread *result, pumice_error *err) {
    uint32_t count = timed->single ? 1 : bench->dispatches, runs = bench->repeats * (timed->single ? SINGLE_RUNS : 1);
    uint64_t size = (uint64_t)SLOT_BYTES * (timed->independent ? count : 1);
    CLI_TRY(pumice_buffer_create(bench->device, PUMICE_DESC(pumice_buffer_desc, .size = size, .memory = timed->memory),
                                 &bench->counts, err));
    if (timed->replayed) {
        CLI_TRY(pumice_stream_begin_recording(bench->stream, err));
        CLI_TRY(issue(bench, timed, count, err));
        CLI_TRY(pumice_stream_end_recording(bench->stream, &bench->recording, err));
    }
    double samples[MAX_REPEATS * SINGLE_RUNS];
    CLI_TRY(run_once(bench, timed, count, err));
    for (uint32_t i = 0; i < runs; i++) {
        double start = cli_seconds();
        CLI_TRY(run_once(bench, timed, count, err));
        samples[i] = (cli_seconds() - start) / count * 1e6;
    }
    *result = cli_spread_of(samples, runs);

    uint32_t counts[4], expected = (runs + 1) * (timed->independent ? 1 : count);
    CLI_TRY(read_last_counts(bench, counts, err));
    if (counts[3] != expected)
        return cli_fail(err, PUMICE_ERR_DEVICE, "%s: the device counted %u runs, not %u", timed->title, counts[3],
                        expected);
    return PUMICE_OK;
}

static pumice_status print_results(const job *bench, bool as_json, pumice_error *err) {
    const char *device = pumice_device_get_info(bench->device)->name;
    if (as_json) {
        json_t *report = json_pack("{s:s, s:f, s:i, s:i}", "device", device, "open_s", bench->open_seconds,
                                   "dispatches", (int)bench->dispatches, "repeats", (int)bench->repeats);
        for (size_t i = 0; i < CLI_COUNT(TESTS); i++)
            json_object_set_new(report, TESTS[i].key, json_real(bench->results[i].median));
        return cli_print_json(report, err);
    }
    printf("%s, opened in %.3f s; sequences of %u\n", device, bench->open_seconds, bench->dispatches);
    for (size_t i = 0; i < CLI_COUNT(TESTS); i++)
        printf("%-44s %8.2f us (%.2f to %.2f)\n", TESTS[i].title, bench->results[i].median, bench->results[i].least,
               bench->results[i].most);
    return PUMICE_OK;
}

static pumice_status measure(job *bench, const cli_arguments *arguments, pumice_error *err) {
    double start = cli_seconds();
    CLI_TRY(cli_open_vulkan_device(arguments, &bench->device, err));
    bench->open_seconds = cli_seconds() - start;
    pumice_constant size = {"SIZE", pumice_device_get_info(bench->device)->limits.invocations < 256 ? 128 : 256};
    CLI_TRY(pumice_kernels_create(
        bench->device,
        PUMICE_DESC(pumice_kernel_desc, .source = SOURCE, .name = "count", .constants = &size, .constant_count = 1), 1,
        &bench->kernel, err));
    CLI_TRY(pumice_stream_create(bench->device, &bench->stream, err));
    for (size_t i = 0; i < CLI_COUNT(TESTS); i++) {
        pumice_status status = run_test(bench, &TESTS[i], &bench->results[i], err);
        pumice_recording_destroy(bench->recording);
        pumice_buffer_destroy(bench->counts);
        bench->recording = NULL;
        CLI_TRY(status);
    }
    return print_results(bench, cli_flag(arguments, "json"), err);
}

static pumice_status bench_dispatch(const cli_arguments *arguments, pumice_error *err) {
    job bench = {(uint32_t)cli_integer(arguments, "dispatches", 2048), (uint32_t)cli_integer(arguments, "repeats", 21)};
    pumice_status status = measure(&bench, arguments, err);
    pumice_stream_destroy(bench.stream);
    pumice_kernel_destroy(bench.kernel);
    cli_close_device(arguments, bench.device);
    return status;
}

const cli_command CLI_BENCH_DISPATCH = {
    .name = "bench dispatch",
    .usage = "[OPTIONS]",
    .summary = "Time the runtime's cost for each dispatch.\nEvery dispatch is a checked kernel of 4096 invocations.",
    .options = {OPTIONS, CLI_JSON_OPTION, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = bench_dispatch,
    .examples = {"-n 512 --json"},
};
