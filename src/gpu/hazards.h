/* Which bytes have been read and written since the last barrier, and so whether a command needs one. */
#pragma once

#include "gpu/api.h"

/* The ways in which a command reaches memory, as bits. */
typedef enum pm_path {
    PM_VIA_STORAGE = 1 << 0,
    PM_VIA_UNIFORM = 1 << 1,
    PM_VIA_TRANSFER = 1 << 2,
    PM_VIA_INDIRECT = 1 << 3,
    PM_VIA_ANY = (1 << 4) - 1
} pm_path;

typedef struct pm_interval {
    uint64_t buffer; /* a VkBuffer */
    uint64_t begin, end;
} pm_interval;

/* Sorted, with neighbours merged. */
typedef struct pm_interval_set {
    size_t count;
    pm_interval items[1024];
} pm_interval_set;

/* Zero is empty. Nothing here allocates: a set that is full turns into `everything`, which costs one barrier. */
typedef struct pm_hazards {
    uint32_t paths;     /* that the accesses took */
    uint32_t unordered; /* paths that the last barrier left out, and which may still overtake the work before it */
    bool everything;    /* conflicts with any access */
    pm_interval_set read, written;
} pm_hazards;

void pm_hazards_clear(pm_hazards *hazards);
void pm_hazards_add(pm_hazards *hazards, pm_interval interval, bool written);
bool pm_hazards_conflict(const pm_hazards *hazards, pm_interval interval, bool written);

/* The same two for all the accesses in `later`. */
void pm_hazards_add_all(pm_hazards *hazards, const pm_hazards *later);
bool pm_hazards_conflict_with_any(const pm_hazards *hazards, const pm_hazards *later);

/* Orders earlier work on the paths `before` ahead of later work on the paths `after`. */
void pm_record_barrier(const pm_vulkan *vk, VkCommandBuffer commands, uint32_t before, uint32_t after);
/* Lets the host read what earlier work wrote. */
void pm_record_host_barrier(const pm_vulkan *vk, VkCommandBuffer commands);
