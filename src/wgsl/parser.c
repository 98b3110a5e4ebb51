/* Builds the syntax tree from tokens, by recursive descent. */
#include "wgsl/tree.h"

#include <string.h>

static const char reserved_words[] =
    "NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become cast catch class "
    "co_await co_return co_yield coherent column_major common compile compile_fragment concept const_cast consteval "
    "constexpr constinit crate debugger decltype delete demote demote_to_helper do dynamic_cast enum explicit export "
    "extends extern external fallthrough filter final finally friend from fxgroup get goto groupshared highp impl "
    "implements import inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move "
    "mut mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent noperspective null "
    "nullptr of operator package packoffset partition pass patch pixelfragment precise precision premerge priv "
    "protected pub public readonly ref regardless register reinterpret_cast require resource restrict self set shared "
    "sizeof smooth snorm static static_assert static_cast std subroutine super target template this thread_local "
    "throw trait try type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual "
    "volatile wgsl where with writeonly yield";

typedef struct parser {
    wgsl_compiler *compiler;
    const wgsl_token *token;
} parser;

static bool sees(const parser *p, wgsl_token_kind kind) {
    return p->token->kind == kind;
}

static bool accept(parser *p, wgsl_token_kind kind) {
    bool found = sees(p, kind);
    p->token += found;
    return found;
}

static const char *describe(const parser *p, wgsl_token_kind kind) {
    const char *spelling = pm_wgsl_spelling(kind);
    return strchr(spelling, ' ') ? spelling : pm_wgsl_format(p->compiler, "'%s'", spelling);
}

static noreturn void fail_expecting(const parser *p, const char *wanted) {
    const char *found =
        sees(p, TOKEN_NAME) ? pm_wgsl_format(p->compiler, "'%s'", p->token->name->text) : describe(p, p->token->kind);
    pm_wgsl_fail(p->compiler, p->token->position, "expected %s, found %s", wanted, found);
}

static const wgsl_token *expect(parser *p, wgsl_token_kind kind) {
    if (!sees(p, kind))
        fail_expecting(p, describe(p, kind));
    return p->token++;
}

/* After an item of a list that may end in a comma: whether another item follows before `close`. */
static bool list_continues(parser *p, wgsl_token_kind close) {
    if (accept(p, TOKEN_COMMA) && !sees(p, close))
        return true;
    expect(p, close);
    return false;
}

/* Expressions. */

static wgsl_expression *parse_expression(parser *p);

static wgsl_expression *new_expression(parser *p, wgsl_expression_kind kind, wgsl_position position,
                                       wgsl_expression *left) {
    wgsl_expression *expression = WGSL_NEW(p->compiler, wgsl_expression, 1);
    expression->kind = kind;
    expression->position = position;
    expression->left = left;
    return expression;
}

static void parse_list(parser *p, wgsl_expressions *list, wgsl_token_kind close) {
    do {
        wgsl_expression *item = parse_expression(p);
        WGSL_PUSH(p->compiler, list, item);
    } while (list_continues(p, close));
}

static wgsl_expression *parse_name(parser *p) {
    wgsl_expression *name = new_expression(p, EXPRESSION_NAME, p->token->position, NULL);
    name->name = expect(p, TOKEN_NAME)->name;
    if (accept(p, TOKEN_OPEN_TEMPLATE))
        parse_list(p, &name->arguments, TOKEN_CLOSE_TEMPLATE);
    return name;
}

static wgsl_expression *new_literal(parser *p, wgsl_position position, wgsl_kind kind, uint64_t value) {
    wgsl_expression *literal = new_expression(p, EXPRESSION_LITERAL, position, NULL);
    literal->value =
        pm_wgsl_scalar_constant(p->compiler, position, pm_wgsl_scalar(p->compiler, kind), (wgsl_scalar){.u = value});
    return literal;
}

