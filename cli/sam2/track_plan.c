/* From the command line of `track` to its plan. */
#include "track_plan.h"

#include "paths.h"
#include "system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { UNSETTLED_FRAME = -1 };

uint32_t cli_track_plan_find(const cli_track_plan *plan, uint32_t object) {
    uint32_t index = 0;
    while (index < plan->object_count && plan->objects[index].number != object)
        index++;
    return index;
}

pumice_status cli_refuse_frame(const cli_source_info *source, int64_t number, pumice_error *err) {
    return cli_fail(err, PUMICE_ERR_FORMAT, "%s has no frame %" PRId64, source->name, number);
}

pumice_status cli_track_plan_start(cli_track_plan *plan, const cli_arguments *arguments, pumice_error *err) {
    const char *direction = cli_flag(arguments, "direction") ? cli_text(arguments, "direction") : "forwards";
    *plan = (cli_track_plan){
        .outputs = {cli_text(arguments, "output"), cli_text(arguments, "cutouts"), cli_text(arguments, "overlay"),
                    cli_flag(arguments, "soft"), cli_flag(arguments, "json")},
        .forwards = strcmp(direction, "backwards") != 0,
        .backwards = strcmp(direction, "forwards") != 0,
        .lowest = (int64_t)cli_integer(arguments, "from", 0),
        .highest = (int64_t)cli_integer(arguments, "to", CLI_MAX_FRAME_NUMBER),
    };
    if (!plan->outputs.masks || !*plan->outputs.masks)
        return cli_usage_error(err, "name the masks' folder with -o");
    if (plan->lowest > plan->highest)
        return cli_usage_error(err, "--from %" PRId64 " is above --to %" PRId64 "; to go back, use --direction",
                               plan->lowest, plan->highest);
    CLI_TRY(cli_check_format(arguments, "overlay", CLI_VIDEOS, err));
    return cli_prompts_parse(arguments, UNSETTLED_FRAME, &plan->prompts, err);
}

/* A prompt with no --frame is on the first frame that is tracked. */
static pumice_status settle_frames(cli_track_plan *plan, const cli_arguments *arguments, cli_source *source,
                                   pumice_error *err) {
    const cli_source_info *info = cli_source_get_info(source);
    if (plan->backwards && !info->clip.rewinds)
        return cli_usage_error(err, "%s is a pipe, which can only be tracked forwards", info->name);
    if (plan->highest < info->first)
        return cli_refuse_frame(info, plan->highest, err);
    plan->lowest = plan->lowest > info->first ? plan->lowest : info->first;
    if (plan->prompts.items[0].frame != UNSETTLED_FRAME)
        return PUMICE_OK;
    int64_t start = cli_source_first_from(source, plan->lowest);
    if (!plan->forwards)
        CLI_TRY(cli_source_find(source, plan->highest, &start, err));
    if (start < plan->lowest || start > plan->highest)
        return cli_refuse_frame(info, plan->lowest, err);
    free(plan->prompts.items);
    return cli_prompts_parse(arguments, start, &plan->prompts, err);
}

/* Going one way, an object joins at the prompt that comes up first. Going both, at the first given that shows it. */
static bool moves_anchor(const cli_track_plan *plan, const cli_planned_object *object, const cli_prompt *prompt) {
    if (plan->forwards && plan->backwards)
        return !object->is_shown;
    return (prompt->frame < object->anchor) == plan->forwards;
}

static pumice_status add_prompt(cli_track_plan *plan, const cli_prompt *prompt, const cli_source *source,
                                pumice_error *err) {
    const cli_source_info *info = cli_source_get_info(source);
    if (info->sequence.count && cli_source_likely_frames(source, prompt->frame, prompt->frame) == 0)
        return cli_refuse_frame(info, prompt->frame, err);
    if (prompt->frame < plan->lowest || prompt->frame > plan->highest)
        return cli_usage_error(err, "--frame %" PRId64 " is not between --from and --to", prompt->frame);
    uint32_t index = cli_track_plan_find(plan, prompt->object);
    if (index == PUMICE_MAX_OBJECTS)
        return cli_usage_error(err, "there may be %d objects at most", PUMICE_MAX_OBJECTS);
    cli_planned_object *object = &plan->objects[index];
    if (index == plan->object_count || moves_anchor(plan, object, prompt))
        *object = (cli_planned_object){prompt->object, prompt->frame, cli_prompt_shows_object(prompt)};
    plan->object_count += index == plan->object_count;
    plan->last_prompted = prompt->frame > plan->last_prompted ? prompt->frame : plan->last_prompted;
    return PUMICE_OK;
}

