/* Emits variables, and the loads and stores that reach into them.
 *
 * In checked mode every index is clamped, so no address leaves its variable. In a storage buffer, an access whose
 * index was out of range also reads zero or writes nothing, so that surplus invocations do no harm. */
#include "wgsl/emitter.h"

#include <string.h>

static wgsl_place place_of(uint32_t variable, const wgsl_type *type, wgsl_space space) {
    return (wgsl_place){.variable = variable, .variable_type = type, .type = type, .space = space};
}

void pm_emit_check_room(wgsl_emitter *emitter, uint64_t bytes) {
    if (bytes > (uint64_t)WGSL_INVOCATION_KIBIBYTES << 10)
        pm_wgsl_refuse(emitter->compiler, emitter->position,
                       "an invocation would hold %llu bytes, past the limit of %d KiB; use a buffer in place",
                       (unsigned long long)bytes, WGSL_INVOCATION_KIBIBYTES);
}

static void count_variable(wgsl_emitter *emitter, const wgsl_type *type) {
    emitter->variable_bytes += wgsl_is(type, KIND(TYPE_ARRAY) | KIND(TYPE_STRUCT)) ? type->size : 0;
    pm_emit_check_room(emitter, emitter->variable_bytes);
}

wgsl_place pm_emit_local(wgsl_emitter *emitter, const wgsl_type *type, uint32_t value) {
    count_variable(emitter, type);
    uint32_t pointer = pm_emit_pointer_type(emitter, pm_emit_type(emitter, type), SPACE_FUNCTION);
    uint32_t variable =
        pm_spirv_define(&emitter->builder, SECTION_FUNCTIONS, OP_VARIABLE, pointer, WORDS(CLASS_FUNCTION));
    wgsl_place place = place_of(variable, type, SPACE_FUNCTION);
    pm_emit_store(emitter, &place, value);
    return place;
}

static uint32_t declare_global(wgsl_emitter *emitter, uint32_t type, wgsl_space space, uint32_t initializer) {
    uint32_t words[] = {pm_emit_storage_class(space), initializer};
    uint32_t pointer = pm_emit_pointer_type(emitter, type, space);
    uint32_t id = pm_spirv_define(&emitter->builder, SECTION_GLOBALS, OP_VARIABLE, pointer, words, initializer ? 2 : 1);
    WGSL_PUSH(emitter->compiler, &emitter->interface, id);
    return id;
}

void pm_emit_bind_place(wgsl_emitter *emitter, wgsl_symbol *symbol, wgsl_place place) {
    symbol->place = WGSL_NEW(emitter->compiler, wgsl_place, 1);
    *symbol->place = place;
}

wgsl_place pm_emit_global(wgsl_emitter *emitter, wgsl_symbol *variable) {
    if (variable->place)
        return *variable->place;
    const wgsl_type *type = variable->type;
    wgsl_space space = variable->space;
    uint32_t content = pm_emit_stored_type(emitter, type, space), initializer = 0;
    uint32_t outermost = space >= SPACE_UNIFORM ? pm_emit_block_type(emitter, type, space) : content;
    if (variable->initializer && !variable->initializer->value)
        pm_emit_unset_override(emitter, variable->initializer);
    if (space == SPACE_PRIVATE)
        count_variable(emitter, type);
    if (space == SPACE_PRIVATE && !pm_emit_zeroed_by_main(variable))
        initializer =
            variable->initializer ? pm_emit_value(emitter, variable->initializer) : pm_emit_zero(emitter, type);
    wgsl_place place = place_of(declare_global(emitter, outermost, space, initializer), type, space);
    place.global = variable;
    if (outermost != content)
        place = pm_emit_step(emitter, place, type, (wgsl_step){pm_emit_u32(emitter, 0), true});
    pm_emit_bind_place(emitter, variable, place);
    WGSL_PUSH(emitter->compiler, &emitter->globals, variable);
    return place;
}

/* A constant that is indexed at run time. */
static wgsl_place table_of(wgsl_emitter *emitter, wgsl_constant *value) {
    if (!value->table) {
        count_variable(emitter, value->type);
        uint32_t content = pm_emit_constant(emitter, value);
        value->table = declare_global(emitter, pm_emit_type(emitter, value->type), SPACE_PRIVATE, content);
    }
    return place_of(value->table, value->type, SPACE_PRIVATE);
}

