/* Runs a workload again and again on a GPU whose driver fails a little later each time. */
#pragma once

#include "stand_in.h"

typedef enum fault_kind {
    DEVICE_LOST,      /* at a submit or a wait */
    MEMORY_EXHAUSTED, /* from one allocation on, while all else works */
    ONE_CALL_FAILS,   /* an allocation, a pipeline build, the making of any other object, or a submit */
    ALL_CALLS_FAIL,   /* from one of those on */
    FAULT_KINDS
} fault_kind;

typedef struct workload {
    /* From opening its model to closing it. It passes what it finds to note_results, and frees all also if it fails. */
    pumice_status (*run)(pumice_device *device);
    float tolerance;     /* against the CPU alone, as a share of the largest value that was noted with each */
    uint64_t memory_cap; /* holds the workload, and makes the device's memory come in many small blocks */
    /* How many calls to fail, evenly spread. $PUMICE_TEST_SWEEP has the numbers of the kinds to sweep whole instead. */
    uint32_t samples[FAULT_KINDS];
} workload;

void note_results(const float *values, size_t count);

/* Under `auto`, each run must give the CPU's results with one notice at most. On a named device it must give those or
 * a status with a message. None may leave an object of the driver behind. */
void sweep(const workload *work);

/* A healthy discrete GPU, which counts its notices of the CPU taking over. */
pumice_device *open_card(const char *select);
int takeover_notices(void);
void lose(pumice_device *device);
/* Checks that nothing of the driver's is left. */
void close_card(pumice_device *device);
