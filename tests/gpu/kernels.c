/* Building, sharing and describing kernels, the device's limits, and the checks on a dispatch. */
#include "gpu_support.h"

static const char groups_source[] =
    "override FACTOR: u32 = 2;\n"
    "override SIZE: u32 = 4;\n"
    "@group(7) @binding(3) var<storage, read_write> results: array<u32>;\n"
    "@group(0) @binding(900) var<uniform> terms: vec4u;\n"
    "@group(2) @binding(0) var<storage, read_write> idle: array<u32>;\n"
    "@compute @workgroup_size(SIZE)\n"
    "fn main(@builtin(local_invocation_index) i: u32) { results[i] = terms[i] * FACTOR; }\n";

static pumice_status create(pumice_device *device, const pumice_kernel_desc *desc, pumice_kernel **kernel) {
    return pumice_kernels_create(device, desc, 1, kernel, &test_error);
}

static void run_groups_kernel(pumice_device *device, pumice_kernel *kernel, uint32_t factor) {
    pumice_stream *stream = make_stream(device);
    pumice_buffer *results = make_buffer(device, 16, NULL), *terms = make_buffer(device, 16, (uint32_t[]){1, 2, 3, 4});
    pumice_binding bindings[] = {{7, 3, {results}}, {5, 5, {NULL}}, {0, 900, {terms}}};
    CHECK_OK(pumice_stream_dispatch(
        stream,
        PUMICE_DESC(pumice_dispatch_desc, .kernel = kernel, .groups = {1}, .bindings = bindings, .binding_count = 3),
        &test_error));
    CHECK(read_word(stream, results, 3) == 4 * factor);
    pumice_buffer_destroy(results);
    pumice_buffer_destroy(terms);
    pumice_stream_destroy(stream);
}

static void check_groups_info(const pumice_kernel_info *info) {
    CHECK(info->binding_count == 2 && info->workgroup_size[0] == 4 && info->workgroup_size[2] == 1);
    const pumice_binding_info *terms = &info->bindings[0], *results = &info->bindings[1];
    CHECK(terms->binding == 900 && terms->uniform && terms->read && !terms->written && terms->least_bytes == 16);
    CHECK(results->group == 7 && results->binding == 3 && results->written && results->least_bytes == 4);
}

static void builds_many_and_shares_equal_ones(void) {
    pumice_device *device = open_test_device(PUMICE_DESC(pumice_device_desc, .threads = 3));
    pumice_constant factors[8];
    pumice_kernel_desc descs[8];
    pumice_kernel *kernels[8], *again = NULL;
    for (int i = 0; i < 8; i++) {
        factors[i] = (pumice_constant){"FACTOR", i % 6};
        descs[i] = *PUMICE_DESC(pumice_kernel_desc, .source = groups_source, .constants = &factors[i],
                                .constant_count = 1, .unchecked = i == 7);
    }
    CHECK_OK(pumice_kernels_create(device, descs, 8, kernels, &test_error));
    CHECK_OK(create(device, &descs[2], &again));
    CHECK(kernels[6] == kernels[0] && kernels[7] != kernels[1] && again == kernels[2]);
    check_groups_info(pumice_kernel_get_info(again));
    pumice_kernel_destroy(again);
    for (uint32_t i = 0; i < 8; i++) {
        run_groups_kernel(device, kernels[i], i % 6);
        pumice_kernel_destroy(kernels[i]);
    }
    pumice_device_close(device);
}

static void a_bad_kernel_harms_nothing(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_kernel_desc descs[] = {
        *PUMICE_DESC(pumice_kernel_desc, .source = groups_source),
        *PUMICE_DESC(pumice_kernel_desc, .source = "@compute @workgroup_size(1)\nfn main() { _ = typo; }",
                     .name = "bad.wgsl"),
    };
    pumice_kernel *kernels[2];
    CHECK_FAILS(pumice_kernels_create(device, descs, 2, kernels, &test_error), PUMICE_ERR_COMPILE, "bad.wgsl:2:17");
    CHECK(!kernels[0] && !kernels[1]);
    CHECK_FAILS(create(device, PUMICE_DESC(pumice_kernel_desc, .name = "empty"), kernels), PUMICE_ERR_ARGUMENT,
                "`source`");
    CHECK_OK(create(device, descs, kernels));
    run_groups_kernel(device, kernels[0], 2);
    pumice_kernel_destroy(kernels[0]);
    pumice_device_close(device);
}

