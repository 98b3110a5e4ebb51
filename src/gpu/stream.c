/* Gathers a stream's commands into batches, with barriers where they are needed, and submits them. */
#include "gpu/stream.h"

#include "base/system.h"
#include "gpu/state.h"

/* Multiply-adds that even a slow device of its kind does in about 200 ms, a tenth of the usual watchdog. */
static uint64_t default_batch_work(const pumice_device_info *info) {
    if (info->kind == PUMICE_DEVICE_DISCRETE)
        return info->features & PUMICE_FEATURE_MATRIX ? 1000000000000 : 200000000000;
    return 20000000000;
}

static void apply_options(pumice_stream *stream, pumice_stream_desc options) {
    if (!options.batch_commands)
        options.batch_commands = 1024;
    if (options.batch_seconds == 0)
        options.batch_seconds = 0.002;
    if (!options.batch_work)
        options.batch_work = default_batch_work(&stream->device->adapter.info);
    stream->options = options;
}

pumice_status pumice_stream_create(pumice_device *device, pumice_stream **stream, pumice_error *err) {
    *stream = NULL;
    PM_TRY(pm_device_require_vulkan(device, "streams", err));
    pumice_stream *created = PM_NEW(pumice_stream, 1);
    if (!created)
        return pm_fail_memory(err);
    created->device = device;
    apply_options(created, (pumice_stream_desc){0});
    *stream = created;
    return PUMICE_OK;
}

void pumice_stream_destroy(pumice_stream *stream) {
    if (!stream)
        return;
    if (stream->recording) {
        pumice_recording *unfinished = NULL;
        (void)pumice_stream_end_recording(stream, &unfinished, NULL);
        pumice_recording_destroy(unfinished);
    }
    (void)pumice_stream_wait(stream, NULL);
    pumice_kernel_destroy(stream->group_check);
    pm_free(stream);
}

pumice_status pumice_stream_configure(pumice_stream *stream, const pumice_stream_desc *desc, pumice_error *err) {
    pumice_stream_desc options;
    PM_TRY(PM_DESC_READ(pumice_stream_desc, &options, desc, err));
    if (!(options.batch_seconds >= 0))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "batch_seconds must be a number that is not negative");
    PM_TRY(pumice_stream_flush(stream, err));
    apply_options(stream, options);
    return PUMICE_OK;
}

pumice_stream_counts pumice_stream_get_counts(const pumice_stream *stream) {
    return stream->counts;
}

pumice_status pm_stream_require_live(const pumice_stream *stream, const char *action, pumice_error *err) {
    return stream->recording ? pm_fail(err, PUMICE_ERR_ARGUMENT, "cannot %s while the stream is recording", action)
                             : PUMICE_OK;
}

pumice_status pm_stream_submit(pumice_stream *stream, const pm_submission *submission, pumice_error *err) {
    pumice_device *device = stream->device;
    pm_batch *batch = submission->batch;
    bool host_timed = batch && batch->use.timing != PM_TIME_NOTHING && !device->adapter.timestamp_bits;
    uint64_t *ticket = &stream->tickets[stream->counts.submits++ % PM_SUBMITS_IN_FLIGHT];

    /* A failure of these is the queue's, so the submit reports it, and still disposes of the batch. */
    if (stream != device->setup)
        (void)pm_device_flush_setup(device, NULL);
    (void)(host_timed ? pm_queue_drain(device, NULL) : pm_queue_wait(device, *ticket, NULL));

    stream->counts.barriers += submission->barrier_first;
    if (batch) {
        stream->counts.commands += batch->use.commands;
        stream->counts.barriers += batch->use.barriers;
        batch->use.seconds = stream->options.timed ? &stream->seconds : NULL;
        batch->use.submitted = host_timed ? pm_seconds() : 0;
    }
    PM_TRY(pm_queue_submit(device, submission, ticket, err));
    stream->last_ticket = *ticket;
    return host_timed ? pm_queue_wait(device, *ticket, err) : PUMICE_OK;
}

pumice_status pm_stream_close_batch(pumice_stream *stream, pumice_error *err) {
    pumice_device *device = stream->device;
    pm_batch *batch = stream->open;
    if (!batch)
        return PUMICE_OK;
    stream->open = NULL;
    /* Other streams know nothing of the setup stream's accesses, so it orders them all itself. */
    if (stream == device->setup) {
        pm_record_barrier(&device->vk, batch->commands, PM_VIA_TRANSFER, PM_VIA_ANY);
        pm_hazards_clear(&stream->pending);
    }
    pumice_error cause;
    if (pm_batch_end(device, batch, &cause) != PUMICE_OK) {
        pm_batch_destroy(device, batch);
        return pm_queue_fail(device, &cause, err);
    }
    pumice_recording *recording = stream->recording;
    if (!recording)
        return pm_stream_submit(stream, &(pm_submission){.batch = batch}, err);
    *(recording->first ? &recording->last->next : &recording->first) = batch;
    recording->last = batch;
    return PUMICE_OK;
}

static pumice_status open_batch_for(pumice_stream *stream, uint64_t work, pumice_error *err) {
    pumice_device *device = stream->device;
    pm_timing timing = atomic_load_explicit(&device->profile.on, memory_order_relaxed) ? PM_TIME_COMMANDS
                       : stream->options.timed                                         ? PM_TIME_BATCH
                                                                                       : PM_TIME_NOTHING;
    pm_batch *batch = stream->open;
    if (batch) {
        uint64_t budget = stream->options.batch_work;
        if (batch->use.timing == timing && work <= budget - PM_MIN(batch->use.work, budget))
            return PUMICE_OK;
        PM_TRY(pm_stream_close_batch(stream, err));
    }
    PM_TRY(pm_queue_take_batch(device, &batch, err));
    pumice_status status = pm_batch_begin(device, batch, stream->recording != NULL, timing, err);
    if (status == PUMICE_OK)
        stream->open = batch;
    else
        pm_batch_destroy(device, batch);
    return status;
}

