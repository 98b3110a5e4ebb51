/* Types and their layout. Equal types share one record, so they compare by address. */
#pragma once

#include "wgsl/lexer.h"

/* Scalars come first, in the order in which an abstract number prefers to become them. */
typedef enum wgsl_kind {
    TYPE_BOOL,
    TYPE_ABSTRACT_INT,
    TYPE_I32,
    TYPE_U32,
    TYPE_I64,
    TYPE_U64,
    TYPE_ABSTRACT_FLOAT,
    TYPE_F32,
    TYPE_F16,
    TYPE_F64,
    TYPE_I8, /* these two only as the elements of subgroup matrices */
    TYPE_U8,
    TYPE_VECTOR,
    TYPE_MATRIX,
    TYPE_ARRAY,
    TYPE_STRUCT,
    TYPE_ATOMIC,
    TYPE_POINTER,
    TYPE_SUBGROUP_MATRIX
} wgsl_kind;

/* Sets of kinds. */
#define KIND(kind) (1U << (kind))
enum {
    ABSTRACT_KINDS = KIND(TYPE_ABSTRACT_INT) | KIND(TYPE_ABSTRACT_FLOAT),
    WORD_KINDS = KIND(TYPE_I32) | KIND(TYPE_U32),
    BYTE_KINDS = KIND(TYPE_I8) | KIND(TYPE_U8),
    SIGNED_KINDS = KIND(TYPE_ABSTRACT_INT) | KIND(TYPE_I32) | KIND(TYPE_I64),
    UNSIGNED_KINDS = KIND(TYPE_U32) | KIND(TYPE_U64),
    INTEGER_KINDS = SIGNED_KINDS | UNSIGNED_KINDS,
    FLOAT_KINDS = KIND(TYPE_ABSTRACT_FLOAT) | KIND(TYPE_F32) | KIND(TYPE_F16) | KIND(TYPE_F64),
    NUMBER_KINDS = INTEGER_KINDS | FLOAT_KINDS,
    SCALAR_KINDS = NUMBER_KINDS | KIND(TYPE_BOOL)
};

typedef enum wgsl_space {
    SPACE_FUNCTION,
    SPACE_PRIVATE,
    SPACE_WORKGROUP,
    SPACE_UNIFORM, /* from here on, the host lays the memory out */
    SPACE_STORAGE,
    SPACE_IMMEDIATE
} wgsl_space;

/* In SPIR-V's order. */
typedef enum wgsl_matrix_use { USE_LEFT, USE_RIGHT, USE_RESULT } wgsl_matrix_use;

/* The structs that built-in functions return. */
typedef enum wgsl_result { RESULT_NONE, RESULT_MODF, RESULT_FREXP, RESULT_EXCHANGE } wgsl_result;

/* What a type is or holds at any depth, beyond KIND bits. */
enum { HOLDS_RUNTIME_ARRAY = 1 << 24, HOLDS_OVERRIDE_ARRAY = 1 << 25 };

typedef struct wgsl_type wgsl_type;

typedef struct wgsl_member {
    wgsl_name *name;
    const wgsl_type *type;
    uint32_t offset;
    const struct wgsl_input *input; /* its @builtin */
} wgsl_member;

struct wgsl_type {
    wgsl_kind kind;
    const wgsl_type *element; /* a matrix's column, a pointer's target, a result struct's first member */
    uint32_t count;           /* of lanes, columns, elements or members; 0 for a run-time array */
    uint32_t rows;            /* of a subgroup matrix */
    wgsl_matrix_use use;
    wgsl_space space; /* of a pointer */
    bool writable;
    wgsl_result result;
    bool overridden;                       /* an array whose count comes from an override */
    struct wgsl_expression *unknown_count; /* that count, if the override has no value */
    const char *name;                      /* of a scalar or struct */
    wgsl_member *members;

