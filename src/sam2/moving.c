/* Moving a tracker from a GPU that has failed to the CPU. That encodes the recent frames again and makes their memories
 * from their masks, so a healthy GPU sends no memory to the host. */
#include "sam2/remember.h"
#include "sam2/tracker.h"

#include <string.h>

/* False if the host lacks it. */
static bool mark(pm_sam2_kept_frame *source) {
    if (source)
        source->is_needed = true;
    return source && source->frame.lines.pixels;
}

/* Marks the frames that the cache's encodings and the objects' memories come from. False if the host lacks any. */
static bool mark_sources(const pumice_tracker *tracker) {
    for (size_t i = 0; i < tracker->sources.count; i++)
        tracker->sources.items[i]->is_needed = false;
    const pm_sam2_cache *cache = &tracker->cache;
    bool has_all = !cache->has_current || mark(cache->source);
    for (size_t i = 0; i < cache->entries.count; i++)
        has_all &= cache->entries.items[i].last_use == 0 || mark(cache->entries.items[i].source);
    for (uint32_t i = 0; i < tracker->object_count; i++)
        for (uint32_t slot = 0; slot < tracker->objects[i].recent_memories.count; slot++)
            has_all &= mark(tracker->objects[i].origins[slot].source);
    return has_all;
}

static pm_sam2_kept_frame *find_spare_source(pumice_tracker *tracker) {
    mark_sources(tracker);
    for (size_t i = 0; i < tracker->sources.count; i++)
        if (!tracker->sources.items[i]->is_needed)
            return tracker->sources.items[i];
    pm_sam2_kept_frame *added = PM_NEW(pm_sam2_kept_frame, 1);
    if (added && PM_PUSH(&tracker->sources, added)) /* NOLINT(bugprone-sizeof-expression): a list of pointers */
        return added;
    pm_free(added);
    return NULL;
}

pumice_status pm_sam2_keep_source(pumice_tracker *tracker, const pm_sam2_frame *frame, pumice_error *err) {
    if (!tracker->runner.has_standby)
        return PUMICE_OK;
    pm_sam2_kept_frame *source = find_spare_source(tracker);
    if (!source)
        return pm_fail_memory(err);
    pm_sam2_cache_set_source(&tracker->cache, source);
    return pm_sam2_keep_frame(&tracker->runner, frame, source, err);
}

static pumice_status remake_memory(pm_sam2_runner *runner, const pm_sam2_object *object, uint32_t slot,
                                   pm_sam2_origin origin, pumice_error *err) {
    pm_sam2_sighting sighting = {pm_sam2_logits_at(runner, 0), origin.hidden};
    PM_TRY(pm_sam2_write(runner, sighting.mask, origin.logits, err));
    PM_TRY(pm_sam2_remember(runner, PM_SAM2_SOFT, &sighting, err));
    return pm_sam2_copy(runner, pm_sam2_recent_slot(object, &runner->network->sizes, slot), sighting.memory, err);
}

static pumice_status remake_memories(pumice_tracker *moved, const pumice_tracker *tracker,
                                     const pm_sam2_kept_frame *source, pumice_error *err) {
    bool is_encoded = false;
    for (uint32_t i = 0; i < tracker->object_count; i++) {
        const pm_sam2_object *object = &tracker->objects[i];
        for (uint32_t slot = 0; slot < object->recent_memories.count; slot++) {
            if (object->origins[slot].source != source)
                continue;
            if (!is_encoded)
                PM_TRY(pm_sam2_encode_frame(&moved->runner, &source->frame, err));
            is_encoded = true;
            PM_TRY(remake_memory(&moved->runner, &moved->objects[i], slot, object->origins[slot], err));
        }
    }
    return PUMICE_OK;
}

/* `moved` has just started with the tracker's prompts. */
static pumice_status carry_over(pumice_tracker *moved, const pumice_tracker *tracker, pumice_error *err) {
    const pm_sam2_sizes *sizes = &moved->runner.network->sizes;
    for (uint32_t i = 0; i < tracker->object_count; i++) {
        pm_sam2_object *to = &moved->objects[i];
        const pm_sam2_object *from = &tracker->objects[i];
        to->recent_memories = from->recent_memories;
        to->recent_pointers = from->recent_pointers;
        to->is_outdated = from->is_outdated;
        memcpy(to->pointers, from->pointers, (size_t)sizes->pointers * sizes->width * sizeof(float));
    }
    for (size_t i = 0; i < tracker->sources.count; i++)
        PM_TRY(remake_memories(moved, tracker, tracker->sources.items[i], err));
    PM_TRY(pm_sam2_cache_inherit(&moved->cache, &moved->runner, &tracker->cache, err));
    moved->bank_keys = tracker->bank_keys;
    moved->latest = tracker->latest;
    moved->latest_number = tracker->latest_number;
    return pm_sam2_restore_logits(&moved->runner, &tracker->runner, err);
}

pumice_status pm_sam2_move_tracker(pumice_tracker *tracker, bool uses_buffer, const pumice_error *failure,
                                   pumice_error *err) {
    if (uses_buffer || !mark_sources(tracker))
        return pm_pass_on(failure, err);
    pumice_sam2 *model = tracker->runner.model;
    PM_TRY(pm_sam2_take_over(&model, failure, err));
    pumice_tracker *other = NULL;
    PM_TRY(pumice_tracker_create(model,
                                 PUMICE_DESC(pumice_tracker_desc, .cache_bytes = tracker->cache.budget,
                                             .prompt_bytes = tracker->prompt_bytes, .prompts_from = tracker),
                                 &other, err));
    pumice_status status = carry_over(other, tracker, err);
    if (status == PUMICE_OK) {
        /* The caller's pointers are to this struct, and the cache's to the sources. */
        pumice_tracker moved = *other;
        *other = *tracker;
        moved.sources = other->sources;
        memset(&other->sources, 0, sizeof other->sources);
        *tracker = moved;
    }
    pumice_tracker_destroy(other);
    return status;
}
