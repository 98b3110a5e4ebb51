#include "backend/gpu/levels.h"

#include <stdlib.h>

typedef struct entry {
    pm_launch launch;
    uint32_t written; /* a bit for each slot */
    uint32_t index, level;
} entry;

static bool overlap(const pm_place *a, const pm_place *b) {
    if (a->region != PM_REGION_NONE || b->region != PM_REGION_NONE)
        return a->region == b->region && (a->block == b->block || a->region == PM_REGION_MERGE);
    const pumice_range *x = &a->range, *y = &b->range;
    return x->buffer && x->buffer == y->buffer && (y->size == 0 || x->offset < y->offset + y->size) &&
           (x->size == 0 || y->offset < x->offset + x->size);
}

static bool writes_into(const entry *writer, const entry *other) {
    for (uint32_t slot = 0; writer->written >> slot; slot++)
        for (uint32_t i = 0; (writer->written >> slot & 1) && i < PM_SLOT_COUNT; i++)
            if (overlap(&writer->launch.slots[slot], &other->launch.slots[i]))
                return true;
    return false;
}

static bool conflict(const entry *a, const entry *b) {
    return writes_into(a, b) || writes_into(b, a);
}

/* The longest chain sets the levels. Work beside it runs just before it is needed, so that few values wait in memory.
 */
static void choose_levels(entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = i; j-- > 0;)
            if (entries[j].level >= entries[i].level && conflict(&entries[i], &entries[j]))
                entries[i].level = entries[j].level + 1;
    for (size_t i = count; i-- > 0;) {
        uint32_t needed = UINT32_MAX;
        for (size_t j = i + 1; j < count; j++)
            if (entries[j].level < needed && conflict(&entries[i], &entries[j]))
                needed = entries[j].level;
        if (needed != UINT32_MAX)
            entries[i].level = needed - 1;
    }
}

static int by_level(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->level != b->level)
        return a->level < b->level ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Scratch blocks then live for whole levels, as two that shared memory within one would cost a barrier. */
static void take_order(pm_schedule *s, const entry *entries) {
    for (size_t i = 0; i < s->blocks[PM_REGION_SCRATCH].count; i++) {
        s->blocks[PM_REGION_SCRATCH].items[i].first = UINT32_MAX;
        s->blocks[PM_REGION_SCRATCH].items[i].last = 0;
    }
    for (size_t i = 0; i < s->launches.count; i++) {
        s->launches.items[i] = entries[i].launch;
        s->launches.items[i].level = entries[i].level;
        for (uint32_t slot = 0; slot < PM_SLOT_COUNT; slot++) {
            pm_place place = entries[i].launch.slots[slot];
            if (place.region != PM_REGION_SCRATCH)
                continue;
            pm_block *block = &s->blocks[PM_REGION_SCRATCH].items[place.block];
            block->first = PM_MIN(block->first, entries[i].level);
            block->last = entries[i].level;
        }
    }
}

pumice_status pm_sort_into_levels(pm_schedule *s, pumice_error *err) {
    entry *entries = PM_NEW(entry, s->launches.count);
    if (!entries)
        return pm_fail_memory(err);
    for (uint32_t i = 0; i < s->launches.count; i++) {
        entries[i] = (entry){s->launches.items[i], .index = i};
        const pumice_kernel_info *kernel = pumice_kernel_get_info(s->book->kernels[entries[i].launch.kernel]);
        for (uint32_t b = 0; b < kernel->binding_count; b++)
            entries[i].written |= (uint32_t)kernel->bindings[b].written << kernel->bindings[b].binding;
    }
    choose_levels(entries, s->launches.count);
    qsort(entries, s->launches.count, sizeof *entries, by_level);
    take_order(s, entries);
    pm_free(entries);
    return PUMICE_OK;
}
