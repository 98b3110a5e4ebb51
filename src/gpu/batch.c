/* A batch's command buffer, descriptor sets and timestamps. */
#include "gpu/batch.h"

#include "base/system.h"
#include "gpu/hazards.h"
#include "gpu/state.h"

enum { TIMESTAMPS = 1024, SETS_PER_POOL = 32 };

static pumice_status create_commands(pumice_device *device, pm_batch *batch, pumice_error *err) {
    const pm_vulkan *vk = &device->vk;
    const char *action = "create a command buffer";
    VkCommandPoolCreateInfo pool = {PM_VK_TYPE(COMMAND_POOL_CREATE_INFO),
                                    .queueFamilyIndex = device->adapter.queue_family};
    PM_VK_TRY_CREATE(vk->CreateCommandPool, device->handle, &pool, &batch->command_pool, action, err);
    VkCommandBufferAllocateInfo buffer = {PM_VK_TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = batch->command_pool,
                                          .commandBufferCount = 1};
    return pm_vulkan_check(vk->AllocateCommandBuffers(device->handle, &buffer, &batch->commands), action, err);
}

pumice_status pm_batch_create(pumice_device *device, pm_batch **batch, pumice_error *err) {
    pm_batch *created = PM_NEW(pm_batch, 1);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = create_commands(device, created, err);
    if (status == PUMICE_OK)
        *batch = created;
    else
        pm_batch_destroy(device, created);
    return status;
}

void pm_batch_destroy(pumice_device *device, pm_batch *batch) {
    const pm_vulkan *vk = &device->vk;
    while (batch) {
        pm_batch *next = batch->next;
        vk->DestroyCommandPool(device->handle, batch->command_pool, NULL);
        vk->DestroyQueryPool(device->handle, batch->timestamps, NULL);
        for (size_t i = 0; i < batch->descriptor_pools.count; i++)
            vk->DestroyDescriptorPool(device->handle, batch->descriptor_pools.items[i], NULL);
        pm_batch_release_held(batch);
        pm_free(batch->held.items);
        pm_free(batch->descriptor_pools.items);
        pm_free(batch->labels.items);
        pm_free(batch);
        batch = next;
    }
}

static bool has_timestamps(const pumice_device *device, const pm_batch *batch) {
    return batch->use.timing != PM_TIME_NOTHING && device->adapter.timestamp_bits;
}

static void write_timestamp(pumice_device *device, const pm_batch *batch, uint32_t index) {
    device->vk.CmdWriteTimestamp(batch->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, batch->timestamps, index);
}

