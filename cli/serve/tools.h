/* The tools that a request offers, and which of them the answer may or must call. */
#pragma once

#include "report.h"

enum { SERVE_MOST_TOOLS = 512 };

/* Borrows from the request's body. Zero is no tools. */
typedef struct serve_tools {
    json_t *offered; /* what the template shows; NULL if there are none, or none may be called */
    size_t count;    /* of those that may be called */
    const char *names[SERVE_MOST_TOOLS];
    const json_t *functions[SERVE_MOST_TOOLS];
    bool must_call, one_call;
} serve_tools;

pumice_status serve_read_tools(const json_t *body, serve_tools *tools, pumice_error *err);
bool serve_is_strict(const json_t *function);
