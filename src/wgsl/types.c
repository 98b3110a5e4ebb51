/* Makes types, lays them out by the standard's rules, and says which convert to which. */
#include "wgsl/types.h"

void pm_wgsl_make_scalars(wgsl_compiler *compiler) {
    static const struct {
        const char *name;
        uint32_t size;
    } scalars[TYPE_VECTOR] = {
        {"bool", 4},           {"abstract-int", 8}, {"i32", 4}, {"u32", 4}, {"i64", 8}, {"u64", 8},
        {"abstract-float", 8}, {"f32", 4},          {"f16", 2}, {"f64", 8}, {"i8", 1},  {"u8", 1}};
    compiler->scalars = WGSL_NEW(compiler, wgsl_type, TYPE_VECTOR);
    for (wgsl_kind kind = 0; kind < TYPE_VECTOR; kind++)
        compiler->scalars[kind] = (wgsl_type){.kind = kind,
                                              .name = scalars[kind].name,
                                              .size = scalars[kind].size,
                                              .alignment = scalars[kind].size,
                                              .holds = KIND(kind),
                                              .links = WGSL_NEW(compiler, wgsl_type_links, 1)};
}

const wgsl_type *pm_wgsl_scalar(const wgsl_compiler *compiler, wgsl_kind kind) {
    return &compiler->scalars[kind];
}

/* Records that `type` contains `part` and reaches at least to byte `size`. */
static void enclose(wgsl_compiler *compiler, wgsl_position at, wgsl_type *type, const wgsl_type *part, uint64_t size) {
    type->holds |= KIND(type->kind) | part->holds;
    type->depth = PM_MAX(type->depth, part->depth + 1);
    if (type->depth > WGSL_TYPE_NESTING_LIMIT)
        pm_wgsl_fail(compiler, at, "types nest deeper than the limit of %d", WGSL_TYPE_NESTING_LIMIT);
    if (PM_ROUND_UP(size, type->alignment) > UINT32_MAX)
        pm_wgsl_fail(compiler, at, "this type takes 4 GiB or more");
    type->size = (uint32_t)size;
}

static bool same_shape(const wgsl_type *a, const wgsl_type *b) {
    return a->kind == b->kind && a->count == b->count && a->rows == b->rows && a->use == b->use &&
           a->space == b->space && a->writable == b->writable && a->result == b->result &&
           a->overridden == b->overridden && !a->unknown_count == !b->unknown_count;
}

static const wgsl_type *find_derived(const wgsl_type *shape) {
    const wgsl_type_links *links = shape->element->links;
    for (size_t i = 0; i < links->derived.count; i++)
        if (same_shape(links->derived.items[i], shape))
            return links->derived.items[i];
    return NULL;
}

const wgsl_type *pm_wgsl_derive(wgsl_compiler *compiler, wgsl_position at, wgsl_type shape) {
    const wgsl_type *found = find_derived(&shape), *element = shape.element;
    if (found)
        return found;
    wgsl_type *type = WGSL_NEW(compiler, wgsl_type, 1);
    *type = shape;
    type->links = WGSL_NEW(compiler, wgsl_type_links, 1);
    type->alignment = shape.kind == TYPE_VECTOR ? element->size * (shape.count == 2 ? 2 : 4) : element->alignment;
    if (shape.kind == TYPE_ARRAY)
        type->holds = (shape.count ? 0 : HOLDS_RUNTIME_ARRAY) | (shape.overridden ? HOLDS_OVERRIDE_ARRAY : 0);
    enclose(compiler, at, type, element, (uint64_t)wgsl_stride(element) * PM_MAX(shape.count, 1));
    WGSL_PUSH(compiler, &element->links->derived, type);
    return type;
}

const wgsl_type *pm_wgsl_vector(wgsl_compiler *compiler, const wgsl_type *scalar, uint32_t lanes) {
    return pm_wgsl_derive(compiler, WGSL_NOWHERE, (wgsl_type){.kind = TYPE_VECTOR, .element = scalar, .count = lanes});
}

