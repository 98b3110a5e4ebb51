/* Which pages of the key/value cache each sequence has. A page is PM_PAGE_ROWS rows of every layer's cache. */
#pragma once

#include "tensor/graph.h"

/* Page numbers; for a sequence, in the order of its positions. There is room for every page of the pool, and the
 * entries past `count` name some page too. */
typedef struct pm_pages {
    uint32_t *numbers;
    uint32_t count;
} pm_pages;

typedef struct pm_page_pool {
    uint32_t size;
    pm_pages free;
} pm_page_pool;

/* Both are freed with the arena. False when out of memory. */
bool pm_page_pool_init(pm_page_pool *pool, uint32_t size, pm_arena *arena);
bool pm_sequence_init(pm_pages *sequence, const pm_page_pool *pool, pm_arena *arena);

/* Takes or returns pages so that the sequence has just those for `length` positions. The pool must have enough. */
void pm_sequence_resize(pm_pages *sequence, pm_page_pool *pool, uint32_t length);
/* The cache row of a position. */
uint32_t pm_sequence_slot(const pm_pages *sequence, uint32_t position);
