/* Each schema becomes a part of the graph that ends in PM_RETURN. It matches only valid values, though not every
 * spelling of them: properties keep the schema's order, and white space is bounded. */
#include "text/grammar/schema.h"

#include "base/json.h"
#include "base/map.h"
#include "text/grammar/keywords.h"
#include "text/grammar/numbers.h"
#include "text/grammar/strings.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 128, MOST_INDENT = 32, MOST_CONSTANTS = 10000 };

typedef struct compiler {
    pm_automaton *automaton;
    pm_schema document;
    int depth;
    pm_place space, character, integer, number; /* built once */
    pm_map built;                               /* from the address of a schema to its place */
    json_t *kept;                               /* merged schemas, so that their addresses stay their own */
    pm_arena keys;
} compiler;

static pm_place match_value(compiler *c, json_t *schema);

static pm_place out_of_memory(compiler *c) {
    return PM_REFUSE(c->automaton, PUMICE_ERR_MEMORY, "out of memory");
}

/* Nothing, a space, or one or two line ends with an indent. */
static pm_place match_space(pm_automaton *automaton) {
    pm_place blank =
        pm_match_either(automaton, pm_match_text(automaton, " ", PM_RETURN), pm_match_text(automaton, "\t", PM_RETURN));
    pm_place indent = pm_match_loop(automaton, blank, 0, MOST_INDENT, PM_RETURN);
    pm_place lines = pm_match_loop(automaton, pm_match_text(automaton, "\n", PM_RETURN), 1, 2, indent);
    return pm_match_either(automaton, PM_RETURN,
                           pm_match_either(automaton, pm_match_text(automaton, " ", PM_RETURN), lines));
}

static pm_place space_then(compiler *c, pm_place next) {
    return pm_match_call(c->automaton, c->space, next);
}

/* A sign that white space may follow. */
static pm_place sign_then(compiler *c, const char *sign, pm_place next) {
    return pm_match_text(c->automaton, sign, space_then(c, next));
}

static pm_place constant_then(compiler *c, const json_t *value, pm_place next) {
    /* The shorter form of a real is taken where it means the same. */
    pm_string text = {0};
    pm_json_append(&text, value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    if (!text.failed && !json_is_string(value) &&
        (!json_is_real(value) || pm_parse_double(text.bytes, NULL) != json_real_value(value))) {
        text.size = 0;
        pm_json_append(&text, value, JSON_ENCODE_ANY);
    }
    pm_place start = text.failed ? out_of_memory(c) : pm_match_text(c->automaton, text.bytes, next);
    pm_free(text.bytes);
    return start;
}

static uint32_t count_of(const json_t *schema, const char *keyword, uint32_t absent) {
    const json_t *count = json_object_get(schema, keyword);
    return count ? (uint32_t)PM_MIN(json_number_value(count), (double)PM_UNBOUNDED) : absent;
}

static json_t *schema_of(const json_t *schema, const char *keyword) {
    json_t *inner = json_object_get(schema, keyword);
    return inner ? inner : json_true();
}

static pm_place match_patterned(compiler *c, const json_t *schema, pm_place end) {
    const json_t *pattern = json_object_get(schema, "pattern");
    const char *format = json_string_value(json_object_get(schema, "format"));
    if (format && !pm_format_pattern(format))
        return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED, "the 'format' '%.60s' is not supported", format);
    /* No format allows an empty string. */
    if ((format && pattern) || count_of(schema, "minLength", 0) > (format != NULL) ||
        json_object_get(schema, "maxLength"))
        return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED,
                         "the keyword '%s' is not supported together with a length or another pattern",
                         pattern ? "pattern" : "format");
    pm_span text = pattern ? (pm_span){json_string_value(pattern), json_string_length(pattern)}
                           : pm_span_of(pm_format_pattern(format));
    return pm_match_pattern(c->automaton, text, end);
}

static pm_place match_string(compiler *c, const json_t *schema) {
    pm_place end = pm_match_text(c->automaton, "\"", PM_RETURN);
    if (json_object_get(schema, "pattern") || json_object_get(schema, "format"))
        return pm_match_text(c->automaton, "\"", match_patterned(c, schema, end));
    pm_place characters = pm_match_loop(c->automaton, c->character, count_of(schema, "minLength", 0),
                                        count_of(schema, "maxLength", PM_UNBOUNDED), end);
    pm_mark_plain(c->automaton, characters);
    return pm_match_text(c->automaton, "\"", characters);
}

