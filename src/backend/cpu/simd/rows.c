/* The row ops whose defining loops a compiler cannot make fast, and the softmax. */
#define WIDEST_VECTORS
#include "backend/cpu/simd/lanes.h"
#include "backend/cpu/simd/table.h"

#include <float.h>
#include <math.h>

/* In two passes, so that no row's exponentials wait for its largest score. */
TEMPLATE void exponentiate(float *scores, size_t rows, size_t columns, float *highest, float *totals) {
    for (size_t row = 0; row < rows; row++) {
        f32v largest = splat(highest[row]);
        for (size_t i = 0; i < columns; i += LANES)
            largest = maximum(load_floats(scores + row * PM_PAGE_ROWS + i), largest);
        highest[row] = largest_lane(largest)[0];
    }
    for (size_t row = 0; row < rows; row++, scores += PM_PAGE_ROWS) {
        f32v largest = splat(highest[row]);
        f32v total = {0};
        for (size_t i = 0; i < columns; i += LANES) {
            f32v weights = exponential(load_floats(scores + i) - largest);
            store_floats(scores + i, weights);
            total += weights;
        }
        totals[row] = sum_lanes(total);
    }
}

void SIMD_NAME(exponentiate)(float *scores, size_t rows, size_t columns, float *highest, float *totals) {
    if (columns == PM_PAGE_ROWS)
        exponentiate(scores, rows, PM_PAGE_ROWS, highest, totals);
    else
        exponentiate(scores, rows, columns, highest, totals);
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
