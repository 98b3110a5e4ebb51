/* Carves buffers out of few, large allocations, by best fit.
 *
 * A new block is only as much larger than its first buffer as keeps the pool's free space within 3% of what is in
 * use. So blocks grow with the pool, and shrink to an exact fit while gaps remain that nothing has filled. */
#include "gpu/heap.h"

#include "gpu/state.h"

#include <inttypes.h>
#include <string.h>

#define MIB ((uint64_t)1 << 20)
#define LEAST_DEVICE_SLACK (32 * MIB)
#define LEAST_HOST_SLACK (2 * MIB) /* pinning host memory takes time by the page */
#define MOST_SLACK (512 * MIB)
#define MOST_EMPTY_BYTES (128 * MIB) /* kept for reuse, for each kind of memory */

typedef struct gap {
    uint64_t offset, size;
} gap;

struct pm_block {
    pumice_memory memory;
    VkDeviceMemory allocation;
    VkBuffer buffer;
    uint8_t *mapped;
    uint64_t size;
    size_t slices;
    PM_LIST(gap) gaps; /* by offset, with room for one more than there are slices, so that giving back cannot fail */
};

static pumice_pool_usage *usage_of(pm_heaps *heaps, pumice_memory memory) {
    return memory == PUMICE_MEMORY_DEVICE ? &heaps->usage.device : &heaps->usage.host;
}

static uint64_t padded(const pm_heaps *heaps, uint64_t size) {
    return PM_ROUND_UP(PM_MAX(size, 1), heaps->alignment);
}

/* Higher is better, and 0 will not do. */
static int rate_memory_type(VkMemoryPropertyFlags flags, pumice_memory memory) {
    const VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    bool local = flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, cached = flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    if (flags & ~(mappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT))
        return 0;
    if (memory == PUMICE_MEMORY_DEVICE)
        return local ? 1 + !(flags & mappable) : 0;
    /* Cached memory in the host's own RAM is what memcpy fills and reads at full speed. */
    return (flags & mappable) == mappable ? 1 + 2 * cached + !local : 0;
}

static uint32_t best_memory_type(const VkPhysicalDeviceMemoryProperties *properties, uint32_t allowed,
                                 pumice_memory memory) {
    uint32_t best = 0;
    int best_rating = -1;
    for (uint32_t i = 0; i < properties->memoryTypeCount; i++) {
        int rating = rate_memory_type(properties->memoryTypes[i].propertyFlags, memory);
        if ((allowed >> i & 1) && rating > best_rating) {
            best = i;
            best_rating = rating;
        }
    }
    return best;
}

static void free_block(pumice_device *device, pm_block *block) {
    device->vk.DestroyBuffer(device->handle, block->buffer, NULL);
    device->vk.FreeMemory(device->handle, block->allocation, NULL);
    pm_free(block->gaps.items);
    pm_free(block);
}

static pumice_status back_block(pumice_device *device, pm_block *block, pumice_error *err) {
    const pm_vulkan *vk = &device->vk;
    const char *action = "allocate memory";
    VkBufferCreateInfo buffer = {PM_VK_TYPE(BUFFER_CREATE_INFO), .size = block->size,
                                 .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                          VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                          VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT |
                                          VK_BUFFER_USAGE_INDEX_BUFFER_BIT};
    PM_VK_TRY_CREATE(vk->CreateBuffer, device->handle, &buffer, &block->buffer, action, err);
    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(device->handle, block->buffer, &needs);
    VkMemoryAllocateInfo memory = {PM_VK_TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size,
                                   .memoryTypeIndex =
                                       best_memory_type(&device->adapter.memory, needs.memoryTypeBits, block->memory)};
    /* To ask for more than the heap holds is undefined behaviour, and a small heap may be below the driver's limit. */
    const VkPhysicalDeviceMemoryProperties *offered = &device->adapter.memory;
    uint64_t heap_bytes = offered->memoryHeaps[offered->memoryTypes[memory.memoryTypeIndex].heapIndex].size;
    if (needs.size > heap_bytes)
        return pm_fail(err, PUMICE_ERR_DEVICE_MEMORY, "the device's heap has %" PRIu64 " bytes", heap_bytes);
    PM_VK_TRY_CREATE(vk->AllocateMemory, device->handle, &memory, &block->allocation, action, err);
    PM_TRY(pm_vulkan_check(vk->BindBufferMemory(device->handle, block->buffer, block->allocation, 0), action, err));
    if (block->memory == PUMICE_MEMORY_DEVICE)
        return PUMICE_OK;
    void *mapped = NULL;
    VkResult result = vk->MapMemory(device->handle, block->allocation, 0, VK_WHOLE_SIZE, 0, &mapped);
    block->mapped = mapped;
    return pm_vulkan_check(result, "map memory", err);
}

