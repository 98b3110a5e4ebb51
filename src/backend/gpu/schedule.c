#include "backend/gpu/schedule.h"

#include <inttypes.h>

pumice_status pm_schedule_block(pm_schedule *s, pm_region region, uint64_t size, pm_place *place, pumice_error *err) {
    if (size > s->gpu->base.largest_array_bytes)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "a value has %" PRIu64 " bytes, and this device binds at most %" PRIu64, size,
                       s->gpu->base.largest_array_bytes);
    *place = (pm_place){region, s->blocks[region].count};
    bool is_mapped = region == PM_REGION_INPUTS || region == PM_REGION_OUTPUTS;
    pm_block block = {size, is_mapped ? 0 : UINT32_MAX, is_mapped ? UINT32_MAX : 0};
    return PM_PUSH(&s->blocks[region], block) ? PUMICE_OK : pm_fail_memory(err);
}

static uint64_t bytes_of(const pm_node *node) {
    if (node->op == PM_OP_INDICES || node->op == PM_OP_LOAD_INDICES)
        return (uint64_t)pm_quads(node->rows.most) * 16;
    return (uint64_t)node->rows.most * pm_quads(node->columns) * 16;
}

pumice_status pm_schedule_value(pm_schedule *s, pm_value value, pumice_error *err) {
    const pm_node *node = pm_node_of(s, value);
    pm_value_places *places = &s->values[value];
    if (node->op == PM_OP_CACHE_WRITE)
        return PUMICE_OK;
    if (s->aliases[value].lies_in) {
        places->own.range = pm_storage_span(s->aliases[value].lies_in);
        return PUMICE_OK;
    }
    /* Outputs are written straight to the host's memory, which saves a copy and its barrier. */
    PM_TRY(pm_schedule_block(s, node->is_output ? PM_REGION_OUTPUTS : PM_REGION_SCRATCH,
                             bytes_of(node) / (places->type == PM_TYPE_F16 ? 2 : 1), &places->own, err));
    places->port = places->own;
    return PUMICE_OK;
}

pm_launch pm_launch_for(const pm_schedule *s, pm_value result) {
    const pm_node *node = pm_node_of(s, result);
    pm_rows rows = node->op == PM_OP_CACHE_WRITE ? pm_node_of(s, node->inputs[1])->rows : node->rows;
    return (pm_launch){.slots = {[PM_SLOT_OUTPUT] = s->values[result].own, [PM_SLOT_EXTENTS] = s->extents.own},
                       .immediates = {.most_rows = rows.most, .extent = rows.extent, .pitch = pm_quads(node->columns)}};
}

void pm_cover_quads(pm_launch *launch) {
    uint64_t quads = (uint64_t)launch->immediates.most_rows * launch->immediates.pitch;
    launch->groups[0] = (uint32_t)PM_DIVIDE_UP(quads, 128);
}

void pm_launch_in_batches(pm_launch *launch, uint32_t batches) {
    launch->immediates.most_rows /= batches;
    launch->groups[2] = batches;
}

static pumice_status append_piece(pm_schedule *s, const pm_launch *launch, pumice_error *err) {
    uint32_t now = (uint32_t)s->launches.count;
    for (int slot = 0; slot < PM_SLOT_COUNT; slot++) {
        pm_place place = launch->slots[slot];
        if (place.region == PM_REGION_NONE)
            continue;
        pm_block *block = &s->blocks[place.region].items[place.block];
        block->first = PM_MIN(block->first, now);
        block->last = PM_MAX(block->last, now);
    }
    return PM_PUSH(&s->launches, *launch) ? PUMICE_OK : pm_fail_memory(err);
}

/* Work counts multiply-adds on matrix units. This much takes the fastest cards about 5 ms, and so stays well within the
 * usual watchdog of 2 s on one that is a hundred times slower. An integrated GPU may be slower still. */
static uint64_t most_launch_work(const pumice_device_info *info) {
    return info->kind == PUMICE_DEVICE_DISCRETE ? 600000000000 : 150000000000;
}

/* However little is computed, a result's bytes and about twice as many of its inputs must cross the memory bus. */
static uint64_t work_of(const pm_schedule *s, const pm_launch *launch) {
    enum { WORK_PER_RESULT_BYTE = 200 };
    pm_place result = launch->slots[PM_SLOT_OUTPUT];
    uint64_t bytes =
        result.region == PM_REGION_NONE ? result.range.size : s->blocks[result.region].items[result.block].size;
    return PM_MAX(launch->work, bytes * WORK_PER_RESULT_BYTE);
}

