/* A small MLP on tensors, on whichever device is chosen. Its weights are set by hand to give the XOR of two bits. */
#include <pumice/tensor.h>

#include <stdio.h>

enum { ROWS = 4, INPUTS = 2, HIDDEN = 2 };

static const float BITS[ROWS * INPUTS] = {0, 0, 0, 1, 1, 0, 1, 1};
static const float UP[HIDDEN * INPUTS] = {1, 1, 1, 1}, BIAS[HIDDEN] = {0, -1}, DOWN[HIDDEN] = {1, -2};

static pumice_status make_tensor(pumice_device *device, pumice_shape shape, const float *data, pumice_tensor **tensor,
                                 pumice_error *err) {
    return pumice_tensor_create(device, PUMICE_DESC(pumice_tensor_desc, .shape = shape, .data = data), tensor, err);
}

static pumice_status make_weights(pumice_device *device, uint32_t rows, uint32_t columns, const float *values,
                                  pumice_weights **weights, pumice_error *err) {
    return pumice_weights_create(
        device, PUMICE_DESC(pumice_weights_desc, .format = {PUMICE_WEIGHTS_F16, rows, columns}, .values = values),
        weights, err);
}

int main(void) {
    pumice_error error;
    pumice_device *device = NULL;
    pumice_tensor *input = NULL, *bias = NULL, *output = NULL;
    pumice_weights *up = NULL, *down = NULL;
    pumice_graph *graph = NULL;
    float results[ROWS];

    bool failed = pumice_device_open(NULL, &device, &error) ||
                  make_tensor(device, PUMICE_SHAPE(ROWS, INPUTS), BITS, &input, &error) ||
                  make_tensor(device, PUMICE_SHAPE(HIDDEN), BIAS, &bias, &error) ||
                  make_tensor(device, PUMICE_SHAPE(ROWS, 1), NULL, &output, &error) ||
                  make_weights(device, HIDDEN, INPUTS, UP, &up, &error) ||
                  make_weights(device, 1, HIDDEN, DOWN, &down, &error) ||
                  pumice_graph_create(device, NULL, &graph, &error);
    if (!failed) {
        /* The bias and the ReLU run inside the first product's kernel. */
        pumice_value x = pumice_linear(pumice_load(graph, input), pumice_load_weights(graph, up));
        x = pumice_relu(pumice_add(x, pumice_load(graph, bias)));
        pumice_store(graph, output, pumice_linear(x, pumice_load_weights(graph, down)));
        failed = pumice_graph_run(graph, NULL, &error) || pumice_tensor_read(output, NULL, results, &error);
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    for (size_t row = 0; row < ROWS && !failed; row++)
        printf("%g xor %g = %g\n", BITS[row * INPUTS], BITS[row * INPUTS + 1], results[row]);

    pumice_graph_destroy(graph);
    pumice_weights_destroy(down);
    pumice_weights_destroy(up);
    pumice_tensor_destroy(output);
    pumice_tensor_destroy(bias);
    pumice_tensor_destroy(input);
    pumice_device_close(device);
    return failed;
}
