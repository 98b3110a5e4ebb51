/* Turns written types into types, and checks which memory may hold them. */
#include "wgsl/checker.h"

#include <string.h>

enum { MATRIX_SIDE_LIMIT = 1024 };

static bool is_dimension(char digit) {
    return digit >= '2' && digit <= '4';
}

/* Reads vecN or matCxR from the start of the name into `shape`. Returns what follows, or NULL. */
static const char *read_shape(const char *name, wgsl_type *shape) {
    if (!strncmp(name, "vec", 3) && is_dimension(name[3])) {
        *shape = (wgsl_type){.kind = TYPE_VECTOR, .count = (uint32_t)(name[3] - '0')};
        return name + 4;
    }
    if (strncmp(name, "mat", 3) != 0 || !is_dimension(name[3]) || name[4] != 'x' || !is_dimension(name[5]))
        return NULL;
    *shape = (wgsl_type){.kind = TYPE_MATRIX, .count = (uint32_t)(name[3] - '0'), .rows = (uint32_t)(name[5] - '0')};
    return name + 6;
}

static const wgsl_type *fill_shape(wgsl_compiler *compiler, const wgsl_type *shape, const wgsl_type *scalar) {
    if (shape->kind == TYPE_VECTOR)
        return wgsl_is(scalar, SCALAR_KINDS) ? pm_wgsl_vector(compiler, scalar, shape->count) : NULL;
    return wgsl_is(scalar, FLOAT_KINDS) ? pm_wgsl_matrix(compiler, scalar, shape->count, shape->rows) : NULL;
}

/* A scalar, or a short name such as vec3f; else NULL. */
static const wgsl_type *find_named_type(wgsl_compiler *compiler, const char *name) {
    static const char suffixes[TYPE_VECTOR] = {[TYPE_I32] = 'i', [TYPE_U32] = 'u', [TYPE_F32] = 'f', [TYPE_F16] = 'h'};
    wgsl_type shape;
    const char *suffix = read_shape(name, &shape);
    for (wgsl_kind kind = 0; kind < TYPE_I8; kind++) {
        const wgsl_type *scalar = pm_wgsl_scalar(compiler, kind);
        if (!strcmp(name, scalar->name))
            return scalar;
        if (suffix && suffix[0] && suffix[0] == suffixes[kind] && !suffix[1])
            return fill_shape(compiler, &shape, scalar);
    }
    return NULL;
}

static const wgsl_type *find_generator(wgsl_compiler *compiler, const char *name) {
    static const wgsl_type generators[] = {
        {.name = "array", .kind = TYPE_ARRAY},
        {.name = "atomic", .kind = TYPE_ATOMIC},
        {.name = "ptr", .kind = TYPE_POINTER},
        {.name = "subgroup_matrix_left", .kind = TYPE_SUBGROUP_MATRIX, .use = USE_LEFT},
        {.name = "subgroup_matrix_right", .kind = TYPE_SUBGROUP_MATRIX, .use = USE_RIGHT},
        {.name = "subgroup_matrix_result", .kind = TYPE_SUBGROUP_MATRIX, .use = USE_RESULT}};
    for (size_t i = 0; i < PM_COUNT(generators); i++)
        if (!strcmp(name, generators[i].name))
            return &generators[i];
    wgsl_type *shape = WGSL_NEW(compiler, wgsl_type, 1);
    const char *rest = read_shape(name, shape);
    return rest && !rest[0] ? shape : NULL;
}

static wgsl_symbol *find_predeclared(wgsl_checker *checker, const wgsl_expression *name) {
    const char *text = name->name->text;
    wgsl_symbol *symbol = WGSL_NEW(checker->compiler, wgsl_symbol, 1);
    *symbol = (wgsl_symbol){.kind = SYMBOL_ALIAS, .type = find_named_type(checker->compiler, text)};
    if (!symbol->type)
        *symbol = (wgsl_symbol){.kind = SYMBOL_GENERATOR, .type = find_generator(checker->compiler, text)};
    if (!symbol->type)
        *symbol = (wgsl_symbol){.kind = SYMBOL_BUILTIN, .builtin = pm_wgsl_find_builtin(text)};
    return symbol->type || symbol->builtin ? symbol : NULL;
}

