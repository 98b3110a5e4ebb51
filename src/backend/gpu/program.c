#include "backend/gpu/program.h"

#include "backend/gpu/levels.h"
#include "backend/gpu/tuning.h"

#include <string.h>

typedef struct gpu_program {
    pm_gpu_backend gpu; /* the back end, less the features whose kernels proved wrong */
    pumice_device_info info;
    pm_cookbook book;
    pumice_stream *stream;
    pumice_buffer *regions[PM_REGION_COUNT];
    pm_schedule *schedules; /* these three go by graph */
    pumice_recording **recordings;
    uint64_t *runs;
    size_t count;
} gpu_program;

static pumice_range range_of(const gpu_program *p, const pm_schedule *s, pm_place place) {
    if (place.region == PM_REGION_NONE)
        return place.range;
    const pm_block *block = &s->blocks[place.region].items[place.block];
    return (pumice_range){p->regions[place.region], block->offset, block->size};
}

static void *address_of(const gpu_program *p, const pm_schedule *s, pm_place place) {
    pumice_range range = range_of(p, s, place);
    return (uint8_t *)pumice_buffer_mapped(range.buffer) + range.offset;
}

static pumice_status create_region(gpu_program *p, const pm_gpu_backend *gpu, pm_region region, pumice_error *err) {
    static const pumice_memory memories[PM_REGION_COUNT] = {
        [PM_REGION_INPUTS] = PUMICE_MEMORY_UPLOAD, [PM_REGION_OUTPUTS] = PUMICE_MEMORY_READBACK};
    /* Blocks start on cache lines, whatever the device allows. */
    uint64_t alignment = PM_MAX(gpu->info->limits.binding_alignment, 256);
    pumice_buffer_desc desc =
        *PUMICE_DESC(pumice_buffer_desc, .memory = memories[region], .uninitialized = region == PM_REGION_SCRATCH);
    for (size_t i = 0; i < p->count; i++) {
        pm_schedule *s = &p->schedules[i];
        uint64_t size;
        PM_TRY(pm_plan_blocks(s->blocks[region].items, s->blocks[region].count, alignment, &size, err));
        desc.size = PM_MAX(desc.size, size);
    }
    return pumice_buffer_create(gpu->device, &desc, &p->regions[region], err);
}

static pumice_status dispatch(const gpu_program *p, const pm_schedule *s, const pm_launch *launch,
                              pumice_stream *stream, pumice_error *err) {
    if (launch->callback)
        return launch->callback->enqueue(launch->callback->user, stream, err);
    pumice_binding bindings[PM_SLOT_COUNT];
    pumice_dispatch_desc desc = *PUMICE_DESC(pumice_dispatch_desc, .kernel = p->book.kernels[launch->kernel],
                                             .bindings = bindings, .immediates = &launch->immediates,
                                             .immediate_size = sizeof launch->immediates, .work = launch->work);
    memcpy(desc.groups, launch->groups, sizeof desc.groups);
    for (uint32_t slot = 0; slot < PM_SLOT_COUNT; slot++) {
        pumice_range range = range_of(p, s, launch->slots[slot]);
        if (range.buffer)
            bindings[desc.binding_count++] = (pumice_binding){0, slot, range};
    }
    return pumice_stream_dispatch(stream, &desc, err);
}

pumice_status pm_gpu_program_enqueue(pm_program *program, size_t graph, pumice_stream *stream, pumice_error *err) {
    gpu_program *p = (gpu_program *)program;
    const pm_schedule *s = &p->schedules[graph];
    p->runs[graph]++;
    for (size_t i = 0; i < s->launches.count; i++)
        PM_TRY(dispatch(p, s, &s->launches.items[i], stream, err));
    return PUMICE_OK;
}

static uint64_t last_level(const pm_schedule *s) {
    return s->launches.items[s->launches.count - 1].level;
}

pumice_status pm_gpu_program_enqueue_beside(pm_program *program, pm_program *minor, pumice_stream *stream,
                                            pumice_error *err) {
    const gpu_program *p = (const gpu_program *)program, *m = (const gpu_program *)minor;
    const pm_schedule *s = p->schedules, *side = m->schedules;
    const pm_launch *next = side->launches.items, *end = next + side->launches.count;
    for (const pm_launch *launch = s->launches.items; launch < s->launches.items + s->launches.count; launch++) {
        /* The graphs end together, and the minor one goes first in each level, so that it need not wait for room. */
        for (; next < end && next->level + last_level(s) <= launch->level + last_level(side); next++)
            PM_TRY(dispatch(m, side, next, stream, err));
        PM_TRY(dispatch(p, s, launch, stream, err));
    }
    return PUMICE_OK;
}

void pm_gpu_program_count_replay(pm_program *program) {
    ((gpu_program *)program)->runs[0]++;
}

static pumice_status record(gpu_program *p, size_t graph, pumice_error *err) {
    PM_TRY(pumice_stream_begin_recording(p->stream, err));
    pumice_status status = pm_gpu_program_enqueue((pm_program *)p, graph, p->stream, err);
    pumice_status ended =
        pumice_stream_end_recording(p->stream, &p->recordings[graph], status == PUMICE_OK ? err : NULL);
    return status == PUMICE_OK ? ended : status;
}

