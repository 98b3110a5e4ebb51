/* The built-in functions, as one table that the checker, the constant evaluator and the emitter all read. */
#pragma once

#include "wgsl/tree.h"

/* The shapes that a signature's T may take. */
enum {
    SHAPE_SCALAR = 1 << 0,
    SHAPE_VEC2 = 1 << 1,
    SHAPE_VEC3 = 1 << 2,
    SHAPE_VEC4 = 1 << 3,
    SHAPE_SQUARE = 1 << 4,
    SHAPE_OBLONG = 1 << 5,
    SHAPE_VECTOR = SHAPE_VEC2 | SHAPE_VEC3 | SHAPE_VEC4,
    SHAPE_LANES = SHAPE_SCALAR | SHAPE_VECTOR,
    SHAPE_MATRIX = SHAPE_SQUARE | SHAPE_OBLONG
};

/* How a call is emitted. */
typedef enum wgsl_form {
    FORM_FORMULA,  /* as its formula */
    FORM_CORE,     /* as one instruction */
    FORM_EXTENDED, /* as one instruction of GLSL.std.450 */
    FORM_SELECT,
    FORM_PACKED_DOT,
    FORM_BITCAST,
    /* These have no value while compiling. */
    FORM_ATOMIC,
    FORM_SUBGROUP,
    FORM_QUAD_BROADCAST,
    FORM_QUAD_SWAP,
    FORM_BARRIER,
    FORM_FENCE,
    FORM_ARRAY_LENGTH,
    FORM_UNIFORM_LOAD,
    FORM_MATRIX_LOAD,
    FORM_MATRIX_STORE,
    FORM_MATRIX_MULTIPLY,
    FORM_MATRIX_LENGTH
} wgsl_form;

/* Evaluates a built-in on constants that have been converted to its parameters' types. */
typedef wgsl_constant *wgsl_fold(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments);

/* One overload. Those of one name follow one another.
 *
 * A signature has a letter for the result and then one for each parameter:
 *
 *     T  a type of one of `shapes` over one of `kinds`      S  its scalar
 *     B, I, U, L, H  it over bool, i32, u32, u64, f16       A  a pointer to an atomic T
 *     P  T transposed                                       M, F, X  the result of modf, frexp, an exchange
 *     b, i, u  bool, i32, u32       x  i32 or u32       q  vec4<u32>       v  nothing
 *
 * Without a signature, the checker has a rule of its own for the form.
 *
 * A formula is a WGSL expression over the parameters a, b, c and d, in which the capital letters name types. It gives
 * the value of a constant call, unless a C function does. */
typedef struct wgsl_builtin {
    const char *name, *signature;
    uint32_t kinds, shapes;
    wgsl_form form;
    uint16_t opcodes[3]; /* for floats, then signed, then unsigned integers; 0 repeats the one before */
    const char *formula;
    double (*math)(double); /* these three work lane by lane */
    double (*math2)(double, double);
    wgsl_fold *fold_lane;
    wgsl_fold *fold;
    uint16_t capability, group_operation; /* of a subgroup operation; the second only for arithmetic */
    uint16_t scope, memory;               /* of a barrier */
} wgsl_builtin;

/* The first overload of that name, or NULL; then the one after `builtin`, or NULL. */
const wgsl_builtin *pm_wgsl_find_builtin(const char *name);
const wgsl_builtin *pm_wgsl_next_overload(const wgsl_builtin *builtin);
/* The call's value by the built-in's C function, or NULL where it has none. */
wgsl_constant *pm_wgsl_fold_builtin(wgsl_compiler *compiler, const wgsl_expression *call);
/* Picks from three opcodes, as in the table, by the type's leaf. */
uint32_t pm_wgsl_opcode_for(const uint16_t opcodes[3], const wgsl_type *type);
