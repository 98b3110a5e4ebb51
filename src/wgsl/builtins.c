/* The table of built-in functions, and the few whose constant values take C to compute. */
#include "wgsl/builtins.h"

#include "wgsl/spirv.h"

#include <math.h>
#include <string.h>

static double fraction_of(double value) {
    int exponent;
    return frexp(value, &exponent);
}

static double exponent_of(double value) {
    int exponent;
    (void)frexp(value, &exponent);
    return exponent;
}

static double scale_by_power_of_two(double value, double exponent) {
    return ldexp(value, (int)fmax(fmin(exponent, 4096), -4096));
}

static wgsl_constant *like_first(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments,
                                 uint64_t bits) {
    return pm_wgsl_scalar_constant(compiler, at, arguments[0]->type, (wgsl_scalar){.u = bits});
}

static wgsl_constant *count_ones(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    return like_first(compiler, at, arguments, (uint64_t)__builtin_popcount((uint32_t)arguments[0]->scalar.u));
}

static wgsl_constant *reverse_bits(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    uint64_t reversed = 0;
    for (int bit = 0; bit < 32; bit++)
        reversed = reversed << 1 | (arguments[0]->scalar.u >> bit & 1);
    return like_first(compiler, at, arguments, reversed);
}

static wgsl_constant *leading_bit(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    wgsl_scalar value = arguments[0]->scalar;
    uint32_t bits = (uint32_t)(value.i < 0 ? ~value.u : value.u);
    return like_first(compiler, at, arguments, bits ? 31 - (uint64_t)__builtin_clz(bits) : UINT64_MAX);
}

static wgsl_constant *trailing_bit(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    uint32_t bits = (uint32_t)arguments[0]->scalar.u;
    return like_first(compiler, at, arguments, bits ? (uint64_t)__builtin_ctz(bits) : UINT64_MAX);
}

static wgsl_constant *extract_bits(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    uint64_t top = UINT64_C(1) << arguments[2]->scalar.u;
    uint64_t field = arguments[0]->scalar.u >> arguments[1]->scalar.u & (top - 1);
    bool negative = arguments[0]->type->kind == TYPE_I32 && field & top >> 1;
    return like_first(compiler, at, arguments, negative ? field - top : field);
}

static wgsl_constant *insert_bits(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    uint64_t offset = arguments[2]->scalar.u, mask = ((UINT64_C(1) << arguments[3]->scalar.u) - 1) << offset;
    return like_first(compiler, at, arguments,
                      (arguments[0]->scalar.u & ~mask) | (arguments[1]->scalar.u << offset & mask));
}

static wgsl_constant *select_lane(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    (void)compiler, (void)at;
    return arguments[arguments[2]->scalar.u];
}

static wgsl_constant *dot(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    return pm_wgsl_binary(compiler, at, TOKEN_STAR, arguments[0]->type->element, arguments[0], arguments[1]);
}

static wgsl_constant *transpose(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    (void)at;
    return pm_wgsl_transpose(compiler, arguments[0]);
}

/* The determinant of the columns from `column` on, without the rows in the mask `taken`. */
static double minor_of(wgsl_compiler *compiler, wgsl_constant *matrix, uint32_t column, uint32_t taken) {
    if (column == matrix->type->count)
        return 1;
    double sum = 0, sign = 1;
    for (uint32_t row = 0; row < matrix->type->count; row++)
        if (!(taken >> row & 1)) {
            double entry = pm_wgsl_part(compiler, pm_wgsl_part(compiler, matrix, column), row)->scalar.f;
            sum += sign * entry * minor_of(compiler, matrix, column + 1, taken | 1U << row);
            sign = -sign;
        }
    return sum;
}

static wgsl_constant *determinant(wgsl_compiler *compiler, wgsl_position at, wgsl_constant *const *arguments) {
    return pm_wgsl_scalar_constant(compiler, at, pm_wgsl_leaf(arguments[0]->type),
                                   (wgsl_scalar){.f = minor_of(compiler, arguments[0], 0, 0)});
}