static void runs_precompiled_spirv_only_whole_and_unchecked(void) {
    pumice_device *device = open_test_device(NULL);
    pumice_kernel *compiled = make_kernel(device, groups_source), *kernel = NULL;
    const pumice_kernel_info *info = pumice_kernel_get_info(compiled);
    pumice_kernel_desc *desc = PUMICE_DESC(pumice_kernel_desc, .spirv = info->spirv, .spirv_bytes = info->spirv_bytes);
    CHECK_FAILS(create(device, desc, &kernel), PUMICE_ERR_ARGUMENT, "only as an unchecked kernel");
    desc->unchecked = true;
    for (desc->spirv_bytes = 0; desc->spirv_bytes < info->spirv_bytes; desc->spirv_bytes += 2)
        CHECK_FAILS(create(device, desc, &kernel), PUMICE_ERR_FORMAT, "SPIR-V");
    desc->entry = "other";
    CHECK_FAILS(create(device, desc, &kernel), PUMICE_ERR_ARGUMENT, "named \"other\"");
    desc->entry = "main";
    CHECK_OK(create(device, desc, &kernel));
    check_groups_info(pumice_kernel_get_info(kernel));
    run_groups_kernel(device, kernel, 2);
    pumice_kernel_destroy(kernel);
    pumice_kernel_destroy(compiled);
    pumice_device_close(device);
}

static void check_refused(pumice_device *device, const char *source, const char *reason) {
    pumice_kernel *kernel = NULL;
    CHECK_FAILS(create(device, PUMICE_DESC(pumice_kernel_desc, .source = source), &kernel), PUMICE_ERR_UNSUPPORTED,
                reason);
}

static void lowered_limits_refuse_kernels(void) {
    pumice_device_desc desc = floor_device_desc();
    desc.limits.storage_buffers = 1;
    pumice_device *device = open_test_device(&desc);
    CHECK(pumice_device_get_info(device)->features == 0);
    check_refused(device, add_source, "2 storage buffers, and the device allows 1");
    check_refused(device, "@compute @workgroup_size(129) fn main() {}", "129 invocations along x");
    check_refused(device, "@compute @workgroup_size(16, 16) fn main() {}", "256 invocations in a workgroup");
    check_refused(device, "var<workgroup> w: array<u32, 4097>; @compute @workgroup_size(1) fn main() { w[1] = 1; }",
                  "16388 bytes of workgroup memory");
    check_refused(device,
                  "struct S { v: array<vec4u, 9> } var<immediate> s: S; var<private> p: u32;\n"
                  "@compute @workgroup_size(1) fn main() { p = s.v[8].x; }",
                  "144 bytes of immediates");
    pumice_device_close(device);
}

static void subgroups_are_full_and_of_the_stated_size(void) {
    pumice_device *device = open_test_device(NULL),
                  *masked = open_test_device(PUMICE_DESC(pumice_device_desc, .disable = UINT32_MAX));
    uint32_t size = pumice_device_get_info(device)->subgroup_size;
    if (size) {
        pumice_kernel *kernel = make_kernel(
                          device, "enable subgroups;\n"
                                  "@group(0) @binding(0) var<storage, read_write> seen: array<vec2u>;\n"
                                  "@compute @workgroup_size(128)\n"
                                  "fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_size) n: u32) {\n"
                                  "    seen[i] = vec2u(n, subgroupAdd(1u));\n"
                                  "}\n"),
                      *refused = NULL;
        pumice_stream *stream = make_stream(device);
        pumice_buffer *seen = make_buffer(device, 1024, NULL);
        CHECK_OK(DISPATCH(stream, kernel, 1, 0, {seen}));
        CHECK(read_word(stream, seen, 254) == size && read_word(stream, seen, 255) == size);
        const pumice_kernel_info *info = pumice_kernel_get_info(kernel);
        CHECK_FAILS(create(masked,
                           PUMICE_DESC(pumice_kernel_desc, .spirv = info->spirv, .spirv_bytes = info->spirv_bytes,
                                       .unchecked = true),
                           &refused),
                    PUMICE_ERR_UNSUPPORTED, "feature subgroups");
        pumice_buffer_destroy(seen);
        pumice_stream_destroy(stream);
        pumice_kernel_destroy(kernel);
    }
    CHECK(pumice_device_get_info(masked)->subgroup_size == 0);
    pumice_device_close(masked);
    pumice_device_close(device);
}

