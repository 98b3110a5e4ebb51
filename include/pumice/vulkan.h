/* Sharing a device, buffers and timeline semaphores with an application that uses Vulkan itself. */
#ifndef PUMICE_VULKAN_H
#define PUMICE_VULKAN_H

#include <pumice/compute.h>

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pumice_vulkan_desc {
    size_t struct_size;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    VkInstance instance;
    uint32_t api_version; /* that the instance was created with; default and least: 1.2 */
    VkPhysicalDevice physical_device;
    VkDevice device; /* with timelineSemaphore enabled */
    uint32_t queue_family;
    VkQueue queue;
    uint32_t features; /* the pumice_feature bits whose Vulkan features and extensions were enabled */
    /* Called around each use of the queue, for an application that submits to it from other threads. */
    void (*lock_queue)(void *user);
    void (*unlock_queue)(void *user);
    void *user;
} pumice_vulkan_desc;

/* Works on the application's device, which must outlive the result. `desc->select` is ignored. */
PUMICE_API pumice_status pumice_vulkan_import_device(const pumice_vulkan_desc *vulkan, const pumice_device_desc *desc,
                                                     pumice_device **device, pumice_error *err);

/* Lets kernels use part of the application's buffer, which needs the usage bits for what is done with it. It must
 * outlive the result and the work on it. */
PUMICE_API pumice_status pumice_vulkan_wrap_buffer(pumice_device *device, VkDescriptorBufferInfo range,
                                                   pumice_buffer **buffer, pumice_error *err);
/* Where a buffer lies. Pumice's own are parts of larger VkBuffers, which belong to its queue's family and have
 * storage, uniform, transfer, indirect, vertex and index usage. */
PUMICE_API pumice_status pumice_vulkan_get_buffer(pumice_buffer *buffer, VkDescriptorBufferInfo *range,
                                                  pumice_error *err);

/* Both flush. The first holds up the whole queue until the semaphore has the value, so its signal must come from
 * another queue, from the host, or from an earlier submit. The second sets it when all work issued so far is done.
 * Compiling or destroying a graph or a model waits for the queue, so do neither while the host owes that signal. */
PUMICE_API pumice_status pumice_vulkan_wait_semaphore(pumice_stream *stream, VkSemaphore timeline, uint64_t value,
                                                      pumice_error *err);
PUMICE_API pumice_status pumice_vulkan_signal_semaphore(pumice_stream *stream, VkSemaphore timeline, uint64_t value,
                                                        pumice_error *err);

#ifdef __cplusplus
}
#endif
#endif
