/* Checks calls of built-in functions: picks the overload, and folds or expands it. */
#include "wgsl/checker.h"
#include "wgsl/spirv.h"

#include <string.h>

const wgsl_type *pm_check_letter(wgsl_checker *checker, char letter, const wgsl_type *type) {
    wgsl_compiler *compiler = checker->compiler;
    switch (letter) {
    case 'T':
        return type;
    case 'S':
        return pm_wgsl_leaf(type);
    case 'B':
        return pm_wgsl_with_kind(compiler, type, TYPE_BOOL);
    case 'I':
        return pm_wgsl_with_kind(compiler, type, type->holds & ABSTRACT_KINDS ? TYPE_ABSTRACT_INT : TYPE_I32);
    case 'U':
        return pm_wgsl_with_kind(compiler, type, TYPE_U32);
    case 'L':
        return pm_wgsl_with_kind(compiler, type, TYPE_U64);
    case 'H':
        return pm_wgsl_with_kind(compiler, type, TYPE_F16);
    case 'P':
        return pm_wgsl_matrix(compiler, pm_wgsl_leaf(type), type->element->count, type->count);
    case 'M':
        return pm_wgsl_result(compiler, RESULT_MODF, type);
    case 'F':
        return pm_wgsl_result(compiler, RESULT_FREXP, type);
    case 'X':
        return pm_wgsl_result(compiler, RESULT_EXCHANGE, type);
    case 'b':
        return pm_wgsl_scalar(compiler, TYPE_BOOL);
    case 'i':
        return pm_wgsl_scalar(compiler, TYPE_I32);
    case 'u':
    case 'x':
        return pm_wgsl_scalar(compiler, TYPE_U32);
    case 'q':
        return pm_wgsl_vector(compiler, pm_wgsl_scalar(compiler, TYPE_U32), 4);
    default:
        return NULL;
    }
}

static uint32_t shape_of(const wgsl_type *type) {
    if (type->kind == TYPE_MATRIX)
        return type->count == type->element->count ? SHAPE_SQUARE : SHAPE_OBLONG;
    if (type->kind == TYPE_VECTOR)
        return SHAPE_VEC2 << (type->count - 2);
    return wgsl_is(type, SCALAR_KINDS) ? SHAPE_SCALAR : 0;
}

static bool points_to(const wgsl_type *type, wgsl_kind kind) {
    return type->kind == TYPE_POINTER && type->element->kind == kind;
}

/* The T of a signature that has it among no parameter's types, and so allows only one. */
static const wgsl_type *only_type(wgsl_compiler *compiler, const wgsl_builtin *builtin) {
    const wgsl_type *scalar = pm_wgsl_scalar(compiler, (wgsl_kind)__builtin_ctz(builtin->kinds));
    uint32_t lanes = (uint32_t)__builtin_ctz(builtin->shapes) + 1;
    return lanes > 1 ? pm_wgsl_vector(compiler, scalar, lanes) : scalar;
}

/* The T that the arguments ask for, or NULL. */
static const wgsl_type *deduce(wgsl_compiler *compiler, const wgsl_builtin *builtin, const wgsl_expression *call) {
    const wgsl_type *shape = NULL, *leaf = NULL;
    uint32_t kinds = builtin->kinds;
    if (call->stage != STAGE_CONST || builtin->form >= FORM_ATOMIC)
        kinds &= ~(uint32_t)ABSTRACT_KINDS;
    for (size_t i = 0; i < call->arguments.count; i++) {
        const wgsl_type *type = call->arguments.items[i]->type;
        char letter = builtin->signature[i + 1];
        if (letter == 'I' && !(type->holds & ABSTRACT_KINDS))
            kinds &= ~(uint32_t)ABSTRACT_KINDS;
        if (letter == 'A' && !points_to(type, TYPE_ATOMIC))
            return NULL;
        if (letter == 'A')
            type = type->element->element;
        else if (letter != 'T' && letter != 'S')
            continue;
        shape = shape ? shape : type;
        leaf = leaf ? pm_wgsl_common(compiler, leaf, pm_wgsl_leaf(type)) : pm_wgsl_leaf(type);
        if (!leaf)
            return NULL;
    }
    if (!shape)
        return only_type(compiler, builtin);
    leaf = pm_wgsl_choose(compiler, leaf, kinds);
    return leaf && shape_of(shape) & builtin->shapes ? pm_wgsl_with_leaf(compiler, shape, leaf) : NULL;
}

