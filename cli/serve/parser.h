/* Parts an answer into reasoning, content and tool calls as it arrives. How it was cut into pieces changes nothing. */
#pragma once

#include "buffer.h"
#include "dialect.h"

/* What an answer may hold. */
typedef struct serve_shape {
    serve_dialect dialect; /* without what this answer cannot use */
    serve_reasoning reasoning;
    const char **tools; /* their names */
    size_t tool_count;
    bool one_call; /* all that follows the first call is dropped */
} serve_shape;

/* A call's name comes whole, and then its arguments. */
typedef enum serve_part { SERVE_REASONING, SERVE_CONTENT, SERVE_CALL_NAME, SERVE_ARGUMENTS } serve_part;

/* Set the first three fields, and leave the rest zero. Free it with free(parser.held.bytes). */
typedef struct serve_parser {
    const serve_shape *shape;
    void (*emit)(void *user, serve_part part, const char *bytes, size_t size);
    void *user;
    size_t whole_calls;
    bool is_in_call;

    int stage;
    serve_buffer held; /* what cannot be told yet */
    bool drops_space;  /* white space after a marker */
    size_t depth;      /* of the brackets in a call's arguments */
    bool is_in_string, is_escaped;
} serve_parser;

void serve_parse(serve_parser *parser, const char *bytes, size_t size);
/* Ends the answer, and gives out what was held back. */
void serve_parse_end(serve_parser *parser);
