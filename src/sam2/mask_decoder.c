/* The mask decoder: tokens and features attend to each other, and the tokens then give masks, scores and pointers. */
#include "sam2/layers.h"
#include "sam2/weights.h"

#include <string.h>

enum { LAYERS = 2, HEAD_DEPTH = 3 };
/* Each output token has a perceptron of its own, its head. */
enum { PRESENCE_TOKEN, SCORE_TOKEN, FIRST_MASK_TOKEN, HEADS = PM_SAM2_OUTPUT_TOKENS };
static const char *const HEAD_LAYERS[HEAD_DEPTH] = {"proj_in", "layers.0", "proj_out"};

typedef struct two_way_layer {
    pm_sam2_attention among_tokens, to_image, to_tokens;
    pm_sam2_feed_forward feed_forward;
    pm_sam2_norm norms[4];
} two_way_layer;

struct pm_sam2_mask_decoder {
    uint32_t attention_heads;
    pm_tensor *no_mask, *positions;
    two_way_layer layers[LAYERS];
    pm_sam2_attention last_attention;
    pm_sam2_norm last_norm;
    pm_sam2_linear upscalings[2];
    pm_sam2_norm upscaling_norm;
    pm_sam2_linear heads[HEAD_DEPTH];   /* at each depth, all heads' layers one after another */
    pm_sam2_linear pointer[HEAD_DEPTH]; /* if the network tracks */
};
typedef struct pm_sam2_mask_decoder decoder;

/* Of the fully upscaled features, which is also the most that a head gives. */
static uint32_t fine_channels(uint32_t width) {
    return width / 8;
}

static void load_layer(pm_sam2_loader *load, uint32_t width, two_way_layer *layer) {
    pm_sam2_load_attention(load, "self_attn", width, width, &layer->among_tokens);
    pm_sam2_load_attention(load, "cross_attn_token_to_image", width, width / 2, &layer->to_image);
    pm_sam2_load_attention(load, "cross_attn_image_to_token", width, width / 2, &layer->to_tokens);
    pm_sam2_load_feed_forward(load, "mlp.proj_in", "mlp.proj_out", width, &layer->feed_forward);
    for (uint32_t i = 0; i < PM_COUNT(layer->norms); i++)
        pm_sam2_load_norm(load, PM_SAM2_NAME("layer_norm%u", i + 1), width, PM_SAM2_TOKEN_EPSILON, &layer->norms[i]);
}

/* A transposed convolution of size and stride 2, as a product that gives a pixel's four new ones side by side. */
static void load_upscaling(pm_sam2_loader *load, const char *module, uint32_t inputs, uint32_t outputs,
                           pm_sam2_linear *upscaling) {
    pm_sam2_matrix weights = pm_sam2_take(load, PM_SAM2_NAME("%s.weight", module), inputs * outputs * 2, 2);
    pm_sam2_matrix bias = pm_sam2_take(load, PM_SAM2_NAME("%s.bias", module), 1, outputs);
    weights = pm_sam2_arrange(load, weights, (pm_view){3, 0, {4, outputs, inputs}, {1, 4, 4 * outputs}}, inputs);
    bias = pm_sam2_arrange(load, bias, (pm_view){2, 0, {4, outputs}, {0, 1}}, 4 * outputs);
    pm_sam2_upload_linear(load, (pm_sam2_affine){weights, bias}, upscaling);
}

static pm_sam2_affine take_head_layer(pm_sam2_loader *load, uint32_t token, uint32_t depth, uint32_t width) {
    pm_sam2_name head = {"pred_obj_score_head"};
    uint32_t outputs = 1;
    if (token == SCORE_TOKEN) {
        head = (pm_sam2_name){"iou_prediction_head"};
        outputs = PM_SAM2_CANDIDATES;
    } else if (token >= FIRST_MASK_TOKEN) {
        head = pm_sam2_format("output_hypernetworks_mlps.%u", token - FIRST_MASK_TOKEN);
        outputs = fine_channels(width);
    }
    return pm_sam2_take_linear(load, PM_SAM2_NAME("%s.%s", head.text, HEAD_LAYERS[depth]), width,
                               depth + 1 < HEAD_DEPTH ? width : outputs);
}

