/* Stages read the runner's encoding, so a frame is copied out once it is encoded, and back when it is wanted again. */
#include "sam2/cache.h"

void pm_sam2_cache_free(pm_sam2_cache *cache) {
    for (size_t i = 0; i < cache->entries.count; i++)
        pm_sam2_block_free(&cache->entries.items[i].encoding);
    pm_free(cache->entries.items);
}

static pm_sam2_cached *find(const pm_sam2_cache *cache, int64_t number) {
    for (size_t i = 0; i < cache->entries.count; i++)
        if (cache->entries.items[i].last_use > 0 && cache->entries.items[i].number == number)
            return &cache->entries.items[i];
    return NULL;
}

static bool is_current(const pm_sam2_cache *cache, int64_t number) {
    return cache->has_current && cache->current == number;
}

bool pm_sam2_cache_has(const pm_sam2_cache *cache, int64_t number) {
    return is_current(cache, number) || find(cache, number);
}

static pumice_status add(pm_sam2_cache *cache, const pm_sam2_runner *runner, pm_sam2_cached entry, pumice_error *err) {
    PM_TRY(pm_sam2_block_create(runner, runner->encoding.storage.count, PUMICE_MEMORY_DEVICE, &entry.encoding, err));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list that has room has items */
    if (PM_PUSH(&cache->entries, entry))
        return PUMICE_OK;
    pm_sam2_block_free(&entry.encoding);
    return pm_fail_memory(err);
}

/* A cache that cannot grow stays at the size that it has. */
static bool grow(pm_sam2_cache *cache, const pm_sam2_runner *runner) {
    uint32_t words = runner->encoding.storage.count;
    if (cache->cannot_grow || cache->entries.count + 1 > cache->budget / (words * sizeof(float)))
        return false;
    if (add(cache, runner, (pm_sam2_cached){0}, NULL) == PUMICE_OK)
        return true;
    cache->cannot_grow = true;
    return false;
}

/* NULL if the budget holds no frame. */
static pm_sam2_cached *make_room(pm_sam2_cache *cache, const pm_sam2_runner *runner) {
    pm_sam2_cached *oldest = NULL;
    for (size_t i = 0; i < cache->entries.count; i++)
        if (!oldest || cache->entries.items[i].last_use < oldest->last_use)
            oldest = &cache->entries.items[i];
    bool is_vacant = oldest && oldest->last_use == 0;
    return !is_vacant && grow(cache, runner) ? &cache->entries.items[cache->entries.count - 1] : oldest;
}

pumice_status pm_sam2_cache_bring(pm_sam2_cache *cache, pm_sam2_runner *runner, int64_t number,
                                  const pm_sam2_frame *frame, pumice_error *err) {
    pm_sam2_cached *entry = find(cache, number);
    bool is_in_place = is_current(cache, number);
    cache->has_current = false;
    if (!frame && entry && entry->is_inherited)
        frame = &entry->source->frame;
    if (frame) {
        cache->source = NULL;
        if (entry)
            entry->last_use = 0;
        PM_TRY(pm_sam2_encode_frame(runner, frame, err));
        entry = make_room(cache, runner);
        if (entry) {
            entry->last_use = 0;
            PM_TRY(pm_sam2_copy(runner, entry->encoding.storage, runner->encoding.storage, err));
        }
    } else if (entry && !is_in_place) {
        PM_TRY(pm_sam2_run_postponed(runner, err));
        PM_TRY(pm_sam2_copy(runner, runner->encoding.storage, entry->encoding.storage, err));
        cache->source = entry->source;
    }
    if (entry)
        *entry = (pm_sam2_cached){entry->encoding, number, ++cache->uses, cache->source};
    cache->has_current = true;
    cache->current = number;
    return PUMICE_OK;
}

void pm_sam2_cache_set_source(pm_sam2_cache *cache, pm_sam2_kept_frame *source) {
    pm_sam2_cached *entry = find(cache, cache->current);
    if (entry)
        entry->source = source;
    cache->source = source;
}

pumice_status pm_sam2_cache_inherit(pm_sam2_cache *cache, const pm_sam2_runner *runner, const pm_sam2_cache *from,
                                    pumice_error *err) {
    cache->uses = from->uses;
    for (size_t i = 0; i < from->entries.count; i++) {
        const pm_sam2_cached *entry = &from->entries.items[i];
        PM_TRY(
            add(cache, runner, (pm_sam2_cached){.number = entry->number, entry->last_use, entry->source, true}, err));
    }
    if (!from->has_current || find(from, from->current))
        return PUMICE_OK;
    return add(cache, runner, (pm_sam2_cached){.number = from->current, from->uses + 1, from->source, true}, err);
}
