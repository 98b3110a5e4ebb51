/* Writes the rules for "response_format" and for calls. A call that has a marker is always held to its form and to the
 * tools' names, and its arguments to their schema where the tool is strict or the call is forced. */
#include "rules.h"

#include "fields.h"

#include <stdlib.h>
#include <string.h>

static const char ANY_OBJECT[] = "{\"type\": \"object\"}";
/* What Llama 3 may put before a call. It has no text, so the parser never sees it. */
static const char CALL_LEAD[] = "<|python_tag|>";

typedef struct block {
    struct block *next;
    max_align_t room[];
} block;

/* It owns all that its rules point to. After a failure they are not to be used. */
typedef struct writer {
    const serve_service *service;
    block *blocks;
    bool failed;
} writer;

static void *allocate(writer *out, size_t size) {
    block *added = calloc(1, sizeof *added + size);
    out->failed |= !added;
    if (!added)
        return NULL;
    added->next = out->blocks;
    out->blocks = added;
    return added->room;
}

/* A zero follows the copy. */
static void *keep(writer *out, const void *bytes, size_t size) {
    void *copy = allocate(out, size + 1);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

static pumice_rule join(writer *out, pumice_rule_kind kind, const pumice_rule *parts, size_t count) {
    return (pumice_rule){kind, NULL, keep(out, parts, count * sizeof *parts), count};
}
#define JOIN(out, kind, ...) \
    join(out, PUMICE_RULE_##kind, (pumice_rule[]){__VA_ARGS__}, CLI_COUNT(((pumice_rule[]){__VA_ARGS__})))

static pumice_rule text(const char *spelling) {
    return (pumice_rule){PUMICE_RULE_TEXT, spelling};
}

/* One of the strings of a serve_call_form. */
static pumice_rule spelled(writer *out, const char *parts) {
    size_t size = strcspn(parts, "|");
    pumice_rule first = text(keep(out, parts, size));
    if (size == 1 && parts[0] == ' ')
        first = JOIN(out, OPTIONAL, first);
    return parts[size] ? JOIN(out, SEQUENCE, first, spelled(out, parts + size + 1)) : first;
}

static pumice_rule value(writer *out, const json_t *schema) {
    size_t size = json_dumpb(schema, NULL, 0, JSON_ENCODE_ANY);
    char *dumped = allocate(out, size + 1);
    out->failed |= !dumped || size == 0 || json_dumpb(schema, dumped, size, JSON_ENCODE_ANY) != size;
    return (pumice_rule){PUMICE_RULE_JSON, dumped};
}

static pumice_status check(const writer *out, pumice_rule rule, pumice_error *err) {
    pumice_matcher *matcher = NULL;
    CLI_TRY(out->failed ? cli_memory_error(err) : pumice_matcher_create(out->service->index, &rule, &matcher, err));
    pumice_matcher_destroy(matcher);
    return PUMICE_OK;
}

/* Only a strict tool is promised its schema, so another one whose schema cannot be honoured takes any object. */
static pumice_status write_arguments(writer *out, const serve_tools *tools, size_t index, pumice_rule *rule,
                                     pumice_error *err) {
    const json_t *function = tools->functions[index];
    *rule = (pumice_rule){PUMICE_RULE_JSON, ANY_OBJECT};
    if (!tools->must_call && !serve_is_strict(function))
        return PUMICE_OK;
    json_t *parameters = serve_member(function, "parameters");
    json_t *schema = parameters ? json_copy(parameters) : json_pack("{s:{}}", "properties");
    out->failed |= json_object_set_new(schema, "type", json_string("object")) != 0;
    pumice_rule exact = value(out, schema);
    json_decref(schema);
    pumice_status status = check(out, exact, err);
    if (status == PUMICE_OK)
        *rule = exact;
    if (status == PUMICE_ERR_MEMORY || serve_is_strict(function))
        return serve_blame("tools", serve_blame(tools->names[index], status, err), err);
    return PUMICE_OK;
}

/* Templates for calls without a marker take one call a message. */
static pumice_status write_calls(writer *out, const serve_tools *tools, pumice_rule *calls, pumice_error *err) {
    const serve_call_form *form = out->service->dialect.calls;
    pumice_rule *choices = allocate(out, tools->count * sizeof *choices);
    if (!choices)
        return cli_memory_error(err);
    for (size_t i = 0; i < tools->count; i++) {
        pumice_rule arguments;
        CLI_TRY(write_arguments(out, tools, i, &arguments, err));
        choices[i] = JOIN(out, SEQUENCE, text(tools->names[i]), spelled(out, form->neck), arguments);
    }
    pumice_rule call = JOIN(out, SEQUENCE, spelled(out, form->head),
                            (pumice_rule){PUMICE_RULE_CHOICE, NULL, choices, tools->count}, spelled(out, form->tail));
    if (!tools->one_call && form->opener)
        call = (pumice_rule){PUMICE_RULE_REPEAT, form->between, call.parts, call.part_count};
    const pumice_tokenizer *tokenizer = out->service->tokenizer;
    if (!form->opener &&
        pumice_tokenizer_get_token(tokenizer, pumice_tokenizer_find_token(tokenizer, CALL_LEAD)).kind ==
            PUMICE_TOKEN_CONTROL)
        call = JOIN(out, SEQUENCE, JOIN(out, OPTIONAL, text(CALL_LEAD)), call);
    *calls = JOIN(out, SEQUENCE, spelled(out, form->start), call, spelled(out, form->end));
    return PUMICE_OK;
}

/* Plain text gives a rule with no text. */
static pumice_status write_format(writer *out, const json_t *body, pumice_rule *rule, pumice_error *err) {
    json_t *format = NULL;
    CLI_TRY(serve_read_member(body, "response_format", JSON_OBJECT, &format, err));
    const json_t *type = serve_member(format, "type");
    const json_t *described = serve_is_text(type, "json_schema") ? serve_member(format, "json_schema") : format;
    const json_t *schema = serve_member(described, "schema");
    *rule = (pumice_rule){PUMICE_RULE_JSON};
    if (!format || serve_is_text(type, "text"))
        return PUMICE_OK;
    if (!serve_is_text(type, "json_object") && !(serve_is_text(type, "json_schema") && schema))
        return serve_refuse(err, "'response_format' must have the type \"text\", \"json_object\", or \"json_schema\" "
                                 "with a schema in json_schema.schema");
    *rule = schema ? value(out, schema) : (pumice_rule){PUMICE_RULE_JSON, ANY_OBJECT};
    return serve_blame("response_format", check(out, *rule, err), err);
}

static pumice_rule after_reasoning(writer *out, const serve_shape *shape, pumice_rule answer) {
    if (shape->reasoning == SERVE_NO_REASONING)
        return answer;
    const serve_reasoning_form *form = shape->dialect.reasoning;
    pumice_rule reasoning = JOIN(out, SEQUENCE, (pumice_rule){PUMICE_RULE_ANY_TEXT, form->end}, text(form->end),
                                 JOIN(out, OPTIONAL, text("\n\n")));
    if (shape->reasoning == SERVE_MAY_REASON)
        reasoning = JOIN(out, OPTIONAL, text(form->start), reasoning);
    return JOIN(out, SEQUENCE, reasoning, answer);
}

/* Without a marker, what makes a call is the key of its arguments, however it is spaced. */
static pumice_rule text_that_is_no_call(writer *out, const serve_call_form *form) {
    const char *key = strchr(form->neck, ' ') + 1;
    return (pumice_rule){PUMICE_RULE_ANY_TEXT, keep(out, key, strcspn(key, ":"))};
}

static bool has_strict_tool(const serve_tools *tools) {
    for (size_t i = 0; i < tools->count; i++)
        if (serve_is_strict(tools->functions[i]))
            return true;
    return false;
}

/* Leaves `is_needed` false where any answer will do. */
static pumice_status write_answer(writer *out, const json_t *body, const serve_tools *tools, pumice_rule *answer,
                                  bool *is_needed, pumice_error *err) {
    const serve_call_form *form = out->service->dialect.calls;
    CLI_TRY(write_format(out, body, answer, err));
    *is_needed = answer->text || tools->must_call || (tools->count > 0 && form->opener) || has_strict_tool(tools);
    if (!*is_needed || tools->count == 0)
        return PUMICE_OK;
    pumice_rule calls;
    CLI_TRY(write_calls(out, tools, &calls, err));
    if (tools->must_call)
        *answer = calls;
    else if (answer->text)
        *answer = JOIN(out, CHOICE, *answer, calls);
    else if (form->opener)
        *answer = JOIN(out, SEQUENCE, (pumice_rule){PUMICE_RULE_ANY_TEXT, form->opener}, JOIN(out, OPTIONAL, calls));
    else
        *answer = JOIN(out, CHOICE, text_that_is_no_call(out, form), calls);
    return PUMICE_OK;
}

static pumice_status constrain(writer *out, const json_t *body, const serve_tools *tools, const serve_shape *shape,
                               serve_job *jobs, size_t count, pumice_error *err) {
    pumice_rule answer;
    bool is_needed = false;
    CLI_TRY(write_answer(out, body, tools, &answer, &is_needed, err));
    if (!is_needed)
        return PUMICE_OK;
    answer = after_reasoning(out, shape, answer);
    if (out->failed)
        return cli_memory_error(err);
    for (size_t i = 0; i < count; i++)
        CLI_TRY(pumice_matcher_create(out->service->index, &answer, &jobs[i].settings.matcher, err));
    return PUMICE_OK;
}

pumice_status serve_constrain(const serve_service *service, const json_t *body, const serve_tools *tools,
                              const serve_shape *shape, serve_job *jobs, size_t count, pumice_error *err) {
    writer out = {service};
    pumice_status status = constrain(&out, body, tools, shape, jobs, count, err);
    for (block *next; out.blocks; out.blocks = next) {
        next = out.blocks->next;
        free(out.blocks);
    }
    return status;
}
