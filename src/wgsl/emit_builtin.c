/* Emits calls of built-in functions. */
#include "wgsl/emitter.h"

static uint32_t emit_formula(wgsl_emitter *emitter, const wgsl_expression *call) {
    uint32_t *arguments = pm_emit_arguments(emitter, call);
    for (size_t i = 0; i < call->arguments.count; i++)
        call->symbol[i].id = arguments[i];
    return pm_emit_value(emitter, call->right);
}

static uint32_t emit_plain(wgsl_emitter *emitter, const wgsl_expression *call) {
    uint32_t *arguments = pm_emit_arguments(emitter, call);
    uint32_t opcode = pm_wgsl_opcode_for(call->builtin->opcodes, call->arguments.items[0]->type);
    size_t count = call->arguments.count;
    uint32_t words[6] = {emitter->glsl, opcode};
    for (size_t i = 0; i < count; i++)
        words[i + 2] = arguments[i];
    uint32_t result = call->builtin->form == FORM_CORE
                          ? pm_emit_instruction(emitter, opcode, call->type, arguments, count)
                          : pm_emit_instruction(emitter, OP_EXT_INST, call->type, words, count + 2);
    return pm_emit_keep_exact(emitter, call->type, result);
}

static uint32_t emit_packed_dot(wgsl_emitter *emitter, const wgsl_expression *call) {
    enum { FORMAT_4X8 = 0 };
    uint32_t *arguments = pm_emit_arguments(emitter, call);
    pm_emit_feature(emitter, PUMICE_FEATURE_DOT, CAPABILITY_DOT_PRODUCT, "SPV_KHR_integer_dot_product");
    pm_emit_feature(emitter, PUMICE_FEATURE_DOT, CAPABILITY_DOT_PRODUCT_INPUT4X8_BIT_PACKED, NULL);
    return COMPUTE(emitter, call->builtin->opcodes[0], call->type, arguments[0], arguments[1], FORMAT_4X8);
}

void pm_emit_barrier(wgsl_emitter *emitter, uint32_t scope, uint32_t memory) {
    if (scope == SCOPE_SUBGROUP)
        pm_emit_feature(emitter, PUMICE_FEATURE_SUBGROUPS, CAPABILITY_SUBGROUP, NULL);
    uint32_t scope_id = pm_emit_u32(emitter, scope);
    EMIT(emitter, OP_CONTROL_BARRIER, scope_id, scope_id, pm_emit_u32(emitter, SEMANTICS_ACQUIRE_RELEASE | memory));
}

static void require_atomic(wgsl_emitter *emitter, const wgsl_place *place) {
    const wgsl_type *scalar = place->type->element;
    if (scalar->size == 8)
        pm_emit_feature(emitter, PUMICE_FEATURE_ATOMIC_I64, CAPABILITY_INT64_ATOMICS, NULL);
    if (scalar->kind != TYPE_F32)
        return;
    if (place->space != SPACE_STORAGE)
        pm_wgsl_refuse(emitter->compiler, emitter->position, "f32 atomics work only in storage buffers");
    pm_emit_feature(emitter, PUMICE_FEATURE_ATOMIC_F32, CAPABILITY_ATOMIC_FLOAT32_ADD,
                    "SPV_EXT_shader_atomic_float_add");
}

/* Atomics are relaxed. `operand` and `expected` are 0 where the operation has none. */
static uint32_t emit_atomic_operation(wgsl_emitter *emitter, const wgsl_place *place, uint32_t opcode, uint32_t operand,
                                      uint32_t expected) {
    const wgsl_type *scalar = opcode == OP_ATOMIC_STORE ? NULL : place->type->element;
    require_atomic(emitter, place);
    wgsl_branch branch = pm_emit_begin_if(emitter, place->guard);
    uint32_t pointer = pm_emit_pointer(emitter, place, scalar, operand), relaxed = pm_emit_u32(emitter, 0), result = 0;
    uint32_t scope = place->space == SPACE_STORAGE ? emitter->device_scope : pm_emit_u32(emitter, SCOPE_WORKGROUP);
    if (!scalar)
        EMIT(emitter, opcode, pointer, scope, relaxed, operand);
    else if (expected)
        result = COMPUTE(emitter, opcode, scalar, pointer, scope, relaxed, relaxed, operand, expected);
    else if (operand)
        result = COMPUTE(emitter, opcode, scalar, pointer, scope, relaxed, operand);
    else
        result = COMPUTE(emitter, opcode, scalar, pointer, scope, relaxed);
    return pm_emit_end_if(emitter, branch, scalar, result, 0);
}

