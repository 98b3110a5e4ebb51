/* Values as text: Python's str(), its repr() inside containers, and json.dumps. */
#include "text/jinja/value.h"

#include "text/unicode.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The fewest digits that read back as the same number. */
static void print_float(jinja_run *run, jinja_builder *out, double real) {
    char text[40] = "";
    for (int digits = 1; digits <= 17; digits++) {
        pm_string attempt = {0};
        pm_string_append_double(&attempt, real, digits);
        if (!attempt.failed)
            (void)snprintf(text, sizeof text, "%s", attempt.bytes);
        pm_free(attempt.bytes);
        if (attempt.failed)
            pm_jinja_fail(run, PUMICE_ERR_MEMORY, "out of memory");
        pm_jinja_spend(run, 8);
        if (pm_parse_double(text, NULL) == real && (fabs(real) >= 1e16 || !strchr(text, '+')))
            break;
    }
    bool lacks_point = !strpbrk(text, ".en");
    size_t lead = 1 + (real < 0);
    if (lacks_point && fabs(real) >= 1e16) { /* with 17 digits, C writes out what Python does not */
        pm_jinja_append_span(run, out, (pm_span){text, lead}, false);
        pm_jinja_append_text(run, out, ".");
        pm_jinja_append_text(run, out, text + lead);
        pm_jinja_append_text(run, out, "e+16");
        return;
    }
    pm_jinja_append_text(run, out, text);
    pm_jinja_append_text(run, out, lacks_point ? ".0" : "");
}

static void print_number(jinja_run *run, jinja_builder *out, jinja_value number) {
    if (number.type == JINJA_FLOAT) {
        print_float(run, out, number.real);
        return;
    }
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, number.integer);
    pm_jinja_append_text(run, out, text);
}

/* Each writes the escape for a character, or leaves `escape` empty. */
enum { ESCAPE_SIZE = 16 };

static void escape_for_python(int32_t code, char *escape) {
    utf8proc_category_t category = utf8proc_category(code);
    if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS))
        return;
    (void)snprintf(escape, ESCAPE_SIZE,
                   code < 0x100     ? "\\x%02x"
                   : code < 0x10000 ? "\\u%04x"
                                    : "\\U%08x",
                   (unsigned)code);
}

static void escape_for_json(int32_t code, bool ascii_only, char *escape) {
    unsigned beyond = (unsigned)code - 0x10000;
    if (code == '\b' || code == '\f')
        (void)snprintf(escape, ESCAPE_SIZE, "\\%c", code == '\b' ? 'b' : 'f');
    else if (ascii_only && code >= 0x10000)
        (void)snprintf(escape, ESCAPE_SIZE, "\\u%04x\\u%04x", 0xD800 | (beyond >> 10 & 0x3FF),
                       0xDC00 | (beyond & 0x3FF));
    else if (code < ' ' || (ascii_only && code > '~'))
        (void)snprintf(escape, ESCAPE_SIZE, "\\u%04x", (unsigned)code);
}

/* In this and the following functions, a NULL style means Python's notation. */
static void print_quoted(jinja_run *run, jinja_builder *out, pm_marked text, const jinja_json_style *style) {
    pm_span span = text.span;
    char quote = style || (memchr(span.bytes, '\'', span.size) && !memchr(span.bytes, '"', span.size)) ? '"' : '\'';
    pm_jinja_append_code(run, out, quote, false);
    for (size_t start = 0, end = 0; start < span.size; start = end) {
        pm_character character = pm_character_at(span, start);
        int32_t code = character.code;
        end += character.size;
        char escape[ESCAPE_SIZE] = "";
        if (code == quote || code == '\\' || code == '\n' || code == '\r' || code == '\t')
            (void)snprintf(escape, sizeof escape, "\\%c",
                           code == '\n'   ? 'n'
                           : code == '\r' ? 'r'
                           : code == '\t' ? 't'
                                          : code);
        else if (code != PM_NOT_UTF8 && style)
            escape_for_json(code, style->ascii_only, escape);
        else if (code != PM_NOT_UTF8)
            escape_for_python(code, escape);
        pm_marked original = pm_marked_slice(text, start, end);
        pm_jinja_append_span(run, out, *escape ? pm_span_of(escape) : original.span, pm_marked_any(original));
    }
    pm_jinja_append_code(run, out, quote, false);
}

