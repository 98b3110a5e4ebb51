/* Runs the library's own checks as tests. `pumice check --only TEXT --seed N` repeats a suite. */
#pragma once

#include "support/check.h"

#include <pumice/check.h>

#include <stdio.h>

static inline bool print_failure(void *seed, const pumice_check_result *result) {
    if (result->error)
        fprintf(stderr, "%s (seed %u): %s: %s\n", result->suite, *(uint32_t *)seed, result->name,
                result->error->message);
    return true;
}

static inline void run_checks(const pumice_device_desc *device, const char *only, bool thorough) {
    uint32_t seed = random_bits();
    CHECK_OK(pumice_check(device,
                          PUMICE_DESC(pumice_check_desc, .only = only, .thorough = thorough, .seed = seed,
                                      .report = print_failure, .user = &seed),
                          &test_error));
}
