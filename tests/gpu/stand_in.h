/* A driver for tests. It passes calls on to the test device, but can pose as other hardware, count objects and fail. */
#pragma once

#include "gpu/api.h"
#include "gpu_support.h"

typedef struct posed_device {
    const char *name;
    VkPhysicalDeviceType type;
    uint32_t version;    /* default: the real one */
    uint32_t memory_gib; /* default: the real size */
    bool lacks_16_bit_storage, lacks_16_bit_immediates, lacks_timestamps;
} posed_device;

typedef struct stand_in_state {
    const posed_device *devices;
    uint32_t device_count;
    bool has_no_driver;

    uint64_t calls, failing_call;                /* of the functions that may run out of memory, from 1; 0 fails none */
    uint64_t queue_calls, losing_call;           /* submits and waits; the device stays lost from that one on */
    uint64_t allocations, exhausting_allocation; /* of memory; there is no more from that one on */
    bool keeps_failing;                          /* all calls after the failing one fail too */
    uint64_t memory_cap;                         /* for the devices that it opens */
    _Atomic int64_t live_objects;
    uint64_t instances, pipelines_from_cache;
} stand_in_state;

/* For one thread at a time, though any may destroy objects. */
extern stand_in_state stand_in;

/* Clears the state, and has it list these devices. */
void pose_as(const posed_device *devices, uint32_t count);
/* Opens with one thread. */
pumice_status open_stand_in(const char *select, pumice_logger logger, pumice_device **device);
/* Poses as one discrete GPU, and opens it. */
pumice_device *open_plain_stand_in(void);

/* The system's loader, and the test device among those of an instance. */
PFN_vkGetInstanceProcAddr real_loader(void);
VkPhysicalDevice find_test_device(const pm_vulkan *vk);
