/* Turns what a Vulkan driver reports into Pumice's features and limits, and those back into a VkDevice. */
#include "gpu/adapter.h"

#include "base/memory.h"
#include "base/system.h"
#include "wgsl/wgsl.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    bool core_in_1_3;
    pumice_feature feature;
} extensions[PM_EXTENSION_COUNT] = {
    [PM_EXTENSION_SUBGROUP_SIZE] = {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, true, PUMICE_FEATURE_SUBGROUPS},
    [PM_EXTENSION_DOT] = {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, true, PUMICE_FEATURE_DOT},
    [PM_EXTENSION_MATRIX] = {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, false, PUMICE_FEATURE_MATRIX},
    [PM_EXTENSION_ATOMIC_FLOAT] = {VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, false, PUMICE_FEATURE_ATOMIC_F32},
    [PM_EXTENSION_PUSH_DESCRIPTORS] = {VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME, false, PUMICE_FEATURE_PUSH_DESCRIPTORS},
    [PM_EXTENSION_MEMORY_BUDGET] = {VK_EXT_MEMORY_BUDGET_EXTENSION_NAME},
    [PM_EXTENSION_NVIDIA_CORES] = {VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME},
    [PM_EXTENSION_AMD_CORES] = {VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME},
    [PM_EXTENSION_PORTABILITY] = {"VK_KHR_portability_subset"},
};

typedef struct feature_chain {
    VkPhysicalDeviceFeatures2 head;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceMaintenance4Features maintenance;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroup_size;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic_float;
} feature_chain;

typedef struct property_chain {
    VkPhysicalDeviceProperties2 head;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceMaintenance4Properties maintenance;
    VkPhysicalDeviceSubgroupSizeControlProperties subgroup_size;
    VkPhysicalDeviceShaderIntegerDotProductProperties dot;
    VkPhysicalDevicePushDescriptorPropertiesKHR push;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
    VkPhysicalDeviceShaderCorePropertiesAMD amd;
} property_chain;

#define LINK(chain, member, type)                         \
    do {                                                  \
        (chain)->member.sType = VK_STRUCTURE_TYPE_##type; \
        (chain)->member.pNext = (chain)->head.pNext;      \
        (chain)->head.pNext = &(chain)->member;           \
    } while (0)

/* Whether the device has the extension, and its feature is among `features`. */
static bool uses(const pm_adapter *adapter, pm_extension extension, uint32_t features) {
    bool core = extensions[extension].core_in_1_3 && adapter->version >= VK_API_VERSION_1_3;
    return (adapter->lists[extension] || core) && (features & extensions[extension].feature);
}