static uint32_t emit_atomic(wgsl_emitter *emitter, const wgsl_expression *call) {
    wgsl_expression **arguments = call->arguments.items;
    size_t count = call->arguments.count;
    wgsl_place place = pm_emit_place(emitter, arguments[0]);
    const wgsl_type *scalar = place.type->element;
    uint32_t opcode = pm_wgsl_opcode_for(call->builtin->opcodes, scalar);
    uint32_t expected = count == 3 ? pm_emit_value(emitter, arguments[1]) : 0;
    uint32_t operand = count > 1 ? pm_emit_value(emitter, arguments[count - 1]) : 0;
    emitter->position = call->position;
    if (opcode == OP_ATOMIC_I_SUB && scalar->kind == TYPE_F32) {
        opcode = OP_ATOMIC_F_ADD;
        operand = COMPUTE(emitter, OP_F_NEGATE, scalar, operand);
    }
    uint32_t old = emit_atomic_operation(emitter, &place, opcode, operand, expected);
    if (!expected)
        return old;
    uint32_t exchanged = COMPUTE(emitter, OP_I_EQUAL, SCALAR(emitter, TYPE_BOOL), old, expected);
    return COMPUTE(emitter, OP_COMPOSITE_CONSTRUCT, call->type, old, exchanged);
}

static uint32_t emit_uniform_load(wgsl_emitter *emitter, const wgsl_expression *call) {
    wgsl_place place = pm_emit_place(emitter, call->arguments.items[0]);
    pm_emit_barrier(emitter, SCOPE_WORKGROUP, SEMANTICS_WORKGROUP_MEMORY);
    uint32_t value = pm_emit_load(emitter, &place);
    pm_emit_barrier(emitter, SCOPE_WORKGROUP, SEMANTICS_WORKGROUP_MEMORY);
    return value;
}

static uint32_t emit_subgroup(wgsl_emitter *emitter, const wgsl_expression *call) {
    const wgsl_builtin *builtin = call->builtin;
    pm_emit_feature(emitter, PUMICE_FEATURE_SUBGROUPS, builtin->capability, NULL);
    uint32_t words[3] = {pm_emit_u32(emitter, SCOPE_SUBGROUP)};
    size_t count = 1;
    if (builtin->capability == CAPABILITY_SUBGROUP_ARITHMETIC)
        words[count++] = builtin->group_operation;
    if (call->arguments.count)
        words[count++] = pm_emit_value(emitter, call->arguments.items[0]);
    else if (builtin->opcodes[0] == OP_SUBGROUP_BALLOT)
        words[count++] = pm_emit_bool(emitter, true);
    if (call->arguments.count == 2)
        words[2] = pm_emit_index(emitter, call->arguments.items[count++ - 1]);
    return pm_emit_instruction(emitter, pm_wgsl_opcode_for(builtin->opcodes, call->type), call->type, words, count);
}

static uint32_t emit_quad_broadcast(wgsl_emitter *emitter, const wgsl_expression *call) {
    const wgsl_type *u32 = SCALAR(emitter, TYPE_U32);
    pm_emit_feature(emitter, PUMICE_FEATURE_SUBGROUPS, CAPABILITY_SUBGROUP_SHUFFLE, NULL);
    uint32_t value = pm_emit_value(emitter, call->arguments.items[0]);
    uint32_t corner = pm_emit_index(emitter, call->arguments.items[1]);
    uint32_t lane = pm_emit_input(emitter, pm_wgsl_find_input("subgroup_invocation_id"));
    uint32_t source =
        COMPUTE(emitter, OP_BIT_FIELD_INSERT, u32, lane, corner, pm_emit_u32(emitter, 0), pm_emit_u32(emitter, 2));
    return COMPUTE(emitter, OP_SUBGROUP_SHUFFLE, call->type, pm_emit_u32(emitter, SCOPE_SUBGROUP), value, source);
}

/* Whether `lines` runs of `line_bytes` each, `stride` elements apart from `offset` on, all lie inside the array. No
 * step can overflow unless an earlier one has already failed. */
static uint32_t matrix_fits(wgsl_emitter *emitter, const wgsl_place *array, uint32_t offset, uint32_t stride,
                            uint32_t lines, uint32_t line_bytes) {
    const wgsl_type *u32 = SCALAR(emitter, TYPE_U32), *flag = SCALAR(emitter, TYPE_BOOL);
    uint32_t line = pm_emit_u32(emitter, PM_DIVIDE_UP(line_bytes, array->type->element->size));
    uint32_t length = pm_emit_length(emitter, array);
    uint32_t last_start = COMPUTE(emitter, OP_I_SUB, u32, length, line);
    uint32_t fits = COMPUTE(emitter, OP_U_LESS_THAN_EQUAL, flag, line, length);
    fits =
        COMPUTE(emitter, OP_LOGICAL_AND, flag, fits, COMPUTE(emitter, OP_U_LESS_THAN_EQUAL, flag, offset, last_start));
    if (lines == 1)
        return fits;
    uint32_t room = COMPUTE(emitter, OP_I_SUB, u32, last_start, offset);
    uint32_t widest = COMPUTE(emitter, OP_U_DIV, u32, room, pm_emit_u32(emitter, lines - 1));
    return COMPUTE(emitter, OP_LOGICAL_AND, flag, fits, COMPUTE(emitter, OP_U_LESS_THAN_EQUAL, flag, stride, widest));
}

