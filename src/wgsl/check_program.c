/* Checks a whole program: its entry points, the overrides that the caller sets, and that no function calls itself. */
#include "wgsl/checker.h"
#include "wgsl/spirv.h"

#include <string.h>

static const wgsl_input inputs[] = {
    {"local_invocation_id", 3, INPUT_LOCAL_INVOCATION_ID},
    {"local_invocation_index", 1, INPUT_LOCAL_INVOCATION_INDEX},
    {"global_invocation_id", 3, INPUT_GLOBAL_INVOCATION_ID},
    {"workgroup_id", 3, INPUT_WORKGROUP_ID},
    {"num_workgroups", 3, INPUT_NUM_WORKGROUPS},
    {"subgroup_invocation_id", 1, INPUT_SUBGROUP_LOCAL_INVOCATION_ID, true},
    {"subgroup_size", 1, INPUT_SUBGROUP_SIZE, true},
    {"subgroup_id", 1, INPUT_SUBGROUP_ID, true},
    {"num_subgroups", 1, INPUT_NUM_SUBGROUPS, true},
};

const wgsl_input *pm_wgsl_find_input(const char *name) {
    for (size_t i = 0; i < PM_COUNT(inputs); i++)
        if (!strcmp(inputs[i].name, name))
            return &inputs[i];
    return NULL;
}

const wgsl_input *pm_check_input(wgsl_checker *checker, const wgsl_symbol *symbol) {
    const wgsl_attribute *attribute = pm_wgsl_attribute(symbol->attributes, "builtin");
    if (!attribute)
        return NULL;
    const char *name = pm_check_word(checker, attribute->arguments.items[0]);
    const wgsl_input *input = pm_wgsl_find_input(name);
    if (!input) {
        if (!pm_wgsl_listed("position vertex_index instance_index front_facing frag_depth sample_index sample_mask "
                            "clip_distances primitive_index",
                            name))
            CHECK_FAIL(checker, attribute, "there is no built-in value '%s'", name);
        return NULL;
    }
    const wgsl_type *type = pm_wgsl_scalar(checker->compiler, TYPE_U32);
    if (input->lanes > 1)
        type = pm_wgsl_vector(checker->compiler, type, input->lanes);
    if (symbol->type != type)
        CHECK_FAIL(checker, symbol, "%s is %s, not %s", name, TYPE_NAME(checker, type),
                   TYPE_NAME(checker, symbol->type));
    return input;
}

static void take_input(wgsl_checker *checker, const wgsl_symbol *parameter, const wgsl_input *input, uint32_t *taken) {
    if (!input)
        CHECK_FAIL(checker, parameter, "a compute entry point takes only the @builtin values of its stage");
    uint32_t bit = 1U << (input - inputs);
    if (*taken & bit)
        CHECK_FAIL(checker, parameter, "the entry point takes %s twice", input->name);
    *taken |= bit;
}

static void check_workgroup_size(wgsl_checker *checker, const wgsl_symbol *function) {
    const wgsl_attribute *size = pm_wgsl_attribute(function->attributes, "workgroup_size");
    if (!size)
        CHECK_FAIL(checker, function, "a compute entry point needs @workgroup_size");
    const wgsl_type *common = pm_wgsl_scalar(checker->compiler, TYPE_ABSTRACT_INT);
    uint64_t invocations = 1;
    for (size_t i = 0; i < size->arguments.count; i++) {
        invocations *= pm_check_count(checker, size->arguments.items[i], STAGE_OVERRIDE, 1);
        common = pm_wgsl_common(checker->compiler, common, size->arguments.items[i]->type);
        if (!common)
            CHECK_FAIL(checker, size, "the sizes of a workgroup must have one type");
        if (invocations > INT32_MAX)
            CHECK_FAIL(checker, size, "this workgroup has too many invocations");
    }
}

void pm_check_entry_signature(wgsl_checker *checker, wgsl_symbol *function) {
    if (function->type)
        CHECK_FAIL(checker, function->written_type, "a compute entry point returns nothing");
    check_workgroup_size(checker, function);
    uint32_t taken = 0;
    for (size_t i = 0; i < function->members.count; i++) {
        wgsl_symbol *parameter = function->members.items[i];
        parameter->input = pm_check_input(checker, parameter);
        if (parameter->type->kind != TYPE_STRUCT)
            take_input(checker, parameter, parameter->input, &taken);
        else
            for (uint32_t member = 0; member < parameter->type->count; member++)
                take_input(checker, parameter, parameter->type->members[member].input, &taken);
    }
}

static bool is_graphics_stage(const wgsl_symbol *symbol) {
    return pm_wgsl_attribute(symbol->attributes, "vertex") || pm_wgsl_attribute(symbol->attributes, "fragment");
}

