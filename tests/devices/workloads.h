/* A small run of each workload, at the default precision. Each ends the test if a call fails that it does not expect
 * to. The models are the files `dense`, `experts` and `sam2` in $PUMICE_TEST_MODELS, which test_devices.py writes. */
#pragma once

#include "base/memory.h"
#include "support/check.h"

#include <pumice/device.h>

typedef PM_LIST(float) results;

typedef struct workload {
    /* Frees all also if it fails. */
    pumice_status (*run)(pumice_device *device, results *found);
    float tolerance; /* against the CPU, as a share of the largest result */
} workload;

extern const workload dense_model, expert_model, sam2_picture, sam2_tracker, tensor_graph, product_in_parts,
    circuit_batch;

/* It lasts until the next call. */
const char *model_path(const char *name);
void check_like_the_cpu(const workload *work, pumice_device *device);

/* Counts all notices, the warnings of wrong results, the times that the CPU took over, and the first-use checks. */
typedef struct log_counts {
    _Atomic int notices, warnings, takeovers, checks, checks_of_kin, checks_of_parts;
} log_counts;
pumice_logger counting_logger(log_counts *counts);