pumice_status pm_batch_begin(pumice_device *device, pm_batch *batch, bool replayed, pm_timing timing,
                             pumice_error *err) {
    const pm_vulkan *vk = &device->vk;
    const char *action = "begin a command buffer";
    for (size_t i = 0; i < PM_DIVIDE_UP(batch->use.descriptor_sets, SETS_PER_POOL); i++)
        vk->ResetDescriptorPool(device->handle, batch->descriptor_pools.items[i], 0);
    batch->labels.count = 0;
    batch->use = (struct pm_batch_use){
        .serial = atomic_fetch_add(&device->queue.batches_begun, 1) + 1, .timing = timing, .began = pm_seconds()};

    if (has_timestamps(device, batch) && !batch->timestamps) {
        VkQueryPoolCreateInfo pool = {PM_VK_TYPE(QUERY_POOL_CREATE_INFO), .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                      .queryCount = TIMESTAMPS};
        PM_VK_TRY_CREATE(vk->CreateQueryPool, device->handle, &pool, &batch->timestamps, action, err);
    }
    VkCommandBufferBeginInfo begin = {PM_VK_TYPE(COMMAND_BUFFER_BEGIN_INFO),
                                      .flags = replayed ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                        : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    PM_TRY(pm_vulkan_check(vk->ResetCommandPool(device->handle, batch->command_pool, 0), action, err));
    PM_TRY(pm_vulkan_check(vk->BeginCommandBuffer(batch->commands, &begin), action, err));
    if (has_timestamps(device, batch)) {
        vk->CmdResetQueryPool(batch->commands, batch->timestamps, 0, timing == PM_TIME_BATCH ? 2 : TIMESTAMPS);
        write_timestamp(device, batch, 0);
    }
    return PUMICE_OK;
}

pumice_status pm_batch_end(pumice_device *device, pm_batch *batch, pumice_error *err) {
    if (has_timestamps(device, batch) && batch->use.timing == PM_TIME_BATCH)
        write_timestamp(device, batch, 1);
    if (batch->use.writes_for_host)
        pm_record_host_barrier(&device->vk, batch->commands);
    return pm_vulkan_check(device->vk.EndCommandBuffer(batch->commands), "end a command buffer", err);
}

bool pm_batch_reserve(pm_batch *batch, size_t resources) {
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers */
    return PM_RESERVE(&batch->held, batch->held.count + resources) &&
           (batch->use.timing != PM_TIME_COMMANDS || PM_RESERVE(&batch->labels, batch->labels.count + 1));
}

void pm_batch_hold(pm_batch *batch, pm_resource *resource) {
    /* Another thread's batch may overwrite the mark, and then this one merely holds the resource twice. */
    if (atomic_load_explicit(&resource->last_holder, memory_order_relaxed) == batch->use.serial)
        return;
    atomic_store_explicit(&resource->last_holder, batch->use.serial, memory_order_relaxed);
    pm_resource_retain(resource);
    batch->held.items[batch->held.count++] = resource;
}

void pm_batch_release_held(pm_batch *batch) {
    while (batch->held.count)
        pm_resource_release(batch->held.items[--batch->held.count]);
}

void pm_batch_add_command(pumice_device *device, pm_batch *batch, const pm_command_label *label, uint64_t work) {
    batch->use.commands++;
    batch->use.work += PM_MIN(work, UINT64_MAX - batch->use.work);
    if (batch->use.timing != PM_TIME_COMMANDS)
        return;
    batch->labels.items[batch->labels.count++] = *label;
    if (has_timestamps(device, batch))
        write_timestamp(device, batch, batch->use.commands);
}

bool pm_batch_is_full(const pumice_device *device, const pm_batch *batch) {
    /* The host's clock can time only a whole submit. */
    uint32_t most = device->adapter.timestamp_bits ? TIMESTAMPS - 1 : 1;
    return batch->use.timing == PM_TIME_COMMANDS && batch->use.commands >= most;
}

pumice_status pm_batch_new_descriptor_set(pumice_device *device, pm_batch *batch, VkDescriptorSetLayout layout,
                                          VkDescriptorSet *set, pumice_error *err) {
    const pm_vulkan *vk = &device->vk;
    const char *action = "allocate descriptors";
    size_t pool_index = batch->use.descriptor_sets / SETS_PER_POOL;
    if (pool_index == batch->descriptor_pools.count) {
        /* NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers */
        if (!PM_RESERVE(&batch->descriptor_pools, pool_index + 1))
            return pm_fail_memory(err);
        VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_PER_POOL * PM_MAX_STORAGE_BUFFERS},
                                        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, SETS_PER_POOL * PM_MAX_UNIFORM_BUFFERS}};
        VkDescriptorPoolCreateInfo info = {PM_VK_TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = SETS_PER_POOL,
                                           .poolSizeCount = PM_COUNT(sizes), .pPoolSizes = sizes};
        VkDescriptorPool *pool = &batch->descriptor_pools.items[pool_index];
        PM_VK_TRY_CREATE(vk->CreateDescriptorPool, device->handle, &info, pool, action, err);
        batch->descriptor_pools.count++;
    }
    batch->use.descriptor_sets++;
    VkDescriptorSetAllocateInfo info = {PM_VK_TYPE(DESCRIPTOR_SET_ALLOCATE_INFO),
                                        .descriptorPool = batch->descriptor_pools.items[pool_index],
                                        .descriptorSetCount = 1, .pSetLayouts = &layout};
    return pm_vulkan_check(vk->AllocateDescriptorSets(device->handle, &info, set), action, err);
}

/* Gives the start of the batch, and the end of each span counted from there. */
static VkResult read_clock(pumice_device *device, const pm_batch *batch, uint32_t spans, double *start, double *ends) {
    if (!has_timestamps(device, batch)) {
        *start = batch->use.submitted;
        ends[0] = pm_seconds() - *start;
        return VK_SUCCESS;
    }
    uint64_t ticks[TIMESTAMPS];
    VkResult result =
        device->vk.GetQueryPoolResults(device->handle, batch->timestamps, 0, spans + 1, sizeof ticks, ticks,
                                       sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    if (result != VK_SUCCESS)
        return result < VK_SUCCESS ? result : VK_ERROR_DEVICE_LOST; /* only that ends such a wait early */
    uint64_t mask = UINT64_MAX >> (64 - device->adapter.timestamp_bits);
    double tick = device->adapter.properties.limits.timestampPeriod * 1e-9;
    *start = (double)pm_profile_unwrap(&device->profile, ticks[0], mask) * tick;
    for (uint32_t i = 0; i < spans; i++)
        ends[i] = (double)((ticks[i + 1] - ticks[0]) & mask) * tick;
    return VK_SUCCESS;
}

VkResult pm_batch_report_times(pumice_device *device, const pm_batch *batch) {
    if (batch->use.timing == PM_TIME_NOTHING || batch->use.commands == 0)
        return VK_SUCCESS;
    uint32_t spans = batch->use.timing == PM_TIME_COMMANDS ? batch->use.commands : 1;
    double start, ends[TIMESTAMPS] = {0};
    VkResult result = read_clock(device, batch, spans, &start, ends);
    if (result != VK_SUCCESS)
        return result;
    if (batch->use.seconds)
        *batch->use.seconds += ends[spans - 1];
    pm_profile_add(&device->profile, batch->labels.items, batch->labels.count, start, ends);
    return VK_SUCCESS;
}
