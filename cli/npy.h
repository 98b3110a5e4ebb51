/* NumPy's .npy files: arrays of plain little-endian numbers in C order. */
#pragma once

#include "report.h"

enum { CLI_NPY_MAX_RANK = 32 };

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
