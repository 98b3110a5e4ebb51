/* Summing up repeated measurements. */
#pragma once

#include <stddef.h>

typedef struct cli_spread {
    double median, least, most;
} cli_spread;

/* Sorts the samples, of which there is at least one. */
cli_spread cli_spread_of(double *samples, size_t count);
