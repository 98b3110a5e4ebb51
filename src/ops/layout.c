#include "ops/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Static_assert((int)PUMICE_MAX_RANK == (int)PM_MAX_RANK, "a layout must fit a view");

pm_shape_text pm_shape_describe(pumice_shape shape) {
    pm_shape_text out = {"["};
    size_t used = 1;
    for (uint32_t d = 0; d < shape.rank; d++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%u", d > 0 ? ", " : "", shape.sizes[d]);
    out.text[used] = ']';
    return out;
}

/* Saturates, unless a size is 0. */
static uint64_t wide_count(pumice_shape shape) {
    uint64_t count = 1;
    for (uint32_t d = 0; d < shape.rank; d++)
        count = PM_MIN(count * shape.sizes[d], UINT64_C(1) << 32);
    return count;
}

pumice_status pm_shape_check(pumice_shape shape, pumice_error *err) {
    if (shape.rank > PUMICE_MAX_RANK)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a shape has at most %d axes, not %u", PUMICE_MAX_RANK, shape.rank);
    if (wide_count(shape) > UINT32_MAX)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s has 2^32 elements or more", PM_SHAPE_TEXT(shape));
    return PUMICE_OK;
}

uint32_t pm_shape_count(pumice_shape shape) {
    return (uint32_t)wide_count(shape);
}

uint32_t pm_shape_back(pumice_shape shape, uint32_t back) {
    return back <= shape.rank ? shape.sizes[shape.rank - back] : 1;
}

pumice_shape pm_shape_less(pumice_shape shape, uint32_t axes) {
    shape.rank -= axes;
    return shape;
}

pumice_shape pm_shape_join(pumice_shape outer, pumice_shape inner, uint32_t first) {
    for (uint32_t d = first; d < inner.rank; d++, outer.rank++)
        if (outer.rank < PUMICE_MAX_RANK)
            outer.sizes[outer.rank] = inner.sizes[d];
    return outer;
}

bool pm_shape_equals(pumice_shape a, pumice_shape b) {
    return a.rank == b.rank && memcmp(a.sizes, b.sizes, a.rank * sizeof *a.sizes) == 0;
}

bool pm_shape_unite(pumice_shape a, pumice_shape b, pumice_shape *united) {
    *united = (pumice_shape){PM_MAX(a.rank, b.rank)};
    for (uint32_t back = 1; back <= united->rank; back++) {
        uint32_t left = pm_shape_back(a, back);
        uint32_t right = pm_shape_back(b, back);
        if (left != right && left != 1 && right != 1)
            return false;
        united->sizes[united->rank - back] = left == 1 ? right : left;
    }
    return true;
}

pumice_status pm_shape_find_axis(pumice_shape shape, int axis, uint32_t *index, pumice_error *err) {
    int rank = (int)shape.rank;
    if (axis < -rank || axis >= rank)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s has no axis %d", PM_SHAPE_TEXT(shape), axis);
    *index = (uint32_t)(axis < 0 ? axis + rank : axis);
    return PUMICE_OK;
}

pumice_layout pm_layout_row_major(pumice_shape shape) {
    pumice_layout layout = {{shape.rank}};
    uint32_t stride = 1;
    for (uint32_t d = shape.rank; d-- > 0; stride *= shape.sizes[d]) {
        layout.shape.sizes[d] = shape.sizes[d];
        layout.strides[d] = stride;
    }
    return layout;
}

pm_view pm_layout_as_view(const pumice_layout *layout) {
    pm_view view = {layout->shape.rank, layout->offset};
    memcpy(view.shape, layout->shape.sizes, sizeof view.shape);
    memcpy(view.strides, layout->strides, sizeof view.strides);
    return pm_view_simplified(&view);
}

bool pm_layout_is_contiguous(const pumice_layout *layout) {
    if (pm_shape_count(layout->shape) == 0)
        return true;
    pm_view view = pm_layout_as_view(layout);
    return pm_view_is_contiguous(&view);
}

pumice_status pm_layout_check(const pumice_layout *layout, uint32_t elements, pumice_error *err) {
    PM_TRY(pm_shape_check(layout->shape, err));
    if (pm_shape_count(layout->shape) == 0)
        return PUMICE_OK;
    pm_view view = pm_layout_as_view(layout);
    if (pm_view_end(&view) <= elements)
        return PUMICE_OK;
    pumice_shape strides = {layout->shape.rank};
    memcpy(strides.sizes, layout->strides, sizeof strides.sizes);
    return pm_fail(err, PUMICE_ERR_ARGUMENT,
                   "%s with strides %s and offset %u needs %" PRIu64 " elements, and there are %u",
                   PM_SHAPE_TEXT(layout->shape), PM_SHAPE_TEXT(strides), layout->offset, pm_view_end(&view), elements);
}

pumice_status pm_layout_slice(pumice_layout *layout, int axis, uint32_t start, uint32_t count, pumice_error *err) {
    uint32_t d;
    PM_TRY(pm_shape_find_axis(layout->shape, axis, &d, err));
    if ((uint64_t)start + count > layout->shape.sizes[d])
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a slice of %u from %u runs past axis %d of %s", count, start, axis,
                       PM_SHAPE_TEXT(layout->shape));
    layout->shape.sizes[d] = count;
    layout->offset += start * layout->strides[d];
    return PUMICE_OK;
}