static void print_value(jinja_run *run, jinja_builder *out, jinja_value value, const jinja_json_style *style,
                        size_t level);

static void break_line(jinja_run *run, jinja_builder *out, const jinja_json_style *style, size_t level) {
    if (!style || !jinja_is_given(style->indent))
        return;
    pm_jinja_append_text(run, out, "\n");
    for (size_t i = 0; i < level; i++)
        pm_jinja_append(run, out, style->indent.text);
}

static void print_key(jinja_run *run, jinja_builder *out, jinja_value key, const jinja_json_style *style) {
    const char *quote = style && key.type != JINJA_STRING ? "\"" : "";
    pm_jinja_append_text(run, out, quote);
    print_value(run, out, key, style, 0);
    pm_jinja_append_text(run, out, quote);
    pm_jinja_append(run, out, style ? style->key_separator : (pm_marked){{": ", 2}});
}

static void print_container(jinja_run *run, jinja_builder *out, jinja_value value, const jinja_json_style *style,
                            size_t level) {
    bool keyed = value.type == JINJA_DICT, tuple = value.type == JINJA_TUPLE && !style;
    const jinja_list *items = pm_jinja_iterate(run, value);
    if (keyed && style && style->sorts_keys)
        items = pm_jinja_sort(run, items, items, false).list;
    pm_jinja_append_text(run, out, keyed ? "{" : tuple ? "(" : "[");
    for (size_t i = 0; i < items->count; i++) {
        if (i)
            pm_jinja_append(run, out, style ? style->item_separator : (pm_marked){{", ", 2}});
        break_line(run, out, style, level + 1);
        if (keyed)
            print_key(run, out, items->items[i], style);
        print_value(run, out, keyed ? pm_jinja_member(run, value, items->items[i]) : items->items[i], style, level + 1);
    }
    if (items->count)
        break_line(run, out, style, level);
    pm_jinja_append_text(run, out, keyed ? "}" : !tuple ? "]" : items->count == 1 ? ",)" : ")");
}

static void print_value(jinja_run *run, jinja_builder *out, jinja_value value, const jinja_json_style *style,
                        size_t level) {
    static const char *const WORDS[][2] = {{"False", "false"}, {"True", "true"}, {"None", "null"}};
    pm_jinja_enter(run);
    if (value.type == JINJA_NONE || value.type == JINJA_BOOLEAN)
        pm_jinja_append_text(run, out, WORDS[value.type == JINJA_NONE ? 2 : value.integer][style != NULL]);
    else if (jinja_is_number(value))
        print_number(run, out, value);
    else if (value.type == JINJA_STRING)
        print_quoted(run, out, value.text, style);
    else if (value.type == JINJA_LIST || value.type == JINJA_TUPLE || value.type == JINJA_DICT)
        print_container(run, out, value, style, level);
    else
        pm_jinja_refuse(run, "print", value);
    pm_jinja_leave(run);
}

void pm_jinja_print_json(jinja_run *run, jinja_builder *out, jinja_value value, const jinja_json_style *style) {
    print_value(run, out, value, style, 0);
}

void pm_jinja_print(jinja_run *run, jinja_builder *out, jinja_value value) {
    if (value.type == JINJA_STRING)
        pm_jinja_append(run, out, value.text);
    else if (value.type != JINJA_UNDEFINED)
        print_value(run, out, value, NULL, 0);
}

jinja_value pm_jinja_to_string(jinja_run *run, jinja_value value) {
    if (value.type == JINJA_STRING)
        return value;
    jinja_builder out = {0};
    pm_jinja_print(run, &out, value);
    return jinja_string(pm_jinja_contents(&out));
}
