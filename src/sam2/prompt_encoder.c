/* The prompt encoder: points as tokens on the host, and masks as a dense prompt on the device. */
#include "sam2/layers.h"
#include "sam2/weights.h"

#include <math.h>
#include <string.h>

enum { LABELS = PM_SAM2_BOX_END + 1, HALVINGS = 2, MASK_CHANNELS = 16, PAINTED_STRIDE = 4 };

struct pm_sam2_prompt_encoder {
    const float *output_tokens, *labels, *no_point, *frequencies;
    pm_sam2_halving halvings[HALVINGS];
    pm_sam2_linear widening;
    pm_sam2_linear shrinking; /* if the network tracks */
};
typedef struct pm_sam2_prompt_encoder encoder;

static const float *keep_output_tokens(pm_sam2_loader *load, uint32_t width) {
    pm_sam2_matrix parts[3];
    parts[0] = pm_sam2_take(load, "mask_decoder.obj_score_token.weight", 1, width);
    parts[1] = pm_sam2_take(load, "mask_decoder.iou_token.weight", 1, width);
    parts[2] = pm_sam2_take(load, "mask_decoder.mask_tokens.weight", PM_SAM2_CANDIDATES, width);
    float *tokens = pm_sam2_keep(load, PM_SAM2_OUTPUT_TOKENS * width, sizeof *tokens);
    for (size_t i = 0; tokens && i < PM_COUNT(parts); i++)
        memcpy(tokens + i * width, parts[i].values, parts[i].rows * width * sizeof *tokens);
    return tokens;
}

encoder *pm_sam2_load_prompt_encoder(pm_sam2_loader *load, const pm_sam2_architecture *model) {
    encoder *net = pm_sam2_keep(load, 1, sizeof *net);
    if (!net)
        return NULL;
    uint32_t width = model->sizes.width;
    pm_sam2_enter(load, "");
    net->output_tokens = keep_output_tokens(load, width);
    if (model->tracks)
        pm_sam2_upload_kernel(load, pm_sam2_take_convolution(load, "mask_downsample", 1, 1, PAINTED_STRIDE),
                              &net->shrinking);
    pm_sam2_enter(load, "prompt_encoder.");
    net->labels = pm_sam2_keep_values(load, pm_sam2_take(load, "point_embed.weight", LABELS, width));
    net->no_point = pm_sam2_keep_values(load, pm_sam2_take(load, "not_a_point_embed.weight", 1, width));
    net->frequencies =
        pm_sam2_keep_values(load, pm_sam2_take(load, "shared_embedding.positional_embedding", 2, width / 2));
    pm_sam2_enter(load, "prompt_encoder.mask_embed.");
    const pm_window window = {.size = 2, .stride = 2};
    pm_sam2_load_halving(load, "conv1", "layer_norm1", 1, window, 1, &net->halvings[0]);
    pm_sam2_load_halving(load, "conv2", "layer_norm2", 4, window, 1, &net->halvings[1]);
    pm_sam2_upload_linear(load, pm_sam2_take_convolution(load, "conv3", MASK_CHANNELS, width, 1), &net->widening);
    return net;
}

void pm_sam2_write_fourier(const float *frequencies, uint32_t width, double x, double y, float *features) {
    uint32_t half = width / 2;
    for (uint32_t i = 0; i < half; i++) {
        double angle = PM_SAM2_TURN * ((2 * x - 1) * frequencies[i] + (2 * y - 1) * frequencies[half + i]);
        features[i] = (float)sin(angle);
        features[half + i] = (float)cos(angle);
    }
}

uint32_t pm_sam2_token_bucket(uint32_t tokens) {
    uint32_t bucket = pm_sam2_token_count(0);
    while (bucket < tokens)
        bucket *= 2;
    return bucket;
}

static void write_point(const pm_sam2_network *network, pm_sam2_point point, float *token) {
    const encoder *net = network->weights->prompt_encoder;
    pm_sam2_sizes sizes = network->sizes;
    pm_sam2_write_fourier(net->frequencies, sizes.width, (point.x + 0.5) / sizes.image, (point.y + 0.5) / sizes.image,
                          token);
    for (uint32_t c = 0; c < sizes.width; c++)
        token[c] += net->labels[point.label * sizes.width + c];
}

void pm_sam2_write_tokens(const pm_sam2_network *network, const pm_sam2_point *points, uint32_t count, uint32_t rows,
                          pm_port tokens) {
    const encoder *net = network->weights->prompt_encoder;
    size_t width = network->sizes.width;
    for (uint32_t row = 0; row < rows; row++) {
        float *token = (float *)tokens.data + row * tokens.pitch;
        if (row < PM_SAM2_OUTPUT_TOKENS)
            memcpy(token, net->output_tokens + row * width, width * sizeof *token);
        else if (row < PM_SAM2_OUTPUT_TOKENS + count)
            write_point(network, points[row - PM_SAM2_OUTPUT_TOKENS], token);
        else if (row < pm_sam2_token_count(count))
            memcpy(token, net->no_point, width * sizeof *token);
        else
            memset(token, 0, width * sizeof *token);
    }
}

pm_value pm_sam2_embed_mask(pm_graph *graph, const pm_sam2_network *network, pm_value logits, uint32_t objects) {
    const encoder *net = network->weights->prompt_encoder;
    pm_value halved = pm_sam2_halve(graph, net->halvings, HALVINGS, logits, objects, network->sizes.mask);
    return pm_sam2_project(graph, &net->widening, halved);
}

pm_value pm_sam2_shrink_painted(pm_graph *graph, const pm_sam2_network *network, pm_value masks, uint32_t objects) {
    if (!pm_sam2_may_track(graph, network))
        return 0;
    pm_images images = {objects, network->sizes.image, network->sizes.image, 1};
    pm_window window = {.size = PAINTED_STRIDE, .stride = PAINTED_STRIDE};
    return pm_sam2_convolve(graph, &network->weights->prompt_encoder->shrinking, masks, images, window, false);
}
