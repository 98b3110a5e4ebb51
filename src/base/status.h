/* Failing with a message, logging, and reading option structs. */
#pragma once

#include <pumice/base.h>

#ifdef __MINGW32__
#define PM_PRINTF(format_index) __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#elif defined(__GNUC__)
#define PM_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define PM_PRINTF(format_index)
#endif

#define PM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PM_DIVIDE_UP(n, step) (((n) + (step)-1) / (step))
#define PM_ROUND_UP(n, step) (PM_DIVIDE_UP(n, step) * (step))

/* Returns from the calling function if `call` fails. */
#define PM_TRY(call)                   \
    do {                               \
        pumice_status tried_ = (call); \
        if (tried_ != PUMICE_OK)       \
            return tried_;             \
    } while (0)

void pm_error_set(pumice_error *err, pumice_status status, const char *format, ...) PM_PRINTF(3);

/* Fills `err` and evaluates to `status`. A macro, so that static analysis sees the value. */
#define pm_fail(err, status, ...) (pm_error_set(err, status, __VA_ARGS__), (status))
#define pm_fail_memory(err) pm_fail(err, PUMICE_ERR_MEMORY, "out of memory")
#define pm_pass_on(failure, err) pm_fail(err, (failure)->status, "%s", (failure)->message)

/* Puts the formatted text and ": " before the message in `err`. */
void pm_error_prefix(pumice_error *err, const char *format, ...) PM_PRINTF(2);

void pm_log(const pumice_logger *logger, pumice_log_level level, const char *format, ...) PM_PRINTF(3);

/* Fails with PUMICE_ERR_CANCELLED if the callback says to stop. `progress` may be NULL or empty. */
pumice_status pm_report(const pumice_progress *progress, const char *activity, uint64_t done, uint64_t total,
                        pumice_error *err);

/* Copies a caller's `_desc` struct, which may be NULL, older or newer than ours. Fields that the caller lacks become
 * zero. An unset size, or a set field that this version lacks, is an error. */
pumice_status pm_desc_read(void *copy, size_t copy_size, const void *desc, const char *type_name, pumice_error *err);
#define PM_DESC_READ(type, copy, desc, err) pm_desc_read(copy, sizeof(type), desc, #type, err)
