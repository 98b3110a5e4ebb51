/* Emits types and constants, and asks for the device features that they need. */
#include "wgsl/emitter.h"

/* Zeros of up to this many parts are spelled out, as drivers most often see them. */
enum { SPELLED_ZERO_LIMIT = 256 };

void pm_emit_feature(wgsl_emitter *emitter, pumice_feature feature, uint32_t capability, const char *extension) {
    static const struct {
        pumice_feature feature;
        const char *name;
    } names[] = {{PUMICE_FEATURE_F16, "f16"},
                 {PUMICE_FEATURE_SUBGROUPS, "subgroups"},
                 {PUMICE_FEATURE_MATRIX, "subgroup matrices"},
                 {PUMICE_FEATURE_I64, "64-bit integers"},
                 {PUMICE_FEATURE_F64, "f64"},
                 {PUMICE_FEATURE_ATOMIC_I64, "64-bit atomics"},
                 {PUMICE_FEATURE_ATOMIC_F32, "f32 atomics"}};
    for (size_t i = 0; !(emitter->compiler->options->features & feature) && i < PM_COUNT(names); i++)
        if (names[i].feature == feature)
            pm_wgsl_refuse(emitter->compiler, emitter->position, "the kernel uses %s, which the device does not offer",
                           names[i].name);
    emitter->features |= feature;
    pm_spirv_capability(&emitter->builder, capability, extension);
}

static uint32_t declare_scalar(wgsl_emitter *emitter, const wgsl_type *type) {
    if (type->kind == TYPE_BOOL)
        return pm_spirv_declare(&emitter->builder, OP_TYPE_BOOL, 0, NO_WORDS);
    if (type->kind == TYPE_F16)
        pm_emit_feature(emitter, PUMICE_FEATURE_F16, CAPABILITY_FLOAT16, NULL);
    if (type->kind == TYPE_F64)
        pm_emit_feature(emitter, PUMICE_FEATURE_F64, CAPABILITY_FLOAT64, NULL);
    if (wgsl_is(type, FLOAT_KINDS))
        return pm_spirv_declare(&emitter->builder, OP_TYPE_FLOAT, 0, WORDS(type->size * 8));
    if (type->size == 8)
        pm_emit_feature(emitter, PUMICE_FEATURE_I64, CAPABILITY_INT64, NULL);
    if (type->size == 1)
        pm_emit_feature(emitter, PUMICE_FEATURE_MATRIX, CAPABILITY_INT8, NULL);
    return pm_spirv_declare(&emitter->builder, OP_TYPE_INT, 0,
                            WORDS(type->size * 8, wgsl_is(type, SIGNED_KINDS | KIND(TYPE_I8))));
}

static bool fits_shape(const wgsl_type *matrix, pumice_matrix_shape shape) {
    static const uint32_t kinds[] = {
        [PUMICE_SCALAR_F32] = TYPE_F32, [PUMICE_SCALAR_F16] = TYPE_F16, [PUMICE_SCALAR_I32] = TYPE_I32,
        [PUMICE_SCALAR_U32] = TYPE_U32, [PUMICE_SCALAR_I8] = TYPE_I8,   [PUMICE_SCALAR_U8] = TYPE_U8};
    return matrix->rows == (matrix->use == USE_RIGHT ? shape.k : shape.m) &&
           matrix->count == (matrix->use == USE_LEFT ? shape.k : shape.n) &&
           matrix->element->kind == kinds[matrix->use == USE_RESULT ? shape.result : shape.operand];
}

void pm_emit_require_shape(wgsl_emitter *emitter, const wgsl_type *const *matrices, size_t count) {
    const pm_wgsl_options *options = emitter->compiler->options;
    bool offered = options->matrix_shape_count == 0;
    for (uint32_t shape = 0; !offered && shape < options->matrix_shape_count; shape++) {
        offered = true;
        for (size_t i = 0; i < count; i++)
            offered &= fits_shape(matrices[i], options->matrix_shapes[shape]);
    }
    if (!offered)
        pm_wgsl_refuse(emitter->compiler, emitter->position,
                       "none of the device's matrix shapes has this %s of %u rows and %u columns, with these types",
                       count > 1 ? "product" : "matrix", matrices[count - 1]->rows, matrices[count - 1]->count);
}

