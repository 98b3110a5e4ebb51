/* The part of Jinja that chat templates use, set up as transformers sets it up. */
#pragma once

#include "text/marked.h"

#include <jansson.h>

/* A template that passes one of these is refused. */
#define PM_JINJA_MAX_SOURCE (1 << 20)  /* bytes */
#define PM_JINJA_MAX_STRING (16 << 20) /* bytes of the output or any other string */
#define PM_JINJA_MAX_MEMORY (256 << 20)
#define PM_JINJA_MAX_STEPS 20000000 /* a step is an expression, a turn of a loop or a few bytes of a string */
#define PM_JINJA_MAX_DEPTH 200      /* of statements, expressions, macro calls and values together */

/* The members of both objects become variables. */
typedef struct pm_jinja_variables {
    const json_t *settings;
    const json_t *user_data;        /* its strings are marked, and stay so through all that the template does */
    const char *const *plain_words; /* strings that are not marked even there; ends in NULL */
} pm_jinja_variables;

/* Appends the result to `output`. Messages start with the line. What the template raises is PUMICE_ERR_ARGUMENT, what
 * Pumice lacks is PUMICE_ERR_UNSUPPORTED, and what Jinja would refuse too is PUMICE_ERR_FORMAT. */
pumice_status pm_jinja_render(pm_span source, const pm_jinja_variables *variables, pm_marked_buffer *output,
                              pumice_error *err);