static void link_features(feature_chain *chain, const pm_adapter *adapter, uint32_t features) {
    *chain = (feature_chain){.head = {PM_VK_TYPE(PHYSICAL_DEVICE_FEATURES_2)}};
    LINK(chain, v11, PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
    LINK(chain, v12, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    if (adapter->version >= VK_API_VERSION_1_3)
        LINK(chain, maintenance, PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES);
    if (uses(adapter, PM_EXTENSION_SUBGROUP_SIZE, features))
        LINK(chain, subgroup_size, PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
    if (uses(adapter, PM_EXTENSION_DOT, features))
        LINK(chain, dot, PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
    if (uses(adapter, PM_EXTENSION_MATRIX, features))
        LINK(chain, matrix, PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    if (uses(adapter, PM_EXTENSION_ATOMIC_FLOAT, features))
        LINK(chain, atomic_float, PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT);
}

static void query_features(feature_chain *chain, const pm_adapter *adapter, const pm_vulkan *vk) {
    link_features(chain, adapter, UINT32_MAX);
    vk->GetPhysicalDeviceFeatures2(adapter->physical, &chain->head);
}

static void query_properties(property_chain *chain, const pm_adapter *adapter, const pm_vulkan *vk) {
    *chain = (property_chain){.head = {PM_VK_TYPE(PHYSICAL_DEVICE_PROPERTIES_2)}};
    LINK(chain, v11, PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    LINK(chain, v12, PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    if (adapter->version >= VK_API_VERSION_1_3)
        LINK(chain, maintenance, PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
    if (uses(adapter, PM_EXTENSION_SUBGROUP_SIZE, UINT32_MAX))
        LINK(chain, subgroup_size, PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
    if (uses(adapter, PM_EXTENSION_DOT, UINT32_MAX))
        LINK(chain, dot, PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
    if (uses(adapter, PM_EXTENSION_PUSH_DESCRIPTORS, UINT32_MAX))
        LINK(chain, push, PHYSICAL_DEVICE_PUSH_DESCRIPTOR_PROPERTIES_KHR);
    if (adapter->lists[PM_EXTENSION_NVIDIA_CORES])
        LINK(chain, nvidia, PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
    if (adapter->lists[PM_EXTENSION_AMD_CORES])
        LINK(chain, amd, PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD);
    vk->GetPhysicalDeviceProperties2(adapter->physical, &chain->head);
}

static uint32_t count_processors(const property_chain *chain) {
    const VkPhysicalDeviceShaderCorePropertiesAMD *amd = &chain->amd;
    uint32_t compute_units = amd->shaderEngineCount * amd->shaderArraysPerEngineCount * amd->computeUnitsPerShaderArray;
    return PM_MAX(chain->nvidia.shaderSMCount, compute_units);
}

static pumice_status find_extensions(pm_adapter *adapter, const pm_vulkan *vk, pumice_error *err) {
    const char *action = "list a device's extensions";
    uint32_t count = 0;
    PM_TRY(pm_vulkan_check(vk->EnumerateDeviceExtensionProperties(adapter->physical, NULL, &count, NULL), action, err));
    VkExtensionProperties *listed = PM_NEW(VkExtensionProperties, count);
    if (!listed)
        return pm_fail_memory(err);
    VkResult result = vk->EnumerateDeviceExtensionProperties(adapter->physical, NULL, &count, listed);
    for (uint32_t i = 0; result >= VK_SUCCESS && i < count; i++)
        for (int e = 0; e < PM_EXTENSION_COUNT; e++)
            adapter->lists[e] |= strcmp(listed[i].extensionName, extensions[e].name) == 0;
    pm_free(listed);
    return pm_vulkan_check(result, action, err);
}

/* A queue that cannot draw starts dependent kernels sooner. One that can be timed comes first. */
static int merit_of(const VkQueueFamilyProperties *family) {
    if (!(family->queueFlags & VK_QUEUE_COMPUTE_BIT))
        return 0;
    return 1 + 2 * (family->timestampValidBits > 0) + !(family->queueFlags & VK_QUEUE_GRAPHICS_BIT);
}

static bool find_queue_family(pm_adapter *adapter, const pm_vulkan *vk, uint32_t wanted) {
    VkQueueFamilyProperties families[32];
    uint32_t count = PM_COUNT(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(adapter->physical, &count, families);
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (merit_of(&families[i]) > best && (wanted == VK_QUEUE_FAMILY_IGNORED || wanted == i)) {
            best = merit_of(&families[i]);
            adapter->queue_family = i;
            adapter->timestamp_bits = families[i].timestampValidBits;
        }
    }
    return best > 0;
}

static bool scalar_of(uint32_t component_type, pumice_scalar *scalar) {
    static const uint32_t types[] = {
        [PUMICE_SCALAR_F32] = VK_COMPONENT_TYPE_FLOAT32_NV, [PUMICE_SCALAR_F16] = VK_COMPONENT_TYPE_FLOAT16_NV,
        [PUMICE_SCALAR_I32] = VK_COMPONENT_TYPE_SINT32_NV,  [PUMICE_SCALAR_U32] = VK_COMPONENT_TYPE_UINT32_NV,
        [PUMICE_SCALAR_I8] = VK_COMPONENT_TYPE_SINT8_NV,    [PUMICE_SCALAR_U8] = VK_COMPONENT_TYPE_UINT8_NV,
    };
    for (size_t i = 0; i < PM_COUNT(types); i++) {
        if (types[i] == component_type) {
            *scalar = (pumice_scalar)i;
            return true;
        }
    }
    return false;
}

static void find_matrix_shapes(pm_adapter *adapter, const pm_vulkan *vk) {
    VkCooperativeMatrixPropertiesKHR listed[128];
    uint32_t count = PM_COUNT(listed);
    for (uint32_t i = 0; i < count; i++)
        listed[i] = (VkCooperativeMatrixPropertiesKHR){PM_VK_TYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
    if (!vk->GetPhysicalDeviceCooperativeMatrixPropertiesKHR ||
        vk->GetPhysicalDeviceCooperativeMatrixPropertiesKHR(adapter->physical, &count, listed) < VK_SUCCESS)
        return;
    for (uint32_t i = 0; i < count && adapter->info.matrix_shape_count < PM_MAX_MATRIX_SHAPES; i++) {
        const VkCooperativeMatrixPropertiesKHR *entry = &listed[i];
        pumice_matrix_shape shape = {entry->MSize, entry->NSize, entry->KSize};
        if (entry->scope == VK_SCOPE_SUBGROUP_NV && !entry->saturatingAccumulation && entry->AType == entry->BType &&
            entry->CType == entry->ResultType && scalar_of(entry->AType, &shape.operand) &&
            scalar_of(entry->CType, &shape.result))
            adapter->matrix_shapes[adapter->info.matrix_shape_count++] = shape;
    }
}

static bool has_subgroups(const feature_chain *has, const property_chain *properties) {
    const VkSubgroupFeatureFlags operations =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
        VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT;
    const VkPhysicalDeviceSubgroupSizeControlProperties *sizes = &properties->subgroup_size;
    bool size_known = sizes->minSubgroupSize == sizes->maxSubgroupSize ||
                      (sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
    return (properties->v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
           (properties->v11.subgroupSupportedOperations & operations) == operations && size_known &&
           has->subgroup_size.subgroupSizeControl && has->subgroup_size.computeFullSubgroups &&
           has->v12.shaderSubgroupExtendedTypes;
}

static uint32_t offered_features(const pm_adapter *adapter, const feature_chain *has,
                                 const property_chain *properties) {
    /* A software driver accelerates nothing, but it is where kernels with dot products get tested. */
    bool fast_dot =
        properties->dot.integerDotProduct4x8BitPackedSignedAccelerated || adapter->info.kind == PUMICE_DEVICE_SOFTWARE;
    uint32_t features = 0;
    if (has->v12.shaderFloat16 && has->v11.storageBuffer16BitAccess)
        features |= PUMICE_FEATURE_F16;
    if (has_subgroups(has, properties))
        features |= PUMICE_FEATURE_SUBGROUPS;
    if (has->dot.shaderIntegerDotProduct && fast_dot)
        features |= PUMICE_FEATURE_DOT;
    if (has->matrix.cooperativeMatrix && has->v12.vulkanMemoryModel && has->v12.vulkanMemoryModelDeviceScope)
        features |= PUMICE_FEATURE_MATRIX;
    if (adapter->lists[PM_EXTENSION_PUSH_DESCRIPTORS])
        features |= PUMICE_FEATURE_PUSH_DESCRIPTORS;
    if (has->head.features.shaderInt64)
        features |= PUMICE_FEATURE_I64;
    if (has->head.features.shaderFloat64)
        features |= PUMICE_FEATURE_F64;
    if (has->v12.shaderBufferInt64Atomics && has->v12.shaderSharedInt64Atomics)
        features |= PUMICE_FEATURE_ATOMIC_I64;
    if (has->atomic_float.shaderBufferFloat32Atomics && has->atomic_float.shaderBufferFloat32AtomicAdd)
        features |= PUMICE_FEATURE_ATOMIC_F32;
    return features;
}

static void settle_features(pm_adapter *adapter, const pm_vulkan *vk, uint32_t features,
                            const property_chain *properties) {
    const uint32_t matrix_needs = PUMICE_FEATURE_MATRIX | PUMICE_FEATURE_F16 | PUMICE_FEATURE_SUBGROUPS;
    if ((features & matrix_needs) == matrix_needs)
        find_matrix_shapes(adapter, vk);
    if (adapter->info.matrix_shape_count == 0)
        features &= ~(uint32_t)PUMICE_FEATURE_MATRIX;
    if (!(features & PUMICE_FEATURE_I64))
        features &= ~(uint32_t)PUMICE_FEATURE_ATOMIC_I64;
    if (features & PUMICE_FEATURE_SUBGROUPS) {
        const VkPhysicalDeviceSubgroupSizeControlProperties *sizes = &properties->subgroup_size;
        adapter->info.subgroup_size = PM_MAX(sizes->minSubgroupSize, PM_MIN(32, sizes->maxSubgroupSize));
        adapter->pins_subgroup_size = sizes->minSubgroupSize != sizes->maxSubgroupSize;
        adapter->pinned_subgroups = sizes->maxComputeWorkgroupSubgroups;
    }
    if (features & PUMICE_FEATURE_PUSH_DESCRIPTORS)
        adapter->push_descriptors = properties->push.maxPushDescriptors;
    adapter->info.features = features;
}

#define TIGHTER(own, asked) ((asked) && (asked) < (own) ? (asked) : (own))

static void settle_limits(pm_adapter *adapter, const pumice_limits *asked) {
    const VkPhysicalDeviceLimits *own = &adapter->properties.limits;
    pumice_limits *limits = &adapter->info.limits;
    uint64_t binding_bytes = PM_MIN(own->maxStorageBufferRange, adapter->allocation_bytes);
    uint32_t storage_buffers = PM_MIN(
        PM_MIN(own->maxPerStageDescriptorStorageBuffers, own->maxDescriptorSetStorageBuffers), PM_MAX_STORAGE_BUFFERS);
    limits->binding_bytes = TIGHTER(binding_bytes, asked->binding_bytes);
    limits->binding_alignment = PM_MAX((uint32_t)own->minStorageBufferOffsetAlignment, asked->binding_alignment);
    limits->storage_buffers = TIGHTER(storage_buffers, asked->storage_buffers);
    limits->immediate_bytes = TIGHTER(own->maxPushConstantsSize, asked->immediate_bytes);
    limits->workgroup_bytes = TIGHTER(own->maxComputeSharedMemorySize, asked->workgroup_bytes);
    limits->invocations = TIGHTER(own->maxComputeWorkGroupInvocations, asked->invocations);
    for (int axis = 0; axis < 3; axis++) {
        limits->workgroup_size[axis] = TIGHTER(own->maxComputeWorkGroupSize[axis], asked->workgroup_size[axis]);
        limits->groups[axis] = TIGHTER(own->maxComputeWorkGroupCount[axis], asked->groups[axis]);
    }
}

static void point_info_at_own_text(pm_adapter *adapter) {
    adapter->info.name = adapter->name;
    adapter->info.driver = adapter->driver;
    adapter->info.uuid = adapter->uuid;
    adapter->info.reason = adapter->reason;
    adapter->info.matrix_shapes = adapter->matrix_shapes;
}

void pm_adapter_copy(pm_adapter *to, const pm_adapter *from) {
    *to = *from;
    point_info_at_own_text(to);
}

void pm_adapter_describe_cpu(pm_adapter *adapter, const pumice_device_desc *desc) {
    *adapter = (pm_adapter){.info = {.kind = PUMICE_DEVICE_CPU, .usable = true, .threads = desc->threads}};
    point_info_at_own_text(adapter);
    pm_cpu_name(adapter->name, sizeof adapter->name);
    snprintf(adapter->driver, sizeof adapter->driver, "Pumice %s", pumice_version());
    adapter->info.memory_bytes = pm_host_memory_bytes();
    if (desc->disable & PUMICE_FEATURE_SIMD)
        return;
    if (pm_cpu_has_dots() && !(desc->disable & PUMICE_FEATURE_DOT))
        adapter->info.features = PUMICE_FEATURE_SIMD | PUMICE_FEATURE_DOT;
    else if (pm_cpu_has_avx2())
        adapter->info.features = PUMICE_FEATURE_SIMD;
}

static pumice_device_kind kind_of(VkPhysicalDeviceType type) {
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return PUMICE_DEVICE_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
        return PUMICE_DEVICE_INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return PUMICE_DEVICE_SOFTWARE;
    default:
        return PUMICE_DEVICE_VIRTUAL;
    }
}

static void describe_basics(pm_adapter *adapter, const pm_vulkan *vk) {
    vk->GetPhysicalDeviceProperties(adapter->physical, &adapter->properties);
    vk->GetPhysicalDeviceMemoryProperties(adapter->physical, &adapter->memory);
    memcpy(adapter->name, adapter->properties.deviceName, sizeof adapter->name);
    adapter->version = PM_MIN(vk->version, adapter->properties.apiVersion);
    adapter->info.kind = kind_of(adapter->properties.deviceType);
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++)
        if (adapter->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            adapter->info.memory_bytes = PM_MAX(adapter->info.memory_bytes, adapter->memory.memoryHeaps[i].size);
}

static void spell_uuid(char *text, const uint8_t uuid[VK_UUID_SIZE]) {
    for (size_t i = 0; i < VK_UUID_SIZE; i++)
        text += snprintf(text, sizeof "-00", "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
}

/* Subnormals of f16 are asked for only where that leaves those of f32 free. NVIDIA's driver has no mode for the
 * latter and keeps the former anyway; when asked, it slows every f32 division and exponential. */
static uint32_t specials_of(const VkPhysicalDeviceVulkan12Properties *v12) {
    bool is_independent = v12->denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE &&
                          (v12->shaderDenormPreserveFloat32 || v12->shaderDenormFlushToZeroFloat32);
    return (v12->shaderSignedZeroInfNanPreserveFloat32 ? PM_F32_NAN : 0) |
           (v12->shaderSignedZeroInfNanPreserveFloat16 ? PM_F16_NAN : 0) |
           (v12->shaderDenormPreserveFloat16 && is_independent ? PM_F16_SUBNORMALS : 0);
}

pumice_status pm_adapter_describe(pm_adapter *adapter, const pm_vulkan *vk, VkPhysicalDevice physical,
                                  uint32_t queue_family, const pumice_device_desc *desc, pumice_error *err) {
    *adapter = (pm_adapter){.info = {.threads = desc->threads}, .physical = physical};
    point_info_at_own_text(adapter);
    describe_basics(adapter, vk);
    if (adapter->version < VK_API_VERSION_1_2) {
        snprintf(adapter->reason, sizeof adapter->reason, "has Vulkan %u.%u, and Pumice needs 1.2",
                 VK_API_VERSION_MAJOR(adapter->version), VK_API_VERSION_MINOR(adapter->version));
        return PUMICE_OK;
    }
    if (!find_queue_family(adapter, vk, queue_family)) {
        snprintf(adapter->reason, sizeof adapter->reason, "has no queue for compute work");
        return PUMICE_OK;
    }
    pumice_error failure;
    if (find_extensions(adapter, vk, &failure) != PUMICE_OK) {
        /* One failing driver must not hide the other devices. */
        snprintf(adapter->reason, sizeof adapter->reason, "%.*s", (int)sizeof adapter->reason - 1, failure.message);
        return failure.status == PUMICE_ERR_MEMORY ? pm_pass_on(&failure, err) : PUMICE_OK;
    }

    feature_chain has;
    property_chain properties;
    query_features(&has, adapter, vk);
    query_properties(&properties, adapter, vk);
    snprintf(adapter->driver, sizeof adapter->driver, "%s %s", properties.v12.driverName, properties.v12.driverInfo);
    adapter->info.processors = count_processors(&properties);
    spell_uuid(adapter->uuid, properties.v11.deviceUUID);
    adapter->allocation_bytes = TIGHTER(properties.v11.maxMemoryAllocationSize, properties.maintenance.maxBufferSize);
    settle_features(adapter, vk, offered_features(adapter, &has, &properties) & ~desc->disable, &properties);
    settle_limits(adapter, &desc->limits);
    adapter->has_f16_uniforms = has.v11.uniformAndStorageBuffer16BitAccess;
    adapter->has_f16_immediates = has.v11.storagePushConstant16;
    adapter->specials = specials_of(&properties.v12);
    adapter->info.usable = true;
    return PUMICE_OK;
}

/* Robust buffer access stays off: it costs time, and checked kernels bound their own accesses. */
static void choose_features(feature_chain *use, const feature_chain *has, uint32_t features) {
    VkBool32 f16 = (features & PUMICE_FEATURE_F16) != 0;
    VkBool32 atomic_i64 = (features & PUMICE_FEATURE_ATOMIC_I64) != 0;
    use->head.features.shaderInt16 = has->head.features.shaderInt16;
    use->head.features.shaderInt64 = (features & PUMICE_FEATURE_I64) != 0;
    use->head.features.shaderFloat64 = (features & PUMICE_FEATURE_F64) != 0;
    use->v11.storageBuffer16BitAccess = f16;
    use->v11.uniformAndStorageBuffer16BitAccess = f16 && has->v11.uniformAndStorageBuffer16BitAccess;
    use->v11.storagePushConstant16 = f16 && has->v11.storagePushConstant16;
    use->v12.shaderFloat16 = f16;
    use->v12.shaderInt8 = has->v12.shaderInt8;
    use->v12.storageBuffer8BitAccess = has->v12.storageBuffer8BitAccess;
    use->v12.shaderBufferInt64Atomics = use->v12.shaderSharedInt64Atomics = atomic_i64;
    use->v12.shaderSubgroupExtendedTypes = has->v12.shaderSubgroupExtendedTypes;
    use->v12.subgroupBroadcastDynamicId = has->v12.subgroupBroadcastDynamicId;
    use->v12.scalarBlockLayout = has->v12.scalarBlockLayout;
    use->v12.uniformBufferStandardLayout = has->v12.uniformBufferStandardLayout;
    /* The model without its device scope would forbid the atomics of kernels that do not even use it. */
    use->v12.vulkanMemoryModel = use->v12.vulkanMemoryModelDeviceScope = has->v12.vulkanMemoryModelDeviceScope;
    use->v12.timelineSemaphore = VK_TRUE;
    /* These count only where link_features has linked them. */
    use->maintenance.maintenance4 = has->maintenance.maintenance4;
    use->subgroup_size.subgroupSizeControl = use->subgroup_size.computeFullSubgroups = VK_TRUE;
    use->dot.shaderIntegerDotProduct = VK_TRUE;
    use->matrix.cooperativeMatrix = VK_TRUE;
    use->atomic_float.shaderBufferFloat32Atomics = use->atomic_float.shaderBufferFloat32AtomicAdd = VK_TRUE;
    use->atomic_float.shaderSharedFloat32Atomics = has->atomic_float.shaderSharedFloat32Atomics;
    use->atomic_float.shaderSharedFloat32AtomicAdd = has->atomic_float.shaderSharedFloat32AtomicAdd;
}

pumice_status pm_adapter_open(const pm_adapter *adapter, const pm_vulkan *vk, VkDevice *device, pumice_error *err) {
    feature_chain has, use;
    query_features(&has, adapter, vk);
    link_features(&use, adapter, adapter->info.features);
    choose_features(&use, &has, adapter->info.features);

    const char *names[PM_EXTENSION_COUNT];
    uint32_t name_count = 0;
    for (int e = 0; e < PM_EXTENSION_COUNT; e++)
        if (adapter->lists[e] && (e == PM_EXTENSION_PORTABILITY || (adapter->info.features & extensions[e].feature)))
            names[name_count++] = extensions[e].name;

    VkDeviceQueueCreateInfo queue = {PM_VK_TYPE(DEVICE_QUEUE_CREATE_INFO), .queueFamilyIndex = adapter->queue_family,
                                     .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {PM_VK_TYPE(DEVICE_CREATE_INFO),      .pNext = &use.head,
                               .queueCreateInfoCount = 1,           .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = name_count, .ppEnabledExtensionNames = names};
    PM_VK_TRY_CREATE(vk->CreateDevice, adapter->physical, &info, device, "open the device", err);
    return PUMICE_OK;
}

uint64_t pm_adapter_free_bytes(const pm_adapter *adapter, const pm_vulkan *vk) {
    if (!adapter->lists[PM_EXTENSION_MEMORY_BUDGET])
        return adapter->info.memory_bytes;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT heaps = {PM_VK_TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
    VkPhysicalDeviceMemoryProperties2 memory = {PM_VK_TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2), .pNext = &heaps};
    vk->GetPhysicalDeviceMemoryProperties2(adapter->physical, &memory);
    uint64_t most = 0;
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++)
        if (adapter->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            most = PM_MAX(most, heaps.heapBudget[i] - PM_MIN(heaps.heapUsage[i], heaps.heapBudget[i]));
    return most;
}
