/* The image encoder: Hiera's blocks, the neck and the decoder's skips. Its grids are in the order of nesting.h. */
#include "sam2/layers.h"
#include "sam2/patch_embedding.h"
#include "sam2/weights.h"

typedef struct windowing {
    pm_sam2_windows windows;
    struct windowing *next;
} windowing;

typedef struct block {
    pm_sam2_norm attention_norm, feed_forward_norm;
    pm_sam2_linear query, output;
    pm_tensor *key, *value;
    pm_sam2_feed_forward feed_forward;
    pm_sam2_linear shortcut; /* if it pools */
    uint32_t width, heads;
    const pm_sam2_windows *in, *out; /* they differ if it pools */
} block;

struct pm_sam2_image_encoder {
    pm_sam2_patch_embedding embedding;
    struct {
        block *blocks;
        uint32_t count;
        pm_sam2_linear neck; /* in the first two levels, with the decoder's projection of its skip */
        pm_sam2_shuffle to_neck;
    } levels[PM_SAM2_LEVELS];
    pm_tensor *no_memory;
    windowing *windowings;
};
typedef struct pm_sam2_image_encoder encoder;

static const pm_sam2_windows *find_windows(pm_sam2_loader *load, encoder *net, uint32_t side, uint32_t window) {
    for (const windowing *known = net->windowings; known; known = known->next)
        if (known->windows.side == side && known->windows.window == window)
            return &known->windows;
    windowing *added = pm_sam2_keep(load, 1, sizeof *added);
    if (!added)
        return NULL;
    *added = (windowing){pm_sam2_make_windows(load, side, window), net->windowings};
    net->windowings = added;
    return &added->windows;
}

static pm_sam2_affine third_of(pm_sam2_affine joined, size_t index) {
    uint32_t rows = joined.weights.rows / 3;
    return (pm_sam2_affine){
        {joined.weights.values + index * rows * joined.weights.columns, rows, joined.weights.columns},
        {joined.bias.values + index * rows, 1, rows}};
}

/* Three products in place of the stored one, so that attention reads each result as it lies. The keys' bias shifts a
 * query's scores alike, which the softmax undoes, and the values' passes through it into that of the output. */
static void load_attention(pm_sam2_loader *load, uint32_t inputs, block *layer) {
    pm_sam2_affine joined = pm_sam2_take_linear(load, "attn.qkv", inputs, 3 * layer->width);
    pm_sam2_affine output = pm_sam2_take_linear(load, "attn.proj", layer->width, layer->width);
    if (pm_sam2_failed(load))
        return;
    pm_sam2_upload_linear(load, third_of(joined, 0), &layer->query);
    pm_sam2_upload(load, third_of(joined, 1).weights, PM_LAYOUT_MATRIX, &layer->key);
    pm_sam2_upload(load, third_of(joined, 2).weights, PM_LAYOUT_MATRIX, &layer->value);
    output.bias = pm_sam2_apply(load, output, third_of(joined, 2).bias);
    pm_sam2_upload_linear(load, output, &layer->output);
}

static bool is_global(const pm_sam2_backbone *backbone, uint32_t number) {
    for (uint32_t i = 0; i < backbone->global_block_count; i++)
        if (backbone->global_blocks[i] == number)
            return true;
    return false;
}

