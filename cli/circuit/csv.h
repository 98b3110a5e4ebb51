/* Reads records from CSV as spreadsheets save it, a line at a time. */
#pragma once

#include "report.h"

#include <pumice/circuit.h>

#include <stdio.h>

/* Set the first five fields, and leave the rest zero. */
typedef struct cli_csv {
    FILE *stream;
    const char *name;
    const pumice_circuit_info *circuit;
    char decimal;          /* '.' or ',', or 0 until the file shows it */
    bool must_have_header; /* the first line of full width is one, also if it has numbers */

    char *bytes; /* for free() */
    size_t start, end, capacity;
    uint64_t line, lines_taken;  /* `line` is the last record's, from 1 */
    const char *record;          /* where that one starts, while it is read */
    uint64_t assumed_point_line; /* the first with a number such as 1.234 that was read without knowing `decimal` */
    char separator;
    bool is_separator_known, has_header, has_records, has_looked_ahead;
} cli_csv;

/* Fills `cells` with the next record, or clears `found` at the file's end. */
pumice_status cli_csv_read(cli_csv *csv, float *cells, bool *found, pumice_error *err);
