/* Reads, writes and prunes the files of the pipeline cache. */
#include "gpu/cache.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { KEY_DIGITS = 32, DISK_BLOCK_BYTES = 4096 };

typedef struct header {
    char format[16];
    pm_digest checksum; /* of the key and the payload, so a file under another's name is damaged too */
} header;

void pm_digest_add(pm_digest *digest, const void *bytes, size_t size) {
    XXH128_hash_t run = XXH3_128bits(bytes, size);
    uint64_t both[] = {digest->low, digest->high, run.low64, run.high64};
    XXH128_hash_t mixed = XXH3_128bits(both, sizeof both);
    *digest = (pm_digest){mixed.low64, mixed.high64};
}

static header header_for(pm_digest key, const void *bytes, size_t size) {
    header result = {"Pumice cache 1", key};
    pm_digest_add(&result.checksum, bytes, size);
    return result;
}

static char *path_of(const char *folder, pm_digest key) {
    return pm_format("%s/pipelines/%016" PRIx64 "%016" PRIx64, folder, key.high, key.low);
}

pm_cache_entry pm_cache_load(const char *folder, pm_digest key) {
    pm_cache_entry entry = {0};
    char *path = path_of(folder, key);
    if (path && pm_file_map(path, &entry.file, NULL) == PUMICE_OK && entry.file.size > sizeof(header)) {
        const uint8_t *payload = entry.file.bytes + sizeof(header);
        size_t size = entry.file.size - sizeof(header);
        header expected = header_for(key, payload, size);
        if (memcmp(&expected, entry.file.bytes, sizeof expected) == 0) {
            entry.bytes = payload;
            entry.size = size;
        }
    }
    pm_free(path);
    return entry;
}

pumice_status pm_cache_store(const char *folder, pm_digest key, const void *bytes, size_t size, pumice_error *err) {
    char *path = path_of(folder, key);
    header *file = pm_alloc(1, sizeof(header) + size);
    pumice_status status = path && file ? PUMICE_OK : pm_fail_memory(err);
    if (status == PUMICE_OK) {
        *file = header_for(key, bytes, size);
        memcpy(file + 1, bytes, size);
        status = pm_file_replace(path, file, sizeof(header) + size, err);
    }
    pm_free(file);
    pm_free(path);
    return status;
}

typedef struct inventory {
    PM_LIST(pm_listed_file) files;
    pm_arena paths;
    uint64_t bytes;
} inventory;

/* A file that is not named by a key is someone else's. */
static void note_file(void *context, pm_listed_file file) {
    inventory *found = context;
    if (strspn(strrchr(file.path, '/') + 1, "0123456789abcdef") != KEY_DIGITS)
        return;
    file.path = pm_arena_copy(&found->paths, file.path, strlen(file.path));
    file.size = PM_ROUND_UP(file.size, DISK_BLOCK_BYTES);
    if (file.path && PM_PUSH(&found->files, file))
        found->bytes += file.size;
}

static int stalest_first(const void *left, const void *right) {
    const pm_listed_file *a = left, *b = right;
    return a->used != b->used ? (a->used < b->used ? -1 : 1) : strcmp(a->path, b->path);
}

void pm_cache_prune(const char *folder) {
    inventory found = {0};
    char *pipelines = pm_format("%s/pipelines", folder);
    if (pipelines)
        pm_folder_list(pipelines, note_file, &found);
    if (found.files.count)
        qsort(found.files.items, found.files.count, sizeof *found.files.items, stalest_first);
    for (size_t i = 0; i < found.files.count && found.bytes > PM_CACHE_MOST_BYTES; i++) {
        pm_file_remove(found.files.items[i].path); /* another process may have been first */
        found.bytes -= found.files.items[i].size;
    }
    pm_free(pipelines);
    pm_free(found.files.items);
    pm_arena_free(&found.paths);
}
