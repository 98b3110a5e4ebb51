/* Expressions, by recursive descent from the loosest operator to the tightest. */
#include "text/jinja/syntax.h"

jinja_node *pm_jinja_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *first, jinja_node *second) {
    jinja_node *node = JINJA_NEW(parser->run, jinja_node, 1);
    *node = (jinja_node){kind, parser->run->line, {first, second}};
    return node;
}

static jinja_node *literal(jinja_parser *parser, jinja_value value) {
    jinja_node *node = pm_jinja_node(parser, NODE_LITERAL, NULL, NULL);
    node->value = value;
    return node;
}

static jinja_node *operation(jinja_parser *parser, jinja_operator which, jinja_node *left, jinja_node *right) {
    jinja_node *node = pm_jinja_node(parser, NODE_OPERATION, left, right);
    node->operation = which;
    return node;
}

static const jinja_token *take(jinja_parser *parser) {
    parser->run->line = parser->token->line;
    return parser->token++;
}

bool pm_jinja_token_is(const jinja_token *token, const char *text) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SIGN) && pm_span_is(token->text, text);
}

bool pm_jinja_accept(jinja_parser *parser, const char *text) {
    return pm_jinja_token_is(parser->token, text) && take(parser);
}

static noreturn void expected(jinja_parser *parser, const char *what) {
    const jinja_token *token = take(parser);
    JINJA_WRONG(parser->run, "expected %s, but found \"%.*s\"", what, PM_SPAN_ARGS(token->text));
}

void pm_jinja_expect(jinja_parser *parser, const char *text) {
    if (!pm_jinja_accept(parser, text))
        expected(parser, text);
}

pm_span pm_jinja_expect_name(jinja_parser *parser) {
    if (parser->token->kind != TOKEN_NAME)
        expected(parser, "a name");
    return take(parser)->text;
}

/* What follows an opening bracket: items with commas between them, up to `closer`. */
static jinja_node *parse_items(jinja_parser *parser, const char *closer, jinja_node *(*parse_item)(jinja_parser *)) {
    jinja_node *first = NULL, **link = &first;
    while (!pm_jinja_token_is(parser->token, closer)) {
        for (*link = parse_item(parser); *link;)
            link = &(*link)->next;
        if (!pm_jinja_accept(parser, ","))
            break;
    }
    pm_jinja_expect(parser, closer);
    return first;
}

static jinja_node *parse_entry(jinja_parser *parser) {
    jinja_node *key = pm_jinja_parse_expression(parser);
    pm_jinja_expect(parser, ":");
    key->next = pm_jinja_parse_expression(parser);
    return key;
}

static jinja_node *parse_argument(jinja_parser *parser) {
    pm_span keyword = {0};
    if (pm_jinja_accept(parser, "*") || pm_jinja_accept(parser, "**"))
        JINJA_UNSUPPORTED(parser->run, "unpacking arguments is not supported");
    if (parser->token->kind == TOKEN_NAME && pm_jinja_token_is(parser->token + 1, "=")) {
        keyword = take(parser)->text;
        take(parser);
    }
    jinja_node *argument = pm_jinja_parse_expression(parser);
    argument->keyword = keyword;
    return argument;
}

jinja_node *pm_jinja_parse_tuple(jinja_parser *parser, jinja_node *(*parse_item)(jinja_parser *)) {
    jinja_node *first = parse_item(parser), *last = first;
    if (!pm_jinja_token_is(parser->token, ","))
        return first;
    while (pm_jinja_accept(parser, ",") && !pm_jinja_token_is(parser->token, ")"))
        last = last->next = parse_item(parser);
    return pm_jinja_node(parser, NODE_TUPLE, first, NULL);
}

static jinja_node *parse_name(jinja_parser *parser) {
    pm_span name = take(parser)->text;
    if (pm_span_is(name, "none") || pm_span_is(name, "None"))
        return literal(parser, (jinja_value){JINJA_NONE});
    bool truth = pm_span_is(name, "true") || pm_span_is(name, "True");
    if (truth || pm_span_is(name, "false") || pm_span_is(name, "False"))
        return literal(parser, jinja_boolean(truth));
    if (pm_span_is(name, "varargs") || pm_span_is(name, "kwargs"))
        JINJA_UNSUPPORTED(parser->run, "\"%.*s\" is not supported", PM_SPAN_ARGS(name));
    jinja_node *node = pm_jinja_node(parser, NODE_NAME, NULL, NULL);
    node->name = name;
    return node;
}

