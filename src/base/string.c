/* Borrowed and growing strings. */
#include "base/string.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

pm_span pm_span_of(const char *text) {
    return (pm_span){text, strlen(text)};
}

bool pm_span_is(pm_span span, const char *text) {
    return span.size == strlen(text) && (span.size == 0 || memcmp(span.bytes, text, span.size) == 0);
}

/* Adds `size` unset bytes and a NUL, and returns where they start. */
static char *extend(pm_string *string, size_t size) {
    string->failed = string->failed || size >= SIZE_MAX - string->size ||
                     !pm_list_grow(&string->bytes, &string->capacity, string->size + size + 1, 1);
    if (string->failed)
        return NULL;
    char *added = string->bytes + string->size;
    added[size] = '\0';
    string->size += size;
    return added;
}

void pm_string_append(pm_string *string, const void *bytes, size_t size) {
    char *added = extend(string, size);
    if (added && size)
        memcpy(added, bytes, size);
}

void pm_string_printf(pm_string *string, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pm_string_vprintf(string, format, arguments);
    va_end(arguments);
}

void pm_string_vprintf(pm_string *string, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int size = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    string->failed |= size < 0;
    char *added = extend(string, (size_t)size);
    if (added)
        vsnprintf(added, (size_t)size + 1, format, arguments);
}
