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
