/* Evaluates conversions and operators on constants. */
#include "wgsl/constant.h"

#include "base/half.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct float_format {
    int digits, least_exponent;
    double largest;
} float_format;

static float_format format_of(const wgsl_type *scalar) {
    if (scalar->kind == TYPE_F16)
        return (float_format){11, -13, 65504};
    if (scalar->kind == TYPE_F32)
        return (float_format){FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX};
    return (float_format){DBL_MANT_DIG, DBL_MIN_EXP, DBL_MAX};
}

static double round_float(wgsl_compiler *compiler, wgsl_position at, const wgsl_type *type, double value) {
    float_format format = format_of(type);
    int exponent = 0;
    if (isfinite(value))
        (void)frexp(value, &exponent);
    int last_place = PM_MAX(exponent, format.least_exponent) - format.digits;
    double rounded = ldexp(nearbyint(ldexp(value, -last_place)), last_place);
    if (fabs(rounded) <= format.largest)
        return rounded;
    pm_wgsl_fail_value(compiler, at, "this value is not a finite %s", type->name);
    return 0;
}

static wgsl_scalar wrap_integer(const wgsl_type *type, wgsl_scalar scalar) {
    if (type->kind == TYPE_I32)
        scalar.i = (int32_t)(uint32_t)scalar.u;
    if (type->kind == TYPE_U32)
        scalar.u &= UINT32_MAX;
    return scalar;
}

wgsl_constant *pm_wgsl_scalar_constant(wgsl_compiler *compiler, wgsl_position at, const wgsl_type *type,
                                       wgsl_scalar scalar) {
    wgsl_constant *value = WGSL_NEW(compiler, wgsl_constant, 1);
    value->type = type;
    if (wgsl_is(type, FLOAT_KINDS))
        value->scalar.f = round_float(compiler, at, type, scalar.f);
    else
        value->scalar = wrap_integer(type, scalar);
    return value;
}

wgsl_constant *pm_wgsl_zero(wgsl_compiler *compiler, const wgsl_type *type) {
    if (!type->links->zero) {
        type->links->zero = WGSL_NEW(compiler, wgsl_constant, 1);
        type->links->zero->type = type;
    }
    return type->links->zero;
}

wgsl_constant *pm_wgsl_composite(wgsl_compiler *compiler, const wgsl_type *type) {
    wgsl_constant *value = WGSL_NEW(compiler, wgsl_constant, 1);
    value->type = type;
    value->parts = WGSL_NEW(compiler, wgsl_constant *, type->count);
    return value;
}

wgsl_constant *pm_wgsl_part(wgsl_compiler *compiler, wgsl_constant *value, uint32_t index) {
    if (wgsl_is(value->type, SCALAR_KINDS))
        return value;
    return value->parts ? value->parts[index] : pm_wgsl_zero(compiler, pm_wgsl_part_type(value->type, index));
}

uint32_t pm_wgsl_lanes(const wgsl_type *type) {
    return type->kind == TYPE_VECTOR ? type->count : 1;
}

double pm_wgsl_number(const wgsl_constant *scalar) {
    if (wgsl_is(scalar->type, FLOAT_KINDS))
        return scalar->scalar.f;
    return wgsl_is(scalar->type, SIGNED_KINDS) ? (double)scalar->scalar.i : (double)scalar->scalar.u;
}

typedef union single {
    float value;
    uint32_t bits;
} single;

uint64_t pm_wgsl_bits(const wgsl_constant *scalar) {
    if (scalar->type->kind == TYPE_F16)
        return pm_f32_to_f16((float)scalar->scalar.f);
    if (scalar->type->kind == TYPE_F32)
        return (single){.value = (float)scalar->scalar.f}.bits;
    return scalar->scalar.u & (UINT64_MAX >> (64 - 8 * scalar->type->size));
}