static void load_heads(pm_sam2_loader *load, uint32_t depth, uint32_t width, pm_sam2_linear *heads) {
    uint32_t share = depth + 1 < HEAD_DEPTH ? width : fine_channels(width);
    pm_sam2_affine joined;
    float *weights = pm_sam2_make(load, HEADS * share, width, &joined.weights);
    float *bias = pm_sam2_make(load, 1, HEADS * share, &joined.bias);
    for (uint32_t token = 0; token < HEADS && weights && bias; token++) {
        pm_sam2_affine layer = take_head_layer(load, token, depth, width);
        if (pm_sam2_failed(load))
            return;
        memcpy(weights + token * share * width, layer.weights.values, layer.weights.rows * width * sizeof *weights);
        memcpy(bias + token * share, layer.bias.values, layer.bias.columns * sizeof *bias);
    }
    pm_sam2_upload_linear(load, joined, heads);
}

static void load_positions(pm_sam2_loader *load, pm_sam2_sizes sizes, pm_tensor **tensor) {
    pm_sam2_matrix frequencies = pm_sam2_take(load, "shared_image_embedding.positional_embedding", 2, sizes.width / 2);
    pm_sam2_matrix table;
    float *positions = pm_sam2_make(load, sizes.cells, sizes.width, &table);
    for (uint32_t y = 0; positions && y < sizes.grid; y++)
        for (uint32_t x = 0; x < sizes.grid; x++, positions += sizes.width)
            pm_sam2_write_fourier(frequencies.values, sizes.width, (x + 0.5) / sizes.grid, (y + 0.5) / sizes.grid,
                                  positions);
    pm_sam2_upload(load, table, PM_LAYOUT_ARRAY, tensor);
}

decoder *pm_sam2_load_mask_decoder(pm_sam2_loader *load, const pm_sam2_architecture *model) {
    decoder *net = pm_sam2_keep(load, 1, sizeof *net);
    if (!net)
        return NULL;
    uint32_t width = model->sizes.width;
    net->attention_heads = model->decoder_heads;
    pm_sam2_enter(load, "");
    load_positions(load, model->sizes, &net->positions);
    pm_sam2_upload(load, pm_sam2_take(load, "prompt_encoder.no_mask_embed.weight", 1, width), PM_LAYOUT_ARRAY,
                   &net->no_mask);
    for (uint32_t depth = 0; model->tracks && depth < HEAD_DEPTH; depth++)
        pm_sam2_load_linear(load, PM_SAM2_NAME("object_pointer_proj.%s", HEAD_LAYERS[depth]), width, width,
                            &net->pointer[depth]);
    for (uint32_t i = 0; i < LAYERS; i++) {
        pm_sam2_enter(load, PM_SAM2_NAME("mask_decoder.transformer.layers.%u.", i));
        load_layer(load, width, &net->layers[i]);
    }
    pm_sam2_enter(load, "mask_decoder.");
    pm_sam2_load_attention(load, "transformer.final_attn_token_to_image", width, width / 2, &net->last_attention);
    pm_sam2_load_norm(load, "transformer.layer_norm_final_attn", width, PM_SAM2_TOKEN_EPSILON, &net->last_norm);
    load_upscaling(load, "upscale_conv1", width, width / 4, &net->upscalings[0]);
    pm_sam2_load_norm(load, "upscale_layer_norm", width / 4, PM_SAM2_IMAGE_EPSILON, &net->upscaling_norm);
    load_upscaling(load, "upscale_conv2", width / 4, fine_channels(width), &net->upscalings[1]);
    for (uint32_t depth = 0; depth < HEAD_DEPTH; depth++)
        load_heads(load, depth, width, &net->heads[depth]);
    return net;
}

typedef struct decoding {
    pm_graph *graph;
    const decoder *net;
    pm_sam2_sizes sizes;
    uint32_t objects;
} decoding;

/* The tokens or the image, as attention sees them. */
typedef struct party {
    pm_value content;
    pm_value placed; /* with its positions added, for queries and keys */
    pm_value counts; /* of each object's rows that are in use, or PM_NO_VALUE */
} party;

