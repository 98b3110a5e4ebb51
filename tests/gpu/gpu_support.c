/* Helpers for tests that run on a Vulkan device. */
#include "gpu_support.h"

#include "base/system.h"

const char add_source[] = "@group(0) @binding(0) var<storage, read_write> sums: array<u32>;\n"
                          "@group(0) @binding(1) var<storage, read_write> terms: array<u32>;\n"
                          "struct Options { addend: u32 }\n"
                          "var<immediate> options: Options;\n"
                          "@compute @workgroup_size(64)\n"
                          "fn main(@builtin(global_invocation_id) id: vec3u) {\n"
                          "    if id.x < arrayLength(&sums) { sums[id.x] = terms[id.x] + options.addend; }\n"
                          "}\n";

const char increment_source[] = "@group(0) @binding(0) var<storage, read_write> values: array<u32>;\n"
                                "struct Options { addend: u32 }\n"
                                "var<immediate> options: Options;\n"
                                "@compute @workgroup_size(64)\n"
                                "fn main(@builtin(global_invocation_id) id: vec3u) {\n"
                                "    if id.x < arrayLength(&values) { values[id.x] += options.addend; }\n"
                                "}\n";

const char *test_device_name(void) {
    const char *name = pm_environment("PUMICE_TEST_DEVICE");
    return name ? name : "llvmpipe";
}

pumice_device *open_test_device(const pumice_device_desc *desc) {
    pumice_device_desc options = desc ? *desc : (pumice_device_desc){.struct_size = sizeof options};
    options.select = test_device_name();
    pumice_device *device = NULL;
    pumice_status status = pumice_device_open(&options, &device, &test_error);
    if (status == PUMICE_ERR_NO_DEVICE)
        skip_tests(test_error.message);
    CHECK_OK(status);
    return device;
}

pumice_device_desc floor_device_desc(void) {
    return (pumice_device_desc){.struct_size = sizeof(pumice_device_desc),
                                .disable = UINT32_MAX,
                                .limits = {.binding_bytes = 128 << 20,
                                           .binding_alignment = 256,
                                           .storage_buffers = 8,
                                           .immediate_bytes = 128,
                                           .workgroup_bytes = 16384,
                                           .invocations = 128,
                                           .workgroup_size = {128, 128, 64},
                                           .groups = {65535, 65535, 65535}}};
}

pumice_stream *make_stream(pumice_device *device) {
    pumice_stream *stream = NULL;
    CHECK_OK(pumice_stream_create(device, &stream, &test_error));
    return stream;
}

pumice_buffer *make_buffer(pumice_device *device, uint64_t size, const void *data) {
    pumice_buffer *buffer = NULL;
    CHECK_OK(pumice_buffer_create(device, PUMICE_DESC(pumice_buffer_desc, .size = size, .data = data), &buffer,
                                  &test_error));
    return buffer;
}

pumice_kernel *make_kernel(pumice_device *device, const char *source) {
    pumice_kernel *kernel = NULL;
    CHECK_OK(pumice_kernels_create(device, PUMICE_DESC(pumice_kernel_desc, .source = source), 1, &kernel, &test_error));
    return kernel;
}

pumice_status dispatch_ranges(pumice_stream *stream, pumice_kernel *kernel, uint32_t groups, uint32_t immediate,
                              const pumice_range *ranges, uint32_t count) {
    pumice_binding bindings[16];
    CHECK(count <= PM_COUNT(bindings));
    for (uint32_t i = 0; i < count; i++)
        bindings[i] = (pumice_binding){0, i, ranges[i]};
    return pumice_stream_dispatch(stream,
                                  PUMICE_DESC(pumice_dispatch_desc, .kernel = kernel, .groups = {groups},
                                              .bindings = bindings, .binding_count = count, .immediates = &immediate,
                                              .immediate_size = sizeof immediate),
                                  &test_error);
}

uint32_t read_word(pumice_stream *stream, pumice_buffer *buffer, uint64_t index) {
    uint32_t word = 0;
    CHECK_OK(pumice_stream_read(stream, (pumice_range){buffer, index * sizeof word, sizeof word}, &word, &test_error));
    return word;
}
