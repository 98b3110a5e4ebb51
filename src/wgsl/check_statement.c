/* Checks function bodies: scopes, assignments, and the ways in which control can leave each statement. */
#include "wgsl/checker.h"

#include <stdlib.h>

/* The standard's behaviours, as a set. */
typedef uint32_t exits;
enum { EXIT_NEXT = 1, EXIT_RETURN = 2, EXIT_BREAK = 4, EXIT_CONTINUE = 8 };

static exits check_statements(wgsl_checker *checker, wgsl_statement *first);

static void declare(wgsl_checker *checker, wgsl_symbol *symbol) {
    wgsl_name *name = symbol->name;
    if (name->symbol && name->symbol->scope == checker->scope)
        CHECK_FAIL(checker, symbol, "'%s' is declared twice", name->text);
    symbol->scope = checker->scope;
    symbol->shadowed = name->symbol;
    name->symbol = symbol;
    WGSL_PUSH(checker->compiler, &checker->locals, symbol);
}

static void open_scope(wgsl_checker *checker) {
    checker->scope++;
}

static void close_scope(wgsl_checker *checker) {
    wgsl_symbols *locals = &checker->locals;
    while (locals->count && locals->items[locals->count - 1]->scope == checker->scope) {
        wgsl_symbol *symbol = locals->items[--locals->count];
        symbol->name->symbol = symbol->shadowed;
    }
    checker->scope--;
}

static exits check_block(wgsl_checker *checker, wgsl_statement *first) {
    open_scope(checker);
    exits result = check_statements(checker, first);
    close_scope(checker);
    return result;
}

static void check_condition(wgsl_checker *checker, wgsl_expression *condition) {
    pm_check_value(checker, condition);
    pm_check_convert(checker, condition, pm_wgsl_scalar(checker->compiler, TYPE_BOOL));
}

static void check_assignment(wgsl_checker *checker, wgsl_statement *statement) {
    wgsl_expression *target = statement->target;
    pm_check_expression(checker, target);
    if (target->kind == EXPRESSION_SWIZZLE)
        CHECK_FAIL(checker, target, "a swizzle cannot be assigned to; assign its components one by one");
    if (!target->reference)
        CHECK_FAIL(checker, target, "only a `var`, or memory that a pointer reaches, can be assigned to");
    if (!target->writable)
        CHECK_FAIL(checker, target, "this %s memory is read-only", pm_wgsl_space_name(target->space));
    if (!pm_wgsl_constructible(target->type))
        CHECK_FAIL(checker, target, "%s cannot be assigned to", TYPE_NAME(checker, target->type));
    if (statement->increments && !wgsl_is(target->type, INTEGER_KINDS))
        CHECK_FAIL(checker, target, "'++' and '--' need an integer, not %s", TYPE_NAME(checker, target->type));
    if (statement->symbol)
        statement->symbol->type = target->type;
    pm_check_value(checker, statement->value);
    pm_check_convert(checker, statement->value, target->type);
}

static void check_call_statement(wgsl_checker *checker, wgsl_expression *call) {
    pm_check_expression(checker, call);
    bool may_drop = call->kind == EXPRESSION_CALL ? !pm_wgsl_attribute(call->symbol->attributes, "must_use")
                                                  : call->builtin && call->builtin->form == FORM_ATOMIC;
    if (call->type && !may_drop)
        CHECK_FAIL(checker, call, "the result of %s must be used", call->left->name->text);
}

