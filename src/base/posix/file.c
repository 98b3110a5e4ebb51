/* Files and folders on POSIX. */
#include "base/file.h"

#include "base/memory.h"
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DRAFT_DIGITS = 8 };

static pumice_status fail_with_errno(pumice_error *err, const char *action, const char *path) {
    pumice_status status = errno == ENOMEM ? PUMICE_ERR_MEMORY : PUMICE_ERR_IO;
    pm_error_set(err, status, "%s", strerror(errno));
    pm_error_prefix(err, "cannot %s %s", action, path);
    return status;
}

static uint64_t nanoseconds_modified(const struct stat *facts) {
#ifdef __APPLE__
    struct timespec time = facts->st_mtimespec;
#else
    struct timespec time = facts->st_mtim;
#endif
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static pumice_status map_open_file(int file, const char *path, pm_mapping *mapping, pumice_error *err) {
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return fail_with_errno(err, "read", path);
    if (!S_ISREG(facts.st_mode))
        return pm_fail(err, PUMICE_ERR_IO, "cannot read %s: it is a %s, not a file", path,
                       S_ISDIR(facts.st_mode) ? "folder" : "pipe or device");
    if (facts.st_size == 0)
        return PUMICE_OK;
    void *bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return fail_with_errno(err, "map", path);
    *mapping = (pm_mapping){bytes, (size_t)facts.st_size, file, nanoseconds_modified(&facts)};
    return PUMICE_OK;
}

pumice_status pm_file_map(const char *path, pm_mapping *mapping, pumice_error *err) {
    *mapping = (pm_mapping){0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe would wait for its writer */
    if (file < 0)
        return fail_with_errno(err, "open", path);
    pumice_status status = map_open_file(file, path, mapping, err);
    if (!mapping->bytes)
        close(file);
    return status;
}

void pm_file_unmap(pm_mapping *mapping) {
    if (mapping->bytes) {
        munmap((void *)mapping->bytes, mapping->size);
        close(mapping->descriptor);
    }
    *mapping = (pm_mapping){0};
}

bool pm_file_was_rewritten(const pm_mapping *mapping) {
    struct stat facts;
    return mapping->bytes && fstat(mapping->descriptor, &facts) == 0 &&
           ((size_t)facts.st_size != mapping->size || nanoseconds_modified(&facts) != mapping->modified);
}

void pm_mapping_prefetch(const void *bytes, size_t size) {
    if (size == 0)
        return;
    size_t lead = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    char *page = (char *)bytes - lead;
#ifdef MADV_POPULATE_READ
    if (madvise(page, lead + size, MADV_POPULATE_READ) == 0)
        return;
#endif
    madvise(page, lead + size, MADV_WILLNEED);
}

pm_path_kind pm_path_kind_of(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG ? PM_PATH_ABSENT : PM_PATH_FILE;
    return S_ISDIR(facts.st_mode) ? PM_PATH_FOLDER : PM_PATH_FILE;
}

static pumice_status create_parents(char *path, pumice_error *err) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0700) != 0 && errno != EEXIST)
            return fail_with_errno(err, "create the folder", path);
        *slash = '/';
    }
    return PUMICE_OK;
}

static bool write_all(int file, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)PM_MAX(written, 0);
    }
    return true;
}

/* Ends `draft` in a number that no other has. Unlike mkstemp's, its permissions follow the umask, and are no wider
 * than those of the file that it replaces. */
static int create_draft(char *draft, const char *path) {
    struct stat old;
    mode_t mode = stat(path, &old) == 0 ? old.st_mode & 0777 : 0666;
    char *digits = draft + strlen(draft) - DRAFT_DIGITS;
    for (unsigned number = (unsigned)getpid();; number++) {
        snprintf(digits, DRAFT_DIGITS + 1, "%0*x", DRAFT_DIGITS, number);
        int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (file >= 0 || errno != EEXIST)
            return file;
    }
}

static pumice_status replace_through(char *draft, const char *path, const void *bytes, size_t size, pumice_error *err) {
    PM_TRY(create_parents(draft, err));
    int file = create_draft(draft, path);
    if (file < 0)
        return fail_with_errno(err, "write", path);
    bool written = write_all(file, bytes, size);
    if (close(file) == 0 && written && rename(draft, path) == 0)
        return PUMICE_OK;
    pumice_status status = fail_with_errno(err, "write", path);
    unlink(draft);
    return status;
}

pumice_status pm_file_replace(const char *path, const void *bytes, size_t size, pumice_error *err) {
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode))
        return pm_fail(err, PUMICE_ERR_IO, "cannot write %s: it is a pipe or device, not a file", path);
    char *draft = pm_format("%s.%0*d", path, DRAFT_DIGITS, 0);
    if (!draft)
        return pm_fail_memory(err);
    pumice_status status = replace_through(draft, path, bytes, size, err);
    pm_free(draft);
    return status;
}

void pm_folder_list(const char *folder, void (*visit)(void *context, pm_listed_file file), void *context) {
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        char *path = pm_format("%s/%s", folder, entry->d_name);
        struct stat facts;
        if (path && lstat(path, &facts) == 0 && S_ISREG(facts.st_mode))
            visit(context, (pm_listed_file){path, (uint64_t)facts.st_size, PM_MAX(facts.st_atime, facts.st_mtime)});
        pm_free(path);
    }
    closedir(entries);
}

void pm_file_remove(const char *path) {
    unlink(path);
}

char *pm_cache_folder(void) {
    const char *cache = pm_environment("XDG_CACHE_HOME");
    if (cache && cache[0] == '/')
        return pm_format("%s/pumice", cache);
    const char *home = pm_environment("HOME");
#ifdef __APPLE__
    return home ? pm_format("%s/Library/Caches/pumice", home) : NULL;
#else
    return home ? pm_format("%s/.cache/pumice", home) : NULL;
#endif
}
