/* Each stage takes what it can tell from the held text, and says whether another stage should now look at the rest. */
#include "parser.h"

#include <string.h>

enum { AT_START, IN_REASONING, AT_CONTENT, IN_CONTENT, IN_ARGUMENTS, AFTER_ARGUMENTS, AFTER_CALL, IGNORING };

/* Llama 3 sometimes starts a call as its prompt starts a tool. */
static const char TYPED_HEAD[] = "{\"type\": \"function\", \"name\": \"";

static void give(serve_parser *parser, serve_part part, size_t size) {
    if (size > 0)
        parser->emit(parser->user, part, parser->held.bytes, size);
    serve_drop(&parser->held, size);
}

static bool go_on(serve_parser *parser, int stage, const char *rest) {
    parser->stage = stage;
    serve_drop(&parser->held, (size_t)(rest - parser->held.bytes));
    return true;
}

static const char *end_of(const serve_parser *parser) {
    return parser->held.bytes + parser->held.size;
}

/* What could still match at the end of the answer never will. */
static serve_match match(const serve_parser *parser, const char *const *parts, const char **at, bool is_last) {
    serve_match found = serve_match_parts(parts, at, end_of(parser));
    return found == SERVE_MAY_MATCH && is_last ? SERVE_DIFFERS : found;
}

static void drop_space(serve_parser *parser) {
    size_t size = 0;
    while (parser->drops_space && size < parser->held.size && serve_is_space(parser->held.bytes[size]))
        size++;
    serve_drop(&parser->held, size);
    parser->drops_space &= parser->held.size == 0;
}

/* Where the marker first stands from `from` on, or a start of it that the text ends in; else the text's end. */
static const char *find_marker(const serve_parser *parser, const char *marker, const char *from, bool is_last) {
    for (; from < end_of(parser); from++) {
        size_t left = (size_t)(end_of(parser) - from);
        if (left >= strlen(marker) ? memcmp(from, marker, strlen(marker)) == 0
                                   : !is_last && memcmp(from, marker, left) == 0)
            break;
    }
    return from;
}

/* The size of the text before `at`, without the white space that it ends in. */
static size_t size_before(const serve_parser *parser, const char *at) {
    while (at > parser->held.bytes && serve_is_space(at[-1]))
        at--;
    return (size_t)(at - parser->held.bytes);
}

static bool read_start(serve_parser *parser, bool is_last) {
    const serve_shape *shape = parser->shape;
    const char *at = parser->held.bytes;
    serve_match found = shape->reasoning == SERVE_IS_REASONING ? SERVE_MATCHES : SERVE_DIFFERS;
    if (shape->reasoning == SERVE_MAY_REASON)
        found = match(parser, (const char *[]){shape->dialect.reasoning->start, NULL}, &at, is_last);
    parser->drops_space = found == SERVE_MATCHES;
    return found != SERVE_MAY_MATCH && go_on(parser, found == SERVE_MATCHES ? IN_REASONING : AT_CONTENT, at);
}

static bool read_reasoning(serve_parser *parser, bool is_last) {
    const char *marker = parser->shape->dialect.reasoning->end;
    drop_space(parser);
    give(parser, SERVE_REASONING, size_before(parser, find_marker(parser, marker, parser->held.bytes, is_last)));
    const char *at = find_marker(parser, marker, parser->held.bytes, true);
    if (at == end_of(parser))
        return false;
    parser->drops_space = true;
    return go_on(parser, AT_CONTENT, at + strlen(marker));
}

/* Starts a call if one of a known tool stands at `at`, up to the brace of its arguments. What precedes it is content.
 */
static serve_match start_call(serve_parser *parser, const char *at, const char *lead, bool is_last) {
    const serve_shape *shape = parser->shape;
    const serve_call_form *form = shape->dialect.calls;
    serve_match best = SERVE_DIFFERS;
    size_t heads = form->opener ? 1 : 2;
    for (size_t i = 0; i < shape->tool_count * heads; i++) {
        const char *name = shape->tools[i / heads];
        const char *head = i % heads ? TYPED_HEAD : form->head;
        const char *after = at;
        serve_match found = match(parser, (const char *[]){lead, head, name, form->neck, "{", NULL}, &after, is_last);
        best = found > best ? found : best;
        if (found != SERVE_MATCHES)
            continue;
        size_t rest = (size_t)(end_of(parser) - after) + 1;
        give(parser, SERVE_CONTENT, size_before(parser, at));
        parser->emit(parser->user, SERVE_CALL_NAME, name, strlen(name));
        parser->is_in_call = go_on(parser, IN_ARGUMENTS, end_of(parser) - rest);
        break;
    }
    return best;
}

