/* Host memory. Every allocation of the library passes through here, and each can fail by returning NULL or false. */
#pragma once

#include "base/status.h"

/* Zeroed. A count of 0 gives a valid pointer; a product that overflows gives NULL. */
void *pm_alloc(size_t count, size_t size);
#define PM_NEW(type, count) ((type *)pm_alloc(count, sizeof(type)))
void pm_free(void *memory);
char *pm_strdup(const char *text);
char *pm_format(const char *format, ...) PM_PRINTF(1);

/* Zeroed, page-aligned memory that costs nothing until it is touched. */
void *pm_pages_alloc(size_t size);
void pm_pages_free(void *pages, size_t size);
/* For pages that are walked again and again: large ones cost fewer faults and translations. Only a hint. */
void pm_pages_prefer_large(void *pages, size_t size);

/* A growing array. Zero is empty; free it with pm_free(list.items). */
#define PM_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
bool pm_list_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);
/* Makes room for `needed` items in all. Both macros evaluate `list` more than once. */
#define PM_RESERVE(list, needed) \
    ((needed) <= (list)->capacity || pm_list_grow(&(list)->items, &(list)->capacity, needed, sizeof *(list)->items))
#define PM_PUSH(list, ...) \
    (PM_RESERVE(list, (list)->count + 1) && ((list)->items[(list)->count] = (__VA_ARGS__), (list)->count++, true))

/* Many small allocations that are freed together. Zero is empty. */
typedef struct pm_arena {
    struct pm_arena_block *blocks;
} pm_arena;
/* Zeroed, and aligned for any type. */
void *pm_arena_alloc(pm_arena *arena, size_t count, size_t size);
#define PM_ARENA_NEW(arena, type, count) ((type *)pm_arena_alloc(arena, count, sizeof(type)))
/* Copies `size` bytes and adds a NUL. */
char *pm_arena_copy(pm_arena *arena, const void *bytes, size_t size);
void pm_arena_free(pm_arena *arena);