/* A level's first block pools: it reads the level before, in that level's windows. */
static void load_block(pm_sam2_loader *load, const pm_sam2_architecture *model, encoder *net, uint32_t level,
                       uint32_t number, block *layer) {
    const pm_sam2_backbone *backbone = &model->backbone;
    bool pools = level > 0 && layer == net->levels[level].blocks;
    uint32_t inputs = backbone->first_width << (level - pools);
    uint32_t width = backbone->first_width << level;
    uint32_t side = model->sizes.mask >> (level - pools);
    uint32_t window = is_global(backbone, number) ? side : backbone->windows[level - pools];
    pm_sam2_enter(load, PM_SAM2_NAME("vision_encoder.backbone.blocks.%u.", number));
    pm_sam2_load_norm(load, "layer_norm1", inputs, PM_SAM2_IMAGE_EPSILON, &layer->attention_norm);
    layer->width = width;
    load_attention(load, inputs, layer);
    if (pools)
        pm_sam2_load_linear(load, "proj", inputs, width, &layer->shortcut);
    pm_sam2_load_norm(load, "layer_norm2", width, PM_SAM2_IMAGE_EPSILON, &layer->feed_forward_norm);
    pm_sam2_load_feed_forward(load, "mlp.proj_in", "mlp.proj_out", width, &layer->feed_forward);
    layer->heads = backbone->heads[level];
    layer->in = find_windows(load, net, side, window);
    layer->out = find_windows(load, net, side >> pools, window >> pools);
}

static void load_neck(pm_sam2_loader *load, const pm_sam2_architecture *model, uint32_t level, pm_sam2_linear *neck) {
    uint32_t width = model->sizes.width;
    pm_sam2_enter(load, "");
    pm_sam2_affine map =
        pm_sam2_take_convolution(load, PM_SAM2_NAME("vision_encoder.neck.convs.%u", PM_SAM2_LEVELS - 1 - level),
                                 model->backbone.first_width << level, width, 1);
    if (level < 2) {
        pm_sam2_affine skip =
            pm_sam2_take_convolution(load, PM_SAM2_NAME("mask_decoder.conv_s%u", level), width, width / 8 << level, 1);
        map = pm_sam2_compose(load, map, skip);
    }
    pm_sam2_upload_linear(load, map, neck);
}

encoder *pm_sam2_load_image_encoder(pm_sam2_loader *load, const pm_sam2_architecture *model) {
    encoder *net = pm_sam2_keep(load, 1, sizeof *net);
    if (!net)
        return NULL;
    pm_sam2_load_patch_embedding(load, model, &net->embedding);
    uint32_t number = 0;
    for (uint32_t level = 0; level < PM_SAM2_LEVELS; level++) {
        block *blocks = pm_sam2_keep(load, model->backbone.blocks[level], sizeof *blocks);
        net->levels[level].blocks = blocks;
        net->levels[level].count = model->backbone.blocks[level];
        for (uint32_t i = 0; blocks && i < net->levels[level].count; i++)
            load_block(load, model, net, level, number++, &blocks[i]);
        load_neck(load, model, level, &net->levels[level].neck);
        /* The fine skip has a row for each square of four pixels, and the top is added to the level below it. */
        net->levels[level].to_neck =
            pm_sam2_unnest(load, model->sizes.mask >> level, level == 0 ? 2 : 1, level == PM_SAM2_LEVELS - 1 ? 2 : 1);
    }
    pm_sam2_upload(load, pm_sam2_take(load, "no_memory_embedding", 1, model->sizes.width), PM_LAYOUT_ARRAY,
                   &net->no_memory);
    return net;
}

/* The largest of each four rows. */
static pm_value pool(pm_graph *graph, pm_value x, uint32_t width) {
    return pm_graph_max_pool(graph, x, (pm_images){pm_sam2_rows_of(graph, x) / 4, 2, 2, width}, (pm_window){2, 2});
}

/* The padding is not masked: it enters as zeros, and is attended to like any other place. */
static pm_value attend(pm_graph *graph, const block *layer, pm_value x) {
    x = pm_sam2_reorder(graph, x, layer->in->cut);
    pm_value queries = pm_sam2_project(graph, &layer->query, x);
    if (layer->in != layer->out)
        queries = pool(graph, queries, layer->width);
    pm_value keys = pm_graph_matmul(graph, x, pm_graph_tensor(graph, layer->key));
    pm_value values = pm_graph_matmul(graph, x, pm_graph_tensor(graph, layer->value));
    x = pm_graph_dense_attention(graph, queries, keys, values,
                                 pm_sam2_heads(layer->width / layer->heads, layer->in->count));
    return pm_sam2_project(graph, &layer->output, pm_sam2_reorder(graph, x, layer->out->join));
}

