/* Bytes that are added at the end and taken from the start. */
#pragma once

#include "report.h"

/* Zero is empty. After any append a NUL follows the bytes. One that runs out of memory sets `failed`, and later ones do
 * nothing, so one check at the end serves. Free it with free(buffer.bytes). */
typedef struct serve_buffer {
    char *bytes;
    size_t size, capacity;
    bool failed;
} serve_buffer;

void serve_append(serve_buffer *buffer, const char *bytes, size_t size);
void serve_append_text(serve_buffer *buffer, const char *text);
/* Releases the value. NULL, which Jansson gives when out of memory, is that failure. */
void serve_append_json(serve_buffer *buffer, json_t *value);
void serve_drop(serve_buffer *buffer, size_t size);
