/* The pool of cache pages. */
#include "llm/pages.h"

#include <assert.h>

bool pm_page_pool_init(pm_page_pool *pool, uint32_t size, pm_arena *arena) {
    *pool = (pm_page_pool){size, {PM_ARENA_NEW(arena, uint32_t, size)}};
    if (!pool->free.numbers)
        return false;
    /* Pages leave from the end, so a sequence that is alone gets consecutive ones. */
    for (uint32_t page = size; page > 0; page--)
        pool->free.numbers[pool->free.count++] = page - 1;
    return true;
}

bool pm_sequence_init(pm_pages *sequence, const pm_page_pool *pool, pm_arena *arena) {
    *sequence = (pm_pages){PM_ARENA_NEW(arena, uint32_t, pool->size)};
    return sequence->numbers != NULL;
}

static void move_last_page(pm_pages *from, pm_pages *to) {
    assert(from->count > 0);
    to->numbers[to->count++] = from->numbers[--from->count];
}

void pm_sequence_resize(pm_pages *sequence, pm_page_pool *pool, uint32_t length) {
    uint32_t needed = PM_DIVIDE_UP(length, PM_PAGE_ROWS);
    while (sequence->count < needed)
        move_last_page(&pool->free, sequence);
    while (sequence->count > needed)
        move_last_page(sequence, &pool->free);
}

uint32_t pm_sequence_slot(const pm_pages *sequence, uint32_t position) {
    return sequence->numbers[position / PM_PAGE_ROWS] * PM_PAGE_ROWS + position % PM_PAGE_ROWS;
}