static wgsl_expression *parse_primary(parser *p) {
    const wgsl_token *first = p->token;
    if (accept(p, TOKEN_TRUE) || accept(p, TOKEN_FALSE))
        return new_literal(p, first->position, TYPE_BOOL, first->kind == TOKEN_TRUE);
    if (accept(p, TOKEN_NUMBER)) {
        wgsl_expression *literal = new_expression(p, EXPRESSION_LITERAL, first->position, NULL);
        literal->value = first->number;
        return literal;
    }
    if (accept(p, TOKEN_OPEN_PAREN)) {
        wgsl_expression *inner = parse_expression(p);
        expect(p, TOKEN_CLOSE_PAREN);
        inner->parenthesized = true;
        return inner;
    }
    if (!sees(p, TOKEN_NAME))
        fail_expecting(p, "an expression");
    wgsl_expression *name = parse_name(p);
    if (!accept(p, TOKEN_OPEN_PAREN))
        return name;
    wgsl_expression *call = new_expression(p, EXPRESSION_CALL, first->position, name);
    if (!accept(p, TOKEN_CLOSE_PAREN))
        parse_list(p, &call->arguments, TOKEN_CLOSE_PAREN);
    return call;
}

static wgsl_expression *parse_postfix(parser *p) {
    for (wgsl_expression *result = parse_primary(p);;) {
        if (accept(p, TOKEN_OPEN_BRACKET)) {
            result = new_expression(p, EXPRESSION_INDEX, result->position, result);
            result->right = parse_expression(p);
            expect(p, TOKEN_CLOSE_BRACKET);
        } else if (accept(p, TOKEN_DOT)) {
            result = new_expression(p, EXPRESSION_MEMBER, p->token->position, result);
            result->name = expect(p, TOKEN_NAME)->name;
        } else {
            return result;
        }
    }
}

static wgsl_expression *parse_unary(parser *p) {
    const wgsl_token *first = p->token;
    wgsl_expression *result;
    pm_wgsl_enter(p->compiler, first->position);
    if (accept(p, TOKEN_MINUS) || accept(p, TOKEN_NOT) || accept(p, TOKEN_TILDE) || accept(p, TOKEN_STAR) ||
        accept(p, TOKEN_AND)) {
        result = new_expression(p, EXPRESSION_UNARY, first->position, parse_unary(p));
        result->operation = first->kind;
    } else {
        result = parse_postfix(p);
    }
    pm_wgsl_leave(p->compiler);
    return result;
}

/* 0 for what is no binary operator. The standard asks for parentheses around some mixtures, such as `a & b | c`;
 * wgpu reads those as C does, and so do we. */
static int precedence_of(wgsl_token_kind kind) {
    static const int precedences[TOKEN_END + 1] = {
        [TOKEN_OR_OR] = 1,       [TOKEN_AND_AND] = 2,       [TOKEN_OR] = 3,
        [TOKEN_XOR] = 4,         [TOKEN_AND] = 5,           [TOKEN_EQUAL] = 6,
        [TOKEN_NOT_EQUAL] = 6,   [TOKEN_LESS] = 7,          [TOKEN_LESS_EQUAL] = 7,
        [TOKEN_GREATER] = 7,     [TOKEN_GREATER_EQUAL] = 7, [TOKEN_SHIFT_LEFT] = 8,
        [TOKEN_SHIFT_RIGHT] = 8, [TOKEN_PLUS] = 9,          [TOKEN_MINUS] = 9,
        [TOKEN_STAR] = 10,       [TOKEN_SLASH] = 10,        [TOKEN_PERCENT] = 10};
    return precedences[kind];
}

static wgsl_expression *parse_binary(parser *p, int weakest) {
    wgsl_expression *result = parse_unary(p);
    while (precedence_of(p->token->kind) >= weakest) {
        const wgsl_token *operation = p->token++;
        result = new_expression(p, EXPRESSION_BINARY, operation->position, result);
        result->operation = operation->kind;
        pm_wgsl_enter(p->compiler, operation->position);
        result->right = parse_binary(p, precedence_of(operation->kind) + 1);
        pm_wgsl_leave(p->compiler);
    }
    return result;
}

static wgsl_expression *parse_expression(parser *p) {
    return parse_binary(p, 1);
}

wgsl_expression *pm_wgsl_parse_formula(wgsl_compiler *compiler, const char *text, wgsl_position position) {
    parser p = {compiler, pm_wgsl_tokenize(compiler, pm_span_of(text), position)};
    return parse_expression(&p);
}

/* Attributes and declarations. */

