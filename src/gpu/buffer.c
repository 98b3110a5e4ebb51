/* Creates buffers and gives them their first contents. */
#include "gpu/buffer.h"

#include "gpu/device.h"
#include "gpu/state.h"

#include <inttypes.h>
#include <string.h>

static void destroy_buffer(pm_resource *resource) {
    pumice_buffer *buffer = (pumice_buffer *)resource;
    if (buffer->slice.block)
        pm_heaps_give_back(buffer->device, &buffer->slice);
    pm_free(buffer);
}

pumice_buffer *pm_buffer_new(pumice_device *device, pumice_memory memory) {
    pumice_buffer *buffer = PM_NEW(pumice_buffer, 1);
    if (!buffer)
        return NULL;
    atomic_init(&buffer->resource.references, 1);
    buffer->resource.destroy = destroy_buffer;
    buffer->device = device;
    buffer->memory = memory;
    return buffer;
}

pumice_status pm_buffer_allocate(pumice_device *device, pumice_memory memory, uint64_t size, pumice_buffer **buffer,
                                 pumice_error *err) {
    pumice_buffer *created = pm_buffer_new(device, memory);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = pm_heaps_take(device, memory, size, &created->slice, NULL);
    if (status != PUMICE_OK && (status = pm_queue_drain(device, err)) == PUMICE_OK) {
        pm_heaps_trim(device);
        status = pm_heaps_take(device, memory, size, &created->slice, err);
    }
    if (status == PUMICE_OK)
        *buffer = created;
    else
        pumice_buffer_destroy(created);
    return status;
}

static pumice_status initialize(pumice_buffer *buffer, const void *data, pumice_error *err) {
    pumice_device *device = buffer->device;
    if (buffer->slice.mapped) {
        if (data)
            memcpy(buffer->slice.mapped, data, buffer->slice.size);
        else
            memset(buffer->slice.mapped, 0, buffer->slice.size);
        return PUMICE_OK;
    }
    pumice_range all = {buffer};
    pm_mutex_lock(device->setup_lock);
    pumice_status status =
        data ? pumice_stream_write(device->setup, all, data, err) : pumice_stream_fill(device->setup, all, 0, err);
    atomic_store(&device->setup_queued, true);
    pm_mutex_unlock(device->setup_lock);
    return status;
}

pumice_status pumice_buffer_create(pumice_device *device, const pumice_buffer_desc *desc, pumice_buffer **buffer,
                                   pumice_error *err) {
    *buffer = NULL;
    pumice_buffer_desc options;
    PM_TRY(PM_DESC_READ(pumice_buffer_desc, &options, desc, err));
    PM_TRY(pm_device_require_vulkan(device, "buffers", err));
    if ((unsigned)options.memory > PUMICE_MEMORY_READBACK)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%d is not a kind of memory", (int)options.memory);

    PM_TRY(pm_queue_poll(device, err));
    pumice_buffer *created = NULL;
    pumice_status status = pm_buffer_allocate(device, options.memory, options.size, &created, err);
    if (status == PUMICE_ERR_DEVICE_MEMORY && atomic_load(&device->setup_queued)) {
        /* The setup stream may be all that keeps destroyed buffers alive. */
        PM_TRY(pm_device_flush_setup(device, err));
        status = pm_buffer_allocate(device, options.memory, options.size, &created, err);
    }
    if (status == PUMICE_OK && (options.data || !options.uninitialized))
        status = initialize(created, options.data, err);
    if (status == PUMICE_OK)
        *buffer = created;
    else
        pumice_buffer_destroy(created);
    return status;
}

void pumice_buffer_destroy(pumice_buffer *buffer) {
    if (buffer)
        pm_resource_release(&buffer->resource);
}

uint64_t pumice_buffer_size(const pumice_buffer *buffer) {
    return buffer->slice.size;
}

void *pumice_buffer_mapped(const pumice_buffer *buffer) {
    return buffer->slice.mapped;
}

pumice_status pm_range_resolve(const pumice_device *device, pumice_range *range, const char *role, pumice_error *err) {
    if (!range->buffer)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s has no buffer", role);
    if (range->buffer->device != device)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s is in a buffer of another device", role);
    if (atomic_load_explicit(&range->buffer->is_abandoned, memory_order_relaxed))
        return pm_fail(err, PUMICE_ERR_DEVICE, "%s belongs to a tensor that has moved to the CPU, as the GPU failed",
                       role);
    uint64_t size = range->buffer->slice.size;
    if (range->offset > size || range->size > size - range->offset)
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "%s, %" PRIu64 " bytes at offset %" PRIu64 ", runs past the end of its %" PRIu64 "-byte buffer",
                       role, range->size, range->offset, size);
    if (range->size == 0)
        range->size = size - range->offset;
    return PUMICE_OK;
}

pumice_status pm_range_retain(const pumice_device *device, pumice_range *range, const char *role, pumice_error *err) {
    PM_TRY(pm_range_resolve(device, range, role, err));
    pm_resource_retain(&range->buffer->resource);
    return PUMICE_OK;
}
