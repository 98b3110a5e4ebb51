/* What the keywords of a JSON Schema say: which are honoured, and how two schemas combine. */
#pragma once

#include "text/grammar/automaton.h"

#include <jansson.h>

enum {
    PM_JSON_NULL = 1,
    PM_JSON_BOOLEAN = 2,
    PM_JSON_INTEGER = 4,
    PM_JSON_FRACTION = 8,
    PM_JSON_NUMBER = PM_JSON_INTEGER | PM_JSON_FRACTION,
    PM_JSON_STRING = 16,
    PM_JSON_ARRAY = 32,
    PM_JSON_OBJECT = 64,
    PM_JSON_ANY = 127
};

/* One schema document. Faults go to the automaton. */
typedef struct pm_schema {
    pm_automaton *automaton;
    json_t *root;
    size_t work;
} pm_schema;

/* Counts work against the limit. False once anything has failed. */
bool pm_schema_spend(pm_schema *document, size_t work);
/* Refuses keywords that are not honoured and values of the wrong type. Words that JSON Schema lacks are notes. */
bool pm_schema_check(pm_schema *document, const json_t *schema);
/* The types that the schema names; without any, those that its keywords speak of; without those, all. */
unsigned pm_schema_types(pm_schema *document, const json_t *schema);
unsigned pm_json_type_of(const json_t *value);
/* A keyword of the schema that limits values of these types, or NULL. */
const char *pm_schema_limit_on(const json_t *schema, unsigned types);
/* What a "$ref" points to, borrowed. NULL after a fault. */
json_t *pm_schema_resolve(pm_schema *document, const json_t *reference);
/* A new reference to a schema that says all that `inner` does, and `outer` apart from the keyword `used`. It is `inner`
 * itself if the rest of `outer` adds nothing. NULL after a fault. */
json_t *pm_schema_merge(pm_schema *document, const json_t *outer, const char *used, json_t *inner);
/* True only if it is plain that no value fits both: by their types, their constants, or those of a property. */
bool pm_schema_are_disjoint(pm_schema *document, const json_t *one, const json_t *other);
