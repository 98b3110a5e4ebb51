#include "sam2/object.h"

#include <string.h>

uint32_t pm_sam2_memory_words(const pm_sam2_sizes *sizes) {
    return sizes->cells * sizes->memory_width;
}

pumice_status pm_sam2_object_start(pm_sam2_object *object, const pm_sam2_runner *runner, uint32_t name,
                                   pumice_error *err) {
    const pm_sam2_sizes *sizes = &runner->network->sizes;
    *object = (pm_sam2_object){name, .first_tracked = INT64_MAX, .last_tracked = INT64_MIN};
    object->pointers = pm_alloc(sizes->pointers, sizes->width * sizeof(float));
    object->origin_logits =
        pm_alloc(runner->has_standby ? sizes->memory_frames : 0, pm_sam2_mask_words(sizes) * sizeof(float));
    if (!object->pointers || !object->origin_logits)
        return pm_fail_memory(err);
    uint64_t slots = PM_SAM2_BANK_PROMPTS + sizes->memory_frames;
    return pm_sam2_block_create(runner, slots * pm_sam2_memory_words(sizes), PUMICE_MEMORY_DEVICE, &object->memories,
                                err);
}

void pm_sam2_object_free(pm_sam2_object *object) {
    for (size_t i = 0; i < object->keyframes.count; i++)
        pm_free(object->keyframes.items[i].pointer);
    pm_free(object->keyframes.items);
    pm_free(object->pointers);
    pm_free(object->origin_logits);
    pm_sam2_block_free(&object->memories);
}

bool pm_sam2_was_tracked(const pm_sam2_object *object, int64_t number) {
    return number >= object->first_tracked && number <= object->last_tracked;
}

void pm_sam2_forget_recent(pm_sam2_object *object) {
    object->recent_memories.count = object->recent_pointers.count = 0;
    object->is_outdated = false;
}

size_t pm_sam2_keyframe_bytes(const pm_sam2_sizes *sizes) {
    return (sizes->width + (size_t)sizes->mask * sizes->mask + pm_sam2_memory_words(sizes)) * sizeof(float);
}

pumice_status pm_sam2_keyframe_allocate(pm_sam2_keyframe *keyframe, const pm_sam2_sizes *sizes, pumice_error *err) {
    keyframe->pointer = pm_alloc(pm_sam2_keyframe_bytes(sizes), 1);
    if (!keyframe->pointer)
        return pm_fail_memory(err);
    keyframe->logits = keyframe->pointer + sizes->width;
    keyframe->memory = keyframe->logits + (size_t)sizes->mask * sizes->mask;
    return PUMICE_OK;
}

pumice_status pm_sam2_object_copy(pm_sam2_object *object, const pm_sam2_object *source, const pm_sam2_sizes *sizes,
                                  pumice_error *err) {
    object->serials = source->serials;
    object->first_tracked = source->first_tracked;
    object->last_tracked = source->last_tracked;
    object->direction = source->direction;
    if (!PM_RESERVE(&object->keyframes, source->keyframes.count))
        return pm_fail_memory(err);
    for (size_t i = 0; i < source->keyframes.count; i++) {
        pm_sam2_keyframe keyframe = source->keyframes.items[i];
        PM_TRY(pm_sam2_keyframe_allocate(&keyframe, sizes, err));
        memcpy(keyframe.pointer, source->keyframes.items[i].pointer, pm_sam2_keyframe_bytes(sizes));
        object->keyframes.items[object->keyframes.count++] = keyframe;
    }
    return PUMICE_OK;
}

pm_sam2_keyframe *pm_sam2_find_keyframe(const pm_sam2_object *object, int64_t number) {
    for (size_t i = 0; i < object->keyframes.count; i++)
        if (object->keyframes.items[i].number == number)
            return &object->keyframes.items[i];
    return NULL;
}

pumice_status pm_sam2_set_keyframe(pm_sam2_object *object, pm_sam2_keyframe keyframe, pumice_error *err) {
    keyframe.serial = ++object->serials;
    pm_sam2_keyframe *replaced = pm_sam2_find_keyframe(object, keyframe.number);
    if (replaced) {
        pm_free(replaced->pointer);
        *replaced = keyframe;
    } else if (!PM_PUSH(&object->keyframes, keyframe)) {
        return pm_fail_memory(err);
    }
    object->is_outdated |= replaced || pm_sam2_was_tracked(object, keyframe.number);
    return PUMICE_OK;
}

void pm_sam2_remove_keyframe(pm_sam2_object *object, pm_sam2_keyframe *keyframe) {
    pm_free(keyframe->pointer);
    *keyframe = object->keyframes.items[--object->keyframes.count];
    pm_sam2_forget_recent(object);
}

uint64_t pm_sam2_gap(int64_t a, int64_t b) {
    return (uint64_t)PM_MAX(a, b) - (uint64_t)PM_MIN(a, b);
}

bool pm_sam2_is_behind(pm_sam2_moment moment, int64_t number) {
    return moment.direction == PUMICE_FORWARDS ? number < moment.number : number > moment.number;
}

pm_storage pm_sam2_keyframe_slot(const pm_sam2_object *object, const pm_sam2_sizes *sizes, uint32_t slot) {
    return pm_sam2_part(&object->memories, slot, pm_sam2_memory_words(sizes));
}

pm_storage pm_sam2_recent_slot(const pm_sam2_object *object, const pm_sam2_sizes *sizes, uint32_t slot) {
    return pm_sam2_keyframe_slot(object, sizes, PM_SAM2_BANK_PROMPTS + slot);
}

static bool matters_less(pm_sam2_moment moment, int64_t a, int64_t b) {
    if (pm_sam2_is_behind(moment, a) != pm_sam2_is_behind(moment, b))
        return pm_sam2_is_behind(moment, b);
    return pm_sam2_gap(a, moment.number) > pm_sam2_gap(b, moment.number);
}

/* There is one more slot than a bank can use, so a frame that is tracked twice finds the same bank. */
static uint32_t claim_slot(pm_sam2_recent *recent, uint32_t slots, pm_sam2_moment moment) {
    uint32_t least = 0;
    for (uint32_t slot = 0; slot < recent->count; slot++) {
        if (recent->numbers[slot] == moment.number)
            return slot;
        if (matters_less(moment, recent->numbers[slot], recent->numbers[least]))
            least = slot;
    }
    if (recent->count < slots)
        least = recent->count++;
    recent->numbers[least] = moment.number;
    return least;
}

void pm_sam2_keep_recent(pm_sam2_object *object, const pm_sam2_sizes *sizes, pm_sam2_moment moment, pm_storage memory,
                         pm_sam2_origin origin, const float *pointer) {
    uint32_t slot = claim_slot(&object->recent_memories, sizes->memory_frames, moment);
    object->awaited = memory;
    object->awaited_slot = slot;
    size_t words = pm_sam2_mask_words(sizes);
    if (origin.logits)
        origin.logits = memcpy(object->origin_logits + slot * words, origin.logits, words * sizeof(float));
    object->origins[slot] = origin;
    slot = claim_slot(&object->recent_pointers, sizes->pointers, moment);
    memcpy(object->pointers + (size_t)slot * sizes->width, pointer, sizes->width * sizeof(float));
}

pumice_status pm_sam2_take_awaited(pm_sam2_object *object, pm_sam2_runner *runner, pumice_error *err) {
    pm_storage slot = pm_sam2_recent_slot(object, &runner->network->sizes, object->awaited_slot);
    PM_TRY(pm_sam2_copy(runner, slot, object->awaited, err));
    object->awaited = (pm_storage){0};
    return PUMICE_OK;
}
