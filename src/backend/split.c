/* Each side compiles all of its pieces as one program. The values that pass between pieces wait in host memory. */
#include "backend/split.h"

#include "backend/backend.h"
#include "backend/cut.h"
#include "tensor/plan.h"

#include <string.h>

typedef struct split_backend {
    pm_backend base;
    pm_backend *sides[PM_SIDES];
    pumice_device *cpu;
} split_backend;

typedef struct split_tensor {
    pm_sided_tensor sided;
    const pm_backend_ops *ops;
} split_tensor;

typedef struct split_graph {
    const pm_graph *whole;
    size_t first_piece, end_piece;
    pm_block *places; /* one for each node; empty for what never crosses */
} split_graph;

typedef struct split_program {
    const split_backend *backend;
    pm_cut cut;
    pm_program *sides[PM_SIDES];
    split_graph *graphs;
    uint8_t *memory;
    uint64_t memory_bytes;
    pm_arena arena;
} split_program;

static void tensor_destroy(pm_tensor *base) {
    split_tensor *tensor = (split_tensor *)base;
    if (tensor)
        tensor->ops->tensor_destroy(tensor->sided.own);
    pm_free(tensor);
}

/* Fills the tensors of one side. */
static pumice_status create_on_side(pm_backend *backend, bool on_host, const pm_tensor_desc *descs, size_t count,
                                    const pumice_progress *progress, pm_tensor **tensors, pumice_error *err) {
    pm_arena arena = {0};
    pm_tensor_desc *chosen = PM_ARENA_NEW(&arena, pm_tensor_desc, count);
    pm_tensor **made = chosen ? PM_ARENA_NEW(&arena, pm_tensor *, count) : NULL;
    size_t used = 0;
    for (size_t i = 0; made && i < count; i++)
        if (descs[i].on_host == on_host)
            chosen[used++] = descs[i];
    pumice_status status =
        made ? backend->ops->tensors_create(backend, chosen, used, progress, made, err) : pm_fail_memory(err);
    for (size_t i = 0; status == PUMICE_OK && i < count; i++) {
        if (descs[i].on_host != on_host)
            continue;
        pm_sided_tensor *tensor = (pm_sided_tensor *)tensors[i];
        tensor->own = *made++;
        tensor->base = *tensor->own;
    }
    pm_arena_free(&arena);
    return status;
}

static pumice_status tensors_create(pm_backend *backend, const pm_tensor_desc *descs, size_t count,
                                    const pumice_progress *progress, pm_tensor **tensors, pumice_error *err) {
    const split_backend *split = (const split_backend *)backend;
    pumice_status status = PUMICE_OK;
    for (size_t i = 0; i < count; i++) {
        pm_side side = descs[i].on_host ? PM_SIDE_CPU : PM_SIDE_GPU;
        split_tensor *tensor = PM_NEW(split_tensor, 1);
        tensors[i] = (pm_tensor *)tensor;
        if (tensor)
            *tensor = (split_tensor){{.side = side}, split->sides[side]->ops};
        else
            status = pm_fail_memory(err);
    }
    for (pm_side side = 0; side < PM_SIDES && status == PUMICE_OK; side++)
        status = create_on_side(split->sides[side], side == PM_SIDE_CPU, descs, count, progress, tensors, err);
    for (size_t i = 0; i < count && status != PUMICE_OK; i++) {
        tensor_destroy(tensors[i]);
        tensors[i] = NULL;
    }
    return status;
}

/* A value waits from the piece that gives it to the last that takes it; the caller's inputs and outputs throughout. */
static pumice_status plan_crossings(split_program *p, split_graph *graph, pumice_error *err) {
    const pm_node *nodes = graph->whole->nodes.items;
    size_t count = graph->whole->nodes.count;
    graph->places = PM_ARENA_NEW(&p->arena, pm_block, count);
    if (!graph->places)
        return pm_fail_memory(err);
    for (size_t value = 0; value < count; value++)
        if (nodes[value].is_output || nodes[value].op == PM_OP_INPUT || nodes[value].op == PM_OP_INDICES)
            graph->places[value] =
                (pm_block){(uint64_t)nodes[value].rows.most * nodes[value].columns * 4, 0, UINT32_MAX};
    for (uint32_t step = (uint32_t)graph->first_piece; step < graph->end_piece; step++) {
        const pm_piece *piece = &p->cut.pieces.items[step];
        for (size_t i = 0; i < piece->crossings.count; i++) {
            pm_value value = piece->crossings.items[i].whole;
            pm_block *place = &graph->places[value];
            if (place->size == 0)
                *place = (pm_block){(uint64_t)nodes[value].rows.most * nodes[value].columns * 4, step};
            place->last = PM_MAX(place->last, step);
        }
    }
    uint64_t total = 0;
    PM_TRY(pm_plan_blocks(graph->places, count, 64, &total, err));
    p->memory_bytes = PM_MAX(p->memory_bytes, total);
    return PUMICE_OK;
}

