/* The `bench circuit` command: from records in the host's memory to checked results there. */
#include "commands.h"
#include "device.h"
#include "options.h"
#include "paths.h"
#include "profile.h"
#include "programs.h"
#include "statistics.h"
#include "system.h"

#include <stdlib.h>
#include <string.h>

/* Records repeat after a prime count, so that a result in the wrong place is seen. */
enum { DISTINCT_RECORDS = 4093, FIRST_RECORDS = 1024, MOST_REPEATS = 1000 };

static const cli_option OPTIONS[] = {
    {"records", 'n', CLI_INTEGER, "N", "in a batch (default: 1000000)", 1, 1e10},
    {"repeats", 0, CLI_INTEGER, "N", "timed batches (default: 5)", 1, MOST_REPEATS},
    {"flat", 0, CLI_FLAG, NULL, "give a built-in program f32 records and results, not bytes"},
    {"save", 0, CLI_TEXT, "F.hwc", "write the circuit, and time nothing"},
    {0},
};

typedef struct job {
    const cli_program *program; /* NULL for a file */
    pumice_circuit *circuit;
    pumice_device *device;
    pumice_circuit_runner *runner;
    pumice_field record_field, result_field;
    pumice_circuit_runner_desc desc;
    size_t count, distinct;
    uint8_t *records, *results, *expected;
    double build_seconds, open_seconds, first_seconds, compile_seconds;
    cli_spread batch_seconds;
} job;

static pumice_status start_runner(job *bench, pumice_circuit_engine engine, pumice_error *err) {
    pumice_circuit_runner_destroy(bench->runner);
    pumice_circuit_runner_desc desc = bench->desc;
    desc.engine = engine;
    return pumice_circuit_runner_create(bench->device, bench->circuit, &desc, &bench->runner, err);
}

static pumice_status run(job *bench, size_t count, uint8_t *results, pumice_error *err) {
    pumice_circuit_run_desc batch = {sizeof batch, bench->records, count * bench->desc.records.size,
                                     .result_bytes = count * bench->desc.results.size};
    batch.results = results;
    return pumice_circuit_run(bench->runner, &batch, err);
}

/* A file's results are checked against the reference. */
static pumice_status invent_records(job *bench, pumice_error *err) {
    const pumice_circuit_info *info = pumice_circuit_get_info(bench->circuit);
    for (size_t i = 0; i < bench->distinct; i++)
        pumice_circuit_sample(bench->circuit, i, (float *)bench->records + i * info->source_count);
    CLI_TRY(start_runner(bench, PUMICE_ENGINE_REFERENCE, err));
    return run(bench, bench->distinct, bench->expected, err);
}

static void widen_in_place(uint8_t *bytes, size_t count) {
    while (count-- > 0)
        ((float *)bytes)[count] = bytes[count];
}

/* A built-in program's results are checked against plain C. */
static void compute_expected(job *bench) {
    const cli_program *program = bench->program;
    cli_program_fill(program, bench->records, bench->distinct, 1);
    for (size_t i = 0; i < bench->distinct; i++)
        program->compute(program, bench->records + i * program->record_bytes,
                         bench->expected + i * program->result_bytes);
    if (bench->record_field.type == PUMICE_FIELD_F32) {
        widen_in_place(bench->records, bench->distinct * program->record_bytes);
        widen_in_place(bench->expected, bench->distinct * program->result_bytes);
    }
}

static pumice_status prepare_records(job *bench, bool is_flat, pumice_error *err) {
    const pumice_circuit_info *info = pumice_circuit_get_info(bench->circuit);
    size_t cell_bytes = is_flat ? sizeof(float) : 1, record_bytes = info->source_count * cell_bytes;
    bench->record_field = (pumice_field){is_flat ? PUMICE_FIELD_F32 : PUMICE_FIELD_U8, 0, info->source_count};
    bench->result_field = (pumice_field){bench->record_field.type, 0, info->output_count};
    bench->desc.records = (pumice_record_layout){&bench->record_field, 1, record_bytes};
    bench->desc.results = (pumice_record_layout){&bench->result_field, 1, info->output_count * cell_bytes};
    bench->distinct = bench->count < DISTINCT_RECORDS ? bench->count : DISTINCT_RECORDS;
    bench->records = calloc(bench->count, record_bytes);
    bench->results = calloc(bench->count, bench->desc.results.size);
    bench->expected = calloc(bench->distinct, bench->desc.results.size);
    if (!bench->records || !bench->results || !bench->expected)
        return cli_memory_error(err);
    if (bench->program)
        compute_expected(bench);
    else
        CLI_TRY(invent_records(bench, err));
    for (size_t i = bench->distinct; i < bench->count; i++)
        memcpy(bench->records + i * record_bytes, bench->records + i % bench->distinct * record_bytes, record_bytes);
    return PUMICE_OK;
}

static pumice_status check_results(const job *bench, size_t count, pumice_error *err) {
    size_t size = bench->desc.results.size;
    for (size_t i = 0; i < count; i++)
        if (memcmp(bench->results + i * size, bench->expected + i % bench->distinct * size, size) != 0)
            return cli_fail(err, PUMICE_ERR_NUMERIC, "the result of record %zu is wrong", i);
    return PUMICE_OK;
}

