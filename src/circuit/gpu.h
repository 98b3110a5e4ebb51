/* Runs batches on a GPU in chunks. The host checks and packs one chunk, and unpacks another, while the device runs a
 * third. Kernels read and write the host's memory directly, so their transfers overlap with their arithmetic. */
#pragma once

#include "circuit/host.h"

typedef struct pm_circuit_gpu pm_circuit_gpu;

/* A batch under way. */
typedef struct pm_circuit_batch {
    pm_records all;
    size_t done; /* records from the start whose results are written */
    const pumice_progress *progress;
    pumice_circuit_counts *counts;
} pm_circuit_batch;

pumice_status pm_circuit_gpu_create(pumice_device *device, const pm_circuit_host *host,
                                    const pumice_circuit_runner_desc *desc, pm_circuit_gpu **gpu, pumice_error *err);
void pm_circuit_gpu_destroy(pm_circuit_gpu *gpu);

void pm_circuit_gpu_start_compiling(pm_circuit_gpu *gpu);
bool pm_circuit_gpu_has_stages(const pm_circuit_gpu *gpu);

/* Goes on from `done`. It stops early, and succeeds, at a tile with a record that is refused. */
pumice_status pm_circuit_gpu_run(pm_circuit_gpu *gpu, pm_circuit_batch *batch, pumice_error *err);
