/* The linker sends the library's calls of the system here. */
#define _GNU_SOURCE
#include "faults/injection.h"

#include "stand_in.h"
#include "support/faults.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

static bool (*decide)(fault_kind kind);
static _Atomic int64_t mappings, files, threads, ticks;

static bool fails(fault_kind kind) {
    if (!decide || !decide(kind))
        return false;
    errno = kind == HOST_MEMORY ? ENOMEM : EIO;
    return true;
}

static bool allocation_fails(void) {
    return fails(HOST_MEMORY);
}

static bool driver_fails(stand_in_fault fault) {
    return fails(fault == STAND_IN_CALL ? DRIVER_CALL : fault == STAND_IN_MEMORY ? DEVICE_MEMORY : DEVICE_LOSS);
}

static void *allocate_for_jansson(size_t size) {
    return calloc(1, size);
}

/* Before Jansson has allocated anything, so that the count of allocations holds. */
__attribute__((constructor)) static void watch_jansson(void) {
    json_set_alloc_funcs(allocate_for_jansson, free);
}

void inject(bool (*strikes)(fault_kind kind)) {
    decide = strikes;
    fail_allocations_by(allocation_fails);
    stand_in.fails = driver_fails;
    ticks = 0;
}

holdings count_holdings(void) {
    return (holdings){live_allocations(), mappings, files, threads};
}

#define WRAP(Result, name, ...)                                  \
    Result real_##name(__VA_ARGS__) __asm__("__real_" #name);    \
    Result wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    Result wrapped_##name(__VA_ARGS__)

WRAP(double, pm_seconds, void) {
    return (double)++ticks * 1e-6;
}

WRAP(int, open, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    int file = fails(FILE_CALL) ? -1 : real_open(path, flags, mode);
    files += file >= 0;
    return file;
}

WRAP(int, close, int file) {
    files--;
    return real_close(file) != 0 || fails(FILE_CALL) ? -1 : 0;
}

WRAP(int, stat, const char *path, struct stat *facts) {
    return fails(FILE_CALL) ? -1 : real_stat(path, facts);
}

WRAP(int, lstat, const char *path, struct stat *facts) {
    return fails(FILE_CALL) ? -1 : real_lstat(path, facts);
}

WRAP(int, fstat, int file, struct stat *facts) {
    return fails(FILE_CALL) ? -1 : real_fstat(file, facts);
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int file, off_t offset) {
    if (fails(flags & MAP_ANONYMOUS ? HOST_MEMORY : FILE_CALL))
        return MAP_FAILED;
    mappings++;
    return real_mmap(address, size, protection, flags, file, offset);
}

WRAP(int, munmap, void *address, size_t size) {
    mappings--;
    return real_munmap(address, size);
}

WRAP(DIR *, opendir, const char *path) {
    DIR *folder = fails(FILE_CALL) ? NULL : real_opendir(path);
    files += folder != NULL;
    return folder;
}

WRAP(struct dirent *, readdir, DIR *folder) {
    return fails(FILE_CALL) ? NULL : real_readdir(folder);
}

WRAP(int, closedir, DIR *folder) {
    files--;
    return real_closedir(folder);
}

WRAP(int, mkdir, const char *path, mode_t mode) {
    return fails(FILE_CALL) ? -1 : real_mkdir(path, mode);
}

WRAP(ssize_t, write, int file, const void *bytes, size_t size) {
    return fails(FILE_CALL) ? -1 : real_write(file, bytes, size);
}

WRAP(int, rename, const char *from, const char *to) {
    return fails(FILE_CALL) ? -1 : real_rename(from, to);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    if (fails(HOST_MEMORY))
        return EAGAIN;
    threads++;
    return real_pthread_create(thread, attributes, run, argument);
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
    threads--;
    return real_pthread_join(thread, result);
}