static noreturn void fail_undeclared(wgsl_checker *checker, const wgsl_expression *name) {
    const char *text = name->name->text;
    bool texture = !strncmp(text, "texture", 7) && (text[7] == '_' || (text[7] >= 'A' && text[7] <= 'Z'));
    if (texture || pm_wgsl_listed("sampler sampler_comparison", text))
        pm_wgsl_refuse(checker->compiler, name->position, "'%s': textures are not supported; use buffers", text);
    if (pm_wgsl_listed("dpdx dpdy fwidth dpdxCoarse dpdyCoarse fwidthCoarse dpdxFine dpdyFine fwidthFine", text))
        CHECK_FAIL(checker, name, "%s works only in fragment shaders", text);
    if (pm_wgsl_listed("binding_array acceleration_structure ray_query", text))
        pm_wgsl_refuse(checker->compiler, name->position, "'%s' is not supported", text);
    CHECK_FAIL(checker, name, "'%s' is not declared", text);
}

wgsl_symbol *pm_check_predeclared(wgsl_checker *checker, const wgsl_expression *name) {
    if (!name->name->predeclared)
        name->name->predeclared = find_predeclared(checker, name);
    wgsl_symbol *symbol = name->name->predeclared;
    if (!symbol || (name->name->text[0] == '_' && !checker->formula))
        fail_undeclared(checker, name);
    if (symbol->type && symbol->type->holds & KIND(TYPE_F16) && !checker->program->enables_f16)
        CHECK_FAIL(checker, name, "f16 needs `enable f16;`");
    if (symbol->kind == SYMBOL_ALIAS && name->arguments.count)
        CHECK_FAIL(checker, name, "'%s' takes no template list", name->name->text);
    return symbol;
}

const char *pm_check_word(wgsl_checker *checker, const wgsl_expression *expression) {
    if (expression->kind != EXPRESSION_NAME || expression->arguments.count)
        CHECK_FAIL(checker, expression, "expected a name");
    return expression->name->text;
}

static const char *check_enumerant(wgsl_checker *checker, const wgsl_expression *expression) {
    const char *word = pm_check_word(checker, expression);
    if (pm_check_visible(checker, expression->name))
        CHECK_FAIL(checker, expression, "a declaration named '%s' hides the meaning that is needed here", word);
    return word;
}

wgsl_type pm_check_space(wgsl_checker *checker, const wgsl_expression *space, const wgsl_expression *access) {
    const char *word = check_enumerant(checker, space);
    wgsl_type pointer = {.kind = TYPE_POINTER, .space = SPACE_FUNCTION};
    while (pointer.space < SPACE_IMMEDIATE && strcmp(word, pm_wgsl_space_name(pointer.space)) != 0)
        pointer.space++;
    if (pointer.space == SPACE_IMMEDIATE && !pm_wgsl_listed("immediate push_constant", word))
        CHECK_FAIL(checker, space, "'%s' is no address space", word);
    pointer.writable = pointer.space <= SPACE_WORKGROUP;
    if (!access)
        return pointer;
    if (pointer.space != SPACE_STORAGE)
        CHECK_FAIL(checker, access, "only storage takes an access mode");
    if (!pm_wgsl_listed("read read_write", check_enumerant(checker, access)))
        CHECK_FAIL(checker, access, "a buffer's access mode is read or read_write");
    pointer.writable = !strcmp(access->name->text, "read_write");
    return pointer;
}

static void check_uniform_layout(wgsl_checker *checker, wgsl_position at, const wgsl_type *type) {
    if (type->links->fits_uniform)
        return;
    if (type->kind == TYPE_ARRAY) {
        if (wgsl_stride(type->element) % 16)
            pm_wgsl_fail(checker->compiler, at,
                         "in a uniform buffer, array elements lie a multiple of 16 bytes apart, "
                         "but those of %s lie %u apart",
                         TYPE_NAME(checker, type), wgsl_stride(type->element));
        check_uniform_layout(checker, at, type->element);
    }
    for (uint32_t i = 0, free_from = 0; type->kind == TYPE_STRUCT && i < type->count; i++) {
        const wgsl_member *member = &type->members[i];
        bool aggregate = wgsl_is(member->type, KIND(TYPE_ARRAY) | KIND(TYPE_STRUCT));
        if ((aggregate && member->offset % 16) || member->offset < free_from)
            pm_wgsl_fail(checker->compiler, at, "in a uniform buffer, '%s' of %s needs @align(16)", member->name->text,
                         type->name);
        free_from = aggregate ? member->offset + PM_ROUND_UP(member->type->size, 16) : 0;
        check_uniform_layout(checker, at, member->type);
    }
    type->links->fits_uniform = true;
}

