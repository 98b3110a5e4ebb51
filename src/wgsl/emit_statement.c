/* Emits statements as structured control flow. Loops take the shape that glslang gives them, which drivers are tuned
 * to unroll: a header, a block for the test, the body, and a block for the update. */
#include "wgsl/emitter.h"

wgsl_branch pm_emit_begin_if(wgsl_emitter *emitter, uint32_t condition) {
    spirv_builder *builder = &emitter->builder;
    if (!condition)
        return (wgsl_branch){0};
    uint32_t taken = pm_spirv_id(builder);
    wgsl_branch branch = {builder->block, pm_spirv_id(builder)};
    EMIT(emitter, OP_SELECTION_MERGE, branch.merge, 0);
    JUMP(emitter, OP_BRANCH_CONDITIONAL, condition, taken, branch.merge);
    pm_spirv_label(builder, taken);
    return branch;
}

uint32_t pm_emit_end_if(wgsl_emitter *emitter, wgsl_branch branch, const wgsl_type *type, uint32_t value,
                        uint32_t otherwise) {
    if (!branch.merge)
        return value;
    uint32_t taken_from = emitter->builder.block;
    JUMP(emitter, OP_BRANCH, branch.merge);
    pm_spirv_label(&emitter->builder, branch.merge);
    if (!type)
        return 0;
    otherwise = otherwise ? otherwise : pm_emit_zero(emitter, type);
    return COMPUTE(emitter, OP_PHI, type, value, taken_from, otherwise, branch.skipped_from);
}

/* Does nothing where control has already left. */
static void jump_to(wgsl_emitter *emitter, wgsl_target *target) {
    if (!emitter->builder.block)
        return;
    target->reached = true;
    JUMP(emitter, OP_BRANCH, target->label);
}

static void emit_arm(wgsl_emitter *emitter, uint32_t label, const wgsl_statement *body, wgsl_target *merge) {
    pm_spirv_label(&emitter->builder, label);
    pm_emit_statements(emitter, body);
    jump_to(emitter, merge);
}

static void emit_if(wgsl_emitter *emitter, const wgsl_statement *statement) {
    spirv_builder *builder = &emitter->builder;
    uint32_t condition = pm_emit_value(emitter, statement->value);
    bool always = condition == pm_emit_bool(emitter, true);
    if (always || condition == pm_emit_bool(emitter, false)) {
        pm_emit_statements(emitter, always ? statement->body : statement->other);
        return;
    }
    uint32_t taken = pm_spirv_id(builder);
    wgsl_target merge = {pm_spirv_id(builder)};
    uint32_t other = statement->other ? pm_spirv_id(builder) : merge.label;
    EMIT(emitter, OP_SELECTION_MERGE, merge.label, 0);
    JUMP(emitter, OP_BRANCH_CONDITIONAL, condition, taken, other);
    emit_arm(emitter, taken, statement->body, &merge);
    if (statement->other)
        emit_arm(emitter, other, statement->other, &merge);
    pm_spirv_label(builder, merge.label);
}

static void emit_switch(wgsl_emitter *emitter, const wgsl_statement *statement) {
    wgsl_compiler *compiler = emitter->compiler;
    spirv_builder *builder = &emitter->builder;
    uint32_t selector = pm_emit_value(emitter, statement->value);
    wgsl_target merge = {pm_spirv_id(builder)}, *outer = emitter->on_break;
    spirv_words words = {0};
    WGSL_PUSH(compiler, &words, selector);
    WGSL_PUSH(compiler, &words, 0);
    for (const wgsl_statement *clause = statement->body; clause; clause = clause->next) {
        uint32_t label = pm_spirv_id(builder);
        for (size_t i = 0; i < clause->selectors.count; i++)
            if (clause->selectors.items[i]) {
                WGSL_PUSH(compiler, &words, (uint32_t)clause->selectors.items[i]->value->scalar.u);
                WGSL_PUSH(compiler, &words, label);
            } else {
                words.items[1] = label;
            }
    }
    EMIT(emitter, OP_SELECTION_MERGE, merge.label, 0);
    pm_spirv_jump(builder, OP_SWITCH, words.items, words.count);
    emitter->on_break = &merge;
    uint32_t label = merge.label; /* the clauses' labels follow it in order */
    for (const wgsl_statement *clause = statement->body; clause; clause = clause->next)
        emit_arm(emitter, ++label, clause->body, &merge);
    emitter->on_break = outer;
    pm_spirv_label(builder, merge.label);
}

wgsl_cycle pm_emit_begin_loop(wgsl_emitter *emitter, uint32_t control) {
    spirv_builder *builder = &emitter->builder;
    wgsl_cycle cycle = {pm_spirv_id(builder)};
    cycle.exit.label = pm_spirv_id(builder);
    cycle.latch.label = pm_spirv_id(builder);
    uint32_t first = pm_spirv_id(builder);
    JUMP(emitter, OP_BRANCH, cycle.header);
    pm_spirv_label(builder, cycle.header);
    EMIT(emitter, OP_LOOP_MERGE, cycle.exit.label, cycle.latch.label, control);
    JUMP(emitter, OP_BRANCH, first);
    pm_spirv_label(builder, first);
    return cycle;
}

