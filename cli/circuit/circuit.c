/* The `circuit` command. One thread reads batches of records while another runs and writes them. */
#include "commands.h"
#include "device.h"
#include "options.h"
#include "profile.h"
#include "system.h"
#include "tables.h"
#include "threads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_BYTES = 16 << 20, MOST_BATCH_RECORDS = 1 << 16 };

static const cli_option OPTIONS[] = {
    {"output", 'o', CLI_TEXT, "OUT", "a .npy file, or else CSV (default: CSV on standard output)"},
    {"decimal", 0, CLI_CHOICE, "point|comma", "the decimal mark of the records, where a CSV file leaves it open"},
    {"header", 0, CLI_FLAG, NULL, "a CSV file has a header, although its names look like numbers"},
    {"wgsl", 0, CLI_INTEGER, "STAGE", "without RECORDS: print that stage's kernel, counting from 0", 0, UINT32_MAX},
    {0},
};

typedef struct batch {
    uint64_t first;
    size_t count;
    void *records;
    uint64_t lines[];
} batch;

typedef struct job {
    pumice_circuit *circuit;
    pumice_device *device;
    pumice_circuit_runner *runner;
    cli_record_reader reader;
    cli_result_writer writer;
    size_t batch_records, result_bytes;
    float *results;
} job;

static pumice_status evaluate(void *context, void *item, pumice_error *err) {
    job *work = context;
    const batch *next = item;
    size_t refused = SIZE_MAX;
    pumice_error cause;
    pumice_status status = pumice_circuit_run(
        work->runner,
        PUMICE_DESC(pumice_circuit_run_desc, .records = next->records,
                    .record_bytes = next->count * work->reader.record_bytes, .results = work->results,
                    .result_bytes = next->count * work->result_bytes, .first = next->first, .refused = &refused),
        &cause);
    if (status == PUMICE_OK)
        return cli_results_write(&work->writer, work->results, next->count, err);
    const char *name = work->reader.csv.name;
    if (refused == SIZE_MAX)
        return cli_fail(err, status, "%s", cause.message);
    if (work->reader.is_npy)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: %s", name, cause.message);
    return cli_fail(err, PUMICE_ERR_FORMAT, "%s: line %" PRIu64 ": %s", name, next->lines[refused], cause.message);
}

static pumice_status do_nothing(void *context, void *item, pumice_error *err) {
    (void)context, (void)item, (void)err;
    return PUMICE_OK;
}

/* The records before a fault in the file are still run, so that the first fault is the one reported. */
static pumice_status submit_batches(job *work, cli_workers *workers, pumice_error *err) {
    cli_record_reader *reader = &work->reader;
    size_t most = work->batch_records, count = most;
    uint64_t total = reader->is_npy ? cli_npy_bytes(&reader->array) / reader->record_bytes : 0;
    for (uint64_t first = 0; count == most; first += count) {
        if (work->writer.path || cli_interrupted()) /* a bar would mix with results on a terminal */
            CLI_TRY(cli_report("running the circuit", first, total, err));
        batch *next = malloc(sizeof *next + most * (sizeof *next->lines + reader->record_bytes));
        if (!next)
            return cli_memory_error(err);
        *next = (batch){first, .records = next->lines + most};
        pumice_status status = cli_records_read(reader, most, next->records, next->lines, &next->count, err);
        count = next->count;
        CLI_TRY(cli_workers_submit(workers, next, err));
        CLI_TRY(status);
        if (first + count == 0)
            cli_notice("%s has no records", reader->csv.name);
    }
    return PUMICE_OK;
}

static pumice_status run_batches(job *work, pumice_error *err) {
    size_t fitting = BATCH_BYTES / (work->reader.record_bytes + work->result_bytes);
    work->batch_records = fitting < MOST_BATCH_RECORDS ? fitting : MOST_BATCH_RECORDS;
    work->results = malloc(work->batch_records * work->result_bytes);
    if (!work->results)
        return cli_memory_error(err);
    cli_workers *workers = NULL;
    pumice_status status =
        cli_workers_start((cli_work){work, do_nothing, evaluate, free}, 1, BATCH_BYTES, &workers, err);
    if (status == PUMICE_OK)
        status = submit_batches(work, workers, err);
    cli_clear_progress();
    return cli_workers_finish(workers, status, err);
}