void pm_check_store_type(wgsl_checker *checker, wgsl_position at, const wgsl_type *type, wgsl_space space,
                         bool writable) {
    uint32_t forbidden = KIND(TYPE_POINTER);
    if (space != SPACE_STORAGE)
        forbidden |= HOLDS_RUNTIME_ARRAY;
    if (space != SPACE_WORKGROUP)
        forbidden |= HOLDS_OVERRIDE_ARRAY;
    if (space != SPACE_WORKGROUP && !(space == SPACE_STORAGE && writable))
        forbidden |= KIND(TYPE_ATOMIC);
    if (space >= SPACE_WORKGROUP)
        forbidden |= KIND(TYPE_SUBGROUP_MATRIX);
    if (space >= SPACE_UNIFORM)
        forbidden |= KIND(TYPE_BOOL);
    if (type->holds & forbidden)
        pm_wgsl_fail(checker->compiler, at, "%s%s memory cannot hold %s",
                     space == SPACE_STORAGE && !writable ? "read-only " : "", pm_wgsl_space_name(space),
                     TYPE_NAME(checker, type));
    if (space == SPACE_UNIFORM)
        check_uniform_layout(checker, at, type);
}

static void check_template_count(wgsl_checker *checker, const wgsl_expression *name, size_t least, size_t most) {
    if (name->arguments.count < least || name->arguments.count > most)
        CHECK_FAIL(checker, name, "%s cannot take %zu template arguments", name->name->text, name->arguments.count);
}

static const wgsl_type *check_array(wgsl_checker *checker, wgsl_expression *name) {
    check_template_count(checker, name, 1, 2);
    wgsl_type shape = {.kind = TYPE_ARRAY, .element = pm_check_type(checker, name->arguments.items[0])};
    if (shape.element->holds & (KIND(TYPE_POINTER) | HOLDS_RUNTIME_ARRAY | HOLDS_OVERRIDE_ARRAY))
        CHECK_FAIL(checker, name, "an array cannot hold %s", TYPE_NAME(checker, shape.element));
    if (name->arguments.count == 2) {
        wgsl_expression *count = name->arguments.items[1];
        shape.count = pm_check_count(checker, count, STAGE_OVERRIDE, 1);
        shape.overridden = count->stage == STAGE_OVERRIDE;
        shape.unknown_count = count->value ? NULL : count;
    }
    return pm_wgsl_derive(checker->compiler, name->position, shape);
}

static const wgsl_type *check_pointer(wgsl_checker *checker, wgsl_expression *name) {
    check_template_count(checker, name, 2, 3);
    wgsl_expression **arguments = name->arguments.items;
    wgsl_type shape = pm_check_space(checker, arguments[0], name->arguments.count > 2 ? arguments[2] : NULL);
    shape.element = pm_check_type(checker, arguments[1]);
    pm_check_store_type(checker, name->position, shape.element, shape.space, shape.writable);
    return pm_wgsl_derive(checker->compiler, name->position, shape);
}

static const wgsl_type *check_subgroup_matrix(wgsl_checker *checker, wgsl_expression *name, wgsl_matrix_use use) {
    if (!checker->program->enables_subgroup_matrix)
        CHECK_FAIL(checker, name, "%s needs `enable subgroup_matrix;`", name->name->text);
    check_template_count(checker, name, 3, 3);
    wgsl_expression **arguments = name->arguments.items;
    wgsl_type shape = {.kind = TYPE_SUBGROUP_MATRIX, .use = use};
    shape.element = pm_check_matrix_element(checker, arguments[0]);
    shape.count = pm_check_count(checker, arguments[1], STAGE_CONST, 1);
    shape.rows = pm_check_count(checker, arguments[2], STAGE_CONST, 1);
    if (shape.count > MATRIX_SIDE_LIMIT || shape.rows > MATRIX_SIDE_LIMIT)
        CHECK_FAIL(checker, name, "a subgroup matrix has at most %d rows and columns", MATRIX_SIDE_LIMIT);
    return pm_wgsl_derive(checker->compiler, name->position, shape);
}