wgsl_constant *pm_wgsl_bitcast(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *value, const wgsl_type *type) {
    const wgsl_type *from = pm_wgsl_leaf(value->type), *to = pm_wgsl_leaf(type);
    uint8_t bytes[32] = {0};
    for (uint32_t i = 0; i < type->size; i++)
        bytes[i] = (uint8_t)(pm_wgsl_bits(pm_wgsl_part(compiler, value, i / from->size)) >> (i % from->size * 8));
    wgsl_constant *vector = pm_wgsl_composite(compiler, type);
    for (uint32_t lane = 0; lane < pm_wgsl_lanes(type); lane++) {
        wgsl_scalar scalar = {0};
        for (uint32_t i = 0; i < to->size; i++)
            scalar.u |= (uint64_t)bytes[lane * to->size + i] << (i * 8);
        if (to->kind == TYPE_F16)
            scalar.f = pm_f16_to_f32((uint16_t)scalar.u);
        if (to->kind == TYPE_F32)
            scalar.f = (single){.bits = (uint32_t)scalar.u}.value;
        if (wgsl_is(to, FLOAT_KINDS) && !isfinite(scalar.f))
            return NULL;
        wgsl_constant *part = pm_wgsl_scalar_constant(compiler, at, to, scalar);
        if (type == to)
            return part;
        vector->parts[lane] = part;
    }
    return vector;
}

double pm_wgsl_conversion_ceiling(const wgsl_type *from, const wgsl_type *to) {
    float_format format = format_of(from);
    int bits = 8 * (int)to->size - wgsl_is(to, SIGNED_KINDS);
    return fmin(ldexp(1, bits) - ldexp(1, PM_MAX(bits - format.digits, 0)), format.largest);
}

double pm_wgsl_conversion_floor(const wgsl_type *from, const wgsl_type *to) {
    return wgsl_is(to, SIGNED_KINDS) ? -fmin(ldexp(1, 8 * (int)to->size - 1), format_of(from).largest) : 0;
}

static wgsl_scalar convert_scalar(wgsl_compiler *compiler, wgsl_position at, const wgsl_constant *value,
                                  const wgsl_type *to) {
    const wgsl_type *from = value->type;
    double number = pm_wgsl_number(value);
    if (to->kind == TYPE_BOOL)
        return (wgsl_scalar){.u = number != 0};
    if (wgsl_is(to, FLOAT_KINDS))
        return (wgsl_scalar){.f = number};
    if (wgsl_is(from, FLOAT_KINDS)) {
        number = fmax(fmin(number, pm_wgsl_conversion_ceiling(from, to)), pm_wgsl_conversion_floor(from, to));
        return wgsl_is(to, SIGNED_KINDS) ? (wgsl_scalar){.i = (int64_t)number} : (wgsl_scalar){.u = (uint64_t)number};
    }
    if (from->kind == TYPE_ABSTRACT_INT &&
        (wrap_integer(to, value->scalar).u != value->scalar.u || (number < 0 && wgsl_is(to, UNSIGNED_KINDS))))
        pm_wgsl_fail_value(compiler, at, "%lld does not fit %s", (long long)value->scalar.i, to->name);
    return value->scalar;
}

wgsl_constant *pm_wgsl_convert(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *value, const wgsl_type *type) {
    if (value->type == type)
        return value;
    if (wgsl_is(type, SCALAR_KINDS))
        return pm_wgsl_scalar_constant(compiler, at, type, convert_scalar(compiler, at, value, type));
    wgsl_constant *result = pm_wgsl_composite(compiler, type);
    for (uint32_t i = 0; i < type->count; i++)
        result->parts[i] = pm_wgsl_convert(compiler, at, pm_wgsl_part(compiler, value, i), pm_wgsl_part_type(type, i));
    return result;
}

