/* Tensors' memory, the order of a graph's effects, names, and every refusal. */
#include "scene.h"

#include <math.h>

static array scaled(array x, float factor) {
    array y = zeros(x.shape);
    for (size_t i = 0; i < x.count; i++)
        y.data[i] = x.data[i] * factor;
    return y;
}

static void views_share_their_tensors_memory(void) {
    new_graph(false);
    array x = INPUT(4, 6), fresh = random_array(PUMICE_SHAPE(2, 2, 2));
    pumice_tensor *columns, *turned, *split, *repeated;
    CHECK_OK(pumice_tensor_slice(x.tensor, -1, 3, 2, &columns, &test_error));
    CHECK_OK(pumice_tensor_transpose(columns, 0, 1, &turned, &test_error));
    pumice_tensor_destroy(columns);
    CHECK_OK(pumice_tensor_reshape(keep(turned), fresh.shape, &split, &test_error));
    CHECK_OK(pumice_tensor_broadcast(keep(split), PUMICE_SHAPE(3, 2, 2, 2), &repeated, &test_error));
    CHECK_TENSOR(keep(repeated), viewed(x, (pumice_layout){PUMICE_SHAPE(3, 2, 2, 2), {0, 1, 12, 6}, 3}), 0);
    CHECK_OK(pumice_tensor_write(split, NULL, fresh.data, &test_error));
    for (size_t i = 0; i < fresh.count; i++)
        x.data[3 + i / 4 + i % 4 * 6] = fresh.data[i];
    CHECK_TENSOR(x.tensor, x, 0);
}

static void strided_indices_keep_every_bit(void) {
    new_graph(false);
    const uint32_t written[] = {1, 0x7f800001, 0x80000000};
    uint32_t got[6];
    pumice_tensor *all, *odd;
    CHECK_OK(pumice_tensor_create(device,
                                  PUMICE_DESC(pumice_tensor_desc, .shape = PUMICE_SHAPE(6), .type = PUMICE_SCALAR_U32),
                                  &all, &test_error));
    CHECK_OK(pumice_tensor_view(keep(all), (pumice_layout){PUMICE_SHAPE(3), {2}, 1}, &odd, &test_error));
    CHECK_OK(pumice_tensor_write(keep(odd), NULL, written, &test_error));
    CHECK_OK(pumice_tensor_read(all, NULL, got, &test_error));
    for (size_t i = 0; i < PM_COUNT(got); i++)
        CHECK(got[i] == (i % 2 ? written[i / 2] : 0));
}

static void a_load_keeps_what_the_tensor_held(void) {
    new_graph(false);
    array a = INPUT(8, 8), b = INPUT(8, 8), before = INPUT(8, 8), after = INPUT(8, 8);
    pumice_store(graph, a.tensor, b.value);
    pumice_store(graph, b.tensor, pumice_scale(a.value, 2));
    pumice_store(graph, before.tensor, pumice_transpose(a.value, 0, 1));
    pumice_store(graph, after.tensor, pumice_load(graph, b.tensor));
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    CHECK_TENSOR(a.tensor, b, 0);
    CHECK_TENSOR(before.tensor, viewed(a, (pumice_layout){a.shape, {1, 8}}), 0);
    CHECK_TENSOR(after.tensor, scaled(a, 2), 0);
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    CHECK_TENSOR(b.tensor, scaled(b, 2), 0);
}

static void a_store_may_overlap_its_load(void) {
    new_graph(false);
    array square = INPUT(40, 40), line = INPUT(4096);
    pumice_tensor *tail;
    CHECK_OK(pumice_tensor_slice(line.tensor, 0, 64, 4032, &tail, &test_error));
    pumice_store(graph, square.tensor, pumice_transpose(square.value, 0, 1));
    pumice_store(graph, keep(tail), pumice_scale(pumice_slice(line.value, 0, 0, 4032), 1));
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    CHECK_TENSOR(square.tensor, viewed(square, (pumice_layout){square.shape, {1, 40}}), 0);
    CHECK_TENSOR(tail, viewed(line, (pumice_layout){PUMICE_SHAPE(4032), {1}}), 0);
}

