/* The kinds of layer that SAM 2's stages share: how each is loaded, and how it is added to a graph. */
#include "sam2/layers.h"

#include <math.h>

static pm_sam2_affine take_module(pm_sam2_loader *load, const char *module, uint32_t rows, uint32_t columns,
                                  uint32_t outputs) {
    pm_sam2_matrix weights = pm_sam2_take(load, PM_SAM2_NAME("%s.weight", module), rows, columns);
    return (pm_sam2_affine){weights, pm_sam2_take(load, PM_SAM2_NAME("%s.bias", module), 1, outputs)};
}

pm_sam2_affine pm_sam2_take_linear(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs) {
    return take_module(load, module, outputs, inputs, outputs);
}

pm_sam2_affine pm_sam2_take_convolution(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs,
                                        uint32_t size) {
    pm_sam2_affine map = take_module(load, module, outputs * inputs * size, size, outputs);
    uint32_t taps = size * size;
    pm_view channels_last = {3, 0, {outputs, taps, inputs}, {inputs * taps, 1, taps}};
    map.weights = pm_sam2_arrange(load, map.weights, channels_last, taps * inputs);
    return map;
}

pm_sam2_matrix pm_sam2_apply(pm_sam2_loader *load, pm_sam2_affine map, pm_sam2_matrix row) {
    pm_sam2_matrix result;
    float *values = pm_sam2_make(load, 1, map.weights.rows, &result);
    for (size_t output = 0; values && output < map.weights.rows; output++) {
        values[output] = map.bias.values[output];
        for (size_t i = 0; i < row.columns; i++)
            values[output] += map.weights.values[output * row.columns + i] * row.values[i];
    }
    return result;
}

pm_sam2_affine pm_sam2_compose(pm_sam2_loader *load, pm_sam2_affine first, pm_sam2_affine second) {
    size_t inputs = first.weights.columns;
    size_t between = first.weights.rows;
    pm_sam2_affine both = {.bias = pm_sam2_apply(load, second, first.bias)};
    float *weights = pm_sam2_make(load, second.weights.rows, first.weights.columns, &both.weights);
    for (size_t output = 0; weights && output < second.weights.rows; output++) {
        for (size_t i = 0; i < between; i++) {
            float factor = second.weights.values[output * between + i];
            for (size_t input = 0; input < inputs; input++)
                weights[output * inputs + input] += factor * first.weights.values[i * inputs + input];
        }
    }
    return both;
}

void pm_sam2_upload_linear(pm_sam2_loader *load, pm_sam2_affine map, pm_sam2_linear *linear) {
    pm_sam2_upload(load, map.weights, PM_LAYOUT_MATRIX, &linear->weights);
    pm_sam2_upload(load, map.bias, PM_LAYOUT_ARRAY, &linear->bias);
}

void pm_sam2_upload_kernel(pm_sam2_loader *load, pm_sam2_affine convolution, pm_sam2_linear *kernel) {
    pm_sam2_matrix weights = convolution.weights;
    pm_view transposed = {2, 0, {weights.columns, weights.rows}, {1, weights.columns}};
    pm_sam2_upload(load, pm_sam2_arrange(load, weights, transposed, weights.rows), PM_LAYOUT_ARRAY, &kernel->weights);
    pm_sam2_upload(load, convolution.bias, PM_LAYOUT_ARRAY, &kernel->bias);
}

void pm_sam2_load_linear(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs,
                         pm_sam2_linear *linear) {
    pm_sam2_upload_linear(load, pm_sam2_take_linear(load, module, inputs, outputs), linear);
}

pm_value pm_sam2_project(pm_graph *graph, const pm_sam2_linear *linear, pm_value x) {
    return pm_sam2_add_tensor(graph, pm_graph_matmul(graph, x, pm_graph_tensor(graph, linear->weights)), linear->bias);
}

pm_value pm_sam2_convolve(pm_graph *graph, const pm_sam2_linear *kernel, pm_value x, pm_images images, pm_window window,
                          bool depthwise) {
    pm_value weights = pm_graph_tensor(graph, kernel->weights);
    return pm_graph_convolve(graph, x, weights, pm_graph_tensor(graph, kernel->bias), images, window, depthwise);
}

void pm_sam2_load_norm(pm_sam2_loader *load, const char *module, uint32_t width, float epsilon, pm_sam2_norm *norm) {
    pm_sam2_affine rows = take_module(load, module, 1, width, width);
    pm_sam2_upload(load, rows.weights, PM_LAYOUT_ARRAY, &norm->gain);
    pm_sam2_upload(load, rows.bias, PM_LAYOUT_ARRAY, &norm->bias);
    norm->epsilon = epsilon;
}

