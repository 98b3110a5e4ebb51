/* Keeps notes in the device's kernel table, and in the cache's folder. */
#include "gpu/notes.h"

#include "gpu/state.h"

#include <string.h>

/* The oldest half of them is then forgotten, and read again if need be. */
enum { MOST_NOTES_IN_MEMORY = 4096 };

static pm_digest key_of(const pumice_device *device, pm_digest subject) {
    const pumice_limits *limits = &device->adapter.info.limits;
    const uint64_t sizes[] = {limits->binding_bytes, limits->workgroup_bytes, limits->invocations};
    pm_digest key = pm_driver_digest(&device->adapter);
    pm_digest_add(&key, sizes, sizeof sizes);
    pm_digest_add(&key, &subject, sizeof subject);
    return key;
}

/* Needs the lock. */
static pm_note *find(const pm_kernel_table *table, pm_digest subject) {
    for (size_t i = 0; i < table->notes.count; i++)
        if (pm_digest_equal(table->notes.items[i].subject, subject))
            return &table->notes.items[i];
    return NULL;
}

/* Returns whether the subject is new. */
static bool remember(pm_kernel_table *table, pm_digest subject, const void *bytes, size_t size) {
    pm_note note = {subject, size};
    memcpy(note.bytes, bytes, size);
    pm_mutex_lock(table->lock);
    if (table->notes.count == MOST_NOTES_IN_MEMORY) {
        table->notes.count /= 2;
        memcpy(table->notes.items, table->notes.items + table->notes.count, table->notes.count * sizeof note);
    }
    pm_note *earlier = find(table, subject);
    if (earlier)
        *earlier = note;
    else
        (void)PM_PUSH(&table->notes, note);
    pm_mutex_unlock(table->lock);
    return !earlier;
}

bool pm_note_is_first(pumice_device *device, pm_digest subject) {
    return remember(&device->kernels, subject, "", 0);
}

bool pm_note_read(pumice_device *device, pm_digest subject, void *bytes, size_t size) {
    pm_kernel_table *table = &device->kernels;
    pm_mutex_lock(table->lock);
    const pm_note *note = find(table, subject);
    bool found = note && note->size == size;
    if (found)
        memcpy(bytes, note->bytes, size);
    pm_mutex_unlock(table->lock);
    if (found || !table->cache_folder)
        return found;
    pm_cache_entry entry = pm_cache_load(table->cache_folder, key_of(device, subject));
    found = entry.bytes && entry.size == size;
    if (found) {
        memcpy(bytes, entry.bytes, size);
        remember(table, subject, bytes, size);
    }
    pm_file_unmap(&entry.file);
    return found;
}

void pm_note_write(pumice_device *device, pm_digest subject, const void *bytes, size_t size) {
    pm_kernel_table *table = &device->kernels;
    remember(table, subject, bytes, size);
    pumice_error error;
    if (table->cache_folder &&
        pm_cache_store(table->cache_folder, key_of(device, subject), bytes, size, &error) != PUMICE_OK)
        pm_log(&device->logger, PUMICE_LOG_DEBUG, "a note was not cached: %s", error.message);
}