static pm_value attend(const decoding *run, const pm_sam2_attention *attention, party asking, party asked) {
    pm_graph *graph = run->graph;
    pm_value queries = pm_sam2_project(graph, &attention->query, asking.placed);
    pm_value keys = pm_sam2_project(graph, &attention->key, asked.placed);
    pm_value values = pm_sam2_project(graph, &attention->value, asked.content);
    pm_attention heads = pm_sam2_heads(attention->inner_width / run->net->attention_heads, run->objects);
    pm_value mixed = asked.counts == PM_NO_VALUE
                         ? pm_graph_dense_attention(graph, queries, keys, values, heads)
                         : pm_graph_padded_attention(graph, queries, keys, values, asked.counts, heads);
    return pm_sam2_project(graph, &attention->output, mixed);
}

/* The result is not yet normalised. */
static pm_value update(const decoding *run, const pm_sam2_attention *attention, party asking, party asked) {
    return pm_sam2_add(run->graph, attend(run, attention, asking, asked), asking.content);
}

/* The tokens as they came in serve as their own positions. Each use of the tokens has a norm of its own, which then
 * fuses with it: the tokens are few, and their chain of steps is what a GPU waits for. */
static party place_tokens(const decoding *run, const pm_sam2_query *query, const pm_sam2_norm *norm, pm_value x) {
    pm_value placed = pm_sam2_add(run->graph, pm_sam2_normalise(run->graph, norm, x), query->tokens);
    return (party){pm_sam2_normalise(run->graph, norm, x), placed, query->token_counts};
}

static pm_value feed_tokens(const decoding *run, const two_way_layer *layer, pm_value x) {
    pm_value residual = pm_sam2_normalise(run->graph, &layer->norms[1], x);
    return pm_sam2_feed(run->graph, &layer->feed_forward, PM_UNARY_RELU,
                        pm_sam2_normalise(run->graph, &layer->norms[1], x), residual);
}

static party place_image(const decoding *run, pm_value content) {
    return (party){content, pm_sam2_add_tensor(run->graph, content, run->net->positions), PM_NO_VALUE};
}

static pm_value prompted_image(const decoding *run, const pm_sam2_query *query) {
    pm_value features = query->encoding.features;
    if (query->dense != PM_NO_VALUE)
        return pm_sam2_add(run->graph, query->dense, features);
    bool is_shared = pm_sam2_rows_of(run->graph, features) == run->sizes.cells;
    return pm_sam2_repeat(run->graph, pm_sam2_add_tensor(run->graph, features, run->net->no_mask), run->sizes.cells,
                          run->sizes.width, is_shared ? run->objects : 1);
}

/* Returns the tokens before their last norm, and leaves the image in `*features`. */
static pm_value run_transformer(const decoding *run, const pm_sam2_query *query, pm_value *features) {
    party tokens = {query->tokens, query->tokens, query->token_counts};
    party image = place_image(run, prompted_image(run, query));
    for (uint32_t i = 0; i < LAYERS; i++) {
        const two_way_layer *layer = &run->net->layers[i];
        pm_value x = (i == 0 ? attend : update)(run, &layer->among_tokens, tokens, tokens);
        x = update(run, &layer->to_image, place_tokens(run, query, &layer->norms[0], x), image);
        tokens = place_tokens(run, query, &layer->norms[2], feed_tokens(run, layer, x));
        x = update(run, &layer->to_tokens, image, tokens);
        image = place_image(run, pm_sam2_normalise(run->graph, &layer->norms[3], x));
    }
    *features = image.content;
    return update(run, &run->net->last_attention, tokens, image);
}

/* From a product of all heads with `rows` tokens of each object, what `count` heads made of their own tokens. */
static pm_value own_results(const decoding *run, pm_value all, uint32_t rows, uint32_t share, uint32_t first,
                            uint32_t count, uint32_t columns) {
    uint32_t diagonal = (HEADS + 1) * share;
    pm_view view = {3, first * diagonal, {run->objects, count, columns}, {rows * HEADS * share, diagonal, 1}};
    return pm_graph_view(run->graph, all, &view);
}

/* Every head runs on every token: that wastes little, and takes 3 products in place of 18. */
static pm_value run_heads(const decoding *run, pm_value tokens, uint32_t rows) {
    uint32_t width = run->sizes.width;
    for (uint32_t depth = 0; depth + 1 < HEAD_DEPTH; depth++, rows = HEADS) {
        pm_value all = pm_sam2_project(run->graph, &run->net->heads[depth], tokens);
        tokens = own_results(run, pm_graph_unary(run->graph, PM_UNARY_RELU, all), rows, width, 0, HEADS, width);
    }
    return pm_sam2_project(run->graph, &run->net->heads[HEAD_DEPTH - 1], tokens);
}

