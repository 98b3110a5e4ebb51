/* Emits operators, conversions and constructors, with the guards that give the standard's results in checked mode. */
#include "wgsl/emitter.h"

uint32_t pm_emit_instruction(wgsl_emitter *emitter, uint32_t opcode, const wgsl_type *type, const uint32_t *words,
                             size_t count) {
    return pm_spirv_define(&emitter->builder, SECTION_BODY, opcode, pm_emit_type(emitter, type), words, count);
}

uint32_t pm_emit_keep_exact(wgsl_emitter *emitter, const wgsl_type *type, uint32_t id) {
    if (emitter->exact && wgsl_is(pm_wgsl_leaf(type), FLOAT_KINDS))
        DECORATE(emitter, id, DECORATION_NO_CONTRACTION);
    return id;
}

void pm_emit_unset_override(wgsl_emitter *emitter, const wgsl_expression *expression) {
    for (;;) {
        const wgsl_expression *unknown = NULL;
        if (expression->kind == EXPRESSION_NAME)
            unknown = expression->symbol->initializer;
        else if (expression->kind >= EXPRESSION_CONSTRUCT)
            for (size_t i = 0; !unknown; i++)
                unknown = expression->arguments.items[i]->value ? NULL : expression->arguments.items[i];
        else
            unknown = expression->left->value ? expression->right : expression->left;
        if (!unknown)
            pm_wgsl_stop(emitter->compiler, PUMICE_ERR_ARGUMENT, expression->symbol->position,
                         "the override '%s' has no default, and was given no value", expression->name->text);
        expression = unknown;
    }
}

/* Repeats a scalar across the lanes of `shape`, if that is a vector and the value is not. */
static uint32_t spread(wgsl_emitter *emitter, uint32_t value, const wgsl_type *type, const wgsl_type *shape) {
    if (type->kind == TYPE_VECTOR || shape->kind != TYPE_VECTOR)
        return value;
    return pm_emit_instruction(emitter, OP_COMPOSITE_CONSTRUCT, pm_wgsl_with_leaf(emitter->compiler, shape, type),
                               (uint32_t[]){value, value, value, value}, shape->count);
}

static uint32_t convert_float_to_integer(wgsl_emitter *emitter, uint32_t value, const wgsl_type *from,
                                         const wgsl_type *to) {
    const wgsl_type *source = pm_wgsl_leaf(from), *target = pm_wgsl_leaf(to);
    if (emitter->checked) {
        uint32_t low = pm_emit_repeated(emitter, from, (wgsl_scalar){.f = pm_wgsl_conversion_floor(source, target)});
        uint32_t high = pm_emit_repeated(emitter, from, (wgsl_scalar){.f = pm_wgsl_conversion_ceiling(source, target)});
        value = COMPUTE(emitter, OP_EXT_INST, from, emitter->glsl, GLSL_F_CLAMP, value, low, high);
    }
    return COMPUTE(emitter, wgsl_is(target, SIGNED_KINDS) ? OP_CONVERT_F_TO_S : OP_CONVERT_F_TO_U, to, value);
}

static uint32_t convert_integer(wgsl_emitter *emitter, uint32_t value, const wgsl_type *from, const wgsl_type *to) {
    const wgsl_type *source = pm_wgsl_leaf(from), *target = pm_wgsl_leaf(to);
    if (source->size == target->size)
        return COMPUTE(emitter, OP_BITCAST, to, value);
    if (source->size > target->size || wgsl_is(source, SIGNED_KINDS | KIND(TYPE_I8)))
        return COMPUTE(emitter, OP_S_CONVERT, to, value);
    const wgsl_type *wide = pm_wgsl_with_kind(emitter->compiler, to, target->size == 8 ? TYPE_U64 : TYPE_U32);
    return pm_emit_convert(emitter, COMPUTE(emitter, OP_U_CONVERT, wide, value), wide, to);
}