static pumice_status time_start(job *bench, pumice_error *err) {
    size_t count = bench->count < FIRST_RECORDS ? bench->count : FIRST_RECORDS;
    double start = cli_seconds();
    CLI_TRY(start_runner(bench, bench->desc.engine, err));
    CLI_TRY(run(bench, count, bench->results, err));
    bench->first_seconds = bench->build_seconds + bench->open_seconds + cli_seconds() - start;
    CLI_TRY(check_results(bench, count, err));
    start = cli_seconds();
    if (bench->desc.engine == PUMICE_ENGINE_DEFAULT)
        CLI_TRY(start_runner(bench, PUMICE_ENGINE_STAGES, err));
    bench->compile_seconds = cli_seconds() - start;
    return PUMICE_OK;
}

static pumice_status time_batches(job *bench, size_t repeats, pumice_error *err) {
    double samples[1 + MOST_REPEATS];
    for (size_t i = 0; i <= repeats; i++) {
        CLI_TRY(cli_report("timing", i, repeats + 1, err));
        memset(bench->results, 0xff, bench->count * bench->desc.results.size);
        double start = cli_seconds();
        CLI_TRY(run(bench, bench->count, bench->results, err));
        samples[i] = cli_seconds() - start;
        CLI_TRY(check_results(bench, bench->count, err));
    }
    bench->batch_seconds = cli_spread_of(samples + 1, repeats);
    cli_clear_progress();
    return PUMICE_OK;
}

static pumice_status print_results(const job *bench, bool as_json, pumice_error *err) {
    const pumice_circuit_info *info = pumice_circuit_get_info(bench->circuit);
    const char *device = pumice_device_get_info(bench->device)->name;
    cli_spread batch = bench->batch_seconds;
    double count = (double)bench->count;
    if (as_json)
        return cli_print_json(json_pack("{s:s, s:o, s:I, s:f, s:f, s:f, s:f, s:f, s:f}", "device", device, "circuit",
                                        cli_circuit_counts(info), "records", (json_int_t)bench->count, "build_s",
                                        bench->build_seconds, "open_s", bench->open_seconds, "first_results_s",
                                        bench->first_seconds, "compile_s", bench->compile_seconds, "batch_s",
                                        batch.median, "records_per_s", count / batch.median),
                              err);
    cli_print_circuit_counts(info);
    printf("%s: first results after %.3f s (the circuit %.3f s, the device %.3f s); stages compiled in %.3f s\n",
           device, bench->first_seconds, bench->build_seconds, bench->open_seconds, bench->compile_seconds);
    printf("%zu records in %.3f ms: %.4g million a second (%.4g to %.4g)\n", bench->count, batch.median * 1e3,
           count / batch.median * 1e-6, count / batch.most * 1e-6, count / batch.least * 1e-6);
    return PUMICE_OK;
}

/* Unlike pumice_circuit_save, this writes to pipes too. */
static pumice_status save(const pumice_circuit *circuit, const char *path, pumice_error *err) {
    void *bytes;
    size_t size;
    CLI_TRY(pumice_circuit_encode(circuit, &bytes, &size, err));
    pumice_status status = cli_write_whole(path, &(cli_piece){bytes, size}, 1, err);
    pumice_free(bytes);
    return status;
}

static pumice_status measure(job *bench, const cli_arguments *arguments, pumice_error *err) {
    const char *name = arguments->operand_count ? arguments->operands[0] : "search";
    pumice_circuit_desc desc = cli_circuit_desc(arguments);
    double start = cli_seconds();
    bench->program = cli_find_program(name);
    CLI_TRY(bench->program ? cli_program_compile(bench->program, desc, &bench->circuit, err)
                           : pumice_circuit_load(name, &desc, &bench->circuit, err));
    bench->build_seconds = cli_seconds() - start;
    const char *saved = cli_text(arguments, "save");
    if (saved)
        return bench->program ? save(bench->circuit, saved, err)
                              : cli_usage_error(err, "--save is for the built-in programs");
    start = cli_seconds();
    CLI_TRY(cli_open_device(arguments, cli_device_desc(arguments), &bench->device, err));
    bench->open_seconds = cli_seconds() - start;
    CLI_TRY(prepare_records(bench, !bench->program || cli_flag(arguments, "flat"), err));
    CLI_TRY(time_start(bench, err));
    CLI_TRY(time_batches(bench, cli_integer(arguments, "repeats", 5), err));
    return print_results(bench, cli_flag(arguments, "json"), err);
}

static pumice_status bench_circuit(const cli_arguments *arguments, pumice_error *err) {
    job bench = {.desc = cli_runner_desc(arguments), .count = cli_integer(arguments, "records", 1000000)};
    pumice_status status = measure(&bench, arguments, err);
    free(bench.records);
    free(bench.results);
    free(bench.expected);
    pumice_circuit_runner_destroy(bench.runner);
    cli_close_device(arguments, bench.device);
    pumice_circuit_destroy(bench.circuit);
    return status;
}

const cli_command CLI_BENCH_CIRCUIT = {
    .name = "bench circuit",
    .usage = "[search|sha1|sha1x3|F.hwc] [OPTIONS]",
    .summary = "Time a circuit over random records.\nChecks and transfers are counted, and every result is compared "
               "with plain C or the reference.",
    .most_operands = 1,
    .options = {OPTIONS, CLI_CIRCUIT_OPTIONS, CLI_JSON_OPTION, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = bench_circuit,
    .examples = {"sha1 -n 4000000", "search --device cpu --threads 1", "search --save search.hwc"},
};
