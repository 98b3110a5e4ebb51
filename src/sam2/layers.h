/* The kinds of layer that SAM 2's stages share: how each is loaded, and how it is added to a graph. */
#pragma once

#include "sam2/loader.h"

/* y = weights x + bias, on the host. */
typedef struct pm_sam2_affine {
    pm_sam2_matrix weights, bias;
} pm_sam2_affine;

pm_sam2_affine pm_sam2_take_linear(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs);
/* As the weights for pm_graph_patches' rows. */
pm_sam2_affine pm_sam2_take_convolution(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs,
                                        uint32_t size);
pm_sam2_matrix pm_sam2_apply(pm_sam2_loader *load, pm_sam2_affine map, pm_sam2_matrix row);
/* One map that does `first` and then `second`. */
pm_sam2_affine pm_sam2_compose(pm_sam2_loader *load, pm_sam2_affine first, pm_sam2_affine second);

typedef struct pm_sam2_linear {
    pm_tensor *weights, *bias;
} pm_sam2_linear;

void pm_sam2_upload_linear(pm_sam2_loader *load, pm_sam2_affine map, pm_sam2_linear *linear);
/* Uploads a convolution for pm_sam2_convolve, which suits few channels, and not for a product. */
void pm_sam2_upload_kernel(pm_sam2_loader *load, pm_sam2_affine convolution, pm_sam2_linear *kernel);
void pm_sam2_load_linear(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs,
                         pm_sam2_linear *linear);
pm_value pm_sam2_project(pm_graph *graph, const pm_sam2_linear *linear, pm_value x);
pm_value pm_sam2_convolve(pm_graph *graph, const pm_sam2_linear *kernel, pm_value x, pm_images images, pm_window window,
                          bool depthwise);

/* The epsilons of norms over images' channels, and of those in the decoder's and the memory's transformers. */
#define PM_SAM2_IMAGE_EPSILON 1e-6F
#define PM_SAM2_TOKEN_EPSILON 1e-5F

typedef struct pm_sam2_norm {
    pm_tensor *gain, *bias;
    float epsilon;
} pm_sam2_norm;

void pm_sam2_load_norm(pm_sam2_loader *load, const char *module, uint32_t width, float epsilon, pm_sam2_norm *norm);
pm_value pm_sam2_normalise(pm_graph *graph, const pm_sam2_norm *norm, pm_value x);

typedef struct pm_sam2_feed_forward {
    pm_sam2_linear up, down;
} pm_sam2_feed_forward;

void pm_sam2_load_feed_forward(pm_sam2_loader *load, const char *up, const char *down, uint32_t width,
                               pm_sam2_feed_forward *layers);
/* Adds the layers' result for x to `residual`. */
pm_value pm_sam2_feed(pm_graph *graph, const pm_sam2_feed_forward *layers, pm_unary activation, pm_value x,
                      pm_value residual);

typedef struct pm_sam2_attention {
    pm_sam2_linear query, key, value, output;
    uint32_t inner_width;
} pm_sam2_attention;

void pm_sam2_load_attention(pm_sam2_loader *load, const char *module, uint32_t width, uint32_t inner_width,
                            pm_sam2_attention *attention);
pm_attention pm_sam2_heads(uint32_t head_size, uint32_t batches);

/* A convolution that halves the sides of images and gives four times the channels, then a norm and a GELU. */
typedef struct pm_sam2_halving {
    pm_sam2_linear convolution;
    pm_sam2_norm norm;
    pm_window window;
} pm_sam2_halving;

/* The convolution's inputs are multiplied by `gain`. */
void pm_sam2_load_halving(pm_sam2_loader *load, const char *convolution, const char *norm, uint32_t inputs,
                          pm_window window, float gain, pm_sam2_halving *halving);
/* Runs `count` halvings in turn, on `objects` masks of the given side. */
pm_value pm_sam2_halve(pm_graph *graph, const pm_sam2_halving *halvings, uint32_t count, pm_value masks,
                       uint32_t objects, uint32_t side);

pm_value pm_sam2_add(pm_graph *graph, pm_value a, pm_value b);
pm_value pm_sam2_add_tensor(pm_graph *graph, pm_value x, pm_tensor *tensor);
/* x's rows, `times` over. */
pm_value pm_sam2_repeat(pm_graph *graph, pm_value x, uint32_t rows, uint32_t columns, uint32_t times);
/* 0 if the graph has failed. */
uint32_t pm_sam2_rows_of(const pm_graph *graph, pm_value x);