/* From `least` to `most` items, and at least one, with commas between them. */
static pm_place list_then(compiler *c, pm_place item, uint32_t least, uint32_t most, pm_place next) {
    if (most == 0)
        return PM_NOWHERE;
    pm_place others =
        pm_match_loop(c->automaton, sign_then(c, ",", item), least - (least > 0), most - (most != PM_UNBOUNDED), next);
    return pm_match_call(c->automaton, item, others);
}

static pm_place match_array(compiler *c, const json_t *schema) {
    const json_t *prefix = json_object_get(schema, "prefixItems");
    uint32_t least = count_of(schema, "minItems", 0);
    uint32_t most = count_of(schema, "maxItems", PM_UNBOUNDED);
    uint32_t fixed = (uint32_t)PM_MIN(json_array_size(prefix), most);
    pm_place bracket = pm_match_text(c->automaton, "]", PM_RETURN);
    pm_place end = space_then(c, bracket);
    pm_place items = list_then(c, match_value(c, schema_of(schema, "items")), least - PM_MIN(least, fixed),
                               most == PM_UNBOUNDED ? most : most - fixed, end);
    for (uint32_t i = fixed; i-- > 0 && pm_schema_spend(&c->document, 1);) {
        pm_place rest = pm_match_either(c->automaton, sign_then(c, ",", items), i + 1 >= least ? end : PM_NOWHERE);
        items = pm_match_call(c->automaton, match_value(c, json_array_get(prefix, i)), rest);
    }
    return sign_then(c, "[", pm_match_either(c->automaton, items, least == 0 ? bracket : PM_NOWHERE));
}

/* The properties that the schema names, in order, each with whether it is required. */
static json_t *name_properties(compiler *c, const json_t *schema) {
    json_t *properties = json_object_get(schema, "properties");
    const json_t *required = json_object_get(schema, "required");
    json_t *names = json_object();
    bool failed = !names;
    if (!pm_schema_spend(&c->document, json_object_size(properties) + json_array_size(required)))
        return names;
    for (void *entry = json_object_iter(properties); entry; entry = json_object_iter_next(properties, entry))
        failed |= json_object_set_new(names, json_object_iter_key(entry), json_false()) != 0;
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        if (!name)
            (void)PM_REFUSE(c->automaton, PUMICE_ERR_ARGUMENT, "the keyword 'required' takes the names of properties");
        failed |= json_object_set_new(names, name, json_true()) != 0;
    }
    if (failed)
        out_of_memory(c);
    return names;
}

static pm_place property_then(compiler *c, const json_t *schema, const char *name, pm_place next) {
    json_t *own = json_object_get(json_object_get(schema, "properties"), name);
    bool had_failed = c->automaton->error.status;
    pm_place value = match_value(c, own ? own : schema_of(schema, "additionalProperties"));
    if (!had_failed && c->automaton->error.status && c->depth < 16)
        pm_error_prefix(&c->automaton->error, "%.40s", name);
    json_t *key = json_string(name);
    pm_place start = constant_then(c, key, sign_then(c, ":", pm_match_call(c->automaton, value, next)));
    json_decref(key);
    return start;
}

/* Two chains run through the properties: one for before any is written, and one for after, which writes commas. */
static pm_place match_named(compiler *c, const json_t *schema, json_t *names, pm_place brace) {
    pm_place start = pm_match_later(c->automaton);
    pm_place unwritten = start;
    pm_place written = pm_match_later(c->automaton);
    for (void *entry = json_object_iter(names); entry; entry = json_object_iter_next(names, entry)) {
        bool is_optional = json_is_false(json_object_iter_value(entry));
        pm_place next_unwritten = pm_match_later(c->automaton);
        pm_place next_written = pm_match_later(c->automaton);
        pm_place property = property_then(c, schema, json_object_iter_key(entry), next_written);
        pm_join(c->automaton, unwritten,
                pm_match_either(c->automaton, property, is_optional ? next_unwritten : PM_NOWHERE));
        pm_join(c->automaton, written,
                pm_match_either(c->automaton, sign_then(c, ",", property), is_optional ? next_written : PM_NOWHERE));
        unwritten = next_unwritten;
        written = next_written;
    }
    pm_join(c->automaton, unwritten, brace);
    pm_join(c->automaton, written, space_then(c, brace));
    return start;
}