const wgsl_attribute *pm_wgsl_attribute(const wgsl_attribute *attributes, const char *name) {
    while (attributes && strcmp(attributes->name, name) != 0)
        attributes = attributes->next;
    return attributes;
}

/* The compiler has no warnings to filter, so only the form counts. */
static void skip_diagnostic_control(parser *p) {
    expect(p, TOKEN_OPEN_PAREN);
    const wgsl_token *severity = expect(p, TOKEN_NAME);
    if (!pm_wgsl_listed("error warning info off", severity->name->text))
        pm_wgsl_fail(p->compiler, severity->position, "a severity is error, warning, info or off");
    expect(p, TOKEN_COMMA);
    expect(p, TOKEN_NAME);
    if (accept(p, TOKEN_DOT))
        expect(p, TOKEN_NAME);
    accept(p, TOKEN_COMMA);
    expect(p, TOKEN_CLOSE_PAREN);
}

static wgsl_attribute *parse_attributes(parser *p) {
    wgsl_attribute *first = NULL, **link = &first;
    while (sees(p, TOKEN_AT)) {
        wgsl_attribute *attribute = WGSL_NEW(p->compiler, wgsl_attribute, 1);
        attribute->position = p->token++->position;
        attribute->name = expect(p, sees(p, TOKEN_DIAGNOSTIC) ? TOKEN_DIAGNOSTIC : TOKEN_NAME)->name->text;
        if (p->token[-1].kind == TOKEN_DIAGNOSTIC)
            skip_diagnostic_control(p);
        else if (accept(p, TOKEN_OPEN_PAREN))
            parse_list(p, &attribute->arguments, TOKEN_CLOSE_PAREN);
        *link = attribute;
        link = &attribute->next;
    }
    return first;
}

static wgsl_symbol *new_symbol(parser *p, wgsl_symbol_kind kind) {
    wgsl_symbol *symbol = WGSL_NEW(p->compiler, wgsl_symbol, 1);
    symbol->kind = kind;
    symbol->position = p->token->position;
    return symbol;
}

static wgsl_symbol *parse_new_name(parser *p, wgsl_symbol_kind kind) {
    wgsl_symbol *symbol = new_symbol(p, kind);
    symbol->name = expect(p, TOKEN_NAME)->name;
    const char *text = symbol->name->text;
    if (!strncmp(text, "__", 2) || pm_wgsl_listed(reserved_words, text))
        pm_wgsl_fail(p->compiler, symbol->position, "'%s' is a reserved word", text);
    return symbol;
}

/* What follows const, override, var or let. */
static wgsl_symbol *parse_value_declaration(parser *p, wgsl_symbol_kind kind) {
    wgsl_expressions qualifiers = {0};
    if (kind == SYMBOL_VAR && accept(p, TOKEN_OPEN_TEMPLATE))
        parse_list(p, &qualifiers, TOKEN_CLOSE_TEMPLATE);
    wgsl_symbol *symbol = parse_new_name(p, kind);
    symbol->qualifiers = qualifiers;
    if (accept(p, TOKEN_COLON))
        symbol->written_type = parse_name(p);
    if (sees(p, TOKEN_ASSIGN) || !symbol->written_type || kind == SYMBOL_CONST || kind == SYMBOL_LET) {
        expect(p, TOKEN_ASSIGN);
        symbol->initializer = parse_expression(p);
    }
    return symbol;
}

/* The declarations that may stand both in a function and outside one; else NULL. */
static wgsl_symbol *parse_common_declaration(parser *p) {
    if (accept(p, TOKEN_VAR))
        return parse_value_declaration(p, SYMBOL_VAR);
    if (accept(p, TOKEN_CONST))
        return parse_value_declaration(p, SYMBOL_CONST);
    if (!accept(p, TOKEN_CONST_ASSERT))
        return NULL;
    wgsl_symbol *assertion = new_symbol(p, SYMBOL_ASSERT);
    assertion->initializer = parse_expression(p);
    return assertion;
}

/* A struct's members or a function's parameters. */
static void parse_members(parser *p, wgsl_symbol *owner, wgsl_token_kind close, size_t limit) {
    do {
        wgsl_attribute *attributes = parse_attributes(p);
        wgsl_symbol *member = parse_new_name(p, SYMBOL_LET);
        member->attributes = attributes;
        expect(p, TOKEN_COLON);
        member->written_type = parse_name(p);
        if (owner->members.count == limit)
            pm_wgsl_fail(p->compiler, member->position, "this list is longer than the limit of %zu", limit);
        WGSL_PUSH(p->compiler, &owner->members, member);
    } while (list_continues(p, close));
}

