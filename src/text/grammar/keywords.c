/* The table of JSON Schema's keywords, and reasoning about schemas. */
#include "text/grammar/keywords.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WORK = 1000000, SCHEMA = PM_JSON_OBJECT | PM_JSON_BOOLEAN };

static const struct {
    const char *name;
    unsigned takes;  /* the types of its own value */
    unsigned limits; /* the types of value that it speaks of, if not all */
} HONOURED[] = {
    {"$ref", PM_JSON_STRING},
    {"allOf", PM_JSON_ARRAY},
    {"anyOf", PM_JSON_ARRAY},
    {"oneOf", PM_JSON_ARRAY},
    {"const", PM_JSON_ANY},
    {"enum", PM_JSON_ARRAY},
    {"type", PM_JSON_STRING | PM_JSON_ARRAY},
    {"minimum", PM_JSON_NUMBER, PM_JSON_NUMBER},
    {"maximum", PM_JSON_NUMBER, PM_JSON_NUMBER},
    {"exclusiveMinimum", PM_JSON_NUMBER, PM_JSON_NUMBER},
    {"exclusiveMaximum", PM_JSON_NUMBER, PM_JSON_NUMBER},
    {"minLength", PM_JSON_INTEGER, PM_JSON_STRING},
    {"maxLength", PM_JSON_INTEGER, PM_JSON_STRING},
    {"pattern", PM_JSON_STRING, PM_JSON_STRING},
    {"format", PM_JSON_STRING, PM_JSON_STRING},
    {"items", SCHEMA, PM_JSON_ARRAY},
    {"prefixItems", PM_JSON_ARRAY, PM_JSON_ARRAY},
    {"minItems", PM_JSON_INTEGER, PM_JSON_ARRAY},
    {"maxItems", PM_JSON_INTEGER, PM_JSON_ARRAY},
    {"properties", PM_JSON_OBJECT, PM_JSON_OBJECT},
    {"required", PM_JSON_ARRAY, PM_JSON_OBJECT},
    {"additionalProperties", SCHEMA, PM_JSON_OBJECT},
    {"propertyNames", PM_JSON_OBJECT, PM_JSON_OBJECT},
};

static const char *const REFUSED[] = {"$dynamicRef",       "$recursiveRef",     "additionalItems",      "contains",
                                      "dependencies",      "dependentRequired", "dependentSchemas",     "if",
                                      "maxProperties",     "minProperties",     "multipleOf",           "not",
                                      "patternProperties", "unevaluatedItems",  "unevaluatedProperties"};

/* The first of each pair applies to what the second leaves over, so they cannot come from two schemas. */
static const char *const ENTANGLED[][2] = {{"additionalProperties", "properties"}, {"items", "prefixItems"}};

bool pm_schema_spend(pm_schema *document, size_t work) {
    document->work += work;
    if (document->work > MOST_WORK)
        (void)PM_REFUSE(document->automaton, PUMICE_ERR_UNSUPPORTED, "the schema is too large");
    return !document->automaton->error.status;
}

unsigned pm_json_type_of(const json_t *value) {
    if (json_is_number(value))
        return floor(json_number_value(value)) == json_number_value(value) ? PM_JSON_INTEGER : PM_JSON_FRACTION;
    if (json_is_object(value) || json_is_array(value))
        return json_is_object(value) ? PM_JSON_OBJECT : PM_JSON_ARRAY;
    return json_is_string(value) ? PM_JSON_STRING : json_is_boolean(value) ? PM_JSON_BOOLEAN : PM_JSON_NULL;
}

bool pm_schema_check(pm_schema *document, const json_t *schema) {
    pm_automaton *automaton = document->automaton;
    if (!(pm_json_type_of(schema) & SCHEMA))
        (void)PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "a schema must be an object, true or false");
    for (size_t i = 0; i < PM_COUNT(REFUSED); i++)
        if (json_object_get(schema, REFUSED[i]))
            (void)PM_REFUSE(automaton, PUMICE_ERR_UNSUPPORTED, "the keyword '%s' is not supported", REFUSED[i]);
    if (json_is_true(json_object_get(schema, "uniqueItems")))
        (void)PM_REFUSE(automaton, PUMICE_ERR_UNSUPPORTED, "the keyword 'uniqueItems' is not supported");
    if (schema != document->root && json_object_get(schema, "$id") && json_object_get(schema, "$defs"))
        (void)PM_REFUSE(automaton, PUMICE_ERR_UNSUPPORTED, "the keyword '$id' is not supported on an inner document");
    for (size_t i = 0; i < PM_COUNT(HONOURED); i++) {
        const json_t *value = json_object_get(schema, HONOURED[i].name);
        bool is_negative_count = HONOURED[i].takes == PM_JSON_INTEGER && json_number_value(value) < 0;
        if (value && (is_negative_count || !(pm_json_type_of(value) & HONOURED[i].takes)))
            (void)PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "the keyword '%s' has a value of the wrong kind",
                            HONOURED[i].name);
    }
    return pm_schema_spend(document, 10);
}

