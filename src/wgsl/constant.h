/* Values that are known while compiling, and the operators on them. A result that does not fit its type is an error
 * at the position that the caller gives. */
#pragma once

#include "wgsl/types.h"

/* Integers are extended to 64 bits by their sign, booleans are 0 or 1, and floats are rounded to their type. */
typedef union wgsl_scalar {
    int64_t i;
    uint64_t u;
    double f;
} wgsl_scalar;

typedef struct wgsl_constant {
    const wgsl_type *type;
    wgsl_scalar scalar;
    struct wgsl_constant **parts; /* of a composite; NULL if all are zero */
    uint32_t id, table;           /* in SPIR-V: the constant, and a variable that holds it for indexing */
} wgsl_constant;

/* Rounds a float, and wraps an integer, to `type`. */
wgsl_constant *pm_wgsl_scalar_constant(wgsl_compiler *compiler, wgsl_position at, const wgsl_type *type,
                                       wgsl_scalar scalar);
wgsl_constant *pm_wgsl_zero(wgsl_compiler *compiler, const wgsl_type *type);
/* The caller fills in the parts. */
wgsl_constant *pm_wgsl_composite(wgsl_compiler *compiler, const wgsl_type *type);
/* A scalar is each of its own parts, so that it mixes with vectors. */
wgsl_constant *pm_wgsl_part(wgsl_compiler *compiler, wgsl_constant *value, uint32_t index);
/* The number of scalars in a scalar or a vector. */
uint32_t pm_wgsl_lanes(const wgsl_type *type);
double pm_wgsl_number(const wgsl_constant *scalar);
/* The bits of a scalar in memory. */
uint64_t pm_wgsl_bits(const wgsl_constant *scalar);

/* `type` has the value's shape. */
wgsl_constant *pm_wgsl_convert(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *value, const wgsl_type *type);
/* NULL if the bits are those of an infinity or a NaN. */
wgsl_constant *pm_wgsl_bitcast(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *value, const wgsl_type *type);
/* The largest float of type `from` that an integer of type `to` can hold, and the smallest. */
double pm_wgsl_conversion_ceiling(const wgsl_type *from, const wgsl_type *to);
double pm_wgsl_conversion_floor(const wgsl_type *from, const wgsl_type *to);

wgsl_constant *pm_wgsl_unary(wgsl_compiler *compiler, wgsl_position at, wgsl_token_kind operation,
                             wgsl_constant *operand);
/* `type` is the result's. A product of two vectors with a scalar result is their dot product. */
wgsl_constant *pm_wgsl_binary(wgsl_compiler *compiler, wgsl_position at, wgsl_token_kind operation,
                              const wgsl_type *type, wgsl_constant *left, wgsl_constant *right);
/* Fails if no left operand of type `leaf` could go with `right`: a division by zero, or too long a shift. */
void pm_wgsl_check_right_operand(wgsl_compiler *compiler, wgsl_position at, wgsl_token_kind operation,
                                 const wgsl_type *leaf, wgsl_constant *right);
wgsl_constant *pm_wgsl_transpose(wgsl_compiler *compiler, wgsl_constant *matrix);
