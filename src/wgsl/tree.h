/* The syntax tree. The parser builds it, the checker adds types and values in place, and the emitter walks it. */
#pragma once

#include "wgsl/constant.h"

typedef struct wgsl_expression wgsl_expression;
typedef struct wgsl_statement wgsl_statement;
typedef struct wgsl_symbol wgsl_symbol;
typedef PM_LIST(wgsl_expression *) wgsl_expressions;
typedef PM_LIST(wgsl_symbol *) wgsl_symbols;

typedef struct wgsl_attribute {
    const char *name;
    wgsl_position position;
    wgsl_expressions arguments;
    struct wgsl_attribute *next;
} wgsl_attribute;

/* When the language has an expression's value. Overrides are known while compiling, but may not stand everywhere. */
typedef enum wgsl_stage { STAGE_CONST, STAGE_OVERRIDE, STAGE_RUNTIME } wgsl_stage;

typedef enum wgsl_expression_kind {
    EXPRESSION_LITERAL,
    EXPRESSION_NAME,   /* name<arguments>; types are written this way too */
    EXPRESSION_UNARY,  /* operation left */
    EXPRESSION_BINARY, /* left operation right */
    EXPRESSION_INDEX,  /* left[right] */
    EXPRESSION_MEMBER, /* left.name */
    EXPRESSION_CALL,   /* left(arguments) */
    /* What the checker finds members and calls to be. */
    EXPRESSION_SWIZZLE,
    EXPRESSION_CONSTRUCT,
    EXPRESSION_CONVERT,
    EXPRESSION_BUILTIN
} wgsl_expression_kind;

struct wgsl_expression {
    wgsl_expression_kind kind;
    wgsl_position position;
    wgsl_token_kind operation;
    bool parenthesized;
    wgsl_name *name;
    wgsl_expression *left, *right;
    wgsl_expressions arguments;

    const wgsl_type *type; /* NULL for a call that returns nothing */
    wgsl_constant *value;  /* NULL if unknown; abstract expressions always have one */
    wgsl_stage stage;
    wgsl_space space; /* of a reference */
    bool reference;   /* it names memory that holds `type` */
    bool writable;
    uint16_t selection[4]; /* a member's index, or a swizzle's lanes */
    /* What a name or call refers to. For a built-in that is emitted by its formula, which is then in `right`, the
     * array of the formula's parameters. */
    wgsl_symbol *symbol;
    const struct wgsl_builtin *builtin;
};

typedef enum wgsl_statement_kind {
    STATEMENT_BLOCK,    /* { body } */
    STATEMENT_DECLARE,  /* symbol */
    STATEMENT_ASSIGN,   /* target = value; in a compound one, `symbol` stands for the target's old value */
    STATEMENT_CALL,     /* value */
    STATEMENT_EVALUATE, /* _ = value */
    STATEMENT_IF,       /* if value { body } else { other } */
    STATEMENT_SWITCH,   /* switch value { body }, which is a list of cases */
    STATEMENT_CASE,     /* case selectors { body }, where NULL is `default` */
    STATEMENT_FOR,      /* for (; value; other) { body }; also `while` */
    STATEMENT_LOOP,     /* loop { body continuing { other break if value } } */
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
    STATEMENT_RETURN,
    STATEMENT_DISCARD
} wgsl_statement_kind;

struct wgsl_statement {
    wgsl_statement_kind kind;
    wgsl_position position;
    bool increments; /* written as ++ or -- */
    wgsl_attribute *attributes;
    wgsl_symbol *symbol;
    wgsl_expression *target, *value;
    wgsl_expressions selectors;
    wgsl_statement *body, *other, *next;
};

typedef enum wgsl_symbol_kind {
    SYMBOL_CONST,
    SYMBOL_OVERRIDE,
    SYMBOL_VAR,
    SYMBOL_LET, /* also a parameter or a member */
    SYMBOL_FUNCTION,
    SYMBOL_ALIAS, /* also a predeclared type */
    SYMBOL_STRUCT,
    SYMBOL_ASSERT,
    SYMBOL_GENERATOR, /* a predeclared type that takes a template list */
    SYMBOL_BUILTIN
} wgsl_symbol_kind;

typedef enum wgsl_progress { UNVISITED, VISITING, VISITED } wgsl_progress;

/* A @builtin value that an entry point receives. */
typedef struct wgsl_input {
    const char *name;
    uint32_t lanes, decoration;
    bool subgroups;
} wgsl_input;

struct wgsl_symbol {
    wgsl_symbol_kind kind;
    wgsl_position position;
    wgsl_name *name;
    bool global;
    wgsl_attribute *attributes, *result_attributes;
    wgsl_expression *written_type, *initializer;
    wgsl_expressions qualifiers; /* var<these> */
    wgsl_symbols members;        /* or parameters */
    wgsl_statement *body;

    wgsl_progress resolved, searched; /* for its type, and for recursion */
    wgsl_symbol *shadowed;
    uint32_t scope;
    const wgsl_type *type; /* a function's result; a generator's shape */
    wgsl_constant *value;
    wgsl_space space;
    bool writable;
    bool indexed; /* a value that is indexed at run time, and so needs memory */
    uint32_t group, binding;
    const wgsl_input *input;
    wgsl_expressions calls; /* that a function makes */
    const struct wgsl_builtin *builtin;

    uint32_t id;                     /* in SPIR-V */
    struct wgsl_place *place;        /* the memory that it has or points to */
    struct wgsl_instance *instances; /* of a function */
    bool read, written;
};

typedef struct wgsl_program {
    wgsl_symbols declarations;
    bool enables_f16, enables_subgroup_matrix;

    wgsl_symbol *entry;
    bool calls_storage_barrier;
} wgsl_program;

wgsl_program *pm_wgsl_parse(wgsl_compiler *compiler);
/* Parses the expression that defines a built-in. Errors in it point at `position`. */
wgsl_expression *pm_wgsl_parse_formula(wgsl_compiler *compiler, const char *text, wgsl_position position);
const wgsl_attribute *pm_wgsl_attribute(const wgsl_attribute *attributes, const char *name);
const wgsl_input *pm_wgsl_find_input(const char *name);