static unsigned type_named(pm_schema *document, const json_t *name) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"null", PM_JSON_NULL},     {"boolean", PM_JSON_BOOLEAN}, {"integer", PM_JSON_INTEGER},
                 {"number", PM_JSON_NUMBER}, {"string", PM_JSON_STRING},   {"array", PM_JSON_ARRAY},
                 {"object", PM_JSON_OBJECT}};
    const char *text = json_is_string(name) ? json_string_value(name) : "";
    for (size_t i = 0; i < PM_COUNT(names); i++)
        if (strcmp(text, names[i].name) == 0)
            return names[i].types;
    return PM_REFUSE(document->automaton, PUMICE_ERR_ARGUMENT, "'type' names '%.60s', which is no type of JSON", text);
}

static unsigned named_types(pm_schema *document, const json_t *schema) {
    const json_t *type = json_object_get(schema, "type");
    if (!json_is_array(type))
        return type ? type_named(document, type) : PM_JSON_ANY;
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(type) && pm_schema_spend(document, 1); i++)
        types |= type_named(document, json_array_get(type, i));
    return types;
}

unsigned pm_schema_types(pm_schema *document, const json_t *schema) {
    unsigned spoken_of = 0;
    for (size_t i = 0; i < PM_COUNT(HONOURED); i++)
        spoken_of |= json_object_get(schema, HONOURED[i].name) ? HONOURED[i].limits : 0;
    return spoken_of && !json_object_get(schema, "type") ? spoken_of : named_types(document, schema);
}

const char *pm_schema_limit_on(const json_t *schema, unsigned types) {
    for (size_t i = 0; i < PM_COUNT(HONOURED); i++)
        if (HONOURED[i].limits & types && json_object_get(schema, HONOURED[i].name))
            return HONOURED[i].name;
    return NULL;
}

