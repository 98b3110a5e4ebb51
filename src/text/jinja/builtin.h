/* Filters, tests, methods and global functions. */
#pragma once

#include "text/jinja/value.h"

typedef struct jinja_arguments {
    jinja_list positional;
    jinja_list named; /* names and values alternate */
} jinja_arguments;

#define JINJA_MAX_PARAMETERS 4

typedef struct jinja_call {
    jinja_run *run;
    jinja_value subject;                  /* what is filtered, tested or called upon */
    jinja_value at[JINJA_MAX_PARAMETERS]; /* the arguments in the order of the parameters; undefined if not given */
    const jinja_arguments *arguments;     /* as they were written, for a builtin that takes any */
    int variant;
} jinja_call;

/* A builtin may be of several of these kinds. */
enum {
    JINJA_FILTER = 1,
    JINJA_TEXT_FILTER = 2, /* a filter whose subject is turned into a string first */
    JINJA_TEST = 4,
    JINJA_FUNCTION = 8,
    JINJA_STRING_METHOD = 16,
    JINJA_DICT_METHOD = 32
};

typedef struct jinja_builtin {
    const char *name;
    unsigned kinds;
    jinja_value (*function)(const jinja_call *call);
    int variant;                                  /* tells apart the builtins that share a function */
    const char *parameters[JINJA_MAX_PARAMETERS]; /* a lone "*" takes any arguments */
} jinja_builtin;

/* Each ends in an entry without a name. */
extern const jinja_builtin pm_jinja_string_builtins[], pm_jinja_sequence_builtins[], pm_jinja_other_builtins[];

/* NULL if no builtin of any of these kinds has the name. */
const jinja_builtin *pm_jinja_find_builtin(unsigned kinds, pm_span name);
/* Fails by name if there is none. */
jinja_value pm_jinja_apply(jinja_run *run, unsigned kind, pm_span name, jinja_value subject,
                           const jinja_arguments *arguments);

jinja_value pm_jinja_strftime_now(const jinja_call *call);
jinja_value pm_jinja_join(jinja_run *run, const jinja_list *items, jinja_value separator);