static const wgsl_symbol *first_graphics_stage(const wgsl_program *program) {
    for (size_t i = 0; i < program->declarations.count; i++)
        if (is_graphics_stage(program->declarations.items[i]))
            return program->declarations.items[i];
    return NULL;
}

static wgsl_symbol *choose_entry(wgsl_checker *checker) {
    wgsl_compiler *compiler = checker->compiler;
    const char *wanted = compiler->options->entry;
    wgsl_symbol *entry = NULL;
    const wgsl_symbol *other_stage = NULL;
    for (size_t i = 0; i < checker->program->declarations.count; i++) {
        wgsl_symbol *symbol = checker->program->declarations.items[i];
        if (symbol->kind != SYMBOL_FUNCTION || (wanted && strcmp(symbol->name->text, wanted) != 0))
            continue;
        if (is_graphics_stage(symbol))
            other_stage = symbol;
        if (!pm_wgsl_attribute(symbol->attributes, "compute"))
            continue;
        if (entry)
            pm_wgsl_stop(compiler, PUMICE_ERR_ARGUMENT, symbol->position,
                         "there are several entry points, such as '%s' and '%s'; name the one to run",
                         entry->name->text, symbol->name->text);
        entry = symbol;
    }
    if (entry)
        return entry;
    if (other_stage)
        pm_wgsl_refuse(compiler, other_stage->position,
                       "'%s' is a graphics stage; only @compute entry points are supported", other_stage->name->text);
    if (wanted)
        pm_wgsl_stop(compiler, PUMICE_ERR_ARGUMENT, WGSL_NOWHERE, "there is no @compute entry point named '%s'",
                     wanted);
    pm_wgsl_fail(compiler, (wgsl_position)compiler->options->source.size, "there is no @compute entry point");
}

static void declare_globals(wgsl_checker *checker) {
    const wgsl_symbols *declarations = &checker->program->declarations;
    for (size_t i = 0; i < declarations->count; i++) {
        wgsl_symbol *symbol = declarations->items[i];
        if (symbol->name && symbol->name->symbol)
            CHECK_FAIL(checker, symbol, "'%s' is declared twice", symbol->name->text);
        if (symbol->name)
            symbol->name->symbol = symbol;
    }
}

static void check_given_constants(wgsl_checker *checker) {
    const pm_wgsl_options *options = checker->compiler->options;
    const wgsl_symbols *declarations = &checker->program->declarations;
    for (uint32_t given = 0; given < options->constant_count; given++) {
        const char *name = options->constants[given].name;
        bool found = false;
        for (size_t i = 0; i < declarations->count && !found; i++)
            found = declarations->items[i]->kind == SYMBOL_OVERRIDE &&
                    pm_check_names_override(checker, declarations->items[i], name);
        if (!found)
            pm_wgsl_stop(checker->compiler, PUMICE_ERR_ARGUMENT, WGSL_NOWHERE, "there is no override named '%s'", name);
    }
}

static void search_for_recursion(wgsl_checker *checker, wgsl_symbol *function) {
    function->searched = VISITING;
    for (size_t i = 0; i < function->calls.count; i++) {
        const wgsl_expression *call = function->calls.items[i];
        if (call->symbol->searched == VISITING)
            CHECK_FAIL(checker, call, "'%s' calls itself, and WGSL has no recursion", call->symbol->name->text);
        pm_wgsl_enter(checker->compiler, call->position);
        if (call->symbol->searched == UNVISITED)
            search_for_recursion(checker, call->symbol);
        pm_wgsl_leave(checker->compiler);
    }
    function->searched = VISITED;
}

static void check_bodies(wgsl_checker *checker, size_t first) {
    for (size_t i = first; i < checker->bodies.count; i++)
        pm_check_body(checker, checker->bodies.items[i]);
}

void pm_check_program(wgsl_compiler *compiler, wgsl_program *program) {
    wgsl_checker checker = {.compiler = compiler, .program = program};
    declare_globals(&checker);
    /* A source may share a file with graphics stages. Then only what the entry point reaches is looked at. */
    bool whole = !first_graphics_stage(program);
    for (size_t i = 0; whole && i < program->declarations.count; i++)
        pm_check_declaration(&checker, program->declarations.items[i]);
    check_bodies(&checker, 0);
    size_t checked = checker.bodies.count;
    program->entry = choose_entry(&checker);
    pm_check_declaration(&checker, program->entry);
    check_bodies(&checker, checked);
    for (size_t i = 0; i < checker.bodies.count; i++)
        search_for_recursion(&checker, checker.bodies.items[i]);
    check_given_constants(&checker);
}
