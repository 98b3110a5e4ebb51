/* The row ops whose defining loops a compiler cannot make fast, and the softmax. */
#include "backend/cpu/simd/lanes.h"
#include "backend/cpu/simd/table.h"

#include <float.h>
#include <math.h>

float SIMD_NAME(exponentiate)(float scores[PM_PAGE_ROWS], float *highest) {
    f32v largest = splat(*highest);
    UNROLL
    for (size_t i = 0; i < PM_PAGE_ROWS; i += LANES) {
        largest = maximum(load_floats(scores + i), largest);
    }
    largest = largest_lane(largest);
    *highest = largest[0];
    f32v total = {0};
    UNROLL
    for (size_t i = 0; i < PM_PAGE_ROWS; i += LANES) {
        f32v weights = exponential(load_floats(scores + i) - largest);
        store_floats(scores + i, weights);
        total += weights;
    }
    return sum_lanes(total);
}

/* The values from column c of a row on, with `padding` for those past its end. */
TEMPLATE f32v load_at(const float *row, size_t c, size_t columns, float padding) {
    return c + LANES <= columns ? load_floats(row + c) : load_first(row + c, columns - c, padding);
}

TEMPLATE void store_at(float *row, size_t c, size_t columns, f32v values) {
    if (c + LANES <= columns)
        store_floats(row + c, values);
    else
        store_first(row + c, columns - c, values);
}

/* Summed as differences from the first value, so that a large mean costs no precision. */
static float mean_of(const float *x, size_t columns) {
    f32v sums = {0};
    for (size_t c = 0; c < columns; c += LANES)
        sums += load_at(x, c, columns, x[0]) - x[0];
    return x[0] + sum_lanes(sums) / (float)columns;
}

/* False where the squares leave f32's range. */
static bool norm_part(const pm_cpu_call *call, const float *x, float *y) {
    const float *gain = pm_cpu_optional_row(call, 1);
    const float *bias = pm_cpu_optional_row(call, 2);
    size_t columns = call->node->norm_size;
    float mean = call->node->op == PM_OP_LAYER_NORM ? mean_of(x, columns) : 0;
    f32v sums = {0};
    for (size_t c = 0; c < columns; c += LANES) {
        f32v centred = load_at(x, c, columns, mean) - mean;
        sums = multiply_add(centred, centred, sums);
    }
    float squares = sum_lanes(sums);
    if (!isnormal(squares))
        return false;
    float factor = 1 / sqrtf(squares / (float)columns + call->node->epsilon);
    for (size_t c = 0; c < columns; c += LANES) {
        f32v values = (load_at(x, c, columns, 0) - mean) * factor;
        if (gain)
            values *= load_at(gain, c, columns, 0);
        store_at(y, c, columns, bias ? values + load_at(bias, c, columns, 0) : values);
    }
    return true;
}

void SIMD_NAME(norm)(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    bool in_range = true;
    for (size_t first = 0; first < call->output.columns && in_range; first += call->node->norm_size)
        in_range = norm_part(call, x + first, y + first);
    if (!in_range)
        pm_cpu_reference_row(call, row); /* whose doubles hold any square */
}

void SIMD_NAME(softmax)(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    size_t columns = call->output.columns;
    f32v largest = splat(-FLT_MAX);
    for (size_t c = 0; c < columns; c += LANES)
        largest = maximum(load_at(x, c, columns, -INFINITY), largest);
    largest = largest_lane(largest);
    f32v sums = {0};
    for (size_t c = 0; c < columns; c += LANES) {
        f32v weights = exponential(load_at(x, c, columns, -INFINITY) - largest);
        store_at(y, c, columns, weights);
        sums += weights;
    }
    float total = sum_lanes(sums);
    float factor = total == 0 ? 0 : 1 / total;
    for (size_t c = 0; c < columns; c += LANES)
        store_at(y, c, columns, load_at(y, c, columns, 0) * factor);
}

void SIMD_NAME(scale)(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    float factor = call->node->factor;
    for (size_t c = 0, columns = call->output.columns; c < columns; c += LANES)
        store_at(y, c, columns, load_at(x, c, columns, 0) * factor);
}

