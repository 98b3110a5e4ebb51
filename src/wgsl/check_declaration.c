/* Checks declarations. Those at module scope are resolved when first named, so their order is free. */
#include "wgsl/checker.h"

#include <math.h>
#include <string.h>

enum { NO_ID = 65536 };

static void check_attribute_arity(wgsl_checker *checker, const wgsl_attribute *attribute) {
    size_t least = 1, most = 1;
    if (pm_wgsl_listed("compute must_use exact keep_specials coherent no_unroll invariant diagnostic", attribute->name))
        least = most = 0;
    else if (!strcmp(attribute->name, "unroll"))
        least = 0;
    else if (!strcmp(attribute->name, "interpolate"))
        most = 2;
    else if (!strcmp(attribute->name, "workgroup_size"))
        most = 3;
    if (attribute->arguments.count < least || attribute->arguments.count > most)
        CHECK_FAIL(checker, attribute, "@%s cannot take %zu arguments", attribute->name, attribute->arguments.count);
}

void pm_check_attributes(wgsl_checker *checker, const wgsl_attribute *attributes, const char *allowed) {
    for (const wgsl_attribute *attribute = attributes; attribute; attribute = attribute->next) {
        if (!pm_wgsl_listed(allowed, attribute->name))
            CHECK_FAIL(checker, attribute, "@%s cannot stand here", attribute->name);
        if (strcmp(attribute->name, "diagnostic") != 0 && pm_wgsl_attribute(attribute->next, attribute->name))
            CHECK_FAIL(checker, attribute, "@%s is given twice", attribute->name);
        check_attribute_arity(checker, attribute);
    }
}

uint32_t pm_check_attribute_number(wgsl_checker *checker, const wgsl_symbol *symbol, const char *name, uint32_t least,
                                   uint32_t absent) {
    const wgsl_attribute *attribute = pm_wgsl_attribute(symbol->attributes, name);
    return attribute ? pm_check_count(checker, attribute->arguments.items[0], STAGE_CONST, least) : absent;
}

/* Gives the symbol its written type, or else its initializer's. */
static void check_initializer(wgsl_checker *checker, wgsl_symbol *symbol, wgsl_stage latest) {
    if (symbol->written_type)
        symbol->type = pm_check_type(checker, symbol->written_type);
    wgsl_expression *initializer = symbol->initializer;
    if (!initializer)
        return;
    pm_check_value(checker, initializer);
    if (symbol->written_type)
        pm_check_convert(checker, initializer, symbol->type);
    else
        symbol->type = symbol->kind == SYMBOL_CONST ? initializer->type : pm_check_concrete(checker, initializer);
    pm_check_stage(checker, initializer, latest);
}

static void check_assertion(wgsl_checker *checker, wgsl_symbol *assertion) {
    check_initializer(checker, assertion, STAGE_CONST);
    pm_check_convert(checker, assertion->initializer, pm_wgsl_scalar(checker->compiler, TYPE_BOOL));
    if (!assertion->initializer->value->scalar.u)
        CHECK_FAIL(checker, assertion, "this const_assert is false");
}

bool pm_check_names_override(wgsl_checker *checker, wgsl_symbol *symbol, const char *name) {
    if (!strcmp(name, symbol->name->text))
        return true;
    if (symbol->resolved == UNVISITED)
        pm_check_declaration(checker, symbol);
    return symbol->binding != NO_ID && !strcmp(name, pm_wgsl_format(checker->compiler, "%u", symbol->binding));
}

static wgsl_constant *given_value(wgsl_checker *checker, const wgsl_symbol *symbol, double number) {
    wgsl_compiler *compiler = checker->compiler;
    wgsl_constant given = {.type = pm_wgsl_scalar(compiler, TYPE_ABSTRACT_FLOAT), .scalar.f = number};
    wgsl_constant *value = isfinite(number) ? pm_wgsl_convert(compiler, symbol->position, &given, symbol->type) : NULL;
    if (!value || (wgsl_is(symbol->type, INTEGER_KINDS) && pm_wgsl_number(value) != number))
        pm_wgsl_stop(compiler, PUMICE_ERR_ARGUMENT, symbol->position, "the value given for '%s' is no %s",
                     symbol->name->text, symbol->type->name);
    return value;
}