static pm_interval interval_of(pumice_range range) {
    uint64_t start = pm_range_start(range);
    return (pm_interval){(uint64_t)range.buffer->slice.buffer, start, start + range.size};
}

static bool needs_barrier(const pm_hazards *pending, const pm_command *command) {
    bool needed = pending->unordered & command->paths;
    for (uint32_t i = 0; i < command->access_count && !needed; i++)
        needed = pm_hazards_conflict(pending, interval_of(command->accesses[i].range), command->accesses[i].written);
    return needed;
}

static void note_accesses(pm_hazards *hazards, const pm_command *command) {
    hazards->paths |= command->paths;
    for (uint32_t i = 0; i < command->access_count; i++)
        pm_hazards_add(hazards, interval_of(command->accesses[i].range), command->accesses[i].written);
}

pumice_status pm_stream_begin_command(pumice_stream *stream, const pm_command *command, pumice_error *err) {
    PM_TRY(open_batch_for(stream, command->work, err));
    pm_batch *batch = stream->open;
    if (!pm_batch_reserve(batch, command->access_count + 1))
        return pm_fail_memory(err);
    if (command->kernel)
        pm_batch_hold(batch, command->kernel);
    for (uint32_t i = 0; i < command->access_count; i++) {
        const pm_access *access = &command->accesses[i];
        pm_batch_hold(batch, &access->range.buffer->resource);
        if (access->written)
            atomic_fetch_add_explicit(&access->range.buffer->writes, 1, memory_order_relaxed);
        if (stream->recording)
            atomic_store_explicit(&access->range.buffer->is_pinned, true, memory_order_relaxed);
        batch->use.writes_for_host |= access->written && access->range.buffer->memory != PUMICE_MEMORY_DEVICE;
    }

    pm_hazards *pending = stream->recording ? &stream->pending_in_recording : &stream->pending;
    if (needs_barrier(pending, command)) {
        /* Each path that a barrier covers can cost a cache flush, so it covers only those in use around it. */
        uint32_t covered = pending->paths | command->paths;
        pm_record_barrier(&stream->device->vk, batch->commands, pending->paths, covered);
        batch->use.barriers++;
        pm_hazards_clear(pending);
        pending->unordered = PM_VIA_ANY & ~covered;
    }
    note_accesses(pending, command);
    if (stream->recording)
        note_accesses(&stream->recording->accesses, command);
    return PUMICE_OK;
}

/* An idle device should start soon, and each submit stalls a busy one, so batches double from one wait to the next. */
static uint64_t commands_in_batch(const pumice_stream *stream) {
    enum { FIRST_BATCH = 32 };
    return PM_MIN(stream->options.batch_commands, FIRST_BATCH + stream->counts.commands - stream->commands_awaited);
}

pumice_status pm_stream_end_command(pumice_stream *stream, const pm_command *command, pumice_error *err) {
    pm_batch *batch = stream->open;
    pm_batch_add_command(stream->device, batch, &command->label, command->work);
    bool due = pm_batch_is_full(stream->device, batch) || batch->use.work >= stream->options.batch_work;
    if (!due && !stream->recording)
        due = batch->use.commands >= commands_in_batch(stream) || batch->use.delivery.size ||
              batch->use.pinned_bytes >= PM_STAGING_BYTES ||
              pm_seconds() - batch->use.began >= stream->options.batch_seconds;
    return due ? pm_stream_close_batch(stream, err) : PUMICE_OK;
}

pumice_status pumice_stream_flush(pumice_stream *stream, pumice_error *err) {
    PM_TRY(pm_stream_require_live(stream, "flush or wait", err));
    return pm_stream_close_batch(stream, err);
}

pumice_status pumice_stream_wait(pumice_stream *stream, pumice_error *err) {
    PM_TRY(pumice_stream_flush(stream, err));
    PM_TRY(pm_queue_wait(stream->device, stream->last_ticket, err));
    stream->commands_awaited = stream->counts.commands;
    pm_hazards_clear(&stream->pending);
    return PUMICE_OK;
}

pumice_status pumice_stream_wait_timed(pumice_stream *stream, double *seconds, pumice_error *err) {
    if (!stream->options.timed)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a timed wait needs a stream that was configured as timed");
    PM_TRY(pumice_stream_wait(stream, err));
    *seconds = stream->seconds;
    stream->seconds = 0;
    return PUMICE_OK;
}

pumice_status pumice_stream_signal(pumice_stream *stream, pumice_event *event, pumice_error *err) {
    *event = (pumice_event){0};
    PM_TRY(pumice_stream_flush(stream, err));
    *event = (pumice_event){stream->device, stream->last_ticket};
    return PUMICE_OK;
}

pumice_status pumice_stream_wait_event(pumice_stream *stream, pumice_event event, pumice_error *err) {
    PM_TRY(pm_stream_require_live(stream, "wait for an event", err));
    if (!event.device)
        return PUMICE_OK;
    if (event.device != stream->device)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a stream cannot wait for an event of another device");
    /* The event's work is already in the queue that all streams share, so a barrier is all it takes. */
    stream->last_ticket = PM_MAX(stream->last_ticket, event.ticket);
    if (event.ticket > atomic_load(&stream->device->queue.retired)) {
        stream->pending.everything = true;
        stream->pending.paths = PM_VIA_ANY;
    }
    return PUMICE_OK;
}
