/* Checks a kernel against the device, and has the driver compile it or fetch it from the cache. */
#include "gpu/pipeline.h"

#include "gpu/reflect.h"
#include "gpu/state.h"
#include "wgsl/spirv.h"

#include <inttypes.h>
#include <string.h>

static bool uses_subgroups(const pumice_kernel_info *kernel) {
    return kernel->features & (PUMICE_FEATURE_SUBGROUPS | PUMICE_FEATURE_MATRIX);
}

static pumice_status check_limit(uint64_t used, uint64_t most, const char *what, pumice_error *err) {
    if (used <= most)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the kernel has %" PRIu64 " %s, and the device allows %" PRIu64, used,
                   what, most);
}

static pumice_status check_workgroup(const pm_adapter *adapter, const pumice_kernel_info *kernel, pumice_error *err) {
    static const char *const along[] = {"invocations along x", "invocations along y", "invocations along z"};
    const pumice_limits *limits = &adapter->info.limits;
    const uint32_t *size = kernel->workgroup_size;
    for (int axis = 0; axis < 3; axis++)
        PM_TRY(check_limit(size[axis], limits->workgroup_size[axis], along[axis], err));
    uint64_t invocations = (uint64_t)size[0] * size[1] * size[2];
    PM_TRY(check_limit(invocations, limits->invocations, "invocations in a workgroup", err));
    if (uses_subgroups(kernel) && adapter->pins_subgroup_size)
        PM_TRY(check_limit(PM_DIVIDE_UP(invocations, adapter->info.subgroup_size), adapter->pinned_subgroups,
                           "subgroups in a workgroup", err));
    if ((kernel->features & PUMICE_FEATURE_MATRIX) && size[0] % adapter->info.subgroup_size)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "subgroup matrices need a workgroup whose x size is a multiple of %u, and this one's is %u",
                       adapter->info.subgroup_size, size[0]);
    return check_limit(kernel->workgroup_bytes, limits->workgroup_bytes, "bytes of workgroup memory", err);
}

static pumice_status check_features(const pm_adapter *adapter, const pumice_kernel_info *kernel, pumice_error *err) {
    uint32_t missing = kernel->features & ~adapter->info.features;
    const char *lacking = pumice_feature_name((pumice_feature)(missing & (0U - missing)));
    if (!adapter->has_f16_uniforms &&
        pm_spirv_declares(kernel->spirv, kernel->spirv_bytes, CAPABILITY_UNIFORM_AND_STORAGE_BUFFER16_BIT_ACCESS))
        lacking = "f16 in uniform buffers";
    if (!adapter->has_f16_immediates &&
        pm_spirv_declares(kernel->spirv, kernel->spirv_bytes, CAPABILITY_STORAGE_PUSH_CONSTANT16))
        lacking = "f16 in immediates";
    if (lacking)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the kernel needs the feature %s, which the device lacks", lacking);
    return PUMICE_OK;
}

static pumice_status check_limits(const pm_adapter *adapter, const pumice_kernel_info *kernel, pumice_error *err) {
    uint32_t uniforms = 0;
    for (uint32_t i = 0; i < kernel->binding_count; i++)
        uniforms += kernel->bindings[i].uniform;
    const pumice_limits *limits = &adapter->info.limits;
    uint32_t most_uniforms =
        PM_MIN(adapter->properties.limits.maxPerStageDescriptorUniformBuffers, PM_MAX_UNIFORM_BUFFERS);
    PM_TRY(check_limit(kernel->binding_count - uniforms, limits->storage_buffers, "storage buffers", err));
    PM_TRY(check_limit(uniforms, most_uniforms, "uniform buffers", err));
    PM_TRY(check_limit(kernel->immediate_bytes, limits->immediate_bytes, "bytes of immediates", err));
    return check_workgroup(adapter, kernel, err);
}

static pumice_status create_layout(pumice_device *device, const pumice_kernel_info *kernel, pm_pipeline *pipeline,
                                   pumice_error *err) {
    const pm_vulkan *vk = &device->vk;
    const char *action = "create a pipeline's layout";
    VkDescriptorSetLayoutBinding bindings[PM_MAX_BINDINGS];
    for (uint32_t i = 0; i < kernel->binding_count; i++)
        bindings[i] =
            (VkDescriptorSetLayoutBinding){i, pm_descriptor_type(&kernel->bindings[i]), 1, VK_SHADER_STAGE_COMPUTE_BIT};
    pipeline->pushes_descriptors = kernel->binding_count && kernel->binding_count <= device->adapter.push_descriptors;
    VkDescriptorSetLayoutCreateInfo set = {
        PM_VK_TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
        .flags = pipeline->pushes_descriptors ? VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR : 0,
        .bindingCount = kernel->binding_count, .pBindings = bindings};
    PM_VK_TRY_CREATE(vk->CreateDescriptorSetLayout, device->handle, &set, &pipeline->set_layout, action, err);

    VkPushConstantRange immediates = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PM_ROUND_UP(kernel->immediate_bytes, 4)};
    VkPipelineLayoutCreateInfo layout = {
        PM_VK_TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &pipeline->set_layout,
        .pushConstantRangeCount = immediates.size ? 1 : 0, .pPushConstantRanges = &immediates};
    PM_VK_TRY_CREATE(vk->CreatePipelineLayout, device->handle, &layout, &pipeline->layout, action, err);
    return PUMICE_OK;
}