/* Statements. */

static wgsl_statement *parse_statement(parser *p);

static wgsl_statement *new_statement(parser *p, wgsl_statement_kind kind) {
    wgsl_statement *statement = WGSL_NEW(p->compiler, wgsl_statement, 1);
    statement->kind = kind;
    statement->position = p->token->position;
    return statement;
}

/* Stops before a closing brace, `continuing` or `break if`. */
static wgsl_statement *parse_statements(parser *p) {
    wgsl_statement *first = NULL, **link = &first;
    while (!sees(p, TOKEN_CLOSE_BRACE) && !sees(p, TOKEN_CONTINUING) && !sees(p, TOKEN_END) &&
           !(sees(p, TOKEN_BREAK) && p->token[1].kind == TOKEN_IF))
        if (!accept(p, TOKEN_SEMICOLON)) {
            *link = parse_statement(p);
            link = &(*link)->next;
        }
    return first;
}

static void open_block(parser *p) {
    for (const wgsl_attribute *attribute = parse_attributes(p); attribute; attribute = attribute->next)
        if (strcmp(attribute->name, "diagnostic") != 0)
            pm_wgsl_fail(p->compiler, attribute->position, "@%s cannot stand here", attribute->name);
    expect(p, TOKEN_OPEN_BRACE);
}

static wgsl_statement *parse_block(parser *p) {
    open_block(p);
    wgsl_statement *first = parse_statements(p);
    expect(p, TOKEN_CLOSE_BRACE);
    return first;
}

/* `target += x` becomes `target = old + x`, where `old` is a nameless value. */
static void parse_compound_assignment(parser *p, wgsl_statement *statement) {
    const wgsl_token *token = p->token++;
    statement->symbol = new_symbol(p, SYMBOL_LET);
    statement->increments = token->kind != TOKEN_COMPOUND_ASSIGN;
    wgsl_expression *old = new_expression(p, EXPRESSION_NAME, statement->target->position, NULL);
    old->symbol = statement->symbol;
    wgsl_expression *value = statement->value = new_expression(p, EXPRESSION_BINARY, token->position, old);
    if (statement->increments) {
        value->operation = token->kind == TOKEN_INCREMENT ? TOKEN_PLUS : TOKEN_MINUS;
        value->right = new_literal(p, token->position, TYPE_ABSTRACT_INT, 1);
    } else {
        value->operation = token->operation;
        value->right = parse_expression(p);
    }
}

/* An assignment, an increment or a call. */
static wgsl_statement *parse_update(parser *p) {
    wgsl_statement *statement = new_statement(p, STATEMENT_ASSIGN);
    if (accept(p, TOKEN_UNDERSCORE))
        statement->kind = STATEMENT_EVALUATE;
    else
        statement->target = parse_unary(p);
    wgsl_expression *target = statement->target;
    if (target && target->kind == EXPRESSION_CALL && !target->parenthesized && !sees(p, TOKEN_ASSIGN)) {
        statement->kind = STATEMENT_CALL;
        statement->value = target;
    } else if (target && (sees(p, TOKEN_COMPOUND_ASSIGN) || sees(p, TOKEN_INCREMENT) || sees(p, TOKEN_DECREMENT))) {
        parse_compound_assignment(p, statement);
    } else {
        expect(p, TOKEN_ASSIGN);
        statement->value = parse_expression(p);
    }
    return statement;
}

static wgsl_statement *parse_declaration_or_update(parser *p) {
    wgsl_symbol *symbol = accept(p, TOKEN_LET) ? parse_value_declaration(p, SYMBOL_LET) : parse_common_declaration(p);
    if (!symbol)
        return parse_update(p);
    wgsl_statement *statement = new_statement(p, STATEMENT_DECLARE);
    statement->position = symbol->position;
    statement->symbol = symbol;
    return statement;
}

