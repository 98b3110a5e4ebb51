/* The `track` command. It makes a pass over the frames for each direction, and gives each prompt to the tracker when
 * it comes to its frame. An overlay needs the frames in order, so after going backwards it takes a last
 * pass. */
#include "commands.h"
#include "sam2_model.h"
#include "track_plan.h"

#include <stdlib.h>

static const cli_option OPTIONS[] = {
    {"object", 0, CLI_INTEGER, "N", "the prompts after it are about this object (default: 1)", 0, UINT32_MAX},
    {"frame", 0, CLI_INTEGER, "N", "the prompts after it are on this frame (default: the first one tracked)", 0,
     CLI_MAX_FRAME_NUMBER},
    {"from", 0, CLI_INTEGER, "N", "leave out the frames before this one", 0, CLI_MAX_FRAME_NUMBER},
    {"to", 0, CLI_INTEGER, "N", "leave out the frames after this one", 0, CLI_MAX_FRAME_NUMBER},
    {"direction", 0, CLI_CHOICE, "forwards|backwards|both", "which way to go from the prompts (default: forwards)"},
    {"output", 'o', CLI_TEXT, "DIR", "write masks as DIR/<object>/<frame>.png"},
    {"cutouts", 0, CLI_TEXT, "DIR", "write the objects on a transparent ground, named in the same way"},
    {"overlay", 0, CLI_TEXT, "F.mp4", "write a video with the objects tinted; also .mov and .mkv"},
    {"json", 0, CLI_FLAG, NULL, "print each mask's scores and box as JSON"},
    {0},
};

typedef enum pass_kind { PASS_FORWARDS, PASS_BACKWARDS, PASS_OVERLAY } pass_kind;

typedef struct job {
    cli_track_plan plan;
    cli_sam2 sam2;
    cli_source *source;
    cli_track_writer *writer;
    /* The pass under way. */
    pass_kind pass;
    uint64_t frames_done, likely_frames;
    int64_t latest_frame;
    const cli_frame *next; /* after that one, or NULL */
} job;

static int64_t anchor_of(const cli_track_plan *plan, uint32_t object) {
    return plan->objects[cli_track_plan_find(plan, object)].anchor;
}

/* Each of an object's frames belongs to one pass, which takes its prompt and writes its mask. */
static bool is_in_this_pass(const job *track, uint32_t object, int64_t number) {
    bool goes_forwards = track->plan.forwards && number >= anchor_of(&track->plan, object);
    return goes_forwards == (track->pass == PASS_FORWARDS);
}

static bool is_due(const job *track, const cli_prompt *prompt, int64_t number) {
    return prompt->frame == number && is_in_this_pass(track, prompt->object, number);
}

/* NULL if the tracker has the frame's encoding already. */
static const pumice_frame *unless_encoded(const job *track, int64_t number, const pumice_frame *pixels) {
    return pumice_tracker_has_frame(track->sam2.tracker, number) ? NULL : pixels;
}

static pumice_status give_prompt(job *track, const cli_prompt *prompt, const pumice_frame *frame, pumice_error *err) {
    pumice_prompt loaded;
    cli_image painted;
    pumice_status status = cli_prompt_load(prompt, frame->width, frame->height, &loaded, &painted, err);
    if (status == PUMICE_OK)
        status = pumice_tracker_prompt(track->sam2.tracker, prompt->frame, unless_encoded(track, prompt->frame, frame),
                                       prompt->object, &loaded, NULL, err);
    free(painted.pixels);
    return status;
}

/* A further prompt for an object corrects what tracking finds, so its frame is tracked first. */
static pumice_status find_masks(job *track, const cli_frame *frame, pumice_masks *masks, pumice_error *err) {
    const cli_track_plan *plan = &track->plan;
    pumice_frame pixels = cli_image_as_frame(&frame->image);
    /* A folder's files may differ in their channels and samples. */
    if (track->next && cli_image_bytes(&track->next->image) == cli_image_bytes(&frame->image)) {
        pixels.next_pixels = track->next->image.pixels;
        pixels.next_number = track->next->number;
    }
    pumice_direction direction = track->pass == PASS_FORWARDS ? PUMICE_FORWARDS : PUMICE_BACKWARDS;
    const cli_prompt *prompts = plan->prompts.items;
    size_t count = plan->prompts.count;
    bool corrects = false;
    for (size_t i = 0; i < count; i++)
        corrects |= is_due(track, &prompts[i], frame->number) && anchor_of(plan, prompts[i].object) != frame->number;
    if (corrects)
        CLI_TRY(pumice_tracker_track(track->sam2.tracker, frame->number, &pixels, direction, masks, err));
    for (size_t i = 0; i < count; i++)
        if (is_due(track, &prompts[i], frame->number))
            CLI_TRY(give_prompt(track, &prompts[i], &pixels, err));
    return pumice_tracker_track(track->sam2.tracker, frame->number, unless_encoded(track, frame->number, &pixels),
                                direction, masks, err);
}

static pumice_status draw_mattes(job *track, cli_found *found, pumice_error *err) {
    const cli_frame *frame = found->frame;
    pumice_masks masks;
    CLI_TRY(find_masks(track, frame, &masks, err));
    for (const pumice_mask *mask = masks.items; mask < masks.items + masks.count; mask++) {
        if (!is_in_this_pass(track, mask->object, frame->number))
            continue;
        uint32_t index = cli_track_plan_find(&track->plan, mask->object);
        cli_found_object *object = &found->objects[found->count++];
        *object = (cli_found_object){*mask, index, {frame->image.width, frame->image.height, CLI_GREY, 1}};
        CLI_TRY(cli_image_allocate(&object->matte, err));
        CLI_TRY(pumice_tracker_draw(track->sam2.tracker, mask, &(pumice_matte){PUMICE_MATTE_U8, object->matte.pixels},
                                    err));
    }
    return PUMICE_OK;
}

