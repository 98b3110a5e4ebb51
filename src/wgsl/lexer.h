/* Source text to tokens. */
#pragma once

#include "wgsl/compiler.h"

typedef enum wgsl_token_kind {
    /* Binary operators that have a compound assignment. */
    TOKEN_PLUS,
    TOKEN_MINUS,
    TOKEN_STAR,
    TOKEN_SLASH,
    TOKEN_PERCENT,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_XOR,
    TOKEN_SHIFT_LEFT,
    TOKEN_SHIFT_RIGHT,
    /* Comparisons. */
    TOKEN_EQUAL,
    TOKEN_NOT_EQUAL,
    TOKEN_LESS,
    TOKEN_LESS_EQUAL,
    TOKEN_GREATER,
    TOKEN_GREATER_EQUAL,
    /* Other punctuation. */
    TOKEN_AND_AND,
    TOKEN_OR_OR,
    TOKEN_NOT,
    TOKEN_TILDE,
    TOKEN_ASSIGN,
    TOKEN_INCREMENT,
    TOKEN_DECREMENT,
    TOKEN_ARROW,
    TOKEN_AT,
    TOKEN_DOT,
    TOKEN_COMMA,
    TOKEN_COLON,
    TOKEN_SEMICOLON,
    TOKEN_OPEN_PAREN,
    TOKEN_CLOSE_PAREN,
    TOKEN_OPEN_BRACKET,
    TOKEN_CLOSE_BRACKET,
    TOKEN_OPEN_BRACE,
    TOKEN_CLOSE_BRACE,
    /* Keywords. */
    TOKEN_UNDERSCORE,
    TOKEN_ALIAS,
    TOKEN_BREAK,
    TOKEN_CASE,
    TOKEN_CONST,
    TOKEN_CONST_ASSERT,
    TOKEN_CONTINUE,
    TOKEN_CONTINUING,
    TOKEN_DEFAULT,
    TOKEN_DIAGNOSTIC,
    TOKEN_DISCARD,
    TOKEN_ELSE,
    TOKEN_ENABLE,
    TOKEN_FALSE,
    TOKEN_FN,
    TOKEN_FOR,
    TOKEN_IF,
    TOKEN_LET,
    TOKEN_LOOP,
    TOKEN_OVERRIDE,
    TOKEN_REQUIRES,
    TOKEN_RETURN,
    TOKEN_STRUCT,
    TOKEN_SWITCH,
    TOKEN_TRUE,
    TOKEN_VAR,
    TOKEN_WHILE,
    /* Tokens that their spelling alone does not identify. */
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_COMPOUND_ASSIGN,
    TOKEN_OPEN_TEMPLATE,
    TOKEN_CLOSE_TEMPLATE,
    TOKEN_END
} wgsl_token_kind;

/* An identifier. Equal identifiers share one of these, so they compare by address. */
typedef struct wgsl_name {
    const char *text;
    wgsl_token_kind kind;
    struct wgsl_symbol *symbol;      /* its innermost declaration while the checker runs */
    struct wgsl_symbol *predeclared; /* its built-in meaning, once that has been looked up */
} wgsl_name;

typedef struct wgsl_token {
    wgsl_token_kind kind;
    wgsl_position position;
    union {
        wgsl_name *name;
        struct wgsl_constant *number;
        wgsl_token_kind operation; /* of a compound assignment */
    };
} wgsl_token;

/* The tokens end with TOKEN_END. With a `position` other than WGSL_NOWHERE, all of them report that one. */
const wgsl_token *pm_wgsl_tokenize(wgsl_compiler *compiler, pm_span text, wgsl_position position);
wgsl_name *pm_wgsl_name(wgsl_compiler *compiler, pm_span text);
const char *pm_wgsl_spelling(wgsl_token_kind kind);
/* Where the text starts: past the byte order mark that some editors write. */
size_t pm_wgsl_first_byte(pm_span text);

static inline bool wgsl_is_comparison(wgsl_token_kind kind) {
    return kind >= TOKEN_EQUAL && kind <= TOKEN_GREATER_EQUAL;
}

static inline bool wgsl_is_shift(wgsl_token_kind kind) {
    return kind == TOKEN_SHIFT_LEFT || kind == TOKEN_SHIFT_RIGHT;
}
