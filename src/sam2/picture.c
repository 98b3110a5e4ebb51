/* One encoded picture, and the answers to its prompts. */
#include "sam2/answer.h"
#include "sam2/keep.h"
#include "sam2/question.h"

struct pumice_picture {
    pm_sam2_runner runner;
    pm_sam2_latest latest; /* its extent is 0 until a picture is encoded */
    pm_sam2_kept_frame source;
    /* The question behind the latest masks, if it has only points. The CPU can then ask it again, so that a click need
     * not wait for logits to be kept. */
    pm_sam2_question asked;
};

static pumice_status create(pumice_sam2 *model, pumice_picture **picture, pumice_error *err) {
    pumice_picture *created = PM_NEW(pumice_picture, 1);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = pm_sam2_runner_start(&created->runner, model, PM_SAM2_CANDIDATES, err);
    if (status == PUMICE_OK)
        *picture = created;
    else
        pumice_picture_destroy(created);
    return status;
}

pumice_status pumice_picture_create(pumice_sam2 *model, pumice_picture **picture, pumice_error *err) {
    *picture = NULL;
    pumice_error failure;
    if (create(model, picture, &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(pm_sam2_take_over(&model, &failure, err));
    return create(model, picture, err);
}

void pumice_picture_destroy(pumice_picture *picture) {
    if (!picture)
        return;
    pm_sam2_runner_free(&picture->runner);
    pm_free(picture->source.room);
    pm_free(picture);
}

static pumice_status encode(pumice_picture *picture, const pm_sam2_frame *frame, pumice_error *err) {
    picture->latest = (pm_sam2_latest){0};
    picture->asked.point_count = 0;
    PM_TRY(pm_sam2_encode_frame(&picture->runner, frame, err));
    PM_TRY(pm_sam2_keep_frame(&picture->runner, frame, &picture->source, err));
    PM_TRY(pm_sam2_wait(&picture->runner, err));
    picture->latest.extent = frame->extent;
    return PUMICE_OK;
}

static pumice_status answer(pumice_picture *picture, const pm_sam2_question *question, pumice_error *err) {
    pm_sam2_runner *runner = &picture->runner;
    pm_sam2_task task = {PM_SAM2_NO_MEMORY, 1, .points = question->points, question->point_count, question->earlier};
    if (question->painted.pixels) {
        pm_sam2_painting painting;
        PM_TRY(pm_sam2_bring_painting(runner, question, &painting, err));
        task.hint = painting.logits;
    }
    pm_sam2_decoder decoder;
    pm_sam2_verdict verdict;
    PM_TRY(pm_sam2_prepare_decoder(runner, &task, &decoder, err));
    PM_TRY(pm_sam2_run_decoder(runner, &decoder, err));
    PM_TRY(pm_sam2_judge(runner, &decoder, &verdict, err));
    picture->latest.count = 0;
    for (uint32_t rank = 0; rank < verdict.count; rank++) {
        PM_TRY(pm_sam2_copy(runner, pm_sam2_logits_at(runner, rank), verdict.logits[rank], err));
        picture->latest.masks[rank] = pm_sam2_describe(&verdict, rank);
    }
    if (task.hint.count > 0)
        PM_TRY(pm_sam2_keep_logits(runner, verdict.count, err));
    picture->asked = task.hint.count > 0 ? (pm_sam2_question){0} : *question;
    picture->latest.count = verdict.count;
    return PUMICE_OK;
}

static pumice_status carry_over(pumice_picture *moved, const pumice_picture *picture, pumice_error *err) {
    if (picture->latest.extent.width == 0)
        return PUMICE_OK;
    PM_TRY(encode(moved, &picture->source.frame, err));
    if (picture->asked.point_count > 0)
        return answer(moved, &picture->asked, err);
    moved->latest = picture->latest;
    return pm_sam2_restore_logits(&moved->runner, &picture->runner, err);
}

/* Moves the picture to the CPU, where the call that failed can be made again, or else passes the failure on. A call
 * that `uses_buffer` needs the GPU. */
static pumice_status move(pumice_picture *picture, bool uses_buffer, const pumice_error *failure, pumice_error *err) {
    if (uses_buffer || (picture->latest.extent.width > 0 && !picture->source.frame.lines.pixels))
        return pm_pass_on(failure, err);
    pumice_sam2 *model = picture->runner.model;
    PM_TRY(pm_sam2_take_over(&model, failure, err));
    pumice_picture *other = NULL;
    PM_TRY(create(model, &other, err));
    pumice_status status = carry_over(other, picture, err);
    if (status == PUMICE_OK) {
        /* The caller's pointers are to this struct. */
        pumice_picture moved = *other;
        *other = *picture;
        *picture = moved;
    }
    pumice_picture_destroy(other);
    return status;
}

pumice_status pumice_picture_encode(pumice_picture *picture, const pumice_frame *frame, pumice_error *err) {
    pm_sam2_frame checked;
    PM_TRY(pm_sam2_check_frame(&picture->runner, frame, &checked, err));
    pumice_error failure;
    if (pm_sam2_end_call(&picture->runner, encode(picture, &checked, &failure), &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(move(picture, frame->range.buffer, &failure, err));
    return encode(picture, &checked, err);
}

static pumice_status try_prompt(pumice_picture *picture, const pumice_prompt *prompt, pumice_error *err) {
    pm_sam2_question question;
    PM_TRY(pm_sam2_read_prompt(&picture->runner, &picture->latest, prompt, &question, err));
    return pm_sam2_end_call(&picture->runner, answer(picture, &question, err), err);
}

pumice_status pumice_picture_segment(pumice_picture *picture, const pumice_prompt *prompt, pumice_masks *masks,
                                     pumice_error *err) {
    if (picture->latest.extent.width == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "no picture has been encoded");
    pm_sam2_latest latest = picture->latest;
    pumice_error failure;
    if (try_prompt(picture, prompt, &failure) != PUMICE_OK) {
        PM_TRY(move(picture, false, &failure, err));
        picture->latest = latest; /* the prompt may refine one of these masks */
        PM_TRY(try_prompt(picture, prompt, err));
    }
    *masks = (pumice_masks){picture->latest.masks, picture->latest.count};
    return PUMICE_OK;
}

pumice_status pumice_picture_draw(pumice_picture *picture, const pumice_mask *mask, const pumice_matte *matte,
                                  pumice_error *err) {
    pumice_error failure;
    if (pm_sam2_draw(&picture->runner, &picture->latest, mask, matte, &failure) == PUMICE_OK)
        return PUMICE_OK;
    PM_TRY(move(picture, matte && matte->range.buffer, &failure, err));
    return pm_sam2_draw(&picture->runner, &picture->latest, mask, matte, err);
}
