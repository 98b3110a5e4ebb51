/* The count of references that keeps a buffer or a kernel alive while queued work uses it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The first member of its owner. */
typedef struct pm_resource {
    atomic_size_t references;
    _Atomic uint64_t last_holder; /* the serial of a batch that already holds it */
    void (*destroy)(struct pm_resource *resource);
} pm_resource;

static inline void pm_resource_retain(pm_resource *resource) {
    atomic_fetch_add_explicit(&resource->references, 1, memory_order_relaxed);
}

static inline void pm_resource_release(pm_resource *resource) {
    if (atomic_fetch_sub_explicit(&resource->references, 1, memory_order_acq_rel) == 1)
        resource->destroy(resource);
}