    uint32_t size, alignment; /* a run-time array counts as one element */
    uint32_t holds;           /* KIND and HOLDS bits */
    uint32_t depth;
    struct wgsl_type_links *links;
};

/* The part of a type that changes after it is made. */
typedef struct wgsl_type_links {
    PM_LIST(const wgsl_type *) derived; /* types whose element this is */
    uint32_t ids[2];                    /* in SPIR-V, without and with the host's layout */
    struct wgsl_constant *zero;
    bool fits_uniform; /* has passed the layout rules of uniform buffers */
} wgsl_type_links;

static inline bool wgsl_is(const wgsl_type *type, uint32_t kinds) {
    return KIND(type->kind) & kinds;
}

static inline uint32_t wgsl_stride(const wgsl_type *element) {
    return PM_ROUND_UP(element->size, element->alignment);
}

void pm_wgsl_make_scalars(wgsl_compiler *compiler);
const wgsl_type *pm_wgsl_scalar(const wgsl_compiler *compiler, wgsl_kind kind);
/* The one record of the type that `shape` describes, up to its `name` field. */
const wgsl_type *pm_wgsl_derive(wgsl_compiler *compiler, wgsl_position at, wgsl_type shape);
const wgsl_type *pm_wgsl_vector(wgsl_compiler *compiler, const wgsl_type *scalar, uint32_t lanes);
const wgsl_type *pm_wgsl_matrix(wgsl_compiler *compiler, const wgsl_type *scalar, uint32_t columns, uint32_t rows);
const wgsl_type *pm_wgsl_result(wgsl_compiler *compiler, wgsl_result result, const wgsl_type *first);

/* A struct with room for `capacity` members. A member's size or alignment of 0 means its type's. */
wgsl_type *pm_wgsl_begin_struct(wgsl_compiler *compiler, const char *name, size_t capacity);
void pm_wgsl_add_member(wgsl_compiler *compiler, wgsl_position at, wgsl_type *type, wgsl_member member, uint32_t size,
                        uint32_t alignment);
void pm_wgsl_end_struct(wgsl_type *type);

/* The type of a composite's part. */
const wgsl_type *pm_wgsl_part_type(const wgsl_type *type, uint32_t index);
/* The scalar at the bottom of vectors, matrices, arrays and result structs; any other type itself. */
const wgsl_type *pm_wgsl_leaf(const wgsl_type *type);
/* The same shape over another leaf. */
const wgsl_type *pm_wgsl_with_leaf(wgsl_compiler *compiler, const wgsl_type *type, const wgsl_type *leaf);
const wgsl_type *pm_wgsl_with_kind(wgsl_compiler *compiler, const wgsl_type *type, wgsl_kind leaf);
/* What a subgroup matrix's elements are read and written as: 8-bit ones widen to 32. */
const wgsl_type *pm_wgsl_widened(const wgsl_compiler *compiler, const wgsl_type *element);

/* Whether `from` becomes `to` by itself. */
bool pm_wgsl_converts(wgsl_compiler *compiler, const wgsl_type *from, const wgsl_type *to);
/* The one of the two that the other converts to, or NULL. */
const wgsl_type *pm_wgsl_common(wgsl_compiler *compiler, const wgsl_type *a, const wgsl_type *b);
/* The best scalar among `kinds` that `scalar` converts to, or NULL. */
const wgsl_type *pm_wgsl_choose(wgsl_compiler *compiler, const wgsl_type *scalar, uint32_t kinds);
const wgsl_type *pm_wgsl_concrete(wgsl_compiler *compiler, const wgsl_type *type);

/* Whether values of the type can be made, copied and passed. */
bool pm_wgsl_constructible(const wgsl_type *type);
uint64_t pm_wgsl_largest_integer(const wgsl_type *scalar);
const char *pm_wgsl_type_name(wgsl_compiler *compiler, const wgsl_type *type);
const char *pm_wgsl_space_name(wgsl_space space);
