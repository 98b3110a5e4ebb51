/* The row ops whose defining loops a compiler cannot make fast, and the softmax. */
#include "backend/cpu/avx2/avx2.h"

#include <math.h>

/* exp(x) for x up to 0, within a few units in the last place. Gives 0 in place of subnormals, and keeps NaN. */
TEMPLATE __m256 exp_of_negative(__m256 x) {
    /* x = n ln 2 + r, with ln 2 in two parts; exp(r) is its Taylor series. */
    __m256i n = _mm256_cvtps_epi32(_mm256_mul_ps(x, _mm256_set1_ps(1.44269504F)));
    __m256 r = _mm256_fnmadd_ps(_mm256_cvtepi32_ps(n), _mm256_set1_ps(0.693359375F), x);
    r = _mm256_fnmadd_ps(_mm256_cvtepi32_ps(n), _mm256_set1_ps(-2.12194440e-4F), r);
    static const float terms[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
    __m256 series = _mm256_set1_ps(1.0F / 720);
    UNROLL
    for (size_t i = 0; i < PM_COUNT(terms); i++) {
        series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[i]));
    }
    __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(n, _mm256_set1_epi32(127)), 23));
    return _mm256_andnot_ps(_mm256_cmp_ps(x, _mm256_set1_ps(-87), _CMP_LT_OQ), _mm256_mul_ps(series, power));
}

float pm_avx2_exponentiate(float scores[PM_PAGE_ROWS], float *highest) {
    __m256 largest = _mm256_set1_ps(*highest);
    UNROLL
    for (size_t i = 0; i < PM_PAGE_ROWS; i += 8) {
        largest = _mm256_max_ps(_mm256_loadu_ps(scores + i), largest);
    }
    largest = _mm256_max_ps(largest, _mm256_permute2f128_ps(largest, largest, 1));
    largest = _mm256_max_ps(largest, _mm256_permute_ps(largest, 0x4e));
    largest = _mm256_max_ps(largest, _mm256_permute_ps(largest, 0xb1));
    *highest = _mm256_cvtss_f32(largest);
    __m256 total = _mm256_setzero_ps();
    UNROLL
    for (size_t i = 0; i < PM_PAGE_ROWS; i += 8) {
        __m256 weights = exp_of_negative(_mm256_sub_ps(_mm256_loadu_ps(scores + i), largest));
        _mm256_storeu_ps(scores + i, weights);
        total = _mm256_add_ps(total, weights);
    }
    return sum_lanes(total);
}

void pm_avx2_rms_norm(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    const float *gain = pm_cpu_row(&call->inputs[1], 0);
    float *y = pm_cpu_row(&call->output, row);
    size_t columns = call->output.columns;
    __m256 sums = _mm256_setzero_ps();
    for (size_t c = 0; c < columns; c += 8) {
        __m256 values = c + 8 <= columns ? _mm256_loadu_ps(x + c) : _mm256_maskload_ps(x + c, first_lanes(columns - c));
        sums = _mm256_fmadd_ps(values, values, sums);
    }
    float squares = sum_lanes(sums);
    if (!isnormal(squares)) {
        pm_cpu_reference_row(call, row); /* whose doubles hold any square */
        return;
    }
    float factor = 1 / sqrtf(squares / (float)columns + call->node->epsilon);
    for (size_t c = 0; c < columns; c++)
        y[c] = x[c] * factor * gain[c];
}

TEMPLATE __m256 apply_unary(pm_unary unary, __m256 x) {
    switch (unary) {
    case PM_UNARY_SILU: {
        /* With e = exp(-|x|), the sigmoid is 1 / (1 + e) above 0 and e / (1 + e) below. */
        __m256 e = exp_of_negative(_mm256_or_ps(x, _mm256_set1_ps(-0.0F)));
        return _mm256_div_ps(_mm256_blendv_ps(x, _mm256_mul_ps(x, e), x), _mm256_add_ps(_mm256_set1_ps(1), e));
    }
    }
    return x;
}

void pm_avx2_unary(const pm_cpu_call *call, uint32_t row) {
    const float *x = pm_cpu_row(&call->inputs[0], row);
    float *y = pm_cpu_row(&call->output, row);
    pm_unary unary = call->node->unary;
    size_t columns = call->output.columns;
    size_t done = 0;
    for (; done + 8 <= columns; done += 8)
        _mm256_storeu_ps(y + done, apply_unary(unary, _mm256_loadu_ps(x + done)));
    if (done < columns) {
        __m256i rest = first_lanes(columns - done);
        _mm256_maskstore_ps(y + done, rest, apply_unary(unary, _mm256_maskload_ps(x + done, rest)));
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
