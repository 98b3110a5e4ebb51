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

/* How a type's products are summed. A weight is scale * (code - centre) - offset.
 *
 * Without HAS_DOTS, 16 bits hold the sum of 16 products of 4-bit codes. They hold 16 of 5-bit codes, or 8 of 6-bit
 * ones, only when those are centred on zero. Such sums start from the correction, and may wrap on the way. */
typedef enum summing {
    WHOLE_GROUPS,
    CENTRED_GROUPS,
    HALF_GROUPS,    /* each half has a scale of its own */
    CENTRED_HALVES, /* with no offsets */
    WORDS           /* with no offsets; for codes of 8 bits without HAS_DOTS, whose byte products would saturate */
} summing;

TEMPLATE bool in_halves(summing way) {
    return way == HALF_GROUPS || way == CENTRED_HALVES;
}

TEMPLATE bool has_offsets(summing way) {
    return way < CENTRED_HALVES;
}

TEMPLATE int16_t centre_of(summing way) {
    return (int16_t)(way == CENTRED_GROUPS ? 16 : way == CENTRED_HALVES ? 32 : 0);
}

/* Words take two planes: the even columns, then the odd ones. */
TEMPLATE size_t planes_of(summing way) {
    return way == WORDS ? 2 : 1;
}

typedef struct narrowed_span {
    float scales[SPAN_GROUPS];
    /* By half, or BOTH_HALVES. */
    float sums[3][SPAN_GROUPS];             /* of the narrowed values */
    int32_t starts[3][SPAN_GROUPS];         /* integer sums: minus the centre times the codes */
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
void SIMD_NAME(narrow_to_bytes)(const float *x, size_t count, void *narrowed);
void SIMD_NAME(narrow_to_words)(const float *x, size_t count, void *span);
void SIMD_NAME(multiply_integers)(summing way, const integer_panel *panel, size_t depth, const void *spans,
                                  size_t tokens, float *sums);
