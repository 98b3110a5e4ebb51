/* Setting, previewing and removing a tracker's prompts. */
#include "sam2/question.h"
#include "sam2/remember.h"
#include "sam2/tracker.h"

#include <inttypes.h>
#include <string.h>

/* A painting is taken at its word, as surely as this logit says. */
static const float PAINTED_PRESENCE = 10;

typedef struct edit {
    int64_t number;
    uint32_t name;
    bool is_preview;
    pm_sam2_object *object; /* NULL if it is new */
    pm_sam2_frame frame;
    pm_sam2_question question;
    /* What answering finds. */
    bool corrects;
    const float *pointer;
    pm_sam2_edge edge;
    pm_storage outline; /* what the memory is made of */
} edit;

static pm_sam2_object *find_object(pumice_tracker *tracker, uint32_t name) {
    for (uint32_t i = 0; i < tracker->object_count; i++)
        if (tracker->objects[i].name == name)
            return &tracker->objects[i];
    return NULL;
}

static pumice_status read_edit(pumice_tracker *tracker, const pumice_frame *frame, const pumice_prompt *prompt, edit *e,
                               pumice_error *err) {
    e->object = find_object(tracker, e->name);
    PM_TRY(pm_sam2_check_video_frame(tracker, e->number, frame, &e->frame, err));
    bool is_latest = tracker->latest.count > 0 && tracker->latest_number == e->number;
    const pm_sam2_latest no_masks = {e->frame.extent};
    return pm_sam2_read_prompt(&tracker->runner, is_latest ? &tracker->latest : &no_masks, prompt, &e->question, err);
}

/* A correction is read with what the object's other frames say, and so is a prompt that only takes parts away. Any
 * other prompt stands by itself. One that replaces another is of the same sort. */
static bool is_correction(const edit *e) {
    if (!e->object)
        return false;
    const pm_sam2_keyframe *replaced = pm_sam2_find_keyframe(e->object, e->number);
    if (replaced && e->object->keyframes.count == 1)
        return false;
    return e->question.only_subtracts || (replaced ? replaced->corrects : pm_sam2_was_tracked(e->object, e->number));
}

static pumice_status decode(pumice_tracker *tracker, const edit *e, const pm_sam2_task *task, pm_sam2_verdict *verdict,
                            pumice_error *err) {
    pm_sam2_decoder decoder;
    PM_TRY(pm_sam2_prepare_decoder(&tracker->runner, task, &decoder, err));
    if (task->context == PM_SAM2_BANK)
        PM_TRY(pm_sam2_fill_bank(&tracker->parts, &tracker->runner, &decoder, 0, e->object,
                                 (pm_sam2_moment){e->number, e->object->direction}, err));
    PM_TRY(pm_sam2_run_decoder(&tracker->runner, &decoder, err));
    return pm_sam2_judge(&tracker->runner, &decoder, verdict, err);
}

/* A correction that brings no mask refines the one that tracking finds. Without it, the bank outweighs the clicks. */
static pumice_status ask(pumice_tracker *tracker, edit *e, pm_storage hint, pm_sam2_verdict *verdict,
                         pumice_error *err) {
    pm_sam2_task task = {PM_SAM2_NO_MEMORY, 1, 0, true};
    e->corrects = is_correction(e);
    if (e->corrects) {
        size_t others = e->object->keyframes.count - (pm_sam2_find_keyframe(e->object, e->number) != NULL);
        task.context = PM_SAM2_BANK;
        task.bank_keys = PM_MAX(pm_sam2_bank_keys(&tracker->runner.network->sizes, others), tracker->bank_keys);
    }
    if (e->corrects && hint.count == 0) {
        PM_TRY(decode(tracker, e, &task, verdict, err));
        if (verdict->presence > 0)
            hint = verdict->logits[0];
    }
    task.points = e->question.points;
    task.point_count = e->question.point_count;
    task.hint = hint;
    e->edge = PM_SAM2_HARD;
    e->outline = pm_sam2_logits_at(&tracker->runner, 0);
    return decode(tracker, e, &task, verdict, err);
}

