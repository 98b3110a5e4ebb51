/* Emits functions and calls. A pointer argument travels as its function variable, if it has one, its indices, and its
 * guard; the rest of it is built into the callee's instance. */
#include "wgsl/emitter.h"

#include <string.h>

static bool same_route(const wgsl_place *a, const wgsl_place *b) {
    if (a->global != b->global || a->variable_type != b->variable_type || a->step_count != b->step_count ||
        !a->guard != !b->guard)
        return false;
    for (uint32_t i = 0; i < a->step_count; i++)
        if (a->steps[i].fixed != b->steps[i].fixed || (a->steps[i].fixed && a->steps[i].index != b->steps[i].index))
            return false;
    return true;
}

static bool is_pointer(const wgsl_symbol *parameter) {
    return parameter->type->kind == TYPE_POINTER;
}

uint32_t pm_emit_instance(wgsl_emitter *emitter, wgsl_symbol *function, wgsl_place *pointers) {
    size_t known = 0;
    for (const wgsl_instance *instance = function->instances; instance; instance = instance->next, known++) {
        bool same = true;
        for (size_t i = 0; same && i < function->members.count; i++)
            same = !is_pointer(function->members.items[i]) || same_route(&instance->pointers[i], &pointers[i]);
        if (same)
            return instance->id;
    }
    if (known == WGSL_INSTANCE_LIMIT)
        pm_wgsl_refuse(emitter->compiler, function->position,
                       "'%s' receives more than the limit of %d combinations of pointers", function->name->text,
                       WGSL_INSTANCE_LIMIT);
    wgsl_instance *instance = WGSL_NEW(emitter->compiler, wgsl_instance, 1);
    *instance = (wgsl_instance){function, pointers, pm_spirv_id(&emitter->builder), function->instances};
    function->instances = instance;
    WGSL_PUSH(emitter->compiler, &emitter->instances, instance);
    return instance->id;
}

/* A part of a pointer that is passed at run time. */
typedef struct passed {
    uint32_t type, *id;
} passed;
typedef PM_LIST(passed) passed_list;

static void list_passed_parts(wgsl_emitter *emitter, wgsl_place *place, passed_list *list) {
    wgsl_compiler *compiler = emitter->compiler;
    if (!place->global) {
        uint32_t type = pm_emit_pointer_type(emitter, pm_emit_type(emitter, place->variable_type), SPACE_FUNCTION);
        WGSL_PUSH(compiler, list, (passed){type, &place->variable});
    }
    for (uint32_t i = 0; i < place->step_count; i++)
        if (!place->steps[i].fixed)
            WGSL_PUSH(compiler, list,
                      (passed){pm_emit_type(emitter, SCALAR(emitter, TYPE_U32)), &place->steps[i].index});
    if (place->guard)
        WGSL_PUSH(compiler, list, (passed){pm_emit_type(emitter, SCALAR(emitter, TYPE_BOOL)), &place->guard});
}

static bool has_return(const wgsl_statement *first, const wgsl_statement *end) {
    for (const wgsl_statement *statement = first; statement != end; statement = statement->next)
        if (statement->kind == STATEMENT_RETURN || has_return(statement->body, NULL) ||
            has_return(statement->other, NULL))
            return true;
    return false;
}

/* The body's last statement if that is a return, else NULL. */
static const wgsl_statement *final_return(const wgsl_symbol *function) {
    const wgsl_statement *last = function->body;
    while (last && last->next)
        last = last->next;
    return last && last->kind == STATEMENT_RETURN ? last : NULL;
}

/* NVIDIA's compiler optimises a kernel poorly once its calls nest seven deep, so functions with one way out are emitted
 * in place. The limits bound our stack and the module. Checked kernels keep their calls, so that their variables count
 * once. */
static bool suits_inlining(const wgsl_emitter *emitter, const wgsl_symbol *function) {
    enum { MOST_DEPTH = 3, MOST_WORDS = 1 << 18 };
    const spirv_words *sections = emitter->builder.sections;
    return !emitter->checked && emitter->inlined_depth < MOST_DEPTH &&
           sections[SECTION_FUNCTIONS].count + sections[SECTION_BODY].count < MOST_WORDS &&
           !has_return(function->body, final_return(function));
}

static uint32_t emit_in_place(wgsl_emitter *emitter, const wgsl_expression *call) {
    const wgsl_symbol *function = call->symbol;
    wgsl_place *pointers = WGSL_NEW(emitter->compiler, wgsl_place, call->arguments.count);
    uint32_t *values = WGSL_NEW(emitter->compiler, uint32_t, call->arguments.count);
    for (size_t i = 0; i < call->arguments.count; i++)
        if (is_pointer(function->members.items[i]))
            pointers[i] = pm_emit_place(emitter, call->arguments.items[i]);
        else
            values[i] = pm_emit_value(emitter, call->arguments.items[i]);
    uint64_t variable_bytes = emitter->variable_bytes; /* the function's own end with it */
    for (size_t i = 0; i < call->arguments.count; i++)
        if (is_pointer(function->members.items[i]))
            pm_emit_bind_place(emitter, function->members.items[i], pointers[i]);
        else
            pm_emit_bind_value(emitter, function->members.items[i], values[i]);

    bool caller_is_exact = emitter->exact;
    emitter->exact = pm_wgsl_attribute(function->attributes, "exact");
    emitter->inlined_depth++;
    const wgsl_statement *last = final_return(function);
    pm_emit_statements_before(emitter, function->body, last);
    uint32_t result = last && last->value ? pm_emit_value(emitter, last->value) : 0;
    emitter->inlined_depth--;
    emitter->exact = caller_is_exact;
    emitter->variable_bytes = variable_bytes;
    return result || !function->type ? result : pm_emit_zero(emitter, function->type);
}