wgsl_place pm_emit_step(wgsl_emitter *emitter, wgsl_place place, const wgsl_type *type, wgsl_step step) {
    wgsl_step *steps = WGSL_NEW(emitter->compiler, wgsl_step, place.step_count + 1);
    if (place.step_count)
        memcpy(steps, place.steps, place.step_count * sizeof *steps);
    steps[place.step_count++] = step;
    place.steps = steps;
    place.type = type;
    return place;
}

wgsl_place pm_emit_member(wgsl_emitter *emitter, wgsl_place place, uint32_t member) {
    return pm_emit_step(emitter, place, pm_wgsl_part_type(place.type, member),
                        (wgsl_step){pm_emit_u32(emitter, member), true});
}

uint32_t pm_emit_length(wgsl_emitter *emitter, const wgsl_place *place) {
    const wgsl_type *u32 = SCALAR(emitter, TYPE_U32), *outermost = place->variable_type;
    if (place->type->kind == TYPE_SUBGROUP_MATRIX)
        return COMPUTE(emitter, OP_SUBGROUP_MATRIX_LENGTH, u32, pm_emit_type(emitter, place->type));
    if (place->type->count)
        return pm_emit_u32(emitter, place->type->count);
    uint32_t member = outermost->kind == TYPE_STRUCT ? outermost->count - 1 : 0;
    return COMPUTE(emitter, OP_ARRAY_LENGTH, u32, place->variable, member);
}

uint32_t pm_emit_index(wgsl_emitter *emitter, const wgsl_expression *index) {
    if (index->value)
        return pm_emit_u32(emitter, (uint32_t)index->value->scalar.u);
    return pm_emit_convert(emitter, pm_emit_value(emitter, index), index->type, SCALAR(emitter, TYPE_U32));
}

uint32_t pm_emit_clamp_index(wgsl_emitter *emitter, uint32_t index, uint32_t length) {
    const wgsl_type *u32 = SCALAR(emitter, TYPE_U32);
    uint32_t last = COMPUTE(emitter, OP_I_SUB, u32, length, pm_emit_u32(emitter, 1));
    return COMPUTE(emitter, OP_EXT_INST, u32, emitter->glsl, GLSL_U_MIN, index, last);
}

void pm_emit_add_guard(wgsl_emitter *emitter, wgsl_place *place, uint32_t condition) {
    place->guard = place->guard ? COMPUTE(emitter, OP_LOGICAL_AND, SCALAR(emitter, TYPE_BOOL), place->guard, condition)
                                : condition;
}

static wgsl_place emit_element(wgsl_emitter *emitter, const wgsl_expression *access) {
    wgsl_place place = pm_emit_place(emitter, access->left);
    uint32_t index = pm_emit_index(emitter, access->right);
    bool proven = access->right->value && place.type->count && place.type->kind != TYPE_SUBGROUP_MATRIX;
    if (emitter->checked && !proven) {
        uint32_t length = pm_emit_length(emitter, &place);
        if (place.space == SPACE_STORAGE)
            pm_emit_add_guard(emitter, &place,
                              COMPUTE(emitter, OP_U_LESS_THAN, SCALAR(emitter, TYPE_BOOL), index, length));
        index = pm_emit_clamp_index(emitter, index, length);
    }
    return pm_emit_step(emitter, place, place.type->element, (wgsl_step){index, false});
}

bool pm_emit_has_place(const wgsl_expression *expression) {
    if (expression->value)
        return false;
    if (expression->reference)
        return true;
    if (expression->kind == EXPRESSION_INDEX && expression->left->type->kind != TYPE_VECTOR &&
        (!expression->right->value || expression->left->type->kind == TYPE_SUBGROUP_MATRIX))
        return true;
    return (expression->kind == EXPRESSION_INDEX || expression->kind == EXPRESSION_MEMBER) &&
           pm_emit_has_place(expression->left);
}