/* The decoder runs only to make the pointer. */
static pumice_status take_painting(pumice_tracker *tracker, edit *e, const pm_sam2_painting *painting,
                                   pm_sam2_verdict *verdict, pumice_error *err) {
    PM_TRY(decode(tracker, e, &(pm_sam2_task){PM_SAM2_BARE, 1, 0, true, .hint = painting->summary}, verdict, err));
    *verdict = (pm_sam2_verdict){1,
                                 {painting->logits},
                                 {1},
                                 painting->is_blank ? -PAINTED_PRESENCE : PAINTED_PRESENCE,
                                 verdict->presence > 0 ? verdict->pointer : tracker->runner.network->absent_pointer};
    e->edge = PM_SAM2_PAINTED;
    e->outline = painting->full;
    return PUMICE_OK;
}

/* The answer becomes the only latest mask. */
static pumice_status answer(pumice_tracker *tracker, edit *e, pumice_error *err) {
    PM_TRY(pm_sam2_enter_frame(tracker, e->number, &e->frame, err));
    bool is_painted = e->question.painted.pixels != NULL;
    pm_sam2_painting painting = {0};
    if (is_painted)
        PM_TRY(pm_sam2_bring_painting(&tracker->runner, &e->question, &painting, err));
    pm_sam2_verdict verdict;
    if (is_painted && e->question.point_count == 0)
        PM_TRY(take_painting(tracker, e, &painting, &verdict, err));
    else
        PM_TRY(ask(tracker, e, is_painted ? painting.logits : e->question.earlier, &verdict, err));
    PM_TRY(pm_sam2_accept(tracker, 0, e->name, &verdict, &e->pointer, err));
    tracker->latest.count = 1;
    return PUMICE_OK;
}

static pumice_status fill_keyframe(pm_sam2_runner *runner, const edit *e, const pm_sam2_keyframe *keyframe,
                                   pumice_error *err) {
    memcpy(keyframe->pointer, e->pointer, runner->network->sizes.width * sizeof(float));
    pm_sam2_sighting sighting = {e->outline, keyframe->mask.hidden};
    PM_TRY(pm_sam2_remember(runner, e->edge, &sighting, err));
    PM_TRY(pm_sam2_read(runner, pm_sam2_logits_at(runner, 0), keyframe->logits, err));
    return pm_sam2_read(runner, sighting.memory, keyframe->memory, err);
}

static pumice_status join(pumice_tracker *tracker, uint32_t name, pm_sam2_keyframe keyframe, pumice_error *err) {
    pm_sam2_object *object = &tracker->objects[tracker->object_count];
    pumice_status status = pm_sam2_object_start(object, &tracker->runner, name, err);
    if (status == PUMICE_OK)
        status = pm_sam2_set_keyframe(object, keyframe, err);
    if (status == PUMICE_OK)
        tracker->object_count++;
    else
        pm_sam2_object_free(object);
    return status;
}

static pumice_status answer_and_keep(pumice_tracker *tracker, edit *e, pumice_error *err) {
    PM_TRY(answer(tracker, e, err));
    pm_sam2_keyframe keyframe = {e->number, .corrects = e->corrects, tracker->latest.masks[0]};
    PM_TRY(pm_sam2_keyframe_allocate(&keyframe, &tracker->runner.network->sizes, err));
    pumice_status status = fill_keyframe(&tracker->runner, e, &keyframe, err);
    if (status == PUMICE_OK)
        status = e->object ? pm_sam2_set_keyframe(e->object, keyframe, err) : join(tracker, e->name, keyframe, err);
    if (status != PUMICE_OK) {
        pm_free(keyframe.pointer);
        return status;
    }
    pm_sam2_supply_logits(&tracker->runner, 0, keyframe.logits);
    pm_sam2_keep_arrived(&tracker->runner);
    return PUMICE_OK;
}

