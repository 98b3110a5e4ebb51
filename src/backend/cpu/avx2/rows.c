/* The row ops whose defining loops a compiler cannot make fast, and the softmax. */
#include "backend/cpu/avx2/avx2.h"

#include <float.h>
#include <math.h>

TEMPLATE __m256 largest_lane(__m256 x) {
    x = _mm256_max_ps(x, _mm256_permute2f128_ps(x, x, 1));
    x = _mm256_max_ps(x, _mm256_permute_ps(x, 0x4e));
    return _mm256_max_ps(x, _mm256_permute_ps(x, 0xb1));
}

float pm_avx2_exponentiate(float scores[PM_PAGE_ROWS], float *highest) {
    __m256 largest = _mm256_set1_ps(*highest);
    UNROLL
    for (size_t i = 0; i < PM_PAGE_ROWS; i += 8) {
        largest = _mm256_max_ps(_mm256_loadu_ps(scores + i), largest);
    }
    largest = largest_lane(largest);
    *highest = _mm256_cvtss_f32(largest);
    __m256 total = _mm256_setzero_ps();
    UNROLL
    for (size_t i = 0; i < PM_PAGE_ROWS; i += 8) {
        __m256 weights = exponential(_mm256_sub_ps(_mm256_loadu_ps(scores + i), largest));
        _mm256_storeu_ps(scores + i, weights);
        total = _mm256_add_ps(total, weights);
    }
    return sum_lanes(total);
}

/* Eight values from column c of a row, with `padding` for those past its end. */
TEMPLATE __m256 load_at(const float *row, size_t c, size_t columns, float padding) {
    if (c + 8 <= columns)
        return _mm256_loadu_ps(row + c);
    __m256i inside = first_lanes(columns - c);
    return _mm256_blendv_ps(_mm256_set1_ps(padding), _mm256_maskload_ps(row + c, inside), _mm256_castsi256_ps(inside));
}

TEMPLATE void store_at(float *row, size_t c, size_t columns, __m256 values) {
    if (c + 8 <= columns)
        _mm256_storeu_ps(row + c, values);
    else
        _mm256_maskstore_ps(row + c, first_lanes(columns - c), values);
}

/* Summed as differences from the first value, so that a large mean costs no precision. */
static float mean_of(const float *x, size_t columns) {
    __m256 sums = _mm256_setzero_ps();
    for (size_t c = 0; c < columns; c += 8)
        sums = _mm256_add_ps(sums, _mm256_sub_ps(load_at(x, c, columns, x[0]), _mm256_set1_ps(x[0])));
    return x[0] + sum_lanes(sums) / (float)columns;
}

/* False where the squares leave f32's range. */
static bool norm_part(const pm_cpu_call *call, const float *x, float *y) {
    const float *gain = pm_cpu_optional_row(call, 1);
    const float *bias = pm_cpu_optional_row(call, 2);
    size_t columns = call->node->norm_size;
    float mean = call->node->op == PM_OP_LAYER_NORM ? mean_of(x, columns) : 0;
    __m256 sums = _mm256_setzero_ps();
    for (size_t c = 0; c < columns; c += 8) {
        __m256 centred = _mm256_sub_ps(load_at(x, c, columns, mean), _mm256_set1_ps(mean));
        sums = _mm256_fmadd_ps(centred, centred, sums);
    }
    float squares = sum_lanes(sums);
    if (!isnormal(squares))
        return false;
    __m256 factor = _mm256_set1_ps(1 / sqrtf(squares / (float)columns + call->node->epsilon));
    for (size_t c = 0; c < columns; c += 8) {
        __m256 values = _mm256_mul_ps(_mm256_sub_ps(load_at(x, c, columns, 0), _mm256_set1_ps(mean)), factor);
        if (gain)
            values = _mm256_mul_ps(values, load_at(gain, c, columns, 0));
        store_at(y, c, columns, bias ? _mm256_add_ps(values, load_at(bias, c, columns, 0)) : values);
    }
    return true;
}

void pm_avx2_norm(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    bool in_range = true;
    for (size_t first = 0; first < call->output.columns && in_range; first += call->node->norm_size)
        in_range = norm_part(call, x + first, y + first);
    if (!in_range)
        pm_cpu_reference_row(call, row); /* whose doubles hold any square */
}

void pm_avx2_softmax(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    size_t columns = call->output.columns;
    __m256 largest = _mm256_set1_ps(-FLT_MAX);
    for (size_t c = 0; c < columns; c += 8)
        largest = _mm256_max_ps(load_at(x, c, columns, -INFINITY), largest);
    largest = largest_lane(largest);
    __m256 sums = _mm256_setzero_ps();
    for (size_t c = 0; c < columns; c += 8) {
        __m256 weights = exponential(_mm256_sub_ps(load_at(x, c, columns, -INFINITY), largest));
        store_at(y, c, columns, weights);
        sums = _mm256_add_ps(sums, weights);
    }
    float total = sum_lanes(sums);
    __m256 factor = _mm256_set1_ps(total == 0 ? 0 : 1 / total);
    for (size_t c = 0; c < columns; c += 8)
        store_at(y, c, columns, _mm256_mul_ps(load_at(y, c, columns, 0), factor));
}

void pm_avx2_scale(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    __m256 factor = _mm256_set1_ps(call->node->factor);
    for (size_t c = 0, columns = call->output.columns; c < columns; c += 8)
        store_at(y, c, columns, _mm256_mul_ps(load_at(x, c, columns, 0), factor));
}

