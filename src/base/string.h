/* Borrowed and growing strings. Neither assumes that its bytes are free of NULs. */
#pragma once

#include "base/status.h"

#include <stdarg.h>

typedef struct pm_span {
    const char *bytes;
    size_t size;
} pm_span;
pm_span pm_span_of(const char *text);
bool pm_span_is(pm_span span, const char *text);
/* The two arguments of "%.*s". */
#define PM_SPAN_ARGS(span) (int)(span).size, (span).bytes

/* Zero is empty, with NULL bytes; after any append the bytes end in a NUL. An append that runs out of memory sets
 * `failed` and later ones do nothing, so one check at the end serves. Free it with pm_free(string.bytes). */
typedef struct pm_string {
    char *bytes;
    size_t size, capacity;
    bool failed;
} pm_string;
void pm_string_append(pm_string *string, const void *bytes, size_t size);
void pm_string_printf(pm_string *string, const char *format, ...) PM_PRINTF(2);
void pm_string_vprintf(pm_string *string, const char *format, va_list arguments);

/* strtod and "%.*g" with a decimal point, whatever the host program's locale. */
double pm_parse_double(const char *text, char **end);
void pm_string_append_double(pm_string *string, double value, int digits);
