/* Bounded reading of a mapped file. */
#include "checkpoint/cursor.h"

#include <inttypes.h>

bool pm_cursor_has(pm_cursor *cursor, uint64_t count, uint64_t size) {
    if (cursor->needed)
        return false;
    if (size == 0 || count <= (cursor->file.size - cursor->position) / size)
        return true;
    bool wraps = count > (UINT64_MAX - cursor->position) / size;
    cursor->needed = wraps ? UINT64_MAX : cursor->position + count * size;
    return false;
}

const uint8_t *pm_cursor_take(pm_cursor *cursor, uint64_t count, uint64_t size) {
    if (!pm_cursor_has(cursor, count, size))
        return NULL;
    const uint8_t *items = cursor->file.bytes + cursor->position;
    cursor->position += (size_t)(count * size);
    return items;
}

uint64_t pm_cursor_integer(pm_cursor *cursor, size_t size) {
    const uint8_t *bytes = pm_cursor_take(cursor, size, 1);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

pumice_status pm_cursor_check(const pm_cursor *cursor, const char *part, pumice_error *err) {
    if (!cursor->needed)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_FORMAT,
                   "the file is cut short or damaged: it has %zu bytes, and needs at least %" PRIu64 " for its %s",
                   cursor->file.size, cursor->needed, part);
}
