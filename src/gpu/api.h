/* Vulkan's entry points, found at run time, and the few declarations that older headers lack. */
#pragma once

#include "base/status.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define PM_VK_TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

#ifndef VK_KHR_cooperative_matrix
#define VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME "VK_KHR_cooperative_matrix"
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR ((VkStructureType)1000506000)
#define VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR ((VkStructureType)1000506001)

typedef struct VkPhysicalDeviceCooperativeMatrixFeaturesKHR {
    VkStructureType sType;
    void *pNext;
    VkBool32 cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
} VkPhysicalDeviceCooperativeMatrixFeaturesKHR;

typedef struct VkCooperativeMatrixPropertiesKHR {
    VkStructureType sType;
    void *pNext;
    uint32_t MSize, NSize, KSize;
    VkComponentTypeNV AType, BType, CType, ResultType;
    VkBool32 saturatingAccumulation;
    VkScopeNV scope;
} VkCooperativeMatrixPropertiesKHR;

typedef VkResult(VKAPI_PTR *PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)(
    VkPhysicalDevice physical, uint32_t *count, VkCooperativeMatrixPropertiesKHR *properties);
#endif

/* clang-format off */
#define PM_VK_INSTANCE_FUNCTIONS(X)                                                                                   \
    X(CreateDevice) X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices)              \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties)                           \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)          \
    X(GetPhysicalDeviceMemoryProperties2)

#define PM_VK_DEVICE_FUNCTIONS(X)                                                                                     \
    X(DestroyDevice) X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer)      \
    X(BindBufferMemory) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch)                   \
    X(CmdDispatchIndirect) X(CmdFillBuffer) X(CmdPipelineBarrier) X(CmdPushConstants) X(CmdResetQueryPool)            \
    X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) X(CreateDescriptorPool)       \
    X(CreateDescriptorSetLayout) X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateQueryPool) X(CreateSemaphore) \
    X(CreateShaderModule) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDescriptorPool)                             \
    X(DestroyDescriptorSetLayout) X(DestroyPipeline) X(DestroyPipelineCache) X(DestroyPipelineLayout)                 \
    X(DestroyQueryPool) X(DestroySemaphore) X(DestroyShaderModule) X(EndCommandBuffer) X(FreeMemory)                  \
    X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetPipelineCacheData) X(GetQueryPoolResults)                   \
    X(GetSemaphoreCounterValue) X(MapMemory) X(QueueSubmit) X(QueueWaitIdle) X(ResetCommandPool)                      \
    X(ResetDescriptorPool) X(UpdateDescriptorSets) X(WaitSemaphores)
/* clang-format on */

/* An instance and the functions that belong to it and to one of its devices. Zero is closed. */
typedef struct pm_vulkan {
    void *library;
    VkInstance instance;
    bool owns_instance;
    uint32_t version; /* that the instance was made for */
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define PM_VK_FIELD(name) PFN_vk##name name;
    PM_VK_INSTANCE_FUNCTIONS(PM_VK_FIELD)
    PM_VK_DEVICE_FUNCTIONS(PM_VK_FIELD)
    /* These two may be NULL. */
    PM_VK_FIELD(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)
    PM_VK_FIELD(CmdPushDescriptorSetKHR)
#undef PM_VK_FIELD
} pm_vulkan;

/* Creates an instance through `entry`, or through the system's loader if that is NULL. */
pumice_status pm_vulkan_open(pm_vulkan *vk, PFN_vkGetInstanceProcAddr entry, pumice_error *err);
/* Fills in the instance's functions, given `instance` and `GetInstanceProcAddr`. */
pumice_status pm_vulkan_load_instance(pm_vulkan *vk, pumice_error *err);
pumice_status pm_vulkan_load_device(pm_vulkan *vk, VkDevice device, pumice_error *err);
void pm_vulkan_close(pm_vulkan *vk);

/* Fills `err` with "cannot ACTION: the driver's reason". */
void pm_vulkan_describe_failure(VkResult result, pumice_status status, const char *action, pumice_error *err);

static inline pumice_status pm_vulkan_check(VkResult result, const char *action, pumice_error *err) {
    if (result >= VK_SUCCESS)
        return PUMICE_OK;
    pumice_status status = result == VK_ERROR_OUT_OF_HOST_MEMORY     ? PUMICE_ERR_MEMORY
                           : result == VK_ERROR_OUT_OF_DEVICE_MEMORY ? PUMICE_ERR_DEVICE_MEMORY
                                                                     : PUMICE_ERR_DEVICE;
    pm_vulkan_describe_failure(result, status, action, err);
    return status;
}

/* Calls `create`, and returns from the caller if it fails. The driver may then have left anything in `*handle`. */
#define PM_VK_TRY_CREATE(create, parent, info, handle, action, err) \
    do {                                                            \
        VkResult created_ = (create)(parent, info, NULL, handle);   \
        if (created_ < VK_SUCCESS)                                  \
            *(handle) = VK_NULL_HANDLE;                             \
        PM_TRY(pm_vulkan_check(created_, action, err));             \
    } while (0)
