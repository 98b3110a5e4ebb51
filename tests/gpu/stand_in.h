/* A driver for tests. It passes calls on to the test device, but can pose as other hardware, count objects and fail. */
#pragma once

#include "gpu/api.h"
#include "gpu_support.h"

typedef struct posed_device {
    const char *name;
    VkPhysicalDeviceType type;
    uint32_t version;          /* default: the real one */
    uint32_t memory_gib;       /* default: the real size */
    uint32_t allocation_count; /* default: the real limit */
    uint32_t device_id;        /* default: the real one */
    bool lacks_16_bit_storage, lacks_16_bit_immediates, lacks_timestamps, has_fast_dots;
} posed_device;

typedef enum stand_in_fault { STAND_IN_CALL, STAND_IN_MEMORY, STAND_IN_LOSS } stand_in_fault;

typedef struct stand_in_state {
    const posed_device *devices;
    uint32_t device_count;
    bool has_no_driver;

    PFN_vkGetInstanceProcAddr beneath; /* default: the system's loader */

    _Atomic uint64_t calls, queue_calls; /* of the functions that may run out of memory; of submits and waits */
    uint64_t failing_call;               /* of the first, from 1; 0 fails none */
    uint64_t losing_call;                /* of the second; the device stays lost from that one on */
    bool (*fails)(stand_in_fault fault); /* if set, is asked at each call too */
    uint32_t waits_time_out;             /* so many blocking waits return early */
    bool waits_hide_loss;                /* they succeed on a lost device, as the specification allows */
    uint64_t memory_cap;                 /* for the devices that it opens */
    uint32_t disable;                    /* likewise */
    uint32_t threads;                    /* likewise; default: 1 */
    _Atomic int64_t live_objects;
    _Atomic uint64_t instances, pipelines_from_cache;
} stand_in_state;

extern stand_in_state stand_in;

/* Clears the state, and has it list these devices. */
void pose_as(const posed_device *devices, uint32_t count);
pumice_status open_stand_in(const char *select, pumice_logger logger, pumice_device **device);
/* Poses as one discrete GPU, and opens it. */
pumice_device *open_plain_stand_in(void);

/* The system's loader, and the test device among those of an instance. */
PFN_vkGetInstanceProcAddr real_loader(void);
VkPhysicalDevice find_test_device(const pm_vulkan *vk);

/* A driver's own functions, in a list that ends in zeros. */
typedef struct wrapper {
    const char *name;
    PFN_vkVoidFunction function;
} wrapper;
#define WRAPPER(function) {"vk" #function, (PFN_vkVoidFunction)(function)},
PFN_vkVoidFunction find_wrapper(const wrapper *wrappers, const char *name);
