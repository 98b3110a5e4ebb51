/* Pools of device and host-visible memory. All calls are safe from any thread. */
#pragma once

#include "base/memory.h"
#include "base/thread.h"
#include "gpu/api.h"

#include <pumice/compute.h>

typedef struct pm_block pm_block;

/* Part of a block. Each block is one allocation, covered by one VkBuffer. */
typedef struct pm_slice {
    pm_block *block;
    VkBuffer buffer;
    uint64_t offset, size;
    uint8_t *mapped; /* NULL in device memory */
} pm_slice;

typedef struct pm_heaps {
    pm_mutex *lock;
    PM_LIST(pm_block *) blocks;
    uint64_t alignment, cap;
    pumice_memory_usage usage;
} pm_heaps;

pumice_status pm_heaps_init(pumice_device *device, uint64_t cap, pumice_error *err);
void pm_heaps_release(pumice_device *device);

pumice_status pm_heaps_take(pumice_device *device, pumice_memory memory, uint64_t size, pm_slice *slice,
                            pumice_error *err);
void pm_heaps_give_back(pumice_device *device, const pm_slice *slice);
/* The free space that a pool allows itself when it grows past `used` bytes. */
uint64_t pm_heaps_slack(const pm_heaps *heaps, pumice_memory memory, uint64_t used);
/* Frees the blocks that are empty. */
void pm_heaps_trim(pumice_device *device);
pumice_memory_usage pm_heaps_usage(pm_heaps *heaps);
