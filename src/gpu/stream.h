/* Streams, as the files that issue commands see them. */
#pragma once

#include "gpu/buffer.h"
#include "gpu/hazards.h"
#include "gpu/queue.h"

/* A stream runs at most this many submits ahead of the device, which bounds the memory that they hold. */
enum { PM_SUBMITS_IN_FLIGHT = 8 };
/* A batch is submitted once it stages or zeroes this much. */
enum { PM_STAGING_BYTES = 4 << 20 };

struct pumice_recording {
    pumice_device *device;
    const pumice_stream *stream;
    pm_batch *first, *last;
    uint64_t last_ticket;
    pm_hazards accesses; /* all of them, barriers or not */
};

struct pumice_stream {
    pumice_device *device;
    pumice_stream_desc options;
    pumice_stream_counts counts;
    uint64_t commands_awaited; /* their count at the last wait */
    double seconds;            /* on the device, since the last timed wait */
    uint64_t tickets[PM_SUBMITS_IN_FLIGHT], last_ticket;
    pm_batch *open;              /* takes the next command; NULL until there is one */
    pumice_recording *recording; /* under way */
    pumice_kernel *group_check;  /* for indirect dispatches, built on first use */
    pm_hazards pending, pending_in_recording;
};

typedef struct pm_access {
    pumice_range range; /* resolved, and not empty */
    bool written;
} pm_access;

typedef struct pm_command {
    uint32_t paths;
    const pm_access *accesses;
    uint32_t access_count;
    pm_resource *kernel; /* or NULL */
    uint64_t work;
    pm_command_label label;
} pm_command;

/* Readies `stream->open` for the command, with a barrier if it needs one. Record it, then end it. */
pumice_status pm_stream_begin_command(pumice_stream *stream, const pm_command *command, pumice_error *err);
pumice_status pm_stream_end_command(pumice_stream *stream, const pm_command *command, pumice_error *err);

/* Ends the open batch, if there is one, and submits it or adds it to the recording. */
pumice_status pm_stream_close_batch(pumice_stream *stream, pumice_error *err);
pumice_status pm_stream_submit(pumice_stream *stream, const pm_submission *submission, pumice_error *err);
/* Fails during a recording, with a message about `action`. */
pumice_status pm_stream_require_live(const pumice_stream *stream, const char *action, pumice_error *err);
