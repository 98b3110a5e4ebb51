/* Errors, notices and progress, which go to standard error, and results, which go to standard output. */
#pragma once

#include <pumice/base.h>

#include <jansson.h>

#ifdef __GNUC__
#define CLI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CLI_PRINTF(format_index)
#endif

#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function if `call` fails. */
#define CLI_TRY(call)                  \
    do {                               \
        pumice_status tried_ = (call); \
        if (tried_ != PUMICE_OK)       \
            return tried_;             \
    } while (0)

void cli_error_set(pumice_error *err, pumice_status status, const char *format, ...) CLI_PRINTF(3);
/* Fill `err` and evaluate to the status. */
#define cli_fail(err, status, ...) (cli_error_set(err, status, __VA_ARGS__), (status))
#define cli_usage_error(err, ...) cli_fail(err, PUMICE_ERR_ARGUMENT, __VA_ARGS__)
#define cli_memory_error(err) cli_fail(err, PUMICE_ERR_MEMORY, "out of memory")

/* Prints one line, whatever control characters a path or a file put into it. */
void cli_notice(const char *format, ...) CLI_PRINTF(1);
pumice_logger cli_logger(void);
/* Draws a bar on a terminal, and cancels the work after Ctrl-C. */
pumice_progress cli_progress(void);
/* The same for the command's own work. */
pumice_status cli_report(const char *activity, uint64_t done, uint64_t total, pumice_error *err);
void cli_clear_progress(void);

/* Prints the value and releases it. NULL, which Jansson gives when out of memory, is that error. */
pumice_status cli_print_json(json_t *value, pumice_error *err);
/* Fails if anything that was written to standard output did not arrive. */
pumice_status cli_flush_output(pumice_error *err);
