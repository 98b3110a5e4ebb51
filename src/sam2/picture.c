/* One encoded picture, and the answers to its prompts. */
#include "sam2/answer.h"
#include "sam2/frame.h"
#include "sam2/question.h"

struct pumice_picture {
    pm_sam2_runner runner;
    pm_sam2_latest latest; /* its extent is 0 until a picture is encoded */
};

pumice_status pumice_picture_create(pumice_sam2 *model, pumice_picture **picture, pumice_error *err) {
    *picture = NULL;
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

void pumice_picture_destroy(pumice_picture *picture) {
    if (picture)
        pm_sam2_runner_free(&picture->runner);
    pm_free(picture);
}

static pumice_status encode(pumice_picture *picture, const pm_sam2_frame *frame, pumice_error *err) {
    picture->latest = (pm_sam2_latest){0};
    PM_TRY(pm_sam2_encode_frame(&picture->runner, frame, err));
    PM_TRY(pm_sam2_wait(&picture->runner, err));
    picture->latest.extent = frame->extent;
    return PUMICE_OK;
}

pumice_status pumice_picture_encode(pumice_picture *picture, const pumice_frame *frame, pumice_error *err) {
    pm_sam2_frame checked;
    PM_TRY(pm_sam2_check_frame(&picture->runner, frame, &checked, err));
    return pm_sam2_end_call(&picture->runner, encode(picture, &checked, err), err);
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
    PM_TRY(pm_sam2_judge(runner, &decoder, &verdict, err));
    picture->latest.count = 0;
    for (uint32_t rank = 0; rank < verdict.count; rank++) {
        PM_TRY(pm_sam2_copy(runner, pm_sam2_logits_at(runner, rank), verdict.logits[rank], err));
        picture->latest.masks[rank] = pm_sam2_describe(&verdict, rank);
    }
    picture->latest.count = verdict.count;
    return PUMICE_OK;
}

pumice_status pumice_picture_segment(pumice_picture *picture, const pumice_prompt *prompt, pumice_masks *masks,
                                     pumice_error *err) {
    if (picture->latest.extent.width == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "no picture has been encoded");
    pm_sam2_question question;
    PM_TRY(pm_sam2_read_prompt(&picture->runner, &picture->latest, prompt, &question, err));
    PM_TRY(pm_sam2_end_call(&picture->runner, answer(picture, &question, err), err));
    *masks = (pumice_masks){picture->latest.masks, picture->latest.count};
    return PUMICE_OK;
}

pumice_status pumice_picture_draw(pumice_picture *picture, const pumice_mask *mask, const pumice_matte *matte,
                                  pumice_error *err) {
    return pm_sam2_draw(&picture->runner, &picture->latest, mask, matte, err);
}
