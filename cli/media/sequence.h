/* A folder of numbered frames. */
#pragma once

#include "report.h"

/* JSON's readers keep whole numbers up to here. */
#define CLI_MAX_FRAME_NUMBER (INT64_C(1) << 53)

typedef struct cli_numbered_file {
    int64_t number; /* the last digits in its name */
    char *path;
} cli_numbered_file;

typedef struct cli_sequence {
    cli_numbered_file *files; /* by rising number; at least one */
    size_t count;
} cli_sequence;

/* Passes over hidden files, other kinds of file, and names with no number. Free it also after a failure. */
pumice_status cli_sequence_list(const char *folder, cli_sequence *sequence, pumice_error *err);
void cli_sequence_free(cli_sequence *sequence);