static const wgsl_type *parameter_type(wgsl_checker *checker, char letter, const wgsl_type *type,
                                       const wgsl_expression *argument) {
    if (letter == 'A' || (letter == 'x' && argument->type->kind == TYPE_I32))
        return argument->type;
    return pm_check_letter(checker, letter, type);
}

/* If the overload fits, converts the arguments and returns its T. */
static const wgsl_type *match(wgsl_checker *checker, const wgsl_builtin *builtin, const wgsl_expression *call) {
    const char *letters = builtin->signature + 1;
    wgsl_expression **arguments = call->arguments.items;
    const wgsl_type *type = strlen(letters) == call->arguments.count ? deduce(checker->compiler, builtin, call) : NULL;
    for (size_t i = 0; type && letters[i]; i++)
        if (!pm_wgsl_converts(checker->compiler, arguments[i]->type,
                              parameter_type(checker, letters[i], type, arguments[i])))
            return NULL;
    for (size_t i = 0; type && letters[i]; i++)
        pm_check_convert(checker, arguments[i], parameter_type(checker, letters[i], type, arguments[i]));
    return type;
}

static void expand_formula(wgsl_checker *checker, wgsl_expression *call, const wgsl_type *type) {
    wgsl_compiler *compiler = checker->compiler;
    wgsl_formula formula = {type, WGSL_NEW(compiler, wgsl_symbol, call->arguments.count)};
    for (size_t i = 0; i < call->arguments.count; i++) {
        const wgsl_expression *argument = call->arguments.items[i];
        formula.parameters[i] = (wgsl_symbol){
            .kind = argument->value ? SYMBOL_CONST : SYMBOL_LET, .type = argument->type, .value = argument->value};
    }
    const wgsl_formula *outer = checker->formula;
    checker->formula = &formula;
    call->symbol = formula.parameters;
    call->right = pm_wgsl_parse_formula(compiler, call->builtin->formula, call->position);
    pm_check_value(checker, call->right);
    pm_check_convert(checker, call->right, call->type);
    checker->formula = outer;
}

/* Whether any lane of two known arguments compares so. */
static bool any_lane(wgsl_checker *checker, const wgsl_expression *call, size_t first, wgsl_token_kind comparison) {
    wgsl_compiler *compiler = checker->compiler;
    wgsl_constant *left = call->arguments.items[first]->value, *right = call->arguments.items[first + 1]->value;
    for (uint32_t i = 0; left && right && i < pm_wgsl_lanes(left->type); i++)
        if (pm_wgsl_binary(compiler, call->position, comparison, pm_wgsl_scalar(compiler, TYPE_BOOL),
                           pm_wgsl_part(compiler, left, i), pm_wgsl_part(compiler, right, i))
                ->scalar.u)
            return true;
    return false;
}

/* The standard makes some arguments errors as soon as they are known, even if the others are not. */
static void check_known_arguments(wgsl_checker *checker, const wgsl_expression *call) {
    wgsl_compiler *compiler = checker->compiler;
    const char *name = call->builtin->name;
    if (!strcmp(name, "clamp") && any_lane(checker, call, 1, TOKEN_GREATER))
        pm_wgsl_fail_value(compiler, call->position, "clamp's lower bound is above its upper bound");
    if (!strcmp(name, "smoothstep") && any_lane(checker, call, 0, TOKEN_EQUAL))
        pm_wgsl_fail_value(compiler, call->position, "smoothstep's edges are equal");
    if (!strcmp(name, "extractBits") || !strcmp(name, "insertBits")) {
        wgsl_expression **field = call->arguments.items + call->arguments.count - 2;
        if (field[0]->value && field[1]->value && field[0]->value->scalar.u + field[1]->value->scalar.u > 32)
            pm_wgsl_fail_value(compiler, call->position, "this field reaches past bit 31");
    }
}

