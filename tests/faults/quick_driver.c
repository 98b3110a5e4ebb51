/* Each submit is finished when it returns, so that the real driver is idle whenever the process forks. The library maps
 * copies of its memory, which a fork makes private. */
#include "faults/quick_driver.h"

#include "gpu/cache.h"
#include "stand_in.h"

#include <string.h>

enum { MOST_KERNELS = 1024, MOST_ALLOCATIONS = 256 };

typedef struct kernel {
    pm_digest code;
    VkShaderModule module;
    VkPipelineLayout layout; /* the one that the pipeline was built with */
    VkPipeline pipeline;
} kernel;

typedef struct allocation {
    VkDeviceMemory memory;
    size_t size;
    void *mapped, *copy;
} allocation;

static pm_vulkan real;
static VkDevice kept_device;
static kernel kernels[MOST_KERNELS];
static size_t kernel_count;
static allocation allocations[MOST_ALLOCATIONS];
static uint64_t last_signalled;
static void (*detached)(void);
static bool has_pretended;

/* These bypass the faults and the counts. */
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void real_free(void *memory) __asm__("__real_free");

void detach_driver(void (*give_up)(void)) {
    detached = give_up;
}

bool driver_has_pretended(void) {
    return has_pretended;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                               VkInstance *instance) {
    if (!real.instance) {
        PFN_vkCreateInstance create = (PFN_vkCreateInstance)real.GetInstanceProcAddr(NULL, "vkCreateInstance");
        CHECK(create(info, allocator, &real.instance) == VK_SUCCESS);
        CHECK_OK(pm_vulkan_load_instance(&real, &test_error));
    }
    *instance = real.instance;
    return VK_SUCCESS;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *device) {
    if (!kept_device) {
        CHECK(real.CreateDevice(physical, info, allocator, &kept_device) == VK_SUCCESS);
        CHECK_OK(pm_vulkan_load_device(&real, kept_device, &test_error));
    }
    *device = kept_device;
    return VK_SUCCESS;
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    pm_digest code = {0};
    pm_digest_add(&code, info->pCode, info->codeSize);
    kernel *found = kernels;
    while (found < kernels + kernel_count && !pm_digest_equal(found->code, code))
        found++;
    if (found == kernels + kernel_count) {
        if (detached)
            detached();
        CHECK(kernel_count++ < MOST_KERNELS);
        found->code = code;
        CHECK(real.CreateShaderModule(device, info, allocator, &found->module) == VK_SUCCESS);
    }
    *module = found->module;
    return VK_SUCCESS;
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *info, const VkAllocationCallbacks *allocator,
                                       VkPipeline *pipeline) {
    kernel *found = kernels;
    while (found->module != info->stage.module)
        found++;
    if (!found->pipeline) {
        CHECK(count == 1 && !detached);
        CHECK(real.CreateComputePipelines(device, cache, 1, info, allocator, &found->pipeline) == VK_SUCCESS);
        found->layout = info->layout;
    }
    *pipeline = found->pipeline;
    return VK_SUCCESS;
}

static void DestroyPipelineLayout(VkDevice device, VkPipelineLayout layout, const VkAllocationCallbacks *allocator) {
    for (size_t i = 0; i < kernel_count; i++)
        if (kernels[i].layout == layout)
            return;
    real.DestroyPipelineLayout(device, layout, allocator);
}

static allocation *find_allocation(VkDeviceMemory memory) {
    for (size_t i = 0; i < MOST_ALLOCATIONS; i++)
        if (allocations[i].memory == memory)
            return &allocations[i];
    fail_test(__FILE__, __LINE__, "there are too many allocations");
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    if (detached)
        detached();
    CHECK(real.AllocateMemory(device, info, allocator, memory) == VK_SUCCESS);
    *find_allocation(VK_NULL_HANDLE) = (allocation){*memory, info->allocationSize};
    return VK_SUCCESS;
}