static pumice_status build(split_program *p, const pm_graph *graphs, size_t count, const pm_program_options *options,
                           pumice_error *err) {
    p->graphs = PM_ARENA_NEW(&p->arena, split_graph, count);
    if (!p->graphs)
        return pm_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        p->graphs[i] = (split_graph){&graphs[i], p->cut.pieces.count};
        PM_TRY(pm_cut_graph(&p->cut, &graphs[i], err));
        p->graphs[i].end_piece = p->cut.pieces.count;
        PM_TRY(plan_crossings(p, &p->graphs[i], err));
    }
    p->memory = pm_alloc(p->memory_bytes, 1);
    if (!p->memory)
        return pm_fail_memory(err);
    for (pm_side side = 0; side < PM_SIDES; side++) {
        pm_backend *backend = p->backend->sides[side];
        if (p->cut.graphs[side].count > 0)
            PM_TRY(backend->ops->program_create(backend, p->cut.graphs[side].items, p->cut.graphs[side].count, options,
                                                &p->sides[side], err));
    }
    return PUMICE_OK;
}

static void program_destroy(pm_program *program) {
    split_program *p = (split_program *)program;
    if (!p)
        return;
    for (pm_side side = 0; side < PM_SIDES; side++)
        p->backend->sides[side]->ops->program_destroy(p->sides[side]);
    pm_cut_free(&p->cut);
    pm_free(p->memory);
    pm_arena_free(&p->arena);
    pm_free(p);
}

static pumice_status program_create(pm_backend *backend, const pm_graph *graphs, size_t count,
                                    const pm_program_options *options, pm_program **program, pumice_error *err) {
    split_program *p = PM_NEW(split_program, 1);
    if (!p)
        return pm_fail_memory(err);
    p->backend = (const split_backend *)backend;
    pumice_status status = build(p, graphs, count, options, err);
    if (status == PUMICE_OK)
        *program = (pm_program *)p;
    else
        program_destroy((pm_program *)p);
    return status;
}

static pm_port port(pm_program *program, size_t graph, pm_value value) {
    const split_program *p = (const split_program *)program;
    return (pm_port){p->memory + p->graphs[graph].places[value].offset,
                     p->graphs[graph].whole->nodes.items[value].columns};
}

/* Copies the values that leave a piece, or those that enter it. */
static void cross(split_program *p, size_t graph, const pm_piece *piece, const uint32_t *extents, bool leaving) {
    for (size_t i = 0; i < piece->crossings.count; i++) {
        pm_crossing crossing = piece->crossings.items[i];
        if (crossing.leaves != leaving)
            continue;
        const pm_node *node = &p->graphs[graph].whole->nodes.items[crossing.whole];
        pm_port own = p->backend->sides[piece->side]->ops->port(p->sides[piece->side], piece->graph, crossing.own);
        pm_port waiting = port((pm_program *)p, graph, crossing.whole);
        pm_port from = leaving ? own : waiting;
        pm_port to = leaving ? waiting : own;
        size_t rows = node->rows.extent ? PM_MIN(extents[node->rows.extent], node->rows.most) : node->rows.most;
        size_t at_once = from.pitch == to.pitch ? rows : 1;
        for (size_t row = 0; row < rows; row += at_once)
            memcpy((float *)to.data + row * to.pitch, (float *)from.data + row * from.pitch,
                   at_once * node->columns * sizeof(float));
    }
}

static pumice_status run(pm_program *program, size_t graph, const uint32_t extents[PM_MAX_EXTENTS], pumice_error *err) {
    split_program *p = (split_program *)program;
    for (size_t i = p->graphs[graph].first_piece; i < p->graphs[graph].end_piece; i++) {
        const pm_piece *piece = &p->cut.pieces.items[i];
        cross(p, graph, piece, extents, false);
        PM_TRY(p->backend->sides[piece->side]->ops->run(p->sides[piece->side], piece->graph, extents, err));
        cross(p, graph, piece, extents, true);
    }
    return PUMICE_OK;
}

static void destroy(pm_backend *backend) {
    split_backend *split = (split_backend *)backend;
    for (pm_side side = 0; side < PM_SIDES; side++)
        if (split->sides[side])
            split->sides[side]->ops->destroy(split->sides[side]);
    pumice_device_close(split->cpu);
    pm_free(split);
}

static const pm_backend_ops ops = {
    .destroy = destroy,
    .tensors_create = tensors_create,
    .tensor_destroy = tensor_destroy,
    .program_create = program_create,
    .program_destroy = program_destroy,
    .port = port,
    .run = run,
};

pumice_status pm_backend_split(pumice_device *device, pm_backend **backend, pumice_error *err) {
    split_backend *split = PM_NEW(split_backend, 1);
    if (!split)
        return pm_fail_memory(err);
    uint32_t threads = pumice_device_get_info(device)->threads;
    pumice_status status =
        pumice_device_open(PUMICE_DESC(pumice_device_desc, .select = "cpu", .threads = threads), &split->cpu, err);
    if (status == PUMICE_OK)
        status = pm_backend_create(split->cpu, &split->sides[PM_SIDE_CPU], err);
    if (status != PUMICE_OK) {
        destroy(&split->base);
        return status;
    }
    split->sides[PM_SIDE_GPU] = *backend;
    split->base = **backend;
    split->base.ops = &ops;
    *backend = &split->base;
    return PUMICE_OK;
}
