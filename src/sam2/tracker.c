/* A tracker's life, and tracking a frame. */
#include "sam2/tracker.h"

#include "sam2/remember.h"

#include <inttypes.h>
#include <string.h>

static const uint64_t DEFAULT_CACHE_BYTES = UINT64_C(64) << 20, DEFAULT_PROMPT_BYTES = UINT64_C(1) << 30;
/* Batches gain nothing on the CPU, where they would only take memory. */
static const uint64_t CPU_ARRAY_BYTES = UINT64_C(64) << 20;
static const float HIDDEN_LOGIT = -1024;

/* An object's largest value is its bank's keys at the features' width. */
static uint32_t largest_batch(const pm_sam2_runner *runner) {
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    uint64_t bytes = (uint64_t)pm_sam2_bank_keys(sizes, PM_SAM2_BANK_PROMPTS) * sizes->width * sizeof(float);
    uint64_t fitting = (runner->stream ? runner->network->backend->largest_array_bytes : CPU_ARRAY_BYTES) / bytes;
    return (uint32_t)PM_MIN(PM_MAX(fitting, 1), PUMICE_MAX_OBJECTS);
}

static size_t count_prompts(const pumice_tracker *tracker) {
    size_t count = 0;
    for (uint32_t i = 0; i < tracker->object_count; i++)
        count += tracker->objects[i].keyframes.count;
    return count;
}

pumice_status pm_sam2_check_prompt_room(const pumice_tracker *tracker, size_t further, pumice_error *err) {
    size_t bytes = pm_sam2_keyframe_bytes(&tracker->runner.network->sizes), count = count_prompts(tracker) + further;
    if (count > tracker->prompt_bytes / bytes)
        return pm_fail(err, PUMICE_ERR_CONTEXT_FULL,
                       "%zu prompts of %zu bytes do not fit the tracker's prompt_bytes of %" PRIu64, count, bytes,
                       tracker->prompt_bytes);
    return PUMICE_OK;
}

/* The pointer of a hidden object is trained like any weight, so it tells checkpoints apart. */
static bool is_same_checkpoint(const pm_sam2_network *a, const pm_sam2_network *b) {
    return memcmp(&a->sizes, &b->sizes, sizeof a->sizes) == 0 &&
           memcmp((const void *)a->absent_pointer, (const void *)b->absent_pointer, a->sizes.width * sizeof(float)) ==
               0;
}

static pumice_status copy_prompts(pumice_tracker *tracker, const pumice_tracker *source, pumice_error *err) {
    if (!is_same_checkpoint(tracker->runner.network, source->runner.network))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the tracker in prompts_from has another checkpoint");
    PM_TRY(pm_sam2_check_prompt_room(tracker, count_prompts(source), err));
    tracker->latest.extent = source->latest.extent;
    for (uint32_t i = 0; i < source->object_count; i++) {
        pm_sam2_object *object = &tracker->objects[tracker->object_count++];
        PM_TRY(pm_sam2_object_start(object, &tracker->runner, source->objects[i].name, err));
        PM_TRY(pm_sam2_object_copy(object, &source->objects[i], &tracker->runner.network->sizes, err));
    }
    return PUMICE_OK;
}

static pumice_status start(pumice_tracker *tracker, pumice_sam2 *model, const pumice_tracker_desc *desc,
                           pumice_error *err) {
    tracker->cache.budget = desc->cache_bytes ? desc->cache_bytes : DEFAULT_CACHE_BYTES;
    tracker->prompt_bytes = desc->prompt_bytes ? desc->prompt_bytes : DEFAULT_PROMPT_BYTES;
    PM_TRY(pm_sam2_runner_start(&tracker->runner, model, PUMICE_MAX_OBJECTS, err));
    PM_TRY(pm_sam2_bank_parts_start(&tracker->parts, &tracker->runner, err));
    tracker->batch = largest_batch(&tracker->runner);
    return desc->prompts_from ? copy_prompts(tracker, desc->prompts_from, err) : PUMICE_OK;
}

static pumice_status create(pumice_sam2 *model, const pumice_tracker_desc *desc, pumice_tracker **tracker,
                            pumice_error *err) {
    pumice_tracker *created = PM_NEW(pumice_tracker, 1);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = start(created, model, desc, err);
    if (status == PUMICE_OK)
        *tracker = created;
    else
        pumice_tracker_destroy(created);
    return status;
}

