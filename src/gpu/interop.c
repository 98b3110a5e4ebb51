/* Runs on an application's own Vulkan device, buffers and semaphores. */
#include "gpu/select.h"
#include "gpu/state.h"
#include "gpu/stream.h"

#include <pumice/vulkan.h>

#include <stdio.h>

static pumice_status adopt(pumice_device *device, const pumice_vulkan_desc *vulkan, const pumice_device_desc *desc,
                           pumice_error *err) {
    pm_adapter *adapter = &device->adapter;
    device->vk = (pm_vulkan){.instance = vulkan->instance,
                             .version = vulkan->api_version ? vulkan->api_version : VK_API_VERSION_1_2,
                             .GetInstanceProcAddr = vulkan->get_instance_proc_addr};
    PM_TRY(pm_vulkan_load_instance(&device->vk, err));
    PM_TRY(pm_adapter_describe(adapter, &device->vk, vulkan->physical_device, vulkan->queue_family, desc, err));
    if (!adapter->info.usable)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s %s", adapter->name, adapter->reason);
    snprintf(adapter->reason, sizeof adapter->reason, "handed over by the application");
    adapter->info.index = UINT32_MAX;
    PM_TRY(pm_vulkan_load_device(&device->vk, vulkan->device, err));
    device->handle = vulkan->device;
    device->queue.handle = vulkan->queue;
    device->queue.guard = (pm_queue_guard){vulkan->lock_queue, vulkan->unlock_queue, vulkan->user};
    return pm_device_start(device, desc, err);
}

pumice_status pumice_vulkan_import_device(const pumice_vulkan_desc *vulkan, const pumice_device_desc *desc,
                                          pumice_device **device, pumice_error *err) {
    *device = NULL;
    pumice_vulkan_desc given;
    pumice_device_desc resolved;
    PM_TRY(PM_DESC_READ(pumice_vulkan_desc, &given, vulkan, err));
    PM_TRY(pm_device_desc_resolve(&resolved, desc, err));
    if (!given.get_instance_proc_addr || !given.instance || !given.physical_device || !given.device || !given.queue)
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "importing needs get_instance_proc_addr, instance, physical_device, device and queue");
    resolved.disable |= ~given.features;
    pumice_device *imported = PM_NEW(pumice_device, 1);
    if (!imported)
        return pm_fail_memory(err);
    pumice_status status = adopt(imported, &given, &resolved, err);
    if (status == PUMICE_OK)
        *device = imported;
    else
        pumice_device_close(imported);
    return status;
}

pumice_status pumice_vulkan_wrap_buffer(pumice_device *device, VkDescriptorBufferInfo range, pumice_buffer **buffer,
                                        pumice_error *err) {
    *buffer = NULL;
    PM_TRY(pm_device_require_vulkan(device, "buffers", err));
    if (!range.buffer || range.range >= VK_WHOLE_SIZE - range.offset)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "wrapping needs a VkBuffer and a size in bytes, not VK_WHOLE_SIZE");
    *buffer = pm_buffer_new(device, PUMICE_MEMORY_DEVICE);
    if (!*buffer)
        return pm_fail_memory(err);
    (*buffer)->slice = (pm_slice){.buffer = range.buffer, .offset = range.offset, .size = range.range};
    return PUMICE_OK;
}

pumice_status pumice_vulkan_get_buffer(pumice_buffer *buffer, VkDescriptorBufferInfo *range, pumice_error *err) {
    *range = (VkDescriptorBufferInfo){buffer->slice.buffer, buffer->slice.offset, buffer->slice.size};
    atomic_store(&buffer->is_pinned, true);
    /* Its first contents must not land after what the application writes. */
    PM_TRY(pm_device_flush_setup(buffer->device, err));
    return pm_queue_wait(buffer->device, atomic_load(&buffer->device->setup_ticket), err);
}

static pumice_status submit_alone(pumice_stream *stream, VkSemaphore timeline, const pm_submission *submission,
                                  pumice_error *err) {
    if (!timeline)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the semaphore is VK_NULL_HANDLE");
    PM_TRY(pumice_stream_flush(stream, err));
    return pm_stream_submit(stream, submission, err);
}

pumice_status pumice_vulkan_wait_semaphore(pumice_stream *stream, VkSemaphore timeline, uint64_t value,
                                           pumice_error *err) {
    return submit_alone(stream, timeline, &(pm_submission){.wait = {timeline, value}, .barrier_first = true}, err);
}

pumice_status pumice_vulkan_signal_semaphore(pumice_stream *stream, VkSemaphore timeline, uint64_t value,
                                             pumice_error *err) {
    return submit_alone(stream, timeline, &(pm_submission){.signal = {timeline, value}}, err);
}
