/* A graph lowered to kernel launches over blocks of memory that have no address yet. */
#pragma once

#include "backend/gpu/tensors.h"
#include "tensor/alias.h"
#include "tensor/plan.h"

/* Each is one buffer, which all graphs of a program share. */
typedef enum pm_region {
    PM_REGION_NONE,
    PM_REGION_SCRATCH,
    PM_REGION_INPUTS,  /* mapped */
    PM_REGION_OUTPUTS, /* mapped */
    PM_REGION_MERGE,   /* starts as zeros; see attention_row.wgsl */
    PM_REGION_COUNT
} pm_region;

/* A block of a region, or else a range of a buffer, or else nothing. */
typedef struct pm_place {
    pm_region region;
    size_t block;
    pumice_range range;
} pm_place;

static inline bool pm_place_exists(pm_place place) {
    return place.region != PM_REGION_NONE || place.range.buffer;
}

typedef struct pm_launch {
    const pm_callback *callback; /* takes the place of all that follows */
    size_t kernel;               /* in the cookbook */
    uint32_t groups[3];          /* 0 counts as 1 */
    pm_place slots[PM_SLOT_COUNT];
    pm_immediates immediates;
    uint64_t work;
    uint32_t tally;      /* the tuner's, counted from 1 */
    const pm_step *step; /* NULL for the copy of an input */
    uint32_t level;      /* see levels.h */
} pm_launch;

/* What a product's narrowed input depends on. Zero is none. */
typedef struct pm_narrowing {
    uint32_t batches, lane_octets;
    pm_value routes;
} pm_narrowing;

typedef struct pm_value_places {
    pm_type type;                  /* a tensor's, f16 for what only flash attention reads, else f32 */
    uint32_t omitted_padding;      /* floats that its rows lack of whole quads, where no kernel reads it */
    pm_place own;                  /* where kernels find it */
    pm_place port;                 /* where the host does */
    pm_place as_f16;               /* a copy, once attention has needed that */
    pm_place narrowed, row_scales; /* its f16 form, once a product has needed that */
    pm_place parts;                /* of a matmul whose columns are dealt among workgroups: the sums of each part */
    uint32_t part_count;
    uint32_t abreast; /* of a matmul with one row, as in its shape */
    pm_narrowing narrowing;
    bool has_loose_scales; /* they come from a bound, not from its values */
} pm_value_places;

typedef struct pm_schedule {
    const pm_gpu_backend *gpu;
    const pm_graph *graph;
    pm_program_options options;
    pm_cookbook *book;
    pm_value_places *values;
    pm_steps steps;
    pm_alias *aliases;
    pm_value_places extents;
    PM_LIST(pm_block) blocks[PM_REGION_COUNT];
    PM_LIST(pm_launch) launches;
} pm_schedule;

/* Fills a schedule whose first four fields are set. */
pumice_status pm_schedule_build(pm_schedule *s, pumice_error *err);
void pm_schedule_free(pm_schedule *s);

/* The rest serves the files that lower each kind of step. */

static inline const pm_node *pm_node_of(const pm_schedule *s, pm_value value) {
    return &s->graph->nodes.items[value];
}

static inline const pm_gpu_tensor *pm_gpu_tensor_of(const pm_graph *graph, pm_value value) {
    return (const pm_gpu_tensor *)pm_graph_tensor_of(graph, value);
}

/* A matmul's weights, or NULL if they are values. */
static inline const pm_gpu_tensor *pm_matrix_of(const pm_graph *graph, pm_value matmul) {
    const pm_gpu_tensor *tensor = pm_gpu_tensor_of(graph, graph->nodes.items[matmul].inputs[1]);
    return tensor && tensor->base.layout == PM_LAYOUT_MATRIX ? tensor : NULL;
}

static inline bool pm_may_narrow(const pm_schedule *s, const pm_gpu_tensor *matrix) {
    return s->options.precision == PUMICE_PRECISION_DEFAULT && (!matrix || matrix->suits_f16);
}

static inline pm_value_layout pm_value_layout_of(const pm_schedule *s) {
    return (pm_value_layout){4, PM_MAX(s->gpu->info->limits.binding_alignment, 16), s->gpu->base.largest_array_bytes};
}