static uint32_t declare_subgroup_matrix(wgsl_emitter *emitter, const wgsl_type *type) {
    pm_emit_feature(emitter, PUMICE_FEATURE_MATRIX, CAPABILITY_SUBGROUP_MATRIX, "SPV_KHR_cooperative_matrix");
    pm_emit_feature(emitter, PUMICE_FEATURE_SUBGROUPS, CAPABILITY_SUBGROUP, NULL);
    pm_emit_require_shape(emitter, &type, 1);
    pm_spirv_capability(&emitter->builder, CAPABILITY_VULKAN_MEMORY_MODEL, NULL);
    return pm_spirv_declare(&emitter->builder, OP_TYPE_SUBGROUP_MATRIX, 0,
                            WORDS(pm_emit_type(emitter, type->element), pm_emit_u32(emitter, SCOPE_SUBGROUP),
                                  pm_emit_u32(emitter, type->rows), pm_emit_u32(emitter, type->count),
                                  pm_emit_u32(emitter, type->use)));
}

static uint32_t declare_array(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space) {
    if (type->unknown_count)
        pm_emit_unset_override(emitter, type->unknown_count);
    uint32_t words[] = {pm_emit_stored_type(emitter, type->element, space), pm_emit_u32(emitter, type->count)};
    uint32_t id = pm_spirv_define(&emitter->builder, SECTION_GLOBALS,
                                  type->count ? OP_TYPE_ARRAY : OP_TYPE_RUNTIME_ARRAY, 0, words, type->count ? 2 : 1);
    if (space >= SPACE_UNIFORM)
        DECORATE(emitter, id, DECORATION_ARRAY_STRIDE, wgsl_stride(type->element));
    return id;
}

static void lay_out_member(wgsl_emitter *emitter, uint32_t owner, uint32_t index, const wgsl_type *type,
                           uint32_t offset) {
    spirv_builder *builder = &emitter->builder;
    pm_spirv_put(builder, SECTION_DECORATIONS, OP_MEMBER_DECORATE, WORDS(owner, index, DECORATION_OFFSET, offset));
    while (type->kind == TYPE_ARRAY)
        type = type->element;
    if (type->kind != TYPE_MATRIX)
        return;
    pm_spirv_put(builder, SECTION_DECORATIONS, OP_MEMBER_DECORATE, WORDS(owner, index, DECORATION_COL_MAJOR));
    pm_spirv_put(builder, SECTION_DECORATIONS, OP_MEMBER_DECORATE,
                 WORDS(owner, index, DECORATION_MATRIX_STRIDE, wgsl_stride(type->element)));
}