static void a_graph_keeps_its_tensors(void) {
    new_graph(false);
    array x = random_array(PUMICE_SHAPE(5));
    CHECK_OK(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = x.shape, .data = x.data), &x.tensor,
                                  &test_error));
    x.value = pumice_load(graph, x.tensor);
    pumice_tensor_destroy(x.tensor);
    (void)INPUT(5);
    CHECK_VALUE(x.value, x, 0);
}

static void names_reach_values_that_fusion_removes(void) {
    new_graph(false);
    array x = INPUT(6, 8), identity = zeros(PUMICE_SHAPE(8, 8)), result = scaled(x, -2);
    for (size_t i = 0; i < 8; i++)
        identity.data[i * 9] = 1;
    for (size_t i = 0; i < result.count; i++)
        result.data[i] = fmaxf(result.data[i], 0);
    pumice_value product = pumice_name(pumice_linear(pumice_name(x.value, "input"), loaded(identity).value), "product");
    (void)pumice_name(pumice_scale(product, 3), "unused");
    pumice_store(graph, x.tensor, pumice_relu(pumice_name(pumice_scale(product, -2), "scaled")));
    CHECK_OK(pumice_graph_compile(graph, &test_error));

    const char *names[] = {"input", "product", "scaled", "unused"};
    const float factors[] = {1, 1, -2, 3};
    pumice_tensor *watched[PM_COUNT(names)];
    for (size_t i = 0; i < PM_COUNT(names); i++)
        CHECK_OK(pumice_graph_watch(graph, names[i], &watched[i], &test_error));
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    for (size_t i = 0; i < PM_COUNT(names); i++)
        CHECK_TENSOR(keep(watched[i]), scaled(x, factors[i]), 0);
    CHECK_TENSOR(x.tensor, result, 0);
    CHECK_FAILS(pumice_graph_watch(graph, "produce", watched, &test_error), PUMICE_ERR_ARGUMENT,
                "no value named 'produce'");
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
}

#define REFUSES(call, message) CHECK_FAILS(call, PUMICE_ERR_ARGUMENT, message)

static void tensors_refuse_bad_layouts(void) {
    new_graph(false);
    pumice_tensor *x = INPUT(2, 3).tensor, *made = NULL;
    pumice_error *err = &test_error;
    REFUSES(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = {7}), &made, err), "6 axes, not 7");
    REFUSES(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = {2, {65536, 65536}}), &made, err),
            "[65536, 65536] has 2^32 elements or more");
    REFUSES(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .type = PUMICE_SCALAR_F16), &made, err),
            "f32 or u32, not f16");
    REFUSES(pumice_tensor_slice(x, 1, 2, 2, &made, err), "a slice of 2 from 2 runs past axis 1 of [2, 3]");
    REFUSES(pumice_tensor_slice(x, 0, UINT32_MAX, 2, &made, err), "runs past axis 0");
    REFUSES(pumice_tensor_transpose(x, 0, -3, &made, err), "[2, 3] has no axis -3");
    REFUSES(pumice_tensor_reshape(x, PUMICE_SHAPE(7), &made, err), "[2, 3] has 6 elements, and [7] has 7");
    REFUSES(pumice_tensor_broadcast(x, PUMICE_SHAPE(2, 1), &made, err), "[2, 3] does not broadcast to [2, 1]");
    REFUSES(pumice_tensor_view(x, (pumice_layout){PUMICE_SHAPE(2, 2), {3, 2}, 1}, &made, err),
            "[2, 2] with strides [3, 2] and offset 1 needs 7 elements, and there are 6");
    REFUSES(pumice_tensor_view(x, (pumice_layout){PUMICE_SHAPE(3), {1U << 31}}, &made, err), "needs 4294967297");
    REFUSES(pumice_tensor_read(x, NULL, NULL, err), "[2, 3] is NULL");
    CHECK(!made);
    CHECK_OK(pumice_tensor_transpose(x, 0, 1, &made, err));
    CHECK_FAILS(pumice_tensor_reshape(keep(made), PUMICE_SHAPE(6), &made, err), PUMICE_ERR_UNSUPPORTED,
                "[3, 2] into [6] without a copy");
    CHECK_OK(pumice_tensor_broadcast(x, PUMICE_SHAPE(2, 2, 3), &made, err));
    REFUSES(pumice_tensor_write(keep(made), NULL, (float[12]){0}, err), "two elements one place");
}