static pumice_status compile(pumice_device *device, const pumice_kernel_info *kernel, const uint32_t *words,
                             const char *entry, VkPipelineCache cache, pm_pipeline *pipeline, pumice_error *err) {
    const pm_vulkan *vk = &device->vk;
    const char *action = "compile the kernel for the device";
    VkComputePipelineCreateInfo info = {
        PM_VK_TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = pipeline->layout,
        .stage = {PM_VK_TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = entry}};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned = {
        PM_VK_TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
        .requiredSubgroupSize = device->adapter.info.subgroup_size};
    if (uses_subgroups(kernel) && device->adapter.pins_subgroup_size)
        info.stage.pNext = &pinned;
    if (uses_subgroups(kernel) && kernel->workgroup_size[0] % pinned.requiredSubgroupSize == 0)
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;

    VkShaderModuleCreateInfo module = {PM_VK_TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = kernel->spirv_bytes,
                                       .pCode = words};
    PM_VK_TRY_CREATE(vk->CreateShaderModule, device->handle, &module, &info.stage.module, action, err);
    VkResult result = vk->CreateComputePipelines(device->handle, cache, 1, &info, NULL, &pipeline->handle);
    vk->DestroyShaderModule(device->handle, info.stage.module, NULL);
    return pm_vulkan_check(result, action, err);
}

pm_digest pm_driver_digest(const pm_adapter *adapter) {
    const VkPhysicalDeviceProperties *properties = &adapter->properties;
    uint32_t identity[] = {properties->vendorID, properties->deviceID, properties->driverVersion,
                           adapter->info.features, adapter->info.subgroup_size};
    pm_digest key = {0};
    pm_digest_add(&key, identity, sizeof identity);
    pm_digest_add(&key, properties->pipelineCacheUUID, VK_UUID_SIZE);
    pm_digest_add(&key, adapter->driver, strlen(adapter->driver));
    return key;
}

/* The SPIR-V is the key and not its source, so that a new compiler never meets an old one's output. */
static pm_digest cache_key(const pm_adapter *adapter, const pumice_kernel_info *kernel, const char *entry) {
    pm_digest key = pm_driver_digest(adapter);
    pm_digest_add(&key, kernel->spirv, kernel->spirv_bytes);
    pm_digest_add(&key, entry, strlen(entry));
    return key;
}

static void store(pumice_device *device, VkPipelineCache cache, pm_digest key) {
    size_t size = 0;
    if (device->vk.GetPipelineCacheData(device->handle, cache, &size, NULL) != VK_SUCCESS)
        return;
    void *bytes = pm_alloc(size, 1);
    pumice_error error;
    if (bytes && device->vk.GetPipelineCacheData(device->handle, cache, &size, bytes) == VK_SUCCESS &&
        pm_cache_store(device->kernels.cache_folder, key, bytes, size, &error) != PUMICE_OK)
        pm_log(&device->logger, PUMICE_LOG_DEBUG, "a pipeline was not cached: %s", error.message);
    pm_free(bytes);
    uint64_t before = atomic_fetch_add(&device->kernels.stored_bytes, size);
    if (before == 0 || before / PM_CACHE_PRUNE_BYTES != (before + size) / PM_CACHE_PRUNE_BYTES)
        pm_cache_prune(device->kernels.cache_folder);
}

pumice_status pm_pipeline_create(pumice_device *device, const pumice_kernel_info *kernel, const uint32_t *words,
                                 const char *entry, pm_pipeline *pipeline, pumice_error *err) {
    PM_TRY(check_features(&device->adapter, kernel, err));
    PM_TRY(check_limits(&device->adapter, kernel, err));
    PM_TRY(create_layout(device, kernel, pipeline, err));
    if (!device->kernels.cache_folder)
        return compile(device, kernel, words, entry, VK_NULL_HANDLE, pipeline, err);

    /* Each pipeline gets a VkPipelineCache of its own: a shared one would make the threads take turns. */
    pm_digest key = cache_key(&device->adapter, kernel, entry);
    pm_cache_entry cached = pm_cache_load(device->kernels.cache_folder, key);
    VkPipelineCacheCreateInfo info = {PM_VK_TYPE(PIPELINE_CACHE_CREATE_INFO), .initialDataSize = cached.size,
                                      .pInitialData = cached.bytes};
    VkPipelineCache cache = VK_NULL_HANDLE;
    if (device->vk.CreatePipelineCache(device->handle, &info, NULL, &cache) != VK_SUCCESS)
        cache = VK_NULL_HANDLE;
    pm_file_unmap(&cached.file);
    pumice_status status = compile(device, kernel, words, entry, cache, pipeline, err);
    if (status == PUMICE_OK && cache && cached.size == 0)
        store(device, cache, key);
    device->vk.DestroyPipelineCache(device->handle, cache, NULL);
    return status;
}

void pm_pipeline_destroy(pumice_device *device, pm_pipeline *pipeline) {
    device->vk.DestroyPipeline(device->handle, pipeline->handle, NULL);
    device->vk.DestroyPipelineLayout(device->handle, pipeline->layout, NULL);
    device->vk.DestroyDescriptorSetLayout(device->handle, pipeline->set_layout, NULL);
}