static uint32_t declare_struct(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space) {
    uint32_t *members = WGSL_NEW(emitter->compiler, uint32_t, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        members[i] = pm_emit_stored_type(emitter, type->members[i].type, space);
    uint32_t id = pm_spirv_define(&emitter->builder, SECTION_GLOBALS, OP_TYPE_STRUCT, 0, members, type->count);
    for (uint32_t i = 0; space >= SPACE_UNIFORM && i < type->count; i++)
        lay_out_member(emitter, id, i, type->members[i].type, type->members[i].offset);
    if (type->holds & HOLDS_RUNTIME_ARRAY)
        DECORATE(emitter, id, DECORATION_BLOCK);
    return id;
}

static uint32_t declare_type(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space) {
    switch (type->kind) {
    case TYPE_VECTOR:
    case TYPE_MATRIX:
        return pm_spirv_declare(&emitter->builder, type->kind == TYPE_VECTOR ? OP_TYPE_VECTOR : OP_TYPE_MATRIX, 0,
                                WORDS(pm_emit_type(emitter, type->element), type->count));
    case TYPE_ATOMIC:
        return pm_emit_type(emitter, type->element);
    case TYPE_ARRAY:
        return declare_array(emitter, type, space);
    case TYPE_STRUCT:
        return declare_struct(emitter, type, space);
    case TYPE_SUBGROUP_MATRIX:
        return declare_subgroup_matrix(emitter, type);
    default:
        return declare_scalar(emitter, type);
    }
}

uint32_t pm_emit_stored_type(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space) {
    uint32_t *id = &type->links->ids[space >= SPACE_UNIFORM];
    if (!*id)
        *id = declare_type(emitter, type, space);
    return *id;
}

uint32_t pm_emit_type(wgsl_emitter *emitter, const wgsl_type *type) {
    return type ? pm_emit_stored_type(emitter, type, SPACE_FUNCTION)
                : pm_spirv_declare(&emitter->builder, OP_TYPE_VOID, 0, NO_WORDS);
}

uint32_t pm_emit_storage_class(wgsl_space space) {
    static const uint32_t classes[] = {CLASS_FUNCTION, CLASS_PRIVATE,        CLASS_WORKGROUP,
                                       CLASS_UNIFORM,  CLASS_STORAGE_BUFFER, CLASS_PUSH_CONSTANT};
    return classes[space];
}

uint32_t pm_emit_pointer_type(wgsl_emitter *emitter, uint32_t target, wgsl_space space) {
    return pm_spirv_declare(&emitter->builder, OP_TYPE_POINTER, 0, WORDS(pm_emit_storage_class(space), target));
}

uint32_t pm_emit_block_type(wgsl_emitter *emitter, const wgsl_type *type, wgsl_space space) {
    static const uint32_t half_access[] = {[SPACE_UNIFORM] = CAPABILITY_UNIFORM_AND_STORAGE_BUFFER16_BIT_ACCESS,
                                           [SPACE_STORAGE] = CAPABILITY_STORAGE_BUFFER16_BIT_ACCESS,
                                           [SPACE_IMMEDIATE] = CAPABILITY_STORAGE_PUSH_CONSTANT16};
    uint32_t content = pm_emit_stored_type(emitter, type, space);
    if (type->holds & KIND(TYPE_F16))
        pm_emit_feature(emitter, PUMICE_FEATURE_F16, half_access[space], NULL);
    if (type->kind == TYPE_STRUCT && type->holds & HOLDS_RUNTIME_ARRAY)
        return content;
    uint32_t block = pm_spirv_define(&emitter->builder, SECTION_GLOBALS, OP_TYPE_STRUCT, 0, WORDS(content));
    lay_out_member(emitter, block, 0, type, 0);
    DECORATE(emitter, block, DECORATION_BLOCK);
    return block;
}

static uint32_t declare_constant(wgsl_emitter *emitter, wgsl_constant *value) {
    spirv_builder *builder = &emitter->builder;
    const wgsl_type *type = value->type;
    uint32_t type_id = pm_emit_type(emitter, type);
    if (type->kind == TYPE_BOOL)
        return pm_spirv_declare(builder, value->scalar.u ? OP_CONSTANT_TRUE : OP_CONSTANT_FALSE, type_id, NO_WORDS);
    if (wgsl_is(type, NUMBER_KINDS | BYTE_KINDS)) {
        uint64_t bits = pm_wgsl_bits(value);
        return pm_spirv_declare(builder, OP_CONSTANT, type_id, (uint32_t[]){(uint32_t)bits, (uint32_t)(bits >> 32)},
                                type->size == 8 ? 2 : 1);
    }
    pm_emit_check_room(emitter, type->size);
    uint32_t count = type->kind == TYPE_SUBGROUP_MATRIX ? 1 : type->count;
    if (!value->parts && count > SPELLED_ZERO_LIMIT)
        return pm_spirv_declare(builder, OP_CONSTANT_NULL, type_id, NO_WORDS);
    uint32_t *parts = WGSL_NEW(emitter->compiler, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        parts[i] = pm_emit_constant(emitter, pm_wgsl_part(emitter->compiler, value, i));
    return pm_spirv_declare(builder, OP_CONSTANT_COMPOSITE, type_id, parts, count);
}

uint32_t pm_emit_constant(wgsl_emitter *emitter, wgsl_constant *value) {
    if (!value->id)
        value->id = declare_constant(emitter, value);
    return value->id;
}

uint32_t pm_emit_zero(wgsl_emitter *emitter, const wgsl_type *type) {
    return pm_emit_constant(emitter, pm_wgsl_zero(emitter->compiler, type));
}

uint32_t pm_emit_repeated(wgsl_emitter *emitter, const wgsl_type *type, wgsl_scalar scalar) {
    wgsl_constant lane = {.type = pm_wgsl_leaf(type), .scalar = scalar};
    wgsl_constant vector = {.type = type, .parts = (wgsl_constant *[]){&lane, &lane, &lane, &lane}};
    return pm_emit_constant(emitter, type->kind == TYPE_VECTOR ? &vector : &lane);
}

uint32_t pm_emit_u32(wgsl_emitter *emitter, uint32_t value) {
    return pm_emit_repeated(emitter, SCALAR(emitter, TYPE_U32), (wgsl_scalar){.u = value});
}

uint32_t pm_emit_bool(wgsl_emitter *emitter, bool value) {
    return pm_emit_repeated(emitter, SCALAR(emitter, TYPE_BOOL), (wgsl_scalar){.u = value});
}
