/* Files of records and of results, CSV or .npy, streamed in batches. */
#pragma once

#include "csv.h"
#include "npy.h"
#include "paths.h"

typedef struct cli_record_reader {
    cli_csv csv; /* its stream and name serve both formats */
    bool is_npy;
    cli_npy array;
    size_t bytes_read;
    pumice_field field; /* all of a record */
    size_t record_bytes;
} cli_record_reader;

/* The content tells the format. Close the reader also after a failure. */
pumice_status cli_records_open(cli_record_reader *reader, const char *path, const pumice_circuit_info *circuit,
                               char decimal, bool has_header, pumice_error *err);
/* Reads `most` records, or fewer at the end or before a failure. For CSV, `lines` receives the line of each. */
pumice_status cli_records_read(cli_record_reader *reader, size_t most, void *records, uint64_t *lines, size_t *count,
                               pumice_error *err);
void cli_records_close(cli_record_reader *reader);

typedef struct cli_result_writer {
    FILE *stream;
    const char *path; /* NULL for standard output */
    cli_path draft;   /* empty where the path is written directly */
    bool is_npy;
    cli_npy array;
} cli_result_writer;

/* The extension tells the format. Finish the writer also after a failure. */
pumice_status cli_results_open(cli_result_writer *writer, const char *path, size_t columns, pumice_error *err);
pumice_status cli_results_write(cli_result_writer *writer, const float *results, size_t count, pumice_error *err);
/* Publishes the file if `status` is a success, and else removes it. */
pumice_status cli_results_finish(cli_result_writer *writer, pumice_status status, pumice_error *err);
