/* The stand-in driver: a vkGetInstanceProcAddr that wraps the real one. */
#include "stand_in.h"

#include "gpu/state.h"

#include <stdio.h>
#include <string.h>

stand_in_state stand_in;

static pm_vulkan real;
static VkPhysicalDevice real_device;
static char real_name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE];

PFN_vkGetInstanceProcAddr real_loader(void) {
    /* Open for the rest of the program, which also spares loading the driver again for each case. */
    static pumice_device *keeper;
    if (!keeper) {
        keeper = open_test_device(PUMICE_DESC(pumice_device_desc, .threads = 1));
        snprintf(real_name, sizeof real_name, "%s", keeper->adapter.name);
    }
    return keeper->vk.GetInstanceProcAddr;
}

VkPhysicalDevice find_test_device(const pm_vulkan *vk) {
    VkPhysicalDevice devices[16];
    uint32_t count = PM_COUNT(devices);
    CHECK(vk->EnumeratePhysicalDevices(vk->instance, &count, devices) >= VK_SUCCESS);
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vk->GetPhysicalDeviceProperties(devices[i], &properties);
        if (strcmp(properties.deviceName, real_name) == 0)
            return devices[i];
    }
    fail_test(__FILE__, __LINE__, "%s has gone", real_name);
}

static const posed_device *posed(VkPhysicalDevice physical) {
    return (const posed_device *)physical;
}

static bool hook_fails(stand_in_fault fault) {
    return stand_in.fails && stand_in.fails(fault);
}

static bool fails_now(void) {
    return ++stand_in.calls == stand_in.failing_call || hook_fails(STAND_IN_CALL);
}

/* A call that fails may leave anything in its handle. */
static VkResult fail_to_create(void *handle) {
    memset(handle, 0xa5, sizeof(uint64_t));
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult count_object(VkResult result) {
    stand_in.live_objects += result == VK_SUCCESS;
    return result;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                               VkInstance *instance) {
    stand_in.instances++;
    if (stand_in.has_no_driver)
        return VK_ERROR_INCOMPATIBLE_DRIVER;
    if (fails_now())
        return fail_to_create(instance);
    real.GetInstanceProcAddr = stand_in.beneath ? stand_in.beneath : real_loader();
    CHECK(((PFN_vkCreateInstance)real.GetInstanceProcAddr(NULL, "vkCreateInstance"))(info, allocator, instance) ==
          VK_SUCCESS);
    real.instance = *instance;
    CHECK_OK(pm_vulkan_load_instance(&real, &test_error));
    real_device = find_test_device(&real);
    return VK_SUCCESS;
}

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *devices) {
    (void)instance;
    if (fails_now())
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    *count = stand_in.device_count;
    for (uint32_t i = 0; i < *count; i++)
        devices[i] = (VkPhysicalDevice)&stand_in.devices[i];
    return VK_SUCCESS;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    real.GetPhysicalDeviceProperties(real_device, properties);
    snprintf(properties->deviceName, sizeof properties->deviceName, "%s", posed(physical)->name);
    properties->deviceType = posed(physical)->type;
    if (posed(physical)->allocation_count)
        properties->limits.maxMemoryAllocationCount = posed(physical)->allocation_count;
    if (posed(physical)->device_id)
        properties->deviceID = posed(physical)->device_id;
    if (posed(physical)->version)
        properties->apiVersion = posed(physical)->version;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *properties) {
    real.GetPhysicalDeviceProperties2(real_device, properties);
    for (VkBaseOutStructure *at = properties->pNext; at; at = at->pNext) {
        if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
            ((VkPhysicalDeviceShaderIntegerDotProductProperties *)at)->integerDotProduct4x8BitPackedSignedAccelerated |=
                posed(physical)->has_fast_dots;
        if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
            memset(((VkPhysicalDeviceVulkan11Properties *)at)->deviceUUID,
                   0xa1 + (int)(posed(physical) - stand_in.devices), VK_UUID_SIZE);
    }
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *features) {
    real.GetPhysicalDeviceFeatures2(real_device, features);
    for (VkBaseOutStructure *at = features->pNext; at; at = at->pNext) {
        if (at->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES)
            continue;
        ((VkPhysicalDeviceVulkan11Features *)at)->storageBuffer16BitAccess &= !posed(physical)->lacks_16_bit_storage;
        ((VkPhysicalDeviceVulkan11Features *)at)->storagePushConstant16 &= !posed(physical)->lacks_16_bit_immediates;
    }
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory) {
    real.GetPhysicalDeviceMemoryProperties(real_device, memory);
    for (uint32_t i = 0; i < memory->memoryHeapCount && posed(physical)->memory_gib; i++)
        memory->memoryHeaps[i].size = (uint64_t)posed(physical)->memory_gib << 30;
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2 *memory) {
    real.GetPhysicalDeviceMemoryProperties2(real_device, memory);
    GetPhysicalDeviceMemoryProperties(physical, &memory->memoryProperties);
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical, uint32_t *count,
                                                   VkQueueFamilyProperties *families) {
    real.GetPhysicalDeviceQueueFamilyProperties(real_device, count, families);
    for (uint32_t i = 0; i < *count && posed(physical)->lacks_timestamps; i++)
        families[i].timestampValidBits = 0;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                                   VkExtensionProperties *extensions) {
    (void)physical;
    return fails_now() ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                       : real.EnumerateDeviceExtensionProperties(real_device, layer, count, extensions);
}