static uint32_t convert_matrix(wgsl_emitter *emitter, uint32_t value, const wgsl_type *from, const wgsl_type *to) {
    uint32_t columns[4];
    for (uint32_t i = 0; i < to->count; i++)
        columns[i] = COMPUTE(emitter, OP_F_CONVERT, to->element,
                             COMPUTE(emitter, OP_COMPOSITE_EXTRACT, from->element, value, i));
    return pm_emit_instruction(emitter, OP_COMPOSITE_CONSTRUCT, to, columns, to->count);
}

uint32_t pm_emit_convert(wgsl_emitter *emitter, uint32_t value, const wgsl_type *from, const wgsl_type *to) {
    if (from == to)
        return value;
    if (to->kind == TYPE_MATRIX)
        return convert_matrix(emitter, value, from, to);
    const wgsl_type *source = pm_wgsl_leaf(from), *target = pm_wgsl_leaf(to);
    bool from_float = wgsl_is(source, FLOAT_KINDS), to_float = wgsl_is(target, FLOAT_KINDS);
    if (target->kind == TYPE_BOOL)
        return COMPUTE(emitter, from_float ? OP_F_UNORD_NOT_EQUAL : OP_I_NOT_EQUAL, to, value,
                       pm_emit_zero(emitter, from));
    if (source->kind == TYPE_BOOL) {
        uint32_t one = pm_emit_repeated(emitter, to, to_float ? (wgsl_scalar){.f = 1} : (wgsl_scalar){.u = 1});
        return COMPUTE(emitter, OP_SELECT, to, value, one, pm_emit_zero(emitter, to));
    }
    if (from_float)
        return to_float ? COMPUTE(emitter, OP_F_CONVERT, to, value)
                        : convert_float_to_integer(emitter, value, from, to);
    if (to_float)
        return COMPUTE(emitter, wgsl_is(source, SIGNED_KINDS) ? OP_CONVERT_S_TO_F : OP_CONVERT_U_TO_F, to, value);
    return convert_integer(emitter, value, from, to);
}

static uint32_t emit_unary(wgsl_emitter *emitter, const wgsl_expression *unary) {
    const wgsl_type *type = unary->type;
    uint32_t operand = pm_emit_value(emitter, unary->left);
    if (unary->operation == TOKEN_TILDE)
        return COMPUTE(emitter, OP_NOT, type, operand);
    if (unary->operation == TOKEN_MINUS)
        return COMPUTE(emitter, wgsl_is(pm_wgsl_leaf(type), FLOAT_KINDS) ? OP_F_NEGATE : OP_S_NEGATE, type, operand);
    uint32_t yes = pm_emit_bool(emitter, true), no = pm_emit_bool(emitter, false);
    if (operand == yes || operand == no)
        return operand == yes ? no : yes;
    return COMPUTE(emitter, OP_LOGICAL_NOT, type, operand);
}

/* Gives a constant wherever one operand decides the result, so that an `if` can drop its dead side. */
static uint32_t emit_short_circuit(wgsl_emitter *emitter, const wgsl_expression *binary) {
    bool is_or = binary->operation == TOKEN_OR_OR;
    uint32_t deciding = pm_emit_bool(emitter, is_or), neutral = pm_emit_bool(emitter, !is_or);
    uint32_t left = pm_emit_value(emitter, binary->left);
    if (left == deciding)
        return deciding;
    if (left == neutral)
        return pm_emit_value(emitter, binary->right);
    if (binary->right->value)
        return pm_emit_value(emitter, binary->right) == deciding ? deciding : left;
    wgsl_branch branch = pm_emit_begin_if(emitter, is_or ? COMPUTE(emitter, OP_LOGICAL_NOT, binary->type, left) : left);
    uint32_t right = pm_emit_value(emitter, binary->right);
    uint32_t result = pm_emit_end_if(emitter, branch, binary->type, right, left);
    return right == deciding ? deciding : result;
}