static pm_value feed(pm_graph *graph, const block *layer, pm_value x) {
    return pm_sam2_feed(graph, &layer->feed_forward, PM_UNARY_GELU,
                        pm_sam2_normalise(graph, &layer->feed_forward_norm, x), x);
}

/* The first stage of Large has hidden values of 144 MiB, which a device need not bind. */
static pm_value feed_within(pm_graph *graph, const block *layer, pm_value x, uint64_t largest_bytes) {
    enum { WIDENING = 4 };
    uint32_t rows = pm_sam2_rows_of(graph, x), width = layer->width, half = rows / 2 * width;
    if ((uint64_t)rows * WIDENING * width * sizeof(float) <= largest_bytes)
        return feed(graph, layer, x);
    pm_value halves[2];
    for (uint32_t i = 0; i < 2; i++) {
        pm_value part = pm_graph_view(graph, x, &(pm_view){2, i * half, {rows / 2, width}, {width, 1}});
        halves[i] = pm_graph_view(graph, feed(graph, layer, part), &(pm_view){1, 0, {half}, {1}});
    }
    return pm_graph_view(graph, pm_graph_concatenate(graph, halves[0], halves[1]),
                         &(pm_view){2, 0, {rows, width}, {width, 1}});
}

static pm_value run_block(pm_graph *graph, const block *layer, pm_value x, uint64_t largest_bytes) {
    pm_value normalised = pm_sam2_normalise(graph, &layer->attention_norm, x);
    if (layer->in != layer->out) {
        /* A norm that only products read, or only one gather, costs a GPU no pass of its own. */
        pm_value own = layer->in->cut.rows ? pm_sam2_normalise(graph, &layer->attention_norm, x) : normalised;
        x = pool(graph, pm_sam2_project(graph, &layer->shortcut, own), layer->width);
    }
    return feed_within(graph, layer, pm_sam2_add(graph, attend(graph, layer, normalised), x), largest_bytes);
}

static pm_value run_level(pm_graph *graph, const pm_sam2_network *network, uint32_t level, pm_value x) {
    const encoder *net = network->weights->image_encoder;
    for (uint32_t i = 0; i < net->levels[level].count; i++)
        x = run_block(graph, &net->levels[level].blocks[i], x, network->backend->largest_array_bytes);
    return x;
}

static pm_value run_neck(pm_graph *graph, const encoder *net, uint32_t level, pm_value x) {
    return pm_sam2_project(graph, &net->levels[level].neck, pm_sam2_reorder(graph, x, net->levels[level].to_neck));
}

pm_sam2_encoding pm_sam2_encode_image(pm_graph *graph, const pm_sam2_network *network, pm_value pixels) {
    const encoder *net = network->weights->image_encoder;
    pm_sam2_sizes sizes = network->sizes;
    pm_sam2_encoding encoding;
    pm_value x = run_level(graph, network, 0, pm_sam2_embed_patches(graph, &net->embedding, pixels, sizes.image));
    pm_view by_squares = {2, 0, {4 * sizes.cells, sizes.width / 2}, {sizes.width / 2, 1}};
    encoding.fine_skip = pm_graph_view(graph, run_neck(graph, net, 0, x), &by_squares);
    x = run_level(graph, network, 1, x);
    encoding.coarse_skip = run_neck(graph, net, 1, x);
    x = run_level(graph, network, 2, x);
    pm_value top = pm_sam2_project(graph, &net->levels[3].neck, run_level(graph, network, 3, x));
    top = pm_sam2_reorder(graph, top, net->levels[3].to_neck);
    encoding.features = pm_sam2_add(graph, run_neck(graph, net, 2, x), top);
    return encoding;
}

pm_value pm_sam2_without_memory(pm_graph *graph, const pm_sam2_network *network, pm_value features) {
    return pm_sam2_add_tensor(graph, features, network->weights->image_encoder->no_memory);
}
