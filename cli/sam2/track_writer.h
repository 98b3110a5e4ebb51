/* Writes what `track` finds, on other threads. */
#pragma once

#include "media/matte.h"
#include "media/source.h"

typedef struct cli_track_writer cli_track_writer;

typedef struct cli_track_outputs {
    const char *masks;
    const char *cutouts, *overlay; /* may be NULL */
    bool soft, json;
} cli_track_outputs;

typedef struct cli_found_object {
    pumice_mask mask;
    size_t colour;   /* in the overlay */
    cli_image matte; /* with no pixels, it was written earlier and is read back for the overlay */
    cli_extent extent;
} cli_found_object;

typedef struct cli_found {
    cli_frame *frame;
    bool joins_overlay;
    cli_found_object objects[PUMICE_MAX_OBJECTS];
    uint32_t count;
    cli_image overlay;
    cli_video_frame *converted_overlay;
} cli_found;

/* Frees a cli_found and all that it holds. */
void cli_found_destroy(void *item);

/* Finish the writer also after a failure. */
pumice_status cli_track_writer_start(cli_track_outputs outputs, const cli_source_info *source, uint32_t objects,
                                     uint32_t threads, cli_track_writer **writer, pumice_error *err);
/* Takes `found` over. It may give the error of an earlier frame. */
pumice_status cli_track_writer_add(cli_track_writer *writer, cli_found *found, pumice_error *err);
/* Returns when all that was added is written. */
pumice_status cli_track_writer_wait(cli_track_writer *writer, pumice_error *err);
/* Writes all the masks that it was given, ends the JSON, and frees the writer, which may be NULL. The overlay appears
 * only if `status` is a success. Gives the first error. */
pumice_status cli_track_writer_finish(cli_track_writer *writer, pumice_status status, pumice_error *err);