pm_value pm_sam2_normalise(pm_graph *graph, const pm_sam2_norm *norm, pm_value x) {
    pm_value gain = pm_graph_tensor(graph, norm->gain);
    return pm_graph_layer_norm(graph, x, gain, pm_graph_tensor(graph, norm->bias), norm->epsilon);
}

void pm_sam2_load_feed_forward(pm_sam2_loader *load, const char *up, const char *down, uint32_t width,
                               pm_sam2_feed_forward *layers) {
    uint32_t hidden = pm_sam2_measure(load, PM_SAM2_NAME("%s.bias", up)).columns;
    pm_sam2_load_linear(load, up, width, hidden, &layers->up);
    pm_sam2_load_linear(load, down, hidden, width, &layers->down);
}

pm_value pm_sam2_feed(pm_graph *graph, const pm_sam2_feed_forward *layers, pm_unary activation, pm_value x,
                      pm_value residual) {
    pm_value hidden = pm_graph_unary(graph, activation, pm_sam2_project(graph, &layers->up, x));
    return pm_sam2_add(graph, pm_sam2_project(graph, &layers->down, hidden), residual);
}

void pm_sam2_load_attention(pm_sam2_loader *load, const char *module, uint32_t width, uint32_t inner_width,
                            pm_sam2_attention *attention) {
    pm_sam2_load_linear(load, PM_SAM2_NAME("%s.q_proj", module), width, inner_width, &attention->query);
    pm_sam2_load_linear(load, PM_SAM2_NAME("%s.k_proj", module), width, inner_width, &attention->key);
    pm_sam2_load_linear(load, PM_SAM2_NAME("%s.v_proj", module), width, inner_width, &attention->value);
    pm_sam2_load_linear(load, PM_SAM2_NAME("%s.o_proj", module), inner_width, width, &attention->output);
    attention->inner_width = inner_width;
}

pm_attention pm_sam2_heads(uint32_t head_size, uint32_t batches) {
    return (pm_attention){.head_size = head_size, .scale = 1 / sqrtf((float)head_size), .batches = batches};
}

static bool suits_a_product(uint32_t inputs) {
    return inputs >= 16;
}

void pm_sam2_load_halving(pm_sam2_loader *load, const char *convolution, const char *norm, uint32_t inputs,
                          pm_window window, float gain, pm_sam2_halving *halving) {
    pm_sam2_affine map = pm_sam2_take_convolution(load, convolution, inputs, 4 * inputs, window.size);
    const float *stored = map.weights.values;
    float *scaled = pm_sam2_make(load, map.weights.rows, map.weights.columns, &map.weights);
    for (uint32_t i = 0; scaled && i < map.weights.rows * map.weights.columns; i++)
        scaled[i] = gain * stored[i];
    (suits_a_product(inputs) ? pm_sam2_upload_linear : pm_sam2_upload_kernel)(load, map, &halving->convolution);
    pm_sam2_load_norm(load, norm, 4 * inputs, PM_SAM2_IMAGE_EPSILON, &halving->norm);
    halving->window = window;
}

pm_value pm_sam2_halve(pm_graph *graph, const pm_sam2_halving *halvings, uint32_t count, pm_value masks,
                       uint32_t objects, uint32_t side) {
    pm_value x = masks;
    for (uint32_t i = 0; i < count; i++) {
        const pm_sam2_halving *halving = &halvings[i];
        pm_images images = {objects, side >> i, side >> i, 1U << 2 * i};
        x = suits_a_product(images.channels)
                ? pm_sam2_project(graph, &halving->convolution, pm_graph_patches(graph, x, images, halving->window))
                : pm_sam2_convolve(graph, &halving->convolution, x, images, halving->window, false);
        x = pm_graph_unary(graph, PM_UNARY_GELU, pm_sam2_normalise(graph, &halving->norm, x));
    }
    return x;
}

pm_value pm_sam2_add(pm_graph *graph, pm_value a, pm_value b) {
    return pm_graph_binary(graph, PM_BINARY_ADD, a, b);
}

pm_value pm_sam2_add_tensor(pm_graph *graph, pm_value x, pm_tensor *tensor) {
    return pm_sam2_add(graph, x, pm_graph_tensor(graph, tensor));
}

pm_value pm_sam2_repeat(pm_graph *graph, pm_value x, uint32_t rows, uint32_t columns, uint32_t times) {
    return times == 1 ? x : pm_graph_view(graph, x, &(pm_view){3, 0, {times, rows, columns}, {0, columns, 1}});
}

uint32_t pm_sam2_rows_of(const pm_graph *graph, pm_value x) {
    return graph->error.status == PUMICE_OK && x < graph->nodes.count ? graph->nodes.items[x].rows.most : 0;
}
