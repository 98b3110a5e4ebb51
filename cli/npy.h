/* NumPy's .npy files: arrays of plain little-endian numbers in C order. */
#pragma once

#include "report.h"

#include <stdio.h>

enum { CLI_NPY_MAX_RANK = 32, CLI_NPY_HEADER_BYTES = 1024 };

typedef struct cli_npy {
    char kind;        /* NumPy's letter: f, i, u, b or c */
    size_t item_size; /* in bytes */
    size_t rank;
    size_t shape[CLI_NPY_MAX_RANK];
    void *data; /* for free(), where cli_npy_read filled it in */
} cli_npy;

size_t cli_npy_bytes(const cli_npy *array);
pumice_status cli_npy_read(const char *path, cli_npy *array, pumice_error *err);
/* The file appears whole or not at all. */
pumice_status cli_npy_write(const char *path, const cli_npy *array, pumice_error *err);

/* For streaming. The first leaves the stream at the data, and the second takes how many bytes followed. */
pumice_status cli_npy_read_header(FILE *stream, const char *name, cli_npy *array, pumice_error *err);
pumice_status cli_npy_check_size(const char *name, const cli_npy *array, size_t bytes, pumice_error *err);
/* Returns its size, which is the same for all shapes of rank 2. */
size_t cli_npy_format_header(const cli_npy *array, char header[CLI_NPY_HEADER_BYTES]);
