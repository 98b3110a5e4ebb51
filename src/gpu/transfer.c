/* Copies, fills, and the writes and reads that pass through staging memory. */
#include "gpu/state.h"
#include "gpu/stream.h"

#include <inttypes.h>
#include <string.h>

/* Moving a byte takes about as long as this many multiply-adds. */
enum { WORK_PER_BYTE = 16 };

static pm_command transfer_command(const char *name, const pm_access *accesses, uint32_t count) {
    return (pm_command){.paths = PM_VIA_TRANSFER,
                        .accesses = accesses,
                        .access_count = count,
                        .work = accesses[0].range.size * WORK_PER_BYTE,
                        .label = {name, strlen(name)}};
}

/* Both ranges have one size. If `host` is set, it receives the bytes from `to` when the copy is done. */
static pumice_status copy(pumice_stream *stream, pumice_range to, pumice_range from, bool staged, void *host,
                          pumice_error *err) {
    pm_access accesses[] = {{to, true}, {from, false}};
    pm_command command = transfer_command("(copy)", accesses, 2);
    PM_TRY(pm_stream_begin_command(stream, &command, err));
    pm_batch *batch = stream->open;
    VkBufferCopy region = {pm_range_start(from), pm_range_start(to), from.size};
    stream->device->vk.CmdCopyBuffer(batch->commands, from.buffer->slice.buffer, to.buffer->slice.buffer, 1, &region);
    batch->use.pinned_bytes += staged ? from.size : 0;
    if (host)
        batch->use.delivery = (struct pm_delivery){host, to.buffer->slice.mapped, to.size};
    return pm_stream_end_command(stream, &command, err);
}

pumice_status pumice_stream_copy(pumice_stream *stream, pumice_range to, pumice_range from, pumice_error *err) {
    PM_TRY(pm_range_resolve(stream->device, &to, "the copy's target", err));
    PM_TRY(pm_range_resolve(stream->device, &from, "the copy's source", err));
    if (to.size < from.size)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "cannot copy %" PRIu64 " bytes into %" PRIu64, from.size, to.size);
    to.size = from.size;
    uint64_t target = pm_range_start(to), source = pm_range_start(from);
    if (to.buffer->slice.buffer == from.buffer->slice.buffer && target < source + from.size &&
        source < target + to.size)
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "a copy of %" PRIu64 " bytes from offset %" PRIu64 " to offset %" PRIu64 " overlaps itself",
                       from.size, from.offset, to.offset);
    return from.size ? copy(stream, to, from, false, NULL, err) : PUMICE_OK;
}

pumice_status pumice_stream_fill(pumice_stream *stream, pumice_range to, uint32_t word, pumice_error *err) {
    PM_TRY(pm_range_resolve(stream->device, &to, "the fill's target", err));
    /* Buffers from our pools end in padding. */
    if (to.buffer->slice.block && to.offset + to.size == to.buffer->slice.size)
        to.size = PM_ROUND_UP(to.size, 4);
    if (pm_range_start(to) % 4 || to.size % 4)
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "cannot fill %" PRIu64 " bytes at offset %" PRIu64 ": both must be multiples of 4", to.size,
                       to.offset);
    if (to.size == 0)
        return PUMICE_OK;
    pm_access access = {to, true};
    pm_command command = transfer_command("(fill)", &access, 1);
    PM_TRY(pm_stream_begin_command(stream, &command, err));
    pm_batch *batch = stream->open;
    stream->device->vk.CmdFillBuffer(batch->commands, to.buffer->slice.buffer, pm_range_start(to), to.size, word);
    batch->use.pinned_bytes += stream == stream->device->setup ? to.size : 0;
    return pm_stream_end_command(stream, &command, err);
}

static pumice_range piece_of(pumice_range range, uint64_t done) {
    return (pumice_range){range.buffer, range.offset + done, PM_MIN(range.size - done, PM_STAGING_BYTES)};
}

static pumice_status check_host_transfer(pumice_stream *stream, pumice_range *range, const void *data, const char *role,
                                         pumice_error *err) {
    PM_TRY(pm_stream_require_live(stream, "write or read", err));
    PM_TRY(pm_range_resolve(stream->device, range, role, err));
    if (range->size && !data)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s has %" PRIu64 " bytes, but the data is NULL", role, range->size);
    return PUMICE_OK;
}

pumice_status pumice_stream_write(pumice_stream *stream, pumice_range to, const void *data, pumice_error *err) {
    PM_TRY(check_host_transfer(stream, &to, data, "the write's target", err));
    for (uint64_t done = 0; done < to.size; done += PM_STAGING_BYTES) {
        pumice_range piece = piece_of(to, done), staging = {.size = piece.size};
        PM_TRY(pm_buffer_allocate(stream->device, PUMICE_MEMORY_UPLOAD, piece.size, &staging.buffer, err));
        memcpy(staging.buffer->slice.mapped, (const uint8_t *)data + done, piece.size);
        pumice_status status = copy(stream, piece, staging, true, NULL, err);
        pumice_buffer_destroy(staging.buffer);
        PM_TRY(status);
    }
    return PUMICE_OK;
}

static pumice_status start_read(pumice_stream *stream, pumice_range from, uint8_t *data, pumice_error *err) {
    for (uint64_t done = 0; done < from.size; done += PM_STAGING_BYTES) {
        pumice_range piece = piece_of(from, done), staging = {.size = piece.size};
        PM_TRY(pm_buffer_allocate(stream->device, PUMICE_MEMORY_READBACK, piece.size, &staging.buffer, err));
        pumice_status status = copy(stream, staging, piece, true, data + done, err);
        pumice_buffer_destroy(staging.buffer);
        PM_TRY(status);
    }
    return PUMICE_OK;
}

pumice_status pumice_stream_read_async(pumice_stream *stream, pumice_range from, void *data, pumice_event *event,
                                       pumice_error *err) {
    *event = (pumice_event){0};
    PM_TRY(check_host_transfer(stream, &from, data, "the read's source", err));
    pumice_status status = start_read(stream, from, data, err);
    if (status == PUMICE_OK)
        return pumice_stream_signal(stream, event, err);
    /* Earlier pieces must not arrive after the caller has given up `data`. */
    (void)pumice_stream_wait(stream, NULL);
    return status;
}

pumice_status pumice_stream_read(pumice_stream *stream, pumice_range from, void *data, pumice_error *err) {
    PM_TRY(check_host_transfer(stream, &from, data, "the read's source", err));
    if (from.size && from.buffer->slice.mapped) {
        PM_TRY(pumice_stream_wait(stream, err));
        memcpy(data, from.buffer->slice.mapped + from.offset, from.size);
        return PUMICE_OK;
    }
    pumice_event event;
    PM_TRY(pumice_stream_read_async(stream, from, data, &event, err));
    return pumice_stream_wait(stream, err);
}