wgsl_place pm_emit_place(wgsl_emitter *emitter, const wgsl_expression *expression) {
    wgsl_symbol *symbol = expression->symbol;
    emitter->position = expression->position;
    if (expression->value)
        return table_of(emitter, expression->value);
    if (expression->kind == EXPRESSION_NAME && symbol->kind == SYMBOL_VAR && symbol->global)
        return pm_emit_global(emitter, symbol);
    if (expression->kind == EXPRESSION_NAME && symbol->place)
        return *symbol->place;
    if (expression->kind == EXPRESSION_UNARY &&
        (expression->operation == TOKEN_STAR || expression->operation == TOKEN_AND))
        return pm_emit_place(emitter, expression->left);
    if (expression->kind == EXPRESSION_INDEX)
        return emit_element(emitter, expression);
    if (expression->kind == EXPRESSION_MEMBER)
        return pm_emit_member(emitter, pm_emit_place(emitter, expression->left), expression->selection[0]);
    return pm_emit_local(emitter, expression->type, pm_emit_value(emitter, expression));
}

uint32_t pm_emit_pointer(wgsl_emitter *emitter, const wgsl_place *place, bool reads, bool writes) {
    if (place->global) {
        place->global->read |= reads;
        place->global->written |= writes;
    }
    if (!place->step_count)
        return place->variable;
    uint32_t *words = WGSL_NEW(emitter->compiler, uint32_t, place->step_count + 1);
    words[0] = place->variable;
    for (uint32_t i = 0; i < place->step_count; i++)
        words[i + 1] = place->steps[i].index;
    uint32_t type =
        pm_emit_pointer_type(emitter, pm_emit_stored_type(emitter, place->type, place->space), place->space);
    return pm_spirv_define(&emitter->builder, SECTION_BODY, OP_ACCESS_CHAIN, type, words, place->step_count + 1);
}

size_t pm_emit_memory_operands(wgsl_emitter *emitter, const wgsl_place *place, bool stores, uint32_t *operands) {
    bool shared_buffer = place->space == SPACE_STORAGE && place->global->writable;
    if (place->space == SPACE_STORAGE && pm_wgsl_attribute(place->global->attributes, "coherent"))
        operands[1] = emitter->device_scope;
    else if (place->space == SPACE_WORKGROUP || (shared_buffer && emitter->program->calls_storage_barrier))
        operands[1] = pm_emit_u32(emitter, SCOPE_WORKGROUP);
    else
        return 0;
    operands[0] = ACCESS_NON_PRIVATE_POINTER | (stores ? ACCESS_MAKE_POINTER_AVAILABLE : ACCESS_MAKE_POINTER_VISIBLE);
    return 2;
}

uint32_t pm_emit_load(wgsl_emitter *emitter, const wgsl_place *place) {
    const wgsl_type *type = place->type;
    pm_emit_check_room(emitter, type->size);
    uint32_t words[3] = {pm_emit_pointer(emitter, place, true, false)};
    size_t count = 1 + pm_emit_memory_operands(emitter, place, false, words + 1);
    uint32_t stored_type = pm_emit_stored_type(emitter, type, place->space);
    uint32_t value = pm_spirv_define(&emitter->builder, SECTION_BODY, OP_LOAD, stored_type, words, count);
    if (stored_type != pm_emit_type(emitter, type))
        value = COMPUTE(emitter, OP_COPY_LOGICAL, type, value);
    value = pm_emit_convert(emitter, value, type, pm_wgsl_widened(emitter->compiler, type));
    return place->guard ? COMPUTE(emitter, OP_SELECT, type, place->guard, value, pm_emit_zero(emitter, type)) : value;
}

void pm_emit_store(wgsl_emitter *emitter, const wgsl_place *place, uint32_t value) {
    const wgsl_type *type = place->type;
    if (pm_emit_zeroed_in_loops(type) && value == pm_wgsl_zero(emitter->compiler, type)->id) {
        pm_emit_zero_fill(emitter, *place, pm_emit_u32(emitter, 0), 1);
        return;
    }
    uint32_t stored_type = pm_emit_stored_type(emitter, type, place->space);
    if (stored_type != pm_emit_type(emitter, type))
        value = pm_spirv_define(&emitter->builder, SECTION_BODY, OP_COPY_LOGICAL, stored_type, WORDS(value));
    value = pm_emit_convert(emitter, value, pm_wgsl_widened(emitter->compiler, type), type);
    wgsl_branch branch = pm_emit_begin_if(emitter, place->guard);
    uint32_t words[4] = {pm_emit_pointer(emitter, place, false, true), value};
    size_t count = 2 + pm_emit_memory_operands(emitter, place, true, words + 2);
    pm_spirv_put(&emitter->builder, SECTION_BODY, OP_STORE, words, count);
    pm_emit_end_if(emitter, branch, NULL, 0, 0);
}
