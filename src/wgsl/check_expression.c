/* Checks names, operators, indices and members, and folds those whose operands are known. */
#include "wgsl/checker.h"

#include <string.h>

const wgsl_type *pm_check_value(wgsl_checker *checker, wgsl_expression *expression) {
    pm_check_expression(checker, expression);
    const wgsl_type *type = expression->type;
    if (!type)
        CHECK_FAIL(checker, expression, "this call returns no value");
    if (expression->reference && !pm_wgsl_constructible(type))
        CHECK_FAIL(checker, expression, "%s cannot be read as a value%s", TYPE_NAME(checker, type),
                   type->kind == TYPE_ATOMIC ? "; use atomicLoad" : "");
    return type;
}

void pm_check_convert(wgsl_checker *checker, wgsl_expression *expression, const wgsl_type *type) {
    if (expression->type == type)
        return;
    if (!pm_wgsl_converts(checker->compiler, expression->type, type))
        CHECK_FAIL(checker, expression, "expected %s, found %s", TYPE_NAME(checker, type),
                   TYPE_NAME(checker, expression->type));
    expression->value = pm_wgsl_convert(checker->compiler, expression->position, expression->value, type);
    expression->type = type;
}

const wgsl_type *pm_check_concrete(wgsl_checker *checker, wgsl_expression *expression) {
    pm_check_convert(checker, expression, pm_wgsl_concrete(checker->compiler, expression->type));
    return expression->type;
}

void pm_check_stage(wgsl_checker *checker, const wgsl_expression *expression, wgsl_stage latest) {
    if (expression->stage > latest)
        CHECK_FAIL(checker, expression, "this must be a constant expression%s",
                   expression->stage == STAGE_OVERRIDE ? ", without overrides" : "");
}

uint32_t pm_check_count(wgsl_checker *checker, wgsl_expression *expression, wgsl_stage latest, uint32_t least) {
    if (!wgsl_is(pm_check_value(checker, expression), WORD_KINDS | KIND(TYPE_ABSTRACT_INT)))
        CHECK_FAIL(checker, expression, "expected i32 or u32, found %s", TYPE_NAME(checker, expression->type));
    pm_check_stage(checker, expression, latest);
    int64_t count = expression->value ? expression->value->scalar.i : least;
    if (count < least)
        CHECK_FAIL(checker, expression, "this must be at least %u, but is %lld", least, (long long)count);
    if (count > UINT32_MAX)
        CHECK_FAIL(checker, expression, "%lld does not fit u32", (long long)count);
    return (uint32_t)count;
}

static void check_name(wgsl_checker *checker, wgsl_expression *name) {
    if (!name->symbol)
        name->symbol = pm_check_lookup(checker, name);
    const wgsl_symbol *symbol = name->symbol;
    if (symbol->kind > SYMBOL_LET)
        CHECK_FAIL(checker, name, "'%s' is a %s, not a value", name->name->text,
                   symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_BUILTIN ? "function" : "type");
    name->type = symbol->type;
    name->value = symbol->value;
    name->stage = STAGE_RUNTIME;
    if (symbol->kind <= SYMBOL_OVERRIDE)
        name->stage = symbol->kind == SYMBOL_CONST ? STAGE_CONST : STAGE_OVERRIDE;
    name->reference = symbol->kind == SYMBOL_VAR;
    name->space = symbol->space;
    name->writable = symbol->writable;
}

/* Makes `expression` name the memory that `base` names or points to, if any. Returns the type of what is there. */
static const wgsl_type *reach_through(wgsl_checker *checker, wgsl_expression *expression, const wgsl_expression *base) {
    if (!base->type)
        CHECK_FAIL(checker, base, "this call returns no value");
    bool pointer = base->type->kind == TYPE_POINTER;
    expression->stage = base->stage;
    expression->reference = pointer || base->reference;
    expression->space = pointer ? base->type->space : base->space;
    expression->writable = pointer ? base->type->writable : base->writable;
    return pointer ? base->type->element : base->type;
}

static bool is_lane(const wgsl_expression *reference) {
    if (reference->kind != EXPRESSION_INDEX && reference->kind != EXPRESSION_MEMBER)
        return false;
    const wgsl_type *whole = reference->left->type;
    return wgsl_is(whole->kind == TYPE_POINTER ? whole->element : whole,
                   KIND(TYPE_VECTOR) | KIND(TYPE_SUBGROUP_MATRIX));
}