pumice_status pumice_tracker_create(pumice_sam2 *model, const pumice_tracker_desc *desc, pumice_tracker **tracker,
                                    pumice_error *err) {
    *tracker = NULL;
    pumice_tracker_desc options;
    PM_TRY(PM_DESC_READ(pumice_tracker_desc, &options, desc, err));
    if (!model->network->tracks)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the checkpoint is for pictures alone: it has no memory attention");
    pumice_error failure;
    if (create(model, &options, tracker, &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(pm_sam2_take_over(&model, &failure, err));
    return create(model, &options, tracker, err);
}

void pumice_tracker_destroy(pumice_tracker *tracker) {
    if (!tracker)
        return;
    pm_sam2_runner_free(&tracker->runner);
    for (uint32_t i = 0; i < tracker->object_count; i++)
        pm_sam2_object_free(&tracker->objects[i]);
    pm_sam2_cache_free(&tracker->cache);
    pm_sam2_bank_parts_free(&tracker->parts);
    for (size_t i = 0; i < tracker->sources.count; i++) {
        pm_free(tracker->sources.items[i]->room);
        pm_free(tracker->sources.items[i]);
    }
    pm_free(tracker->sources.items);
    pm_free(tracker);
}

bool pumice_tracker_has_frame(const pumice_tracker *tracker, int64_t number) {
    return pm_sam2_cache_has(&tracker->cache, number);
}

pumice_status pm_sam2_check_video_frame(const pumice_tracker *tracker, int64_t number, const pumice_frame *given,
                                        pm_sam2_frame *frame, pumice_error *err) {
    pm_sam2_extent extent = tracker->latest.extent;
    *frame = (pm_sam2_frame){extent};
    if (!given && !pumice_tracker_has_frame(tracker, number))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "frame %" PRId64 " is not in the cache, so its pixels are needed",
                       number);
    if (given)
        PM_TRY(pm_sam2_check_frame(&tracker->runner, given, frame, err));
    frame->number = number;
    if (extent.width > 0 && (frame->extent.width != extent.width || frame->extent.height != extent.height))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "frame %" PRId64 " is %u x %u, and the earlier frames are %u x %u",
                       number, frame->extent.width, frame->extent.height, extent.width, extent.height);
    return PUMICE_OK;
}

/* The memories of a tracked batch are made along with the next frame's encoding, or else before any bank is filled. */
static pumice_status catch_up(pumice_tracker *tracker, pumice_error *err) {
    PM_TRY(pm_sam2_run_postponed(&tracker->runner, err));
    for (uint32_t i = 0; i < tracker->object_count; i++)
        PM_TRY(pm_sam2_take_awaited(&tracker->objects[i], &tracker->runner, err));
    return PUMICE_OK;
}

pumice_status pm_sam2_enter_frame(pumice_tracker *tracker, int64_t number, const pm_sam2_frame *frame,
                                  pumice_error *err) {
    tracker->latest.count = 0;
    tracker->latest_number = number;
    PM_TRY(pm_sam2_cache_bring(&tracker->cache, &tracker->runner, number, frame->lines.count ? frame : NULL, err));
    tracker->latest.extent = frame->extent;
    if (frame->lines.count)
        PM_TRY(pm_sam2_keep_source(tracker, frame, err));
    return catch_up(tracker, err);
}

pumice_status pm_sam2_accept(pumice_tracker *tracker, uint32_t index, uint32_t name, const pm_sam2_verdict *verdict,
                             const float **pointer, pumice_error *err) {
    pm_sam2_runner *runner = &tracker->runner;
    pumice_mask *mask = &tracker->latest.masks[index];
    *mask = pm_sam2_describe(verdict, 0);
    mask->object = name;
    mask->hidden = verdict->presence <= 0;
    *pointer = mask->hidden ? runner->network->absent_pointer : verdict->pointer;
    pm_storage logits = pm_sam2_logits_at(runner, index);
    return mask->hidden ? pm_sam2_fill_value(runner, logits, HIDDEN_LOGIT, err)
                        : pm_sam2_copy(runner, logits, verdict->logits[0], err);
}

/* The objects that have no prompt on a frame. */
typedef struct search {
    pm_sam2_moment moment;
    const pm_sam2_frame *frame;
    uint32_t indices[PUMICE_MAX_OBJECTS], count;
    uint32_t bank_keys;
} search;

/* A GPU stands still while the host reads the scores. */
static pumice_status track_batch(pumice_tracker *tracker, const search *wanted, uint32_t first, uint32_t count,
                                 pumice_error *err) {
    pm_sam2_runner *runner = &tracker->runner;
    const uint32_t *indices = wanted->indices + first;
    PM_TRY(catch_up(tracker, err));
    pm_sam2_decoder decoder;
    PM_TRY(
        pm_sam2_prepare_decoder(runner, &(pm_sam2_task){PM_SAM2_BANK, count, wanted->bank_keys, true}, &decoder, err));
    for (uint32_t i = 0; i < count; i++)
        PM_TRY(pm_sam2_fill_bank(&tracker->parts, runner, &decoder, i, &tracker->objects[indices[i]], wanted->moment,
                                 err));
    PM_TRY(pm_sam2_run_decoder(runner, &decoder, err));
    PM_TRY(pm_sam2_upload_next(runner, wanted->frame, err));
    pm_sam2_verdict verdicts[PUMICE_MAX_OBJECTS];
    PM_TRY(pm_sam2_judge(runner, &decoder, verdicts, err));
    pm_sam2_sighting sightings[PUMICE_MAX_OBJECTS];
    const float *pointers[PUMICE_MAX_OBJECTS];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = indices[i];
        PM_TRY(pm_sam2_accept(tracker, index, tracker->objects[index].name, &verdicts[i], &pointers[i], err));
        sightings[i] = (pm_sam2_sighting){pm_sam2_logits_at(runner, index), tracker->latest.masks[index].hidden};
    }
    pumice_event arrival;
    PM_TRY(pm_sam2_fetch_logits(runner, indices[0], indices[count - 1] - indices[0] + 1, &arrival, err));
    PM_TRY(pm_sam2_remember_later(runner, PM_SAM2_SOFT, sightings, count, err));
    PM_TRY(pumice_event_wait(arrival, err));
    for (uint32_t i = 0; i < count; i++) {
        pm_sam2_origin origin = {tracker->cache.source, pm_sam2_arrived_logits(runner, indices[i]),
                                 sightings[i].hidden};
        pm_sam2_keep_recent(&tracker->objects[indices[i]], &runner->network->sizes, wanted->moment, sightings[i].memory,
                            origin, pointers[i]);
    }
    return PUMICE_OK;
}

