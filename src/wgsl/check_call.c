/* Checks calls of the program's functions and of types: constructors and conversions. */
#include "wgsl/checker.h"

bool pm_check_arguments_known(const wgsl_expression *call) {
    for (size_t i = 0; i < call->arguments.count; i++)
        if (!call->arguments.items[i]->value)
            return false;
    return true;
}

void pm_check_argument_count(wgsl_checker *checker, const wgsl_expression *call, size_t count) {
    if (call->arguments.count != count)
        CHECK_FAIL(checker, call, "%s takes %zu argument%s, not %zu", call->left->name->text, count,
                   count == 1 ? "" : "s", call->arguments.count);
}

void pm_check_no_overload(wgsl_checker *checker, const wgsl_expression *call) {
    enum { MOST_SHOWN = 16 };
    const char *list = "";
    for (size_t i = 0; i < PM_MIN(call->arguments.count, MOST_SHOWN); i++)
        list = pm_wgsl_format(checker->compiler, "%s%s%s", list, i ? ", " : "",
                              TYPE_NAME(checker, call->arguments.items[i]->type));
    CHECK_FAIL(checker, call, "%s cannot take (%s)", call->left->name->text, list);
}

static void check_function_call(wgsl_checker *checker, wgsl_expression *call, wgsl_symbol *callee) {
    if (!checker->function)
        CHECK_FAIL(checker, call, "'%s' can be called only inside a function", callee->name->text);
    if (pm_wgsl_attribute(callee->attributes, "compute"))
        CHECK_FAIL(checker, call, "'%s' is an entry point, and cannot be called", callee->name->text);
    pm_check_argument_count(checker, call, callee->members.count);
    for (size_t i = 0; i < call->arguments.count; i++)
        pm_check_convert(checker, call->arguments.items[i], callee->members.items[i]->type);
    call->symbol = callee;
    call->type = callee->type;
    call->stage = STAGE_RUNTIME;
    WGSL_PUSH(checker->compiler, &checker->function->calls, call);
}

/* The type that all arguments, or all their leaves, convert to. */
static const wgsl_type *common_type(wgsl_checker *checker, const wgsl_expression *call, bool of_leaves) {
    const wgsl_type *common = NULL;
    for (size_t i = 0; i < call->arguments.count; i++) {
        const wgsl_type *type = call->arguments.items[i]->type;
        type = of_leaves ? pm_wgsl_leaf(type) : type;
        common = common ? pm_wgsl_common(checker->compiler, common, type) : type;
        if (!common)
            break;
    }
    if (!common)
        pm_check_no_overload(checker, call);
    return common;
}

/* The type of a constructor that names only a shape, such as vec3(1, 2, 3). */
static const wgsl_type *infer_type(wgsl_checker *checker, const wgsl_expression *call, const wgsl_type *shape) {
    wgsl_compiler *compiler = checker->compiler;
    if (shape->kind == TYPE_ARRAY) {
        wgsl_type array = {.kind = TYPE_ARRAY, .count = (uint32_t)call->arguments.count};
        array.element = common_type(checker, call, false);
        return pm_wgsl_derive(compiler, call->position, array);
    }
    if (shape->kind == TYPE_VECTOR && !call->arguments.count)
        return pm_wgsl_vector(compiler, pm_wgsl_scalar(compiler, TYPE_ABSTRACT_INT), shape->count);
    const wgsl_type *leaf = pm_wgsl_choose(compiler, common_type(checker, call, true),
                                           shape->kind == TYPE_MATRIX ? FLOAT_KINDS : SCALAR_KINDS);
    if (!leaf)
        pm_check_no_overload(checker, call);
    return shape->kind == TYPE_MATRIX ? pm_wgsl_matrix(compiler, leaf, shape->count, shape->rows)
                                      : pm_wgsl_vector(compiler, leaf, shape->count);
}

static bool is_conversion(wgsl_checker *checker, const wgsl_expression *call) {
    const wgsl_type *from = call->arguments.items[0]->type;
    return call->arguments.count == 1 && wgsl_is(from, SCALAR_KINDS | KIND(TYPE_VECTOR) | KIND(TYPE_MATRIX)) &&
           wgsl_is(call->type, SCALAR_KINDS | KIND(TYPE_VECTOR) | KIND(TYPE_MATRIX)) &&
           pm_wgsl_with_leaf(checker->compiler, call->type, pm_wgsl_leaf(from)) == from;
}

