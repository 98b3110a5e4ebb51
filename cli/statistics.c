/* Summing up repeated measurements. */
#include "statistics.h"

#include <stdlib.h>

static int compare_samples(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

cli_spread cli_spread_of(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare_samples);
    return (cli_spread){(samples[(count - 1) / 2] + samples[count / 2]) / 2, samples[0], samples[count - 1]};
}

uint32_t cli_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}
