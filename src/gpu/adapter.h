/* What a device offers, before it is opened. */
#pragma once

#include "gpu/api.h"

#include <pumice/device.h>

enum { PM_MAX_STORAGE_BUFFERS = 48, PM_MAX_UNIFORM_BUFFERS = 16, PM_MAX_MATRIX_SHAPES = 32 };

/* The optional extensions that Pumice uses. */
typedef enum pm_extension {
    PM_EXTENSION_SUBGROUP_SIZE,
    PM_EXTENSION_DOT,
    PM_EXTENSION_MATRIX,
    PM_EXTENSION_ATOMIC_FLOAT,
    PM_EXTENSION_PUSH_DESCRIPTORS,
    PM_EXTENSION_MEMORY_BUDGET, /* is only asked, and never enabled */
    PM_EXTENSION_NVIDIA_CORES,  /* these two are only asked for properties */
    PM_EXTENSION_AMD_CORES,
    PM_EXTENSION_PORTABILITY, /* has no feature: a device that lists it must be opened with it */
    PM_EXTENSION_COUNT
} pm_extension;

/* `info` points into the adapter, so move one only with pm_adapter_copy. */
typedef struct pm_adapter {
    pumice_device_info info;
    char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE];
    char driver[VK_MAX_DRIVER_NAME_SIZE + VK_MAX_DRIVER_INFO_SIZE];
    char reason[128];
    char uuid[2 * VK_UUID_SIZE + sizeof "----"];
    pumice_matrix_shape matrix_shapes[PM_MAX_MATRIX_SHAPES];

    /* The rest is zero for the CPU. */
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t version; /* the lower of the instance's and the device's */
    bool lists[PM_EXTENSION_COUNT];
    uint64_t allocation_bytes; /* the largest single allocation */
    uint32_t queue_family;
    uint32_t timestamp_bits; /* 0 where the queue has no timestamps */
    uint32_t push_descriptors;
    bool has_f16_uniforms, has_f16_immediates;
    uint32_t specials;         /* pm_special bits */
    bool pins_subgroup_size;   /* the driver has several sizes and must be told one */
    uint32_t pinned_subgroups; /* the most that a workgroup can then have */
} pm_adapter;

/* Both apply the masks and limits of `desc`, whose defaults have been resolved. */
void pm_adapter_describe_cpu(pm_adapter *adapter, const pumice_device_desc *desc);
/* `queue_family` may be VK_QUEUE_FAMILY_IGNORED, to let the adapter choose. */
pumice_status pm_adapter_describe(pm_adapter *adapter, const pm_vulkan *vk, VkPhysicalDevice physical,
                                  uint32_t queue_family, const pumice_device_desc *desc, pumice_error *err);
void pm_adapter_copy(pm_adapter *to, const pm_adapter *from);

/* Creates a device with one queue and only the features in `adapter->info`. */
pumice_status pm_adapter_open(const pm_adapter *adapter, const pm_vulkan *vk, VkDevice *device, pumice_error *err);
/* What other programs leave of `memory_bytes` now, or all of that where the driver does not say. */
uint64_t pm_adapter_free_bytes(const pm_adapter *adapter, const pm_vulkan *vk);