enum {
    BOOL = KIND(TYPE_BOOL),
    I32 = KIND(TYPE_I32),
    U32 = KIND(TYPE_U32),
    F32 = KIND(TYPE_F32),
    WORDS = WORD_KINDS,
    LONGS = KIND(TYPE_I64) | KIND(TYPE_U64),
    INTEGERS = INTEGER_KINDS,
    FLOATS = FLOAT_KINDS,
    NUMBERS = NUMBER_KINDS,
    NARROW_FLOATS = FLOAT_KINDS & ~KIND(TYPE_F64), /* Vulkan has no transcendental functions of f64 */
    LANES = SHAPE_LANES,
    SCALAR = SHAPE_SCALAR,
    VECTOR = SHAPE_VECTOR
};

/* clang-format off */
#define FORMULA(text) FORM_FORMULA, .formula = (text)
#define CORE(...) FORM_CORE, {__VA_ARGS__}
#define GLSL(...) FORM_EXTENDED, {__VA_ARGS__}
#define MATH(name, kinds, opcode, function) {name, "TT", kinds, LANES, GLSL(opcode), .math = (function)}
#define ATOMIC(name, kinds, ...) {name, "TAT", kinds, SCALAR, FORM_ATOMIC, {__VA_ARGS__}}
#define SUBGROUP(name, signature, kinds, shapes, needs, opcode) \
    {name, signature, kinds, shapes, FORM_SUBGROUP, {opcode}, .capability = (needs)}
#define SCAN(name, kinds, operation, ...) \
    {name, "TT", kinds, LANES, FORM_SUBGROUP, {__VA_ARGS__}, .capability = CAPABILITY_SUBGROUP_ARITHMETIC, \
     .group_operation = (operation)}
#define BARRIER(name, form, across, over) {name, "v", BOOL, SCALAR, form, .scope = (across), .memory = (over)}

