/* Paths, and output files that appear whole or not at all. */
#pragma once

#include "report.h"

#include <stdio.h>

typedef struct cli_path {
    char text[4096];
} cli_path;

pumice_status cli_path_format(cli_path *path, pumice_error *err, const char *format, ...) CLI_PRINTF(3);
/* `extensions` has no dots, and | between its words. Case does not count. */
bool cli_has_extension(const char *path, const char *extensions);
bool cli_is_folder(const char *path);
/* Makes the folders above it too. */
pumice_status cli_make_folder(const char *path, pumice_error *err);
/* Whether the file, or the one that it links to, lies directly in the folder. */
bool cli_is_in_folder(const char *path, const char *folder);
/* Whether two names mean one file, also where it is yet to be written. */
bool cli_is_same_place(const char *path, const char *other_path);
/* Whether writing `output` would destroy `input`, where "-" is standard input. */
bool cli_would_overwrite(const char *output, const char *input);
/* Finds what would stop the file from being written, before the work that makes it. */
pumice_status cli_check_writable(const char *path, pumice_error *err);

/* Makes an empty, hidden file beside `path`, to write to. Others may read it only if they may read the old file. */
pumice_status cli_create_draft(const char *path, cli_path *draft, pumice_error *err);
/* Renames the draft to `path` if `status` is a success, and else removes it. */
pumice_status cli_publish(const cli_path *draft, const char *path, pumice_status status, pumice_error *err);

typedef struct cli_piece {
    const void *bytes;
    size_t size;
} cli_piece;

/* Whether it is a pipe or a device, which is written directly. */
bool cli_is_stream(const char *path);
/* Writes a draft and publishes it, unless the path is a stream. */
pumice_status cli_write_whole(const char *path, const cli_piece *pieces, size_t count, pumice_error *err);
#define cli_write_error(err, path) cli_fail(err, PUMICE_ERR_IO, "cannot write %s: %s", path, strerror(errno))