static void parse_if(parser *p, wgsl_statement *statement) {
    statement->value = parse_expression(p);
    statement->body = parse_block(p);
    if (accept(p, TOKEN_ELSE))
        statement->other = sees(p, TOKEN_IF) ? parse_statement(p) : parse_block(p);
}

static wgsl_statement *parse_case(parser *p) {
    wgsl_statement *clause = new_statement(p, STATEMENT_CASE);
    bool listed = !sees(p, TOKEN_DEFAULT);
    if (listed)
        expect(p, TOKEN_CASE);
    do {
        wgsl_expression *selector = accept(p, TOKEN_DEFAULT) ? NULL : parse_expression(p);
        WGSL_PUSH(p->compiler, &clause->selectors, selector);
    } while (listed && accept(p, TOKEN_COMMA) && !sees(p, TOKEN_COLON) && !sees(p, TOKEN_OPEN_BRACE));
    accept(p, TOKEN_COLON);
    clause->body = parse_block(p);
    return clause;
}

static void parse_switch(parser *p, wgsl_statement *statement) {
    statement->value = parse_expression(p);
    open_block(p);
    for (wgsl_statement **link = &statement->body; !accept(p, TOKEN_CLOSE_BRACE); link = &(*link)->next)
        *link = parse_case(p);
}

static void parse_loop(parser *p, wgsl_statement *statement) {
    open_block(p);
    statement->body = parse_statements(p);
    if (accept(p, TOKEN_CONTINUING)) {
        open_block(p);
        statement->other = parse_statements(p);
        if (accept(p, TOKEN_BREAK)) {
            expect(p, TOKEN_IF);
            statement->value = parse_expression(p);
            expect(p, TOKEN_SEMICOLON);
        }
        expect(p, TOKEN_CLOSE_BRACE);
    }
    expect(p, TOKEN_CLOSE_BRACE);
}

/* A loop with an initializer becomes a block that holds both. */
static wgsl_statement *parse_for(parser *p, wgsl_statement *loop) {
    wgsl_statement *result = loop;
    expect(p, TOKEN_OPEN_PAREN);
    if (!sees(p, TOKEN_SEMICOLON)) {
        result = new_statement(p, STATEMENT_BLOCK);
        result->body = parse_declaration_or_update(p);
        result->body->next = loop;
    }
    expect(p, TOKEN_SEMICOLON);
    if (!sees(p, TOKEN_SEMICOLON))
        loop->value = parse_expression(p);
    expect(p, TOKEN_SEMICOLON);
    if (!sees(p, TOKEN_CLOSE_PAREN))
        loop->other = parse_update(p);
    expect(p, TOKEN_CLOSE_PAREN);
    loop->body = parse_block(p);
    return result;
}

/* A statement that ends in a semicolon. */
static wgsl_statement *parse_simple_statement(parser *p, wgsl_statement *statement) {
    if (statement->attributes)
        pm_wgsl_fail(p->compiler, statement->attributes->position, "this statement takes no attribute");
    if (accept(p, TOKEN_BREAK)) {
        statement->kind = STATEMENT_BREAK;
    } else if (accept(p, TOKEN_CONTINUE)) {
        statement->kind = STATEMENT_CONTINUE;
    } else if (accept(p, TOKEN_DISCARD)) {
        statement->kind = STATEMENT_DISCARD;
    } else if (accept(p, TOKEN_RETURN)) {
        statement->kind = STATEMENT_RETURN;
        statement->value = sees(p, TOKEN_SEMICOLON) ? NULL : parse_expression(p);
    } else {
        statement = parse_declaration_or_update(p);
    }
    expect(p, TOKEN_SEMICOLON);
    return statement;
}

static wgsl_statement *parse_statement(parser *p) {
    wgsl_statement *statement = new_statement(p, STATEMENT_BLOCK);
    pm_wgsl_enter(p->compiler, statement->position);
    statement->attributes = parse_attributes(p);
    if (sees(p, TOKEN_OPEN_BRACE)) {
        statement->body = parse_block(p);
    } else if (accept(p, TOKEN_IF)) {
        statement->kind = STATEMENT_IF;
        parse_if(p, statement);
    } else if (accept(p, TOKEN_SWITCH)) {
        statement->kind = STATEMENT_SWITCH;
        parse_switch(p, statement);
    } else if (accept(p, TOKEN_LOOP)) {
        statement->kind = STATEMENT_LOOP;
        parse_loop(p, statement);
    } else if (accept(p, TOKEN_WHILE)) {
        statement->kind = STATEMENT_FOR;
        statement->value = parse_expression(p);
        statement->body = parse_block(p);
    } else if (accept(p, TOKEN_FOR)) {
        statement->kind = STATEMENT_FOR;
        statement = parse_for(p, statement);
    } else {
        statement = parse_simple_statement(p, statement);
    }
    pm_wgsl_leave(p->compiler);
    return statement;
}