const wgsl_type *pm_check_matrix_element(wgsl_checker *checker, wgsl_expression *written) {
    for (wgsl_kind kind = TYPE_I8; kind <= TYPE_U8 && written->kind == EXPRESSION_NAME; kind++) {
        const wgsl_type *byte = pm_wgsl_scalar(checker->compiler, kind);
        if (!pm_check_visible(checker, written->name) && !strcmp(pm_check_word(checker, written), byte->name))
            return byte;
    }
    const wgsl_type *type = pm_check_type(checker, written);
    if (!wgsl_is(type, WORD_KINDS | KIND(TYPE_F32) | KIND(TYPE_F16)))
        CHECK_FAIL(checker, written, "a subgroup matrix cannot hold %s", TYPE_NAME(checker, type));
    return type;
}

static const wgsl_type *generate(wgsl_checker *checker, wgsl_expression *name, const wgsl_type *shape) {
    if (shape->kind == TYPE_ARRAY)
        return check_array(checker, name);
    if (shape->kind == TYPE_POINTER)
        return check_pointer(checker, name);
    if (shape->kind == TYPE_SUBGROUP_MATRIX)
        return check_subgroup_matrix(checker, name, shape->use);
    check_template_count(checker, name, 1, 1);
    const wgsl_type *element = pm_check_type(checker, name->arguments.items[0]), *type = NULL;
    if (shape->kind != TYPE_ATOMIC)
        type = fill_shape(checker->compiler, shape, element);
    else if (wgsl_is(element, INTEGER_KINDS | KIND(TYPE_F32)))
        type = pm_wgsl_derive(checker->compiler, name->position, (wgsl_type){.kind = TYPE_ATOMIC, .element = element});
    if (!type)
        CHECK_FAIL(checker, name, "%s cannot hold %s", name->name->text, TYPE_NAME(checker, element));
    return type;
}

const wgsl_type *pm_check_type(wgsl_checker *checker, wgsl_expression *expression) {
    if (expression->kind != EXPRESSION_NAME)
        CHECK_FAIL(checker, expression, "expected a type");
    const wgsl_symbol *symbol = pm_check_lookup(checker, expression);
    if (symbol->kind == SYMBOL_ALIAS || symbol->kind == SYMBOL_STRUCT)
        return symbol->type;
    if (symbol->kind != SYMBOL_GENERATOR)
        CHECK_FAIL(checker, expression, "'%s' is not a type", expression->name->text);
    pm_wgsl_enter(checker->compiler, expression->position);
    const wgsl_type *type = generate(checker, expression, symbol->type);
    pm_wgsl_leave(checker->compiler);
    return type;
}

static void check_member(wgsl_checker *checker, wgsl_type *owner, wgsl_symbol *member, bool last) {
    pm_check_attributes(checker, member->attributes, "align size builtin location interpolate invariant blend_src");
    const wgsl_type *type = member->type = pm_check_type(checker, member->written_type);
    for (uint32_t i = 0; i < owner->count; i++)
        if (owner->members[i].name == member->name)
            CHECK_FAIL(checker, member, "'%s' is declared twice", member->name->text);
    if (type->holds & (KIND(TYPE_POINTER) | HOLDS_OVERRIDE_ARRAY))
        CHECK_FAIL(checker, member, "a struct cannot hold %s", TYPE_NAME(checker, type));
    if (type->holds & HOLDS_RUNTIME_ARRAY && (!last || type->kind != TYPE_ARRAY))
        CHECK_FAIL(checker, member, "a run-time array must be the last member of the outermost struct");
    pm_check_attribute_number(checker, member, "location", 0, 0);
    uint32_t size = pm_check_attribute_number(checker, member, "size", type->size, 0);
    uint32_t alignment = pm_check_attribute_number(checker, member, "align", type->alignment, 0);
    if (size && type->holds & HOLDS_RUNTIME_ARRAY)
        CHECK_FAIL(checker, member, "a run-time array takes no @size");
    if (alignment & (alignment - 1))
        CHECK_FAIL(checker, member, "an alignment must be a power of two, not %u", alignment);
    wgsl_member added = {.name = member->name, .type = type, .input = pm_check_input(checker, member)};
    pm_wgsl_add_member(checker->compiler, member->position, owner, added, size, alignment);
}

const wgsl_type *pm_check_struct(wgsl_checker *checker, wgsl_symbol *symbol) {
    wgsl_type *type = pm_wgsl_begin_struct(checker->compiler, symbol->name->text, symbol->members.count);
    for (size_t i = 0; i < symbol->members.count; i++)
        check_member(checker, type, symbol->members.items[i], i + 1 == symbol->members.count);
    pm_wgsl_end_struct(type);
    return type;
}