static void check_address(wgsl_checker *checker, wgsl_expression *address) {
    wgsl_expression *operand = address->left;
    pm_check_expression(checker, operand);
    if (!operand->reference || is_lane(operand))
        CHECK_FAIL(checker, address, "'&' needs a variable, or a part of one other than a vector's component");
    wgsl_type shape = {
        .kind = TYPE_POINTER, .element = operand->type, .space = operand->space, .writable = operand->writable};
    address->type = pm_wgsl_derive(checker->compiler, address->position, shape);
    address->stage = STAGE_RUNTIME;
}

static void check_unary(wgsl_checker *checker, wgsl_expression *unary) {
    wgsl_expression *operand = unary->left;
    const wgsl_type *type = pm_check_value(checker, operand);
    uint32_t kinds = SIGNED_KINDS | FLOAT_KINDS;
    if (unary->operation == TOKEN_NOT)
        kinds = KIND(TYPE_BOOL);
    if (unary->operation == TOKEN_TILDE)
        kinds = INTEGER_KINDS;
    if (unary->operation == TOKEN_STAR)
        kinds = KIND(TYPE_POINTER);
    if (!wgsl_is(type->kind == TYPE_VECTOR ? type->element : type, kinds))
        CHECK_FAIL(checker, unary, "'%s' cannot take %s", pm_wgsl_spelling(unary->operation), TYPE_NAME(checker, type));
    unary->type = unary->operation == TOKEN_STAR ? reach_through(checker, unary, operand) : type;
    unary->stage = operand->stage;
    if (operand->value)
        unary->value = pm_wgsl_unary(checker->compiler, unary->position, unary->operation, operand->value);
}

static void check_short_circuit(wgsl_checker *checker, wgsl_expression *binary) {
    wgsl_expression *left = binary->left, *right = binary->right;
    binary->type = pm_wgsl_scalar(checker->compiler, TYPE_BOOL);
    pm_check_value(checker, left);
    pm_check_convert(checker, left, binary->type);
    bool decided = left->value && left->value->scalar.u == (binary->operation == TOKEN_OR_OR);
    checker->compiler->unevaluated += decided;
    pm_check_value(checker, right);
    checker->compiler->unevaluated -= decided;
    pm_check_convert(checker, right, binary->type);
    binary->stage = PM_MAX(left->stage, right->stage);
    if (left->value && right->value)
        binary->value = decided ? left->value : right->value;
}

static uint32_t kinds_for(wgsl_token_kind operation) {
    if (operation == TOKEN_EQUAL || operation == TOKEN_NOT_EQUAL)
        return SCALAR_KINDS;
    if (operation == TOKEN_AND || operation == TOKEN_OR)
        return INTEGER_KINDS | KIND(TYPE_BOOL);
    return operation == TOKEN_XOR || wgsl_is_shift(operation) ? INTEGER_KINDS : NUMBER_KINDS;
}

static const wgsl_type *matrix_result(wgsl_compiler *compiler, wgsl_token_kind operation, const wgsl_type *left,
                                      const wgsl_type *right) {
    if (operation != TOKEN_STAR)
        return left == right && (operation == TOKEN_PLUS || operation == TOKEN_MINUS) ? left : NULL;
    if (wgsl_is(left, SCALAR_KINDS))
        return right;
    if (wgsl_is(right, SCALAR_KINDS))
        return left;
    if (right->kind == TYPE_VECTOR)
        return left->count == right->count ? left->element : NULL;
    if (left->count != right->element->count)
        return NULL;
    if (left->kind == TYPE_VECTOR)
        return pm_wgsl_vector(compiler, left->element, right->count);
    return pm_wgsl_matrix(compiler, pm_wgsl_leaf(left), right->count, left->element->count);
}

/* The result of operands whose leaves suit the operation, or NULL if their shapes do not. */
static const wgsl_type *binary_result(wgsl_compiler *compiler, wgsl_token_kind operation, const wgsl_type *left,
                                      const wgsl_type *right) {
    if (left->kind == TYPE_MATRIX || right->kind == TYPE_MATRIX)
        return matrix_result(compiler, operation, left, right);
    if (pm_wgsl_lanes(left) == pm_wgsl_lanes(right))
        return wgsl_is_comparison(operation) ? pm_wgsl_with_kind(compiler, left, TYPE_BOOL) : left;
    if (operation > TOKEN_PERCENT || left->kind == right->kind)
        return NULL;
    return left->kind == TYPE_VECTOR ? left : right;
}

