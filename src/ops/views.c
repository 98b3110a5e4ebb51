/* The building calls that only move elements: views, concatenation and gathers. */
#include "ops/builder.h"

enum { TAKES_ARRAYS = PM_TAKES_F32 | PM_TAKES_INDICES };

static pumice_value finish_view(const pm_build *build, pumice_status status, const pm_array *array) {
    return pm_build_check(build, status) ? pm_build_value(build, *array) : build->failed;
}

pumice_value pumice_slice(pumice_value x, int axis, uint32_t start, uint32_t count) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, "slice", {x, TAKES_ARRAYS, &array}))
        return build.failed;
    return finish_view(&build, pm_layout_slice(&array.layout, axis, start, count, PM_BUILD_ERROR(&build)), &array);
}

pumice_value pumice_transpose(pumice_value x, int axis, int other_axis) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, "transpose", {x, TAKES_ARRAYS | PM_TAKES_WEIGHTS, &array}))
        return build.failed;
    return finish_view(&build, pm_layout_transpose(&array.layout, axis, other_axis, PM_BUILD_ERROR(&build)), &array);
}

pumice_value pumice_broadcast(pumice_value x, pumice_shape shape) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, "broadcast", {x, TAKES_ARRAYS, &array}))
        return build.failed;
    return finish_view(&build, pm_layout_broadcast(&array.layout, shape, PM_BUILD_ERROR(&build)), &array);
}

/* The array's elements in row-major order, as a stage of their own with this shape. */
static pumice_value copy_as(const pm_build *build, pm_array array, pumice_shape shape) {
    if (build->graph->stages.items[array.stage].node.op == PM_OP_LOAD_INDICES)
        return PM_BUILD_REFUSE(build, "these indices of %s would have to be contiguous",
                               PM_SHAPE_TEXT(array.layout.shape));
    return pm_build_stage(build, (pm_node){PM_OP_VIEW}, &(pm_input){array, PM_ANY_ROWS}, 1, shape);
}

pumice_value pumice_reshape(pumice_value x, pumice_shape shape) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, "reshape", {x, TAKES_ARRAYS, &array}))
        return build.failed;
    pumice_layout trial = array.layout;
    if (pm_layout_reshape(&trial, shape, NULL) == PUMICE_ERR_UNSUPPORTED)
        return copy_as(&build, array, shape);
    return finish_view(&build, pm_layout_reshape(&array.layout, shape, PM_BUILD_ERROR(&build)), &array);
}

pumice_value pumice_view(pumice_value x, pumice_layout layout) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, "view", {x, TAKES_ARRAYS, &array}))
        return build.failed;
    if (!pm_layout_is_contiguous(&array.layout) &&
        !PM_BUILD_START(&build, "view", {copy_as(&build, array, array.layout.shape), PM_TAKES_F32, &array}))
        return build.failed;
    pumice_status status = pm_layout_check(&layout, pm_shape_count(array.layout.shape), PM_BUILD_ERROR(&build));
    layout.offset += array.layout.offset;
    return finish_view(&build, status, &(pm_array){array.stage, layout});
}

pumice_value pumice_concatenate(pumice_value a, pumice_value b, int axis) {
    pm_build build;
    pm_array left, right;
    uint32_t d;
    if (!PM_BUILD_START(&build, "concatenate", {a, PM_TAKES_F32, &left}, {b, PM_TAKES_F32, &right}) ||
        !pm_build_check(&build, pm_shape_find_axis(left.layout.shape, axis, &d, PM_BUILD_ERROR(&build))))
        return build.failed;
    pumice_shape shape = left.layout.shape;
    uint32_t before = shape.sizes[d];
    uint32_t after = shape.sizes[d] = right.layout.shape.sizes[d];
    if (!pm_shape_equals(shape, right.layout.shape) || before > UINT32_MAX - after)
        return PM_BUILD_REFUSE(&build, "%s and %s do not join along axis %d", PM_SHAPE_TEXT(left.layout.shape),
                               PM_SHAPE_TEXT(right.layout.shape), axis);
    if (before == 0 || after == 0)
        return before == 0 ? b : a;
    shape.sizes[d] += before;
    const pm_input inputs[] = {pm_rows_of(left, shape.rank - d), pm_rows_of(right, shape.rank - d)};
    return pm_build_stage(&build, (pm_node){PM_OP_CONCATENATE}, inputs, 2, shape);
}

pumice_value pumice_gather(pumice_value table, pumice_value indices) {
    pm_build build;
    pm_array rows, choices;
    if (!PM_BUILD_START(&build, "gather", {table, PM_TAKES_F32 | PM_TAKES_WEIGHTS, &rows},
                        {indices, PM_TAKES_INDICES, &choices}))
        return build.failed;
    pumice_shape shape = rows.layout.shape;
    if (shape.rank == 0)
        return PM_BUILD_REFUSE(&build, "the table has no axis");
    if (!pm_build_check_weights(&build, &rows))
        return build.failed;
    const pm_input inputs[] = {pm_rows_of(rows, shape.rank - 1), {choices, PM_ANY_ROWS}};
    return pm_build_stage(&build, (pm_node){PM_OP_GATHER}, inputs, 2, pm_shape_join(choices.layout.shape, shape, 1));
}
