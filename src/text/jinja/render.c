/* Running a template's tree. */
#include "text/jinja/builtin.h"
#include "text/jinja/syntax.h"

/* The template, each turn of a loop, each macro call and each captured block have variables of their own. */
typedef struct jinja_scope {
    jinja_list variables; /* names and values alternate */
    struct jinja_scope *outer;
} jinja_scope;

typedef enum flow { GOES_ON, BREAKS, CONTINUES } flow;

static jinja_value evaluate(jinja_run *run, const jinja_node *node, jinja_scope *scope);
static flow execute(jinja_run *run, const jinja_node *statements, jinja_scope *scope, jinja_builder *out);

static jinja_scope *inner_scope(jinja_run *run, jinja_scope *outer) {
    jinja_scope *scope = JINJA_NEW(run, jinja_scope, 1);
    scope->outer = outer;
    return scope;
}

/* A global function is a macro without a body, so that a template can ask whether it is defined. */
static jinja_value look_up(jinja_run *run, const jinja_scope *scope, pm_span name) {
    for (; scope; scope = scope->outer) {
        const jinja_value *found = pm_jinja_find(run, &scope->variables, jinja_word(name));
        if (found)
            return *found;
    }
    if (pm_jinja_find_builtin(JINJA_FUNCTION, name))
        return (jinja_value){JINJA_MACRO, .macro = NULL};
    return (jinja_value){JINJA_UNDEFINED, .missing = name};
}

static jinja_value capture(jinja_run *run, const jinja_node *statements, jinja_scope *scope) {
    jinja_builder out = {0};
    execute(run, statements, scope, &out);
    return jinja_string(pm_jinja_contents(&out));
}

static jinja_arguments evaluate_arguments(jinja_run *run, const jinja_node *nodes, jinja_scope *scope) {
    jinja_arguments arguments = {0};
    for (const jinja_node *node = nodes; node; node = node->next) {
        if (node->keyword.size)
            pm_jinja_put(run, &arguments.named, jinja_word(node->keyword), evaluate(run, node, scope));
        else
            pm_jinja_push(run, &arguments.positional, evaluate(run, node, scope));
    }
    return arguments;
}

static jinja_value call_macro(jinja_run *run, jinja_value macro, const jinja_arguments *arguments) {
    jinja_scope *scope = inner_scope(run, macro.scope);
    size_t bound = 0, index = 0;
    for (const jinja_node *parameter = macro.macro->parts[0]; parameter; parameter = parameter->next, index++) {
        jinja_value name = jinja_word(parameter->name);
        const jinja_value *given = index < arguments->positional.count ? &arguments->positional.items[index]
                                                                       : pm_jinja_find(run, &arguments->named, name);
        bound += given != NULL;
        pm_jinja_put(run, &scope->variables, name, given ? *given : evaluate(run, parameter->parts[0], scope));
    }
    if (bound != arguments->positional.count + arguments->named.count / 2)
        JINJA_WRONG(run, "the macro \"%.*s\" does not take these arguments", PM_SPAN_ARGS(macro.macro->name));
    return capture(run, macro.macro->parts[1], scope);
}

static jinja_value evaluate_call(jinja_run *run, const jinja_node *node, jinja_scope *scope) {
    const jinja_node *callee = node->parts[0];
    bool is_method = callee->kind == NODE_MEMBER && callee->parts[1]->value.type == JINJA_STRING;
    jinja_value subject = evaluate(run, is_method ? callee->parts[0] : callee, scope);
    jinja_arguments arguments = evaluate_arguments(run, node->parts[1], scope);
    if (is_method && subject.type != JINJA_UNDEFINED) {
        unsigned kind = subject.type == JINJA_STRING ? JINJA_STRING_METHOD
                        : subject.type == JINJA_DICT ? JINJA_DICT_METHOD
                                                     : 0;
        return pm_jinja_apply(run, kind, callee->parts[1]->value.text.span, subject, &arguments);
    }
    if (subject.type != JINJA_MACRO)
        pm_jinja_refuse(run, "call", subject);
    if (subject.macro)
        return call_macro(run, subject, &arguments);
    return pm_jinja_apply(run, JINJA_FUNCTION, callee->name, (jinja_value){0}, &arguments);
}

static jinja_value evaluate_dict(jinja_run *run, const jinja_node *node, jinja_scope *scope) {
    jinja_value dict = pm_jinja_container(run, JINJA_DICT);
    for (const jinja_node *entry = node->parts[0]; entry; entry = entry->next->next) {
        jinja_value key = evaluate(run, entry, scope);
        pm_jinja_put(run, dict.list, key, evaluate(run, entry->next, scope));
    }
    return dict;
}

