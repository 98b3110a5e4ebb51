/* What a tracker knows of one object: all of its prompts on the host, and on the device the memories in use. */
#pragma once

#include "sam2/keep.h"

/* A bank holds the prompts that are nearest to its frame, so that a frame's cost is bounded. */
enum { PM_SAM2_BANK_PROMPTS = 4, PM_SAM2_MOST_RECENT = 32 };

/* The answer to a prompt. */
typedef struct pm_sam2_keyframe {
    int64_t number;
    uint64_t serial; /* from 1; no other keyframe of the object ever has it */
    bool corrects;   /* it was answered in the light of other frames */
    pumice_mask mask;
    float *pointer, *logits, *memory; /* one allocation, in this order */
} pm_sam2_keyframe;

/* The numbers of the tracked frames whose values lie in `count` slots. */
typedef struct pm_sam2_recent {
    int64_t numbers[PM_SAM2_MOST_RECENT];
    uint32_t count;
} pm_sam2_recent;

/* What a tracked frame's memory can be made of again, where the CPU stands by. */
typedef struct pm_sam2_origin {
    pm_sam2_kept_frame *source;
    const float *logits;
    bool hidden;
} pm_sam2_origin;

typedef struct pm_sam2_object {
    uint32_t name;
    PM_LIST(pm_sam2_keyframe) keyframes;
    uint64_t serials;
    /* It was tracked in these frames and in no frame beyond them. */
    int64_t first_tracked, last_tracked;
    pumice_direction direction;
    pm_sam2_recent recent_memories, recent_pointers;
    bool is_outdated; /* the recent frames were tracked before a correction */
    float *pointers;
    pm_sam2_block memories;                      /* slots for keyframes, and then for recent frames */
    uint64_t resident[PM_SAM2_BANK_PROMPTS];     /* the serials of the keyframes in their slots */
    pm_sam2_origin origins[PM_SAM2_MOST_RECENT]; /* of the recent memories */
    float *origin_logits;
    pm_storage awaited; /* empty, or where the runner's postponed stage leaves the memory for `awaited_slot` */
    uint32_t awaited_slot;
} pm_sam2_object;

/* An object that failed to start must still be freed. */
pumice_status pm_sam2_object_start(pm_sam2_object *object, const pm_sam2_runner *runner, uint32_t name,
                                   pumice_error *err);
void pm_sam2_object_free(pm_sam2_object *object);
bool pm_sam2_was_tracked(const pm_sam2_object *object, int64_t number);
void pm_sam2_forget_recent(pm_sam2_object *object);
/* Copies what is on the host to an object that has just started. */
pumice_status pm_sam2_object_copy(pm_sam2_object *object, const pm_sam2_object *source, const pm_sam2_sizes *sizes,
                                  pumice_error *err);

uint32_t pm_sam2_memory_words(const pm_sam2_sizes *sizes);
size_t pm_sam2_keyframe_bytes(const pm_sam2_sizes *sizes);
/* Allocates the keyframe's values, which pm_free(keyframe->pointer) frees. */
pumice_status pm_sam2_keyframe_allocate(pm_sam2_keyframe *keyframe, const pm_sam2_sizes *sizes, pumice_error *err);
pm_sam2_keyframe *pm_sam2_find_keyframe(const pm_sam2_object *object, int64_t number);
/* In place of any of the same frame. The object owns the values once this succeeds. */
pumice_status pm_sam2_set_keyframe(pm_sam2_object *object, pm_sam2_keyframe keyframe, pumice_error *err);
void pm_sam2_remove_keyframe(pm_sam2_object *object, pm_sam2_keyframe *keyframe);

/* A frame, and the way that tracking goes through it. */
typedef struct pm_sam2_moment {
    int64_t number;
    pumice_direction direction;
} pm_sam2_moment;

uint64_t pm_sam2_gap(int64_t a, int64_t b);
/* Whether tracking passes that frame before it reaches the moment. */
bool pm_sam2_is_behind(pm_sam2_moment moment, int64_t number);

pm_storage pm_sam2_keyframe_slot(const pm_sam2_object *object, const pm_sam2_sizes *sizes, uint32_t slot);
pm_storage pm_sam2_recent_slot(const pm_sam2_object *object, const pm_sam2_sizes *sizes, uint32_t slot);
/* Keeps a tracked frame in place of the one that matters least to the frames ahead. Its memory is awaited. */
void pm_sam2_keep_recent(pm_sam2_object *object, const pm_sam2_sizes *sizes, pm_sam2_moment moment, pm_storage memory,
                         pm_sam2_origin origin, const float *pointer);
/* Once the postponed stage is queued. */
pumice_status pm_sam2_take_awaited(pm_sam2_object *object, pm_sam2_runner *runner, pumice_error *err);