const wgsl_type *pm_wgsl_matrix(wgsl_compiler *compiler, const wgsl_type *scalar, uint32_t columns, uint32_t rows) {
    const wgsl_type *column = pm_wgsl_vector(compiler, scalar, rows);
    return pm_wgsl_derive(compiler, WGSL_NOWHERE,
                          (wgsl_type){.kind = TYPE_MATRIX, .element = column, .count = columns});
}

wgsl_type *pm_wgsl_begin_struct(wgsl_compiler *compiler, const char *name, size_t capacity) {
    wgsl_type *type = WGSL_NEW(compiler, wgsl_type, 1);
    *type = (wgsl_type){.kind = TYPE_STRUCT, .name = name, .alignment = 1};
    type->members = WGSL_NEW(compiler, wgsl_member, capacity);
    type->links = WGSL_NEW(compiler, wgsl_type_links, 1);
    return type;
}

void pm_wgsl_add_member(wgsl_compiler *compiler, wgsl_position at, wgsl_type *type, wgsl_member member, uint32_t size,
                        uint32_t alignment) {
    alignment = alignment ? alignment : member.type->alignment;
    uint64_t offset = PM_ROUND_UP((uint64_t)type->size, alignment);
    type->alignment = PM_MAX(type->alignment, alignment);
    enclose(compiler, at, type, member.type, offset + (size ? size : member.type->size));
    member.offset = (uint32_t)offset;
    type->members[type->count++] = member;
}

void pm_wgsl_end_struct(wgsl_type *type) {
    type->size = wgsl_stride(type);
}

const wgsl_type *pm_wgsl_result(wgsl_compiler *compiler, wgsl_result result, const wgsl_type *first) {
    static const char *const names[][3] = {[RESULT_MODF] = {"modf_result", "fract", "whole"},
                                           [RESULT_FREXP] = {"frexp_result", "fract", "exp"},
                                           [RESULT_EXCHANGE] = {"exchange_result", "old_value", "exchanged"}};
    const wgsl_type *found =
        find_derived(&(wgsl_type){.kind = TYPE_STRUCT, .element = first, .count = 2, .result = result});
    if (found)
        return found;
    const wgsl_type *parts[] = {first, first};
    if (result == RESULT_FREXP)
        parts[1] = pm_wgsl_with_kind(compiler, first, first->holds & ABSTRACT_KINDS ? TYPE_ABSTRACT_INT : TYPE_I32);
    if (result == RESULT_EXCHANGE)
        parts[1] = pm_wgsl_scalar(compiler, TYPE_BOOL);
    wgsl_type *type = pm_wgsl_begin_struct(compiler, names[result][0], 2);
    type->element = first;
    type->result = result;
    for (int i = 0; i < 2; i++) {
        wgsl_member member = {.name = pm_wgsl_name(compiler, pm_span_of(names[result][i + 1])), .type = parts[i]};
        pm_wgsl_add_member(compiler, WGSL_NOWHERE, type, member, 0, 0);
    }
    pm_wgsl_end_struct(type);
    WGSL_PUSH(compiler, &first->links->derived, type);
    return type;
}

const wgsl_type *pm_wgsl_part_type(const wgsl_type *type, uint32_t index) {
    return type->kind == TYPE_STRUCT ? type->members[index].type : type->element;
}

static bool has_leaf(const wgsl_type *type) {
    return wgsl_is(type, KIND(TYPE_VECTOR) | KIND(TYPE_MATRIX) | KIND(TYPE_ARRAY)) || type->result != RESULT_NONE;
}

const wgsl_type *pm_wgsl_leaf(const wgsl_type *type) {
    while (has_leaf(type))
        type = type->element;
    return type;
}

const wgsl_type *pm_wgsl_with_leaf(wgsl_compiler *compiler, const wgsl_type *type, const wgsl_type *leaf) {
    if (!has_leaf(type))
        return leaf;
    const wgsl_type *element = pm_wgsl_with_leaf(compiler, type->element, leaf);
    if (element == type->element)
        return type;
    if (type->result != RESULT_NONE)
        return pm_wgsl_result(compiler, type->result, element);
    return pm_wgsl_derive(compiler, WGSL_NOWHERE,
                          (wgsl_type){.kind = type->kind, .element = element, .count = type->count});
}

const wgsl_type *pm_wgsl_with_kind(wgsl_compiler *compiler, const wgsl_type *type, wgsl_kind leaf) {
    return pm_wgsl_with_leaf(compiler, type, pm_wgsl_scalar(compiler, leaf));
}

