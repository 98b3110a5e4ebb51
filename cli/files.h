/* Reading users' files whole. */
#pragma once

#include "report.h"

#include <stdio.h>

/* For free(). A NUL follows the bytes. */
typedef struct cli_bytes {
    char *bytes;
    size_t size;
} cli_bytes;

/* What messages call the input. */
const char *cli_display_name(const char *path);
/* The path "-" is standard input. Ctrl-C ends a wait for it until it is closed. Closing accepts NULL. */
pumice_status cli_open_input(const char *path, FILE **stream, pumice_error *err);
void cli_close_input(FILE *stream);
/* Reads the rest into an empty `content`, which needs free() also after a failure. */
pumice_status cli_read_stream(FILE *stream, const char *name, size_t most_bytes, cli_bytes *content, pumice_error *err);
/* The path "-" is standard input. More than `most_bytes` is an error. */
pumice_status cli_read_file(const char *path, size_t most_bytes, cli_bytes *content, pumice_error *err);
/* As cli_read_file, for UTF-8 text as editors save it: drops a byte-order mark, and makes each line end in \n. */
pumice_status cli_read_text(const char *path, size_t most_bytes, cli_bytes *text, pumice_error *err);
/* Two of its steps, for text that comes in parts. A NUL is not text. */
pumice_status cli_check_utf8(const char *name, cli_bytes text, pumice_error *err);
size_t cli_byte_order_mark_size(const char *text, size_t size); /* 0 if the text starts with none */
