/* Vulkan's pipeline for a kernel. */
#pragma once

#include "gpu/adapter.h"
#include "gpu/cache.h"

#include <pumice/compute.h>

enum { PM_MAX_BINDINGS = PM_MAX_STORAGE_BUFFERS + PM_MAX_UNIFORM_BUFFERS };

/* It has one descriptor set, whose binding i is the kernel's bindings[i]. */
typedef struct pm_pipeline {
    VkPipeline handle;
    VkPipelineLayout layout;
    VkDescriptorSetLayout set_layout;
    bool pushes_descriptors;
} pm_pipeline;

/* Refuses a kernel that is beyond the device's features or limits. `words` is its SPIR-V with the bindings flattened.
 */
pumice_status pm_pipeline_create(pumice_device *device, const pumice_kernel_info *kernel, const uint32_t *words,
                                 const char *entry, pm_pipeline *pipeline, pumice_error *err);
void pm_pipeline_destroy(pumice_device *device, pm_pipeline *pipeline);

/* Of the kind of device, its driver, and the features in use. */
pm_digest pm_driver_digest(const pm_adapter *adapter);

static inline VkDescriptorType pm_descriptor_type(const pumice_binding_info *binding) {
    return binding->uniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}
