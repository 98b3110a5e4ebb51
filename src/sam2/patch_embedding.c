/* Hiera's first layer: from pixels to a quarter of their side, with positions added. */
#include "sam2/patch_embedding.h"

#include "sam2/layers.h"

#include <math.h>

enum { COLOURS = 3 };
static const pm_window PATCH = {.size = 7, .stride = 4, .padding = 3};
/* ImageNet's. */
static const float MEAN[COLOURS] = {0.485F, 0.456F, 0.406F};
static const float DEVIATION[COLOURS] = {0.229F, 0.224F, 0.225F};

/* Keys' cubic with PyTorch's parameter, for a distance of at most 2. */
static float cubic_weight(double distance) {
    const double a = -0.75;
    double d = fabs(distance);
    return (float)(d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4));
}

/* Adds `length` values of row `row` to the target, were the source's `from` rows resized to `to`. */
static void add_bicubic(const float *source, uint32_t from, size_t pitch, uint32_t row, uint32_t to, float *target,
                        size_t length) {
    double centre = (row + 0.5) * from / to - 0.5;
    int first = (int)floor(centre) - 1;
    for (int tap = first; tap < first + 4; tap++) {
        float weight = cubic_weight(centre - tap);
        const float *line = source + (size_t)PM_MIN(PM_MAX(tap, 0), (int)from - 1) * pitch;
        for (size_t i = 0; i < length; i++)
            target[i] += weight * line[i];
    }
}

/* Stored by channels, and returned with a row for each place. */
static pm_sam2_matrix take_table(pm_sam2_loader *load, const char *name, uint32_t side, uint32_t width) {
    pm_view by_places = {2, 0, {side * side, width}, {1, side * side}};
    return pm_sam2_arrange(load, pm_sam2_take(load, name, width * side, side), by_places, width);
}

static void add_background(pm_sam2_loader *load, uint32_t side, uint32_t width, float *offsets) {
    uint32_t stored_side = pm_sam2_measure(load, "pos_embed").columns;
    pm_sam2_matrix stored = take_table(load, "pos_embed", stored_side, width);
    pm_sam2_matrix stretched;
    float *lines = pm_sam2_make(load, stored_side * side, width, &stretched);
    if (!lines)
        return;
    for (size_t y = 0; y < stored_side; y++)
        for (uint32_t x = 0; x < side; x++)
            add_bicubic(stored.values + y * stored_side * width, stored_side, width, x, side,
                        lines + (y * side + x) * width, width);
    for (uint32_t y = 0; y < side; y++)
        for (uint32_t x = 0; x < side; x++)
            add_bicubic(lines + (size_t)x * width, stored_side, (size_t)side * width, y, side,
                        offsets + (size_t)pm_sam2_nested_row(side, y, x) * width, width);
}

/* The bias less what the mean contributes. Padding stands for the mean itself, so its taps are left out, and a patch
 * meets padding only at the top and at the left. Row 2 * is_top + is_left is for such patches. */
static pm_sam2_matrix make_biases(pm_sam2_loader *load, pm_sam2_affine scaled) {
    uint32_t width = scaled.weights.rows;
    uint32_t taps = scaled.weights.columns;
    pm_sam2_matrix biases;
    float *values = pm_sam2_make(load, 4, width, &biases);
    for (uint32_t i = 0; values && i < 4 * width; i++) {
        uint32_t first_y = i / width / 2 * PATCH.padding;
        uint32_t first_x = i / width % 2 * PATCH.padding;
        double sum = scaled.bias.values[i % width];
        for (uint32_t tap = 0; tap < taps; tap++)
            if (tap / COLOURS / PATCH.size >= first_y && tap / COLOURS % PATCH.size >= first_x)
                sum -= (double)scaled.weights.values[i % width * taps + tap] * MEAN[tap % COLOURS];
        values[i] = (float)sum;
    }
    return biases;
}

void pm_sam2_load_patch_embedding(pm_sam2_loader *load, const pm_sam2_architecture *model,
                                  pm_sam2_patch_embedding *embedding) {
    uint32_t width = model->backbone.first_width;
    uint32_t side = model->sizes.image / PATCH.stride;
    pm_sam2_enter(load, "vision_encoder.backbone.");
    pm_sam2_affine map = pm_sam2_take_convolution(load, "patch_embed.projection", COLOURS, width, PATCH.size);
    const float *stored = map.weights.values;
    float *scaled = pm_sam2_make(load, width, map.weights.columns, &map.weights);
    for (uint32_t i = 0; scaled && i < width * map.weights.columns; i++)
        scaled[i] = stored[i] / DEVIATION[i % COLOURS];
    pm_sam2_upload(load, map.weights, PM_LAYOUT_MATRIX, &embedding->weights);

    uint32_t tile_side = model->backbone.windows[0];
    pm_sam2_matrix tile = take_table(load, "pos_embed_window", tile_side, width);
    pm_sam2_matrix biases = make_biases(load, map);
    pm_sam2_matrix table;
    float *offsets = pm_sam2_make(load, side * side, width, &table);
    if (!offsets)
        return;
    for (size_t place = 0; place < table.rows; place++) {
        size_t y = place / side;
        size_t x = place % side;
        const float *tiled = tile.values + (y % tile_side * tile_side + x % tile_side) * width;
        const float *bias = biases.values + (2 * (y == 0) + (x == 0)) * width;
        float *offset = offsets + (size_t)pm_sam2_nested_row(side, (uint32_t)y, (uint32_t)x) * width;
        for (size_t c = 0; c < width; c++)
            offset[c] = tiled[c] + bias[c];
    }
    add_background(load, side, width, offsets);
    pm_sam2_upload(load, table, PM_LAYOUT_ARRAY, &embedding->offsets);
    embedding->nest = pm_sam2_nest(load, side);
}

pm_value pm_sam2_embed_patches(pm_graph *graph, const pm_sam2_patch_embedding *embedding, pm_value pixels,
                               uint32_t image) {
    pm_value patches = pm_graph_patches(graph, pixels, (pm_images){1, image, image, COLOURS}, PATCH);
    pm_value embedded = pm_graph_matmul(graph, pm_sam2_reorder(graph, patches, embedding->nest),
                                        pm_graph_tensor(graph, embedding->weights));
    return pm_sam2_add_tensor(graph, embedded, embedding->offsets);
}
