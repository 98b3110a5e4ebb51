/* Stepping through text that is meant to be UTF-8 and may not be. */
#pragma once

#include "base/string.h"

#include <string.h>
#include <utf8proc.h>

#define PM_NOT_UTF8 (-1)

typedef struct pm_character {
    int32_t code; /* PM_NOT_UTF8 for a byte that starts no character */
    uint32_t size;
} pm_character;

/* The character at `offset`, which must lie inside the text. */
static inline pm_character pm_character_at(pm_span text, size_t offset) {
    const uint8_t *bytes = (const uint8_t *)text.bytes + offset;
    if (bytes[0] < 0x80)
        return (pm_character){bytes[0], 1};
    int32_t code = 0;
    utf8proc_ssize_t size = utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.size - offset), &code);
    return size > 0 ? (pm_character){code, (uint32_t)size} : (pm_character){PM_NOT_UTF8, 1};
}

/* The character that ends at `offset`, which must not be 0. */
static inline pm_character pm_character_before(pm_span text, size_t offset) {
    size_t size = 1;
    while (size < 4 && size < offset && ((uint8_t)text.bytes[offset - size] & 0xC0) == 0x80)
        size++;
    pm_character character = pm_character_at(text, offset - size);
    return character.size == size ? character : (pm_character){PM_NOT_UTF8, 1};
}

/* Unicode's White_Space property. */
static inline bool pm_is_white_space(int32_t code) {
    if (code <= 0x85)
        return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

static inline bool pm_starts_with(pm_span text, pm_span prefix) {
    return prefix.size <= text.size && memcmp(text.bytes, prefix.bytes, prefix.size) == 0;
}

static inline bool pm_is_utf8(pm_span text) {
    for (size_t offset = 0; offset < text.size;) {
        pm_character character = pm_character_at(text, offset);
        if (character.code == PM_NOT_UTF8)
            return false;
        offset += character.size;
    }
    return true;
}