static const char *input_in_folder(const cli_track_plan *plan, const char *source_path, const cli_sequence *sequence,
                                   const char *folder) {
    for (const cli_prompt *prompt = plan->prompts.items; prompt < plan->prompts.items + plan->prompts.count; prompt++)
        if (prompt->mask_path && cli_is_in_folder(prompt->mask_path, folder))
            return prompt->mask_path;
    for (size_t i = 0; i < sequence->count; i++)
        if (cli_is_in_folder(sequence->files[i].path, folder))
            return sequence->files[i].path;
    return sequence->count == 0 && cli_is_in_folder(source_path, folder) ? source_path : NULL;
}

static pumice_status make_folders(const cli_track_plan *plan, const char *root, const char *source_path,
                                  const cli_sequence *sequence, pumice_error *err) {
    CLI_TRY(cli_make_folder(root, err));
    for (uint32_t i = 0; i < plan->object_count; i++) {
        cli_path folder;
        CLI_TRY(cli_path_format(&folder, err, "%s/%u", root, plan->objects[i].number));
        const char *input =
            cli_is_folder(folder.text) ? input_in_folder(plan, source_path, sequence, folder.text) : NULL;
        if (input)
            return cli_usage_error(err, "%s holds the input %s, which could be overwritten; write to another folder",
                                   folder.text, input);
        CLI_TRY(cli_make_folder(folder.text, err));
    }
    return PUMICE_OK;
}

static pumice_status prepare_outputs(const cli_track_plan *plan, const char *source_path, const cli_sequence *sequence,
                                     pumice_error *err) {
    const cli_track_outputs *outputs = &plan->outputs;
    CLI_TRY(make_folders(plan, outputs->masks, source_path, sequence, err));
    if (outputs->cutouts && cli_is_same_file(outputs->cutouts, outputs->masks))
        return cli_usage_error(err, "--output and --cutouts both name %s", outputs->masks);
    if (outputs->cutouts)
        CLI_TRY(make_folders(plan, outputs->cutouts, source_path, sequence, err));
    return outputs->overlay ? cli_check_output(outputs->overlay, source_path, &plan->prompts, err) : PUMICE_OK;
}

pumice_status cli_track_plan_complete(cli_track_plan *plan, const cli_arguments *arguments, cli_source *source,
                                      pumice_error *err) {
    const cli_source_info *info = cli_source_get_info(source);
    CLI_TRY(settle_frames(plan, arguments, source, err));
    for (size_t i = 0; i < plan->prompts.count; i++)
        CLI_TRY(add_prompt(plan, &plan->prompts.items[i], source, err));
    plan->earliest_anchor = CLI_MAX_FRAME_NUMBER;
    for (const cli_planned_object *object = plan->objects; object < plan->objects + plan->object_count; object++) {
        if (!object->is_shown)
            return cli_usage_error(err,
                                   "object %u would start on frame %" PRId64
                                   ", which has only clicks off it; show it there, or use another --direction",
                                   object->number, object->anchor);
        plan->earliest_anchor = object->anchor < plan->earliest_anchor ? object->anchor : plan->earliest_anchor;
        plan->latest_anchor = object->anchor > plan->latest_anchor ? object->anchor : plan->latest_anchor;
    }
    CLI_TRY(cli_prompts_check(&plan->prompts, info->width, info->height, err));
    int64_t found = plan->latest_anchor;
    if (!plan->forwards)
        CLI_TRY(cli_source_find(source, plan->latest_anchor, &found, err));
    if (found < plan->latest_anchor)
        return cli_refuse_frame(info, plan->latest_anchor, err);
    return prepare_outputs(plan, arguments->operands[1], &info->sequence, err);
}