static pumice_status add_block(pumice_device *device, pumice_memory memory, uint64_t size, pumice_error *err) {
    pm_heaps *heaps = &device->heaps;
    uint32_t most = device->adapter.properties.limits.maxMemoryAllocationCount;
    if (heaps->blocks.count >= most)
        return pm_fail(err, PUMICE_ERR_DEVICE_MEMORY, "the device allows %u allocations", most);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers */
    pm_block *block = PM_RESERVE(&heaps->blocks, heaps->blocks.count + 1) ? PM_NEW(pm_block, 1) : NULL;
    if (!block)
        return pm_fail_memory(err);
    block->memory = memory;
    block->size = size;
    pumice_status status = PM_PUSH(&block->gaps, (gap){0, size}) ? back_block(device, block, err) : pm_fail_memory(err);
    if (status != PUMICE_OK) {
        free_block(device, block);
        return status;
    }
    heaps->blocks.items[heaps->blocks.count++] = block;
    pumice_pool_usage *usage = usage_of(heaps, memory);
    usage->blocks++;
    usage->reserved += size;
    usage->peak = PM_MAX(usage->peak, usage->reserved);
    return PUMICE_OK;
}

/* Keeps empty blocks of up to `kept` bytes in all. */
static void free_empty_blocks(pumice_device *device, pumice_memory memory, uint64_t kept) {
    pm_heaps *heaps = &device->heaps;
    for (size_t i = heaps->blocks.count; i-- > 0;) {
        pm_block *block = heaps->blocks.items[i];
        if (block->memory != memory || block->slices)
            continue;
        if (block->size <= kept) {
            kept -= block->size;
            continue;
        }
        usage_of(heaps, memory)->blocks--;
        usage_of(heaps, memory)->reserved -= block->size;
        heaps->blocks.items[i] = heaps->blocks.items[--heaps->blocks.count];
        free_block(device, block);
    }
}

uint64_t pm_heaps_slack(const pm_heaps *heaps, pumice_memory memory, uint64_t used) {
    uint64_t least = memory == PUMICE_MEMORY_DEVICE ? LEAST_DEVICE_SLACK : LEAST_HOST_SLACK;
    if (memory == PUMICE_MEMORY_DEVICE && heaps->cap)
        least = PM_MIN(least, heaps->cap / 32);
    return PM_MAX(least, PM_MIN(used / 32, MOST_SLACK));
}

static pumice_status grow(pumice_device *device, pumice_memory memory, uint64_t size, pumice_error *err) {
    pm_heaps *heaps = &device->heaps;
    const pumice_pool_usage *usage = usage_of(heaps, memory);
    free_empty_blocks(device, memory, 0); /* all are too small */

    uint64_t most = device->adapter.allocation_bytes;
    if (memory == PUMICE_MEMORY_DEVICE && heaps->cap) {
        if (size > heaps->cap - usage->reserved)
            return pm_fail(err, PUMICE_ERR_DEVICE_MEMORY, "the cap on device memory is %" PRIu64 " bytes", heaps->cap);
        most = PM_MIN(most, heaps->cap - usage->reserved);
    }
    uint64_t used = usage->in_use + usage->padding, unused = usage->reserved - used;
    uint64_t allowed = pm_heaps_slack(heaps, memory, used), shared = PM_MIN(allowed, MIB);
    /* Small buffers always share, or they would run into the driver's limit on the number of allocations. */
    uint64_t slack = PM_MAX(allowed > unused ? allowed - unused : 0, size < shared / 8 ? shared : 0);
    /* Buffers tend to come in runs of one size, which a whole multiple holds without a gap. */
    uint64_t roomy = PM_MIN(size + slack, most) / size * size;
    if (roomy > size && add_block(device, memory, roomy, NULL) == PUMICE_OK)
        return PUMICE_OK;
    return add_block(device, memory, size, err);
}

static pm_block *find_best_fit(const pm_heaps *heaps, pumice_memory memory, uint64_t size, size_t *gap_index) {
    pm_block *best = NULL;
    uint64_t best_size = UINT64_MAX;
    for (size_t b = 0; b < heaps->blocks.count; b++) {
        pm_block *block = heaps->blocks.items[b];
        for (size_t g = 0; block->memory == memory && g < block->gaps.count; g++) {
            uint64_t gap_size = block->gaps.items[g].size;
            if (gap_size >= size && gap_size < best_size) {
                best = block;
                best_size = gap_size;
                *gap_index = g;
            }
        }
    }
    return best;
}

static void remove_gap(pm_block *block, size_t index) {
    gap *gaps = block->gaps.items;
    memmove(&gaps[index], &gaps[index + 1], (--block->gaps.count - index) * sizeof *gaps);
}

