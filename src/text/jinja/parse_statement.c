/* Statements. */
#include "text/jinja/syntax.h"

#include "text/unicode.h"

static jinja_node *parse_statement(jinja_parser *parser);

static bool ends_body(const jinja_token *token) {
    if (!pm_jinja_token_is(token, "{%"))
        return token->kind == TOKEN_END;
    return pm_jinja_token_is(token + 1, "else") || pm_jinja_token_is(token + 1, "elif") ||
           pm_starts_with(token[1].text, pm_span_of("end"));
}

static jinja_node *parse_statements(jinja_parser *parser) {
    jinja_node *first = NULL, **link = &first;
    for (; !ends_body(parser->token); link = &(*link)->next)
        *link = parse_statement(parser);
    return first;
}

/* From the end of the tag that opens a body to the start of the one that closes it. */
static jinja_node *parse_body(jinja_parser *parser) {
    pm_jinja_expect(parser, "%}");
    uint32_t line = parser->run->line;
    jinja_node *body = parse_statements(parser);
    if (!pm_jinja_accept(parser, "{%"))
        JINJA_WRONG(parser->run, "the block that starts on line %u is not closed", line);
    return body;
}

static jinja_node *parse_body_in(jinja_parser *parser, bool in_loop) {
    bool outer = parser->in_loop;
    parser->in_loop = in_loop;
    jinja_node *body = parse_body(parser);
    parser->in_loop = outer;
    return body;
}

static jinja_node *parse_value(jinja_parser *parser) {
    return pm_jinja_parse_tuple(parser, pm_jinja_parse_expression);
}

static jinja_node *parse_if(jinja_parser *parser) {
    pm_jinja_enter(parser->run);
    jinja_node *node = pm_jinja_node(parser, NODE_IF, parse_value(parser), NULL);
    node->parts[1] = parse_body(parser);
    if (pm_jinja_accept(parser, "elif")) {
        node->parts[2] = parse_if(parser);
    } else {
        if (pm_jinja_accept(parser, "else"))
            node->parts[2] = parse_body(parser);
        pm_jinja_expect(parser, "endif");
    }
    pm_jinja_leave(parser->run);
    return node;
}

static jinja_node *parse_for(jinja_parser *parser) {
    jinja_node *node = pm_jinja_node(parser, NODE_FOR, pm_jinja_parse_tuple(parser, pm_jinja_parse_operand), NULL);
    pm_jinja_expect(parser, "in");
    node->parts[1] = pm_jinja_parse_tuple(parser, pm_jinja_parse_or);
    if (pm_jinja_accept(parser, "if"))
        node->parts[2] = pm_jinja_parse_expression(parser);
    if (pm_jinja_accept(parser, "recursive"))
        JINJA_UNSUPPORTED(parser->run, "recursive loops are not supported");
    node->parts[3] = parse_body_in(parser, true);
    if (pm_jinja_accept(parser, "else"))
        node->parts[4] = parse_body(parser);
    pm_jinja_expect(parser, "endfor");
    return node;
}

/* A body as a value, after the filters that the opening tag lists, if `filtered`. */
static jinja_node *parse_capture(jinja_parser *parser, bool filtered, const char *closer) {
    jinja_node *capture = pm_jinja_node(parser, NODE_CAPTURE, NULL, NULL), *value = capture;
    for (; filtered; filtered = pm_jinja_accept(parser, "|"))
        value = pm_jinja_parse_filter(parser, value);
    capture->parts[0] = parse_body_in(parser, false);
    pm_jinja_expect(parser, closer);
    return value;
}

static jinja_node *parse_set(jinja_parser *parser) {
    jinja_node *node = pm_jinja_node(parser, NODE_SET, pm_jinja_parse_tuple(parser, pm_jinja_parse_operand), NULL);
    if (pm_jinja_accept(parser, "="))
        node->parts[1] = parse_value(parser);
    else
        node->parts[1] = parse_capture(parser, pm_jinja_accept(parser, "|"), "endset");
    return node;
}

static jinja_node *parse_macro(jinja_parser *parser) {
    jinja_node *node = pm_jinja_node(parser, NODE_MACRO, NULL, NULL), **link = &node->parts[0];
    node->name = pm_jinja_expect_name(parser);
    pm_jinja_expect(parser, "(");
    for (; !pm_jinja_accept(parser, ")"); link = &(*link)->next) {
        if (node->parts[0])
            pm_jinja_expect(parser, ",");
        *link = pm_jinja_node(parser, NODE_NAME, NULL, NULL);
        (*link)->name = pm_jinja_expect_name(parser);
        if (pm_jinja_accept(parser, "="))
            (*link)->parts[0] = pm_jinja_parse_expression(parser);
    }
    node->parts[1] = parse_body_in(parser, false);
    pm_jinja_expect(parser, "endmacro");
    return node;
}

static jinja_node *parse_tag(jinja_parser *parser) {
    pm_span name = pm_jinja_expect_name(parser);
    if (pm_span_is(name, "if"))
        return parse_if(parser);
    if (pm_span_is(name, "for"))
        return parse_for(parser);
    if (pm_span_is(name, "set"))
        return parse_set(parser);
    if (pm_span_is(name, "macro"))
        return parse_macro(parser);
    if (pm_span_is(name, "filter"))
        return pm_jinja_node(parser, NODE_PRINT, parse_capture(parser, true, "endfilter"), NULL);
    if (pm_span_is(name, "generation")) /* transformers' marker for training */
        return pm_jinja_node(parser, NODE_PRINT, parse_capture(parser, false, "endgeneration"), NULL);
    if (!pm_span_is(name, "break") && !pm_span_is(name, "continue"))
        JINJA_UNSUPPORTED(parser->run, "the tag \"%.*s\" is not supported", PM_SPAN_ARGS(name));
    if (!parser->in_loop)
        JINJA_WRONG(parser->run, "\"%.*s\" is outside a loop", PM_SPAN_ARGS(name));
    return pm_jinja_node(parser, pm_span_is(name, "break") ? NODE_BREAK : NODE_CONTINUE, NULL, NULL);
}

static jinja_node *parse_statement(jinja_parser *parser) {
    jinja_node *node = NULL;
    pm_jinja_enter(parser->run);
    parser->run->line = parser->token->line;
    if (parser->token->kind == TOKEN_DATA) {
        node = pm_jinja_node(parser, NODE_PRINT, pm_jinja_node(parser, NODE_LITERAL, NULL, NULL), NULL);
        node->parts[0]->value = parser->token++->value;
    } else if (pm_jinja_accept(parser, "{{")) {
        node = pm_jinja_node(parser, NODE_PRINT, parse_value(parser), NULL);
        pm_jinja_expect(parser, "}}");
    } else {
        pm_jinja_expect(parser, "{%");
        node = parse_tag(parser);
        pm_jinja_expect(parser, "%}");
    }
    pm_jinja_leave(parser->run);
    return node;
}

jinja_node *pm_jinja_parse(jinja_run *run, const jinja_token *tokens) {
    jinja_parser parser = {run, tokens};
    jinja_node *statements = parse_statements(&parser);
    if (pm_jinja_accept(&parser, "{%"))
        JINJA_WRONG(run, "\"%.*s\" closes no block", PM_SPAN_ARGS(parser.token->text));
    return statements;
}
