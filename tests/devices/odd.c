/* Each workload on the test device as the environment masks it. With $PUMICE_TEST_FLOOR, that is down to the floor, and
 * $PUMICE_TEST_SUBGROUP_SIZE skips the tests unless the device has that size. */
#include "base/system.h"
#include "devices/workloads.h"
#include "gpu/state.h"
#include "gpu_support.h"

#include <pumice/check.h>
#include <pumice/llm.h>
#include <pumice/tensor.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

static log_counts counts;
static pm_vulkan real;
static VkPhysicalDeviceMemoryProperties memory_types;
static uint32_t dispatches, first_grids[2];

/* New memory may hold anything, so here it holds NaN wherever the host can reach it. */
static VkResult allocate_nan(VkDevice device, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *allocator,
                             VkDeviceMemory *memory) {
    VkResult result = real.AllocateMemory(device, info, allocator, memory);
    void *bytes;
    if (result == VK_SUCCESS &&
        (memory_types.memoryTypes[info->memoryTypeIndex].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) {
        CHECK(real.MapMemory(device, *memory, 0, VK_WHOLE_SIZE, 0, &bytes) == VK_SUCCESS);
        memset(bytes, 0xff, info->allocationSize);
        ((PFN_vkUnmapMemory)real.GetDeviceProcAddr(device, "vkUnmapMemory"))(device, *memory);
    }
    return result;
}

static void count_groups(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    CHECK(x <= 65535 && y <= 65535 && z <= 65535);
    if (dispatches < PM_COUNT(first_grids))
        first_grids[dispatches++] = x * y * z;
    real.CmdDispatch(commands, x, y, z);
}

static pumice_device *open_masked(void) {
    pumice_device_desc desc =
        pm_environment("PUMICE_TEST_FLOOR") ? floor_device_desc() : (pumice_device_desc){sizeof desc};
    desc.logger = counting_logger(&counts);
    pumice_device *device = open_test_device(&desc);
    const char *size = pm_environment("PUMICE_TEST_SUBGROUP_SIZE");
    if (size && strtoul(size, NULL, 10) != pumice_device_get_info(device)->subgroup_size) {
        pumice_device_close(device);
        skip_tests("the device has another subgroup size");
    }
    real = device->vk;
    memory_types = device->adapter.memory;
    device->vk.AllocateMemory = allocate_nan;
    return device;
}

/* Results that are right only because a kernel was caught out do not count. */
static void check(const workload *work) {
    pumice_device *device = open_masked();
    check_like_the_cpu(work, device);
    CHECK(counts.warnings == 0);
    pumice_device_close(device);
}

static void dense(void) {
    check(&dense_model);
}

static void experts(void) {
    check(&expert_model);
}

static void picture(void) {
    check(&sam2_picture);
}

static void tracker(void) {
    check(&sam2_tracker);
}

static void tensors(void) {
    check(&tensor_graph);
}

static void circuit(void) {
    check(&circuit_batch);
}

/* It takes all of the floor's invocations and workgroup memory. */
static void kernel(void) {
    enum { GROUPS = 3, WORDS = 4096 };
    static const char source[] =
        "@group(0) @binding(0) var<storage, read_write> values: array<u32>;\n"
        "var<workgroup> held: array<u32, 4096>;\n"
        "@compute @workgroup_size(128)\n"
        "fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {\n"
        "    for (var i = t; i < 4096; i += 128) { held[i] += group.x * 4096 + i; }\n"
        "    workgroupBarrier();\n"
        "    for (var i = t; i < 4096; i += 128) { values[group.x * 4096 + i] = held[4095 - i]; }\n"
        "}\n";
    static uint32_t values[GROUPS * WORDS];
    pumice_device *device = open_masked();
    pumice_stream *stream = make_stream(device);
    pumice_kernel *reverse = make_kernel(device, source);
    pumice_buffer *buffer = make_buffer(device, sizeof values, NULL);
    CHECK_OK(DISPATCH(stream, reverse, GROUPS, 0, {buffer}));
    CHECK_OK(pumice_stream_read(stream, (pumice_range){buffer}, values, &test_error));
    for (uint32_t i = 0; i < GROUPS * WORDS; i++)
        CHECK(values[i] == (i ^ (WORDS - 1)));
    pumice_buffer_destroy(buffer);
    pumice_kernel_destroy(reverse);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void odd_sizes(void) {
    pumice_device *device = open_masked();
    CHECK_OK(pumice_check(NULL, PUMICE_DESC(pumice_check_desc, .only = "odd sizes", .opened = device), &test_error));
    pumice_device_close(device);
}

/* The cache stays f16, and its unused rows and the scratch memory hold NaN. The later rows are so many that whole tiles
 * of keys are masked for the first of them. */
static void rewinding(void) {
    enum { DECODED = 5, KEPT = 2, LENGTH = 100, CONTEXT = 256 };
    int32_t tokens[LENGTH];
    for (int32_t i = 0; i < LENGTH; i++)
        tokens[i] = i;
    pumice_device *device = open_masked();
    pumice_model *model;
    pumice_session *sessions[2];
    pumice_logits logits[2];
    CHECK_OK(pumice_model_open(device, model_path("dense"), NULL, &model, &test_error));
    for (int is_fresh = 0; is_fresh < 2; is_fresh++) {
        CHECK_OK(pumice_session_create(model, PUMICE_DESC(pumice_session_desc, .context = CONTEXT), &sessions[is_fresh],
                                       &test_error));
        for (int32_t i = 0; i < (is_fresh ? KEPT : DECODED); i++)
            CHECK_OK(pumice_session_feed(sessions[is_fresh], &(int32_t){i < KEPT ? i : 200 + i}, 1, NULL, &test_error));
        CHECK_OK(pumice_session_rewind(sessions[is_fresh], KEPT, &test_error));
        CHECK_OK(pumice_session_feed(sessions[is_fresh], tokens + KEPT, LENGTH - KEPT, &logits[is_fresh], &test_error));
    }
    for (uint32_t token = 0; token < pumice_model_get_info(model)->vocabulary; token++)
        CHECK(isfinite(logits[0].values[token]) && logits[0].values[token] == logits[1].values[token]);
    CHECK(counts.notices == 0);
    pumice_session_destroy(sessions[0]);
    pumice_session_destroy(sessions[1]);
    pumice_model_close(model);
    pumice_device_close(device);
}

enum { HEAD = 4 };

/* Attention to a lone key gives its value, and takes a workgroup for each batch. */
static void copy_by_attention(pumice_device *device, uint32_t batches, float *values) {
    pumice_tensor_desc desc = *PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(batches, 1, 1, HEAD));
    pumice_tensor *source, *target;
    pumice_graph *graph;
    CHECK_OK(pumice_tensor_create(device, &desc, &target, &test_error));
    desc.data = values;
    CHECK_OK(pumice_tensor_create(device, &desc, &source, &test_error));
    CHECK_OK(pumice_graph_create(device, NULL, &graph, &test_error));
    pumice_value x = pumice_load(graph, source);
    pumice_store(graph, target, pumice_attend(x, x, x, NULL));
    CHECK_OK(pumice_graph_compile(graph, &test_error));
    dispatches = 0;
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    CHECK_OK(pumice_tensor_read(target, NULL, values, &test_error));
    pumice_graph_destroy(graph);
    pumice_tensor_destroy(target);
    pumice_tensor_destroy(source);
}

/* The last is what a 4K frame needs at 64 pixels a group. */
static void large_grids(void) {
    static const uint32_t grids[] = {65535, 65536, 70001, 129600};
    pumice_device *device = open_masked();
    device->vk.CmdDispatch = count_groups;
    for (size_t i = 0; i < PM_COUNT(grids); i++) {
        uint32_t count = grids[i] * HEAD;
        float *values = PM_NEW(float, count);
        for (uint32_t at = 0; at < count; at++)
            values[at] = (float)at;
        copy_by_attention(device, grids[i], values);
        CHECK(first_grids[0] == 65535 && (grids[i] == 65535 || first_grids[1] == grids[i] - 65535));
        for (uint32_t at = 0; at < count; at++)
            CHECK(values[at] == (float)at);
        pm_free(values);
    }
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(dense), TEST(experts), TEST(picture), TEST(tracker), TEST(tensors), TEST(circuit),
                     TEST(kernel), TEST(odd_sizes), TEST(rewinding), TEST(large_grids));
}