static void list_written_masks(const cli_track_plan *plan, cli_found *found) {
    for (uint32_t i = 0; i < plan->object_count; i++)
        if (plan->forwards || found->frame->number <= plan->objects[i].anchor)
            found->objects[found->count++] = (cli_found_object){{plan->objects[i].number}, i};
}

static pumice_status report_progress(const job *track, bool is_over, pumice_error *err) {
    static const char *const ACTIVITIES[] = {"tracking", "tracking backwards", "drawing the overlay"};
    uint64_t total = track->frames_done < track->likely_frames ? track->likely_frames : 0;
    return cli_report(ACTIVITIES[track->pass], track->frames_done, is_over ? track->frames_done : total, err);
}

static pumice_status visit_frame(void *context, cli_frame *frame, const cli_frame *next, pumice_error *err) {
    job *track = context;
    cli_found *found = calloc(1, sizeof *found);
    if (!found) {
        cli_frame_destroy(frame);
        return cli_memory_error(err);
    }
    found->frame = frame;
    found->joins_overlay = track->pass == PASS_OVERLAY || (track->plan.outputs.overlay && !track->plan.backwards);
    track->latest_frame = frame->number;
    track->next = next;
    track->frames_done++;
    if (track->pass == PASS_OVERLAY) {
        list_written_masks(&track->plan, found);
    } else if (draw_mattes(track, found, err) != PUMICE_OK) {
        cli_found_destroy(found);
        return err->status;
    }
    CLI_TRY(cli_track_writer_add(track->writer, found, err));
    return report_progress(track, false, err);
}

static pumice_status run_pass(job *track, pass_kind pass, int64_t lowest, int64_t highest, pumice_error *err) {
    track->pass = pass;
    track->frames_done = 0;
    track->likely_frames = cli_source_likely_frames(track->source, lowest, highest);
    track->latest_frame = -1;
    bool backwards = pass == PASS_BACKWARDS;
    CLI_TRY(cli_source_visit(track->source, backwards ? highest : lowest, backwards ? lowest : highest, visit_frame,
                             track, err));
    CLI_TRY(report_progress(track, true, err));
    return cli_track_writer_wait(track->writer, err);
}

static pumice_status run_passes(job *track, pumice_error *err) {
    const cli_track_plan *plan = &track->plan;
    if (plan->forwards) {
        CLI_TRY(run_pass(track, PASS_FORWARDS, plan->earliest_anchor, plan->highest, err));
        if (track->latest_frame < plan->last_prompted)
            return cli_refuse_frame(cli_source_get_info(track->source), plan->last_prompted, err);
    }
    if (!plan->backwards)
        return PUMICE_OK;
    CLI_TRY(run_pass(track, PASS_BACKWARDS, plan->lowest, plan->latest_anchor, err));
    int64_t highest = plan->forwards ? plan->highest : plan->latest_anchor;
    return plan->outputs.overlay ? run_pass(track, PASS_OVERLAY, plan->lowest, highest, err) : PUMICE_OK;
}

static pumice_status follow_objects(job *track, const cli_arguments *arguments, pumice_error *err) {
    cli_sam2 *sam2 = &track->sam2;
    CLI_TRY(cli_track_plan_start(&track->plan, arguments, err));
    CLI_TRY(cli_sam2_start(sam2, arguments, err));
    uint32_t threads = pumice_device_get_info(sam2->common.device)->threads;
    CLI_TRY(cli_source_open(arguments->operands[1], threads, &track->source, err));
    CLI_TRY(cli_track_plan_complete(&track->plan, arguments, track->source, err));
    CLI_TRY(cli_sam2_load_weights(sam2, err));
    /* No frame is wanted twice, unless at once. */
    CLI_TRY(
        pumice_tracker_create(sam2->model, PUMICE_DESC(pumice_tracker_desc, .cache_bytes = 1), &sam2->tracker, err));
    CLI_TRY(cli_track_writer_start(track->plan.outputs, cli_source_get_info(track->source), track->plan.object_count,
                                   threads, &track->writer, err));
    return run_passes(track, err);
}

static pumice_status run_track(const cli_arguments *arguments, pumice_error *err) {
    job track = {0};
    pumice_status status = follow_objects(&track, arguments, err);
    status = cli_track_writer_finish(track.writer, status, err);
    cli_source_close(track.source);
    cli_sam2_close(&track.sam2);
    free(track.plan.prompts.items);
    return status;
}

const cli_command CLI_TRACK = {
    .name = "track",
    .usage = "MODEL VIDEO_OR_FOLDER [--object N] [--frame N] PROMPTS... -o DIR [OPTIONS]",
    .summary =
        "Follow objects through a video or a folder of numbered frames with SAM 2.1.\nA video's frames count from "
        "0, and - reads one from standard input.",
    .least_operands = 2,
    .most_operands = 2,
    .options = {CLI_MASK_OPTIONS, OPTIONS, CLI_SAM2_OPTIONS, CLI_DEVICE_OPTIONS, CLI_PROFILE_OPTIONS},
    .run = run_track,
    .examples = {"facebook/sam2.1-hiera-tiny clip.mp4 --point 860,520 -o masks --overlay look.mp4",
                 "facebook/sam2.1-hiera-tiny frames --point 200,140 --object 2 --frame 30 --box 10,20,90,160 -o masks"},
};