/* A dict's methods are members too. With a dot they hide the entries, so schema.items is never a schema's "items". */
static jinja_value evaluate_member(jinja_run *run, const jinja_node *node, jinja_value object, jinja_value key) {
    jinja_value member = pm_jinja_member(run, object, key);
    bool is_method = object.type == JINJA_DICT && key.type == JINJA_STRING &&
                     (node->has_dot || member.type == JINJA_UNDEFINED) &&
                     pm_jinja_find_builtin(JINJA_DICT_METHOD, key.text.span);
    return is_method ? (jinja_value){JINJA_MACRO, .macro = NULL} : member;
}

/* Nodes that start by evaluating their first part, whose value is `first`. */
static jinja_value evaluate_after(jinja_run *run, const jinja_node *node, jinja_scope *scope, jinja_value first) {
    switch (node->kind) {
    case NODE_MEMBER:
        return evaluate_member(run, node, first, evaluate(run, node->parts[1], scope));
    case NODE_SLICE: {
        jinja_value bounds[3];
        for (size_t i = 0; i < PM_COUNT(bounds); i++)
            bounds[i] = evaluate(run, node->parts[i + 1], scope);
        return pm_jinja_slice(run, first, bounds);
    }
    case NODE_FILTER:
    case NODE_TEST: {
        jinja_arguments arguments = evaluate_arguments(run, node->parts[1], scope);
        return pm_jinja_apply(run, node->kind == NODE_TEST ? JINJA_TEST : JINJA_FILTER, node->name, first, &arguments);
    }
    case NODE_OPERATION:
        return pm_jinja_operate(run, node->operation, first, evaluate(run, node->parts[1], scope));
    case NODE_NOT:
        return jinja_boolean(!pm_jinja_truth(first));
    case NODE_AND:
    case NODE_OR:
        return pm_jinja_truth(first) == (node->kind == NODE_OR) ? first : evaluate(run, node->parts[1], scope);
    default:
        return evaluate(run, node->parts[pm_jinja_truth(first) ? 1 : 2], scope);
    }
}

static jinja_value evaluate_node(jinja_run *run, const jinja_node *node, jinja_scope *scope) {
    switch (node->kind) {
    case NODE_LITERAL:
        return node->value;
    case NODE_NAME:
        return look_up(run, scope, node->name);
    case NODE_LIST:
    case NODE_TUPLE: {
        jinja_value list = pm_jinja_container(run, node->kind == NODE_LIST ? JINJA_LIST : JINJA_TUPLE);
        *list.list = evaluate_arguments(run, node->parts[0], scope).positional;
        return list;
    }
    case NODE_DICT:
        return evaluate_dict(run, node, scope);
    case NODE_CALL:
        return evaluate_call(run, node, scope);
    case NODE_CAPTURE:
        return capture(run, node->parts[0], inner_scope(run, scope));
    default:
        return evaluate_after(run, node, scope, evaluate(run, node->parts[0], scope));
    }
}

/* An absent node is undefined. */
static jinja_value evaluate(jinja_run *run, const jinja_node *node, jinja_scope *scope) {
    if (!node)
        return (jinja_value){0};
    uint32_t outer_line = run->line;
    run->line = node->line;
    pm_jinja_enter(run);
    jinja_value value = evaluate_node(run, node, scope);
    pm_jinja_leave(run);
    run->line = outer_line;
    return value;
}

static void assign(jinja_run *run, const jinja_node *target, jinja_value value, jinja_scope *scope) {
    if (target->kind == NODE_NAME) {
        pm_jinja_put(run, &scope->variables, jinja_word(target->name), value);
    } else if (target->kind == NODE_MEMBER) {
        jinja_value object = evaluate(run, target->parts[0], scope);
        if (object.type != JINJA_NAMESPACE)
            pm_jinja_refuse(run, "set an attribute of", object);
        pm_jinja_put(run, object.list, evaluate(run, target->parts[1], scope), value);
    } else if (target->kind == NODE_TUPLE) {
        const jinja_list *items = pm_jinja_iterate(run, value);
        const jinja_node *part = target->parts[0];
        size_t count = 0;
        for (; part && count < items->count; part = part->next)
            assign(run, part, items->items[count++], scope);
        if (part || count < items->count)
            JINJA_WRONG(run, "cannot unpack %zu values into these names", items->count);
    } else {
        JINJA_WRONG(run, "only names and a namespace's attributes can be set");
    }
}

static jinja_list *passing_items(jinja_run *run, const jinja_node *loop, const jinja_list *items, jinja_scope *outer) {
    jinja_list *passing = JINJA_NEW(run, jinja_list, 1);
    jinja_scope *scope = inner_scope(run, outer);
    for (size_t i = 0; i < items->count; i++) {
        assign(run, loop->parts[0], items->items[i], scope);
        if (pm_jinja_truth(evaluate(run, loop->parts[2], scope)))
            pm_jinja_push(run, passing, items->items[i]);
    }
    return passing;
}