wgsl_constant *pm_wgsl_unary(wgsl_compiler *compiler, wgsl_position at, wgsl_token_kind operation,
                             wgsl_constant *operand) {
    const wgsl_type *type = operand->type;
    if (type->kind == TYPE_VECTOR) {
        wgsl_constant *result = pm_wgsl_composite(compiler, type);
        for (uint32_t i = 0; i < type->count; i++)
            result->parts[i] = pm_wgsl_unary(compiler, at, operation, pm_wgsl_part(compiler, operand, i));
        return result;
    }
    wgsl_scalar scalar = operand->scalar;
    if (wgsl_is(type, FLOAT_KINDS))
        scalar.f = -scalar.f;
    else if (operation == TOKEN_MINUS)
        return pm_wgsl_binary(compiler, at, TOKEN_MINUS, type, pm_wgsl_zero(compiler, type), operand);
    else
        scalar.u = operation == TOKEN_NOT ? !scalar.u : ~scalar.u;
    return pm_wgsl_scalar_constant(compiler, at, type, scalar);
}

static bool compare(wgsl_token_kind operation, const wgsl_type *type, wgsl_scalar a, wgsl_scalar b) {
    bool less = a.u < b.u, equal = a.u == b.u;
    if (wgsl_is(type, SIGNED_KINDS))
        less = a.i < b.i;
    if (wgsl_is(type, FLOAT_KINDS)) {
        less = a.f < b.f;
        equal = a.f == b.f;
    }
    switch (operation) {
    case TOKEN_EQUAL:
        return equal;
    case TOKEN_NOT_EQUAL:
        return !equal;
    case TOKEN_LESS:
        return less;
    case TOKEN_LESS_EQUAL:
        return less || equal;
    case TOKEN_GREATER:
        return !less && !equal;
    default:
        return !less;
    }
}

static double float_arithmetic(wgsl_token_kind operation, double a, double b) {
    switch (operation) {
    case TOKEN_PLUS:
        return a + b;
    case TOKEN_MINUS:
        return a - b;
    case TOKEN_STAR:
        return a * b;
    case TOKEN_SLASH:
        return a / b;
    default:
        return fmod(a, b);
    }
}

static uint64_t shift_right(const wgsl_type *type, wgsl_scalar a, uint64_t places) {
    uint64_t sign = wgsl_is(type, SIGNED_KINDS) && a.i < 0 ? UINT64_MAX : 0;
    return places < 64 ? ((a.u ^ sign) >> places) ^ sign : sign;
}

static bool divide(wgsl_token_kind operation, const wgsl_type *type, wgsl_scalar a, wgsl_scalar b,
                   wgsl_scalar *result) {
    bool is_signed = wgsl_is(type, SIGNED_KINDS);
    if (!b.u || (is_signed && b.i == -1 && a.u == ~pm_wgsl_largest_integer(type)))
        return false;
    if (is_signed)
        result->i = operation == TOKEN_SLASH ? a.i / b.i : a.i % b.i;
    else
        result->u = operation == TOKEN_SLASH ? a.u / b.u : a.u % b.u;
    return true;
}

/* False on overflow. Sums and products of concrete integers wrap instead. */
static bool integer_arithmetic(wgsl_token_kind operation, const wgsl_type *type, wgsl_scalar a, wgsl_scalar b,
                               wgsl_scalar *result) {
    bool wraps = type->kind != TYPE_ABSTRACT_INT;
    switch (operation) {
    case TOKEN_PLUS:
        return !__builtin_add_overflow(a.i, b.i, &result->i) || wraps;
    case TOKEN_MINUS:
        return !__builtin_sub_overflow(a.i, b.i, &result->i) || wraps;
    case TOKEN_STAR:
        return !__builtin_mul_overflow(a.i, b.i, &result->i) || wraps;
    case TOKEN_SLASH:
    case TOKEN_PERCENT:
        return divide(operation, type, a, b, result);
    case TOKEN_SHIFT_LEFT:
        result->u = b.u < 64 ? a.u << b.u : 0;
        return shift_right(type, wrap_integer(type, *result), b.u) == a.u;
    case TOKEN_SHIFT_RIGHT:
        result->u = shift_right(type, a, b.u);
        return true;
    case TOKEN_XOR:
        result->u = a.u ^ b.u;
        return true;
    default:
        result->u = operation == TOKEN_AND || operation == TOKEN_AND_AND ? a.u & b.u : a.u | b.u;
        return true;
    }
}