/* Batches are as even as can be, so that two graphs serve them. They shrink until they fit the device's memory. */
static pumice_status track_in_batches(pumice_tracker *tracker, const search *wanted, pumice_error *err) {
    for (uint32_t done = 0; done < wanted->count;) {
        uint32_t left = wanted->count - done, count = PM_DIVIDE_UP(left, PM_DIVIDE_UP(left, tracker->batch));
        pumice_error error;
        pumice_status status = track_batch(tracker, wanted, done, count, &error);
        if (status == PUMICE_OK) {
            done += count;
        } else if (status == PUMICE_ERR_DEVICE_MEMORY && count > 1) {
            PM_TRY(pm_sam2_wait(&tracker->runner, err));
            pm_sam2_drop_tracking_decoders(&tracker->runner);
            tracker->batch = count / 2;
        } else {
            return pm_fail(err, status, "frame %" PRId64 ": %s", wanted->moment.number, error.message);
        }
    }
    return PUMICE_OK;
}

static pumice_status track(pumice_tracker *tracker, pm_sam2_moment moment, const pm_sam2_frame *frame,
                           pumice_error *err) {
    pm_sam2_runner *runner = &tracker->runner;
    PM_TRY(pm_sam2_enter_frame(tracker, moment.number, frame, err));
    search wanted = {moment, frame};
    for (uint32_t i = 0; i < tracker->object_count; i++) {
        pm_sam2_object *object = &tracker->objects[i];
        if (object->is_outdated)
            pm_sam2_forget_recent(object);
        uint32_t keys = pm_sam2_bank_keys(&runner->network->sizes, object->keyframes.count);
        wanted.bank_keys = PM_MAX(wanted.bank_keys, keys);
        const pm_sam2_keyframe *keyframe = pm_sam2_find_keyframe(object, moment.number);
        if (keyframe) {
            tracker->latest.masks[i] = keyframe->mask;
            pm_sam2_supply_logits(runner, i, keyframe->logits);
            PM_TRY(pm_sam2_write(runner, pm_sam2_logits_at(runner, i), keyframe->logits, err));
        } else {
            wanted.indices[wanted.count++] = i;
        }
    }
    if (wanted.bank_keys != tracker->bank_keys)
        pm_sam2_drop_tracking_decoders(runner);
    tracker->bank_keys = wanted.bank_keys;
    PM_TRY(wanted.count > 0 ? track_in_batches(tracker, &wanted, err) : pm_sam2_wait(runner, err));
    for (uint32_t i = 0; i < tracker->object_count; i++) {
        pm_sam2_object *object = &tracker->objects[i];
        object->first_tracked = PM_MIN(object->first_tracked, moment.number);
        object->last_tracked = PM_MAX(object->last_tracked, moment.number);
        object->direction = moment.direction;
    }
    pm_sam2_keep_arrived(runner);
    tracker->latest.count = tracker->object_count;
    return PUMICE_OK;
}

pumice_status pumice_tracker_track(pumice_tracker *tracker, int64_t number, const pumice_frame *frame,
                                   pumice_direction direction, pumice_masks *masks, pumice_error *err) {
    if ((unsigned)direction > PUMICE_BACKWARDS)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the direction %d is unknown", (int)direction);
    pm_sam2_frame checked;
    PM_TRY(pm_sam2_check_video_frame(tracker, number, frame, &checked, err));
    pm_sam2_moment moment = {number, direction};
    pumice_error failure;
    if (pm_sam2_end_call(&tracker->runner, track(tracker, moment, &checked, &failure), &failure) != PUMICE_OK) {
        PM_TRY(pm_sam2_move_tracker(tracker, checked.lines.range.buffer, &failure, err));
        PM_TRY(track(tracker, moment, &checked, err));
    }
    *masks = (pumice_masks){tracker->latest.masks, tracker->latest.count};
    return PUMICE_OK;
}

pumice_status pumice_tracker_draw(pumice_tracker *tracker, const pumice_mask *mask, const pumice_matte *matte,
                                  pumice_error *err) {
    pumice_error failure;
    if (pm_sam2_draw(&tracker->runner, &tracker->latest, mask, matte, &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(pm_sam2_move_tracker(tracker, matte && matte->range.buffer, &failure, err));
    return pm_sam2_draw(&tracker->runner, &tracker->latest, mask, matte, err);
}
