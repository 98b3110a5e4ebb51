/* A template's tokens and its tree. */
#pragma once

#include "text/jinja/value.h"

typedef enum jinja_token_kind {
    TOKEN_END,
    TOKEN_DATA,    /* text outside the tags, less what whitespace control removes */
    TOKEN_NAME,    /* keywords too */
    TOKEN_LITERAL, /* a string or a number */
    TOKEN_SIGN     /* an operator or a bracket, or a tag's "{{", "}}", "{%" or "%}" */
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    uint32_t line;
    pm_span text;
    jinja_value value; /* of data or a literal */
} jinja_token;

/* The last token is TOKEN_END. */
const jinja_token *pm_jinja_scan(jinja_run *run, pm_span source);

/* Each kind's comment lists its parts. A list of nodes is linked through `next`. */
typedef enum jinja_node_kind {
    NODE_LITERAL,   /* (`value`) */
    NODE_NAME,      /* (`name`) */
    NODE_LIST,      /* items */
    NODE_TUPLE,     /* items */
    NODE_DICT,      /* keys and values in turn */
    NODE_MEMBER,    /* object, key */
    NODE_SLICE,     /* object, start, stop, step */
    NODE_CALL,      /* callee, arguments */
    NODE_FILTER,    /* subject, arguments (`name`) */
    NODE_TEST,      /* subject, arguments (`name`) */
    NODE_OPERATION, /* left, right (`operation`) */
    NODE_NOT,       /* operand */
    NODE_AND,       /* left, right */
    NODE_OR,        /* left, right */
    NODE_CHOICE,    /* condition, value if true, value if false */
    NODE_CAPTURE,   /* statements, whose output is the value */

    NODE_PRINT, /* value */
    NODE_IF,    /* condition, statements if true, statements if false */
    NODE_FOR,   /* target, sequence, filter, statements, statements if it never turned */
    NODE_SET,   /* target, value */
    NODE_MACRO, /* parameters with their defaults, statements (`name`) */
    NODE_BREAK,
    NODE_CONTINUE
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    uint32_t line;
    struct jinja_node *parts[5]; /* NULL where the source has none */
    struct jinja_node *next;
    pm_span name;
    pm_span keyword; /* of an argument that is passed by name */
    bool has_dot;    /* of a member that is not written with brackets */
    jinja_operator operation;
    jinja_value value;
} jinja_node;

typedef struct jinja_parser {
    jinja_run *run;
    const jinja_token *token;
    bool in_loop;
} jinja_parser;

/* The template's statements. */
jinja_node *pm_jinja_parse(jinja_run *run, const jinja_token *tokens);

/* What the parser of statements needs from the parser of expressions. */
jinja_node *pm_jinja_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *first, jinja_node *second);
/* Whether the token is this name or sign. */
bool pm_jinja_token_is(const jinja_token *token, const char *text);
bool pm_jinja_accept(jinja_parser *parser, const char *text);
void pm_jinja_expect(jinja_parser *parser, const char *text);
pm_span pm_jinja_expect_name(jinja_parser *parser);
jinja_node *pm_jinja_parse_expression(jinja_parser *parser);
/* Without "if" at the top level. */
jinja_node *pm_jinja_parse_or(jinja_parser *parser);
/* A name or a literal with any attributes, subscripts and calls. */
jinja_node *pm_jinja_parse_operand(jinja_parser *parser);
/* One item, or a tuple of them without brackets. */
jinja_node *pm_jinja_parse_tuple(jinja_parser *parser, jinja_node *(*parse_item)(jinja_parser *));
/* A filter's name and arguments. */
jinja_node *pm_jinja_parse_filter(jinja_parser *parser, jinja_node *subject);
