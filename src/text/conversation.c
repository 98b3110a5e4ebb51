/* Reading messages, tools and variables. OpenAI's clients and transformers spell messages differently; templates are
 * written for transformers' spelling. */
#include "text/conversation.h"

#include "base/json.h"
#include "text/parts.h"

static pumice_status put(json_t *object, const char *key, json_t *value, pumice_error *err) {
    return json_object_set_new(object, key, value) == 0 ? PUMICE_OK : pm_fail_memory(err);
}

/* No text at all counts as an empty array or object. */
static pumice_status parse(const char *text, json_type type, const char *what, json_t **json, pumice_error *err) {
    json_error_t fault;
    const char *empty = type == JSON_ARRAY ? "[]" : "{}";
    PM_TRY(pm_json_parse(pm_span_of(text ? text : empty), JSON_DECODE_ANY | JSON_ALLOW_NUL, json, &fault, err));
    if (!*json)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the %s are not valid JSON at line %d, column %d: %s", what,
                       fault.line, fault.column, fault.text);
    if (json_typeof(*json) != type)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the %s must be a JSON %s", what,
                       type == JSON_ARRAY ? "array" : "object");
    return PUMICE_OK;
}

/* Parts go on lines of their own. */
static pumice_status join_parts(const json_t *parts, pm_string *joined, pumice_error *err) {
    pm_string_append(joined, "", 0);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *text = json_object_get(part, "text");
        pm_span type = pm_json_span(json_object_get(part, "type"));
        if (type.size && !pm_span_is(type, "text"))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "its content has a part of type \"%.*s\", and only text is read",
                           PM_SPAN_ARGS(type));
        if (!json_is_string(text))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "part %zu of its content has no \"text\"", i);
        pm_string_append(joined, "\n", i > 0);
        pm_string_append(joined, json_string_value(text), json_string_length(text));
    }
    return joined->failed ? pm_fail_memory(err) : PUMICE_OK;
}

static pumice_status read_content(json_t *message, pumice_error *err) {
    const json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        return PUMICE_OK;
    if (content && !json_is_array(content))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "its content must be a string, an array of parts or null");
    pm_string joined = {0};
    pumice_status status = join_parts(content, &joined, err);
    if (status == PUMICE_OK)
        status = put(message, "content", json_stringn_nocheck(joined.bytes, joined.size), err);
    pm_free(joined.bytes);
    return status;
}

/* Arguments that are not a JSON object stay the string that the model wrote. */
static pumice_status read_call(json_t *call, pumice_error *err) {
    json_t *function = json_object_get(call, "function") ? json_object_get(call, "function") : call;
    if (!json_is_string(json_object_get(function, "name")))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "one of its tool calls has no name");
    const json_t *given = json_object_get(function, "arguments");
    if (given && !json_is_null(given) && !json_is_string(given))
        return PUMICE_OK;
    json_t *arguments = NULL;
    const char *text = json_string_length(given) ? json_string_value(given) : NULL;
    pumice_status status = parse(text, JSON_OBJECT, "arguments", &arguments, NULL);
    if (status == PUMICE_OK)
        return put(function, "arguments", arguments, err);
    json_decref(arguments);
    return status == PUMICE_ERR_MEMORY ? pm_fail_memory(err) : PUMICE_OK;
}

/* Templates ask whether a member is there, and clients send null or [] for one that is not. */
static void drop_empty_members(json_t *message) {
    for (void *at = json_object_iter(message), *next; at; at = next) {
        next = json_object_iter_next(message, at);
        const json_t *value = json_object_iter_value(at);
        if (json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
            json_object_del(message, json_object_iter_key(at));
    }
}

/* Clients and templates have three names for a message's reasoning. */
static pumice_status share_reasoning(json_t *message, pumice_error *err) {
    static const char *const NAMES[] = {"reasoning_content", "thinking", "reasoning"};
    enum { READ_BY_TEMPLATES = 2 };
    json_t *reasoning = NULL;
    for (size_t i = 0; !reasoning && i < PM_COUNT(NAMES); i++)
        reasoning = json_object_get(message, NAMES[i]);
    for (size_t i = 0; reasoning && i < READ_BY_TEMPLATES; i++)
        if (!json_object_get(message, NAMES[i]))
            PM_TRY(put(message, NAMES[i], json_incref(reasoning), err));
    return PUMICE_OK;
}

static pumice_status read_message(json_t *message, pumice_error *err) {
    if (!json_is_string(json_object_get(message, "role")))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "it must be an object with a \"role\"");
    drop_empty_members(message);
    const json_t *calls = json_object_get(message, "tool_calls");
    if (calls && !json_is_array(calls))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "its \"tool_calls\" must be an array");
    for (size_t i = 0; i < json_array_size(calls); i++)
        PM_TRY(read_call(json_array_get(calls, i), err));
    PM_TRY(share_reasoning(message, err));
    return read_content(message, err);
}