static uint32_t emit_matrix_operation(wgsl_emitter *emitter, const wgsl_expression *binary, uint32_t left,
                                      uint32_t right) {
    const wgsl_type *type = binary->type, *left_type = binary->left->type, *right_type = binary->right->type;
    if (binary->operation != TOKEN_STAR) {
        uint32_t columns[4], opcode = binary->operation == TOKEN_PLUS ? OP_F_ADD : OP_F_SUB;
        for (uint32_t i = 0; i < type->count; i++) {
            uint32_t a = COMPUTE(emitter, OP_COMPOSITE_EXTRACT, type->element, left, i);
            uint32_t b = COMPUTE(emitter, OP_COMPOSITE_EXTRACT, type->element, right, i);
            columns[i] = pm_emit_keep_exact(emitter, type, COMPUTE(emitter, opcode, type->element, a, b));
        }
        return pm_emit_instruction(emitter, OP_COMPOSITE_CONSTRUCT, type, columns, type->count);
    }
    uint32_t opcode = OP_MATRIX_TIMES_SCALAR;
    if (left_type->kind == TYPE_VECTOR)
        opcode = OP_VECTOR_TIMES_MATRIX;
    else if (right_type->kind == TYPE_VECTOR)
        opcode = OP_MATRIX_TIMES_VECTOR;
    else if (left_type->kind == right_type->kind)
        opcode = OP_MATRIX_TIMES_MATRIX;
    bool swap = wgsl_is(left_type, SCALAR_KINDS);
    return pm_emit_keep_exact(emitter, type, COMPUTE(emitter, opcode, type, swap ? right : left, swap ? left : right));
}

/* The standard divides by 1 where the divisor is 0 or the quotient would overflow. */
static uint32_t guard_divisor(wgsl_emitter *emitter, const wgsl_type *type, uint32_t dividend, uint32_t divisor) {
    const wgsl_type *flags = pm_wgsl_with_kind(emitter->compiler, type, TYPE_BOOL), *leaf = pm_wgsl_leaf(type);
    uint32_t unsafe = COMPUTE(emitter, OP_I_EQUAL, flags, divisor, pm_emit_zero(emitter, type));
    if (wgsl_is(leaf, SIGNED_KINDS)) {
        uint32_t lowest = pm_emit_repeated(emitter, type, (wgsl_scalar){.u = ~pm_wgsl_largest_integer(leaf)});
        uint32_t is_lowest = COMPUTE(emitter, OP_I_EQUAL, flags, dividend, lowest);
        uint32_t negates =
            COMPUTE(emitter, OP_I_EQUAL, flags, divisor, pm_emit_repeated(emitter, type, (wgsl_scalar){-1}));
        unsafe =
            COMPUTE(emitter, OP_LOGICAL_OR, flags, unsafe, COMPUTE(emitter, OP_LOGICAL_AND, flags, is_lowest, negates));
    }
    return COMPUTE(emitter, OP_SELECT, type, unsafe, pm_emit_repeated(emitter, type, (wgsl_scalar){1}), divisor);
}

static uint32_t guard_right_operand(wgsl_emitter *emitter, const wgsl_expression *binary, uint32_t left,
                                    uint32_t right) {
    const wgsl_type *leaf = pm_wgsl_leaf(binary->type), *right_type = binary->right->type;
    const wgsl_constant *known = binary->right->value;
    if (wgsl_is_shift(binary->operation) && !known)
        return COMPUTE(emitter, OP_BITWISE_AND, right_type, right,
                       pm_emit_repeated(emitter, right_type, (wgsl_scalar){.u = leaf->size * 8 - 1}));
    bool divides = binary->operation == TOKEN_SLASH || binary->operation == TOKEN_PERCENT;
    if (divides && wgsl_is(leaf, INTEGER_KINDS) && !(known && right_type == leaf && known->scalar.i > 0))
        return guard_divisor(emitter, binary->type, left, right);
    return right;
}

