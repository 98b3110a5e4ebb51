/* Uses the shared library for a moment, and ends in the way that its argument names. test_processes.py runs it. */
#define _POSIX_C_SOURCE 200809L
#include <pumice/compute.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *library;
static pumice_device *device;
static pumice_stream *stream;
static pumice_buffer *buffer;
static pumice_error error;

static void (*find(const char *name))(void) {
    void (*function)(void);
    void *symbol = dlsym(library, name);
    memcpy(&function, &symbol, sizeof symbol);
    return function;
}
#define CALL(name) ((__typeof__(name) *)find(#name))

static void close_all(void) {
    CALL(pumice_buffer_destroy)(buffer);
    CALL(pumice_stream_destroy)(stream);
    CALL(pumice_device_close)(device);
}

static bool use_device(void) {
    uint32_t word = 0;
    return !CALL(pumice_device_open)(NULL, &device, &error) && !CALL(pumice_stream_create)(device, &stream, &error) &&
           !CALL(pumice_buffer_create)(device, PUMICE_DESC(pumice_buffer_desc, .size = sizeof word), &buffer, &error) &&
           !CALL(pumice_stream_fill)(stream, (pumice_range){buffer}, 7, &error) &&
           !CALL(pumice_stream_read)(stream, (pumice_range){buffer}, &word, &error) && word == 7;
}

/* The second attempt would succeed if it were made. */
static bool default_failure_is_remembered(void) {
    return CALL(pumice_device_default)(&device, NULL) == PUMICE_ERR_NO_DEVICE && unsetenv("PUMICE_DEVICE") == 0 &&
           CALL(pumice_device_default)(&device, &error) == PUMICE_ERR_NO_DEVICE && strstr(error.message, "matches") &&
           CALL(pumice_device_default_state)() == PUMICE_DEFAULT_FAILED;
}

int main(int argc, char **argv) {
    library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library)
        return 2;
    const char *ending = argv[2];
    if (strcmp(ending, "failed-default") == 0)
        return !default_failure_is_remembered();
    if (strcmp(ending, "atexit-before") == 0)
        atexit(close_all);
    if (!use_device()) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    if (strcmp(ending, "atexit-after") == 0)
        atexit(close_all);
    if (strcmp(ending, "close") == 0 || strcmp(ending, "unload") == 0)
        close_all();
    return strcmp(ending, "unload") == 0 ? dlclose(library) : 0;
}
