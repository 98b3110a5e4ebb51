/* Reading "tools", "tool_choice" and "parallel_tool_calls". */
#include "tools.h"

#include "fields.h"

#include <string.h>

enum { MOST_NAME_LENGTH = 128 };

bool serve_is_strict(const json_t *function) {
    return json_is_true(serve_member(function, "strict"));
}

static const json_t *name_of(const json_t *tool) {
    return serve_member(serve_member(tool, "function"), "name");
}

static pumice_status check_tool(const json_t *tools, size_t index, pumice_error *err) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/";
    const json_t *tool = json_array_get(tools, index);
    const json_t *parameters = serve_member(serve_member(tool, "function"), "parameters");
    const json_t *type = serve_member(parameters, "type");
    const char *name = serve_text_of(name_of(tool));
    if (!serve_is_text(serve_member(tool, "type"), "function"))
        return serve_refuse(err, "'tools': tool %zu must have the type \"function\"", index);
    if (!name || !*name || strlen(name) > MOST_NAME_LENGTH || name[strspn(name, letters)])
        return serve_refuse(err, "'tools': the name of function %zu must be 1 to %d letters, digits or signs of _-.:/",
                            index, MOST_NAME_LENGTH);
    if ((parameters && !json_is_object(parameters)) || (type && !serve_is_text(type, "object")))
        return serve_refuse(err, "'tools': the parameters of %s must be the schema of an object", name);
    for (size_t other = 0; other < index; other++)
        if (serve_is_text(name_of(json_array_get(tools, other)), name))
            return serve_refuse(err, "'tools': two functions are named %s", name);
    return PUMICE_OK;
}

/* `wanted` names a tool as "tools" does. */
static pumice_status allow(serve_tools *tools, const json_t *wanted, pumice_error *err) {
    for (size_t i = 0; i < json_array_size(tools->offered) && tools->count < SERVE_MOST_TOOLS; i++) {
        const json_t *tool = json_array_get(tools->offered, i);
        if (json_equal(name_of(tool), name_of(wanted))) {
            tools->names[tools->count] = json_string_value(name_of(tool));
            tools->functions[tools->count++] = serve_member(tool, "function");
            return PUMICE_OK;
        }
    }
    return serve_refuse(err, "'tool_choice' must name a function that is among 'tools'");
}

static pumice_status read_choice(const json_t *choice, serve_tools *tools, pumice_error *err) {
    if (serve_is_text(serve_member(choice, "type"), "function")) {
        tools->must_call = tools->one_call = true;
        return allow(tools, choice, err);
    }
    const json_t *narrowed = serve_member(choice, "allowed_tools");
    const json_t *mode = narrowed ? serve_member(narrowed, "mode") : choice;
    const json_t *allowed = narrowed ? serve_member(narrowed, "tools") : tools->offered;
    tools->must_call = serve_is_text(mode, "required");
    if (choice && !tools->must_call && !serve_is_text(mode, "auto") && !serve_is_text(mode, "none"))
        return serve_refuse(err, "'tool_choice' must be \"none\", \"auto\", \"required\", a function or allowed tools");
    for (size_t i = 0; i < json_array_size(allowed) && !serve_is_text(mode, "none"); i++)
        CLI_TRY(allow(tools, json_array_get(allowed, i), err));
    if (tools->must_call && tools->count == 0)
        return serve_refuse(err, "'tool_choice' requires a call, and there are no tools");
    return PUMICE_OK;
}

pumice_status serve_read_tools(const json_t *body, serve_tools *tools, pumice_error *err) {
    bool parallel = true;
    CLI_TRY(serve_read_flag(body, "parallel_tool_calls", &parallel, err));
    tools->one_call = !parallel;
    CLI_TRY(serve_read_member(body, "tools", JSON_ARRAY, &tools->offered, err));
    if (json_array_size(tools->offered) > SERVE_MOST_TOOLS)
        return serve_refuse(err, "'tools' has %zu tools, and the most is %d", json_array_size(tools->offered),
                            SERVE_MOST_TOOLS);
    for (size_t i = 0; i < json_array_size(tools->offered); i++)
        CLI_TRY(check_tool(tools->offered, i, err));
    CLI_TRY(read_choice(serve_member(body, "tool_choice"), tools, err));
    if (tools->count == 0)
        tools->offered = NULL;
    return PUMICE_OK;
}
