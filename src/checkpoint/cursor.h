/* The one way to read an untrusted file: little-endian values that never pass its end. */
#pragma once

#include "base/file.h"

/* After the first read that would pass the end, `needed` holds the size that it called for, and every read gives
 * nothing. So a run of reads needs one check. */
typedef struct pm_cursor {
    pm_mapping file;
    size_t position;
    uint64_t needed;
} pm_cursor;

/* Whether `count` items of `size` bytes remain. It fails the cursor if not. */
bool pm_cursor_has(pm_cursor *cursor, uint64_t count, uint64_t size);
/* NULL if the items pass the end. */
const uint8_t *pm_cursor_take(pm_cursor *cursor, uint64_t count, uint64_t size);
/* An unsigned integer of 1 to 8 bytes. */
uint64_t pm_cursor_integer(pm_cursor *cursor, size_t size);
/* Fails, with both sizes, if a read passed the end while reading `part`. */
pumice_status pm_cursor_check(const pm_cursor *cursor, const char *part, pumice_error *err);
