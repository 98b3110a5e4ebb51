/* Building marked text. */
#include "text/marked.h"

#include "base/memory.h"

/* Gives `mark` to every byte that has none yet. */
static void fill_marks(pm_marked_buffer *buffer, char mark) {
    char run[64];
    memset(run, mark, sizeof run);
    while (buffer->marks.size < buffer->bytes.size && !buffer->marks.failed)
        pm_string_append(&buffer->marks, run, PM_MIN(sizeof run, buffer->bytes.size - buffer->marks.size));
}

void pm_marked_append_span(pm_marked_buffer *buffer, pm_span text, bool marked) {
    if (marked)
        fill_marks(buffer, 0);
    pm_string_append(&buffer->bytes, text.bytes, text.size);
    if (marked || buffer->marks.size)
        fill_marks(buffer, (char)marked);
}

void pm_marked_append(pm_marked_buffer *buffer, pm_marked text) {
    if (!text.marks) {
        pm_marked_append_span(buffer, text.span, false);
        return;
    }
    fill_marks(buffer, 0);
    pm_string_append(&buffer->bytes, text.span.bytes, text.span.size);
    pm_string_append(&buffer->marks, text.marks, text.span.size);
}

pumice_status pm_marked_view(const pm_marked_buffer *buffer, pm_marked *text, pumice_error *err) {
    if (buffer->bytes.failed || buffer->marks.failed)
        return pm_fail_memory(err);
    text->span = (pm_span){buffer->bytes.size ? buffer->bytes.bytes : "", buffer->bytes.size};
    text->marks = buffer->marks.size ? buffer->marks.bytes : NULL;
    return PUMICE_OK;
}

void pm_marked_clear(pm_marked_buffer *buffer) {
    buffer->bytes.size = 0;
    buffer->marks.size = 0;
}

void pm_marked_free(pm_marked_buffer *buffer) {
    pm_free(buffer->bytes.bytes);
    pm_free(buffer->marks.bytes);
}