static pumice_status make_weights(pumice_weights_format format, const float *values, const void *encoded, size_t size) {
    pumice_weights *weights;
    pumice_status status = pumice_weights_create(
        device,
        PUMICE_DESC(pumice_weights_desc, .format = format, .values = values, .encoded = encoded, .encoded_bytes = size),
        &weights, &test_error);
    CHECK(!weights);
    return status;
}

static void weights_refuse_bad_data(void) {
    float values[256] = {[40] = INFINITY};
    const pumice_weights_format q8_0 = {PUMICE_WEIGHTS_Q8_0, 2, 32};
    REFUSES(make_weights((pumice_weights_format){(pumice_weight_type)99, 1, 1}, values, NULL, 0), "99 is not a type");
    REFUSES(make_weights((pumice_weights_format){PUMICE_WEIGHTS_Q4TP, 1, 40}, values, NULL, 0), "32 columns, not 40");
    REFUSES(make_weights(q8_0, NULL, values, 67), "q8_0 weights of [2, 32] have 68 bytes, not 67");
    REFUSES(make_weights(q8_0, NULL, NULL, 0), "is NULL");
    REFUSES(make_weights(q8_0, values, values, 68), "not both");
    REFUSES(make_weights(q8_0, values, NULL, 0), "row 1 holds inf");
    CHECK_FAILS(make_weights((pumice_weights_format){PUMICE_WEIGHTS_Q4_K, 1, 256}, values, NULL, 0),
                PUMICE_ERR_UNSUPPORTED, "no encoder for q4_k");
    REFUSES(pumice_weights_decode(q8_0, values, 69, values, &test_error), "68 bytes, not 69");
}

#define BUILDING_REFUSES(call, message) \
    (new_graph(false), (void)(call), REFUSES(pumice_graph_run(graph, NULL, &test_error), message))
#define X(...) INPUT(__VA_ARGS__).value
#define WEIGHTS(rows, columns) random_weights(PUMICE_WEIGHTS_F16, rows, columns).value
#define INDICES(...) load_indices(PUMICE_SHAPE(__VA_ARGS__), NULL)

static void ops_refuse_wrong_shapes(void) {
    BUILDING_REFUSES(pumice_matmul(X(2, 3), X(4, 5)), "matmul: [2, 3] and [4, 5] do not multiply");
    BUILDING_REFUSES(pumice_linear(X(2, 1, 3), X(3, 5, 3)), "linear: [2, 1, 3] and [3, 5, 3] do not multiply");
    BUILDING_REFUSES(pumice_matmul(random_input((pumice_shape){0}).value, X(1)), "[] and [1] do not multiply");
    BUILDING_REFUSES(pumice_matmul(X(65536, 0), X(0, 65536)), "matmul: [65536, 65536] has 2^32 elements");
    BUILDING_REFUSES(pumice_add(X(2, 3), X(2)), "add: [2, 3] and [2] do not broadcast together");
    BUILDING_REFUSES(pumice_rms_norm(X(2, 3), X(2), 0), "the gain of [2, 3] is [2], not [3]");
    BUILDING_REFUSES(pumice_layer_norm(X(2, 3), PUMICE_NONE, X(1), 0), "the bias of [2, 3] is [1], not [3]");
    BUILDING_REFUSES(pumice_rms_norm(X(3), PUMICE_NONE, -1), "epsilon is -1");
    BUILDING_REFUSES(pumice_rope(X(2, 1, 3), X(2, 3), PUMICE_PAIR_HALVES), "an even head_size");
    BUILDING_REFUSES(pumice_rope(X(2, 1, 4), X(3, 4), PUMICE_PAIR_HALVES), "needs turns of [2, 4], not [3, 4]");
    BUILDING_REFUSES(pumice_rope(X(2, 1, 4), X(2, 4), (pumice_pairing)2), "2 is not a pairing");
    BUILDING_REFUSES(pumice_attend(X(2, 3, 4), X(2, 2, 4), X(2, 2, 4), NULL), "queries [2, 3, 4], keys [2, 2, 4]");
    BUILDING_REFUSES(pumice_attend(X(2, 2, 4), X(2, 2, 4), X(3, 2, 4), NULL), "values [3, 2, 4] do not fit");
    BUILDING_REFUSES(
        pumice_attend(X(3, 1, 4), X(2, 1, 4), X(2, 1, 4), PUMICE_DESC(pumice_attention_desc, .causal = true)),
        "3 causal queries need as many keys, not 2");
    BUILDING_REFUSES(pumice_concatenate(X(2, 3), X(3, 3), 1), "[2, 3] and [3, 3] do not join along axis 1");
    BUILDING_REFUSES(pumice_concatenate(X(2), X(2), 1), "concatenate: [2] has no axis 1");
    BUILDING_REFUSES(pumice_gather(random_input((pumice_shape){0}).value, INDICES(1)), "the table has no axis");
    BUILDING_REFUSES(pumice_gather(X(1, 1, 1, 1), INDICES(1, 1, 1, 1)), "gather: a shape has at most 6 axes, not 7");
    BUILDING_REFUSES(pumice_view(pumice_slice(X(9), 0, 1, 4), (pumice_layout){PUMICE_SHAPE(5), {1}}),
                     "needs 5 elements, and there are 4");
    BUILDING_REFUSES(pumice_store(graph, INPUT(2).tensor, X(3)), "store: [3] does not broadcast to [2]");
    BUILDING_REFUSES(pumice_add(pumice_gelu(pumice_slice(X(3), 0, 2, 2)), X(5)), "slice: a slice of 2 from 2");
}