static pumice_status answer_alone(pumice_tracker *tracker, edit *e, pumice_error *err) {
    PM_TRY(answer(tracker, e, err));
    return pm_sam2_keep_logits(&tracker->runner, 1, err);
}

static pumice_status check_room(const pumice_tracker *tracker, const edit *e, pumice_error *err) {
    if (!e->object && tracker->object_count == PUMICE_MAX_OBJECTS)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "object %u cannot join, as a tracker holds at most %d objects",
                       e->name, PUMICE_MAX_OBJECTS);
    return pm_sam2_check_prompt_room(tracker, !e->object || !pm_sam2_find_keyframe(e->object, e->number), err);
}

static pumice_status try_edit(pumice_tracker *tracker, edit e, const pumice_frame *frame, const pumice_prompt *prompt,
                              pumice_error *err) {
    PM_TRY(read_edit(tracker, frame, prompt, &e, err));
    if (!e.is_preview)
        PM_TRY(check_room(tracker, &e, err));
    pumice_status status = e.is_preview ? answer_alone(tracker, &e, err) : answer_and_keep(tracker, &e, err);
    return pm_sam2_end_call(&tracker->runner, status, err);
}

static pumice_status make_edit(pumice_tracker *tracker, edit e, const pumice_frame *frame, const pumice_prompt *prompt,
                               const pumice_mask **mask, pumice_error *err) {
    pm_sam2_latest latest = tracker->latest;
    int64_t latest_number = tracker->latest_number;
    pumice_error failure;
    if (try_edit(tracker, e, frame, prompt, &failure) != PUMICE_OK) {
        PM_TRY(pm_sam2_move_tracker(tracker, frame && frame->range.buffer, &failure, err));
        /* The prompt may refine one of these masks. */
        tracker->latest = latest;
        tracker->latest_number = latest_number;
        PM_TRY(try_edit(tracker, e, frame, prompt, err));
    }
    if (mask)
        *mask = &tracker->latest.masks[0];
    return PUMICE_OK;
}

pumice_status pumice_tracker_prompt(pumice_tracker *tracker, int64_t number, const pumice_frame *frame, uint32_t object,
                                    const pumice_prompt *prompt, const pumice_mask **mask, pumice_error *err) {
    return make_edit(tracker, (edit){number, object}, frame, prompt, mask, err);
}

pumice_status pumice_tracker_preview(pumice_tracker *tracker, int64_t number, const pumice_frame *frame,
                                     uint32_t object, const pumice_prompt *prompt, const pumice_mask **mask,
                                     pumice_error *err) {
    return make_edit(tracker, (edit){number, object, .is_preview = true}, frame, prompt, mask, err);
}

pumice_status pumice_tracker_remove_object(pumice_tracker *tracker, uint32_t object, pumice_error *err) {
    pm_sam2_object *leaving = find_object(tracker, object);
    if (!leaving)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the tracker has no object %u", object);
    pm_sam2_object_free(leaving);
    size_t later = (size_t)(&tracker->objects[--tracker->object_count] - leaving);
    memmove(leaving, leaving + 1, later * sizeof *leaving);
    return PUMICE_OK;
}

pumice_status pumice_tracker_remove_prompt(pumice_tracker *tracker, int64_t number, uint32_t object,
                                           pumice_error *err) {
    pm_sam2_object *owner = find_object(tracker, object);
    pm_sam2_keyframe *keyframe = owner ? pm_sam2_find_keyframe(owner, number) : NULL;
    if (!keyframe)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "object %u has no prompt on frame %" PRId64, object, number);
    if (owner->keyframes.count == 1)
        return pumice_tracker_remove_object(tracker, object, err);
    pm_sam2_remove_keyframe(owner, keyframe);
    return PUMICE_OK;
}
