/* Graphs beside a user's own kernels on a Vulkan device, and the commands that they cost. */
#include "scene.h"

static const char HALVE[] = "@group(0) @binding(0) var<storage, read_write> values: array<f32>;\n"
                            "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
                            "    values[id.x] *= 0.5;\n"
                            "}\n";

typedef struct halving {
    pumice_kernel *kernel;
    const pumice_tensor *tensor;
} halving;

static pumice_status halve(void *user, pumice_stream *stream, pumice_error *err) {
    const halving *job = user;
    const pumice_tensor_info *info = pumice_tensor_get_info(job->tensor);
    return pumice_stream_dispatch(stream,
                                  PUMICE_DESC(pumice_dispatch_desc, .kernel = job->kernel, .groups = {info->count / 64},
                                              .bindings = &(pumice_binding){.range = info->range}, .binding_count = 1),
                                  err);
}

static void kernels_and_graphs_mix_in_a_stream_and_a_recording(void) {
    new_graph(false);
    array x = random_array(PUMICE_SHAPE(2, 64));
    pumice_stream *stream = make_stream(device);
    pumice_buffer *buffer = make_buffer(device, 1024, NULL);
    CHECK_OK(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = x.shape, .range = {buffer, 256}),
                                  &x.tensor, &test_error));
    pumice_range range = pumice_tensor_get_info(keep(x.tensor))->range;
    CHECK(range.buffer == buffer && range.offset == 256 && range.size == 512);
    pumice_buffer_destroy(buffer);
    halving job = {make_kernel(device, HALVE), x.tensor};
    pumice_store(graph, x.tensor, pumice_add(pumice_load(graph, x.tensor), loaded((array){.data = &(float){1}}).value));

    pumice_recording *recording;
    CHECK_OK(pumice_stream_begin_recording(stream, &test_error));
    CHECK_OK(pumice_graph_run(graph, stream, &test_error));
    CHECK_OK(halve(&job, stream, &test_error));
    CHECK_OK(pumice_stream_end_recording(stream, &recording, &test_error));
    CHECK_OK(pumice_tensor_write(x.tensor, stream, x.data, &test_error));
    CHECK_OK(halve(&job, stream, &test_error));
    CHECK_OK(pumice_graph_run(graph, stream, &test_error));
    pumice_graph_destroy(graph);
    graph = NULL;
    CHECK_OK(pumice_stream_replay(stream, recording, &test_error));
    array got = zeros(x.shape);
    CHECK_OK(pumice_tensor_read(x.tensor, stream, got.data, &test_error));
    for (size_t i = 0; i < x.count; i++)
        CHECK(got.data[i] == (x.data[i] / 2 + 1 + 1) / 2);
    pumice_recording_destroy(recording);
    pumice_kernel_destroy(job.kernel);
    pumice_stream_destroy(stream);
}

static void a_dispatch_is_a_node_of_a_graph(void) {
    new_graph(false);
    array x = INPUT(2, 64), middle = INPUT(2, 64), expected = zeros(x.shape);
    halving job = {make_kernel(device, HALVE), middle.tensor};
    pumice_store(graph, middle.tensor, pumice_scale(x.value, 8));
    pumice_value before = pumice_load(graph, middle.tensor);
    pumice_call(graph, halve, &job);
    for (size_t i = 0; i < x.count; i++)
        expected.data[i] = x.data[i] * 12;
    CHECK_VALUE(pumice_add(before, pumice_load(graph, middle.tensor)), expected, 0);
    pumice_kernel_destroy(job.kernel);
    job.kernel = NULL;
    CHECK_FAILS(pumice_graph_run(graph, NULL, &test_error), PUMICE_ERR_ARGUMENT, "kernel");

    pumice_device *cpu;
    pumice_graph *other;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu"), &cpu, &test_error));
    CHECK_OK(pumice_graph_create(cpu, NULL, &other, &test_error));
    pumice_call(other, halve, &job);
    CHECK_FAILS(pumice_graph_compile(other, &test_error), PUMICE_ERR_UNSUPPORTED, "need a Vulkan device");
    pumice_graph_destroy(other);
    pumice_device_close(cpu);
}

static uint64_t commands_for(pumice_value result) {
    pumice_stream *stream = make_stream(device);
    (void)evaluate(result);
    CHECK_OK(pumice_graph_run(graph, stream, &test_error));
    CHECK_OK(pumice_stream_wait(stream, &test_error));
    uint64_t commands = pumice_stream_get_counts(stream).commands;
    pumice_stream_destroy(stream);
    return commands;
}

static void plain_operands_are_never_copied(void) {
    bool has_matrices;
    CHECK_OK(pumice_probe_matrix_kernels(device, &has_matrices, &test_error));
    for (int narrows = 0; narrows < 2; narrows++) {
        const uint64_t product = narrows && has_matrices ? 2 : 1;
        new_graph(narrows);
        CHECK(commands_for(pumice_linear(INPUT(33, 64).value, random_weights(PUMICE_WEIGHTS_Q4TP, 40, 64).value)) ==
              product);
        new_graph(narrows);
        pumice_value sum = pumice_linear(INPUT(3, 11, 64).value, random_weights(PUMICE_WEIGHTS_F16, 40, 64).value);
        sum = pumice_gelu(pumice_add(pumice_scale(sum, 0.5F), INPUT(40).value));
        CHECK(commands_for(pumice_add(INPUT(3, 11, 40).value, pumice_name(sum, "hidden"))) == product);
        new_graph(narrows);
        CHECK(commands_for(pumice_linear(INPUT(33, 64).value, random_weights(PUMICE_WEIGHTS_F16, 41, 64).value)) ==
              product);
        new_graph(narrows);
        CHECK(commands_for(pumice_matmul(random_weights(PUMICE_WEIGHTS_Q8_0, 40, 64).value, INPUT(64).value)) == 1);
    }
    new_graph(false);
    CHECK(commands_for(
              pumice_attend(INPUT(2, 5, 4, 8).value, INPUT(2, 9, 2, 8).value, INPUT(2, 9, 2, 8).value, NULL)) == 1);
    new_graph(false);
    CHECK(commands_for(pumice_multiply(INPUT(3, 8).value, INPUT(5, 3, 8).value)) == 1);
}

