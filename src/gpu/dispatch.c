/* Checks a dispatch against its kernel and the device's limits, and records it. */
#include "gpu/state.h"
#include "gpu/stream.h"

#include <inttypes.h>

/* Stands in for the multiply-adds of an invocation when the caller gives no estimate. */
enum { DEFAULT_WORK_PER_INVOCATION = 256 };

static const char group_check_source[] = {
#include "group_check.wgsl.inc"
};

static pumice_status resolve_binding(const pumice_device *device, const pumice_binding_info *needs,
                                     const pumice_dispatch_desc *desc, pm_access *access, pumice_error *err) {
    const pumice_binding *given = NULL;
    for (uint32_t i = 0; i < desc->binding_count; i++) {
        if (desc->bindings[i].group != needs->group || desc->bindings[i].binding != needs->binding)
            continue;
        if (given)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "it is bound twice");
        given = &desc->bindings[i];
    }
    if (!given)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the kernel uses it, but nothing is bound to it");
    pumice_range range = given->range;
    PM_TRY(pm_range_resolve(device, &range, "the range", err));

    uint64_t alignment = device->adapter.info.limits.binding_alignment;
    uint64_t most = device->adapter.info.limits.binding_bytes, least = PM_MAX(needs->least_bytes, 1);
    if (needs->uniform) {
        alignment = device->adapter.properties.limits.minUniformBufferOffsetAlignment;
        range.size = PM_MIN(range.size, PM_MIN(most, device->adapter.properties.limits.maxUniformBufferRange));
    }
    if (range.size < least)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "it has %" PRIu64 " bytes, and the kernel needs at least %" PRIu64,
                       range.size, least);
    if (range.size > most)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "it has %" PRIu64 " bytes, and the device binds at most %" PRIu64,
                       range.size, most);
    if (pm_range_start(range) & (alignment - 1))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "its offset, %" PRIu64 ", is not a multiple of %" PRIu64, range.offset,
                       alignment);
    *access = (pm_access){range, needs->written};
    return PUMICE_OK;
}

static pumice_status resolve_bindings(const pumice_device *device, const pumice_dispatch_desc *desc,
                                      pm_access *accesses, pumice_error *err) {
    const pumice_kernel_info *info = &desc->kernel->info;
    for (uint32_t i = 0; i < info->binding_count; i++) {
        const pumice_binding_info *needs = &info->bindings[i];
        pumice_status status = resolve_binding(device, needs, desc, &accesses[i], err);
        if (status != PUMICE_OK) {
            pm_error_prefix(err, "@group(%u) @binding(%u)", needs->group, needs->binding);
            return status;
        }
    }
    return PUMICE_OK;
}

static pumice_status bind_buffers(pumice_device *device, pm_batch *batch, const pumice_kernel *kernel,
                                  const pm_access *accesses, pumice_error *err) {
    const pm_pipeline *pipeline = &kernel->pipeline;
    uint32_t count = kernel->info.binding_count;
    VkDescriptorSet set = VK_NULL_HANDLE;
    if (count == 0)
        return PUMICE_OK;
    if (!pipeline->pushes_descriptors)
        PM_TRY(pm_batch_new_descriptor_set(device, batch, pipeline->set_layout, &set, err));

    VkDescriptorBufferInfo buffers[PM_MAX_BINDINGS];
    VkWriteDescriptorSet writes[PM_MAX_BINDINGS];
    for (uint32_t i = 0; i < count; i++) {
        pumice_range range = accesses[i].range;
        buffers[i] = (VkDescriptorBufferInfo){range.buffer->slice.buffer, pm_range_start(range), range.size};
        writes[i] = (VkWriteDescriptorSet){PM_VK_TYPE(WRITE_DESCRIPTOR_SET),
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = pm_descriptor_type(&kernel->info.bindings[i]),
                                           .pBufferInfo = &buffers[i]};
    }
    const VkPipelineBindPoint compute = VK_PIPELINE_BIND_POINT_COMPUTE;
    if (pipeline->pushes_descriptors) {
        device->vk.CmdPushDescriptorSetKHR(batch->commands, compute, pipeline->layout, 0, count, writes);
    } else {
        device->vk.UpdateDescriptorSets(device->handle, count, writes, 0, NULL);
        device->vk.CmdBindDescriptorSets(batch->commands, compute, pipeline->layout, 0, 1, &set, 0, NULL);
    }
    return PUMICE_OK;
}

static uint64_t estimate_work(const pumice_dispatch_desc *desc) {
    const uint32_t *size = desc->kernel->info.workgroup_size;
    double work = DEFAULT_WORK_PER_INVOCATION;
    for (int axis = 0; axis < 3; axis++)
        work *= (double)size[axis] * (desc->indirect.buffer ? 16 : desc->groups[axis]);
    return (uint64_t)PM_MIN(work, 1e18);
}