static void check_overloaded(wgsl_checker *checker, wgsl_expression *call, const wgsl_builtin *builtin) {
    const wgsl_type *type = NULL;
    while (builtin && !(type = match(checker, builtin, call)))
        builtin = pm_wgsl_next_overload(builtin);
    if (!builtin)
        pm_check_no_overload(checker, call);
    call->builtin = builtin;
    call->type = pm_check_letter(checker, builtin->signature[0], type);
    check_known_arguments(checker, call);
    bool known = builtin->form < FORM_ATOMIC && pm_check_arguments_known(call);
    bool emulated = builtin->form == FORM_PACKED_DOT && !(checker->compiler->options->features & PUMICE_FEATURE_DOT);
    if (known)
        call->value = pm_wgsl_fold_builtin(checker->compiler, call);
    if (!call->value && (known || emulated || builtin->form == FORM_FORMULA || builtin->form == FORM_QUAD_SWAP)) {
        expand_formula(checker, call, type);
        call->value = known ? call->right->value : NULL;
    }
    if (known && !call->value) { /* it unpacks an infinity */
        call->right = NULL;
        call->stage = STAGE_RUNTIME;
    }
    if (builtin->form == FORM_BARRIER && builtin->memory == SEMANTICS_UNIFORM_MEMORY)
        checker->program->calls_storage_barrier = true;
}

static wgsl_expression *template_argument(wgsl_checker *checker, const wgsl_expression *call) {
    if (call->left->arguments.count != 1)
        CHECK_FAIL(checker, call, "%s needs one type in angle brackets", call->builtin->name);
    return call->left->arguments.items[0];
}

static bool has_bits(const wgsl_type *type) {
    return shape_of(type) & SHAPE_LANES && wgsl_is(pm_wgsl_leaf(type), NUMBER_KINDS);
}

static void check_bitcast(wgsl_checker *checker, wgsl_expression *call) {
    const wgsl_type *to = call->type = pm_check_type(checker, template_argument(checker, call));
    pm_check_argument_count(checker, call, 1);
    wgsl_expression *operand = call->arguments.items[0];
    if (wgsl_is(pm_wgsl_leaf(to), UNSIGNED_KINDS) && pm_wgsl_converts(checker->compiler, operand->type, to))
        pm_check_convert(checker, operand, to);
    const wgsl_type *from = pm_check_concrete(checker, operand);
    if (!has_bits(from) || !has_bits(to) || from->size != to->size)
        CHECK_FAIL(checker, call, "bitcast cannot turn %s into %s", TYPE_NAME(checker, from), TYPE_NAME(checker, to));
    if (operand->value)
        call->value = pm_wgsl_bitcast(checker->compiler, call->position, operand->value, to);
    /* No constant is infinite, but wgpu's users write infinities this way, so they are left to run time. */
    if (operand->value && !call->value)
        call->stage = STAGE_RUNTIME;
}

static void check_pointer_builtin(wgsl_checker *checker, wgsl_expression *call) {
    pm_check_argument_count(checker, call, 1);
    const wgsl_type *pointer = call->arguments.items[0]->type, *target = pointer->element;
    if (call->builtin->form == FORM_ARRAY_LENGTH) {
        if (points_to(pointer, TYPE_ARRAY) && !target->count)
            call->type = pm_wgsl_scalar(checker->compiler, TYPE_U32);
    } else if (pointer->kind == TYPE_POINTER && pointer->space == SPACE_WORKGROUP) {
        if (target->kind == TYPE_ATOMIC)
            call->type = target->element;
        else if (pm_wgsl_constructible(target))
            call->type = target;
    }
    if (!call->type)
        pm_check_no_overload(checker, call);
}

static const wgsl_type *check_matrix_type(wgsl_checker *checker, const wgsl_expression *at, const wgsl_type *type) {
    if (type->kind != TYPE_SUBGROUP_MATRIX)
        CHECK_FAIL(checker, at, "expected a subgroup matrix, found %s", TYPE_NAME(checker, type));
    return type;
}

