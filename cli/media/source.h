/* The frames of a video or a folder, in either direction, read ahead on other threads. */
#pragma once

#include "codecs.h"
#include "sequence.h"

typedef struct cli_source cli_source;

typedef struct cli_source_info {
    const char *name;
    uint32_t width, height; /* of every frame */
    int64_t first;          /* the first frame's number */
    cli_clip clip;
    cli_sequence sequence; /* empty for a video */
} cli_source_info;

typedef struct cli_frame {
    int64_t number;
    int64_t time; /* in the clip's ticks */
    cli_image image;
} cli_frame;

/* Close the source also after a failure. */
pumice_status cli_source_open(const char *path, uint32_t threads, cli_source **source, pumice_error *err);
void cli_source_close(cli_source *source);
const cli_source_info *cli_source_get_info(const cli_source *source);
/* The last frame up to `number`, which is not below the first. In a video, finding it may take a pass. */
pumice_status cli_source_find(cli_source *source, int64_t number, int64_t *found, pumice_error *err);
/* Where a folder's numbers skip `number`, its next frame; else `number`. */
int64_t cli_source_first_from(const cli_source *source, int64_t number);
/* For a progress bar; 0 where there is no telling. */
uint64_t cli_source_likely_frames(const cli_source *source, int64_t lowest, int64_t highest);

/* Takes the frame over, also when it fails. `next` is that of the next visit if it has been read already, else NULL. */
typedef pumice_status (*cli_frame_visitor)(void *context, cli_frame *frame, const cli_frame *next, pumice_error *err);
/* Visits the frames from one number to another, both included, on the calling thread. If `to` is the lower, `from` must
 * exist. The frames before an unreadable one are all visited. After a failure the source can only be closed. */
pumice_status cli_source_visit(cli_source *source, int64_t from, int64_t to, cli_frame_visitor visit, void *context,
                               pumice_error *err);
/* Frees a cli_frame, or NULL. */
void cli_frame_destroy(void *frame);