/* `accesses` holds the kernel's bindings, with room for one more. */
static pumice_status record(pumice_stream *stream, const pumice_dispatch_desc *desc, pm_access *accesses,
                            pumice_error *err) {
    const pm_vulkan *vk = &stream->device->vk;
    pumice_kernel *kernel = desc->kernel;
    const uint32_t *groups = desc->groups;
    pm_command command = {.paths = kernel->paths,
                          .accesses = accesses,
                          .access_count = kernel->info.binding_count,
                          .kernel = &kernel->resource,
                          .work = desc->work ? desc->work : estimate_work(desc),
                          .label = {kernel->label, kernel->name_size, {groups[0], groups[1], groups[2]}}};
    if (desc->indirect.buffer) {
        command.paths |= PM_VIA_INDIRECT;
        command.label.groups[0] = 0;
        accesses[command.access_count++] = (pm_access){desc->indirect, false};
    }
    PM_TRY(pm_stream_begin_command(stream, &command, err));

    pm_batch *batch = stream->open;
    if (batch->use.pipeline != kernel->pipeline.handle)
        vk->CmdBindPipeline(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline.handle);
    batch->use.pipeline = kernel->pipeline.handle;
    PM_TRY(bind_buffers(stream->device, batch, kernel, accesses, err));
    if (kernel->info.immediate_bytes)
        vk->CmdPushConstants(batch->commands, kernel->pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             PM_ROUND_UP(kernel->info.immediate_bytes, 4), desc->immediates);
    if (desc->indirect.buffer)
        vk->CmdDispatchIndirect(batch->commands, desc->indirect.buffer->slice.buffer, pm_range_start(desc->indirect));
    else
        vk->CmdDispatch(batch->commands, groups[0], groups[1], groups[2]);
    return pm_stream_end_command(stream, &command, err);
}

/* Group counts beyond the limits are undefined behaviour in Vulkan, so this fills `checked` with safe ones. */
static pumice_status check_groups_on_device(pumice_stream *stream, pumice_range counts, pumice_range checked,
                                            pumice_error *err) {
    if (!stream->group_check)
        PM_TRY(pumice_kernels_create(
            stream->device,
            PUMICE_DESC(pumice_kernel_desc, .source = group_check_source, .name = "(group check)", .unchecked = true),
            1, &stream->group_check, err));
    PM_TRY(pumice_stream_copy(stream, checked, counts, err));
    pumice_dispatch_desc check = {
        .kernel = stream->group_check, .groups = {1, 1, 1}, .immediates = stream->device->adapter.info.limits.groups};
    pm_access accesses[2] = {{checked, true}};
    return record(stream, &check, accesses, err);
}

static pumice_status record_indirect(pumice_stream *stream, pumice_dispatch_desc *desc, pm_access *accesses,
                                     pumice_error *err) {
    pumice_range *counts = &desc->indirect;
    PM_TRY(pm_range_resolve(stream->device, counts, "the range of group counts", err));
    if (counts->size < sizeof desc->groups || pm_range_start(*counts) % 4)
        return pm_fail(err, PUMICE_ERR_ARGUMENT,
                       "group counts take 12 bytes at a multiple of 4, not %" PRIu64 " at offset %" PRIu64,
                       counts->size, counts->offset);
    counts->size = sizeof desc->groups;
    if (desc->kernel->unchecked)
        return record(stream, desc, accesses, err);

    pumice_range checked = {.size = counts->size};
    PM_TRY(pm_buffer_allocate(stream->device, PUMICE_MEMORY_DEVICE, checked.size, &checked.buffer, err));
    pumice_status status = check_groups_on_device(stream, *counts, checked, err);
    *counts = checked;
    if (status == PUMICE_OK)
        status = record(stream, desc, accesses, err);
    pumice_buffer_destroy(checked.buffer);
    return status;
}

static pumice_status check_groups(const pumice_limits *limits, uint32_t groups[3], pumice_error *err) {
    for (int axis = 0; axis < 3; axis++) {
        groups[axis] = PM_MAX(groups[axis], 1);
        if (groups[axis] > limits->groups[axis])
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                           "%u groups along %c are more than the device's %u; spread them over the axes or over "
                           "several dispatches",
                           groups[axis], "xyz"[axis], limits -> groups[axis]);
    }
    return PUMICE_OK;
}

static pumice_status dispatch(pumice_stream *stream, pumice_dispatch_desc *desc, pumice_error *err) {
    uint32_t immediate_bytes = PM_ROUND_UP(desc->kernel->info.immediate_bytes, 4);
    uint32_t given_bytes = desc->immediates ? desc->immediate_size : 0;
    if (desc->kernel->device != stream->device)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the kernel belongs to another device");
    if (given_bytes < immediate_bytes)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the kernel takes %u bytes of immediates, and %u were given",
                       immediate_bytes, given_bytes);
    if (desc->binding_count && !desc->bindings)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "binding_count is %u, but bindings is NULL", desc->binding_count);
    if (!desc->indirect.buffer && desc->groups[0] == 0)
        return PUMICE_OK;

    pm_access accesses[PM_MAX_BINDINGS + 1];
    PM_TRY(resolve_bindings(stream->device, desc, accesses, err));
    if (desc->indirect.buffer)
        return record_indirect(stream, desc, accesses, err);
    PM_TRY(check_groups(&stream->device->adapter.info.limits, desc->groups, err));
    return record(stream, desc, accesses, err);
}

pumice_status pumice_stream_dispatch(pumice_stream *stream, const pumice_dispatch_desc *desc, pumice_error *err) {
    pumice_dispatch_desc options;
    PM_TRY(PM_DESC_READ(pumice_dispatch_desc, &options, desc, err));
    if (!options.kernel)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the dispatch has no kernel");
    pumice_status status = dispatch(stream, &options, err);
    if (status != PUMICE_OK)
        pm_error_prefix(err, "%s", options.kernel->info.name);
    return status;
}