static uint32_t emit_binary(wgsl_emitter *emitter, const wgsl_expression *binary) {
    static const uint16_t opcodes[][3] = {
        [TOKEN_PLUS] = {OP_F_ADD, OP_I_ADD},
        [TOKEN_MINUS] = {OP_F_SUB, OP_I_SUB},
        [TOKEN_STAR] = {OP_F_MUL, OP_I_MUL},
        [TOKEN_SLASH] = {OP_F_DIV, OP_S_DIV, OP_U_DIV},
        [TOKEN_PERCENT] = {OP_F_REM, OP_S_REM, OP_U_MOD},
        [TOKEN_AND] = {OP_LOGICAL_AND, OP_BITWISE_AND},
        [TOKEN_OR] = {OP_LOGICAL_OR, OP_BITWISE_OR},
        [TOKEN_XOR] = {OP_BITWISE_XOR},
        [TOKEN_SHIFT_LEFT] = {OP_SHIFT_LEFT_LOGICAL},
        [TOKEN_SHIFT_RIGHT] = {0, OP_SHIFT_RIGHT_ARITHMETIC, OP_SHIFT_RIGHT_LOGICAL},
        [TOKEN_EQUAL] = {OP_F_ORD_EQUAL, OP_I_EQUAL},
        [TOKEN_NOT_EQUAL] = {OP_F_UNORD_NOT_EQUAL, OP_I_NOT_EQUAL},
        [TOKEN_LESS] = {OP_F_ORD_LESS_THAN, OP_S_LESS_THAN, OP_U_LESS_THAN},
        [TOKEN_LESS_EQUAL] = {OP_F_ORD_LESS_THAN_EQUAL, OP_S_LESS_THAN_EQUAL, OP_U_LESS_THAN_EQUAL},
        [TOKEN_GREATER] = {OP_F_ORD_GREATER_THAN, OP_S_GREATER_THAN, OP_U_GREATER_THAN},
        [TOKEN_GREATER_EQUAL] = {OP_F_ORD_GREATER_THAN_EQUAL, OP_S_GREATER_THAN_EQUAL, OP_U_GREATER_THAN_EQUAL}};
    const wgsl_type *type = binary->type, *left_type = binary->left->type, *right_type = binary->right->type;
    uint32_t left = pm_emit_value(emitter, binary->left);
    uint32_t right = pm_emit_value(emitter, binary->right);
    if (left_type->kind == TYPE_MATRIX || right_type->kind == TYPE_MATRIX)
        return emit_matrix_operation(emitter, binary, left, right);
    left = spread(emitter, left, left_type, type);
    right = spread(emitter, right, right_type, type);
    if (emitter->checked)
        right = guard_right_operand(emitter, binary, left, right);
    uint32_t opcode = pm_wgsl_opcode_for(opcodes[binary->operation], left_type);
    if (left_type->holds & KIND(TYPE_BOOL) && wgsl_is_comparison(binary->operation))
        opcode = binary->operation == TOKEN_EQUAL ? OP_LOGICAL_EQUAL : OP_LOGICAL_NOT_EQUAL;
    if (opcode == OP_S_REM) { /* Vulkan leaves it undefined for negative operands */
        uint32_t quotient = COMPUTE(emitter, OP_S_DIV, type, left, right);
        return COMPUTE(emitter, OP_I_SUB, type, left, COMPUTE(emitter, OP_I_MUL, type, quotient, right));
    }
    return pm_emit_keep_exact(emitter, type, COMPUTE(emitter, opcode, type, left, right));
}

