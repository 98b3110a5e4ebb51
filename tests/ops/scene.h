/* A device, a graph and its tensors for one test, with host arrays to compare them with. Failures end the test. */
#pragma once

#include "gpu_support.h"

#include <pumice/tensor.h>

/* Row-major, on the host. Where it has a tensor or a value, those start with the same elements. */
typedef struct array {
    pumice_shape shape;
    size_t count;
    float *data;
    pumice_tensor *tensor;
    pumice_value value;
} array;

extern pumice_device *device;
extern pumice_graph *graph;

/* Opens the test device, which may be the CPU. Closing checks that all of its memory came back. */
void open_scene(void);
void close_scene(void);
bool on_cpu(void);
/* Frees the last graph and all that was kept, and starts an empty graph. */
void new_graph(bool f16_operands);
pumice_tensor *keep(pumice_tensor *tensor);

array zeros(pumice_shape shape);
array random_array(pumice_shape shape);
/* Gives the array a tensor, and loads that. */
array loaded(array host);
array random_input(pumice_shape shape);
#define INPUT(...) random_input(PUMICE_SHAPE(__VA_ARGS__))
pumice_value load_indices(pumice_shape shape, const uint32_t *indices);
/* Random weights of this type, whose `data` is what the decoder makes of them. */
array random_weights(pumice_weight_type type, uint32_t rows, uint32_t columns);

/* The element of `x` that broadcasting puts at this row-major index of `shape`. */
size_t broadcast_index(pumice_shape x, pumice_shape shape, size_t index);
array viewed(array x, pumice_layout layout);

/* Each element must be within `tolerance` times 1 + its magnitude. */
void check_tensor(const char *file, int line, const pumice_tensor *tensor, array expected, double tolerance);
#define CHECK_TENSOR(tensor, expected, tolerance) check_tensor(__FILE__, __LINE__, tensor, expected, tolerance)
/* Stores the value in a new tensor of noise, and runs the graph. */
pumice_tensor *evaluate(pumice_value value);
#define CHECK_VALUE(value, expected, tolerance) CHECK_TENSOR(evaluate(value), expected, tolerance)