/* A block lives from the first launch that binds it to the last. */
pumice_status pm_schedule_block(pm_schedule *s, pm_region region, uint64_t size, pm_place *place, pumice_error *err);
/* Gives a computed value its place: its own, or the storage that it can lie in. */
pumice_status pm_schedule_value(pm_schedule *s, pm_value value, pumice_error *err);
/* A launch that writes `result`, which has its place, with the result's row count and pitch. */
pm_launch pm_launch_for(const pm_schedule *s, pm_value result);
/* Gives each quad of the result a thread, in workgroups of 128. */
void pm_cover_quads(pm_launch *launch);
/* Divides the launch's rows into batches, along the grid's third axis. */
void pm_launch_in_batches(pm_launch *launch, uint32_t batches);
/* Appends a launch whose kernel is set, in pieces if it is too much work or its grid is beyond the device's limits. */
pumice_status pm_schedule_append(pm_schedule *s, const pm_launch *launch, pumice_error *err);
/* Appends a launch of this recipe, which it takes over. */
pumice_status pm_schedule_launch(pm_schedule *s, pm_recipe *recipe, pm_launch *launch, pumice_error *err);
/* As pm_schedule_launch, once for each part of a matrix and its twin, which may be NULL. The grid's `axis` gets a
 * workgroup for every `rows_per_group` of the part's rows, unless that is 0. */
pumice_status pm_schedule_parts(pm_schedule *s, pm_recipe *recipe, pm_launch *launch, const pm_gpu_tensor *matrix,
                                const pm_gpu_tensor *twin, int axis, uint32_t rows_per_group, pumice_error *err);
/* The device's subgroup size if workgroups of `threads` can use subgroups, else 0. */
uint32_t pm_subgroups_for(const pm_schedule *s, uint32_t threads);

/* Adds epilogue.wgsl and binds what it reads. The result has the type and the padding of `stored`. */
void pm_add_epilogue(const pm_schedule *s, const pm_step *step, const pm_value_places *stored, pm_recipe *recipe,
                     pm_launch *launch);
/* Adds norm.wgsl and binds what it reads; `norm` may be PM_NO_VALUE. */
void pm_add_norm(const pm_schedule *s, pm_value norm, pm_recipe *recipe, pm_launch *launch);

/* Adds batches.wgsl, for the batches of a matmul or the one of any other op, and binds what it reads. */
void pm_add_batches(const pm_schedule *s, pm_value value, pm_recipe *recipe, pm_launch *launch);

pumice_status pm_lower_gather(pm_schedule *s, pm_value gather, pumice_error *err);
pumice_status pm_lower_pointwise(pm_schedule *s, const pm_step *step, pumice_error *err);
/* Adds up the parts of a product, and runs its epilogue. */
pumice_status pm_lower_join(pm_schedule *s, const pm_step *product, pumice_error *err);
/* Where the value is as f16, after a conversion if need be. */
pumice_status pm_lower_as_f16(pm_schedule *s, pm_value value, pm_place *place, pumice_error *err);
pumice_status pm_lower_norm(pm_schedule *s, const pm_step *step, pumice_error *err);
pm_narrowing pm_narrowing_for(const pm_schedule *s, pm_value matmul);
/* Gives the input of a matmul places for its `narrowed` and `row_scales`. */
pumice_status pm_schedule_narrowed(pm_schedule *s, pm_value matmul, pumice_error *err);
/* Gives the input of a product that form, unless it has it. */
pumice_status pm_lower_narrowing(pm_schedule *s, const pm_step *product, pumice_error *err);
/* Copies the host's side of a value to the device. */
pumice_status pm_lower_input(pm_schedule *s, pm_value_places *places, uint64_t size, pumice_error *err);
/* A load, a store, a view or a concatenation. */
pumice_status pm_lower_view(pm_schedule *s, const pm_step *step, pumice_error *err);
pumice_status pm_lower_images(pm_schedule *s, pm_value result, pumice_error *err);
pumice_status pm_lower_pack_bytes(pm_schedule *s, pm_value result, pumice_error *err);
pumice_status pm_lower_product(pm_schedule *s, const pm_step *step, pumice_error *err);
bool pm_uses_matrix_units(const pm_schedule *s, const pm_step *step);
bool pm_product_can_fuse(const pm_graph *graph, const pm_step *step);
pumice_status pm_lower_route(pm_schedule *s, pm_value route, pumice_error *err);
pumice_status pm_lower_mix(pm_schedule *s, pm_value mix, pumice_error *err);
pumice_status pm_lower_attention(pm_schedule *s, const pm_step *step, pumice_error *err);
bool pm_is_only_read_as_f16(const pm_schedule *s, pm_value value);