static pumice_status take(pumice_device *device, pumice_memory memory, uint64_t size, pm_slice *slice,
                          pumice_error *err) {
    pm_heaps *heaps = &device->heaps;
    uint64_t most = device->adapter.allocation_bytes / heaps->alignment * heaps->alignment;
    if (size > most)
        return pm_fail(err, PUMICE_ERR_DEVICE_MEMORY, "the device's largest buffer is %" PRIu64 " bytes", most);
    uint64_t taken = padded(heaps, size);
    size_t index = 0;
    pm_block *block = find_best_fit(heaps, memory, taken, &index);
    if (!block) {
        PM_TRY(grow(device, memory, taken, err));
        block = heaps->blocks.items[heaps->blocks.count - 1];
    }
    if (!PM_RESERVE(&block->gaps, block->slices + 2))
        return pm_fail_memory(err);

    gap *from = &block->gaps.items[index];
    *slice = (pm_slice){block, block->buffer, from->offset, size, block->mapped ? block->mapped + from->offset : NULL};
    from->offset += taken;
    from->size -= taken;
    if (from->size == 0)
        remove_gap(block, index);
    block->slices++;
    pumice_pool_usage *usage = usage_of(heaps, memory);
    usage->buffers++;
    usage->in_use += size;
    usage->padding += taken - size;
    return PUMICE_OK;
}

pumice_status pm_heaps_take(pumice_device *device, pumice_memory memory, uint64_t size, pm_slice *slice,
                            pumice_error *err) {
    pm_heaps *heaps = &device->heaps;
    pm_mutex_lock(heaps->lock);
    pumice_status status = take(device, memory, size, slice, err);
    if (status != PUMICE_OK)
        pm_error_prefix(err, "no room for %" PRIu64 " bytes of %s memory beside the %" PRIu64 " in use", size,
                        memory == PUMICE_MEMORY_DEVICE ? "device" : "host-visible", usage_of(heaps, memory)->in_use);
    pm_mutex_unlock(heaps->lock);
    return status;
}

static void add_gap(pm_block *block, gap freed) {
    gap *gaps = block->gaps.items;
    size_t index = 0;
    while (index < block->gaps.count && gaps[index].offset < freed.offset)
        index++;
    if (index < block->gaps.count && gaps[index].offset == freed.offset + freed.size) {
        freed.size += gaps[index].size;
        remove_gap(block, index);
    }
    if (index > 0 && gaps[index - 1].offset + gaps[index - 1].size == freed.offset) {
        gaps[index - 1].size += freed.size;
        return;
    }
    memmove(&gaps[index + 1], &gaps[index], (block->gaps.count++ - index) * sizeof *gaps);
    gaps[index] = freed;
}

void pm_heaps_give_back(pumice_device *device, const pm_slice *slice) {
    pm_heaps *heaps = &device->heaps;
    pm_block *block = slice->block;
    uint64_t taken = padded(heaps, slice->size);
    pm_mutex_lock(heaps->lock);
    pumice_pool_usage *usage = usage_of(heaps, block->memory);
    usage->buffers--;
    usage->in_use -= slice->size;
    usage->padding -= taken - slice->size;
    add_gap(block, (gap){slice->offset, taken});
    if (--block->slices == 0)
        free_empty_blocks(device, block->memory, MOST_EMPTY_BYTES);
    pm_mutex_unlock(heaps->lock);
}

void pm_heaps_trim(pumice_device *device) {
    pm_mutex_lock(device->heaps.lock);
    free_empty_blocks(device, PUMICE_MEMORY_DEVICE, 0);
    free_empty_blocks(device, PUMICE_MEMORY_UPLOAD, 0);
    free_empty_blocks(device, PUMICE_MEMORY_READBACK, 0);
    pm_mutex_unlock(device->heaps.lock);
}

pumice_memory_usage pm_heaps_usage(pm_heaps *heaps) {
    pm_mutex_lock(heaps->lock);
    pumice_memory_usage usage = heaps->usage;
    pm_mutex_unlock(heaps->lock);
    return usage;
}

pumice_status pm_heaps_init(pumice_device *device, uint64_t cap, pumice_error *err) {
    /* 256 bytes is the most that Vulkan lets any binding ask for. */
    device->heaps = (pm_heaps){
        .lock = pm_mutex_create(), .alignment = PM_MAX(256, device->adapter.info.limits.binding_alignment), .cap = cap};
    return device->heaps.lock ? PUMICE_OK : pm_fail_memory(err);
}

void pm_heaps_release(pumice_device *device) {
    pm_heaps *heaps = &device->heaps;
    for (size_t i = 0; i < heaps->blocks.count; i++)
        free_block(device, heaps->blocks.items[i]);
    pm_free(heaps->blocks.items);
    pm_mutex_destroy(heaps->lock);
}