static pumice_status run(job *work, const cli_arguments *arguments, pumice_error *err) {
    const pumice_circuit_info *info = pumice_circuit_get_info(work->circuit);
    const char *output = cli_text(arguments, "output"), *decimal = cli_text(arguments, "decimal");
    bool is_file = output && strcmp(output, "-") != 0;
    for (size_t i = 0; i < arguments->operand_count; i++)
        if (cli_would_overwrite(is_file ? output : "/dev/stdout", arguments->operands[i]))
            return cli_usage_error(err, "the results would overwrite the input %s",
                                   is_file ? output : arguments->operands[i]);
    char mark = (char)(!decimal ? 0 : strcmp(decimal, "comma") == 0 ? ',' : '.');
    CLI_TRY(cli_records_open(&work->reader, arguments->operands[1], info, mark, cli_flag(arguments, "header"), err));
    CLI_TRY(cli_results_open(&work->writer, output, info->output_count, err));
    CLI_TRY(cli_open_device(arguments, cli_device_desc(arguments), &work->device, err));
    pumice_circuit_runner_desc desc = cli_runner_desc(arguments);
    desc.records = (pumice_record_layout){&work->reader.field, 1, work->reader.record_bytes};
    CLI_TRY(pumice_circuit_runner_create(work->device, work->circuit, &desc, &work->runner, err));
    work->result_bytes = info->output_count * sizeof(float);
    return run_batches(work, err);
}

static void print_range(const char *what, uint32_t number, pumice_interval range) {
    printf("%s %u: %.9g to %.9g", what, number, range.least, range.most);
    if (range.step != 0)
        printf(" in steps of %.9g", range.step);
}

static void describe(const pumice_circuit_info *info) {
    for (const char *letter = info->description; *letter; letter++)
        printf(letter[1] ? "%c" : "%c\n", (unsigned char)*letter < ' ' || *letter == '\x7f' ? ' ' : *letter);
    cli_print_circuit_counts(info);
    for (uint32_t i = 0; i < info->source_count; i++) {
        const pumice_cell_info *cell = &info->sources[i];
        print_range("cell", i, cell->range);
        for (uint32_t j = 0; j < cell->value_count; j++)
            printf("%s %.9g", j ? "" : ", one of", cell->values[j]);
        if (cell->tagged)
            printf(", where cell %u is %u", cell->tag, cell->variant);
        putchar('\n');
    }
    for (uint32_t i = 0; i < info->output_count; i++) {
        print_range("output", i, info->output_ranges[i]);
        putchar('\n');
    }
}

static pumice_status print_wgsl(const pumice_circuit *circuit, uint32_t stage, pumice_error *err) {
    char *text;
    CLI_TRY(pumice_circuit_get_wgsl(circuit, stage, &text, err));
    fputs(text, stdout);
    pumice_free(text);
    return PUMICE_OK;
}

static pumice_status load_and_run(job *work, const cli_arguments *arguments, pumice_error *err) {
    bool has_records = arguments->operand_count == 2, wants_wgsl = cli_text(arguments, "wgsl") != NULL;
    if (has_records ? wants_wgsl : cli_text(arguments, "output") != NULL)
        return cli_usage_error(err, has_records ? "--wgsl takes no RECORDS" : "--output needs RECORDS");
    pumice_circuit_desc desc = cli_circuit_desc(arguments);
    CLI_TRY(pumice_circuit_load(arguments->operands[0], &desc, &work->circuit, err));
    if (has_records)
        return run(work, arguments, err);
    if (wants_wgsl)
        return print_wgsl(work->circuit, (uint32_t)cli_integer(arguments, "wgsl", 0), err);
    describe(pumice_circuit_get_info(work->circuit));
    return PUMICE_OK;
}

static pumice_status circuit(const cli_arguments *arguments, pumice_error *err) {
    job work = {0};
    pumice_status status = cli_results_finish(&work.writer, load_and_run(&work, arguments, err), err);
    cli_records_close(&work.reader);
    free(work.results);
    pumice_circuit_runner_destroy(work.runner);
    cli_close_device(arguments, work.device);
    pumice_circuit_destroy(work.circuit);
    return status;
}

const cli_command CLI_CIRCUIT = {
    .name = "circuit",
    .usage = "F.hwc [RECORDS] [-o OUT] [OPTIONS]",
    .summary = "Evaluate an exact circuit over records.\nRECORDS is CSV or .npy, or - for standard input. Without it, "
               "the circuit is described.",
    .least_operands = 1,
    .most_operands = 2,
    .options = {OPTIONS, CLI_CIRCUIT_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = circuit,
    .examples = {"heater.hwc readings.csv", "heater.hwc readings.npy -o duty.npy", "heater.hwc --wgsl 0"},
};