static uint32_t emit_part(wgsl_emitter *emitter, const wgsl_expression *access) {
    uint32_t whole = pm_emit_value(emitter, access->left);
    if (access->kind == EXPRESSION_MEMBER)
        return COMPUTE(emitter, OP_COMPOSITE_EXTRACT, access->type, whole, access->selection[0]);
    if (access->right->value)
        return COMPUTE(emitter, OP_COMPOSITE_EXTRACT, access->type, whole, (uint32_t)access->right->value->scalar.u);
    uint32_t index = pm_emit_index(emitter, access->right);
    if (emitter->checked)
        index = pm_emit_clamp_index(emitter, index, pm_emit_u32(emitter, access->left->type->count));
    return COMPUTE(emitter, OP_VECTOR_EXTRACT_DYNAMIC, access->type, whole, index);
}

static uint32_t emit_read(wgsl_emitter *emitter, const wgsl_expression *expression) {
    wgsl_place place = pm_emit_place(emitter, expression);
    return pm_emit_load(emitter, &place);
}

static uint32_t emit_swizzle(wgsl_emitter *emitter, const wgsl_expression *swizzle) {
    const wgsl_expression *base = swizzle->left;
    uint32_t vector = base->type->kind == TYPE_POINTER ? emit_read(emitter, base) : pm_emit_value(emitter, base);
    const uint16_t *lanes = swizzle->selection;
    uint32_t words[] = {vector, vector, lanes[0], lanes[1], lanes[2], lanes[3]};
    return pm_emit_instruction(emitter, OP_VECTOR_SHUFFLE, swizzle->type, words, 2 + (size_t)swizzle->type->count);
}

uint32_t *pm_emit_arguments(wgsl_emitter *emitter, const wgsl_expression *call) {
    uint32_t *values = WGSL_NEW(emitter->compiler, uint32_t, call->arguments.count);
    for (size_t i = 0; i < call->arguments.count; i++)
        values[i] = pm_emit_value(emitter, call->arguments.items[i]);
    emitter->position = call->position;
    return values;
}

static uint32_t emit_constructor(wgsl_emitter *emitter, const wgsl_expression *call) {
    const wgsl_type *type = call->type, *first = call->arguments.items[0]->type;
    uint32_t *parts = pm_emit_arguments(emitter, call);
    if (call->kind == EXPRESSION_CONVERT)
        return pm_emit_convert(emitter, parts[0], first, type);
    if (type->kind == TYPE_VECTOR && call->arguments.count == 1)
        return spread(emitter, parts[0], first, type);
    if (type->kind == TYPE_SUBGROUP_MATRIX)
        parts[0] = pm_emit_convert(emitter, parts[0], first, type->element);
    return pm_emit_instruction(emitter, OP_COMPOSITE_CONSTRUCT, type, parts, call->arguments.count);
}

uint32_t pm_emit_value(wgsl_emitter *emitter, const wgsl_expression *expression) {
    emitter->position = expression->position;
    if (expression->value)
        return pm_emit_constant(emitter, expression->value);
    if (pm_emit_has_place(expression))
        return emit_read(emitter, expression);
    switch (expression->kind) {
    case EXPRESSION_NAME:
        if (expression->symbol->kind == SYMBOL_OVERRIDE)
            pm_emit_unset_override(emitter, expression);
        return expression->symbol->id;
    case EXPRESSION_UNARY:
        return emit_unary(emitter, expression);
    case EXPRESSION_BINARY:
        if (expression->operation == TOKEN_AND_AND || expression->operation == TOKEN_OR_OR)
            return emit_short_circuit(emitter, expression);
        return emit_binary(emitter, expression);
    case EXPRESSION_INDEX:
    case EXPRESSION_MEMBER:
        return emit_part(emitter, expression);
    case EXPRESSION_SWIZZLE:
        return emit_swizzle(emitter, expression);
    case EXPRESSION_CALL:
        return pm_emit_call(emitter, expression);
    case EXPRESSION_BUILTIN:
        return pm_emit_builtin(emitter, expression);
    default:
        return emit_constructor(emitter, expression);
    }
}
