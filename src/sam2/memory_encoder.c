/* The memory encoder: a frame's features and an object's mask become what later frames attend to. */
#include "sam2/layers.h"
#include "sam2/weights.h"

enum { HALVINGS = 4, MASK_CHANNELS = 256 };
static const pm_window HALVING = {.size = 3, .stride = 2, .padding = 1};
static const pm_window DEPTHWISE = {.size = 7, .stride = 1, .padding = 3};
/* The network takes 20 (mask - 0.5), and the factor is folded into its first weights. */
static const float MASK_GAIN = 20;
static const float MASK_SHIFT = -0.5F;

/* A ConvNeXt block. */
typedef struct fuser {
    pm_sam2_linear depthwise;
    pm_sam2_norm norm;
    pm_sam2_feed_forward feed_forward;
} fuser;

struct pm_sam2_memory_encoder {
    pm_tensor *mask_shift;
    pm_sam2_halving halvings[HALVINGS];
    pm_sam2_linear from_mask, from_features, to_memory;
    fuser *fusers;
    uint32_t fuser_count;
    pm_tensor *occlusion; /* NULL before version 2.1 */
};
typedef struct pm_sam2_memory_encoder encoder;

static pm_sam2_matrix scale_rows(pm_sam2_loader *load, pm_sam2_matrix matrix, pm_sam2_matrix factors) {
    pm_sam2_matrix scaled;
    float *values = pm_sam2_make(load, matrix.rows, matrix.columns, &scaled);
    size_t count = (size_t)matrix.rows * matrix.columns;
    for (size_t i = 0; values && i < count; i++)
        values[i] = matrix.values[i] * factors.values[i / (count / factors.columns)];
    return scaled;
}

static void load_fuser(pm_sam2_loader *load, uint32_t width, fuser *block) {
    pm_sam2_upload_kernel(load, pm_sam2_take_convolution(load, "depthwise_conv", 1, width, DEPTHWISE.size),
                          &block->depthwise);
    pm_sam2_load_norm(load, "layer_norm", width, PM_SAM2_IMAGE_EPSILON, &block->norm);
    uint32_t hidden = pm_sam2_measure(load, "pointwise_conv1.bias").columns;
    pm_sam2_load_linear(load, "pointwise_conv1", width, hidden, &block->feed_forward.up);
    pm_sam2_affine down = pm_sam2_take_linear(load, "pointwise_conv2", hidden, width);
    pm_sam2_matrix gains = pm_sam2_take(load, "scale", 1, width);
    down.weights = scale_rows(load, down.weights, gains);
    down.bias = scale_rows(load, down.bias, gains);
    pm_sam2_upload_linear(load, down, &block->feed_forward.down);
}

encoder *pm_sam2_load_memory_encoder(pm_sam2_loader *load, const pm_sam2_architecture *model) {
    encoder *net = pm_sam2_keep(load, 1, sizeof *net);
    if (!net)
        return NULL;
    uint32_t width = model->sizes.width;
    uint32_t memory_width = model->sizes.memory_width;
    pm_sam2_enter(load, "");
    if (model->is_2_1)
        pm_sam2_upload(load, pm_sam2_take(load, "occlusion_spatial_embedding_parameter", 1, memory_width),
                       PM_LAYOUT_ARRAY, &net->occlusion);
    pm_sam2_upload(load, (pm_sam2_matrix){&MASK_SHIFT, 1, 1}, PM_LAYOUT_ARRAY, &net->mask_shift);
    for (uint32_t i = 0; i < HALVINGS; i++) {
        pm_sam2_enter(load, PM_SAM2_NAME("memory_encoder.mask_downsampler.layers.%u.", i));
        pm_sam2_load_halving(load, "conv", "layer_norm", 1U << 2 * i, HALVING, i == 0 ? MASK_GAIN : 1,
                             &net->halvings[i]);
    }
    pm_sam2_enter(load, "memory_encoder.");
    pm_sam2_upload_linear(load, pm_sam2_take_convolution(load, "mask_downsampler.final_conv", MASK_CHANNELS, width, 1),
                          &net->from_mask);
    pm_sam2_upload_linear(load, pm_sam2_take_convolution(load, "feature_projection", width, width, 1),
                          &net->from_features);
    pm_sam2_upload_linear(load, pm_sam2_take_convolution(load, "projection", width, memory_width, 1), &net->to_memory);
    net->fuser_count = pm_sam2_count(load, "memory_fuser.layers", "scale");
    net->fusers = pm_sam2_keep(load, net->fuser_count, sizeof *net->fusers);
    for (uint32_t i = 0; net->fusers && i < net->fuser_count; i++) {
        pm_sam2_enter(load, PM_SAM2_NAME("memory_encoder.memory_fuser.layers.%u.", i));
        load_fuser(load, width, &net->fusers[i]);
    }
    return net;
}

pm_value pm_sam2_encode_memory(pm_graph *graph, const pm_sam2_network *network, pm_value features, pm_value masks,
                               pm_value hidden, uint32_t objects) {
    if (!pm_sam2_may_track(graph, network))
        return 0;
    const encoder *net = network->weights->memory_encoder;
    pm_sam2_sizes sizes = network->sizes;
    pm_value x = pm_sam2_add_tensor(graph, masks, net->mask_shift);
    x = pm_sam2_halve(graph, net->halvings, HALVINGS, x, objects, sizes.image);
    pm_value shared = pm_sam2_project(graph, &net->from_features, features);
    x = pm_sam2_add(graph, pm_sam2_project(graph, &net->from_mask, x), shared);
    pm_images grids = {objects, sizes.grid, sizes.grid, sizes.width};
    for (const fuser *block = net->fusers; block < net->fusers + net->fuser_count; block++) {
        pm_value mixed = pm_sam2_convolve(graph, &block->depthwise, x, grids, DEPTHWISE, true);
        x = pm_sam2_feed(graph, &block->feed_forward, PM_UNARY_GELU, pm_sam2_normalise(graph, &block->norm, mixed), x);
    }
    if (!net->occlusion)
        return pm_sam2_project(graph, &net->to_memory, x);
    hidden = pm_graph_view(graph, hidden, &(pm_view){3, 0, {objects, sizes.cells, sizes.memory_width}, {1, 0, 0}});
    pm_value occlusion = pm_graph_binary(graph, PM_BINARY_MULTIPLY, hidden, pm_graph_tensor(graph, net->occlusion));
    return pm_sam2_add(graph, pm_sam2_project(graph, &net->to_memory, x), occlusion);
}
