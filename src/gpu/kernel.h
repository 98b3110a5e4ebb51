/* Kernels, and the table through which equal ones are shared. */
#pragma once

#include "base/memory.h"
#include "base/thread.h"
#include "gpu/notes.h"
#include "gpu/pipeline.h"
#include "gpu/resource.h"

struct pumice_kernel {
    pm_resource resource;
    pumice_device *device;
    pumice_kernel_info info;
    pm_arena arena; /* owns what `info` and `label` point to */
    pm_digest key;
    const char *label; /* the name, then the constants */
    size_t name_size;
    bool unchecked;
    uint32_t paths; /* pm_path bits */
    pm_pipeline pipeline;
};

typedef struct pm_kernel_table {
    pm_mutex *lock;
    PM_LIST(pumice_kernel *) kernels; /* oldest first; the table holds a reference to each */
    char *cache_folder, *dump_folder; /* either may be NULL */
    _Atomic uint64_t stored_bytes;    /* in the cache, by this device */
    PM_LIST(pm_note) notes;
} pm_kernel_table;

pumice_status pm_kernel_table_init(pm_kernel_table *table, const char *dump_folder, pumice_error *err);
/* Destroys the kernels that only the table refers to. */
void pm_kernel_table_trim(pm_kernel_table *table);
void pm_kernel_table_release(pm_kernel_table *table);
