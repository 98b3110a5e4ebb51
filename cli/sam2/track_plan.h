/* What `track` is to do: which objects, in which frames, and where the results go. */
#pragma once

#include "prompts.h"
#include "track_writer.h"

/* Going forwards, an object has masks from `anchor` on, and going backwards up to it. */
typedef struct cli_planned_object {
    uint32_t number;
    int64_t anchor; /* the frame where it joins; its other prompts are corrections */
    bool is_shown;  /* the prompt there has more than negative clicks */
} cli_planned_object;

typedef struct cli_track_plan {
    cli_track_outputs outputs;
    bool forwards, backwards;
    int64_t lowest, highest;
    cli_prompts prompts;
    cli_planned_object objects[PUMICE_MAX_OBJECTS];
    uint32_t object_count;
    int64_t earliest_anchor, latest_anchor, last_prompted;
} cli_track_plan;

/* Checks what needs no file. Free the plan's prompts also after a failure. */
pumice_status cli_track_plan_start(cli_track_plan *plan, const cli_arguments *arguments, pumice_error *err);
/* Settles the frames, checks the prompts and the outputs against the source, and makes the folders. */
pumice_status cli_track_plan_complete(cli_track_plan *plan, const cli_arguments *arguments, cli_source *source,
                                      pumice_error *err);
/* The object's place in the plan; `object_count` if it has none. */
uint32_t cli_track_plan_find(const cli_track_plan *plan, uint32_t object);
pumice_status cli_refuse_frame(const cli_source_info *source, int64_t number, pumice_error *err);
