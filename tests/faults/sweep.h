/* Runs a workload again and again, with a fault that strikes one call later each time. */
#pragma once

#include "faults/card.h"

typedef enum swept_devices { CPU_AND_GPU, ONLY_CPU, ONLY_GPU } swept_devices;

/* A fault in the pipeline cache is harmless, and so costs a whole run. The small workloads sweep those. */
typedef enum swept_cache { WARM_CACHE, COLD_CACHE, NO_CACHE } swept_cache;

enum { PLAIN_KERNELS = PUMICE_FEATURE_F16 | PUMICE_FEATURE_SUBGROUPS | PUMICE_FEATURE_DOT };

typedef struct workload {
    /* From opening its model to closing it. It passes what it finds to note_results, and frees all also if it fails. */
    pumice_status (*run)(pumice_device *device);
    float tolerance;     /* against a run with no fault, as a share of the largest value that was noted with each */
    uint64_t memory_cap; /* holds the workload, and makes the device's memory come in many small blocks */
    uint32_t samples;    /* how many calls of each kind to fail, evenly spread, unless $PUMICE_TEST_WHOLE is set */
    /* Runs once, and forks at each call. Only a fault after which the GPU still has work gets a run of its own. */
    bool is_costly;
    swept_devices devices;
    swept_cache cache; /* as each run finds it */
    uint32_t disable;  /* features */
    uint32_t threads;  /* default: 1 */
} workload;

/* Completes a name that ends in XXXXXX, and creates the file. */
void make_scratch_file(char *name);

bool is_faulty_run(void);
void note_results(const float *values, size_t count);
void note_bytes(const char *bytes, size_t size);

/* As PM_TRY, for a call that promises to leave things as they were if it fails. After a passing fault of the host's,
 * the call is made again, and the results must then be right. */
#define ATTEMPT(call)                                              \
    do {                                                           \
        pumice_status attempted_;                                  \
        while ((attempted_ = (call)) && may_try_again(attempted_)) \
            ;                                                      \
        PM_TRY(attempted_);                                        \
    } while (0)
bool may_try_again(pumice_status status);

/* Each fault strikes once, and then from that call on. Every run must give the right results, or a status and a message
 * that name the cause; under `auto`, a fault of the GPU's allows only the results, with one notice at most. None may
 * leave memory, a mapping, a file, a thread or an object of the driver behind. */
void sweep(const workload *work);