static VkResult MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                          VkMemoryMapFlags flags, void **mapped) {
    allocation *found = find_allocation(memory);
    CHECK(real.MapMemory(device, memory, offset, size, flags, &found->mapped) == VK_SUCCESS);
    CHECK((*mapped = found->copy = real_calloc(1, found->size)));
    return VK_SUCCESS;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator) {
    if (!memory || detached)
        return;
    allocation *found = find_allocation(memory);
    real_free(found->copy);
    *found = (allocation){0};
    real.FreeMemory(device, memory, allocator);
}

static VkResult AllocateDescriptorSets(VkDevice device, const VkDescriptorSetAllocateInfo *info,
                                       VkDescriptorSet *sets) {
    if (detached)
        detached();
    return real.AllocateDescriptorSets(device, info, sets);
}

/* Leaves pages that are equal alone, so that untouched ones cost a fork nothing. */
static void update(char *to, const char *from, size_t size) {
    enum { PAGE = 4096 };
    for (size_t at = 0; at < size; at += PAGE)
        if (memcmp(to + at, from + at, PM_MIN(size - at, PAGE)) != 0)
            memcpy(to + at, from + at, PM_MIN(size - at, PAGE));
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submit, VkFence fence) {
    last_signalled = ((const VkTimelineSemaphoreSubmitInfo *)submit->pNext)->pSignalSemaphoreValues[0];
    if (detached) {
        has_pretended = true;
        return VK_SUCCESS;
    }
    for (const allocation *a = allocations; a < allocations + MOST_ALLOCATIONS; a++)
        update(a->mapped, a->copy, a->copy ? a->size : 0);
    CHECK(real.QueueSubmit(queue, count, submit, fence) == VK_SUCCESS && real.QueueWaitIdle(queue) == VK_SUCCESS);
    for (const allocation *a = allocations; a < allocations + MOST_ALLOCATIONS; a++)
        update(a->copy, a->mapped, a->copy ? a->size : 0);
    return VK_SUCCESS;
}

static VkResult QueueWaitIdle(VkQueue queue) {
    (void)queue;
    return VK_SUCCESS;
}

static VkResult GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    (void)device, (void)semaphore;
    *value = last_signalled;
    return VK_SUCCESS;
}

#define KEEP(Object)                                                                                        \
    static void Destroy##Object(VkDevice device, Vk##Object kept, const VkAllocationCallbacks *allocator) { \
        (void)device, (void)kept, (void)allocator;                                                          \
    }
KEEP(ShaderModule)
KEEP(Pipeline)

static void DestroyInstance(VkInstance kept, const VkAllocationCallbacks *allocator) {
    (void)kept, (void)allocator;
}

static void DestroyDevice(VkDevice kept, const VkAllocationCallbacks *allocator) {
    (void)kept, (void)allocator;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

/* clang-format off */
static const wrapper wrappers[] = {
    WRAPPER(CreateInstance) WRAPPER(DestroyInstance) WRAPPER(CreateDevice) WRAPPER(DestroyDevice)
    WRAPPER(GetDeviceProcAddr) WRAPPER(CreateShaderModule) WRAPPER(DestroyShaderModule) WRAPPER(CreateComputePipelines)
    WRAPPER(DestroyPipeline) WRAPPER(DestroyPipelineLayout) WRAPPER(AllocateMemory) WRAPPER(MapMemory)
    WRAPPER(FreeMemory) WRAPPER(AllocateDescriptorSets) WRAPPER(QueueSubmit) WRAPPER(QueueWaitIdle)
    WRAPPER(GetSemaphoreCounterValue) {0}
};
/* clang-format on */

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    PFN_vkVoidFunction own = find_wrapper(wrappers, name);
    return own ? own : real.GetDeviceProcAddr(device, name);
}

PFN_vkVoidFunction quick_driver(VkInstance instance, const char *name) {
    real.GetInstanceProcAddr = real_loader();
    PFN_vkVoidFunction own = find_wrapper(wrappers, name);
    return own ? own : real.GetInstanceProcAddr(instance, name);
}