static int by_value(const void *first, const void *second) {
    const wgsl_expression *a = *(wgsl_expression *const *)first, *b = *(wgsl_expression *const *)second;
    if (a->value->scalar.i != b->value->scalar.i)
        return a->value->scalar.i < b->value->scalar.i ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Gives the selectors and the value one type, and checks that no selector repeats. */
static void unify_selectors(wgsl_checker *checker, wgsl_expression *value, wgsl_expressions *selectors) {
    const wgsl_type *type = value->type;
    for (size_t i = 0; i < selectors->count && type->kind == TYPE_ABSTRACT_INT; i++)
        type = selectors->items[i]->type;
    type = pm_wgsl_concrete(checker->compiler, type);
    if (!wgsl_is(type, WORD_KINDS))
        CHECK_FAIL(checker, value, "a switch needs i32 or u32, not %s", TYPE_NAME(checker, type));
    pm_check_convert(checker, value, type);
    for (size_t i = 0; i < selectors->count; i++)
        pm_check_convert(checker, selectors->items[i], type);
    if (selectors->count)
        qsort((void *)selectors->items, selectors->count, sizeof(wgsl_expression *), by_value);
    for (size_t i = 1; i < selectors->count; i++)
        if (selectors->items[i]->value->scalar.i == selectors->items[i - 1]->value->scalar.i)
            CHECK_FAIL(checker, selectors->items[i], "this case is listed twice");
}

static void check_selectors(wgsl_checker *checker, wgsl_statement *statement) {
    wgsl_expressions selectors = {0};
    size_t defaults = 0;
    pm_check_value(checker, statement->value);
    for (const wgsl_statement *clause = statement->body; clause; clause = clause->next)
        for (size_t i = 0; i < clause->selectors.count; i++) {
            wgsl_expression *selector = clause->selectors.items[i];
            defaults += !selector;
            if (!selector)
                continue;
            pm_check_value(checker, selector);
            pm_check_stage(checker, selector, STAGE_CONST);
            WGSL_PUSH(checker->compiler, &selectors, selector);
        }
    if (defaults != 1)
        CHECK_FAIL(checker, statement, "a switch needs exactly one default");
    if (selectors.count > WGSL_CASE_LIMIT)
        CHECK_FAIL(checker, statement, "this switch has more cases than the limit of %d", WGSL_CASE_LIMIT);
    unify_selectors(checker, statement->value, &selectors);
}

static exits check_switch(wgsl_checker *checker, wgsl_statement *statement) {
    check_selectors(checker, statement);
    const char *break_error = checker->break_error;
    checker->break_error = NULL;
    exits result = 0;
    for (const wgsl_statement *clause = statement->body; clause; clause = clause->next)
        result |= check_block(checker, clause->body);
    checker->break_error = break_error;
    return result & EXIT_BREAK ? (result ^ EXIT_BREAK) | EXIT_NEXT : result;
}

static exits check_loop_body(wgsl_checker *checker, wgsl_statement *statement, wgsl_loop *loop) {
    if (statement->kind == STATEMENT_FOR) {
        if (statement->value)
            check_condition(checker, statement->value);
        check_statements(checker, statement->other);
        return check_block(checker, statement->body);
    }
    open_scope(checker);
    exits result = check_statements(checker, statement->body);
    loop->continuing = true;
    loop->scope = checker->scope;
    checker->break_error = "`break` cannot leave a `continuing` block; end the block with `break if`";
    open_scope(checker);
    check_statements(checker, statement->other);
    if (statement->value)
        check_condition(checker, statement->value);
    close_scope(checker);
    close_scope(checker);
    return result;
}

static exits check_loop(wgsl_checker *checker, wgsl_statement *statement) {
    const wgsl_attribute *unroll = pm_wgsl_attribute(statement->attributes, "unroll");
    if (unroll && pm_wgsl_attribute(statement->attributes, "no_unroll"))
        CHECK_FAIL(checker, statement, "a loop takes @unroll or @no_unroll, not both");
    if (unroll && unroll->arguments.count > 0) {
        check_condition(checker, unroll->arguments.items[0]);
        pm_check_stage(checker, unroll->arguments.items[0], STAGE_CONST);
    }
    const char *break_error = checker->break_error;
    wgsl_loop loop = {.outer = checker->loop, .first_continue = WGSL_NOWHERE};
    checker->loop = &loop;
    checker->break_error = NULL;
    exits inside = check_loop_body(checker, statement, &loop);
    checker->loop = loop.outer;
    checker->break_error = break_error;
    exits result = (inside & EXIT_RETURN) | (inside & EXIT_BREAK || statement->value ? EXIT_NEXT : 0);
    if (!result)
        CHECK_FAIL(checker, statement, "this loop never ends");
    return result;
}

static exits check_continue(wgsl_checker *checker, const wgsl_statement *statement) {
    if (!checker->loop || checker->loop->continuing)
        CHECK_FAIL(checker, statement, "`continue` needs the body of a loop");
    checker->loop->first_continue = PM_MIN(checker->loop->first_continue, statement->position);
    return EXIT_CONTINUE;
}

static exits check_return(wgsl_checker *checker, const wgsl_statement *statement) {
    const wgsl_symbol *function = checker->function;
    for (const wgsl_loop *loop = checker->loop; loop; loop = loop->outer)
        if (loop->continuing)
            CHECK_FAIL(checker, statement, "`return` cannot leave a `continuing` block");
    if (!statement->value != !function->type)
        CHECK_FAIL(checker, statement, "'%s' returns %s", function->name->text,
                   function->type ? TYPE_NAME(checker, function->type) : "nothing");
    if (statement->value) {
        pm_check_value(checker, statement->value);
        pm_check_convert(checker, statement->value, function->type);
    }
    return EXIT_RETURN;
}

static exits check_statement(wgsl_checker *checker, wgsl_statement *statement) {
    bool loops = statement->kind == STATEMENT_FOR || statement->kind == STATEMENT_LOOP;
    pm_check_attributes(checker, statement->attributes, loops ? "diagnostic unroll no_unroll" : "diagnostic");
    switch (statement->kind) {
    case STATEMENT_DECLARE:
        pm_check_declaration(checker, statement->symbol);
        if (statement->symbol->name)
            declare(checker, statement->symbol);
        return EXIT_NEXT;
    case STATEMENT_ASSIGN:
        check_assignment(checker, statement);
        return EXIT_NEXT;
    case STATEMENT_CALL:
        check_call_statement(checker, statement->value);
        return EXIT_NEXT;
    case STATEMENT_EVALUATE:
        pm_check_value(checker, statement->value);
        return EXIT_NEXT;
    case STATEMENT_IF: {
        check_condition(checker, statement->value);
        exits taken = check_block(checker, statement->body);
        return taken | check_block(checker, statement->other);
    }
    case STATEMENT_SWITCH:
        return check_switch(checker, statement);
    case STATEMENT_FOR:
    case STATEMENT_LOOP:
        return check_loop(checker, statement);
    case STATEMENT_BREAK:
        if (checker->break_error)
            CHECK_FAIL(checker, statement, "%s", checker->break_error);
        return EXIT_BREAK;
    case STATEMENT_CONTINUE:
        return check_continue(checker, statement);
    case STATEMENT_RETURN:
        return check_return(checker, statement);
    case STATEMENT_DISCARD:
        CHECK_FAIL(checker, statement, "`discard` works only in fragment shaders");
    default:
        return check_block(checker, statement->body);
    }
}

static exits check_statements(wgsl_checker *checker, wgsl_statement *first) {
    exits result = EXIT_NEXT;
    for (wgsl_statement *statement = first; statement; statement = statement->next) {
        pm_wgsl_enter(checker->compiler, statement->position);
        exits own = check_statement(checker, statement);
        pm_wgsl_leave(checker->compiler);
        if (result & EXIT_NEXT)
            result = (result ^ EXIT_NEXT) | own;
    }
    return result;
}

void pm_check_body(wgsl_checker *checker, wgsl_symbol *function) {
    checker->function = function;
    checker->break_error = "`break` needs a loop or a switch";
    open_scope(checker);
    for (size_t i = 0; i < function->members.count; i++)
        declare(checker, function->members.items[i]);
    if (check_statements(checker, function->body) & EXIT_NEXT && function->type)
        CHECK_FAIL(checker, function, "'%s' can reach its end without returning a value", function->name->text);
    close_scope(checker);
    checker->function = NULL;
}
