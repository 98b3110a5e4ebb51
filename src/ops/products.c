/* The building calls that multiply matrices: products and attention. */
#include "ops/builder.h"

#include <math.h>

/* Gives the array these batch axes, before its last `axes`. */
static bool spread(const pm_build *build, pm_array *array, pumice_shape batch, uint32_t axes) {
    pumice_shape shape = pm_shape_join(batch, array->layout.shape, array->layout.shape.rank - axes);
    return pm_build_check(build, pm_layout_broadcast(&array->layout, shape, PM_BUILD_ERROR(build)));
}

static bool unite_batches(pumice_shape a, pumice_shape b, uint32_t axes, pumice_shape *batch) {
    return pm_shape_unite(pm_shape_less(a, axes), pm_shape_less(b, axes), batch);
}

/* The batches that w [..., N, K] needs. The innermost ones that share a matrix become rows of one product. */
static pumice_shape distinct_batches(pumice_layout *w, pumice_shape batch) {
    for (uint32_t d = 0; d + 2 < w->shape.rank; d++)
        if (w->strides[d] == 0)
            w->shape.sizes[d] = 1;
    for (uint32_t back = 1; back <= batch.rank && pm_shape_back(w->shape, back + 2) == 1; back++)
        batch.sizes[batch.rank - back] = 1;
    return batch;
}

/* Every row of x against every row of w, in each batch. */
static pumice_value multiply_rows(const pm_build *build, pm_array x, pm_array w, pumice_shape result,
                                  uint32_t batches) {
    if (!pm_build_check_weights(build, &w))
        return build->failed;
    const pm_input inputs[] = {pm_rows_of(x, 1), pm_rows_of(w, 1)};
    return pm_build_stage(build, (pm_node){PM_OP_MATMUL, .batches = batches}, inputs, 2, result);
}

/* The transpose of `w` is the right operand. `given` is its shape as the caller wrote it. */
static pumice_value product(const pm_build *build, pm_array x, pm_array w, pumice_shape given) {
    pumice_shape left = x.layout.shape;
    pumice_shape right = w.layout.shape;
    pumice_shape batch;
    if (left.rank == 0 || right.rank == 0 || pm_shape_back(left, 1) != pm_shape_back(right, 1) ||
        (left.rank > 1 && right.rank > 1 && !unite_batches(left, right, 2, &batch)))
        return PM_BUILD_REFUSE(build, "%s and %s do not multiply", PM_SHAPE_TEXT(left), PM_SHAPE_TEXT(given));
    /* A vector is the one row that meets all rows of the other side. */
    if (right.rank == 1)
        return multiply_rows(build, w, x, pm_shape_less(left, 1), 1);
    if (build->graph->stages.items[x.stage].node.op == PM_OP_TENSOR)
        return PM_BUILD_REFUSE(build, "weights on the left take a vector, not %s", PM_SHAPE_TEXT(given));
    if (left.rank == 1)
        return multiply_rows(build, x, w, pm_shape_less(right, 1), 1);
    pumice_shape result = pm_shape_join(batch, PUMICE_SHAPE(pm_shape_back(left, 2), pm_shape_back(right, 2)), 0);
    pumice_shape distinct = distinct_batches(&w.layout, batch);
    if (!spread(build, &x, batch, 2) || !spread(build, &w, distinct, 2))
        return build->failed;
    return multiply_rows(build, x, w, result, pm_shape_count(distinct));
}

pumice_value pumice_linear(pumice_value x, pumice_value w) {
    pm_build build;
    pm_array left, right;
    if (!PM_BUILD_START(&build, "linear", {x, PM_TAKES_F32, &left}, {w, PM_TAKES_F32 | PM_TAKES_WEIGHTS, &right}))
        return build.failed;
    return product(&build, left, right, right.layout.shape);
}