pumice_status pm_layout_transpose(pumice_layout *layout, int axis, int other_axis, pumice_error *err) {
    uint32_t first, second;
    PM_TRY(pm_shape_find_axis(layout->shape, axis, &first, err));
    PM_TRY(pm_shape_find_axis(layout->shape, other_axis, &second, err));
    const pumice_layout before = *layout;
    layout->shape.sizes[first] = before.shape.sizes[second];
    layout->shape.sizes[second] = before.shape.sizes[first];
    layout->strides[first] = before.strides[second];
    layout->strides[second] = before.strides[first];
    return PUMICE_OK;
}

pumice_status pm_layout_broadcast(pumice_layout *layout, pumice_shape shape, pumice_error *err) {
    PM_TRY(pm_shape_check(shape, err));
    const pumice_layout before = *layout;
    if (!pm_shape_unite(before.shape, shape, &layout->shape) || !pm_shape_equals(layout->shape, shape))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s does not broadcast to %s", PM_SHAPE_TEXT(before.shape),
                       PM_SHAPE_TEXT(shape));
    for (uint32_t back = 1; back <= shape.rank; back++)
        layout->strides[shape.rank - back] =
            pm_shape_back(before.shape, back) == 1 ? 0 : before.strides[before.shape.rank - back];
    return PUMICE_OK;
}

/* Each of the simplest view's dimensions must split into whole new axes. */
pumice_status pm_layout_reshape(pumice_layout *layout, pumice_shape shape, pumice_error *err) {
    PM_TRY(pm_shape_check(shape, err));
    const pumice_layout before = *layout;
    if (pm_shape_count(shape) != pm_shape_count(before.shape))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "%s has %u elements, and %s has %u", PM_SHAPE_TEXT(before.shape),
                       pm_shape_count(before.shape), PM_SHAPE_TEXT(shape), pm_shape_count(shape));
    *layout = pm_layout_row_major(shape);
    layout->offset = before.offset;
    if (pm_shape_count(shape) == 0)
        return PUMICE_OK;
    pm_view rest = pm_layout_as_view(&before);
    for (uint32_t d = shape.rank, last = rest.rank - 1; d-- > 0;) {
        last -= last > 0 && rest.shape[last] == 1;
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty shape has returned
        if (rest.shape[last] % shape.sizes[d] != 0)
            return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "no strides turn this view of %s into %s without a copy",
                           PM_SHAPE_TEXT(before.shape), PM_SHAPE_TEXT(shape));
        layout->strides[d] = rest.strides[last];
        rest.strides[last] *= shape.sizes[d];
        rest.shape[last] /= shape.sizes[d];
    }
    return PUMICE_OK;
}