static pumice_status append_plain(const pumice_chat_desc *desc, json_t *messages, pumice_error *err) {
    for (size_t i = 0; i < desc->message_count; i++) {
        if (!desc->messages || !desc->messages[i].role || !desc->messages[i].content)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "message %zu lacks its role or its content", i);
        json_t *message = json_object();
        if (json_array_append_new(messages, message) != 0)
            return pm_fail_memory(err);
        PM_TRY(put(message, "role", json_string_nocheck(desc->messages[i].role), err));
        PM_TRY(put(message, "content", json_string_nocheck(desc->messages[i].content), err));
    }
    return PUMICE_OK;
}

static pumice_status read_messages(const pumice_chat_desc *desc, json_t *messages, pumice_error *err) {
    PM_TRY(append_plain(desc, messages, err));
    json_t *further = NULL;
    pumice_status status = parse(desc->messages_json, JSON_ARRAY, "messages", &further, err);
    if (status == PUMICE_OK && json_array_extend(messages, further) != 0)
        status = pm_fail_memory(err);
    json_decref(further);
    for (size_t i = 0; status == PUMICE_OK && i < json_array_size(messages); i++)
        if ((status = read_message(json_array_get(messages, i), err)) != PUMICE_OK)
            pm_error_prefix(err, "message %zu", i);
    if (status == PUMICE_OK && json_array_size(messages) == 0)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "the conversation has no messages");
    return status;
}

static pumice_status read_tools(const char *text, json_t *conversation, pumice_error *err) {
    json_t *tools = NULL;
    pumice_status status = parse(text, JSON_ARRAY, "tools", &tools, err);
    for (size_t i = 0; status == PUMICE_OK && i < json_array_size(tools); i++)
        if (!json_is_object(json_array_get(tools, i)))
            status = pm_fail(err, PUMICE_ERR_ARGUMENT, "tool %zu must be a JSON object", i);
    if (status == PUMICE_OK)
        status = put(conversation, "tools", json_array_size(tools) ? json_incref(tools) : json_null(), err);
    json_decref(tools);
    return status;
}

static pumice_status read_parts(const pumice_chat_desc *desc, json_t **conversation, pumice_error *err) {
    static const char *const OWN[] = {"messages", "tools", "add_generation_prompt"};
    PM_TRY(parse(desc->variables_json, JSON_OBJECT, "template variables", conversation, err));
    for (size_t i = 0; i < PM_COUNT(OWN); i++)
        if (json_object_get(*conversation, OWN[i]))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "\"%s\" cannot be set as a template variable", OWN[i]);
    PM_TRY(put(*conversation, "add_generation_prompt", json_boolean(!desc->no_answer_start), err));
    PM_TRY(put(*conversation, "messages", json_array(), err));
    PM_TRY(read_messages(desc, json_object_get(*conversation, "messages"), err));
    return read_tools(desc->tools_json, *conversation, err);
}

pumice_status pm_conversation_read(const pumice_chat_desc *desc, json_t **conversation, pumice_error *err) {
    pumice_status status = read_parts(desc, conversation, err);
    if (status != PUMICE_OK) {
        json_decref(*conversation);
        *conversation = NULL;
    }
    return status;
}

pumice_status pm_conversation_fit(json_t *conversation, const char *source, pumice_error *err) {
    if (json_is_array(json_object_get(conversation, "tools")) && !strstr(source, "tools"))
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "it has no place for tools");
    const json_t *messages = json_object_get(conversation, "messages");
    bool knows_calls = strstr(source, "tool_calls"), knows_developer = strstr(source, "developer");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (!knows_calls && json_object_get(message, "tool_calls"))
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "it has no place for the tool calls of message %zu", i);
        if (!knows_developer && pm_span_is(pm_json_span(json_object_get(message, "role")), "developer"))
            PM_TRY(put(message, "role", json_string_nocheck("system"), err));
    }
    return PUMICE_OK;
}