pumice_status pm_schedule_append(pm_schedule *s, const pm_launch *launch, pumice_error *err) {
    uint64_t work = work_of(s, launch);
    uint64_t wanted = PM_MAX(PM_DIVIDE_UP(work, most_launch_work(s->gpu->info)), 1);
    uint32_t groups[3], limits[3];
    uint64_t cuts[3];
    for (int axis = 2; axis >= 0; wanted = PM_DIVIDE_UP(wanted, cuts[axis]), axis--) {
        groups[axis] = PM_MAX(launch->groups[axis], 1);
        limits[axis] = (uint32_t)PM_MIN(s->gpu->info->limits.groups[axis], PM_DIVIDE_UP(groups[axis], wanted));
        cuts[axis] = PM_DIVIDE_UP((uint64_t)groups[axis], limits[axis]);
    }
    uint64_t pieces = cuts[0] * cuts[1] * cuts[2];
    for (uint64_t i = 0; i < pieces; i++) {
        pm_launch piece = *launch;
        piece.work = work / pieces;
        uint64_t rest = i;
        for (int axis = 0; axis < 3; rest /= cuts[axis++]) {
            piece.immediates.base[axis] = (uint32_t)(rest % cuts[axis]) * limits[axis];
            piece.groups[axis] = PM_MIN(limits[axis], groups[axis] - piece.immediates.base[axis]);
        }
        PM_TRY(append_piece(s, &piece, err));
    }
    return PUMICE_OK;
}

pumice_status pm_schedule_launch(pm_schedule *s, pm_recipe *recipe, pm_launch *launch, pumice_error *err) {
    PM_TRY(pm_cookbook_add(s->book, recipe, &launch->kernel, err));
    return pm_schedule_append(s, launch, err);
}

pumice_status pm_schedule_parts(pm_schedule *s, pm_recipe *recipe, pm_launch *launch, const pm_gpu_tensor *matrix,
                                const pm_gpu_tensor *twin, int axis, uint32_t rows_per_group, pumice_error *err) {
    PM_TRY(pm_cookbook_add(s->book, recipe, &launch->kernel, err));
    launch->work /= matrix->part_count;
    for (uint32_t part = 0; part < matrix->part_count; part++) {
        launch->slots[PM_SLOT_FIRST].range.buffer = matrix->parts[part];
        if (twin)
            launch->slots[PM_SLOT_SECOND].range.buffer = twin->parts[part];
        if (matrix->base.stacked) {
            launch->immediates.view[0][0] = part * matrix->part_matrices;
            launch->immediates.view[0][1] = matrix->part_matrices;
        } else {
            launch->immediates.first = part * matrix->part_rows;
        }
        launch->immediates.count = pm_part_rows(matrix, part);
        if (rows_per_group > 0)
            launch->groups[axis] = PM_DIVIDE_UP(launch->immediates.count, rows_per_group);
        PM_TRY(pm_schedule_append(s, launch, err));
    }
    return PUMICE_OK;
}

uint32_t pm_subgroups_for(const pm_schedule *s, uint32_t threads) {
    uint32_t size = s->gpu->info->subgroup_size;
    return size > 0 && threads % size == 0 ? size : 0;
}

static void choose_form(pm_schedule *s, pm_value result) {
    const pm_node *node = pm_node_of(s, result);
    if ((s->options.f16_outputs && node->is_output) || pm_is_only_read_as_f16(s, result))
        s->values[result].type = PM_TYPE_F16;
    else if ((s->options.unpadded_outputs && node->is_output) || s->aliases[result].omits_padding)
        s->values[result].omitted_padding = pm_quads(node->columns) * 4 - node->columns;
}

