/* Values, which behave as Python's do. Only a namespace changes after it is built. */
#pragma once

#include "text/jinja/run.h"

typedef enum jinja_type {
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_GENERATOR, /* a list that is true even when empty */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO
} jinja_type;

/* Python's integers have no bound. This one leaves room for the sum of any two. Larger ones, which schemas of tools
 * hold, can only be compared and printed. */
#define JINJA_MAX_INTEGER 4e18

/* Zero is undefined. */
typedef struct jinja_value {
    jinja_type type;
    union {
        pm_span missing; /* the name that was not found */
        int64_t integer; /* also of a boolean */
        double real;
        struct {
            pm_marked text;
            jinja_builder *builder; /* that `text` is the start of, or NULL; lets repeated joining take linear time */
            bool is_markup;         /* it passed the "safe" filter, so Jinja escapes for HTML what is added to it */
        };
        struct {
            struct jinja_list *list; /* a dict's or namespace's keys and values alternate */
            size_t turn;             /* of a loop */
        };
        struct {
            const struct jinja_node *macro;
            struct jinja_scope *scope;
        };
    };
} jinja_value;

typedef struct jinja_list {
    jinja_value *items;
    size_t count, capacity;
} jinja_list;

static inline jinja_value jinja_boolean(bool truth) {
    return (jinja_value){JINJA_BOOLEAN, .integer = truth};
}

static inline jinja_value jinja_integer(int64_t integer) {
    return (jinja_value){JINJA_INTEGER, .integer = integer};
}

static inline jinja_value jinja_float(double real) {
    return (jinja_value){JINJA_FLOAT, .real = real};
}

static inline jinja_value jinja_string(pm_marked text) {
    return (jinja_value){JINJA_STRING, .text = text};
}

static inline jinja_value jinja_word(pm_span text) {
    return jinja_string((pm_marked){text, NULL});
}

static inline bool jinja_is_whole(jinja_value value) {
    return value.type == JINJA_BOOLEAN || value.type == JINJA_INTEGER;
}

static inline bool jinja_is_number(jinja_value value) {
    return jinja_is_whole(value) || value.type == JINJA_FLOAT;
}

static inline double jinja_real_of(jinja_value number) {
    return number.type == JINJA_FLOAT ? number.real : (double)number.integer;
}

static inline bool jinja_is_list(jinja_value value) {
    return value.type >= JINJA_LIST && value.type <= JINJA_GENERATOR;
}

/* Whether an optional argument was given a value. */
static inline bool jinja_is_given(jinja_value value) {
    return value.type > JINJA_NONE;
}

/* An empty list, tuple, generator, dict or namespace. */
jinja_value pm_jinja_container(jinja_run *run, jinja_type type);
void pm_jinja_push(jinja_run *run, jinja_list *list, jinja_value item);
/* For lists of keys and values. NULL if the key is absent. */
jinja_value *pm_jinja_find(jinja_run *run, const jinja_list *entries, jinja_value key);
void pm_jinja_put(jinja_run *run, jinja_list *entries, jinja_value key, jinja_value value);

/* Fails, saying that `action` ("iterate over") cannot take this value. */
noreturn void pm_jinja_refuse(jinja_run *run, const char *action, jinja_value value);
/* These fail on any other type. */
pm_marked pm_jinja_expect_string(jinja_run *run, jinja_value value);
int64_t pm_jinja_expect_integer(jinja_run *run, jinja_value value);
/* Spends the steps that one pass over a string takes. */
void pm_jinja_spend_on(jinja_run *run, jinja_value value);

bool pm_jinja_truth(jinja_value value);
bool pm_jinja_equal(jinja_run *run, jinja_value a, jinja_value b);
bool pm_jinja_less(jinja_run *run, jinja_value a, jinja_value b);
/* What a loop visits: items, keys or characters. */
jinja_list *pm_jinja_iterate(jinja_run *run, jinja_value value);
int64_t pm_jinja_length(jinja_run *run, jinja_value value);
/* object[key] and object.key alike; undefined if there is none. */
jinja_value pm_jinja_member(jinja_run *run, jinja_value object, jinja_value key);
/* `bounds` holds the start, the stop and the step. */
jinja_value pm_jinja_slice(jinja_run *run, jinja_value object, const jinja_value bounds[3]);
/* The offset of `part` in `text`, from `offset` on, or SIZE_MAX. */
size_t pm_jinja_search(jinja_run *run, pm_span text, pm_span part, size_t offset);

typedef enum jinja_operator {
    JINJA_EQUAL,
    JINJA_NOT_EQUAL,
    JINJA_LESS,
    JINJA_LESS_EQUAL,
    JINJA_GREATER,
    JINJA_GREATER_EQUAL,
    JINJA_IN,
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_JOIN,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_REMAINDER,
    JINJA_POWER
} jinja_operator;
jinja_value pm_jinja_operate(jinja_run *run, jinja_operator operation, jinja_value a, jinja_value b);

/* Appends Python's str(). */
void pm_jinja_print(jinja_run *run, jinja_builder *out, jinja_value value);
jinja_value pm_jinja_to_string(jinja_run *run, jinja_value value);

/* The options of Python's json.dumps. */
typedef struct jinja_json_style {
    jinja_value indent; /* a string, or not given */
    pm_marked item_separator, key_separator;
    bool ascii_only, sorts_keys;
} jinja_json_style;
void pm_jinja_print_json(jinja_run *run, jinja_builder *out, jinja_value value, const jinja_json_style *style);

/* A stably sorted copy of `items`, each of which has its key in `keys`. */
jinja_value pm_jinja_sort(jinja_run *run, const jinja_list *items, const jinja_list *keys, bool descending);