static void check_override_id(wgsl_checker *checker, wgsl_symbol *symbol) {
    symbol->binding = pm_check_attribute_number(checker, symbol, "id", 0, NO_ID);
    if (!symbol->attributes)
        return;
    if (symbol->binding >= NO_ID)
        CHECK_FAIL(checker, symbol->attributes, "an @id is at most %d", NO_ID - 1);
    /* No identifier starts with a digit, so the table of names can hold the ids too. */
    const char *digits = pm_wgsl_format(checker->compiler, "%u", symbol->binding);
    wgsl_name *id = pm_wgsl_name(checker->compiler, pm_span_of(digits));
    if (id->symbol)
        CHECK_FAIL(checker, symbol->attributes, "'%s' has this @id too", id->symbol->name->text);
    id->symbol = symbol;
}

static void check_override(wgsl_checker *checker, wgsl_symbol *symbol) {
    const pm_wgsl_options *options = checker->compiler->options;
    check_override_id(checker, symbol);
    const pumice_constant *given = NULL;
    for (uint32_t i = 0; i < options->constant_count; i++)
        if (pm_check_names_override(checker, symbol, options->constants[i].name))
            given = &options->constants[i];
    checker->compiler->unevaluated += given != NULL;
    check_initializer(checker, symbol, STAGE_OVERRIDE);
    checker->compiler->unevaluated -= given != NULL;
    if (!wgsl_is(symbol->type, SCALAR_KINDS))
        CHECK_FAIL(checker, symbol, "an override must be a scalar, not %s", TYPE_NAME(checker, symbol->type));
    if (given)
        symbol->value = given_value(checker, symbol, given->value);
    else if (symbol->initializer)
        symbol->value = symbol->initializer->value;
}

static void check_binding(wgsl_checker *checker, wgsl_symbol *variable) {
    if (variable->space != SPACE_UNIFORM && variable->space != SPACE_STORAGE) {
        pm_check_attributes(checker, variable->attributes, "");
        return;
    }
    pm_check_attributes(checker, variable->attributes,
                        variable->space == SPACE_STORAGE ? "group binding coherent" : "group binding");
    if (!pm_wgsl_attribute(variable->attributes, "group") || !pm_wgsl_attribute(variable->attributes, "binding"))
        CHECK_FAIL(checker, variable, "a buffer needs @group and @binding");
    variable->group = pm_check_attribute_number(checker, variable, "group", 0, 0);
    variable->binding = pm_check_attribute_number(checker, variable, "binding", 0, 0);
}

static void check_variable(wgsl_checker *checker, wgsl_symbol *variable) {
    const wgsl_expressions *qualifiers = &variable->qualifiers;
    check_initializer(checker, variable, variable->global ? STAGE_OVERRIDE : STAGE_RUNTIME);
    if (qualifiers->count > 2)
        CHECK_FAIL(checker, qualifiers->items[2], "var takes an address space and an access mode, and no more");
    wgsl_type pointer = {.space = SPACE_FUNCTION, .writable = true};
    if (qualifiers->count)
        pointer = pm_check_space(checker, qualifiers->items[0], qualifiers->count > 1 ? qualifiers->items[1] : NULL);
    variable->space = pointer.space;
    variable->writable = pointer.writable;
    if (variable->global && variable->space == SPACE_FUNCTION)
        CHECK_FAIL(checker, variable, "a variable outside a function needs an address space, such as var<private>");
    if (!variable->global && variable->space != SPACE_FUNCTION)
        CHECK_FAIL(checker, variable, "a var<%s> must stand outside functions", pm_wgsl_space_name(variable->space));
    if (variable->initializer && variable->space > SPACE_PRIVATE)
        CHECK_FAIL(checker, variable, "a var<%s> takes no initializer", pm_wgsl_space_name(variable->space));
    pm_check_store_type(checker, variable->position, variable->type, variable->space, variable->writable);
    check_binding(checker, variable);
}