/* Finds the leaves that the operands convert to. */
static bool choose_leaves(wgsl_checker *checker, const wgsl_expression *binary, const wgsl_type *leaves[2]) {
    wgsl_compiler *compiler = checker->compiler;
    const wgsl_type *left = binary->left->type, *right = binary->right->type;
    uint32_t shapes = SCALAR_KINDS | KIND(TYPE_VECTOR) | KIND(TYPE_MATRIX), kinds = kinds_for(binary->operation);
    if (!wgsl_is(left, shapes) || !wgsl_is(right, shapes))
        return false;
    if (binary->stage != STAGE_CONST)
        kinds &= ~(uint32_t)ABSTRACT_KINDS;
    if (wgsl_is_shift(binary->operation)) {
        leaves[0] = pm_wgsl_choose(compiler, pm_wgsl_leaf(left), kinds);
        leaves[1] = pm_wgsl_choose(compiler, pm_wgsl_leaf(right), KIND(TYPE_U32));
    } else {
        const wgsl_type *common = pm_wgsl_common(compiler, pm_wgsl_leaf(left), pm_wgsl_leaf(right));
        leaves[0] = leaves[1] = common ? pm_wgsl_choose(compiler, common, kinds) : NULL;
    }
    return leaves[0] && leaves[1];
}

static void check_binary(wgsl_checker *checker, wgsl_expression *binary) {
    wgsl_compiler *compiler = checker->compiler;
    wgsl_expression *left = binary->left, *right = binary->right;
    pm_check_value(checker, left);
    pm_check_value(checker, right);
    binary->stage = PM_MAX(left->stage, right->stage);
    const wgsl_type *leaves[2], *left_type = left->type, *right_type = right->type;
    if (choose_leaves(checker, binary, leaves)) {
        left_type = pm_wgsl_with_leaf(compiler, left_type, leaves[0]);
        right_type = pm_wgsl_with_leaf(compiler, right_type, leaves[1]);
        binary->type = binary_result(compiler, binary->operation, left_type, right_type);
    }
    if (!binary->type)
        CHECK_FAIL(checker, binary, "'%s' cannot take %s and %s", pm_wgsl_spelling(binary->operation),
                   TYPE_NAME(checker, left->type), TYPE_NAME(checker, right->type));
    pm_check_convert(checker, left, left_type);
    pm_check_convert(checker, right, right_type);
    if (right->value)
        pm_wgsl_check_right_operand(compiler, right->position, binary->operation, leaves[0], right->value);
    if (left->value && right->value)
        binary->value =
            pm_wgsl_binary(compiler, binary->position, binary->operation, binary->type, left->value, right->value);
}

/* A value that is indexed at run time gets memory once, where it is declared. */
static void mark_indexed(wgsl_expression *base) {
    while (base->kind == EXPRESSION_INDEX || base->kind == EXPRESSION_MEMBER)
        base = base->left;
    if (base->kind == EXPRESSION_NAME && base->symbol->kind == SYMBOL_LET)
        base->symbol->indexed = true;
}

static void check_known_index(wgsl_checker *checker, wgsl_expression *access, const wgsl_type *whole) {
    int64_t index = access->right->value->scalar.i, count = whole->count;
    if (whole->kind == TYPE_SUBGROUP_MATRIX)
        count *= whole->rows;
    if (index < 0 || (count && index >= count && !whole->unknown_count)) {
        pm_wgsl_fail_value(checker->compiler, access->right->position, "index %lld is outside %s", (long long)index,
                           TYPE_NAME(checker, whole));
        index = 0;
        access->right->value = pm_wgsl_zero(checker->compiler, access->right->type);
    }
    if (access->left->value && whole->kind == TYPE_SUBGROUP_MATRIX)
        access->value = pm_wgsl_zero(checker->compiler, access->type); /* the only constant matrix is zero */
    else if (access->left->value)
        access->value = pm_wgsl_part(checker->compiler, access->left->value, (uint32_t)index);
}

