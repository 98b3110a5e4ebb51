/* Files and folders. Paths are UTF-8, and every error names its path. */
#pragma once

#include "base/status.h"

/* A whole file, mapped read-only. An empty file has no bytes. */
typedef struct pm_mapping {
    const uint8_t *bytes;
    size_t size;
    int descriptor; /* stays open on POSIX, as a path may come to lead elsewhere */
    uint64_t modified;
} pm_mapping;
pumice_status pm_file_map(const char *path, pm_mapping *mapping, pumice_error *err);
void pm_file_unmap(pm_mapping *mapping);
/* Whether the file has been written to since, so that reading the mapping may give other bytes or end the process. A
 * file that has been removed, or replaced by renaming, has not: the mapping keeps the old one. */
bool pm_file_was_rewritten(const pm_mapping *mapping);
/* Brings part of a mapping in with one request, which is far cheaper than a fault for each page. Only a hint. */
void pm_mapping_prefetch(const void *bytes, size_t size);

/* What a file's name may follow in a path. */
#ifdef _WIN32
#define PM_PATH_SEPARATORS "/\\:"
#else
#define PM_PATH_SEPARATORS "/"
#endif

typedef enum pm_path_kind { PM_PATH_ABSENT, PM_PATH_FILE, PM_PATH_FOLDER } pm_path_kind;
/* What cannot be examined counts as a file, so that opening it gives the cause, and nothing is silently left out. */
pm_path_kind pm_path_kind_of(const char *path);

/* Creates the parent folders. The file appears whole or not at all, also with several writers. A link is
 * replaced itself, unless it leads to a pipe or a device: those are refused. */
pumice_status pm_file_replace(const char *path, const void *bytes, size_t size, pumice_error *err);

typedef struct pm_listed_file {
    const char *path;
    uint64_t size;
    int64_t used; /* grows with the time of the last write, or of the last read where the system records that */
} pm_listed_file;
/* Calls `visit` for each plain file directly in the folder, which leaves out links. An unreadable folder has none. */
void pm_folder_list(const char *folder, void (*visit)(void *context, pm_listed_file file), void *context);
/* Does nothing where it cannot. Whoever has the file mapped keeps its bytes. */
void pm_file_remove(const char *path);

/* Pumice's folder in the user's cache, for pm_free; NULL where there is none. */
char *pm_cache_folder(void);