pumice_value pumice_matmul(pumice_value a, pumice_value b) {
    pm_build build;
    pm_array left, right;
    const unsigned either = PM_TAKES_F32 | PM_TAKES_WEIGHTS;
    if (!PM_BUILD_START(&build, "matmul", {a, either, &left}, {b, either, &right}))
        return build.failed;
    pumice_shape given = right.layout.shape;
    if (given.rank > 1)
        (void)pm_layout_transpose(&right.layout, -2, -1, NULL);
    return product(&build, left, right, given);
}

static pumice_value pad_heads(const pm_build *build, pumice_value x, uint32_t padding) {
    pumice_shape shape = pm_shape_join(pm_shape_less(pumice_shape_of(x), 1), PUMICE_SHAPE(padding), 0);
    return pumice_concatenate(x, pm_build_zeros(build, shape), -1);
}

static pumice_value attend_in_batches(const pm_build *build, pm_array *arrays, pumice_shape batch,
                                      const pumice_attention_desc *options) {
    pm_input inputs[3];
    for (size_t i = 0; i < PM_COUNT(inputs); i++) {
        if (!spread(build, &arrays[i], batch, 3))
            return build->failed;
        inputs[i] = pm_rows_of(arrays[i], 2);
    }
    pumice_shape shape = arrays[0].layout.shape;
    pm_attention attention = {pm_shape_back(shape, 1), options->scale, pm_shape_count(batch), options->causal};
    return pm_build_stage(build, (pm_node){PM_OP_DENSE_ATTENTION, .attention = attention}, inputs, 3, shape);
}

pumice_value pumice_attend(pumice_value queries, pumice_value keys, pumice_value values,
                           const pumice_attention_desc *desc) {
    pm_build build;
    pm_array arrays[3];
    pumice_attention_desc options;
    if (!PM_BUILD_START(&build, "attend", {queries, PM_TAKES_F32, &arrays[0]}, {keys, PM_TAKES_F32, &arrays[1]},
                        {values, PM_TAKES_F32, &arrays[2]}) ||
        !pm_build_check(&build, PM_DESC_READ(pumice_attention_desc, &options, desc, PM_BUILD_ERROR(&build))))
        return build.failed;
    pumice_shape asking = arrays[0].layout.shape;
    pumice_shape held = arrays[1].layout.shape;
    pumice_shape batch;
    uint32_t head_size = pm_shape_back(asking, 1);
    uint32_t heads = pm_shape_back(asking, 2);
    uint32_t key_heads = pm_shape_back(held, 2);
    if (asking.rank < 3 || held.rank < 3 || !pm_shape_equals(held, arrays[2].layout.shape) ||
        head_size != pm_shape_back(held, 1) || (key_heads ? heads % key_heads : heads) != 0 ||
        !unite_batches(asking, held, 3, &batch))
        return PM_BUILD_REFUSE(&build,
                               "queries %s, keys %s and values %s do not fit as [..., tokens, heads, head_size]",
                               PM_SHAPE_TEXT(asking), PM_SHAPE_TEXT(held), PM_SHAPE_TEXT(arrays[2].layout.shape));
    if (options.causal && pm_shape_back(asking, 3) > pm_shape_back(held, 3))
        return PM_BUILD_REFUSE(&build, "%u causal queries need as many keys, not %u", pm_shape_back(asking, 3),
                               pm_shape_back(held, 3));
    if (options.scale == 0 && head_size > 0)
        options.scale = 1 / sqrtf((float)head_size);
    /* A GPU reads heads by fours. Zeros at their end change no score. */
    uint32_t padding = (0 - head_size) % 4;
    if (padding == 0 || pm_is_cpu(build.graph->device))
        return attend_in_batches(&build, arrays, batch, &options);
    options.struct_size = sizeof options;
    pumice_value padded[] = {queries, keys, values};
    for (size_t i = 0; i < PM_COUNT(padded) && PM_BUILD_ERROR(&build)->status == PUMICE_OK; i++)
        padded[i] = pad_heads(&build, padded[i], padding);
    return pumice_slice(pumice_attend(padded[0], padded[1], padded[2], &options), -1, 0, head_size);
}
