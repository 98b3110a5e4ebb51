/* The loops that define the image ops, a pixel of the result at a time. But for resizing, they are also what runs. */
#include "backend/cpu/call.h"
#include "backend/cpu/tent.h"

#include <string.h>

typedef struct pixel {
    uint32_t image, y, x;
} pixel;

static const float *input_at(const pm_cpu_call *call, pixel at) {
    pm_images from = call->node->image.from;
    size_t index = ((size_t)at.image * from.height + at.y) * from.width + at.x;
    return (const float *)pm_cpu_row(&call->inputs[0], 0) + index * from.channels;
}

/* The input pixel under one place of the window, or NULL in the padding. */
static const float *under_window(const pm_cpu_call *call, pixel at, uint32_t place) {
    pm_window window = call->node->image.window;
    at.y = at.y * window.stride + place / window.size - window.padding;
    at.x = at.x * window.stride + place % window.size - window.padding;
    return at.y < call->node->image.from.height && at.x < call->node->image.from.width ? input_at(call, at) : NULL;
}

static uint32_t window_places(const pm_cpu_call *call) {
    return call->node->image.window.size * call->node->image.window.size;
}

static void patch(const pm_cpu_call *call, pixel at, float *y) {
    size_t channels = call->node->image.from.channels;
    for (uint32_t place = 0; place < window_places(call); place++) {
        const float *x = under_window(call, at, place);
        for (size_t c = 0; c < channels; c++)
            y[place * channels + c] = x ? x[c] : 0;
    }
}

static void convolve(const pm_cpu_call *call, pixel at, float *restrict y) {
    size_t inputs = call->node->image.depthwise ? 1 : call->node->image.from.channels;
    size_t outputs = call->node->image.to.channels;
    memcpy(y, pm_cpu_row(&call->inputs[2], 0), outputs * sizeof *y);
    for (uint32_t place = 0; place < window_places(call); place++) {
        const float *x = under_window(call, at, place);
        for (size_t i = 0; x && i < inputs; i++) {
            const float *weights = pm_cpu_row(&call->inputs[1], place * inputs + i);
            for (size_t c = 0; c < outputs; c++)
                y[c] += weights[c] * (call->node->image.depthwise ? x[c] : x[i]);
        }
    }
}

static void max_pool(const pm_cpu_call *call, pixel at, float *restrict y) {
    for (uint32_t place = 0; place < window_places(call); place++) {
        const float *x = under_window(call, at, place);
        for (size_t c = 0; x && c < call->node->image.to.channels; c++)
            y[c] = place == 0 || x[c] > y[c] ? x[c] : y[c];
    }
}

static float picture_at(const pm_node *node, pixel at, uint32_t channel) {
    pm_picture picture = node->image.picture;
    size_t sample = (size_t)at.x * picture.samples + (picture.blue_first ? 2 - channel : channel);
    const void *line = (const uint8_t *)node->storage.host + (size_t)at.y * picture.line_bytes;
    if (picture.sample == PM_SAMPLE_U8)
        return (float)((const uint8_t *)line)[sample] / UINT8_MAX;
    if (picture.sample == PM_SAMPLE_U16)
        return (float)((const uint16_t *)line)[sample] / UINT16_MAX;
    return ((const float *)line)[sample];
}

static void resize(const pm_cpu_call *call, pixel at, float *y) {
    const pm_node *node = call->node;
    pm_tent down = pm_tent_of(at.y, node->image.from.height, node->image.to.height, node->image.antialias);
    pm_tent across = pm_tent_of(at.x, node->image.from.width, node->image.to.width, node->image.antialias);
    for (uint32_t c = 0; c < node->image.to.channels; c++) {
        float sum = 0;
        float total = 0;
        for (at.y = down.first; at.y < down.end; at.y++)
            for (at.x = across.first; at.x < across.end; at.x++) {
                float weight = pm_tent_weight(down, at.y) * pm_tent_weight(across, at.x);
                sum += weight * (node->op == PM_OP_RESIZE ? input_at(call, at)[c] : picture_at(node, at, c));
                total += weight;
            }
        y[c] = sum / total;
    }
}

void pm_cpu_reference_image_row(const pm_cpu_call *call, uint32_t row) {
    static void (*const loops[PM_OP_COUNT])(const pm_cpu_call *, pixel, float *) = {
        [PM_OP_PATCHES] = patch, [PM_OP_CONVOLVE] = convolve,   [PM_OP_MAX_POOL] = max_pool,
        [PM_OP_RESIZE] = resize, [PM_OP_LOAD_PICTURE] = resize,
    };
    pm_images to = call->node->image.to;
    uint32_t pixels = call->output.columns / to.channels;
    uint32_t first = row * pixels;
    pixel at = {first / to.width / to.height, first / to.width % to.height, first % to.width};
    for (uint32_t i = 0; i < pixels; i++, at.x++)
        loops[call->node->op](call, at, (float *)pm_cpu_row(&call->output, row) + (size_t)i * to.channels);
}