static VkResult GetPhysicalDeviceCooperativeMatrixPropertiesKHR(VkPhysicalDevice physical, uint32_t *count,
                                                                VkCooperativeMatrixPropertiesKHR *shapes) {
    (void)physical;
    return real.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(real_device, count, shapes);
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *device) {
    (void)physical;
    if (fails_now())
        return fail_to_create(device);
    CHECK(real.CreateDevice(real_device, info, allocator, device) == VK_SUCCESS);
    CHECK_OK(pm_vulkan_load_device(&real, *device, &test_error));
    return count_object(VK_SUCCESS);
}

static void DestroyDevice(VkDevice device, const VkAllocationCallbacks *allocator) {
    stand_in.live_objects--;
    real.DestroyDevice(device, allocator);
}

/* A creating call that may fail, and the call that destroys its object. */
#define CREATE(create, Info, Handle)                                                                                  \
    static VkResult create(VkDevice device, const Info *info, const VkAllocationCallbacks *allocator, Handle out[]) { \
        return fails_now() ? fail_to_create(out) : count_object(real.create(device, info, allocator, out));           \
    }
#define DESTROY(destroy, Handle)                                                                  \
    static void destroy(VkDevice device, Handle object, const VkAllocationCallbacks *allocator) { \
        stand_in.live_objects -= object != VK_NULL_HANDLE;                                        \
        real.destroy(device, object, allocator);                                                  \
    }
/* clang-format off */
#define OBJECTS(X) X(Buffer) X(CommandPool) X(DescriptorPool) X(DescriptorSetLayout) X(PipelineLayout) X(QueryPool) \
                   X(Semaphore) X(ShaderModule)
#define OBJECT(name) CREATE(Create##name, Vk##name##CreateInfo, Vk##name) DESTROY(Destroy##name, Vk##name)
OBJECTS(OBJECT)
DESTROY(FreeMemory, VkDeviceMemory)
DESTROY(DestroyPipeline, VkPipeline)
DESTROY(DestroyPipelineCache, VkPipelineCache)
/* clang-format on */

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    return fails_now() || hook_fails(STAND_IN_MEMORY)
               ? fail_to_create(memory)
               : count_object(real.AllocateMemory(device, info, allocator, memory));
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos, const VkAllocationCallbacks *allocator,
                                       VkPipeline *pipelines) {
    return fails_now() ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                       : count_object(real.CreateComputePipelines(device, cache, count, infos, allocator, pipelines));
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkPipelineCache *cache) {
    stand_in.pipelines_from_cache += info->initialDataSize > 0;
    return fails_now() ? fail_to_create(cache) : count_object(real.CreatePipelineCache(device, info, allocator, cache));
}

/* The other calls that may run out of memory. */
/* clang-format off */
#define FALLIBLE_CALLS(X)                                                                                             \
    X(AllocateCommandBuffers, (VkDevice d, const VkCommandBufferAllocateInfo *i, VkCommandBuffer *c), (d, i, c))      \
    X(AllocateDescriptorSets, (VkDevice d, const VkDescriptorSetAllocateInfo *i, VkDescriptorSet *s), (d, i, s))      \
    X(BeginCommandBuffer, (VkCommandBuffer c, const VkCommandBufferBeginInfo *i), (c, i))                             \
    X(BindBufferMemory, (VkDevice d, VkBuffer b, VkDeviceMemory m, VkDeviceSize at), (d, b, m, at))                   \
    X(EndCommandBuffer, (VkCommandBuffer c), (c))                                                                     \
    X(GetPipelineCacheData, (VkDevice d, VkPipelineCache c, size_t *n, void *to), (d, c, n, to))                      \
    X(GetQueryPoolResults, (VkDevice d, VkQueryPool p, uint32_t first, uint32_t count, size_t n, void *to,            \
                            VkDeviceSize stride, VkQueryResultFlags f), (d, p, first, count, n, to, stride, f))       \
    X(MapMemory, (VkDevice d, VkDeviceMemory m, VkDeviceSize at, VkDeviceSize n, VkMemoryMapFlags f, void **to),      \
      (d, m, at, n, f, to))                                                                                           \
    X(ResetCommandPool, (VkDevice d, VkCommandPool p, VkCommandPoolResetFlags f), (d, p, f))