/* Takes a vector's lanes from scalars and shorter vectors, or repeats one scalar. */
static void check_vector(wgsl_checker *checker, wgsl_expression *call) {
    wgsl_compiler *compiler = checker->compiler;
    size_t lanes = 0;
    for (size_t i = 0; i < call->arguments.count; i++) {
        wgsl_expression *argument = call->arguments.items[i];
        if (!wgsl_is(argument->type, SCALAR_KINDS | KIND(TYPE_VECTOR)))
            pm_check_no_overload(checker, call);
        pm_check_convert(checker, argument, pm_wgsl_with_leaf(compiler, argument->type, call->type->element));
        lanes += pm_wgsl_lanes(argument->type);
    }
    if (lanes != 1 && lanes != call->type->count)
        pm_check_no_overload(checker, call);
    if (!pm_check_arguments_known(call))
        return;
    call->value = pm_wgsl_composite(compiler, call->type);
    for (size_t filled = 0, i = 0; filled<call->type->count; i += lanes> 1) {
        wgsl_constant *argument = call->arguments.items[i]->value;
        for (uint32_t lane = 0; lane < pm_wgsl_lanes(argument->type); lane++)
            call->value->parts[filled++] = pm_wgsl_part(compiler, argument, lane);
    }
}

/* Rewrites a matrix of scalars as a matrix of columns. */
static void gather_columns(wgsl_checker *checker, wgsl_expression *call) {
    const wgsl_type *type = call->type->element;
    wgsl_expressions columns = {0};
    for (size_t i = 0; i < call->type->count; i++) {
        wgsl_expression *column = WGSL_NEW(checker->compiler, wgsl_expression, 1);
        *column = *call;
        column->type = type;
        column->arguments = (wgsl_expressions){call->arguments.items + i * type->count, type->count, type->count};
        check_vector(checker, column);
        WGSL_PUSH(checker->compiler, &columns, column);
    }
    call->arguments = columns;
}

static void check_composite(wgsl_checker *checker, wgsl_expression *call) {
    const wgsl_type *type = call->type;
    if (type->kind == TYPE_MATRIX && call->arguments.count == (size_t)type->count * type->element->count)
        gather_columns(checker, call);
    pm_check_argument_count(checker, call, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        pm_check_convert(checker, call->arguments.items[i], pm_wgsl_part_type(type, i));
    if (!pm_check_arguments_known(call))
        return;
    call->value = pm_wgsl_composite(checker->compiler, type);
    for (uint32_t i = 0; i < type->count; i++)
        call->value->parts[i] = call->arguments.items[i]->value;
}

static void check_constructor(wgsl_checker *checker, wgsl_expression *call, const wgsl_type *type) {
    wgsl_compiler *compiler = checker->compiler;
    if (!pm_wgsl_constructible(type))
        CHECK_FAIL(checker, call, "%s has no constructor", TYPE_NAME(checker, type));
    call->kind = EXPRESSION_CONSTRUCT;
    call->type = type;
    if (!call->arguments.count) {
        call->value = pm_wgsl_zero(compiler, type);
    } else if (is_conversion(checker, call)) {
        wgsl_constant *value = call->arguments.items[0]->value;
        call->kind = EXPRESSION_CONVERT;
        call->value = value ? pm_wgsl_convert(compiler, call->position, value, type) : NULL;
    } else if (type->kind == TYPE_VECTOR) {
        check_vector(checker, call);
    } else if (type->kind == TYPE_SUBGROUP_MATRIX) {
        pm_check_argument_count(checker, call, 1);
        pm_check_convert(checker, call->arguments.items[0], pm_wgsl_widened(compiler, type->element));
        call->stage = STAGE_RUNTIME;
    } else if (wgsl_is(type, SCALAR_KINDS)) {
        pm_check_no_overload(checker, call);
    } else {
        check_composite(checker, call);
    }
}

void pm_check_call(wgsl_checker *checker, wgsl_expression *call) {
    wgsl_symbol *callee = pm_check_lookup(checker, call->left);
    for (size_t i = 0; i < call->arguments.count; i++) {
        pm_check_value(checker, call->arguments.items[i]);
        call->stage = PM_MAX(call->stage, call->arguments.items[i]->stage);
    }
    if (callee->kind == SYMBOL_FUNCTION)
        check_function_call(checker, call, callee);
    else if (callee->kind == SYMBOL_BUILTIN)
        pm_check_builtin(checker, call, callee->builtin);
    else if (callee->kind <= SYMBOL_LET)
        CHECK_FAIL(checker, call, "'%s' is not a function", call->left->name->text);
    else if (callee->kind == SYMBOL_GENERATOR && !call->left->arguments.count && callee->type->kind <= TYPE_ARRAY)
        check_constructor(checker, call, infer_type(checker, call, callee->type));
    else
        check_constructor(checker, call, pm_check_type(checker, call->left));
}