const wgsl_type *pm_wgsl_widened(const wgsl_compiler *compiler, const wgsl_type *element) {
    if (!wgsl_is(element, BYTE_KINDS))
        return element;
    return pm_wgsl_scalar(compiler, element->kind == TYPE_I8 ? TYPE_I32 : TYPE_U32);
}

static uint32_t kinds_reached(const wgsl_type *scalar) {
    if (scalar->kind == TYPE_ABSTRACT_INT)
        return NUMBER_KINDS;
    return scalar->kind == TYPE_ABSTRACT_FLOAT ? FLOAT_KINDS : KIND(scalar->kind) & SCALAR_KINDS;
}

bool pm_wgsl_converts(wgsl_compiler *compiler, const wgsl_type *from, const wgsl_type *to) {
    if (from == to)
        return true;
    const wgsl_type *leaf = pm_wgsl_leaf(to);
    return wgsl_is(leaf, kinds_reached(pm_wgsl_leaf(from))) && pm_wgsl_with_leaf(compiler, from, leaf) == to;
}

const wgsl_type *pm_wgsl_common(wgsl_compiler *compiler, const wgsl_type *a, const wgsl_type *b) {
    if (pm_wgsl_converts(compiler, a, b))
        return b;
    return pm_wgsl_converts(compiler, b, a) ? a : NULL;
}

const wgsl_type *pm_wgsl_choose(wgsl_compiler *compiler, const wgsl_type *scalar, uint32_t kinds) {
    kinds &= kinds_reached(scalar);
    for (wgsl_kind kind = 0; kind < TYPE_VECTOR; kind++)
        if (kinds & KIND(kind))
            return pm_wgsl_scalar(compiler, kind);
    return NULL;
}

const wgsl_type *pm_wgsl_concrete(wgsl_compiler *compiler, const wgsl_type *type) {
    if (!(type->holds & ABSTRACT_KINDS))
        return type;
    return pm_wgsl_with_kind(compiler, type, pm_wgsl_leaf(type)->kind == TYPE_ABSTRACT_INT ? TYPE_I32 : TYPE_F32);
}

bool pm_wgsl_constructible(const wgsl_type *type) {
    return !(type->holds & (KIND(TYPE_ATOMIC) | KIND(TYPE_POINTER) | HOLDS_RUNTIME_ARRAY | HOLDS_OVERRIDE_ARRAY));
}

uint64_t pm_wgsl_largest_integer(const wgsl_type *scalar) {
    return UINT64_MAX >> (64 - 8 * scalar->size + wgsl_is(scalar, SIGNED_KINDS));
}

const char *pm_wgsl_space_name(wgsl_space space) {
    static const char *const names[] = {"function", "private", "workgroup", "uniform", "storage", "immediate"};
    return names[space];
}

const char *pm_wgsl_type_name(wgsl_compiler *compiler, const wgsl_type *type) {
    static const char *const uses[] = {"left", "right", "result"};
    if (type->name)
        return type->name;
    const char *element = pm_wgsl_type_name(compiler, type->element);
    switch (type->kind) {
    case TYPE_VECTOR:
        return pm_wgsl_format(compiler, "vec%u<%s>", type->count, element);
    case TYPE_MATRIX:
        return pm_wgsl_format(compiler, "mat%ux%u<%s>", type->count, type->element->count, pm_wgsl_leaf(type)->name);
    case TYPE_ATOMIC:
        return pm_wgsl_format(compiler, "atomic<%s>", element);
    case TYPE_POINTER:
        return pm_wgsl_format(compiler, "ptr<%s, %s%s>", pm_wgsl_space_name(type->space), element,
                              type->space == SPACE_STORAGE && type->writable ? ", read_write" : "");
    case TYPE_SUBGROUP_MATRIX:
        return pm_wgsl_format(compiler, "subgroup_matrix_%s<%s, %u, %u>", uses[type->use], element, type->count,
                              type->rows);
    default:
        return type->count ? pm_wgsl_format(compiler, "array<%s, %u>", element, type->count)
                           : pm_wgsl_format(compiler, "array<%s>", element);
    }
}
