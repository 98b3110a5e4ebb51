/* The layouts that the products of quantised weights with narrowed activations share. */
#pragma once

#include "backend/cpu/simd/vectors.h"

#include <stddef.h>

enum {
    GROUP = 32, /* activations that share a scale */
    SPAN_GROUPS = PM_SPAN / GROUP,
    STEPS = GROUP / 4,
    BOTH_HALVES = 2
};

/* How a type's products are summed. A weight is scale * (code - centre) - offset, where a group or each half of one has
 * a scale. Centred sums start from minus the centre times the activations.
 *
 * Without HAS_DOTS, 16 bits hold the sum of 16 products of 4-bit codes. They hold 16 of 5-bit codes, or 8 of 6-bit
 * ones, only when those are centred, and may wrap on the way. */
typedef enum summing {
    OFFSET_GROUPS,
    OFFSET_HALVES,
    CENTRED_OFFSET_GROUPS,
    CENTRED_GROUPS,
    CENTRED_HALVES,
    WORDS /* for codes of 8 bits without HAS_DOTS, whose byte products would saturate */
} summing;

TEMPLATE bool in_halves(summing way) {
    return way == OFFSET_HALVES || way == CENTRED_HALVES;
}

TEMPLATE bool has_offsets(summing way) {
    return way < CENTRED_GROUPS;
}

TEMPLATE bool has_starts(summing way) {
    return HAS_DOTS || (way >= CENTRED_OFFSET_GROUPS && way != WORDS);
}

/* With HAS_DOTS, sums also start from the bits of this float, whose last place is 1, and so need no conversion. */
#define SUM_BIAS 0x1.8p23F

/* Scales of at most 22 bits make the bias cancel exactly. */
TEMPLATE f32v scale_started(summing way, i32v sums, f32v scales) {
    return HAS_DOTS ? multiply_add((f32v)sums, scales, scales * -SUM_BIAS) : widen_sums(sums, way == WORDS) * scales;
}

/* Words take two planes: the even columns, then the odd ones. */
TEMPLATE size_t planes_of(summing way) {
    return way == WORDS ? 2 : 1;
}

typedef struct narrowed_span {
    float scales[SPAN_GROUPS];
    /* By half, or BOTH_HALVES. */
    float sums[3][SPAN_GROUPS];             /* of the narrowed values */
    int32_t starts[3][SPAN_GROUPS];         /* of the integer sums */
    uint8_t codes[2][4][2][2][PIECE_BYTES]; /* by plane, group % 4, half and group / 4 */
} narrowed_span;

/* A span ends with its last plane. */
#define SPAN_BYTES(planes) (offsetof(narrowed_span, codes) + (size_t)(planes)*PM_SPAN)

TEMPLATE const narrowed_span *span_at(summing way, const void *spans, size_t index) {
    return (const narrowed_span *)((const uint8_t *)spans + index * SPAN_BYTES(planes_of(way)));
}

typedef struct integer_panel {
    float scales[2][SPAN_GROUPS][PM_PANEL_ROWS], offsets[2][SPAN_GROUPS][PM_PANEL_ROWS]; /* by half */
    uint8_t codes[2][SPAN_GROUPS][STEPS][PM_PANEL_ROWS][4];                              /* by plane */
} integer_panel;
_Static_assert(sizeof(integer_panel) <= PM_PANEL_BYTES, "a panel fits its scratch");

/* The members of pm_cpu_integer_kernels that do not depend on the type. */
void SIMD_NAME(narrow_to_bytes)(const float *x, size_t count, int centre, void *narrowed);
void SIMD_NAME(narrow_to_words)(const float *x, size_t count, int centre, void *span);
void SIMD_NAME(multiply_integers)(summing way, const pm_cpu_tile *tile);
