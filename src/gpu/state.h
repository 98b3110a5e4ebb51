/* The inside of a device, which the files of this folder share.
 *
 * Locks are taken in this order: the takeover's, the setup stream's, the queue's, then any one of the others. */
#pragma once

#include "gpu/adapter.h"
#include "gpu/heap.h"
#include "gpu/kernel.h"
#include "gpu/profile.h"
#include "gpu/queue.h"
#include "gpu/takeover.h"

struct pumice_device {
    pm_adapter adapter;
    pumice_logger logger;
    pm_pool *pool;
    bool is_auto;
    pumice_device *standby; /* owns nothing: it shares the pool */
    pm_takeover takeover;

    /* The rest is zero for the CPU. */
    pm_vulkan vk;
    VkDevice handle;
    bool owns_handle;
    uint64_t free_bytes; /* of its memory, when it was opened */
    pm_queue queue;
    pm_heaps heaps;
    pm_kernel_table kernels;
    pm_profile profile;

    /* Gives new buffers their first contents, ahead of any stream's next submit. */
    pumice_stream *setup;
    pm_mutex *setup_lock;
    atomic_bool setup_queued;
    _Atomic uint64_t setup_ticket; /* covers all that is no longer queued */
};

/* As pumice_device_open, with `entry` in place of the system's loader if it is set. */
pumice_status pm_device_open_through(PFN_vkGetInstanceProcAddr entry, const pumice_device_desc *desc,
                                     pumice_device **device, pumice_error *err);
/* Finishes a device that has its adapter and, unless it is the CPU, its handle and functions. */
pumice_status pm_device_start(pumice_device *device, const pumice_device_desc *desc, pumice_error *err);
/* Fails for the CPU, with a message about `things`. */
pumice_status pm_device_require_vulkan(const pumice_device *device, const char *things, pumice_error *err);
pumice_status pm_device_flush_setup(pumice_device *device, pumice_error *err);
