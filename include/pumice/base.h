/* What every part of Pumice shares: statuses, errors, callbacks and the rule for option structs. */
#ifndef PUMICE_BASE_H
#define PUMICE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(PUMICE_BUILDING)
#define PUMICE_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define PUMICE_API __attribute__((visibility("default")))
#else
#define PUMICE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pumice_status {
    PUMICE_OK = 0,
    PUMICE_ERR_ARGUMENT,      /* the caller passed a wrong value */
    PUMICE_ERR_MEMORY,        /* the host is out of memory or threads */
    PUMICE_ERR_DEVICE_MEMORY, /* the device is out of memory, or a cap was reached */
    PUMICE_ERR_IO,            /* a file is missing, or cannot be read or written */
    PUMICE_ERR_FORMAT,        /* a file is damaged or foreign */
    PUMICE_ERR_UNSUPPORTED,   /* the input is valid, but Pumice or the device cannot run it */
    PUMICE_ERR_NO_DEVICE,     /* the device that was asked for is absent */
    PUMICE_ERR_DEVICE,        /* the driver failed, or the device was lost */
    PUMICE_ERR_COMPILE,       /* a kernel's source is wrong */
    PUMICE_ERR_CONTEXT_FULL,  /* the tokens do not fit the session */
    PUMICE_ERR_NUMERIC,       /* a result is not finite */
    PUMICE_ERR_NETWORK,       /* a download failed */
    PUMICE_ERR_CANCELLED      /* a callback asked to stop */
} pumice_status;

/* Calls that can fail take one of these last, and fill it only when they fail. It may be NULL. */
typedef struct pumice_error {
    pumice_status status;
    char message[1024]; /* UTF-8; names the cause and the values */
} pumice_error;

typedef enum pumice_log_level { PUMICE_LOG_DEBUG, PUMICE_LOG_NOTICE, PUMICE_LOG_WARNING } pumice_log_level;

/* Receives one line of text with no newline. It may be called from any thread. */
typedef struct pumice_logger {
    void (*write)(void *user, pumice_log_level level, const char *message);
    void *user;
} pumice_logger;

/* Called on the calling thread during long work. Returning false ends the call with PUMICE_ERR_CANCELLED. */
typedef struct pumice_progress {
    bool (*report)(void *user, const char *activity, uint64_t done, uint64_t total);
    void *user;
} pumice_progress;

/* Sums are f32 under both. The default lets a model narrow the operands of its matrix products and its cache. */
typedef enum pumice_precision { PUMICE_PRECISION_DEFAULT = 0, PUMICE_PRECISION_F32 } pumice_precision;

/* Options go in `_desc` structs. Zero is every field's default and a NULL pointer means all defaults. The first
 * field holds the struct's size, so that later versions can add fields. In C, this macro fills it in:
 *
 *     pumice_session_create(model, PUMICE_DESC(pumice_session_desc, .context = 4096), &session, &error); */
#define PUMICE_DESC(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})

/* The library's version, such as "0.1.0". */
PUMICE_API const char *pumice_version(void);

/* Frees memory that a Pumice call handed over. NULL is fine. */
PUMICE_API void pumice_free(void *memory);

#ifdef __cplusplus
}
#endif
#endif
