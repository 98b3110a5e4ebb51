/* A growing run of bytes. */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>

void serve_append(serve_buffer *buffer, const char *bytes, size_t size) {
    if (!buffer->failed && buffer->capacity - buffer->size <= size) {
        size_t capacity = 2 * buffer->capacity + size + 1;
        char *grown = realloc(buffer->bytes, capacity);
        buffer->failed = !grown;
        if (grown)
            *buffer = (serve_buffer){grown, buffer->size, capacity};
    }
    if (buffer->failed)
        return;
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    buffer->bytes[buffer->size] = '\0';
}

void serve_append_text(serve_buffer *buffer, const char *text) {
    serve_append(buffer, text, strlen(text));
}

static int append_piece(const char *bytes, size_t size, void *buffer) {
    serve_append(buffer, bytes, size);
    return 0;
}

void serve_append_json(serve_buffer *buffer, json_t *value) {
    if (!value || json_dump_callback(value, append_piece, buffer, JSON_COMPACT | JSON_REAL_PRECISION(9)) != 0)
        buffer->failed = true;
    json_decref(value);
}

void serve_drop(serve_buffer *buffer, size_t size) {
    buffer->size -= size;
    if (size > 0)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size + 1);
}
