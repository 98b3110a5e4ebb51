#include "scene.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

pumice_device *device;
pumice_graph *graph;
static pm_arena arena;
static PM_LIST(pumice_tensor *) tensors;

void open_scene(void) {
    device = open_test_device(NULL);
}

static void clear(void) {
    pumice_graph_destroy(graph);
    graph = NULL;
    while (tensors.count > 0)
        pumice_tensor_destroy(tensors.items[--tensors.count]);
    pm_arena_free(&arena);
}

void close_scene(void) {
    clear();
    pm_free((void *)tensors.items);
    pumice_device_trim(device);
    pumice_memory_usage usage = pumice_device_get_memory_usage(device);
    CHECK(usage.device.buffers == 0 && usage.host.buffers == 0);
    pumice_device_close(device);
}

bool on_cpu(void) {
    return pumice_device_get_info(device)->kind == PUMICE_DEVICE_CPU;
}

void new_graph(bool f16_operands) {
    clear();
    CHECK_OK(
        pumice_graph_create(device, PUMICE_DESC(pumice_graph_desc, .f16_operands = f16_operands), &graph, &test_error));
}

pumice_tensor *keep(pumice_tensor *tensor) {
    CHECK(pm_list_grow((void *)&tensors.items, &tensors.capacity, tensors.count + 1, sizeof(pumice_tensor *)));
    return tensors.items[tensors.count++] = tensor;
}

array zeros(pumice_shape shape) {
    array made = {shape, 1};
    for (uint32_t d = 0; d < shape.rank; d++)
        made.count *= shape.sizes[d];
    made.data = PM_ARENA_NEW(&arena, float, made.count + 1);
    CHECK(made.data);
    return made;
}

array random_array(pumice_shape shape) {
    array made = zeros(shape);
    for (size_t i = 0; i < made.count; i++)
        made.data[i] = random_float();
    return made;
}

static pumice_tensor *make_tensor(pumice_shape shape, pumice_scalar type, const void *data) {
    pumice_tensor *tensor;
    CHECK_OK(pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = shape, .type = type, .data = data),
                                  &tensor, &test_error));
    return keep(tensor);
}

array loaded(array host) {
    host.tensor = make_tensor(host.shape, PUMICE_SCALAR_F32, host.data);
    host.value = pumice_load(graph, host.tensor);
    return host;
}

array random_input(pumice_shape shape) {
    return loaded(random_array(shape));
}

pumice_value load_indices(pumice_shape shape, const uint32_t *indices) {
    return pumice_load(graph, make_tensor(shape, PUMICE_SCALAR_U32, indices));
}

array random_weights(pumice_weight_type type, uint32_t rows, uint32_t columns) {
    array made = random_array(PUMICE_SHAPE(rows, columns));
    pumice_weights_format format = {type, rows, columns};
    pumice_weights *weights;
    void *encoded;
    size_t size;
    CHECK_OK(pumice_weights_create(device, PUMICE_DESC(pumice_weights_desc, .format = format, .values = made.data),
                                   &weights, &test_error));
    CHECK_OK(pumice_weights_encode(format, made.data, &encoded, &size, &test_error));
    CHECK_OK(pumice_weights_decode(format, encoded, size, made.data, &test_error));
    made.value = pumice_load_weights(graph, weights);
    pumice_weights_destroy(weights);
    pumice_free(encoded);
    return made;
}

size_t broadcast_index(pumice_shape x, pumice_shape shape, size_t index) {
    size_t place = 0, stride = 1;
    for (uint32_t back = 1; back <= x.rank; back++) {
        uint32_t size = shape.sizes[shape.rank - back];
        place += index % size % x.sizes[x.rank - back] * stride;
        stride *= x.sizes[x.rank - back];
        index /= size;
    }
    return place;
}

array viewed(array x, pumice_layout layout) {
    array made = zeros(layout.shape);
    for (size_t i = 0; i < made.count; i++) {
        size_t place = layout.offset, rest = i;
        for (uint32_t d = layout.shape.rank; d-- > 0; rest /= layout.shape.sizes[d])
            place += rest % layout.shape.sizes[d] * layout.strides[d];
        CHECK(place < x.count);
        made.data[i] = x.data[place];
    }
    return made;
}

void check_tensor(const char *file, int line, const pumice_tensor *tensor, array expected, double tolerance) {
    pumice_shape shape = pumice_tensor_get_info(tensor)->layout.shape;
    if (shape.rank != expected.shape.rank || memcmp(shape.sizes, expected.shape.sizes, shape.rank * 4UL) != 0)
        fail_test(file, line, "the shapes differ");
    array got = zeros(shape);
    CHECK_OK(pumice_tensor_read(tensor, NULL, got.data, &test_error));
    for (size_t i = 0; i < got.count; i++)
        if (!(fabsf(got.data[i] - expected.data[i]) <= tolerance * (1 + fabsf(expected.data[i]))))
            fail_test(file, line, "element %zu of %zu is %.9g, not %.9g", i, got.count, got.data[i], expected.data[i]);
}

pumice_tensor *evaluate(pumice_value value) {
    array noise = random_array(pumice_shape_of(value));
    pumice_tensor *tensor = make_tensor(noise.shape, PUMICE_SCALAR_F32, noise.data);
    pumice_store(graph, tensor, value);
    CHECK_OK(pumice_graph_run(graph, NULL, &test_error));
    return tensor;
}