void pm_emit_loop_test(wgsl_emitter *emitter, const wgsl_cycle *cycle, uint32_t condition) {
    uint32_t body = pm_spirv_id(&emitter->builder);
    JUMP(emitter, OP_BRANCH_CONDITIONAL, condition, body, cycle->exit.label);
    pm_spirv_label(&emitter->builder, body);
}

static uint32_t loop_control(const wgsl_statement *statement) {
    const wgsl_attribute *unroll = pm_wgsl_attribute(statement->attributes, "unroll");
    if (unroll)
        return unroll->arguments.count == 0 || unroll->arguments.items[0]->value->scalar.u ? LOOP_UNROLL
                                                                                           : LOOP_DONT_UNROLL;
    return pm_wgsl_attribute(statement->attributes, "no_unroll") ? LOOP_DONT_UNROLL : 0;
}

static void emit_loop(wgsl_emitter *emitter, const wgsl_statement *statement) {
    wgsl_cycle cycle = pm_emit_begin_loop(emitter, loop_control(statement));
    wgsl_target *outer_break = emitter->on_break, *outer_continue = emitter->on_continue;
    emitter->on_break = &cycle.exit;
    emitter->on_continue = &cycle.latch;
    if (statement->kind == STATEMENT_FOR && statement->value)
        pm_emit_loop_test(emitter, &cycle, pm_emit_value(emitter, statement->value));
    pm_emit_statements(emitter, statement->body);
    jump_to(emitter, &cycle.latch);
    pm_spirv_label(&emitter->builder, cycle.latch.label);
    /* An update that is never reached may name values that were never emitted. */
    if (cycle.latch.reached)
        pm_emit_statements(emitter, statement->other);
    if (cycle.latch.reached && statement->kind == STATEMENT_LOOP && statement->value)
        JUMP(emitter, OP_BRANCH_CONDITIONAL, pm_emit_value(emitter, statement->value), cycle.exit.label, cycle.header);
    else
        JUMP(emitter, OP_BRANCH, cycle.header);
    emitter->on_break = outer_break;
    emitter->on_continue = outer_continue;
    pm_spirv_label(&emitter->builder, cycle.exit.label);
}

void pm_emit_bind_value(wgsl_emitter *emitter, wgsl_symbol *symbol, uint32_t value) {
    symbol->id = value;
    if (symbol->kind == SYMBOL_VAR || symbol->indexed)
        pm_emit_bind_place(emitter, symbol, pm_emit_local(emitter, symbol->type, value));
}

static void emit_declaration(wgsl_emitter *emitter, wgsl_symbol *symbol) {
    if (symbol->kind != SYMBOL_VAR && symbol->kind != SYMBOL_LET)
        return;
    if (symbol->type->kind == TYPE_POINTER)
        pm_emit_bind_place(emitter, symbol, pm_emit_place(emitter, symbol->initializer));
    else if (symbol->initializer)
        pm_emit_bind_value(emitter, symbol, pm_emit_value(emitter, symbol->initializer));
    else
        pm_emit_bind_value(emitter, symbol, pm_emit_zero(emitter, symbol->type));
}

static void emit_assignment(wgsl_emitter *emitter, const wgsl_statement *statement) {
    wgsl_place place = pm_emit_place(emitter, statement->target);
    if (statement->symbol)
        statement->symbol->id = pm_emit_load(emitter, &place);
    pm_emit_store(emitter, &place, pm_emit_value(emitter, statement->value));
}

static void emit_for_effect(wgsl_emitter *emitter, const wgsl_expression *expression) {
    if (expression->type && expression->type->kind == TYPE_POINTER)
        pm_emit_place(emitter, expression);
    else if (!expression->value)
        pm_emit_value(emitter, expression);
}

static void emit_statement(wgsl_emitter *emitter, const wgsl_statement *statement) {
    emitter->position = statement->position;
    switch (statement->kind) {
    case STATEMENT_DECLARE:
        emit_declaration(emitter, statement->symbol);
        break;
    case STATEMENT_ASSIGN:
        emit_assignment(emitter, statement);
        break;
    case STATEMENT_CALL:
    case STATEMENT_EVALUATE:
        emit_for_effect(emitter, statement->value);
        break;
    case STATEMENT_IF:
        emit_if(emitter, statement);
        break;
    case STATEMENT_SWITCH:
        emit_switch(emitter, statement);
        break;
    case STATEMENT_FOR:
    case STATEMENT_LOOP:
        emit_loop(emitter, statement);
        break;
    case STATEMENT_BREAK:
        jump_to(emitter, emitter->on_break);
        break;
    case STATEMENT_CONTINUE:
        jump_to(emitter, emitter->on_continue);
        break;
    case STATEMENT_RETURN:
        if (statement->value)
            JUMP(emitter, OP_RETURN_VALUE, pm_emit_value(emitter, statement->value));
        else
            pm_spirv_jump(&emitter->builder, OP_RETURN, NO_WORDS);
        break;
    default:
        pm_emit_statements(emitter, statement->body);
    }
}

void pm_emit_statements_before(wgsl_emitter *emitter, const wgsl_statement *first, const wgsl_statement *end) {
    for (const wgsl_statement *statement = first; statement != end && emitter->builder.block;
         statement = statement->next)
        emit_statement(emitter, statement);
}

void pm_emit_statements(wgsl_emitter *emitter, const wgsl_statement *first) {
    pm_emit_statements_before(emitter, first, NULL);
}