#define FALLIBLE(name, parameters, arguments) \
    static VkResult name parameters { return fails_now() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real.name arguments; }
FALLIBLE_CALLS(FALLIBLE)
/* clang-format on */

static VkResult queue_fault(void) {
    if ((++stand_in.queue_calls >= stand_in.losing_call && stand_in.losing_call) || hook_fails(STAND_IN_LOSS))
        return VK_ERROR_DEVICE_LOST;
    return fails_now() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : VK_SUCCESS;
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence) {
    VkResult fault = queue_fault();
    return fault ? fault : real.QueueSubmit(queue, count, submits, fence);
}

/* Waits for the queue, so that the number of calls does not depend on timing. */
static VkResult GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    VkQueue queue;
    real.GetDeviceQueue(device, 0, 0, &queue);
    CHECK(real.QueueWaitIdle(queue) == VK_SUCCESS);
    VkResult fault = queue_fault();
    return fault ? fault : real.GetSemaphoreCounterValue(device, semaphore, value);
}

static VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    if (stand_in.waits_time_out > 0) {
        stand_in.waits_time_out--;
        return VK_TIMEOUT;
    }
    VkResult fault = queue_fault();
    if (fault)
        return fault == VK_ERROR_DEVICE_LOST && stand_in.waits_hide_loss ? VK_SUCCESS : fault;
    return real.WaitSemaphores(device, info, timeout);
}

PFN_vkVoidFunction find_wrapper(const wrapper *wrappers, const char *name) {
    while (wrappers->name && strcmp(wrappers->name, name) != 0)
        wrappers++;
    return wrappers->function;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

#define OBJECT_WRAPPERS(object) WRAPPER(Create##object) WRAPPER(Destroy##object)
#define FALLIBLE_WRAPPER(name, parameters, arguments) WRAPPER(name)
/* clang-format off */
static const wrapper wrappers[] = {
    WRAPPER(CreateInstance) WRAPPER(EnumeratePhysicalDevices) WRAPPER(GetPhysicalDeviceProperties)
    WRAPPER(GetPhysicalDeviceProperties2) WRAPPER(GetPhysicalDeviceFeatures2)
    WRAPPER(GetPhysicalDeviceMemoryProperties) WRAPPER(GetPhysicalDeviceQueueFamilyProperties)
    WRAPPER(GetPhysicalDeviceMemoryProperties2)
    WRAPPER(EnumerateDeviceExtensionProperties) WRAPPER(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)
    OBJECT_WRAPPERS(Device) WRAPPER(GetDeviceProcAddr) OBJECTS(OBJECT_WRAPPERS) WRAPPER(AllocateMemory)
    WRAPPER(FreeMemory) WRAPPER(CreateComputePipelines) WRAPPER(DestroyPipeline) OBJECT_WRAPPERS(PipelineCache)
    FALLIBLE_CALLS(FALLIBLE_WRAPPER) WRAPPER(QueueSubmit) WRAPPER(GetSemaphoreCounterValue) WRAPPER(WaitSemaphores) {0}
};
/* clang-format on */

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    PFN_vkVoidFunction own = find_wrapper(wrappers, name);
    return own ? own : real.GetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
    PFN_vkVoidFunction own = find_wrapper(wrappers, name);
    return own ? own : real.GetInstanceProcAddr(instance, name);
}

void pose_as(const posed_device *devices, uint32_t count) {
    (void)real_loader();
    stand_in = (stand_in_state){devices, count};
}

pumice_status open_stand_in(const char *select, pumice_logger logger, pumice_device **device) {
    return pm_device_open_through(GetInstanceProcAddr,
                                  PUMICE_DESC(pumice_device_desc, .select = select, .disable = stand_in.disable,
                                              .threads = PM_MAX(stand_in.threads, 1), .memory_cap = stand_in.memory_cap,
                                              .logger = logger),
                                  device, &test_error);
}

pumice_device *open_plain_stand_in(void) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};
    pumice_device *device = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in("gpu", (pumice_logger){0}, &device));
    return device;
}
