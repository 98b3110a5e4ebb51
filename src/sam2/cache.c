/* Stages read the runner's encoding, so a frame is copied out when another takes its place, and copied back when it is
 * wanted again. */
#include "sam2/cache.h"

void pm_sam2_cache_free(pm_sam2_cache *cache) {
    for (size_t i = 0; i < cache->others.count; i++)
        pm_sam2_block_free(&cache->others.items[i].encoding);
    pm_free(cache->others.items);
}

static pm_sam2_cached *find(const pm_sam2_cache *cache, int64_t number) {
    for (size_t i = 0; i < cache->others.count; i++)
        if (cache->others.items[i].last_use > 0 && cache->others.items[i].number == number)
            return &cache->others.items[i];
    return NULL;
}

static bool is_current(const pm_sam2_cache *cache, int64_t number) {
    return cache->has_current && cache->current == number;
}

bool pm_sam2_cache_has(const pm_sam2_cache *cache, int64_t number) {
    return is_current(cache, number) || find(cache, number);
}

/* A cache that cannot grow stays at the size that it has. */
static bool grow(pm_sam2_cache *cache, const pm_sam2_runner *runner) {
    uint32_t words = runner->encoding.storage.count;
    if (cache->others.count + 2 > cache->budget / (words * sizeof(float)))
        return false;
    pm_sam2_cached added = {0};
    if (pm_sam2_block_create(runner, words, PUMICE_MEMORY_DEVICE, &added.encoding, NULL) == PUMICE_OK &&
        PM_PUSH(&cache->others, added))
        return true;
    pm_sam2_block_free(&added.encoding);
    cache->budget = 0;
    return false;
}

/* NULL if the only room is that of the frame that is wanted. */
static pm_sam2_cached *make_room(pm_sam2_cache *cache, const pm_sam2_runner *runner, int64_t wanted) {
    pm_sam2_cached *oldest = NULL;
    for (size_t i = 0; i < cache->others.count; i++) {
        pm_sam2_cached *entry = &cache->others.items[i];
        if (entry->last_use == 0)
            return entry;
        if (entry->number != wanted && (!oldest || entry->last_use < oldest->last_use))
            oldest = entry;
    }
    return grow(cache, runner) ? &cache->others.items[cache->others.count - 1] : oldest;
}

static pumice_status put_away_current(pm_sam2_cache *cache, pm_sam2_runner *runner, int64_t wanted, pumice_error *err) {
    pm_sam2_cached *room = make_room(cache, runner, wanted);
    if (!room)
        return PUMICE_OK;
    room->last_use = 0;
    PM_TRY(pm_sam2_copy(runner, room->encoding.storage, runner->encoding.storage, err));
    room->number = cache->current;
    room->last_use = ++cache->uses;
    return PUMICE_OK;
}

pumice_status pm_sam2_cache_bring(pm_sam2_cache *cache, pm_sam2_runner *runner, int64_t number,
                                  const pm_sam2_frame *frame, pumice_error *err) {
    if (!frame && is_current(cache, number))
        return PUMICE_OK;
    if (cache->has_current && cache->current != number)
        PM_TRY(put_away_current(cache, runner, number, err));
    cache->has_current = false;
    pm_sam2_cached *held = find(cache, number);
    if (held)
        held->last_use = 0;
    if (frame)
        PM_TRY(pm_sam2_encode_frame(runner, frame, err));
    else if (held)
        PM_TRY(pm_sam2_copy(runner, runner->encoding.storage, held->encoding.storage, err));
    cache->has_current = true;
    cache->current = number;
    return PUMICE_OK;
}
