/* The ops that take each value on its own, on any part of their result. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/lanes.h"
#include "backend/cpu/simd/table.h"

#include <float.h>

/* x Phi(x) is max(x, 0) - |x| Phi(-|x|). Formula 26.2.19 of Abramowitz and Stegun gives that Phi within 2e-7. */
TEMPLATE f32v gelu(f32v x) {
    static const float terms[] = {5.383e-6F, 4.88906e-5F, 3.80036e-5F, 3.2776263e-3F, 2.11410061e-2F, 4.9867347e-2F, 1};
    f32v below = maximum(splat(-FLT_MAX), (f32v)((i32v)x | INT32_MIN));
    f32v power = polynomial(-below, terms, PM_COUNT(terms));
    UNROLL
    for (int i = 0; i < 4; i++) {
        power *= power;
    }
    return multiply_add(below / power, splat(0.5F), maximum(splat(0), x));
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
    case PM_UNARY_GELU:
        return gelu(x);
    case PM_UNARY_GELU_TANH:
        return times_sigmoid(x, x * multiply_add(x * x, splat(0.0713548163F), splat(1.5957691216F)));
    case PM_UNARY_TANH:
        return hyperbolic_tangent(x);
    case PM_UNARY_STEP:
        return (f32v)((x > 0) & (i32v)splat(1));
    case PM_UNARY_ROUND_BF16:
        return choose(magnitude_of(x) <= FLT_MAX, (f32v)(((u32v)x + 0x7fff + ((u32v)x >> 16 & 1)) & 0xffff0000), x);
    }
    return x;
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

static float *row_in(const pm_cpu_operand *operand, size_t row, pm_cpu_region region) {
    return (float *)pm_cpu_row(operand, row) + region.first_column;
}

TEMPLATE void map(pm_unary kind, const pm_cpu_call *call, pm_cpu_region region) {
    for (size_t row = region.first_row; row < region.first_row + region.rows; row++) {
        const float *x = row_in(&call->inputs[0], row, region);
        float *y = row_in(&call->output, row, region);
        for (size_t c = 0; c < region.columns; c += LANES)
            store_at(y, c, region.columns, apply_unary(kind, load_at(x, c, region.columns, 0)));
    }
}

/* The commonest kinds get loops of their own. */
static void unary(const pm_cpu_call *call, pm_cpu_region region) {
    pm_unary kind = call->node->unary;
    if (kind == PM_UNARY_GELU)
        map(PM_UNARY_GELU, call, region);
    else if (kind == PM_UNARY_SILU)
        map(PM_UNARY_SILU, call, region);
    else
        map(kind, call, region);
}

TEMPLATE void combine(pm_binary kind, const pm_cpu_call *call, const pm_cpu_operand *second, pm_cpu_region region) {
    bool is_scalar = second->columns == 1;
    size_t repeated = region.first_row % second->rows;
    for (size_t row = region.first_row; row < region.first_row + region.rows; row++) {
        const float *a = row_in(&call->inputs[0], row, region);
        const float *b = is_scalar ? pm_cpu_row(second, repeated) : row_in(second, repeated, region);
        float *y = row_in(&call->output, row, region);
        size_t c = 0;
        for (; !is_scalar && c + LANES <= region.columns; c += LANES)
            store_floats(y + c, apply_binary(kind, load_floats(a + c), load_floats(b + c)));
        for (; c < region.columns; c += LANES) {
            f32v other = is_scalar ? splat(*b) : load_at(b, c, region.columns, 1);
            store_at(y, c, region.columns, apply_binary(kind, load_at(a, c, region.columns, 0), other));
        }
        repeated = repeated + 1 < second->rows ? repeated + 1 : 0;
    }
}

void SIMD_NAME(pointwise)(const pm_cpu_call *call, pm_cpu_region region) {
    const pm_node *node = call->node;
    const pm_cpu_operand factor = {(uint8_t *)&node->factor, sizeof(float), PM_TYPE_F32, 1, 1};
    if (node->op == PM_OP_UNARY)
        unary(call, region);
    else if (node->op == PM_OP_SCALE || node->binary == PM_BINARY_MULTIPLY)
        combine(PM_BINARY_MULTIPLY, call, node->op == PM_OP_SCALE ? &factor : &call->inputs[1], region);
    else if (node->binary == PM_BINARY_ADD)
        combine(PM_BINARY_ADD, call, &call->inputs[1], region);
    else
        combine(PM_BINARY_DIVIDE, call, &call->inputs[1], region);
}
