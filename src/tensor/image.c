/* Builds the image ops. */
#include "tensor/builder.h"

#include <inttypes.h>

/* Beyond this, a side's pixel centres are no longer exact in f32. */
enum { LARGEST_SIDE = 1 << 16 };

static bool has_size(pm_graph *graph, const char *op_name, pm_images images) {
    uint64_t pixels = (uint64_t)images.height * images.width;
    if (images.height <= LARGEST_SIDE && images.width <= LARGEST_SIDE && pixels > 0 && images.count > 0 &&
        images.channels > 0 && (uint64_t)images.count * images.channels <= UINT32_MAX / pixels)
        return true;
    return PM_REFUSE(graph, "%s: %u images of %u x %u x %u are empty or too large", op_name, images.count,
                     images.height, images.width, images.channels);
}

static uint32_t rows_of(pm_images images) {
    return images.count * images.height * (images.channels == 1 ? 1 : images.width);
}

static bool holds_images(pm_graph *graph, const char *op_name, const pm_node *node) {
    const pm_node *x = pm_node_at(graph, node->inputs[0]);
    pm_images from = node->image.from;
    if (!has_size(graph, op_name, from))
        return false;
    if (pm_has_shape(x, rows_of(from), pm_images_columns(from)))
        return true;
    return PM_REFUSE(graph, "%s: %u x %u values are not %u images of %u x %u x %u", op_name, x->rows.most, x->columns,
                     from.count, from.height, from.width, from.channels);
}

static pm_value append_images(pm_graph *graph, const char *op_name, pm_node node, pm_images to) {
    node.image.to = to;
    if (!has_size(graph, op_name, to))
        return 0;
    return pm_append_node(graph, node, (pm_rows){rows_of(to)}, pm_images_columns(to));
}

static pm_value append_windows(pm_graph *graph, const char *op_name, pm_node node, uint64_t channels) {
    pm_images from = node.image.from;
    pm_window window = node.image.window;
    if (!holds_images(graph, op_name, &node))
        return 0;
    if (window.stride == 0 || window.padding >= window.size || window.size > LARGEST_SIDE ||
        window.size > PM_MIN(from.height, from.width) + 2 * window.padding || channels > UINT32_MAX)
        return PM_REFUSE(graph, "%s: a window of %u with stride %u and padding %u does not suit images of %u x %u",
                         op_name, window.size, window.stride, window.padding, from.height, from.width);
    uint32_t spare = 2 * window.padding - window.size;
    return append_images(graph, op_name, node,
                         (pm_images){from.count, (from.height + spare) / window.stride + 1,
                                     (from.width + spare) / window.stride + 1, (uint32_t)channels});
}

pm_value pm_graph_patches(pm_graph *graph, pm_value x, pm_images images, pm_window window) {
    pm_node node = {PM_OP_PATCHES, .image = {.from = images, .window = window}};
    if (!PM_TAKE_INPUTS(graph, "patches", &node, {x, PM_ROLE_VALUES}))
        return 0;
    return append_windows(graph, "patches", node, (uint64_t)window.size * window.size * images.channels);
}

pm_value pm_graph_convolve(pm_graph *graph, pm_value x, pm_value weights, pm_value bias, pm_images images,
                           pm_window window, bool depthwise) {
    pm_node node = {PM_OP_CONVOLVE, .image = {.from = images, .window = window, .depthwise = depthwise}};
    if (!PM_TAKE_INPUTS(graph, "convolve", &node, {x, PM_ROLE_VALUES}, {weights, PM_ROLE_VALUES},
                        {bias, PM_ROLE_VALUES}))
        return 0;
    const pm_node *kernel = pm_node_at(graph, weights);
    uint32_t outputs = depthwise ? images.channels : kernel->columns;
    uint64_t taps = (uint64_t)window.size * window.size * (depthwise ? 1 : images.channels);
    if (!pm_has_shape(kernel, taps, outputs) || !pm_has_shape(pm_node_at(graph, bias), 1, outputs))
        return PM_REFUSE(graph, "convolve: the weights must be %" PRIu64 " x %u, and the bias 1 x %u", taps, outputs,
                         outputs);
    return append_windows(graph, "convolve", node, outputs);
}

pm_value pm_graph_max_pool(pm_graph *graph, pm_value x, pm_images images, pm_window window) {
    pm_node node = {PM_OP_MAX_POOL, .image = {.from = images, .window = window}};
    if (!PM_TAKE_INPUTS(graph, "max_pool", &node, {x, PM_ROLE_VALUES}))
        return 0;
    if (window.padding != 0)
        return PM_REFUSE(graph, "max_pool: the window has a padding of %u, not 0", window.padding);
    return append_windows(graph, "max_pool", node, images.channels);
}

pm_value pm_graph_resize(pm_graph *graph, pm_value x, pm_images images, uint32_t height, uint32_t width,
                         bool antialias) {
    pm_node node = {PM_OP_RESIZE, .image = {.from = images, .antialias = antialias}};
    if (!PM_TAKE_INPUTS(graph, "resize", &node, {x, PM_ROLE_VALUES}) || !holds_images(graph, "resize", &node))
        return 0;
    return append_images(graph, "resize", node, (pm_images){images.count, height, width, images.channels});
}

pm_value pm_graph_load_picture(pm_graph *graph, pm_storage storage, pm_picture picture, uint32_t height,
                               uint32_t width) {
    pm_node node = {PM_OP_LOAD_PICTURE,
                    .image = {.from = {1, picture.height, picture.width, 3}, .antialias = true, .picture = picture},
                    .storage = storage};
    if (graph->error.status != PUMICE_OK || !has_size(graph, "load_picture", node.image.from))
        return 0;
    if (picture.line_bytes % picture.sample != 0 || pm_picture_bytes(picture) > UINT32_MAX ||
        pm_picture_bytes(picture) > storage.count * sizeof(uint32_t))
        return PM_REFUSE(graph, "load_picture: %u lines, %u bytes apart, do not suit %" PRIu64 " bytes", picture.height,
                         picture.line_bytes, (uint64_t)storage.count * sizeof(uint32_t));
    return append_images(graph, "load_picture", node, (pm_images){1, height, width, 3});
}

pm_value pm_graph_pack_bytes(pm_graph *graph, pm_value x) {
    pm_node node = {PM_OP_PACK_BYTES};
    if (!PM_TAKE_INPUTS(graph, "pack_bytes", &node, {x, PM_ROLE_VALUES}))
        return 0;
    return pm_append_node(graph, node, pm_node_at(graph, x)->rows, (pm_node_at(graph, x)->columns - 1) / 4 + 1);
}
