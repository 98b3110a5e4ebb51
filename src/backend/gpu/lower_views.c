/* Lowers loads, stores, views and concatenation. Where a view is laid out as a value is, kernels use it where it lies.
 */
#include "backend/gpu/schedule.h"

#include <inttypes.h>

enum { WORKGROUP_FLOATS = 128 * 4 }; /* as in the kernel */

/* A view, over the rows of a value or, as rows of 4, over storage. */
typedef struct viewed {
    pm_view view;
    pm_place place;
    uint32_t columns;
} viewed;

static bool moves_quads(const viewed *side, uint32_t columns) {
    const pm_view *view = &side->view;
    uint32_t last = view->rank - 1;
    uint32_t bits = view->offset | view->shape[last] | side->columns | columns;
    for (uint32_t d = 0; d < last; d++)
        bits |= view->strides[d];
    return view->strides[last] == 1 && bits % 4 == 0;
}

static pumice_status launch_copy(pm_schedule *s, pm_place value, uint32_t columns, viewed side, bool stores,
                                 pumice_error *err) {
    side.view = pm_view_simplified(&side.view);
    const pm_view *view = &side.view;
    uint32_t rows = (uint32_t)(pm_view_count(view) / columns);
    uint32_t unit = moves_quads(&side, columns) ? 4 : 1;
    pm_launch launch = {
        .groups = {(uint32_t)PM_DIVIDE_UP(pm_view_count(view), WORKGROUP_FLOATS)},
        .immediates = {
            .most_rows = rows, .first = view->offset / unit, .count = columns / unit, .limit = side.columns / unit}};
    for (uint32_t d = 0; d < view->rank; d++) {
        bool is_last = d == view->rank - 1;
        launch.immediates.view[d][0] = view->shape[d] / (is_last ? unit : 1);
        launch.immediates.view[d][1] = view->strides[d] / (is_last ? 1 : unit);
    }
    launch.slots[PM_SLOT_INPUT] = stores ? value : side.place;
    launch.slots[PM_SLOT_OUTPUT] = stores ? side.place : value;
    pm_recipe recipe = pm_recipe_start_with_view("view", PM_ANY_COLUMNS, view->rank);
    pm_recipe_flag(&recipe, "STORES", stores);
    pm_recipe_flag(&recipe, "QUADS", unit == 4);
    return pm_schedule_launch(s, &recipe, &launch, err);
}

/* A kernel, as a transfer command would switch engines and cost several barriers' time. */
pumice_status pm_lower_input(pm_schedule *s, pm_value_places *places, uint64_t size, pumice_error *err) {
    PM_TRY(pm_schedule_block(s, PM_REGION_INPUTS, size, &places->port, err));
    PM_TRY(pm_schedule_block(s, PM_REGION_SCRATCH, size, &places->own, err));
    viewed port = {{.rank = 1, .shape = {(uint32_t)(size / sizeof(float))}, .strides = {1}}, places->port, 4};
    return launch_copy(s, places->own, 4, port, false, err);
}

static pumice_status copy_storage(pm_schedule *s, const pm_node *node, pm_place value, uint32_t columns,
                                  pumice_error *err) {
    pumice_range span = pm_storage_span(node);
    uint64_t lead = span.offset % pm_value_layout_of(s).alignment;
    viewed side = {node->view, {.range = {span.buffer, span.offset - lead, span.size + lead}}, 4};
    side.view.offset = (uint32_t)(lead / sizeof(float));
    if (side.place.range.size > s->gpu->base.largest_array_bytes)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED,
                       "a tensor spans %" PRIu64 " bytes, and this device binds at most %" PRIu64, span.size,
                       s->gpu->base.largest_array_bytes);
    return launch_copy(s, value, columns, side, node->op == PM_OP_STORE, err);
}

static pumice_status lower_load(pm_schedule *s, pm_value load, pumice_error *err) {
    const pm_node *node = pm_node_of(s, load);
    PM_TRY(pm_schedule_value(s, load, err));
    if (s->aliases[load].lies_in)
        return PUMICE_OK;
    return copy_storage(s, node, s->values[load].own, node->op == PM_OP_LOAD ? node->columns : node->rows.most, err);
}

static pumice_status lower_concatenation(pm_schedule *s, pm_value result, pumice_error *err) {
    const pm_node *node = pm_node_of(s, result);
    viewed side = {{.rank = 2, .strides = {node->columns, 1}}, s->values[result].own, node->columns};
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t columns = pm_node_of(s, node->inputs[i])->columns;
        side.view.shape[0] = node->rows.most;
        side.view.shape[1] = columns;
        PM_TRY(launch_copy(s, s->values[node->inputs[i]].own, columns, side, true, err));
        side.view.offset += columns;
    }
    return PUMICE_OK;
}

pumice_status pm_lower_view(pm_schedule *s, const pm_step *step, pumice_error *err) {
    const pm_node *node = pm_node_of(s, step->node);
    pm_place *own = &s->values[step->node].own;
    if (node->op == PM_OP_LOAD || node->op == PM_OP_LOAD_INDICES)
        return lower_load(s, step->node, err);
    pm_place input = s->values[step->input].own;
    uint32_t input_columns = pm_node_of(s, step->input)->columns;
    if (node->op == PM_OP_STORE)
        return s->aliases[step->node].lies_in ? PUMICE_OK : copy_storage(s, node, input, input_columns, err);
    if (s->aliases[step->node].is_its_input) {
        *own = input;
        return PUMICE_OK;
    }
    PM_TRY(pm_schedule_value(s, step->result, err));
    if (node->op == PM_OP_CONCATENATE)
        return lower_concatenation(s, step->node, err);
    return launch_copy(s, *own, node->columns, (viewed){node->view, input, input_columns}, false, err);
}
