/* Each workload on the test device as the environment masks it. With $PUMICE_TEST_FLOOR, that is down to the floor, and
 * $PUMICE_TEST_SUBGROUP_SIZE skips the tests unless the device has that size. */
#include "base/system.h"
#include "devices/workloads.h"
#include "gpu_support.h"

#include <stdlib.h>

static log_counts counts;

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

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(dense), TEST(experts), TEST(picture), TEST(tracker), TEST(tensors), TEST(circuit),
                     TEST(kernel));
}
