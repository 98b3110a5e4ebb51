/* Text that remembers which of its bytes a user wrote. No control token is read from those bytes. */
#pragma once

#include "base/string.h"

#include <string.h>

typedef struct pm_marked {
    pm_span span;
    const char *marks; /* one for each byte, 1 for the user's and otherwise 0; NULL where none is the user's */
} pm_marked;

static inline pm_marked pm_marked_slice(pm_marked text, size_t start, size_t end) {
    return (pm_marked){{text.span.bytes + start, end - start}, text.marks ? text.marks + start : NULL};
}

static inline bool pm_marked_any(pm_marked text) {
    return text.marks && memchr(text.marks, 1, text.span.size);
}

/* Zero is empty. As with pm_string, running out of memory is checked once, after the last append. */
typedef struct pm_marked_buffer {
    pm_string bytes, marks; /* `marks` stays empty until a marked byte arrives */
} pm_marked_buffer;

void pm_marked_append(pm_marked_buffer *buffer, pm_marked text);
/* Appends bytes that are all the user's, or all not. */
void pm_marked_append_span(pm_marked_buffer *buffer, pm_span text, bool marked);
/* The contents, which last until the buffer changes. */
pumice_status pm_marked_view(const pm_marked_buffer *buffer, pm_marked *text, pumice_error *err);
void pm_marked_clear(pm_marked_buffer *buffer);
void pm_marked_free(pm_marked_buffer *buffer);