static pm_place match_merged(compiler *c, const json_t *outer, const char *used, json_t *inner) {
    json_t *merged = inner ? pm_schema_merge(&c->document, outer, used, inner) : NULL;
    return json_array_append_new(c->kept, merged) == 0 ? match_value(c, merged) : out_of_memory(c);
}

static pm_place match_dictionary(compiler *c, const json_t *schema, pm_place brace) {
    json_t *strings = json_pack("{s:s}", "type", "string");
    pm_place key = strings ? match_merged(c, strings, "", schema_of(schema, "propertyNames")) : out_of_memory(c);
    json_decref(strings);
    pm_place value = match_value(c, schema_of(schema, "additionalProperties"));
    pm_place property = pm_match_call(c->automaton, key, sign_then(c, ":", value));
    return pm_match_either(c->automaton, brace, list_then(c, property, 1, PM_UNBOUNDED, space_then(c, brace)));
}

/* An object that names properties gets no others, since a free key could repeat a name with a value of another type. */
static pm_place match_object(compiler *c, const json_t *schema) {
    pm_place brace = pm_match_text(c->automaton, "}", PM_RETURN);
    json_t *names = name_properties(c, schema);
    bool is_dictionary = json_object_size(names) == 0 &&
                         (!json_object_get(schema, "properties") || json_object_get(schema, "additionalProperties"));
    if (!is_dictionary && json_object_get(schema, "propertyNames"))
        (void)PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED,
                        "the keyword 'propertyNames' is not supported together with named properties");
    pm_place inside = is_dictionary ? match_dictionary(c, schema, brace) : match_named(c, schema, names, brace);
    json_decref(names);
    return sign_then(c, "{", inside);
}

static pm_place match_numeric(compiler *c, const json_t *schema, bool has_fraction) {
    pm_place own = PM_NOWHERE;
    pm_place *place = pm_schema_limit_on(schema, PM_JSON_NUMBER) ? &own : has_fraction ? &c->number : &c->integer;
    if (*place == PM_NOWHERE && pm_schema_spend(&c->document, 100))
        *place = has_fraction ? pm_match_number(c->automaton, schema) : pm_match_integer(c->automaton, schema);
    return *place;
}

static pm_place match_types(compiler *c, const json_t *schema) {
    pm_automaton *automaton = c->automaton;
    unsigned types = pm_schema_types(&c->document, schema);
    pm_place start = types & PM_JSON_NULL ? pm_match_text(automaton, "null", PM_RETURN) : PM_NOWHERE;
    for (int truth = 0; truth < 2 && types & PM_JSON_BOOLEAN; truth++)
        start = pm_match_either(automaton, start, pm_match_text(automaton, truth ? "true" : "false", PM_RETURN));
    if (types & PM_JSON_NUMBER)
        start = pm_match_either(automaton, start, match_numeric(c, schema, types & PM_JSON_FRACTION));
    if (types & PM_JSON_STRING)
        start = pm_match_either(automaton, start, match_string(c, schema));
    if (types & PM_JSON_ARRAY)
        start = pm_match_either(automaton, start, match_array(c, schema));
    if (types & PM_JSON_OBJECT)
        start = pm_match_either(automaton, start, match_object(c, schema));
    return start;
}

