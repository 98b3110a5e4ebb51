/* The heap, growing arrays and arenas. */
#include "base/memory.h"

#include "base/string.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Leaves room to add a header to a size, or to double it. */
#define LARGEST_ALLOCATION (SIZE_MAX / 4)
enum { ARENA_BLOCK_BYTES = 64 << 10 };

static bool is_too_large(size_t count, size_t size) {
    return size && count > LARGEST_ALLOCATION / size;
}

void *pm_alloc(size_t count, size_t size) {
    return is_too_large(count, size) ? NULL : calloc(1, PM_MAX(count * size, 1));
}

void pm_free(void *memory) {
    free(memory);
}

void pumice_free(void *memory) {
    pm_free(memory);
}

char *pm_strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = PM_NEW(char, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *pm_format(const char *format, ...) {
    pm_string text = {0};
    va_list arguments;
    va_start(arguments, format);
    pm_string_vprintf(&text, format, arguments);
    va_end(arguments);
    if (!text.failed)
        return text.bytes;
    pm_free(text.bytes);
    return NULL;
}

bool pm_list_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity)
        return true;
    size_t grown = PM_MAX(needed, PM_MAX(*capacity * 2, 8));
    if (is_too_large(grown, item_size))
        return false;
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return true;
}

typedef struct pm_arena_block {
    struct pm_arena_block *next;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
} block;

/* A large allocation gets a block of its own behind the first, whose free room stays in use. */
static block *add_block(pm_arena *arena, size_t bytes) {
    bool is_large = bytes > ARENA_BLOCK_BYTES / 4;
    size_t capacity = is_large ? bytes : ARENA_BLOCK_BYTES;
    block *added = pm_alloc(1, sizeof(block) + capacity);
    if (!added)
        return NULL;
    block **link = is_large && arena->blocks ? &arena->blocks->next : &arena->blocks;
    added->capacity = capacity;
    added->next = *link;
    *link = added;
    return added;
}

void *pm_arena_alloc(pm_arena *arena, size_t count, size_t size) {
    if (is_too_large(count, size))
        return NULL;
    size_t bytes = PM_ROUND_UP(count * size, alignof(max_align_t));
    block *source = arena->blocks;
    if (!source || bytes > source->capacity - source->used)
        source = add_block(arena, bytes);
    if (!source)
        return NULL;
    source->used += bytes;
    return source->bytes + source->used - bytes;
}

char *pm_arena_copy(pm_arena *arena, const void *bytes, size_t size) {
    char *copy = size < SIZE_MAX ? PM_ARENA_NEW(arena, char, size + 1) : NULL;
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

void pm_arena_free(pm_arena *arena) {
    while (arena->blocks) {
        block *next = arena->blocks->next;
        pm_free(arena->blocks);
        arena->blocks = next;
    }
}