static jinja_node *parse_primary(jinja_parser *parser) {
    if (parser->token->kind == TOKEN_NAME)
        return parse_name(parser);
    if (parser->token->kind == TOKEN_LITERAL) {
        jinja_value value = take(parser)->value;
        while (value.type == JINJA_STRING && parser->token->value.type == JINJA_STRING)
            value = pm_jinja_operate(parser->run, JINJA_ADD, value, take(parser)->value);
        return literal(parser, value);
    }
    if (pm_jinja_accept(parser, "["))
        return pm_jinja_node(parser, NODE_LIST, parse_items(parser, "]", pm_jinja_parse_expression), NULL);
    if (pm_jinja_accept(parser, "{"))
        return pm_jinja_node(parser, NODE_DICT, parse_items(parser, "}", parse_entry), NULL);
    if (!pm_jinja_accept(parser, "("))
        expected(parser, "a value");
    jinja_node *node = pm_jinja_token_is(parser->token, ")") ? pm_jinja_node(parser, NODE_TUPLE, NULL, NULL)
                                                             : pm_jinja_parse_tuple(parser, pm_jinja_parse_expression);
    pm_jinja_expect(parser, ")");
    return node;
}

static jinja_node *parse_subscript(jinja_parser *parser, jinja_node *object) {
    jinja_node *node = pm_jinja_node(parser, NODE_MEMBER, object, NULL);
    for (size_t part = 1; part <= 3; part++) {
        if (!pm_jinja_token_is(parser->token, ":") && (part == 1 || !pm_jinja_token_is(parser->token, "]")))
            node->parts[part] = pm_jinja_parse_expression(parser);
        if (part == 3 || !pm_jinja_accept(parser, ":"))
            break;
        node->kind = NODE_SLICE;
    }
    pm_jinja_expect(parser, "]");
    return node;
}