/* A row for each pixel of the masks, with the four pixels of each square together. */
static pm_value upscale(const decoding *run, pm_value features, const pm_sam2_encoding *encoding) {
    pm_graph *graph = run->graph;
    uint32_t grid = run->sizes.grid;
    uint32_t width = run->sizes.width;
    pm_view reading_order = {
        5, 0, {run->objects * grid, 2, grid, 2, width / 4}, {grid * width, width / 2, width, width / 4, 1}};
    pm_value x = pm_graph_view(graph, pm_sam2_project(graph, &run->net->upscalings[0], features), &reading_order);
    x = pm_sam2_normalise(graph, &run->net->upscaling_norm, pm_sam2_add(graph, x, encoding->coarse_skip));
    x = pm_sam2_project(graph, &run->net->upscalings[1], pm_graph_unary(graph, PM_UNARY_GELU, x));
    x = pm_graph_unary(graph, PM_UNARY_GELU, pm_sam2_add(graph, x, encoding->fine_skip));
    uint32_t channels = fine_channels(width);
    return pm_graph_view(graph, x, &(pm_view){2, 0, {run->objects * 16 * run->sizes.cells, channels}, {channels, 1}});
}

static pm_value draw_masks(const decoding *run, pm_value upscaled, pm_value filters) {
    const uint32_t all = PM_SAM2_CANDIDATES;
    uint32_t side = run->sizes.mask;
    pm_value by_pixels = pm_graph_batched_matmul(run->graph, upscaled, filters, run->objects);
    pm_view by_masks = {6,
                        0,
                        {run->objects, all, side / 2, 2, side / 2, 2},
                        {side * side * all, 1, 2 * side * all, 2 * all, 4 * all, all}};
    pm_value pairs = pm_graph_view(run->graph, by_pixels, &by_masks);
    return pm_graph_view(run->graph, pairs, &(pm_view){2, 0, {run->objects * all * side, side}, {side, 1}});
}

pm_sam2_candidates pm_sam2_decode(pm_graph *graph, const pm_sam2_network *network, const pm_sam2_query *query) {
    const decoding run = {graph, network->weights->mask_decoder, network->sizes, query->objects};
    uint32_t width = run.sizes.width;
    uint32_t rows = pm_sam2_rows_of(graph, query->tokens) / run.objects;
    pm_value features = 0;
    pm_value tokens = run_transformer(&run, query, &features);
    pm_value results = run_heads(&run, pm_sam2_normalise(graph, &run.net->last_norm, tokens), rows);

    uint32_t share = fine_channels(width);
    pm_sam2_candidates candidates;
    candidates.presence = own_results(&run, results, HEADS, share, PRESENCE_TOKEN, 1, 1);
    candidates.scores = pm_graph_unary(graph, PM_UNARY_SIGMOID,
                                       own_results(&run, results, HEADS, share, SCORE_TOKEN, 1, PM_SAM2_CANDIDATES));
    pm_view mask_tokens = {
        3, FIRST_MASK_TOKEN * width, {run.objects, PM_SAM2_CANDIDATES, width}, {rows * width, width, 1}};
    candidates.tokens = pm_graph_view(graph, pm_sam2_normalise(graph, &run.net->last_norm, tokens), &mask_tokens);
    pm_value filters = own_results(&run, results, HEADS, share, FIRST_MASK_TOKEN, PM_SAM2_CANDIDATES, share);
    candidates.logits = draw_masks(&run, upscale(&run, features, &query->encoding), filters);
    return candidates;
}

pm_value pm_sam2_make_pointers(pm_graph *graph, const pm_sam2_network *network, pm_value tokens) {
    if (!pm_sam2_may_track(graph, network))
        return 0;
    const pm_sam2_linear *layers = network->weights->mask_decoder->pointer;
    for (uint32_t depth = 0; depth + 1 < HEAD_DEPTH; depth++)
        tokens = pm_graph_unary(graph, PM_UNARY_RELU, pm_sam2_project(graph, &layers[depth], tokens));
    return pm_sam2_project(graph, &layers[HEAD_DEPTH - 1], tokens);
}
