/* The drivers' compiled pipelines on disk, one file for each. The cache is disposable: no failure here is an error. */
#pragma once

#include "base/file.h"

typedef struct pm_digest {
    uint64_t low, high;
} pm_digest;

/* Mixes a run of bytes in. Where one run ends and the next begins makes a difference. */
void pm_digest_add(pm_digest *digest, const void *bytes, size_t size);

static inline bool pm_digest_equal(pm_digest a, pm_digest b) {
    return a.low == b.low && a.high == b.high;
}

typedef struct pm_cache_entry {
    pm_mapping file;
    const void *bytes; /* NULL for a miss */
    size_t size;
} pm_cache_entry;

/* An absent, damaged or foreign file is a miss. Release the entry with pm_file_unmap(&entry.file). */
pm_cache_entry pm_cache_load(const char *folder, pm_digest key);
pumice_status pm_cache_store(const char *folder, pm_digest key, const void *bytes, size_t size, pumice_error *err);

/* A device prunes at its first store, and then each time that it has stored PM_CACHE_PRUNE_BYTES more. */
enum { PM_CACHE_MOST_BYTES = 512 << 20, PM_CACHE_PRUNE_BYTES = 16 << 20 };
/* Removes the files that have lain unused the longest, until the rest fit. Drafts of killed writers count too. */
void pm_cache_prune(const char *folder);