static void wrong_dispatches_are_refused(void) {
    pumice_device_desc desc = floor_device_desc();
    desc.limits.binding_bytes = 1 << 20;
    pumice_device *device = open_test_device(&desc);
    pumice_stream *stream = make_stream(device);
    pumice_kernel *add = make_kernel(device, add_source);
    pumice_buffer *small = make_buffer(device, 512, NULL), *empty = make_buffer(device, 0, NULL),
                  *table = make_buffer(device, 3 << 20, NULL);
    const pumice_status wrong = PUMICE_ERR_ARGUMENT;
    CHECK_FAILS(DISPATCH(stream, add, 1, 0, {small}), wrong,
                "@group(0) @binding(1): the kernel uses it, but nothing is bound");
    CHECK_FAILS(DISPATCH(stream, add, 1, 0, {small}, {empty}), wrong, "0 bytes, and the kernel needs at least 4");
    CHECK_FAILS(DISPATCH(stream, add, 1, 0, {small, 64}, {table, 0, 4}), wrong, "not a multiple of 256");
    CHECK_FAILS(DISPATCH(stream, add, 1, 0, {small}, {table, UINT64_MAX - 255, 512}), wrong, "past the end");
    CHECK_FAILS(DISPATCH(stream, add, 1, 0, {small}, {table}), PUMICE_ERR_UNSUPPORTED, "binds at most 1048576");
    CHECK_FAILS(
        pumice_stream_dispatch(stream, PUMICE_DESC(pumice_dispatch_desc, .kernel = add, .groups = {1}), &test_error),
        wrong, "4 bytes of immediates");
    CHECK_OK(DISPATCH(stream, add, 0, 0, {empty}, {empty}));

    CHECK_OK(pumice_stream_fill(stream, (pumice_range){table, (3 << 20) - 4}, 41, &test_error));
    CHECK_OK(DISPATCH(stream, add, 2, 1, {small}, {table, (3 << 20) - 512}));
    CHECK(read_word(stream, small, 127) == 42);
    pumice_buffer_destroy(small);
    pumice_buffer_destroy(empty);
    pumice_buffer_destroy(table);
    pumice_kernel_destroy(add);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

static void grids_stop_at_the_limit(void) {
    pumice_device_desc options = floor_device_desc();
    pumice_device *device = open_test_device(&options);
    pumice_stream *stream = make_stream(device);
    pumice_kernel *increment = make_kernel(device, increment_source);
    pumice_kernel *count = make_kernel(device, "@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;\n"
                                               "@compute @workgroup_size(1) fn main() { atomicAdd(&total, 1); }");
    pumice_buffer *total = make_buffer(device, 4, NULL), *counts = make_buffer(device, 16, (uint32_t[]){0, 4, 2, 1});
    CHECK_OK(DISPATCH(stream, count, 65535, 0, {total}));
    CHECK_FAILS(DISPATCH(stream, count, 65536, 0, {total}), PUMICE_ERR_UNSUPPORTED, "65536 groups along x");
    CHECK(read_word(stream, total, 0) == 65535);

    pumice_dispatch_desc *indirect = PUMICE_DESC(pumice_dispatch_desc, .kernel = count, .indirect = {counts, 4},
                                                 .bindings = &(pumice_binding){.range = {total}}, .binding_count = 1);
    CHECK_OK(DISPATCH(stream, increment, 1, 1, {counts}));
    CHECK_OK(pumice_stream_dispatch(stream, indirect, &test_error));
    CHECK_OK(pumice_stream_write(stream, (pumice_range){counts, 4}, (uint32_t[]){70001, 1, 1}, &test_error));
    CHECK_OK(pumice_stream_dispatch(stream, indirect, &test_error));
    CHECK(read_word(stream, total, 0) == 65535 + 5 * 3 * 2);
    indirect->indirect.offset = 8;
    CHECK_FAILS(pumice_stream_dispatch(stream, indirect, &test_error), PUMICE_ERR_ARGUMENT, "take 12 bytes");
    pumice_buffer_destroy(total);
    pumice_buffer_destroy(counts);
    pumice_kernel_destroy(count);
    pumice_kernel_destroy(increment);
    pumice_stream_destroy(stream);
    pumice_device_close(device);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(builds_many_and_shares_equal_ones), TEST(a_bad_kernel_harms_nothing),
                     TEST(runs_precompiled_spirv_only_whole_and_unchecked), TEST(lowered_limits_refuse_kernels),
                     TEST(subgroups_are_full_and_of_the_stated_size), TEST(wrong_dispatches_are_refused),
                     TEST(grids_stop_at_the_limit));
}