static void drop_schedules(gpu_program *p) {
    for (size_t i = 0; i < p->count; i++) {
        pm_schedule_free(&p->schedules[i]);
        p->schedules[i] = (pm_schedule){0};
    }
    pm_cookbook_free(&p->book);
    p->book = (pm_cookbook){0};
}

static void do_without(gpu_program *p, uint32_t features) {
    if (features & (PUMICE_FEATURE_F16 | PUMICE_FEATURE_SUBGROUPS))
        features |= PUMICE_FEATURE_MATRIX;
    p->info.features &= ~features;
    if (features & PUMICE_FEATURE_SUBGROUPS)
        p->info.subgroup_size = 0;
    if (features & PUMICE_FEATURE_MATRIX)
        p->gpu.lanes = (pm_lanes){0};
}

/* Lowers the graphs and builds their kernels, with fewer features each time that the guard objects. */
static pumice_status lower(gpu_program *p, const pm_graph *graphs, const pm_program_options *options,
                           pumice_error *err) {
    for (size_t i = 0; i < p->count; i++) {
        p->schedules[i] = (pm_schedule){&p->gpu, &graphs[i], *options, &p->book};
        PM_TRY(pm_schedule_build(&p->schedules[i], err));
    }
    if (!p->gpu.guard || p->count == 0)
        return pm_cookbook_build(&p->book, p->gpu.device, err);
    uint32_t shunned = 0;
    PM_TRY(p->gpu.guard(p->schedules, p->count, &shunned, err));
    if (!shunned)
        return PUMICE_OK;
    drop_schedules(p);
    do_without(p, shunned);
    return lower(p, graphs, options, err);
}

static pumice_status build(gpu_program *p, const pm_gpu_backend *gpu, const pm_graph *graphs, size_t count,
                           const pm_program_options *options, pumice_error *err) {
    p->info = *gpu->info;
    p->gpu = *gpu;
    p->gpu.info = &p->info;
    p->schedules = PM_NEW(pm_schedule, count);
    p->recordings = PM_NEW(pumice_recording *, count);
    p->runs = PM_NEW(uint64_t, count);
    if (!p->schedules || !p->recordings || !p->runs)
        return pm_fail_memory(err);
    p->count = count;
    PM_TRY(lower(p, graphs, options, err));
    for (size_t i = 0; options->reordered && i < count; i++)
        PM_TRY(pm_sort_into_levels(&p->schedules[i], err));
    for (pm_region region = PM_REGION_SCRATCH; region < PM_REGION_COUNT; region++)
        PM_TRY(create_region(p, gpu, region, err));
    if (options->enqueued)
        return PUMICE_OK;
    PM_TRY(pumice_stream_create(gpu->device, &p->stream, err));
    for (size_t i = 0; i < count; i++)
        PM_TRY(record(p, i, err));
    return PUMICE_OK;
}

pumice_status pm_gpu_program_create(pm_backend *backend, const pm_graph *graphs, size_t count,
                                    const pm_program_options *options, pm_program **program, pumice_error *err) {
    gpu_program *p = PM_NEW(gpu_program, 1);
    if (!p)
        return pm_fail_memory(err);
    pumice_status status = build(p, (const pm_gpu_backend *)backend, graphs, count, options, err);
    if (status == PUMICE_OK)
        *program = (pm_program *)p;
    else
        pm_gpu_program_destroy((pm_program *)p);
    return status;
}

void pm_gpu_program_destroy(pm_program *program) {
    gpu_program *p = (gpu_program *)program;
    if (!p)
        return;
    for (size_t i = 0; i < p->count; i++) {
        if (p->runs[i] > 0)
            pm_tuner_count(&p->schedules[i], p->runs[i]);
        pumice_recording_destroy(p->recordings[i]);
    }
    pumice_stream_destroy(p->stream);
    for (int region = 0; region < PM_REGION_COUNT; region++)
        pumice_buffer_destroy(p->regions[region]);
    drop_schedules(p);
    pm_free(p->schedules);
    pm_free(p->recordings);
    pm_free(p->runs);
    pm_free(p);
}

pm_port pm_gpu_program_port(pm_program *program, size_t graph, pm_value value) {
    const gpu_program *p = (const gpu_program *)program;
    const pm_schedule *s = &p->schedules[graph];
    const pm_node *node = pm_node_of(s, value);
    return (pm_port){
        address_of(p, s, s->values[value].port),
        node->op == PM_OP_INDICES ? 1 : (size_t)pm_quads(node->columns) * 4 - s->values[value].omitted_padding};
}

pumice_status pm_gpu_program_run(pm_program *program, size_t graph, const uint32_t extents[PM_MAX_EXTENTS],
                                 pumice_error *err) {
    gpu_program *p = (gpu_program *)program;
    const pm_schedule *s = &p->schedules[graph];
    if (s->extents.port.region != PM_REGION_NONE)
        memcpy(address_of(p, s, s->extents.port), extents, PM_MAX_EXTENTS * sizeof *extents);
    p->runs[graph]++;
    PM_TRY(pumice_stream_replay(p->stream, p->recordings[graph], err));
    return pumice_stream_wait(p->stream, err);
}