static void check_index(wgsl_checker *checker, wgsl_expression *access) {
    wgsl_expression *base = access->left, *index = access->right;
    pm_check_expression(checker, base);
    pm_check_value(checker, index);
    if (!wgsl_is(pm_check_concrete(checker, index), WORD_KINDS))
        CHECK_FAIL(checker, index, "an index must be i32 or u32, not %s", TYPE_NAME(checker, index->type));
    if (base->value && index->stage != STAGE_CONST)
        pm_check_concrete(checker, base);
    const wgsl_type *whole = reach_through(checker, access, base);
    if (!wgsl_is(whole, KIND(TYPE_VECTOR) | KIND(TYPE_MATRIX) | KIND(TYPE_ARRAY) | KIND(TYPE_SUBGROUP_MATRIX)))
        CHECK_FAIL(checker, access, "%s cannot be indexed", TYPE_NAME(checker, whole));
    access->type = pm_wgsl_widened(checker->compiler, whole->element);
    access->stage = PM_MAX(base->stage, index->stage);
    if (index->value)
        check_known_index(checker, access, whole);
    else if (!access->reference && whole->kind != TYPE_VECTOR)
        mark_indexed(base);
}

/* Reads a swizzle into the selection. Returns its length, or 0 if the name is none. */
static uint32_t select_lanes(wgsl_expression *access, const wgsl_type *vector) {
    const char *text = access->name->text, *letters = strchr("xyzw", text[0]) ? "xyzw" : "rgba";
    uint32_t count = 0;
    for (; text[count]; count++) {
        const char *letter = memchr(letters, text[count], vector->count);
        if (!letter || count == 4)
            return 0;
        access->selection[count] = (uint16_t)(letter - letters);
    }
    return count;
}

static uint32_t select_member(wgsl_expression *access, const wgsl_type *whole) {
    for (uint32_t i = 0; whole->kind == TYPE_STRUCT && i < whole->count; i++)
        if (whole->members[i].name == access->name) {
            access->selection[0] = (uint16_t)i;
            return 1;
        }
    return 0;
}

static void check_member(wgsl_checker *checker, wgsl_expression *access) {
    wgsl_compiler *compiler = checker->compiler;
    wgsl_expression *base = access->left;
    pm_check_expression(checker, base);
    const wgsl_type *whole = reach_through(checker, access, base);
    uint32_t count = whole->kind == TYPE_VECTOR ? select_lanes(access, whole) : select_member(access, whole);
    if (!count)
        CHECK_FAIL(checker, access, "%s has no member '%s'", TYPE_NAME(checker, whole), access->name->text);
    if (count == 1) {
        access->type = pm_wgsl_part_type(whole, access->selection[0]);
        access->value = base->value ? pm_wgsl_part(compiler, base->value, access->selection[0]) : NULL;
        return;
    }
    access->kind = EXPRESSION_SWIZZLE;
    access->reference = false;
    access->type = pm_wgsl_vector(compiler, whole->element, count);
    if (!base->value)
        return;
    access->value = pm_wgsl_composite(compiler, access->type);
    for (uint32_t i = 0; i < count; i++)
        access->value->parts[i] = pm_wgsl_part(compiler, base->value, access->selection[i]);
}

void pm_check_expression(wgsl_checker *checker, wgsl_expression *expression) {
    pm_wgsl_enter(checker->compiler, expression->position);
    switch (expression->kind) {
    case EXPRESSION_LITERAL:
        expression->type = expression->value->type;
        if (expression->type->kind == TYPE_F16 && !checker->program->enables_f16)
            CHECK_FAIL(checker, expression, "f16 needs `enable f16;`");
        break;
    case EXPRESSION_NAME:
        check_name(checker, expression);
        break;
    case EXPRESSION_UNARY:
        if (expression->operation == TOKEN_AND)
            check_address(checker, expression);
        else
            check_unary(checker, expression);
        break;
    case EXPRESSION_BINARY:
        if (expression->operation == TOKEN_AND_AND || expression->operation == TOKEN_OR_OR)
            check_short_circuit(checker, expression);
        else
            check_binary(checker, expression);
        break;
    case EXPRESSION_INDEX:
        check_index(checker, expression);
        break;
    case EXPRESSION_MEMBER:
        check_member(checker, expression);
        break;
    default:
        pm_check_call(checker, expression);
    }
    pm_wgsl_leave(checker->compiler);
}