/* Phi(-|x|) within 1e-7, by formula 26.2.17 of Abramowitz and Stegun. */
TEMPLATE __m256 normal_tail(__m256 x) {
    static const float terms[] = {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F, 0};
    const __m256 one = _mm256_set1_ps(1);
    __m256 magnitude = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), x);
    __m256 t = _mm256_div_ps(one, _mm256_fmadd_ps(magnitude, _mm256_set1_ps(0.2316419F), one));
    __m256 series = _mm256_set1_ps(1.330274429F);
    UNROLL
    for (size_t i = 0; i < PM_COUNT(terms); i++) {
        series = _mm256_fmadd_ps(series, t, _mm256_set1_ps(terms[i]));
    }
    __m256 bell = exponential(_mm256_mul_ps(_mm256_mul_ps(x, x), _mm256_set1_ps(-0.5F)));
    return _mm256_mul_ps(_mm256_mul_ps(series, _mm256_set1_ps(0.39894228F)), bell);
}

/* With e = exp(-|x|), the sigmoid is 1 / (1 + e) above 0 and e / (1 + e) below. */
TEMPLATE __m256 times_sigmoid(__m256 factor, __m256 x) {
    __m256 e = exponential(_mm256_or_ps(x, _mm256_set1_ps(-0.0F)));
    return _mm256_div_ps(_mm256_blendv_ps(factor, _mm256_mul_ps(factor, e), x), _mm256_add_ps(_mm256_set1_ps(1), e));
}

/* Near 0, where the exponentials would cancel, by its series. */
TEMPLATE __m256 hyperbolic_tangent(__m256 x) {
    const __m256 one = _mm256_set1_ps(1);
    __m256 square = _mm256_mul_ps(x, x);
    __m256 series = _mm256_fmadd_ps(square, _mm256_set1_ps(-17.0F / 315), _mm256_set1_ps(2.0F / 15));
    series = _mm256_fmadd_ps(square, _mm256_fmadd_ps(square, series, _mm256_set1_ps(-1.0F / 3)), one);
    __m256 far = _mm256_sub_ps(times_sigmoid(_mm256_set1_ps(2), _mm256_add_ps(x, x)), one);
    return _mm256_blendv_ps(far, _mm256_mul_ps(x, series), _mm256_cmp_ps(square, _mm256_set1_ps(0.04F), _CMP_LT_OQ));
}

TEMPLATE __m256 apply_unary(pm_unary unary, __m256 x) {
    switch (unary) {
    case PM_UNARY_SILU:
        return times_sigmoid(x, x);
    case PM_UNARY_SIGMOID:
        return times_sigmoid(_mm256_set1_ps(1), x);
    case PM_UNARY_RELU:
        return _mm256_max_ps(_mm256_setzero_ps(), x); /* in this order, it keeps NaN */
    case PM_UNARY_GELU: {
        __m256 tail = normal_tail(x);
        return _mm256_mul_ps(x, _mm256_blendv_ps(_mm256_sub_ps(_mm256_set1_ps(1), tail), tail, x));
    }
    case PM_UNARY_GELU_TANH: {
        __m256 slope =
            _mm256_fmadd_ps(_mm256_mul_ps(x, x), _mm256_set1_ps(0.0713548163F), _mm256_set1_ps(1.5957691216F));
        return times_sigmoid(x, _mm256_mul_ps(x, slope));
    }
    case PM_UNARY_TANH:
        return hyperbolic_tangent(x);
    default:
        return x;
    }
}

void pm_avx2_unary(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    pm_unary unary = call->node->unary;
    if (unary == PM_UNARY_STEP || unary == PM_UNARY_ROUND_BF16) {
        pm_cpu_reference_row(call, row);
        return;
    }
    for (size_t c = 0, columns = call->output.columns; c < columns; c += 8)
        store_at(y, c, columns, apply_unary(unary, load_at(x, c, columns, 0)));
}

TEMPLATE __m256 apply_binary(pm_binary binary, __m256 a, __m256 b) {
    switch (binary) {
    case PM_BINARY_ADD:
        return _mm256_add_ps(a, b);
    case PM_BINARY_MULTIPLY:
        return _mm256_mul_ps(a, b);
    case PM_BINARY_DIVIDE:
        return _mm256_div_ps(a, b);
    }
    return a;
}

void pm_avx2_binary(const pm_cpu_call *call, uint32_t row) {
    const float *a = pm_cpu_row(&call->inputs[0], row);
    const float *b = pm_cpu_repeated_row(call, row);
    float *y = pm_cpu_row(&call->output, row);
    pm_binary binary = call->node->binary;
    bool is_scalar = call->inputs[1].columns == 1;
    for (size_t c = 0, columns = call->output.columns; c < columns; c += 8) {
        __m256 second = is_scalar ? _mm256_set1_ps(*b) : load_at(b, c, columns, 1);
        store_at(y, c, columns, apply_binary(binary, load_at(a, c, columns, 0), second));
    }
}

void pm_avx2_cache_write(const pm_cpu_call *call, uint32_t row) {
    if (call->output.type != PM_TYPE_F16 || call->output.columns % 8 != 0) {
        pm_cpu_reference_row(call, row);
        return;
    }
    const float *x = pm_cpu_row(&call->inputs[1], row);
    __m128i *slot = pm_cpu_row(&call->output, pm_cpu_index(&call->inputs[2], row));
    for (size_t i = 0; i < call->output.columns / 8; i++) {
        __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(x + 8 * i), _MM_FROUND_TO_NEAREST_INT);
        __m128i infinite = _mm_cmpeq_epi16(_mm_and_si128(halves, _mm_set1_epi16(0x7fff)), _mm_set1_epi16(0x7c00));
        _mm_storeu_si128(slot + i, _mm_or_si128(halves, infinite)); /* all ones is a NaN */
    }
}
