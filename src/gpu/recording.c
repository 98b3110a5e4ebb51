/* Commands that are recorded once and replayed many times. */
#include "gpu/state.h"
#include "gpu/stream.h"

pumice_status pumice_stream_begin_recording(pumice_stream *stream, pumice_error *err) {
    PM_TRY(pm_stream_require_live(stream, "begin a recording", err));
    PM_TRY(pm_stream_close_batch(stream, err));
    stream->recording = PM_NEW(pumice_recording, 1);
    if (!stream->recording)
        return pm_fail_memory(err);
    stream->recording->device = stream->device;
    stream->recording->stream = stream;
    pm_hazards_clear(&stream->pending_in_recording);
    return PUMICE_OK;
}

pumice_status pumice_stream_end_recording(pumice_stream *stream, pumice_recording **recording, pumice_error *err) {
    *recording = NULL;
    if (!stream->recording)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the stream is not recording");
    pumice_status status = pm_stream_close_batch(stream, err);
    if (status == PUMICE_OK)
        *recording = stream->recording;
    else
        pumice_recording_destroy(stream->recording);
    stream->recording = NULL;
    return status;
}

/* The next replay overwrites the timestamps, so they are read at once. */
static pumice_status report_times(pumice_stream *stream, const pm_batch *batch, pumice_error *err) {
    pumice_device *device = stream->device;
    if (batch->use.timing == PM_TIME_NOTHING || !(stream->options.timed || atomic_load(&device->profile.on)))
        return PUMICE_OK;
    PM_TRY(pm_queue_wait(device, stream->last_ticket, err));
    pumice_error cause;
    if (pm_vulkan_check(pm_batch_report_times(device, batch), PM_READING_TIMES, &cause) != PUMICE_OK)
        return pm_queue_fail(device, &cause, err);
    return PUMICE_OK;
}

pumice_status pumice_stream_replay(pumice_stream *stream, pumice_recording *recording, pumice_error *err) {
    PM_TRY(pm_stream_require_live(stream, "replay", err));
    if (!recording || recording->stream != stream)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a stream can replay only what it recorded");
    if (stream->options.timed && recording->first && recording->first->use.timing == PM_TIME_NOTHING)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a timed stream can replay only what it recorded while timed");
    PM_TRY(pm_stream_close_batch(stream, err));

    bool barrier = pm_hazards_conflict_with_any(&stream->pending, &recording->accesses);
    for (pm_batch *batch = recording->first; batch; batch = batch->next) {
        pm_submission submission = {batch, .replayed = true, .barrier_first = barrier && batch == recording->first};
        PM_TRY(pm_stream_submit(stream, &submission, err));
        recording->last_ticket = stream->last_ticket;
        PM_TRY(report_times(stream, batch, err));
    }
    if (barrier)
        pm_hazards_clear(&stream->pending);
    pm_hazards_add_all(&stream->pending, &recording->accesses);
    return PUMICE_OK;
}

void pumice_recording_destroy(pumice_recording *recording) {
    if (!recording)
        return;
    (void)pm_queue_wait(recording->device, recording->last_ticket, NULL);
    pm_batch_destroy(recording->device, recording->first);
    pm_free(recording);
}