static flow execute_for(jinja_run *run, const jinja_node *node, jinja_scope *outer, jinja_builder *out) {
    jinja_value loop = {JINJA_LOOP, .list = pm_jinja_iterate(run, evaluate(run, node->parts[1], outer))};
    if (node->parts[2])
        loop.list = passing_items(run, node, loop.list, outer);
    jinja_scope *scope = inner_scope(run, outer);
    bool finished_a_turn = false;
    for (flow ending = GOES_ON; loop.turn < loop.list->count && ending != BREAKS; loop.turn++) {
        scope->variables.count = 0;
        pm_jinja_put(run, &scope->variables, jinja_word(pm_span_of("loop")), loop);
        assign(run, node->parts[0], loop.list->items[loop.turn], scope);
        ending = execute(run, node->parts[3], scope, out);
        finished_a_turn |= ending == GOES_ON;
    }
    return finished_a_turn ? GOES_ON : execute(run, node->parts[4], inner_scope(run, outer), out);
}

static flow execute_node(jinja_run *run, const jinja_node *node, jinja_scope *scope, jinja_builder *out) {
    switch (node->kind) {
    case NODE_PRINT:
        pm_jinja_print(run, out, evaluate(run, node->parts[0], scope));
        return GOES_ON;
    case NODE_IF:
        return execute(run, node->parts[pm_jinja_truth(evaluate(run, node->parts[0], scope)) ? 1 : 2], scope, out);
    case NODE_FOR:
        return execute_for(run, node, scope, out);
    case NODE_SET:
        assign(run, node->parts[0], evaluate(run, node->parts[1], scope), scope);
        return GOES_ON;
    case NODE_MACRO:
        pm_jinja_put(run, &scope->variables, jinja_word(node->name),
                     (jinja_value){JINJA_MACRO, .macro = node, .scope = scope});
        return GOES_ON;
    default:
        return node->kind == NODE_BREAK ? BREAKS : CONTINUES;
    }
}

static flow execute(jinja_run *run, const jinja_node *statements, jinja_scope *scope, jinja_builder *out) {
    flow ending = GOES_ON;
    pm_jinja_enter(run);
    for (const jinja_node *node = statements; node && ending == GOES_ON; node = node->next) {
        run->line = node->line;
        ending = execute_node(run, node, scope, out);
    }
    pm_jinja_leave(run);
    return ending;
}

/* In both of these, NULL for `plain_words` means that nothing is marked. */
static jinja_value import_string(jinja_run *run, pm_span text, const char *const *plain_words) {
    bool marked = plain_words != NULL;
    for (; marked && *plain_words; plain_words++)
        marked = !pm_span_is(text, *plain_words);
    if (!marked)
        return jinja_word(text);
    jinja_builder copy = {0};
    pm_jinja_append_span(run, &copy, text, true);
    return jinja_string(pm_jinja_contents(&copy));
}

static jinja_value import(jinja_run *run, const json_t *json, const char *const *plain_words) {
    if (json_is_string(json))
        return import_string(run, (pm_span){json_string_value(json), json_string_length(json)}, plain_words);
    if (json_is_integer(json))
        return jinja_integer(json_integer_value(json));
    if (json_is_number(json))
        return jinja_float(json_number_value(json));
    if (!json_is_array(json) && !json_is_object(json))
        return json_is_boolean(json) ? jinja_boolean(json_is_true(json)) : (jinja_value){JINJA_NONE};
    jinja_value value = pm_jinja_container(run, json_is_array(json) ? JINJA_LIST : JINJA_DICT);
    pm_jinja_enter(run);
    for (size_t i = 0; i < json_array_size(json); i++)
        pm_jinja_push(run, value.list, import(run, json_array_get(json, i), plain_words));
    for (void *at = json_object_iter((json_t *)json); at; at = json_object_iter_next((json_t *)json, at)) {
        pm_span key = {json_object_iter_key(at), json_object_iter_key_len(at)};
        pm_jinja_push(run, value.list, import_string(run, key, plain_words));
        pm_jinja_push(run, value.list, import(run, json_object_iter_value(at), plain_words));
    }
    pm_jinja_leave(run);
    return value;
}

/* Apart from its caller, whose variables the jump would leave indeterminate. */
static void render(jinja_run *run, pm_span source, const pm_jinja_variables *variables, pm_marked_buffer *output) {
    if (setjmp(run->way_out))
        return;
    jinja_scope settings = {*import(run, variables->settings, NULL).list};
    jinja_scope user_data = {*import(run, variables->user_data, variables->plain_words).list, &settings};
    const jinja_node *statements = pm_jinja_parse(run, pm_jinja_scan(run, source));
    pm_marked_append(output, capture(run, statements, &user_data).text);
}

pumice_status pm_jinja_render(pm_span source, const pm_jinja_variables *variables, pm_marked_buffer *output,
                              pumice_error *err) {
    jinja_run run = {.line = 1, .err = err};
    render(&run, source, variables, output);
    pm_arena_free(&run.arena);
    return run.status;
}
