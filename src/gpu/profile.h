/* The times of a device's commands. All calls are safe from any thread. */
#pragma once

#include "base/map.h"
#include "base/thread.h"
#include "gpu/batch.h"

typedef struct pm_profile_row {
    pumice_profile_entry totals;                   /* named in full detail */
    size_t name_sizes[PUMICE_PROFILE_BY_GRID + 1]; /* each lesser detail is a prefix of that name */
} pm_profile_row;

typedef struct pm_profile_span {
    size_t row;
    double start, seconds;
} pm_profile_span;

typedef struct pm_profile {
    atomic_bool on;
    pm_mutex *lock;
    bool has_ticks;
    uint64_t last_ticks;
    int64_t unwrapped;
    struct pm_profile_data {
        PM_LIST(pm_profile_row) rows;
        PM_LIST(pm_profile_span) spans;
        pm_map row_by_name;
        pm_arena names;
        bool incomplete; /* memory ran out */
    } data;
} pm_profile;

pumice_status pm_profile_init(pm_profile *profile, pumice_error *err);
void pm_profile_release(pm_profile *profile);

/* Timestamps have only the bits in `mask`, and wrap. This counts on from the first that it was given. */
int64_t pm_profile_unwrap(pm_profile *profile, uint64_t ticks, uint64_t mask);
/* Adds commands that ran one after another from `start`, and ended at `ends` seconds after it. */
void pm_profile_add(pm_profile *profile, const pm_command_label *labels, size_t count, double start,
                    const double *ends);