void pm_wgsl_check_right_operand(wgsl_compiler *compiler, wgsl_position at, wgsl_token_kind operation,
                                 const wgsl_type *leaf, wgsl_constant *right) {
    if (!wgsl_is(leaf, INTEGER_KINDS))
        return;
    for (uint32_t i = 0; i < pm_wgsl_lanes(right->type); i++) {
        uint64_t value = pm_wgsl_part(compiler, right, i)->scalar.u;
        if (!value && (operation == TOKEN_SLASH || operation == TOKEN_PERCENT))
            pm_wgsl_fail_value(compiler, at, "division by zero");
        if (wgsl_is_shift(operation) && leaf->kind != TYPE_ABSTRACT_INT && value / 8 >= leaf->size)
            pm_wgsl_fail_value(compiler, at, "%s cannot shift by %u places", leaf->name, (unsigned)value);
    }
}

wgsl_constant *pm_wgsl_transpose(wgsl_compiler *compiler, wgsl_constant *matrix) {
    const wgsl_type *from = matrix->type;
    const wgsl_type *type = pm_wgsl_matrix(compiler, pm_wgsl_leaf(from), from->element->count, from->count);
    wgsl_constant *result = pm_wgsl_composite(compiler, type);
    for (uint32_t row = 0; row < type->count; row++) {
        result->parts[row] = pm_wgsl_composite(compiler, type->element);
        for (uint32_t column = 0; column < from->count; column++)
            result->parts[row]->parts[column] = pm_wgsl_part(compiler, pm_wgsl_part(compiler, matrix, column), row);
    }
    return result;
}

/* The sum of the parts of `left`, each scaled by its lane of `vector`. */
static wgsl_constant *combine(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *left, wgsl_constant *vector) {
    const wgsl_type *type = left->type->element;
    wgsl_constant *sum = NULL;
    for (uint32_t i = 0; i < vector->type->count; i++) {
        wgsl_constant *term = pm_wgsl_binary(compiler, at, TOKEN_STAR, type, pm_wgsl_part(compiler, left, i),
                                             pm_wgsl_part(compiler, vector, i));
        sum = sum ? pm_wgsl_binary(compiler, at, TOKEN_PLUS, type, sum, term) : term;
    }
    return sum;
}

wgsl_constant *pm_wgsl_binary(wgsl_compiler *compiler, wgsl_position at, wgsl_token_kind operation,
                              const wgsl_type *type, wgsl_constant *left, wgsl_constant *right) {
    bool product = operation == TOKEN_STAR && !wgsl_is(left->type, SCALAR_KINDS);
    if (product && right->type->kind == TYPE_VECTOR && type == left->type->element)
        return combine(compiler, at, left, right);
    if (!wgsl_is(type, SCALAR_KINDS)) {
        bool by_columns = product && right->type->kind == TYPE_MATRIX;
        wgsl_constant *result = pm_wgsl_composite(compiler, type);
        for (uint32_t i = 0; i < type->count; i++)
            result->parts[i] =
                pm_wgsl_binary(compiler, at, operation, type->element,
                               by_columns ? left : pm_wgsl_part(compiler, left, i), pm_wgsl_part(compiler, right, i));
        return result;
    }
    wgsl_scalar result = {0};
    if (wgsl_is_comparison(operation))
        result.u = compare(operation, left->type, left->scalar, right->scalar);
    else if (wgsl_is(type, FLOAT_KINDS))
        result.f = float_arithmetic(operation, left->scalar.f, right->scalar.f);
    else if (!integer_arithmetic(operation, type, left->scalar, right->scalar, &result))
        pm_wgsl_fail_value(compiler, at, "the result of '%s' does not fit %s", pm_wgsl_spelling(operation), type->name);
    return pm_wgsl_scalar_constant(compiler, at, type, result);
}
