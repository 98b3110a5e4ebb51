/* Resizing, one axis after the other: each line of the result is a blend of whole lines, which is then filtered along.
 */
#include "backend/cpu/ops.h"
#include "backend/cpu/tent.h"

#include <string.h>

enum { LINES_PER_TASK = 8 };

/* A tent across a line, with weights that sum to 1. */
typedef struct filter {
    uint32_t first, taps;
    float weights[];
} filter;

typedef struct resizing {
    const pm_cpu_workspace *workspace;
    const pm_node *node;
    pm_picture source; /* images are a picture of floats, with a sample for each channel */
    const uint8_t *pixels;
    float *results;
} resizing;

static pm_picture source_of(const pm_node *node) {
    pm_images from = node->image.from;
    if (node->op == PM_OP_LOAD_PICTURE)
        return node->image.picture;
    return (pm_picture){from.height, from.width, .sample = PM_SAMPLE_F32, .samples = from.channels};
}

static size_t filter_bytes(const pm_node *node) {
    size_t reach = node->image.antialias ? PM_DIVIDE_UP(node->image.from.width, node->image.to.width) : 1;
    /* Besides the tent's ends, this leaves room for the rounding of a centre far from 0. */
    return sizeof(filter) + (2 * reach + 2 + (node->image.from.width >> 21)) * sizeof(float);
}

pm_cpu_scratch_size pm_cpu_resize_scratch(const pm_cpu_call *call) {
    pm_picture source = source_of(call->node);
    return (pm_cpu_scratch_size){(uint64_t)call->node->image.to.width * filter_bytes(call->node),
                                 (uint64_t)source.width * source.samples * sizeof(float)};
}

static float total_of(pm_tent tent) {
    float total = 0;
    for (uint32_t i = tent.first; i < tent.end; i++)
        total += pm_tent_weight(tent, i);
    return total;
}

static void add_line(pm_sample sample, const void *line, float weight, size_t count, float *restrict blend) {
    if (sample == PM_SAMPLE_U8)
        for (size_t i = 0; i < count; i++)
            blend[i] += weight * ((float)((const uint8_t *)line)[i] / UINT8_MAX);
    else if (sample == PM_SAMPLE_U16)
        for (size_t i = 0; i < count; i++)
            blend[i] += weight * ((float)((const uint16_t *)line)[i] / UINT16_MAX);
    else
        for (size_t i = 0; i < count; i++)
            blend[i] += weight * ((const float *)line)[i];
}

static void blend_lines(const resizing *job, size_t line, float *blend) {
    pm_images to = job->node->image.to;
    size_t count = (size_t)job->source.width * job->source.samples;
    size_t line_bytes = job->node->op == PM_OP_LOAD_PICTURE ? job->source.line_bytes : count * sizeof(float);
    const uint8_t *image = job->pixels + line / to.height * job->source.height * line_bytes;
    pm_tent down = pm_tent_of((uint32_t)(line % to.height), job->source.height, to.height, job->node->image.antialias);
    float total = total_of(down);
    memset(blend, 0, count * sizeof *blend);
    for (uint32_t y = down.first; y < down.end; y++)
        add_line(job->source.sample, image + y * line_bytes, pm_tent_weight(down, y) / total, count, blend);
}

static void filter_line(const resizing *job, const float *blend, float *restrict results) {
    pm_images to = job->node->image.to;
    size_t samples = job->source.samples;
    size_t pitch = filter_bytes(job->node);
    for (size_t x = 0; x < to.width; x++) {
        const filter *across = (const filter *)(job->workspace->shared + x * pitch);
        for (size_t c = 0; c < to.channels; c++) {
            const float *values = blend + across->first * samples + (job->source.blue_first ? 2 - c : c);
            float sum = 0;
            for (size_t i = 0; i < across->taps; i++)
                sum += across->weights[i] * values[i * samples];
            *results++ = sum;
        }
    }
}

static void resize_lines(void *context, size_t task, uint32_t thread) {
    const resizing *job = context;
    pm_images to = job->node->image.to;
    float *blend = pm_cpu_thread_scratch(job->workspace, thread);
    size_t end = PM_MIN((task + 1) * LINES_PER_TASK, (size_t)to.count * to.height);
    for (size_t line = task * LINES_PER_TASK; line < end; line++) {
        blend_lines(job, line, blend);
        filter_line(job, blend, job->results + line * to.width * to.channels);
    }
}

void pm_cpu_resize(pm_cpu_workspace *workspace, const pm_cpu_call *call) {
    const pm_node *node = call->node;
    pm_images to = node->image.to;
    resizing job = {workspace, node, source_of(node),
                    node->op == PM_OP_LOAD_PICTURE ? node->storage.host : call->inputs[0].bytes,
                    pm_cpu_row(&call->output, 0)};
    workspace->prepared = (pm_cpu_prepared){0};
    for (uint32_t x = 0; x < to.width; x++) {
        filter *across = (filter *)(workspace->shared + x * filter_bytes(node));
        pm_tent tent = pm_tent_of(x, job.source.width, to.width, node->image.antialias);
        float total = total_of(tent);
        across->first = tent.first;
        across->taps = tent.end - PM_MIN(tent.first, tent.end);
        for (uint32_t i = 0; i < across->taps; i++)
            across->weights[i] = pm_tent_weight(tent, tent.first + i) / total;
    }
    pm_pool_run(workspace->pool, PM_DIVIDE_UP((size_t)to.count * to.height, LINES_PER_TASK), resize_lines, &job);
}
