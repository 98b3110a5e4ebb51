/* The checker: resolves names, gives every expression its type and, where it can, its value, and refuses what the
 * language forbids. */
#pragma once

#include "wgsl/builtins.h"

/* Checks the program and sets its entry point. */
void pm_check_program(wgsl_compiler *compiler, wgsl_program *program);

/* The rest is for the checker's own files. */

typedef struct wgsl_loop {
    struct wgsl_loop *outer;
    wgsl_position first_continue; /* WGSL_NOWHERE if there is none */
    uint32_t scope;               /* of its body, while in a `continuing` block */
    bool continuing;
} wgsl_loop;

/* What names mean inside a built-in's formula. */
typedef struct wgsl_formula {
    const wgsl_type *type; /* T */
    wgsl_symbol *parameters;
} wgsl_formula;

typedef struct wgsl_checker {
    wgsl_compiler *compiler;
    wgsl_program *program;
    wgsl_symbols bodies; /* functions whose signatures are known */
    wgsl_symbols locals; /* in scope, innermost last */
    uint32_t scope;
    wgsl_symbol *function; /* NULL while a module-scope declaration is resolved */
    wgsl_loop *loop;
    const char *break_error; /* why `break` cannot stand here, or NULL */
    const wgsl_formula *formula;
} wgsl_checker;

#define CHECK_FAIL(checker, node, ...) pm_wgsl_fail((checker)->compiler, (node)->position, __VA_ARGS__)
#define TYPE_NAME(checker, type) pm_wgsl_type_name((checker)->compiler, type)

/* check_declaration.c */
void pm_check_declaration(wgsl_checker *checker, wgsl_symbol *symbol);
/* The program's own declaration of the name that is in scope, or NULL. */
wgsl_symbol *pm_check_visible(const wgsl_checker *checker, const wgsl_name *name);
/* The resolved symbol that a name expression means. */
wgsl_symbol *pm_check_lookup(wgsl_checker *checker, const wgsl_expression *name);
/* `allowed` lists names, with a space between them. */
void pm_check_attributes(wgsl_checker *checker, const wgsl_attribute *attributes, const char *allowed);
/* The argument of the attribute of that name, or `absent`. */
uint32_t pm_check_attribute_number(wgsl_checker *checker, const wgsl_symbol *symbol, const char *name, uint32_t least,
                                   uint32_t absent);

/* Whether the caller means this override by `name`, which may also be its @id. */
bool pm_check_names_override(wgsl_checker *checker, wgsl_symbol *symbol, const char *name);

/* check_program.c */
const wgsl_input *pm_check_input(wgsl_checker *checker, const wgsl_symbol *symbol);
void pm_check_entry_signature(wgsl_checker *checker, wgsl_symbol *function);

/* check_type.c */
wgsl_symbol *pm_check_predeclared(wgsl_checker *checker, const wgsl_expression *name);
const wgsl_type *pm_check_type(wgsl_checker *checker, wgsl_expression *expression);
const wgsl_type *pm_check_struct(wgsl_checker *checker, wgsl_symbol *symbol);
const wgsl_type *pm_check_matrix_element(wgsl_checker *checker, wgsl_expression *written);
/* Reads an address space and an optional access mode into the `space` and `writable` of a pointer's shape. */
wgsl_type pm_check_space(wgsl_checker *checker, const wgsl_expression *space, const wgsl_expression *access);
void pm_check_store_type(wgsl_checker *checker, wgsl_position at, const wgsl_type *type, wgsl_space space,
                         bool writable);
/* The bare name that the expression must be. */
const char *pm_check_word(wgsl_checker *checker, const wgsl_expression *expression);

/* check_expression.c */
void pm_check_expression(wgsl_checker *checker, wgsl_expression *expression);
/* As above, for an expression whose value is used. */
const wgsl_type *pm_check_value(wgsl_checker *checker, wgsl_expression *expression);
/* These two take a checked value and make it concrete as far as needed. */
void pm_check_convert(wgsl_checker *checker, wgsl_expression *expression, const wgsl_type *type);
const wgsl_type *pm_check_concrete(wgsl_checker *checker, wgsl_expression *expression);
void pm_check_stage(wgsl_checker *checker, const wgsl_expression *expression, wgsl_stage latest);
/* Checks an i32 or u32 that is at least `least`. One that an override leaves unknown gives `least`. */
uint32_t pm_check_count(wgsl_checker *checker, wgsl_expression *expression, wgsl_stage latest, uint32_t least);

/* check_call.c */
void pm_check_call(wgsl_checker *checker, wgsl_expression *call);
bool pm_check_arguments_known(const wgsl_expression *call);
void pm_check_argument_count(wgsl_checker *checker, const wgsl_expression *call, size_t count);
noreturn void pm_check_no_overload(wgsl_checker *checker, const wgsl_expression *call);

/* check_builtin.c */
void pm_check_builtin(wgsl_checker *checker, wgsl_expression *call, const wgsl_builtin *first);
/* The type that a letter of a signature or formula stands for, given T; else NULL. */
const wgsl_type *pm_check_letter(wgsl_checker *checker, char letter, const wgsl_type *type);

/* check_statement.c */
void pm_check_body(wgsl_checker *checker, wgsl_symbol *function);