static void check_matrix_access(wgsl_checker *checker, wgsl_expression *call) {
    bool stores = call->builtin->form == FORM_MATRIX_STORE;
    pm_check_argument_count(checker, call, stores ? 5 : 4);
    wgsl_expression **arguments = call->arguments.items, *column_major = arguments[2 + stores];
    const wgsl_type *pointer = arguments[0]->type, *u32 = pm_wgsl_scalar(checker->compiler, TYPE_U32);
    if (!points_to(pointer, TYPE_ARRAY) || (pointer->space != SPACE_STORAGE && pointer->space != SPACE_WORKGROUP) ||
        !has_bits(pointer->element->element) || pointer->element->element->count == 3)
        CHECK_FAIL(checker, arguments[0],
                   "expected a pointer to a storage or workgroup array of numbers, vec2 or vec4");
    if (stores && !pointer->writable)
        CHECK_FAIL(checker, arguments[0], "this memory is read-only");
    if (stores)
        check_matrix_type(checker, arguments[2], arguments[2]->type);
    else
        call->type = check_matrix_type(checker, call, pm_check_type(checker, template_argument(checker, call)));
    pm_check_convert(checker, arguments[1], u32);
    pm_check_convert(checker, column_major, pm_wgsl_scalar(checker->compiler, TYPE_BOOL));
    pm_check_stage(checker, column_major, STAGE_OVERRIDE);
    pm_check_convert(checker, arguments[3 + stores], u32);
}

static void check_matrix_product(wgsl_checker *checker, wgsl_expression *call) {
    bool accumulates = strstr(call->builtin->name, "Accumulate");
    pm_check_argument_count(checker, call, accumulates ? 3 : 2);
    wgsl_expression **arguments = call->arguments.items;
    const wgsl_type *left = check_matrix_type(checker, arguments[0], arguments[0]->type);
    const wgsl_type *right = check_matrix_type(checker, arguments[1], arguments[1]->type);
    wgsl_type shape = {.kind = TYPE_SUBGROUP_MATRIX, .use = USE_RESULT, .count = right->count, .rows = left->rows};
    /* The draft's template argument is the result's element; the whole result type is taken as well. */
    const wgsl_type *named = accumulates ? check_matrix_type(checker, arguments[2], arguments[2]->type)
                                         : pm_check_type(checker, template_argument(checker, call));
    shape.element = named->kind == TYPE_SUBGROUP_MATRIX ? named->element : named;
    if (left->use != USE_LEFT || right->use != USE_RIGHT || left->count != right->rows ||
        !wgsl_is(shape.element, WORD_KINDS | KIND(TYPE_F32) | KIND(TYPE_F16)) ||
        wgsl_is(left->element, FLOAT_KINDS) != wgsl_is(shape.element, FLOAT_KINDS) ||
        wgsl_is(right->element, FLOAT_KINDS) != wgsl_is(shape.element, FLOAT_KINDS))
        pm_check_no_overload(checker, call);
    call->type = pm_wgsl_derive(checker->compiler, call->position, shape);
    if (named != shape.element && named != call->type)
        CHECK_FAIL(checker, call, "this product is %s, not %s", TYPE_NAME(checker, call->type),
                   TYPE_NAME(checker, named));
}

static void check_matrix_length(wgsl_checker *checker, wgsl_expression *call) {
    wgsl_expression *written = template_argument(checker, call);
    written->type = check_matrix_type(checker, written, pm_check_type(checker, written));
    pm_check_argument_count(checker, call, 0);
    call->type = pm_wgsl_scalar(checker->compiler, TYPE_U32);
}

void pm_check_builtin(wgsl_checker *checker, wgsl_expression *call, const wgsl_builtin *first) {
    call->kind = EXPRESSION_BUILTIN;
    call->builtin = first;
    if (call->left->arguments.count &&
        !pm_wgsl_listed("bitcast subgroupMatrixLoad subgroupMatrixMultiply subgroupMatrixLength", first->name))
        CHECK_FAIL(checker, call, "'%s' takes no template list", first->name);
    if (first->signature)
        check_overloaded(checker, call, first);
    else if (first->form == FORM_BITCAST)
        check_bitcast(checker, call);
    else if (first->form == FORM_MATRIX_LOAD || first->form == FORM_MATRIX_STORE)
        check_matrix_access(checker, call);
    else if (first->form == FORM_MATRIX_MULTIPLY)
        check_matrix_product(checker, call);
    else if (first->form == FORM_MATRIX_LENGTH)
        check_matrix_length(checker, call);
    else
        check_pointer_builtin(checker, call);
    if (first->form >= FORM_ATOMIC)
        call->stage = STAGE_RUNTIME;
}