static pm_place match_constants(compiler *c, const json_t *schema) {
    const json_t *constant = json_object_get(schema, "const");
    const json_t *list = json_object_get(schema, "enum");
    unsigned types = pm_schema_types(&c->document, schema);
    size_t count = list ? json_array_size(list) : 1;
    if (count > MOST_CONSTANTS)
        return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED, "'enum' has over %d values", MOST_CONSTANTS);
    pm_place start = PM_NOWHERE;
    for (size_t i = 0; i < count && pm_schema_spend(&c->document, 1); i++) {
        const json_t *value = list ? json_array_get(list, i) : constant;
        if (!(pm_json_type_of(value) & types) || (constant && !json_equal(constant, value)))
            continue;
        const char *limit = pm_schema_limit_on(schema, pm_json_type_of(value));
        if (limit)
            return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED,
                             "the keyword '%s' is not supported together with 'enum' or 'const'", limit);
        start = pm_match_either(c->automaton, start, constant_then(c, value, PM_RETURN));
    }
    return start;
}

static pm_place match_choice(compiler *c, const json_t *schema, const char *keyword) {
    const json_t *choices = json_object_get(schema, keyword);
    if (strcmp(keyword, "allOf") == 0 && json_array_size(choices) != 1)
        return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED, "the keyword 'allOf' is supported with one schema only");
    pm_place start = PM_NOWHERE;
    for (size_t i = 0; i < json_array_size(choices) && !c->automaton->error.status; i++) {
        for (size_t other = 0; other < i && strcmp(keyword, "oneOf") == 0 && pm_schema_spend(&c->document, 1); other++)
            if (!pm_schema_are_disjoint(&c->document, json_array_get(choices, i), json_array_get(choices, other)))
                return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED,
                                 "the keyword 'oneOf' is supported only where types or constants tell its schemas "
                                 "apart; 'anyOf' always is");
        start = pm_match_either(c->automaton, start, match_merged(c, schema, keyword, json_array_get(choices, i)));
    }
    return start;
}

static pm_place match_keywords(compiler *c, const json_t *schema) {
    static const char *const choices[] = {"allOf", "anyOf", "oneOf"};
    const json_t *reference = json_object_get(schema, "$ref");
    if (reference)
        return match_merged(c, schema, "$ref", pm_schema_resolve(&c->document, reference));
    for (size_t i = 0; i < PM_COUNT(choices); i++)
        if (json_object_get(schema, choices[i]))
            return match_choice(c, schema, choices[i]);
    bool has_constants = json_object_get(schema, "const") || json_object_get(schema, "enum");
    return has_constants ? match_constants(c, schema) : match_types(c, schema);
}

/* Each schema is built once, which is what lets it hold itself. */
static pm_place match_value(compiler *c, json_t *schema) {
    uintptr_t address = (uintptr_t)schema;
    size_t known = PM_NOWHERE;
    if (json_is_false(schema) || pm_map_get(&c->built, (pm_span){(const char *)&address, sizeof address}, &known) ||
        !pm_schema_check(&c->document, schema))
        return (pm_place)known;
    if (c->depth == MOST_DEPTH)
        return PM_REFUSE(c->automaton, PUMICE_ERR_UNSUPPORTED, "the schema is nested over %d deep", MOST_DEPTH);
    pm_place start = pm_match_later(c->automaton);
    const char *key = pm_arena_copy(&c->keys, &address, sizeof address);
    if (!key || !pm_map_put(&c->built, (pm_span){key, sizeof address}, start))
        return out_of_memory(c);
    c->depth++;
    pm_join(c->automaton, start, match_keywords(c, schema));
    c->depth--;
    return start;
}

pm_place pm_match_schema(pm_automaton *automaton, const char *schema, pm_place next) {
    json_error_t fault;
    json_t *root;
    pumice_error failure;
    if (pm_json_parse(pm_span_of(schema), JSON_DECODE_ANY, &root, &fault, &failure) != PUMICE_OK)
        return PM_REFUSE(automaton, failure.status, "%s", failure.message);
    if (!root)
        return PM_REFUSE(automaton, PUMICE_ERR_ARGUMENT, "the schema is not JSON: %s", fault.text);
    compiler c = {automaton, {automaton, root}, .kept = json_array()};
    c.space = match_space(automaton);
    c.character = pm_match_character(automaton, 0, PM_LAST_CODE, PM_RETURN);
    pm_place start = space_then(&c, pm_match_call(automaton, match_value(&c, root), next));
    pm_arena_free(&c.keys);
    pm_map_free(&c.built);
    json_decref(c.kept);
    json_decref(root);
    return start;
}