static void a_whole_product_of_one_row_is_one_dispatch(void) {
    new_graph(false);
    array x = INPUT(64), w = random_weights(PUMICE_WEIGHTS_F32, 40, 64), bias = INPUT(40), expected = INPUT(40);
    pumice_value sum = pumice_add(pumice_scale(pumice_linear(x.value, w.value), 0.5F), bias.value);
    pumice_value result = pumice_add(pumice_relu(sum), expected.value);
    for (size_t n = 0; n < expected.count; n++) {
        float hidden = bias.data[n];
        for (size_t k = 0; k < x.count; k++)
            hidden += 0.5F * x.data[k] * w.data[n * x.count + k];
        expected.data[n] += hidden > 0 ? hidden : 0;
    }
    CHECK(commands_for(result) == 1);
    CHECK_VALUE(result, expected, 1e-5);
}

static void a_chain_of_views_is_one_copy(void) {
    new_graph(false);
    pumice_value x = pumice_reshape(pumice_silu(INPUT(8, 12).value), PUMICE_SHAPE(8, 3, 4));
    x = pumice_transpose(pumice_slice(pumice_transpose(x, 0, 1), 1, 2, 4), 1, 2);
    CHECK(commands_for(pumice_broadcast(x, PUMICE_SHAPE(2, 3, 4, 4))) == 2);
}

static void matrix_kernels_can_be_switched_off(void) {
    pumice_device *plain = open_test_device(PUMICE_DESC(pumice_device_desc, .disable = PUMICE_FEATURE_MATRIX));
    bool usable = true;
    CHECK_OK(pumice_probe_matrix_kernels(plain, &usable, &test_error));
    CHECK(!usable);
    pumice_device_close(plain);
}

static pumice_status wrap(pumice_range range, uint32_t count, const void *data) {
    pumice_tensor *tensor;
    pumice_status status = pumice_tensor_create(
        device, PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(count), .range = range, .data = data), &tensor,
        &test_error);
    if (tensor)
        CHECK(pumice_tensor_get_info(keep(tensor))->range.offset == (count ? range.offset : 64));
    return status;
}

static void a_range_must_hold_its_tensor(void) {
    new_graph(false);
    pumice_buffer *buffer = make_buffer(device, 64, NULL);
    CHECK_OK(wrap((pumice_range){buffer, 4}, 15, NULL));
    CHECK_OK(wrap((pumice_range){buffer, 4}, 0, NULL));
    CHECK_FAILS(wrap((pumice_range){buffer, 4}, 16, NULL), PUMICE_ERR_ARGUMENT, "needs 16 elements, and there are 15");
    CHECK_FAILS(wrap((pumice_range){buffer, 0, 7}, 2, NULL), PUMICE_ERR_ARGUMENT, "and there are 1");
    CHECK_FAILS(wrap((pumice_range){buffer, 60, 8}, 1, NULL), PUMICE_ERR_ARGUMENT, "past the end");
    CHECK_FAILS(wrap((pumice_range){buffer, 2}, 1, NULL), PUMICE_ERR_ARGUMENT, "multiple of 4, not at 2");
    CHECK_FAILS(wrap((pumice_range){buffer}, 1, &(float){0}), PUMICE_ERR_ARGUMENT, "not both");
    pumice_buffer_destroy(buffer);
}

static void only_weights_may_outgrow_a_binding(void) {
    pumice_device *roomy = device;
    device = open_test_device(PUMICE_DESC(pumice_device_desc, .limits.binding_bytes = 1 << 20));
    new_graph(false);
    array table = random_weights(PUMICE_WEIGHTS_F32, 3072, 256);
    CHECK_VALUE(pumice_gather(table.value, load_indices((pumice_shape){0}, &(uint32_t){3071})),
                viewed(table, (pumice_layout){PUMICE_SHAPE(256), {1}, 3071 * 256}), 0);
    array x = INPUT(3072, 256);
    CHECK_VALUE(pumice_slice(x.value, 0, 3071, 1), viewed(x, (pumice_layout){PUMICE_SHAPE(1, 256), {0, 1}, 3071 * 256}),
                0);
    pumice_store(graph, x.tensor, pumice_gelu(x.value));
    CHECK_FAILS(pumice_graph_run(graph, NULL, &test_error), PUMICE_ERR_UNSUPPORTED,
                "3145728 bytes, and this device binds at most 1048576");
    pumice_device *tight = device;
    device = roomy;
    new_graph(false);
    pumice_device_close(tight);
}

int main(int argc, char **argv) {
    open_scene();
    int status = RUN_TESTS(argc, argv, TEST(kernels_and_graphs_mix_in_a_stream_and_a_recording),
                           TEST(a_dispatch_is_a_node_of_a_graph), TEST(plain_operands_are_never_copied),
                           TEST(a_whole_product_of_one_row_is_one_dispatch), TEST(a_chain_of_views_is_one_copy),
                           TEST(matrix_kernels_can_be_switched_off), TEST(a_range_must_hold_its_tensor),
                           TEST(only_weights_may_outgrow_a_binding));
    close_scene();
    return status;
}
