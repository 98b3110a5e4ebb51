#include "devices/idle.h"

#include "backend/gpu/tensors.h"
#include "check/rehearsal.h"
#include "gpu/batch.h"
#include "gpu/state.h"
#include "stand_in.h"

#include <stdio.h>
#include <string.h>

enum { TILE = 16, SLOWDOWN = 100, WATCHDOG_SECONDS = 2 };

static idle_pose posed;
static uint64_t total_work, most_work;

static VkResult create_nothing(VkDevice device, VkPipelineCache cache, uint32_t count,
                               const VkComputePipelineCreateInfo *infos, const VkAllocationCallbacks *allocator,
                               VkPipeline *pipelines) {
    (void)device, (void)cache, (void)count, (void)allocator;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *pinned = infos->stage.pNext;
    CHECK_THAT(!pinned || (infos->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT),
               "a workgroup does not fill its subgroups of %u", pinned->requiredSubgroupSize);
    *pipelines = VK_NULL_HANDLE;
    return VK_SUCCESS;
}

static void do_nothing(void) {
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAP(name, ...)                                                   \
    pumice_status __real_##name(__VA_ARGS__), __wrap_##name(__VA_ARGS__); \
    pumice_status __wrap_##name(__VA_ARGS__)

WRAP(pm_queue_submit, pumice_device *device, const pm_submission *submission, uint64_t *ticket, pumice_error *err) {
    uint64_t work = submission->batch ? submission->batch->use.work : 0;
    total_work += work;
    most_work = PM_MAX(most_work, work);
    return __real_pm_queue_submit(device, submission, ticket, err);
}

/* Nothing will write these, and a driver's new memory may hold anything. */
WRAP(pumice_buffer_create, pumice_device *device, const pumice_buffer_desc *desc, pumice_buffer **buffer,
     pumice_error *err) {
    PM_TRY(__real_pumice_buffer_create(device, desc, buffer, err));
    if (desc && desc->memory == PUMICE_MEMORY_READBACK)
        memset(pumice_buffer_mapped(*buffer), 0, pumice_buffer_size(*buffer));
    return PUMICE_OK;
}

/* Four lanes share a line, in pairs of columns, or eight where a lane holds a single pair. */
WRAP(pm_lanes_discover, pumice_device *device, pm_lanes *lanes, pumice_error *err) {
    (void)device, (void)err;
    static pm_lane_elements held[3 * 128];
    uint32_t size = posed.subgroup_size, shares = size > 64 ? 8 : 4, run = TILE / shares;
    for (uint32_t i = 0; i < 3 * size; i++)
        for (uint32_t e = 0; e < PM_MOST_LANE_ELEMENTS; e++) {
            uint32_t line = i % size / shares + e / run * (size / shares);
            uint32_t column = i % shares * 2 + e % 2 + e % run / 2 * 2 * shares;
            held[i][e] = e < TILE * TILE / size ? line * TILE + column : UINT32_MAX;
        }
    *lanes = posed.has_matrices ? pm_lanes_fit(TILE, size, held) : (pm_lanes){0};
    CHECK(lanes->operands_fit == posed.has_matrices);
    return PUMICE_OK;
}

WRAP(pm_upload_matrices, const pm_gpu_backend *gpu, const pm_tensor_desc *descs, pm_tensor *const *tensors,
     size_t count, const pumice_progress *progress, pumice_error *err) {
    if (posed.uploads)
        PM_TRY(__real_pm_upload_matrices(gpu, descs, tensors, count, progress, err));
    for (size_t i = 0; i < count; i++) {
        ((pm_gpu_tensor *)tensors[i])->suits_f16 = true;
        ((pm_gpu_tensor *)tensors[i])->largest = 1;
    }
    return PUMICE_OK;
}

WRAP(pm_rehearse, const pm_excerpt *excerpt, const pm_gpu_backend *gpu, pm_program_options options, float tolerance,
     pumice_error *err) {
    (void)excerpt, (void)gpu, (void)options, (void)tolerance, (void)err;
    return PUMICE_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void describe(pm_adapter *adapter) {
    pumice_device_info *info = &adapter->info;
    info->kind = posed.kind;
    info->subgroup_size = posed.subgroup_size;
    info->features = posed.subgroup_size ? PUMICE_FEATURE_SUBGROUPS | PUMICE_FEATURE_F16 | PUMICE_FEATURE_DOT : 0;
    info->features |= posed.has_matrices ? PUMICE_FEATURE_MATRIX : 0;
    adapter->matrix_shapes[0] = (pumice_matrix_shape){TILE, TILE, TILE, PUMICE_SCALAR_F16, PUMICE_SCALAR_F32};
    info->matrix_shape_count = posed.has_matrices;
    adapter->pins_subgroup_size = true;
    adapter->pinned_subgroups = UINT32_MAX;
    const pumice_limits roomy = {1U << 30, 256, 8, 128, 49152, 1024, {1024, 1024, 64}, {INT32_MAX, 65535, 65535}};
    info->limits = posed.has_least_limits ? floor_device_desc().limits : roomy;
}

pumice_device *open_idle_device(idle_pose pose) {
    static const posed_device card = {"Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .memory_gib = 64};
    pumice_device *device = NULL;
    pose_as(&card, 1);
    CHECK_OK(open_stand_in("Card", (pumice_logger){0}, &device));
    posed = pose;
    describe(&device->adapter);
    device->free_bytes = device->adapter.info.memory_bytes;
    pm_free(device->kernels.cache_folder);
    device->kernels.cache_folder = NULL;
    device->vk.CreateComputePipelines = create_nothing;
#define SILENCE(name) device->vk.name = (PFN_vk##name)do_nothing;
    SILENCE(CmdBindPipeline)
    SILENCE(CmdBindDescriptorSets)
    SILENCE(CmdPushDescriptorSetKHR)
    SILENCE(UpdateDescriptorSets)
    SILENCE(CmdPushConstants)
    SILENCE(CmdDispatch)
    SILENCE(CmdCopyBuffer)
    SILENCE(CmdFillBuffer)
    forget_submits();
    return device;
}

void forget_submits(void) {
    total_work = most_work = 0;
}

void check_watchdog(const char *what, double seconds) {
    CHECK_THAT(total_work > 0, "%s: nothing was submitted", what);
    double longest = SLOWDOWN * seconds * (double)most_work / (double)total_work;
    printf("%s: %.2f s of %.2f s\n", what, longest, SLOWDOWN * seconds);
    CHECK_THAT(longest < WATCHDOG_SECONDS, "%s: a submit would take %.2f s", what, longest);
    forget_submits();
}