static const wgsl_builtin builtins[] = {
    /* Logic. */
    {"select", "TTTb", SCALAR_KINDS, LANES, FORM_SELECT, .fold_lane = select_lane},
    {"select", "TTTB", SCALAR_KINDS, VECTOR, FORM_SELECT, .fold_lane = select_lane},
    {"all", "bT", BOOL, VECTOR, CORE(OP_ALL), "dot(U(!a), U(1)) == 0"},
    {"all", "bT", BOOL, SCALAR, FORMULA("a")},
    {"any", "bT", BOOL, VECTOR, CORE(OP_ANY), "dot(U(a), U(1)) != 0"},
    {"any", "bT", BOOL, SCALAR, FORMULA("a")},

    /* Arithmetic. */
    {"abs", "TT", SIGNED_KINDS, LANES, GLSL(GLSL_S_ABS), "select(a, -a, a < T())"},
    {"abs", "TT", UNSIGNED_KINDS, LANES, FORMULA("a")},
    MATH("abs", FLOATS, GLSL_F_ABS, fabs),
    {"sign", "TT", SIGNED_KINDS | FLOATS, LANES, GLSL(GLSL_F_SIGN, GLSL_S_SIGN), "T(a > T()) - T(a < T())"},
    {"min", "TTT", NUMBERS, LANES, GLSL(GLSL_F_MIN, GLSL_S_MIN, GLSL_U_MIN), "select(a, b, b < a)"},
    {"max", "TTT", NUMBERS, LANES, GLSL(GLSL_F_MAX, GLSL_S_MAX, GLSL_U_MAX), "select(a, b, a < b)"},
    {"clamp", "TTTT", NUMBERS, LANES, FORMULA("min(max(a, b), c)")},
    {"saturate", "TT", FLOATS, LANES, FORMULA("clamp(a, T(0), T(1))")},
    {"step", "TTT", FLOATS, LANES, GLSL(GLSL_STEP), "T(a <= b)"},
    {"smoothstep", "TTTT", FLOATS, LANES, FORMULA("__hermite(saturate((c - a) / (b - a)))")},
    {"__hermite", "TT", FLOATS, LANES, FORMULA("a * a * (3 - 2 * a)")},
    {"mix", "TTTT", FLOATS, LANES, GLSL(GLSL_F_MIX), "a * (1 - c) + b * c"},
    {"mix", "TTTS", FLOATS, VECTOR, FORMULA("mix(a, b, T(c))")},
    {"fma", "TTTT", FLOATS, LANES, GLSL(GLSL_FMA), "a * b + c"},
    MATH("ceil", FLOATS, GLSL_CEIL, ceil),
    MATH("floor", FLOATS, GLSL_FLOOR, floor),
    MATH("trunc", FLOATS, GLSL_TRUNC, trunc),
    MATH("round", FLOATS, GLSL_ROUND_EVEN, nearbyint),
    {"fract", "TT", FLOATS, LANES, GLSL(GLSL_FRACT), "a - floor(a)"},
    {"modf", "MT", FLOATS, LANES, FORMULA("M(a - trunc(a), trunc(a))")},
    {"frexp", "FT", FLOATS, LANES, GLSL(GLSL_FREXP_STRUCT), "F(__fraction(a), I(__exponent(a)))"},
    {"__fraction", "TT", FLOATS, LANES, .math = fraction_of},
    {"__exponent", "TT", FLOATS, LANES, .math = exponent_of},
    {"ldexp", "TTI", FLOATS, LANES, GLSL(GLSL_LDEXP), .math2 = scale_by_power_of_two},
    {"quantizeToF16", "TT", F32, LANES, CORE(OP_QUANTIZE_TO_F16), "T(H(a))"},
    MATH("sqrt", FLOATS, GLSL_SQRT, sqrt),
    {"inverseSqrt", "TT", FLOATS, LANES, GLSL(GLSL_INVERSE_SQRT), "1 / sqrt(a)"},
    {"pow", "TTT", NARROW_FLOATS, LANES, GLSL(GLSL_POW), .math2 = pow},
    MATH("exp", NARROW_FLOATS, GLSL_EXP, exp),
    MATH("exp2", NARROW_FLOATS, GLSL_EXP2, exp2),
    MATH("log", NARROW_FLOATS, GLSL_LOG, log),
    MATH("log2", NARROW_FLOATS, GLSL_LOG2, log2),
    MATH("sin", NARROW_FLOATS, GLSL_SIN, sin),
    MATH("cos", NARROW_FLOATS, GLSL_COS, cos),
    MATH("tan", NARROW_FLOATS, GLSL_TAN, tan),
    MATH("asin", NARROW_FLOATS, GLSL_ASIN, asin),
    MATH("acos", NARROW_FLOATS, GLSL_ACOS, acos),
    MATH("atan", NARROW_FLOATS, GLSL_ATAN, atan),
    {"atan2", "TTT", NARROW_FLOATS, LANES, GLSL(GLSL_ATAN2), .math2 = atan2},
    MATH("sinh", NARROW_FLOATS, GLSL_SINH, sinh),
    MATH("cosh", NARROW_FLOATS, GLSL_COSH, cosh),
    MATH("tanh", NARROW_FLOATS, GLSL_TANH, tanh),
    MATH("asinh", NARROW_FLOATS, GLSL_ASINH, asinh),
    MATH("acosh", NARROW_FLOATS, GLSL_ACOSH, acosh),
    MATH("atanh", NARROW_FLOATS, GLSL_ATANH, atanh),
    {"degrees", "TT", FLOATS, LANES, FORMULA("a * 57.29577951308232")},
    {"radians", "TT", FLOATS, LANES, FORMULA("a * 0.017453292519943295")},

    /* Geometry. */
    {"dot", "STT", INTEGERS, SHAPE_VEC2, FORMULA("a.x * b.x + a.y * b.y")},
    {"dot", "STT", INTEGERS, SHAPE_VEC3, FORMULA("dot(a.xy, b.xy) + a.z * b.z")},
    {"dot", "STT", INTEGERS, SHAPE_VEC4, FORMULA("dot(a.xyz, b.xyz) + a.w * b.w")},
    {"dot", "STT", FLOATS, VECTOR, CORE(OP_DOT), .fold = dot},
    {"length", "ST", FLOATS, VECTOR, GLSL(GLSL_LENGTH), "sqrt(dot(a, a))"},
    {"length", "ST", FLOATS, SCALAR, FORMULA("abs(a)")},
    {"distance", "STT", FLOATS, LANES, FORMULA("length(a - b)")},
    {"normalize", "TT", FLOATS, VECTOR, GLSL(GLSL_NORMALIZE), "a / length(a)"},
    {"cross", "TTT", FLOATS, SHAPE_VEC3, GLSL(GLSL_CROSS), "a.yzx * b.zxy - a.zxy * b.yzx"},
    {"faceForward", "TTTT", FLOATS, VECTOR, FORMULA("select(-a, a, dot(b, c) < 0)")},
    {"reflect", "TTT", FLOATS, VECTOR, FORMULA("a - 2 * dot(b, a) * b")},
    {"refract", "TTTS", FLOATS, VECTOR, FORMULA("__refract(a, b, c, 1 - c * c * (1 - dot(b, a) * dot(b, a)))")},
    {"__refract", "TTTSS", FLOATS, VECTOR,
     FORMULA("select(c * a - (c * dot(b, a) + sqrt(max(d, 0))) * b, T(), d < 0)")},
    {"transpose", "PT", FLOATS, SHAPE_MATRIX, CORE(OP_TRANSPOSE), .fold = transpose},
    {"determinant", "ST", FLOATS, SHAPE_SQUARE, GLSL(GLSL_DETERMINANT), .fold = determinant},

    /* Bits. Vulkan counts them in 32-bit words only. */
    {"bitcast", .form = FORM_BITCAST},
    {"countOneBits", "TT", WORDS, LANES, CORE(OP_BIT_COUNT), .fold_lane = count_ones},
    {"countOneBits", "TT", LONGS, LANES, FORMULA("T(countOneBits(U(a)) + countOneBits(U(a >> U(32))))")},
    {"reverseBits", "TT", WORDS, LANES, CORE(OP_BIT_REVERSE), .fold_lane = reverse_bits},
    {"reverseBits", "TT", LONGS, LANES, FORMULA("T(L(reverseBits(U(a))) << U(32) | L(reverseBits(U(a >> U(32)))))")},
    {"firstLeadingBit", "TT", WORDS, LANES, GLSL(0, GLSL_FIND_S_MSB, GLSL_FIND_U_MSB), .fold_lane = leading_bit},
    {"firstLeadingBit", "TT", LONGS, LANES, FORMULA("63 - countLeadingZeros(select(a, ~a, a < T()))")},
    {"firstTrailingBit", "TT", WORDS, LANES, GLSL(GLSL_FIND_I_LSB), .fold_lane = trailing_bit},
    {"firstTrailingBit", "TT", LONGS, LANES, FORMULA("select(countTrailingZeros(a), ~T(), a == T())")},
    {"countLeadingZeros", "TT", WORDS, LANES, FORMULA("T(31 - I(firstLeadingBit(U(a))))")},
    {"countLeadingZeros", "TT", LONGS, LANES,
     FORMULA("T(countLeadingZeros(U(a >> U(32))) + U(a >> U(32) == T()) * countLeadingZeros(U(a)))")},
    {"countTrailingZeros", "TT", WORDS, LANES, FORMULA("T(min(firstTrailingBit(U(a)), U(32)))")},
    {"countTrailingZeros", "TT", LONGS, LANES, FORMULA("countOneBits(~a & (a - 1))")},
    {"extractBits", "TTuu", WORDS, LANES, FORMULA("__extractBits(a, min(b, 32), min(c, 32 - min(b, 32)))")},
    {"__extractBits", "TTuu", WORDS, LANES, CORE(0, OP_BIT_FIELD_S_EXTRACT, OP_BIT_FIELD_U_EXTRACT),
     .fold_lane = extract_bits},
    {"insertBits", "TTTuu", WORDS, LANES, FORMULA("__insertBits(a, b, min(c, 32), min(d, 32 - min(c, 32)))")},
    {"__insertBits", "TTTuu", WORDS, LANES, CORE(OP_BIT_FIELD_INSERT), .fold_lane = insert_bits},

    /* Packing. */
    {"dot4I8Packed", "iuu", I32, SCALAR, FORM_PACKED_DOT, {OP_S_DOT}, "dot(unpack4xI8(a), unpack4xI8(b))"},
    {"dot4U8Packed", "uuu", U32, SCALAR, FORM_PACKED_DOT, {OP_U_DOT}, "dot(unpack4xU8(a), unpack4xU8(b))"},
    {"pack4xU8", "uT", U32, SHAPE_VEC4,
     FORMULA("a.x & 255 | (a.y & 255) << 8 | (a.z & 255) << 16 | (a.w & 255) << 24")},
    {"pack4xI8", "uT", I32, SHAPE_VEC4, FORMULA("pack4xU8(U(a))")},
    {"pack4xU8Clamp", "uT", U32, SHAPE_VEC4, FORMULA("pack4xU8(min(a, T(255)))")},
    {"pack4xI8Clamp", "uT", I32, SHAPE_VEC4, FORMULA("pack4xI8(clamp(a, T(-128), T(127)))")},
    {"pack4x8unorm", "uT", F32, SHAPE_VEC4, GLSL(GLSL_PACK_UNORM4X8), "pack4xU8(U(0.5 + 255 * saturate(a)))"},
    {"pack4x8snorm", "uT", F32, SHAPE_VEC4, GLSL(GLSL_PACK_SNORM4X8),
     "pack4xI8(I(floor(0.5 + 127 * clamp(a, T(-1), T(1)))))"},
    {"pack2x16unorm", "uT", F32, SHAPE_VEC2, GLSL(GLSL_PACK_UNORM2X16),
     "dot(U(0.5 + 65535 * saturate(a)), U(1, 65536))"},
    {"pack2x16snorm", "uT", F32, SHAPE_VEC2, GLSL(GLSL_PACK_SNORM2X16),
     "dot(U(I(floor(0.5 + 32767 * clamp(a, T(-1), T(1))))) & U(65535), U(1, 65536))"},
    {"pack2x16float", "uT", F32, SHAPE_VEC2, GLSL(GLSL_PACK_HALF2X16), "bitcast<u32>(H(a))"},
    {"unpack4xU8", "Tu", U32, SHAPE_VEC4, FORMULA("T(a & 255, a >> 8 & 255, a >> 16 & 255, a >> 24)")},
    {"unpack4xI8", "Tu", I32, SHAPE_VEC4,
     FORMULA("T(extractBits(S(a), 0, 8), extractBits(S(a), 8, 8), extractBits(S(a), 16, 8), S(a) >> 24)")},
    {"unpack4x8unorm", "Tu", F32, SHAPE_VEC4, GLSL(GLSL_UNPACK_UNORM4X8), "T(unpack4xU8(a)) / 255"},
    {"unpack4x8snorm", "Tu", F32, SHAPE_VEC4, GLSL(GLSL_UNPACK_SNORM4X8), "max(T(unpack4xI8(a)) / 127, T(-1))"},
    {"unpack2x16unorm", "Tu", F32, SHAPE_VEC2, GLSL(GLSL_UNPACK_UNORM2X16), "T(U(a & 65535, a >> 16)) / 65535"},
    {"unpack2x16snorm", "Tu", F32, SHAPE_VEC2, GLSL(GLSL_UNPACK_SNORM2X16),
     "max(T(I(extractBits(i32(a), 0, 16), i32(a) >> 16)) / 32767, T(-1))"},
    {"unpack2x16float", "Tu", F32, SHAPE_VEC2, GLSL(GLSL_UNPACK_HALF2X16), "T(bitcast<H>(a))"},

    /* Memory. */
    {"arrayLength", .form = FORM_ARRAY_LENGTH},
    {"workgroupUniformLoad", .form = FORM_UNIFORM_LOAD},
    BARRIER("workgroupBarrier", FORM_BARRIER, SCOPE_WORKGROUP, SEMANTICS_WORKGROUP_MEMORY),
    BARRIER("storageBarrier", FORM_BARRIER, SCOPE_WORKGROUP, SEMANTICS_UNIFORM_MEMORY),
    BARRIER("subgroupBarrier", FORM_BARRIER, SCOPE_SUBGROUP, SEMANTICS_WORKGROUP_MEMORY),
    BARRIER("deviceFence", FORM_FENCE, SCOPE_DEVICE, SEMANTICS_UNIFORM_MEMORY),
    {"atomicLoad", "TA", INTEGERS | F32, SCALAR, FORM_ATOMIC, {OP_ATOMIC_LOAD}},
    {"atomicStore", "vAT", INTEGERS | F32, SCALAR, FORM_ATOMIC, {OP_ATOMIC_STORE}},
    {"atomicCompareExchangeWeak", "XATT", INTEGERS, SCALAR, FORM_ATOMIC, {OP_ATOMIC_COMPARE_EXCHANGE}},
    ATOMIC("atomicExchange", INTEGERS | F32, OP_ATOMIC_EXCHANGE),
    ATOMIC("atomicAdd", INTEGERS | F32, OP_ATOMIC_F_ADD, OP_ATOMIC_I_ADD),
    ATOMIC("atomicSub", INTEGERS | F32, OP_ATOMIC_I_SUB),
    ATOMIC("atomicMin", INTEGERS, 0, OP_ATOMIC_S_MIN, OP_ATOMIC_U_MIN),
    ATOMIC("atomicMax", INTEGERS, 0, OP_ATOMIC_S_MAX, OP_ATOMIC_U_MAX),
    ATOMIC("atomicAnd", INTEGERS, OP_ATOMIC_AND),
    ATOMIC("atomicOr", INTEGERS, OP_ATOMIC_OR),
    ATOMIC("atomicXor", INTEGERS, OP_ATOMIC_XOR),

    /* Subgroups. */
    SCAN("subgroupAdd", NUMBERS, GROUP_REDUCE, OP_SUBGROUP_F_ADD, OP_SUBGROUP_I_ADD),
    SCAN("subgroupInclusiveAdd", NUMBERS, GROUP_INCLUSIVE_SCAN, OP_SUBGROUP_F_ADD, OP_SUBGROUP_I_ADD),
    SCAN("subgroupExclusiveAdd", NUMBERS, GROUP_EXCLUSIVE_SCAN, OP_SUBGROUP_F_ADD, OP_SUBGROUP_I_ADD),
    SCAN("subgroupMul", NUMBERS, GROUP_REDUCE, OP_SUBGROUP_F_MUL, OP_SUBGROUP_I_MUL),
    SCAN("subgroupInclusiveMul", NUMBERS, GROUP_INCLUSIVE_SCAN, OP_SUBGROUP_F_MUL, OP_SUBGROUP_I_MUL),
    SCAN("subgroupExclusiveMul", NUMBERS, GROUP_EXCLUSIVE_SCAN, OP_SUBGROUP_F_MUL, OP_SUBGROUP_I_MUL),
    SCAN("subgroupMin", NUMBERS, GROUP_REDUCE, OP_SUBGROUP_F_MIN, OP_SUBGROUP_S_MIN, OP_SUBGROUP_U_MIN),
    SCAN("subgroupMax", NUMBERS, GROUP_REDUCE, OP_SUBGROUP_F_MAX, OP_SUBGROUP_S_MAX, OP_SUBGROUP_U_MAX),
    SCAN("subgroupAnd", INTEGERS, GROUP_REDUCE, OP_SUBGROUP_BITWISE_AND),
    SCAN("subgroupOr", INTEGERS, GROUP_REDUCE, OP_SUBGROUP_BITWISE_OR),
    SCAN("subgroupXor", INTEGERS, GROUP_REDUCE, OP_SUBGROUP_BITWISE_XOR),
    SUBGROUP("subgroupElect", "b", BOOL, SCALAR, CAPABILITY_SUBGROUP, OP_SUBGROUP_ELECT),
    SUBGROUP("subgroupAll", "bb", BOOL, SCALAR, CAPABILITY_SUBGROUP_VOTE, OP_SUBGROUP_ALL),
    SUBGROUP("subgroupAny", "bb", BOOL, SCALAR, CAPABILITY_SUBGROUP_VOTE, OP_SUBGROUP_ANY),
    SUBGROUP("subgroupBallot", "qb", BOOL, SCALAR, CAPABILITY_SUBGROUP_BALLOT, OP_SUBGROUP_BALLOT),
    SUBGROUP("subgroupBallot", "q", BOOL, SCALAR, CAPABILITY_SUBGROUP_BALLOT, OP_SUBGROUP_BALLOT),
    SUBGROUP("subgroupBroadcast", "TTx", NUMBERS, LANES, CAPABILITY_SUBGROUP_BALLOT, OP_SUBGROUP_BROADCAST),
    SUBGROUP("subgroupBroadcastFirst", "TT", NUMBERS, LANES, CAPABILITY_SUBGROUP_BALLOT, OP_SUBGROUP_BROADCAST_FIRST),
    SUBGROUP("subgroupShuffle", "TTx", NUMBERS, LANES, CAPABILITY_SUBGROUP_SHUFFLE, OP_SUBGROUP_SHUFFLE),
    SUBGROUP("subgroupShuffleXor", "TTu", NUMBERS, LANES, CAPABILITY_SUBGROUP_SHUFFLE, OP_SUBGROUP_SHUFFLE_XOR),
    SUBGROUP("subgroupShuffleUp", "TTu", NUMBERS, LANES, CAPABILITY_SUBGROUP_SHUFFLE_RELATIVE, OP_SUBGROUP_SHUFFLE_UP),
    SUBGROUP("subgroupShuffleDown", "TTu", NUMBERS, LANES, CAPABILITY_SUBGROUP_SHUFFLE_RELATIVE,
             OP_SUBGROUP_SHUFFLE_DOWN),
    /* Shuffles stand in for quad instructions, which a device with subgroups may lack. */
    {"quadBroadcast", "TTx", NUMBERS, LANES, FORM_QUAD_BROADCAST},
    {"quadSwapX", "TT", NUMBERS, LANES, FORM_QUAD_SWAP, .formula = "subgroupShuffleXor(a, 1)"},
    {"quadSwapY", "TT", NUMBERS, LANES, FORM_QUAD_SWAP, .formula = "subgroupShuffleXor(a, 2)"},
    {"quadSwapDiagonal", "TT", NUMBERS, LANES, FORM_QUAD_SWAP, .formula = "subgroupShuffleXor(a, 3)"},
    {"subgroupMatrixLoad", .form = FORM_MATRIX_LOAD},
    {"subgroupMatrixStore", .form = FORM_MATRIX_STORE},
    {"subgroupMatrixMultiply", .form = FORM_MATRIX_MULTIPLY},
    {"subgroupMatrixMultiplyAccumulate", .form = FORM_MATRIX_MULTIPLY},
    {"subgroupMatrixLength", .form = FORM_MATRIX_LENGTH},
};
/* clang-format on */