/* The module. */

static wgsl_symbol *parse_function(parser *p) {
    wgsl_symbol *function = parse_new_name(p, SYMBOL_FUNCTION);
    expect(p, TOKEN_OPEN_PAREN);
    if (!accept(p, TOKEN_CLOSE_PAREN))
        parse_members(p, function, TOKEN_CLOSE_PAREN, WGSL_PARAMETER_LIMIT);
    if (accept(p, TOKEN_ARROW)) {
        function->result_attributes = parse_attributes(p);
        function->written_type = parse_name(p);
    }
    function->body = parse_block(p);
    return function;
}

static wgsl_symbol *parse_global(parser *p) {
    wgsl_symbol *symbol;
    if (accept(p, TOKEN_FN))
        return parse_function(p);
    if (accept(p, TOKEN_STRUCT)) {
        symbol = parse_new_name(p, SYMBOL_STRUCT);
        expect(p, TOKEN_OPEN_BRACE);
        parse_members(p, symbol, TOKEN_CLOSE_BRACE, WGSL_MEMBER_LIMIT);
        return symbol;
    }
    if (accept(p, TOKEN_ALIAS)) {
        symbol = parse_new_name(p, SYMBOL_ALIAS);
        expect(p, TOKEN_ASSIGN);
        symbol->written_type = parse_name(p);
    } else {
        symbol = accept(p, TOKEN_OVERRIDE) ? parse_value_declaration(p, SYMBOL_OVERRIDE) : parse_common_declaration(p);
    }
    if (!symbol)
        fail_expecting(p, "a declaration");
    expect(p, TOKEN_SEMICOLON);
    return symbol;
}

static void parse_extensions(parser *p, wgsl_program *program, const char *known) {
    do {
        const wgsl_token *token = expect(p, TOKEN_NAME);
        const char *name = token->name->text;
        if (!pm_wgsl_listed(known, name))
            pm_wgsl_refuse(p->compiler, token->position, "the extension '%s' is not supported", name);
        program->enables_f16 |= !strcmp(name, "f16");
        program->enables_subgroup_matrix |= strstr(name, "subgroup_matrix") != NULL;
    } while (list_continues(p, TOKEN_SEMICOLON));
}

static bool parse_directive(parser *p, wgsl_program *program) {
    if (accept(p, TOKEN_ENABLE)) {
        parse_extensions(p, program, "f16 subgroups subgroup_matrix chromium_experimental_subgroup_matrix");
    } else if (accept(p, TOKEN_REQUIRES)) {
        parse_extensions(p, program,
                         "packed_4x8_integer_dot_product unrestricted_pointer_parameters pointer_composite_access "
                         "readonly_and_readwrite_storage_textures subgroup_id immediate_address_space");
    } else if (accept(p, TOKEN_DIAGNOSTIC)) {
        skip_diagnostic_control(p);
        expect(p, TOKEN_SEMICOLON);
    } else {
        return accept(p, TOKEN_SEMICOLON);
    }
    return true;
}

wgsl_program *pm_wgsl_parse(wgsl_compiler *compiler) {
    parser p = {compiler, pm_wgsl_tokenize(compiler, compiler->options->source, WGSL_NOWHERE)};
    wgsl_program *program = WGSL_NEW(compiler, wgsl_program, 1);
    while (!sees(&p, TOKEN_END)) {
        if (parse_directive(&p, program))
            continue;
        wgsl_attribute *attributes = parse_attributes(&p);
        wgsl_symbol *symbol = parse_global(&p);
        symbol->attributes = attributes;
        symbol->global = true;
        WGSL_PUSH(compiler, &program->declarations, symbol);
    }
    return program;
}
