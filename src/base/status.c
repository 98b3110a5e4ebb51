/* Error messages, logging, progress and option structs. */
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum { MESSAGE_BYTES = sizeof((pumice_error){0}.message), LARGEST_DESC_BYTES = 4096 };

/* Messages quote paths and files, and may be cut short, so anything but printable UTF-8 becomes a question mark. */
static void make_printable(char *text) {
    while (*text) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text, -1, &character);
        if (size < 0 || (utf8proc_category(character) == UTF8PROC_CATEGORY_CC && !strchr("\n\t", character)))
            *text++ = '?';
        else
            text += size;
    }
}

static void format_message(char *message, const char *format, va_list arguments) {
    if (vsnprintf(message, MESSAGE_BYTES, format, arguments) < 0)
        snprintf(message, MESSAGE_BYTES, "%s", format);
    make_printable(message);
}

void pm_error_set(pumice_error *err, pumice_status status, const char *format, ...) {
    if (!err)
        return;
    pumice_error filled = {.status = status}; /* a copy, since an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    format_message(filled.message, format, arguments);
    va_end(arguments);
    *err = filled;
}

void pm_error_prefix(pumice_error *err, const char *format, ...) {
    if (!err)
        return;
    char prefix[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_message(prefix, format, arguments);
    va_end(arguments);
    /* A long prefix gives way to the cause, down to a quarter of the message. */
    int room = MESSAGE_BYTES - (int)sizeof ": " - (int)strlen(err->message);
    pm_error_set(err, err->status, "%.*s: %s", PM_MAX(room, MESSAGE_BYTES / 4), prefix, err->message);
}

void pm_log(const pumice_logger *logger, pumice_log_level level, const char *format, ...) {
    if (!logger || !logger->write)
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_message(message, format, arguments);
    va_end(arguments);
    for (char *newline = message; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    logger->write(logger->user, level, message);
}

pumice_status pm_report(const pumice_progress *progress, const char *activity, uint64_t done, uint64_t total,
                        pumice_error *err) {
    if (progress && progress->report && !progress->report(progress->user, activity, done, total))
        return pm_fail(err, PUMICE_ERR_CANCELLED, "cancelled while %s", activity);
    return PUMICE_OK;
}

pumice_status pm_desc_read(void *copy, size_t copy_size, const void *desc, const char *type_name, pumice_error *err) {
    memset(copy, 0, copy_size);
    if (!desc)
        return PUMICE_OK;
    size_t size;
    memcpy(&size, desc, sizeof size);
    if (size < sizeof size || size > LARGEST_DESC_BYTES)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s.struct_size is %zu; set it to sizeof(%s), as PUMICE_DESC does",
                       type_name, size, type_name);
    for (size_t i = copy_size; i < size; i++)
        if (((const uint8_t *)desc)[i])
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s sets a field at byte %zu, which Pumice %s lacks", type_name,
                           i, pumice_version());
    memcpy(copy, desc, PM_MIN(size, copy_size));
    return PUMICE_OK;
}