static pumice_status lower_step(pm_schedule *s, const pm_step *step, pumice_error *err) {
    const pm_node *node = pm_node_of(s, step->node);
    if (node->op == PM_OP_CALLBACK)
        return append_piece(s, &(pm_launch){&node->callback}, err);
    if (node->op == PM_OP_LOAD || node->op == PM_OP_LOAD_INDICES || node->op == PM_OP_STORE || node->op == PM_OP_VIEW ||
        node->op == PM_OP_CONCATENATE)
        return pm_lower_view(s, step, err);
    if (node->op == PM_OP_MAX_POOL && s->values[step->result].own.region != PM_REGION_NONE)
        return PUMICE_OK; /* by the product before it */
    if (pm_stores_through_epilogue(step))
        choose_form(s, step->result);
    if (step->kind == PM_STEP_PRODUCT)
        return pm_lower_product(s, step, err);
    PM_TRY(pm_schedule_value(s, step->result, err));
    if (step->kind == PM_STEP_NORM)
        return pm_lower_norm(s, step, err);
    if (step->kind == PM_STEP_POINTWISE)
        return pm_lower_pointwise(s, step, err);
    switch (node->op) {
    case PM_OP_GATHER:
        return pm_lower_gather(s, step->node, err);
    case PM_OP_ROUTE:
        return pm_lower_route(s, step->node, err);
    case PM_OP_MIX:
        return pm_lower_mix(s, step->node, err);
    case PM_OP_ATTENTION:
    case PM_OP_DENSE_ATTENTION:
        return pm_lower_attention(s, step, err);
    case PM_OP_PACK_BYTES:
        return pm_lower_pack_bytes(s, step->node, err);
    default:
        return pm_lower_images(s, step->node, err);
    }
}

static bool can_fuse(const pm_graph *graph, const pm_step *step) {
    if (step->kind == PM_STEP_PRODUCT)
        return pm_product_can_fuse(graph, step);
    /* A thread has the norm's scale for one head only. */
    const pm_node *nodes = graph->nodes.items;
    return step->norm == PM_NO_VALUE || step->rope == PM_NO_VALUE ||
           nodes[step->norm].norm_size == nodes[step->rope].rope.head_size;
}

static bool has_extents(const pm_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i].rows.extent != 0)
            return true;
    return false;
}

/* Tensors are where they are, and all inputs cross the bus together at the start. */
static pumice_status place_sources(pm_schedule *s, pumice_error *err) {
    const uint64_t extent_bytes = PM_MAX_EXTENTS * sizeof(uint32_t);
    PM_TRY(has_extents(s->graph) ? pm_lower_input(s, &s->extents, extent_bytes, err)
                                 : pm_schedule_block(s, PM_REGION_SCRATCH, extent_bytes, &s->extents.own, err));
    for (pm_value value = 0; value < s->graph->nodes.count; value++) {
        const pm_node *node = pm_node_of(s, value);
        const pm_gpu_tensor *tensor = pm_gpu_tensor_of(s->graph, value);
        if (tensor)
            s->values[value] = (pm_value_places){tensor->base.type, .own.range.buffer = tensor->parts[0]};
        else if (!pm_node_runs(node))
            PM_TRY(pm_lower_input(s, &s->values[value], bytes_of(node), err));
    }
    /* An input that nothing reads must not share memory with the next, or their copies would need a barrier. */
    for (size_t i = 0; i < s->blocks[PM_REGION_SCRATCH].count; i++)
        s->blocks[PM_REGION_SCRATCH].items[i].last = (uint32_t)s->launches.count;
    return PUMICE_OK;
}

pumice_status pm_schedule_build(pm_schedule *s, pumice_error *err) {
    if (s->graph->error.status != PUMICE_OK)
        return pm_fail(err, s->graph->error.status, "%s", s->graph->error.message);
    s->values = PM_NEW(pm_value_places, s->graph->nodes.count);
    s->aliases = PM_NEW(pm_alias, s->graph->nodes.count);
    if (!s->values || !s->aliases)
        return pm_fail_memory(err);
    PM_TRY(place_sources(s, err));
    PM_TRY(pm_fuse(s->graph, s->options.unfused ? NULL : can_fuse, &s->steps, err));
    pm_find_aliases(s->graph, &s->steps, pm_value_layout_of(s), s->aliases);
    for (size_t i = 0, launch = s->launches.count; i < s->steps.count; i++) {
        PM_TRY(lower_step(s, &s->steps.items[i], err));
        for (; launch < s->launches.count; launch++)
            s->launches.items[launch].step = &s->steps.items[i];
    }
    return PUMICE_OK;
}

void pm_schedule_free(pm_schedule *s) {
    for (int region = 0; region < PM_REGION_COUNT; region++)
        pm_free(s->blocks[region].items);
    pm_free(s->launches.items);
    pm_free(s->steps.items);
    pm_free(s->values);
    pm_free(s->aliases);
}