uint32_t pm_emit_call(wgsl_emitter *emitter, const wgsl_expression *call) {
    if (suits_inlining(emitter, call->symbol))
        return emit_in_place(emitter, call);
    wgsl_compiler *compiler = emitter->compiler;
    wgsl_place *pointers = WGSL_NEW(compiler, wgsl_place, call->arguments.count);
    spirv_words words = {0};
    WGSL_PUSH(compiler, &words, 0);
    for (size_t i = 0; i < call->arguments.count; i++) {
        const wgsl_expression *argument = call->arguments.items[i];
        passed_list parts = {0};
        if (argument->type->kind == TYPE_POINTER) {
            pointers[i] = pm_emit_place(emitter, argument);
            list_passed_parts(emitter, &pointers[i], &parts);
        } else {
            WGSL_PUSH(compiler, &words, pm_emit_value(emitter, argument));
        }
        for (size_t part = 0; part < parts.count; part++)
            WGSL_PUSH(compiler, &words, *parts.items[part].id);
    }
    if (words.count - 1 > WGSL_PARAMETER_LIMIT)
        pm_wgsl_refuse(compiler, call->position, "with its pointers' indices, this call passes more than %d values",
                       WGSL_PARAMETER_LIMIT);
    words.items[0] = pm_emit_instance(emitter, call->symbol, pointers);
    return pm_emit_instruction(emitter, OP_FUNCTION_CALL, call->type, words.items, words.count);
}

/* Gives each pointer parameter a place of its own, and lists where the ids of the SPIR-V parameters go. */
static passed_list list_parameters(wgsl_emitter *emitter, const wgsl_instance *instance) {
    passed_list list = {0};
    for (size_t i = 0; i < instance->function->members.count; i++) {
        wgsl_symbol *parameter = instance->function->members.items[i];
        emitter->position = parameter->position;
        if (!is_pointer(parameter)) {
            WGSL_PUSH(emitter->compiler, &list, (passed){pm_emit_type(emitter, parameter->type), &parameter->id});
            continue;
        }
        wgsl_place place = instance->pointers[i];
        place.steps = WGSL_NEW(emitter->compiler, wgsl_step, place.step_count);
        if (place.step_count)
            memcpy(place.steps, instance->pointers[i].steps, place.step_count * sizeof(wgsl_step));
        pm_emit_bind_place(emitter, parameter, place);
        list_passed_parts(emitter, parameter->place, &list);
    }
    return list;
}

void pm_emit_begin_function(wgsl_emitter *emitter, uint32_t id, const uint32_t *types, size_t count, uint32_t *ids) {
    spirv_builder *builder = &emitter->builder;
    uint32_t type = pm_spirv_declare(builder, OP_TYPE_FUNCTION, 0, types, count);
    pm_spirv_put(builder, SECTION_FUNCTIONS, OP_FUNCTION, WORDS(types[0], id, 0, type));
    for (size_t i = 1; i < count; i++)
        ids[i - 1] = pm_spirv_define(builder, SECTION_FUNCTIONS, OP_FUNCTION_PARAMETER, types[i], NO_WORDS);
    builder->block = pm_spirv_define(builder, SECTION_FUNCTIONS, OP_LABEL, 0, NO_WORDS);
}

void pm_emit_function(wgsl_emitter *emitter, const wgsl_instance *instance) {
    const wgsl_symbol *function = instance->function;
    passed_list parameters = list_parameters(emitter, instance);
    uint32_t *types = WGSL_NEW(emitter->compiler, uint32_t, parameters.count + 1);
    uint32_t *ids = WGSL_NEW(emitter->compiler, uint32_t, parameters.count);
    types[0] = pm_emit_type(emitter, function->type);
    for (size_t i = 0; i < parameters.count; i++)
        types[i + 1] = parameters.items[i].type;
    pm_emit_begin_function(emitter, instance->id, types, parameters.count + 1, ids);
    for (size_t i = 0; i < parameters.count; i++)
        *parameters.items[i].id = ids[i];
    for (size_t i = 0; i < function->members.count; i++)
        if (!is_pointer(function->members.items[i]))
            pm_emit_bind_value(emitter, function->members.items[i], function->members.items[i]->id);
    emitter->exact = pm_wgsl_attribute(function->attributes, "exact");
    pm_emit_statements(emitter, function->body);
    if (emitter->builder.block)
        pm_spirv_jump(&emitter->builder, function->type ? OP_UNREACHABLE : OP_RETURN, NO_WORDS);
    pm_spirv_end_function(&emitter->builder);
}
