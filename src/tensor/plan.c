/* Places blocks from the largest down, each at the lowest offset that is free for its whole life. */
#include "tensor/plan.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

typedef struct ranked {
    pm_block *block;
} ranked;

static int larger_first(const void *left, const void *right) {
    const pm_block *a = ((const ranked *)left)->block;
    const pm_block *b = ((const ranked *)right)->block;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a > b) - (a < b);
}

pumice_status pm_plan_blocks(pm_block *blocks, size_t count, uint64_t alignment, uint64_t *total, pumice_error *err) {
    /* The first `placed` entries are sorted by offset, and the rest by size. */
    ranked *order = PM_NEW(ranked, count);
    if (!order)
        return pm_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        order[i].block = &blocks[i];
    qsort(order, count, sizeof *order, larger_first);

    *total = 0;
    for (size_t placed = 0; placed < count; placed++) {
        pm_block *block = order[placed].block;
        block->offset = 0;
        for (size_t i = 0; i < placed && order[i].block->offset < block->offset + block->size; i++) {
            const pm_block *other = order[i].block;
            if (other->first <= block->last && block->first <= other->last)
                block->offset = PM_MAX(block->offset, PM_ROUND_UP(other->offset + other->size, alignment));
        }
        *total = PM_MAX(*total, block->offset + block->size);

        size_t rank = placed;
        while (rank > 0 && order[rank - 1].block->offset > block->offset)
            rank--;
        memmove(&order[rank + 1], &order[rank], (placed - rank) * sizeof *order);
        order[rank].block = block;
    }
    pm_free(order);
    return PUMICE_OK;
}
