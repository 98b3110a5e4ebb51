/* The arithmetic of shapes and layouts, which tensors and values share. A call that fails leaves its layout spoilt. */
#pragma once

#include "tensor/view.h"

#include <pumice/tensor.h>

typedef struct pm_shape_text {
    char text[PUMICE_MAX_RANK * 12 + 4];
} pm_shape_text;

/* Such as "[2, 3]". */
pm_shape_text pm_shape_describe(pumice_shape shape);
#define PM_SHAPE_TEXT(shape) (pm_shape_describe(shape).text)

/* Every other call takes only shapes that have passed. */
pumice_status pm_shape_check(pumice_shape shape, pumice_error *err);
uint32_t pm_shape_count(pumice_shape shape);
/* The size of the axis `back` from the end, where 1 is the last. An axis that the shape lacks has size 1. */
uint32_t pm_shape_back(pumice_shape shape, uint32_t back);
/* Without its last `axes`, which it has. */
pumice_shape pm_shape_less(pumice_shape shape, uint32_t axes);
/* The axes of `outer`, then those of `inner` from `first` on. The rank may exceed the limit, which a check reports. */
pumice_shape pm_shape_join(pumice_shape outer, pumice_shape inner, uint32_t first);
bool pm_shape_equals(pumice_shape a, pumice_shape b);
/* The shape that both broadcast to. False if there is none. */
bool pm_shape_unite(pumice_shape a, pumice_shape b, pumice_shape *united);
pumice_status pm_shape_find_axis(pumice_shape shape, int axis, uint32_t *index, pumice_error *err);

pumice_layout pm_layout_row_major(pumice_shape shape);
bool pm_layout_is_contiguous(const pumice_layout *layout);
/* Of a layout that is not empty, in as few dimensions as can be. */
pm_view pm_layout_as_view(const pumice_layout *layout);
/* Checks a caller's layout against the elements that it lies over. */
pumice_status pm_layout_check(const pumice_layout *layout, uint32_t elements, pumice_error *err);

pumice_status pm_layout_slice(pumice_layout *layout, int axis, uint32_t start, uint32_t count, pumice_error *err);
pumice_status pm_layout_transpose(pumice_layout *layout, int axis, int other_axis, pumice_error *err);
pumice_status pm_layout_broadcast(pumice_layout *layout, pumice_shape shape, pumice_error *err);
/* Fails with PUMICE_ERR_UNSUPPORTED if only a copy would do. */
pumice_status pm_layout_reshape(pumice_layout *layout, pumice_shape shape, pumice_error *err);
