/* Spreads the SIMD loops over the device's threads. */
#pragma once

#include "base/thread.h"
#include "circuit/lanes/lanes.h"

typedef struct pm_circuit_host {
    pm_record_format format;
    const pm_lanes *lanes;
    pm_pool *pool;
    uint8_t *rooms; /* one for each thread */
    size_t room_bytes;
} pm_circuit_host;

pumice_status pm_circuit_host_init(pm_circuit_host *host, pumice_device *device, const pumice_circuit *circuit,
                                   const pumice_circuit_runner_desc *desc, pumice_error *err);
void pm_circuit_host_release(pm_circuit_host *host);

/* Runs one of the host's loops on every tile, each of which has `word_count` rows at `words`. Returns the count of
 * records before the first tile that was refused. */
size_t pm_circuit_host_run(const pm_circuit_host *host, pm_tile_loop loop, pm_records part, uint32_t *words,
                           uint32_t word_count);
/* How many records the CPU evaluates in some milliseconds. */
size_t pm_circuit_host_slice(const pm_circuit_host *host);