const wgsl_builtin *pm_wgsl_find_builtin(const char *name) {
    for (size_t i = 0; i < PM_COUNT(builtins); i++)
        if (!strcmp(builtins[i].name, name))
            return &builtins[i];
    return NULL;
}

const wgsl_builtin *pm_wgsl_next_overload(const wgsl_builtin *builtin) {
    const wgsl_builtin *next = builtin + 1;
    return next < builtins + PM_COUNT(builtins) && !strcmp(next->name, builtin->name) ? next : NULL;
}

uint32_t pm_wgsl_opcode_for(const uint16_t opcodes[3], const wgsl_type *type) {
    const wgsl_type *leaf = pm_wgsl_leaf(type);
    if (wgsl_is(leaf, UNSIGNED_KINDS) && opcodes[2])
        return opcodes[2];
    return wgsl_is(leaf, INTEGER_KINDS) && opcodes[1] ? opcodes[1] : opcodes[0];
}

static wgsl_constant *fold_lane(wgsl_compiler *compiler, const wgsl_expression *call, uint32_t lane) {
    const wgsl_builtin *builtin = call->builtin;
    wgsl_constant *arguments[4];
    double numbers[4] = {0};
    for (size_t i = 0; i < call->arguments.count; i++) {
        arguments[i] = pm_wgsl_part(compiler, call->arguments.items[i]->value, lane);
        numbers[i] = pm_wgsl_number(arguments[i]);
    }
    if (builtin->fold_lane)
        return builtin->fold_lane(compiler, call->position, arguments);
    double result = builtin->math ? builtin->math(numbers[0]) : builtin->math2(numbers[0], numbers[1]);
    return pm_wgsl_scalar_constant(compiler, call->position, pm_wgsl_leaf(call->type), (wgsl_scalar){.f = result});
}

wgsl_constant *pm_wgsl_fold_builtin(wgsl_compiler *compiler, const wgsl_expression *call) {
    const wgsl_builtin *builtin = call->builtin;
    if (builtin->fold) {
        wgsl_constant *arguments[4];
        for (size_t i = 0; i < call->arguments.count; i++)
            arguments[i] = call->arguments.items[i]->value;
        return builtin->fold(compiler, call->position, arguments);
    }
    if (!builtin->math && !builtin->math2 && !builtin->fold_lane)
        return NULL;
    if (call->type->kind != TYPE_VECTOR)
        return fold_lane(compiler, call, 0);
    wgsl_constant *vector = pm_wgsl_composite(compiler, call->type);
    for (uint32_t lane = 0; lane < call->type->count; lane++)
        vector->parts[lane] = fold_lane(compiler, call, lane);
    return vector;
}