static uint32_t emit_matrix_access(wgsl_emitter *emitter, const wgsl_expression *call) {
    bool stores = call->builtin->form == FORM_MATRIX_STORE;
    wgsl_expression **arguments = call->arguments.items, *order = arguments[2 + stores];
    if (!order->value)
        pm_emit_unset_override(emitter, order);
    bool column_major = order->value->scalar.u;
    const wgsl_type *type = stores ? arguments[2]->type : call->type;
    wgsl_place place = pm_emit_place(emitter, arguments[0]);
    uint32_t offset = pm_emit_value(emitter, arguments[1]), words[6] = {0}, result = 0;
    size_t count = 1;
    if (stores)
        words[count++] = pm_emit_value(emitter, arguments[2]);
    words[count++] = pm_emit_u32(emitter, column_major);
    uint32_t stride = words[count++] = pm_emit_value(emitter, arguments[3 + stores]);
    count += pm_emit_memory_operands(emitter, &place, stores, words + count);
    uint32_t lines = column_major ? type->count : type->rows, across = column_major ? type->rows : type->count;
    if (emitter->checked)
        pm_emit_add_guard(emitter, &place,
                          matrix_fits(emitter, &place, offset, stride, lines, across * type->element->size));
    wgsl_branch branch = pm_emit_begin_if(emitter, place.guard);
    place = pm_emit_step(emitter, place, place.type->element, (wgsl_step){offset, false});
    words[0] = pm_emit_pointer(emitter, &place, !stores, stores);
    if (stores)
        pm_spirv_put(&emitter->builder, SECTION_BODY, OP_SUBGROUP_MATRIX_STORE, words, count);
    else
        result = pm_emit_instruction(emitter, OP_SUBGROUP_MATRIX_LOAD, type, words, count);
    return pm_emit_end_if(emitter, branch, call->type, result, 0);
}

static uint32_t emit_matrix_product(wgsl_emitter *emitter, const wgsl_expression *call) {
    uint32_t *arguments = pm_emit_arguments(emitter, call);
    uint32_t sum = call->arguments.count == 3 ? arguments[2] : pm_emit_zero(emitter, call->type);
    const wgsl_type *types[] = {call->arguments.items[0]->type, call->arguments.items[1]->type, call->type, call->type};
    pm_emit_require_shape(emitter, types, PM_COUNT(types));
    uint32_t signs = 0; /* a bit for each of left, right, sum and result */
    for (uint32_t i = 0; i < PM_COUNT(types); i++)
        signs |= (uint32_t)wgsl_is(types[i]->element, KIND(TYPE_I8) | KIND(TYPE_I32)) << i;
    uint32_t words[] = {arguments[0], arguments[1], sum, signs};
    return pm_emit_instruction(emitter, OP_SUBGROUP_MATRIX_MUL_ADD, call->type, words, signs ? 4 : 3);
}

uint32_t pm_emit_builtin(wgsl_emitter *emitter, const wgsl_expression *call) {
    const wgsl_builtin *builtin = call->builtin;
    if (call->right)
        return emit_formula(emitter, call);
    switch (builtin->form) {
    case FORM_SELECT: {
        uint32_t *arguments = pm_emit_arguments(emitter, call);
        return COMPUTE(emitter, OP_SELECT, call->type, arguments[2], arguments[1], arguments[0]);
    }
    case FORM_PACKED_DOT:
        return emit_packed_dot(emitter, call);
    case FORM_BITCAST: {
        uint32_t value = pm_emit_arguments(emitter, call)[0];
        return call->arguments.items[0]->type == call->type ? value : COMPUTE(emitter, OP_BITCAST, call->type, value);
    }
    case FORM_ATOMIC:
        return emit_atomic(emitter, call);
    case FORM_SUBGROUP:
        return emit_subgroup(emitter, call);
    case FORM_QUAD_BROADCAST:
        return emit_quad_broadcast(emitter, call);
    case FORM_BARRIER:
        pm_emit_barrier(emitter, builtin->scope, builtin->memory);
        return 0;
    case FORM_FENCE:
        EMIT(emitter, OP_MEMORY_BARRIER, emitter->device_scope,
             pm_emit_u32(emitter, SEMANTICS_ACQUIRE_RELEASE | builtin->memory));
        return 0;
    case FORM_ARRAY_LENGTH: {
        wgsl_place array = pm_emit_place(emitter, call->arguments.items[0]);
        return pm_emit_length(emitter, &array);
    }
    case FORM_UNIFORM_LOAD:
        return emit_uniform_load(emitter, call);
    case FORM_MATRIX_LOAD:
    case FORM_MATRIX_STORE:
        return emit_matrix_access(emitter, call);
    case FORM_MATRIX_MULTIPLY:
        return emit_matrix_product(emitter, call);
    case FORM_MATRIX_LENGTH:
        return pm_emit_length(emitter, &(wgsl_place){.type = call->left->arguments.items[0]->type});
    default:
        return emit_plain(emitter, call);
    }
}