jinja_node *pm_jinja_parse_operand(jinja_parser *parser) {
    for (jinja_node *node = parse_primary(parser);;) {
        if (pm_jinja_accept(parser, ".")) {
            bool is_index = parser->token->value.type == JINJA_INTEGER;
            jinja_value key = is_index ? take(parser)->value : jinja_word(pm_jinja_expect_name(parser));
            node = pm_jinja_node(parser, NODE_MEMBER, node, literal(parser, key));
            node->has_dot = true;
        } else if (pm_jinja_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (pm_jinja_accept(parser, "(")) {
            node = pm_jinja_node(parser, NODE_CALL, node, parse_items(parser, ")", parse_argument));
        } else {
            return node;
        }
    }
}

jinja_node *pm_jinja_parse_filter(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = pm_jinja_node(parser, NODE_FILTER, subject, NULL);
    node->name = pm_jinja_expect_name(parser);
    if (pm_jinja_accept(parser, "("))
        node->parts[1] = parse_items(parser, ")", parse_argument);
    return node;
}

/* A test's one argument needs no brackets, as in `x is divisibleby 3`. */
static bool starts_bare_argument(const jinja_token *token) {
    if (token->kind == TOKEN_NAME)
        return !pm_jinja_token_is(token, "else") && !pm_jinja_token_is(token, "or") && !pm_jinja_token_is(token, "and");
    return token->kind == TOKEN_LITERAL || pm_jinja_token_is(token, "[") || pm_jinja_token_is(token, "{");
}

static jinja_node *parse_test(jinja_parser *parser, jinja_node *subject) {
    bool negated = pm_jinja_accept(parser, "not");
    jinja_node *node = pm_jinja_parse_filter(parser, subject);
    node->kind = NODE_TEST;
    if (parser->token[-1].kind == TOKEN_NAME && starts_bare_argument(parser->token))
        node->parts[1] = pm_jinja_parse_operand(parser);
    return negated ? pm_jinja_node(parser, NODE_NOT, node, NULL) : node;
}

static jinja_node *parse_signed(jinja_parser *parser) {
    pm_jinja_enter(parser->run);
    int sign = pm_jinja_accept(parser, "-") ? -1 : pm_jinja_accept(parser, "+");
    jinja_node *node = sign ? parse_signed(parser) : pm_jinja_parse_operand(parser);
    pm_jinja_leave(parser->run);
    return sign ? operation(parser, JINJA_MULTIPLY, node, literal(parser, jinja_integer(sign))) : node;
}

static jinja_node *parse_filtered(jinja_parser *parser) {
    for (jinja_node *node = parse_signed(parser);;) {
        if (pm_jinja_accept(parser, "|"))
            node = pm_jinja_parse_filter(parser, node);
        else if (pm_jinja_accept(parser, "is"))
            node = parse_test(parser, node);
        else
            return node;
    }
}

enum { COMPARISON, SUM, JOINING, PRODUCT, POWER };
static const struct {
    const char *sign;
    int level;
} OPERATORS[] = {
    [JINJA_EQUAL] = {"==", COMPARISON},     [JINJA_NOT_EQUAL] = {"!=", COMPARISON},
    [JINJA_LESS] = {"<", COMPARISON},       [JINJA_LESS_EQUAL] = {"<=", COMPARISON},
    [JINJA_GREATER] = {">", COMPARISON},    [JINJA_GREATER_EQUAL] = {">=", COMPARISON},
    [JINJA_IN] = {"in", COMPARISON},        [JINJA_ADD] = {"+", SUM},
    [JINJA_SUBTRACT] = {"-", SUM},          [JINJA_JOIN] = {"~", JOINING},
    [JINJA_MULTIPLY] = {"*", PRODUCT},      [JINJA_DIVIDE] = {"/", PRODUCT},
    [JINJA_FLOOR_DIVIDE] = {"//", PRODUCT}, [JINJA_REMAINDER] = {"%", PRODUCT},
    [JINJA_POWER] = {"**", POWER},
};

static bool accept_operator(jinja_parser *parser, int level, jinja_operator *found) {
    for (*found = 0; *found < PM_COUNT(OPERATORS); ++*found)
        if (OPERATORS[*found].level == level && pm_jinja_accept(parser, OPERATORS[*found].sign))
            return true;
    return false;
}

static jinja_node *parse_arithmetic(jinja_parser *parser, int level) {
    if (level > POWER)
        return parse_filtered(parser);
    jinja_node *node = parse_arithmetic(parser, level + 1);
    for (jinja_operator which; accept_operator(parser, level, &which);)
        node = operation(parser, which, node, parse_arithmetic(parser, level + 1));
    return node;
}

/* a < b < c means a < b and b < c. */
static jinja_node *parse_comparison(jinja_parser *parser) {
    jinja_node *left = parse_arithmetic(parser, SUM), *chain = NULL;
    for (;;) {
        bool negated =
            pm_jinja_token_is(parser->token, "not") && pm_jinja_token_is(parser->token + 1, "in") && take(parser);
        jinja_operator which;
        if (!accept_operator(parser, COMPARISON, &which))
            return chain ? chain : left;
        jinja_node *link = operation(parser, which, left, parse_arithmetic(parser, SUM));
        left = link->parts[1];
        link = negated ? pm_jinja_node(parser, NODE_NOT, link, NULL) : link;
        chain = chain ? pm_jinja_node(parser, NODE_AND, chain, link) : link;
    }
}

static jinja_node *parse_not(jinja_parser *parser) {
    if (!pm_jinja_accept(parser, "not"))
        return parse_comparison(parser);
    pm_jinja_enter(parser->run);
    jinja_node *node = pm_jinja_node(parser, NODE_NOT, parse_not(parser), NULL);
    pm_jinja_leave(parser->run);
    return node;
}

static jinja_node *parse_and(jinja_parser *parser) {
    jinja_node *node = parse_not(parser);
    while (pm_jinja_accept(parser, "and"))
        node = pm_jinja_node(parser, NODE_AND, node, parse_not(parser));
    return node;
}

jinja_node *pm_jinja_parse_or(jinja_parser *parser) {
    jinja_node *node = parse_and(parser);
    while (pm_jinja_accept(parser, "or"))
        node = pm_jinja_node(parser, NODE_OR, node, parse_and(parser));
    return node;
}

jinja_node *pm_jinja_parse_expression(jinja_parser *parser) {
    pm_jinja_enter(parser->run);
    jinja_node *node = pm_jinja_parse_or(parser);
    while (pm_jinja_accept(parser, "if")) {
        node = pm_jinja_node(parser, NODE_CHOICE, pm_jinja_parse_or(parser), node);
        if (pm_jinja_accept(parser, "else"))
            node->parts[2] = pm_jinja_parse_expression(parser);
    }
    pm_jinja_leave(parser->run);
    return node;
}