static void ops_refuse_wrong_kinds(void) {
    BUILDING_REFUSES(pumice_gelu(WEIGHTS(2, 2)), "gelu: operand 1 cannot be weights");
    BUILDING_REFUSES(pumice_matmul(X(2, 3), WEIGHTS(3, 3)), "weights of [3, 3] are read by rows");
    BUILDING_REFUSES(pumice_matmul(WEIGHTS(3, 3), X(3, 2)), "weights on the left take a vector, not [3, 2]");
    BUILDING_REFUSES(pumice_gather(X(2), X(2)), "gather: operand 2 cannot be f32 values");
    BUILDING_REFUSES(pumice_add(X(2), INDICES(2)), "add: operand 2 cannot be u32 indices");
    BUILDING_REFUSES(pumice_reshape(pumice_transpose(INDICES(2, 2), 0, 1), PUMICE_SHAPE(4)), "have to be contiguous");
    BUILDING_REFUSES(pumice_add(PUMICE_NONE, X(2)), "add: operand 1 is missing");
    BUILDING_REFUSES(pumice_load(graph, NULL), "load: the data is NULL");
    BUILDING_REFUSES(pumice_call(graph, NULL, NULL), "the function is NULL");
    BUILDING_REFUSES(pumice_name(X(2), NULL), "the name is NULL");
    BUILDING_REFUSES(pumice_name(pumice_name(X(2), "x"), "x"), "'x' is taken");
}

static void graphs_refuse_what_is_not_theirs(void) {
    pumice_device *cpu;
    pumice_graph *other;
    pumice_tensor *foreign, *indices;
    CHECK_OK(pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu"), &cpu, &test_error));
    CHECK_OK(pumice_graph_create(cpu, NULL, &other, &test_error));
    CHECK_OK(pumice_tensor_create(cpu, NULL, &foreign, &test_error));
    CHECK_OK(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .type = PUMICE_SCALAR_U32), &indices,
                                  &test_error));
    BUILDING_REFUSES(pumice_load(graph, foreign), "on another device");
    BUILDING_REFUSES(pumice_store(graph, foreign, X(1)), "on another device");
    BUILDING_REFUSES(pumice_add(X(1), pumice_load(other, foreign)), "operand 2 is a value of another graph");
    BUILDING_REFUSES(pumice_store(graph, indices, X(1)), "holds u32");
    pumice_tensor_destroy(indices);
    pumice_tensor_destroy(foreign);
    pumice_graph_destroy(other);
    pumice_device_close(cpu);
}

int main(int argc, char **argv) {
    open_scene();
    int status = RUN_TESTS(
        argc, argv, TEST(views_share_their_tensors_memory), TEST(strided_indices_keep_every_bit),
        TEST(a_load_keeps_what_the_tensor_held), TEST(a_store_may_overlap_its_load), TEST(a_graph_keeps_its_tensors),
        TEST(names_reach_values_that_fusion_removes), TEST(tensors_refuse_bad_layouts), TEST(weights_refuse_bad_data),
        TEST(ops_refuse_wrong_shapes), TEST(ops_refuse_wrong_kinds), TEST(graphs_refuse_what_is_not_theirs));
    close_scene();
    return status;
}