/* Phi(-|x|) within 1e-7, by formula 26.2.17 of Abramowitz and Stegun. */
TEMPLATE f32v normal_tail(f32v x) {
    static const float terms[] = {1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F, 0};
    f32v t = 1 / multiply_add(magnitude_of(x), splat(0.2316419F), splat(1));
    return polynomial(t, terms, PM_COUNT(terms)) * 0.39894228F * exponential(x * x * -0.5F);
}

/* With e = exp(-|x|), the sigmoid is 1 / (1 + e) above 0 and e / (1 + e) below. */
TEMPLATE f32v times_sigmoid(f32v factor, f32v x) {
    f32v e = exponential((f32v)((i32v)x | INT32_MIN));
    return choose((i32v)x, factor * e, factor) / (1 + e);
}

/* Near 0, where the exponentials would cancel, by its series. */
TEMPLATE f32v hyperbolic_tangent(f32v x) {
    static const float terms[] = {-17.0F / 315, 2.0F / 15, -1.0F / 3, 1};
    return choose(x * x < 0.04F, x * polynomial(x * x, terms, PM_COUNT(terms)), times_sigmoid(splat(2), x + x) - 1);
}

TEMPLATE f32v apply_unary(pm_unary unary, f32v x) {
    switch (unary) {
    case PM_UNARY_SILU:
        return times_sigmoid(x, x);
    case PM_UNARY_SIGMOID:
        return times_sigmoid(splat(1), x);
    case PM_UNARY_RELU:
        return maximum(splat(0), x); /* in this order, it keeps NaN */
    case PM_UNARY_GELU: {
        f32v tail = normal_tail(x);
        return x * choose((i32v)x, tail, 1 - tail);
    }
    case PM_UNARY_GELU_TANH:
        return times_sigmoid(x, x * multiply_add(x * x, splat(0.0713548163F), splat(1.5957691216F)));
    case PM_UNARY_TANH:
        return hyperbolic_tangent(x);
    default:
        return x;
    }
}

void SIMD_NAME(unary)(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    pm_unary unary = call->node->unary;
    if (unary == PM_UNARY_STEP || unary == PM_UNARY_ROUND_BF16) {
        pm_cpu_reference_row(call, row);
        return;
    }
    for (size_t c = 0, columns = call->output.columns; c < columns; c += LANES)
        store_at(y, c, columns, apply_unary(unary, load_at(x, c, columns, 0)));
}

TEMPLATE f32v apply_binary(pm_binary binary, f32v a, f32v b) {
    switch (binary) {
    case PM_BINARY_ADD:
        return a + b;
    case PM_BINARY_MULTIPLY:
        return a * b;
    case PM_BINARY_DIVIDE:
        return a / b;
    }
    return a;
}

void SIMD_NAME(binary)(const pm_cpu_call *call, uint32_t row) {
    const float *a = pm_cpu_row(&call->inputs[0], row);
    const float *b = pm_cpu_repeated_row(call, row);
    float *y = pm_cpu_row(&call->output, row);
    pm_binary binary = call->node->binary;
    bool is_scalar = call->inputs[1].columns == 1;
    for (size_t c = 0, columns = call->output.columns; c < columns; c += LANES) {
        f32v second = is_scalar ? splat(*b) : load_at(b, c, columns, 1);
        store_at(y, c, columns, apply_binary(binary, load_at(a, c, columns, 0), second));
    }
}

void SIMD_NAME(cache_write)(const pm_cpu_call *call, uint32_t row) {
    const float rounds_to_infinity = 65520;
    if (call->output.type != PM_TYPE_F16 || call->output.columns % LANES != 0) {
        pm_cpu_reference_row(call, row);
        return;
    }
    const float *x = pm_cpu_row(&call->inputs[1], row);
    uint16_t *slot = pm_cpu_row(&call->output, pm_cpu_index(&call->inputs[2], row));
    for (size_t c = 0; c < call->output.columns; c += LANES) {
        f32v values = load_floats(x + c);
        store_f16(slot + c,
                  (f32v)((i32v)values | (magnitude_of(values) >= rounds_to_infinity))); /* all ones is a NaN */
    }
}