static void check_signature(wgsl_checker *checker, wgsl_symbol *function) {
    bool entry = pm_wgsl_attribute(function->attributes, "compute");
    pm_check_attributes(checker, function->attributes,
                        entry ? "compute workgroup_size exact keep_specials diagnostic" : "must_use exact diagnostic");
    for (size_t i = 0; i < function->members.count; i++) {
        wgsl_symbol *parameter = function->members.items[i];
        pm_check_attributes(checker, parameter->attributes, entry ? "builtin" : "");
        parameter->type = pm_check_type(checker, parameter->written_type);
        if (parameter->type->kind != TYPE_POINTER && !pm_wgsl_constructible(parameter->type))
            CHECK_FAIL(checker, parameter, "%s cannot be passed by value", TYPE_NAME(checker, parameter->type));
    }
    pm_check_attributes(checker, function->result_attributes, "");
    if (function->written_type) {
        function->type = pm_check_type(checker, function->written_type);
        if (!pm_wgsl_constructible(function->type))
            CHECK_FAIL(checker, function->written_type, "%s cannot be returned", TYPE_NAME(checker, function->type));
    } else if (pm_wgsl_attribute(function->attributes, "must_use")) {
        CHECK_FAIL(checker, function, "@must_use needs a result");
    }
    if (entry)
        pm_check_entry_signature(checker, function);
    WGSL_PUSH(checker->compiler, &checker->bodies, function);
}

static void check_by_kind(wgsl_checker *checker, wgsl_symbol *symbol) {
    if (symbol->kind != SYMBOL_VAR && symbol->kind != SYMBOL_FUNCTION)
        pm_check_attributes(checker, symbol->attributes, symbol->kind == SYMBOL_OVERRIDE ? "id" : "");
    switch (symbol->kind) {
    case SYMBOL_CONST:
        check_initializer(checker, symbol, STAGE_CONST);
        symbol->value = symbol->initializer->value;
        break;
    case SYMBOL_OVERRIDE:
        check_override(checker, symbol);
        break;
    case SYMBOL_VAR:
        check_variable(checker, symbol);
        break;
    case SYMBOL_FUNCTION:
        check_signature(checker, symbol);
        break;
    case SYMBOL_ALIAS:
        symbol->type = pm_check_type(checker, symbol->written_type);
        break;
    case SYMBOL_STRUCT:
        symbol->type = pm_check_struct(checker, symbol);
        break;
    case SYMBOL_ASSERT:
        check_assertion(checker, symbol);
        break;
    default:
        check_initializer(checker, symbol, STAGE_RUNTIME);
    }
}

void pm_check_declaration(wgsl_checker *checker, wgsl_symbol *symbol) {
    if (symbol->resolved == VISITED)
        return;
    if (symbol->resolved == VISITING)
        CHECK_FAIL(checker, symbol, "'%s' depends on itself", symbol->name->text);
    wgsl_symbol *function = checker->function;
    uint32_t unevaluated = checker->compiler->unevaluated;
    checker->function = symbol->global ? NULL : function;
    checker->compiler->unevaluated = 0;
    symbol->resolved = VISITING;
    pm_wgsl_enter(checker->compiler, symbol->position);
    check_by_kind(checker, symbol);
    pm_wgsl_leave(checker->compiler);
    symbol->resolved = VISITED;
    checker->function = function;
    checker->compiler->unevaluated = unevaluated;
}

/* A formula sees its parameters and type letters, and nothing that the program declares. */
static wgsl_symbol *look_up_in_formula(wgsl_checker *checker, const wgsl_expression *name) {
    const char *text = name->name->text;
    if (text[1])
        return pm_check_predeclared(checker, name);
    if (text[0] >= 'a')
        return &checker->formula->parameters[text[0] - 'a'];
    wgsl_symbol *alias = WGSL_NEW(checker->compiler, wgsl_symbol, 1);
    alias->kind = SYMBOL_ALIAS;
    alias->type = pm_check_letter(checker, text[0], checker->formula->type);
    return alias;
}

wgsl_symbol *pm_check_visible(const wgsl_checker *checker, const wgsl_name *name) {
    wgsl_symbol *symbol = name->symbol;
    while (symbol && !symbol->global && !checker->function)
        symbol = symbol->shadowed;
    return symbol;
}

wgsl_symbol *pm_check_lookup(wgsl_checker *checker, const wgsl_expression *name) {
    if (checker->formula)
        return look_up_in_formula(checker, name);
    wgsl_symbol *symbol = pm_check_visible(checker, name->name);
    if (!symbol)
        return pm_check_predeclared(checker, name);
    if (name->arguments.count)
        CHECK_FAIL(checker, name, "'%s' takes no template list", name->name->text);
    if (symbol->global)
        pm_check_declaration(checker, symbol);
    for (const wgsl_loop *loop = checker->loop; loop; loop = loop->outer)
        if (loop->continuing && symbol->scope == loop->scope && symbol->position > loop->first_continue)
            CHECK_FAIL(checker, name, "a `continue` skips the declaration of '%s'", name->name->text);
    return symbol;
}
