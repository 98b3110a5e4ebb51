/* Random inputs for measurements, and summing repeated ones up. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct cli_spread {
    double median, least, most;
} cli_spread;

/* Sorts the samples, of which there is at least one. */
cli_spread cli_spread_of(double *samples, size_t count);
/* The next of a fixed sequence. Any state is a good start. */
uint32_t cli_random(uint64_t *state);