static bool read_content_start(serve_parser *parser, bool is_last) {
    const serve_call_form *form = parser->shape->dialect.calls;
    serve_match found = form && !form->opener ? start_call(parser, parser->held.bytes, "", is_last) : SERVE_DIFFERS;
    return found == SERVE_DIFFERS ? go_on(parser, IN_CONTENT, parser->held.bytes) : found == SERVE_MATCHES;
}

static bool read_content(serve_parser *parser, bool is_last) {
    const serve_call_form *form = parser->shape->dialect.calls;
    drop_space(parser);
    const char *at = end_of(parser);
    for (const char *from = parser->held.bytes; form && form->opener; from = at + 1) {
        at = find_marker(parser, form->opener, from, is_last);
        serve_match found = start_call(parser, at, form->start, is_last);
        if (found == SERVE_MATCHES)
            return true;
        if (found == SERVE_MAY_MATCH || at == end_of(parser))
            break;
    }
    give(parser, SERVE_CONTENT, form && form->opener && !is_last ? size_before(parser, at) : parser->held.size);
    return false;
}

static bool read_arguments(serve_parser *parser) {
    size_t size = 0;
    while (size < parser->held.size && parser->is_in_call) {
        char letter = parser->held.bytes[size++];
        if (parser->is_in_string) {
            parser->is_in_string = letter != '"' || parser->is_escaped;
            parser->is_escaped = letter == '\\' && !parser->is_escaped;
            continue;
        }
        parser->is_in_string = letter == '"';
        parser->depth += letter == '{';
        parser->depth -= letter == '}';
        parser->is_in_call = parser->depth > 0;
    }
    give(parser, SERVE_ARGUMENTS, size);
    if (parser->is_in_call)
        return false;
    parser->whole_calls++;
    return go_on(parser, parser->shape->one_call ? IGNORING : AFTER_ARGUMENTS, parser->held.bytes);
}

/* Drops what closes a call or a list of calls, even where the answer ends within it. */
static bool read_closing(serve_parser *parser, const char *closing, int next) {
    const char *at = parser->held.bytes;
    parser->drops_space = true;
    return match(parser, (const char *[]){closing, NULL}, &at, false) != SERVE_MAY_MATCH && go_on(parser, next, at);
}

static bool read_after_call(serve_parser *parser, bool is_last) {
    const serve_call_form *form = parser->shape->dialect.calls;
    serve_match found = start_call(parser, parser->held.bytes, form->between, is_last);
    if (found == SERVE_DIFFERS)
        found = start_call(parser, parser->held.bytes, "", is_last);
    return found == SERVE_DIFFERS ? read_closing(parser, form->end, IN_CONTENT) : found == SERVE_MATCHES;
}

static bool read_stage(serve_parser *parser, bool is_last) {
    switch (parser->stage) {
    case AT_START:
        return read_start(parser, is_last);
    case IN_REASONING:
        return read_reasoning(parser, is_last);
    case AT_CONTENT:
        return read_content_start(parser, is_last);
    case IN_CONTENT:
        return read_content(parser, is_last);
    case IN_ARGUMENTS:
        return read_arguments(parser);
    case AFTER_ARGUMENTS:
        return read_closing(parser, parser->shape->dialect.calls->tail, AFTER_CALL);
    case AFTER_CALL:
        return read_after_call(parser, is_last);
    default:
        serve_drop(&parser->held, parser->held.size);
        return false;
    }
}

void serve_parse(serve_parser *parser, const char *bytes, size_t size) {
    serve_append(&parser->held, bytes, size);
    while (!parser->held.failed && read_stage(parser, false)) {
    }
}

void serve_parse_end(serve_parser *parser) {
    serve_append(&parser->held, "", 0);
    while (!parser->held.failed && read_stage(parser, true)) {
    }
}