/* Reads one step of a JSON pointer in a URI's fragment. */
static const char *read_step(const char *at, pm_string *step) {
    for (; *at && *at != '/'; at++) {
        char letter = *at;
        if (letter == '~' && (at[1] == '0' || at[1] == '1'))
            letter = *++at == '0' ? '~' : '/';
        else if (letter == '%' && at[1] && at[2]) {
            letter = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        pm_string_append(step, &letter, 1);
    }
    pm_string_append(step, "", 0);
    return at;
}

json_t *pm_schema_resolve(pm_schema *document, const json_t *reference) {
    const char *text = json_is_string(reference) ? json_string_value(reference) : "";
    bool is_local = text[0] == '#' && (text[1] == '/' || !text[1]);
    json_t *found = is_local && pm_schema_spend(document, json_string_length(reference) / 16) ? document->root : NULL;
    for (const char *at = text + is_local; found && *at;) {
        pm_string step = {0};
        at = read_step(at + 1, &step);
        if (step.failed)
            (void)PM_REFUSE(document->automaton, PUMICE_ERR_MEMORY, "out of memory");
        found = step.failed            ? NULL
                : json_is_array(found) ? json_array_get(found, strtoul(step.bytes, NULL, 10))
                                       : json_object_get(found, step.bytes);
        pm_free(step.bytes);
    }
    if (!found)
        (void)PM_REFUSE(document->automaton, is_local ? PUMICE_ERR_ARGUMENT : PUMICE_ERR_UNSUPPORTED,
                        "'$ref' is '%.100s', which is no path to a part of this schema", text);
    return found;
}

static bool is_entangled(const json_t *one, const json_t *other, const char *keyword) {
    for (size_t i = 0; i < PM_COUNT(ENTANGLED); i++) {
        const json_t *named = json_object_get(other, ENTANGLED[i][1]);
        if (strcmp(keyword, ENTANGLED[i][0]) == 0 && json_object_get(one, keyword) && named &&
            !json_equal(named, json_object_get(one, ENTANGLED[i][1])))
            return true;
    }
    return false;
}

/* A new reference to the value that says what both do. Either may be NULL. */
static json_t *merge_values(pm_schema *document, const char *keyword, json_t *one, json_t *other) {
    if (!one || !other || json_equal(one, other))
        return json_incref(other ? other : one);
    if (strcmp(keyword, "required") != 0) {
        (void)PM_REFUSE(document->automaton, PUMICE_ERR_UNSUPPORTED,
                        "the keyword '%s' is not supported twice for one value", keyword);
        return NULL;
    }
    json_t *both = pm_schema_spend(document, json_array_size(one) + json_array_size(other)) ? json_array() : NULL;
    if (json_array_extend(both, one) == 0 && json_array_extend(both, other) == 0)
        return both;
    json_decref(both);
    return NULL;
}

json_t *pm_schema_merge(pm_schema *document, const json_t *outer, const char *used, json_t *inner) {
    if (!pm_schema_check(document, inner))
        return NULL;
    json_t *merged = json_object();
    bool adds = false;
    for (size_t i = 0; i < PM_COUNT(HONOURED); i++) {
        const char *keyword = HONOURED[i].name;
        json_t *added = strcmp(keyword, used) == 0 ? NULL : json_object_get(outer, keyword);
        json_t *own = json_object_get(inner, keyword);
        adds |= added && !json_equal(added, own);
        if (is_entangled(outer, inner, keyword) || is_entangled(inner, outer, keyword))
            (void)PM_REFUSE(document->automaton, PUMICE_ERR_UNSUPPORTED, "the keyword '%s' is not supported with '%s'",
                            keyword, used);
        if ((added || own) && json_object_set_new(merged, keyword, merge_values(document, keyword, added, own)) != 0)
            (void)PM_REFUSE(document->automaton, PUMICE_ERR_MEMORY, "out of memory");
    }
    if (adds && !json_is_false(inner) && !document->automaton->error.status)
        return merged;
    json_decref(merged);
    return document->automaton->error.status ? NULL : json_incref(inner);
}

static size_t count_constants(const json_t *schema) {
    return json_object_get(schema, "const") ? 1 : json_array_size(json_object_get(schema, "enum"));
}

static const json_t *constant_at(const json_t *schema, size_t index) {
    const json_t *constant = json_object_get(schema, "const");
    return constant ? constant : json_array_get(json_object_get(schema, "enum"), index);
}

/* JSON Schema takes 1 and 1.0 to be equal and Jansson does not, so arrays and objects are never known to differ. */
static bool surely_differ(const json_t *one, const json_t *other) {
    if (json_is_number(one) && json_is_number(other))
        return json_number_value(one) != json_number_value(other);
    return !json_equal(one, other) && !(pm_json_type_of(one) & (PM_JSON_ARRAY | PM_JSON_OBJECT));
}

static bool have_other_constants(pm_schema *document, const json_t *one, const json_t *other) {
    size_t pairs = count_constants(one) * count_constants(other);
    for (size_t i = 0; i < pairs; i++)
        if (!pm_schema_spend(document, 1) || !surely_differ(constant_at(one, i / count_constants(other)),
                                                            constant_at(other, i % count_constants(other))))
            return false;
    return pairs > 0;
}

static const json_t *follow(pm_schema *document, const json_t *schema) {
    const json_t *reference = json_object_get(schema, "$ref");
    return reference ? pm_schema_resolve(document, reference) : schema;
}

/* Whether a property that `one` requires cannot be the same in both. */
static bool differ_in_property(pm_schema *document, const json_t *one, const json_t *other) {
    const json_t *required = json_object_get(one, "required");
    for (size_t i = 0; i < json_array_size(required) && pm_schema_spend(document, 1); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        if (have_other_constants(document, follow(document, json_object_get(json_object_get(one, "properties"), name)),
                                 follow(document, json_object_get(json_object_get(other, "properties"), name))))
            return true;
    }
    return false;
}

/* Whether `one` requires a property that `other` has no place for. */
static bool requires_more(pm_schema *document, const json_t *one, const json_t *other) {
    const json_t *required = json_object_get(one, "required");
    for (size_t i = 0; i < json_array_size(required) && pm_schema_spend(document, 1); i++)
        if (!json_object_get(json_object_get(other, "properties"), json_string_value(json_array_get(required, i))))
            return json_is_false(json_object_get(other, "additionalProperties"));
    return false;
}

bool pm_schema_are_disjoint(pm_schema *document, const json_t *one, const json_t *other) {
    one = follow(document, one);
    other = follow(document, other);
    unsigned shared = named_types(document, one) & named_types(document, other);
    if (!shared || have_other_constants(document, one, other))
        return true;
    return shared == PM_JSON_OBJECT && (differ_in_property(document, one, other) ||
                                        requires_more(document, one, other) || requires_more(document, other, one));
}
