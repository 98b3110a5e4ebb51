/* Buffers and their ranges. */
#pragma once

#include "gpu/heap.h"
#include "gpu/resource.h"

struct pumice_buffer {
    pm_resource resource;
    pumice_device *device;
    pumice_memory memory;
    pm_slice slice; /* without a block if the application owns the VkBuffer */
    /* For a tensor that may move to the CPU; see takeover.h. */
    _Atomic uint64_t writes;
    atomic_bool is_pinned, is_abandoned;
};

/* A buffer with no memory yet; NULL when the host has none. */
pumice_buffer *pm_buffer_new(pumice_device *device, pumice_memory memory);
/* Leaves the contents undefined. Short of memory, it waits for submitted work to give some back. */
pumice_status pm_buffer_allocate(pumice_device *device, pumice_memory memory, uint64_t size, pumice_buffer **buffer,
                                 pumice_error *err);

/* Checks a caller's range, and turns a size of 0 into the real one. `role` names it in errors. */
pumice_status pm_range_resolve(const pumice_device *device, pumice_range *range, const char *role, pumice_error *err);

/* Where the range starts in its VkBuffer. */
static inline uint64_t pm_range_start(pumice_range range) {
    return range.buffer->slice.offset + range.offset;
}
