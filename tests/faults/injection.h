/* Where faults strike: the allocator, the system's calls and the stand-in driver. Nothing in the library knows of it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum fault_kind {
    HOST_MEMORY,   /* an allocation of ours, Jansson's or PCRE2's, fresh pages, or a thread */
    FILE_CALL,     /* opening, examining, mapping, listing, writing or renaming */
    DRIVER_CALL,   /* any that may run out of memory: allocations, pipelines, other objects, submits and waits */
    DEVICE_MEMORY, /* allocations alone */
    DEVICE_LOSS,   /* at a submit or a wait */
    FAULT_KINDS
} fault_kind;

/* `strikes` is asked at each call that may fail, until this is called with NULL. It also restarts the library's clock,
 * which here only counts its readings, so that a run makes the same calls each time. */
void inject(bool (*strikes)(fault_kind kind));

/* Allocations, mappings, open files and threads. */
typedef struct holdings {
    int64_t allocations, mappings, files, threads;
} holdings;
holdings count_holdings(void);
