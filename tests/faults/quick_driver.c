/* Each submit is finished when it returns. The library maps copies of the driver's memory, which show what a submit
 * changed, and which a fork makes private. */
#include "faults/quick_driver.h"

#include "gpu/cache.h"
#include "stand_in.h"

#include <malloc.h>
#include <string.h>

enum { MOST_KERNELS = 1024, MOST_ALLOCATIONS = 256, MOST_CHANGES = 1 << 14, PAGE = 4096 };

typedef struct kernel {
    pm_digest code;
    VkShaderModule module;
    VkPipelineLayout layout; /* the one that the pipeline was built with */
    VkPipeline pipeline;
} kernel;

typedef struct allocation {
    VkDeviceMemory memory;
    size_t size;
    char *mapped, *copy;
} allocation;

/* A page of mapped memory that a submit changed. */
typedef struct change {
    uint64_t submit;
    size_t allocation, offset, size;
    char bytes[PAGE];
} change;

static change changes[MOST_CHANGES];
static size_t change_count, next_change;
static bool is_replaying;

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

void record_run(void) {
    is_replaying = false;
    change_count = 0;
}

void replay_run(void) {
    for (const kernel *kept = kernels; kept < kernels + kernel_count; kept++) {
        real.DestroyPipeline(kept_device, kept->pipeline, NULL);
        real.DestroyPipelineLayout(kept_device, kept->layout, NULL);
        real.DestroyShaderModule(kept_device, kept->module, NULL);
    }
    memset(kernels, 0, sizeof kernels);
    kernel_count = next_change = 0;
    real.DestroyDevice(kept_device, NULL);
    kept_device = VK_NULL_HANDLE;
    malloc_trim(0);
    is_replaying = true;
}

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
    *module = (VkShaderModule)kernels;
    if (is_replaying)
        return VK_SUCCESS;
    pm_digest code = {0};
    pm_digest_add(&code, info->pCode, info->codeSize);
    kernel *found = kernels;
    while (found < kernels + kernel_count && !pm_digest_equal(found->code, code))
        found++;
    if (found == kernels + kernel_count) {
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
    *pipeline = (VkPipeline)kernels;
    if (is_replaying)
        return VK_SUCCESS;
    kernel *found = kernels;
    while (found->module != info->stage.module)
        found++;
    if (!found->pipeline) {
        CHECK(count == 1);
        CHECK(real.CreateComputePipelines(device, cache, 1, info, allocator, &found->pipeline) == VK_SUCCESS);
        found->layout = info->layout;
    }
    *pipeline = found->pipeline;
    return VK_SUCCESS;
}

static void CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
    if (!is_replaying)
        real.CmdBindPipeline(commands, point, pipeline);
}

/* A replay has no pipelines, and a dispatch without one is invalid. */
static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (!is_replaying)
        real.CmdDispatch(commands, x, y, z);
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
    CHECK(real.MapMemory(device, memory, offset, size, flags, mapped) == VK_SUCCESS);
    found->mapped = *mapped;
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

static void note_changes(size_t index) {
    const allocation *mapping = &allocations[index];
    for (size_t offset = 0; mapping->copy && offset < mapping->size; offset += PAGE) {
        size_t size = PM_MIN(mapping->size - offset, PAGE);
        if (memcmp(mapping->copy + offset, mapping->mapped + offset, size) == 0)
            continue;
        CHECK(change_count < MOST_CHANGES);
        changes[change_count] = (change){last_signalled, index, offset, size};
        memcpy(changes[change_count++].bytes, mapping->mapped + offset, size);
    }
}

static void execute(VkQueue queue, const VkSubmitInfo *submit) {
    for (const allocation *mapping = allocations; mapping < allocations + MOST_ALLOCATIONS; mapping++)
        if (mapping->copy)
            memcpy(mapping->mapped, mapping->copy, mapping->size);
    CHECK(real.QueueSubmit(queue, 1, submit, VK_NULL_HANDLE) == VK_SUCCESS && real.QueueWaitIdle(queue) == VK_SUCCESS);
    next_change = change_count;
    for (size_t i = 0; i < MOST_ALLOCATIONS; i++)
        note_changes(i);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submit, VkFence fence) {
    CHECK(count == 1 && !fence);
    last_signalled = ((const VkTimelineSemaphoreSubmitInfo *)submit->pNext)->pSignalSemaphoreValues[0];
    if (detached) {
        has_pretended = true;
        return VK_SUCCESS;
    }
    if (!is_replaying)
        execute(queue, submit);
    for (const change *made; next_change < change_count && (made = &changes[next_change])->submit == last_signalled;
         next_change++)
        memcpy(allocations[made->allocation].copy + made->offset, made->bytes, made->size);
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
    WRAPPER(GetSemaphoreCounterValue) WRAPPER(CmdBindPipeline) WRAPPER(CmdDispatch) {0}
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
