/* Filters and methods of strings. Each keeps the marks of the bytes that it passes on. */
#include "text/jinja/builtin.h"

#include "text/unicode.h"

enum { LEFT = 1, RIGHT = 2 };

static jinja_value part_of(pm_marked text, size_t start, size_t end) {
    return jinja_string(pm_marked_slice(text, start, end));
}

/* The variant says whether the string becomes markup. */
static jinja_value to_string(const jinja_call *call) {
    jinja_value string = call->subject;
    string.is_markup |= call->variant;
    return string;
}

/* Whether the character at `offset` is one of `set`, or white space if that is not given. */
static bool is_one_of(jinja_run *run, pm_span text, size_t offset, jinja_value set) {
    pm_character character = pm_character_at(text, offset);
    if (!jinja_is_given(set))
        return pm_jinja_is_space(character.code);
    pm_span spelling = {text.bytes + offset, character.size};
    return pm_jinja_search(run, pm_jinja_expect_string(run, set).span, spelling, 0) != SIZE_MAX;
}

/* The end of the run from `offset` whose characters are all in `set`, or all outside it. */
static size_t skip(jinja_run *run, pm_span text, size_t offset, jinja_value set, bool inside) {
    while (offset < text.size && is_one_of(run, text, offset, set) == inside)
        offset += pm_character_at(text, offset).size;
    return offset;
}

static jinja_value strip(const jinja_call *call) {
    pm_span text = call->subject.text.span;
    size_t start = call->variant & LEFT ? skip(call->run, text, 0, call->at[0], true) : 0, end = text.size;
    while (call->variant & RIGHT && end > start &&
           is_one_of(call->run, text, end - pm_character_before(text, end).size, call->at[0]))
        end -= pm_character_before(text, end).size;
    return part_of(call->subject.text, start, end);
}

static jinja_value has_affix(const jinja_call *call) {
    pm_span text = call->subject.text.span;
    jinja_list affixes =
        call->at[0].type == JINJA_TUPLE ? *call->at[0].list : (jinja_list){(jinja_value[]){call->at[0]}, 1};
    for (size_t i = 0; i < affixes.count; i++) {
        pm_span affix = pm_jinja_expect_string(call->run, affixes.items[i]).span;
        if (affix.size > text.size)
            continue;
        pm_span end = {text.bytes + (call->variant == LEFT ? 0 : text.size - affix.size), affix.size};
        if (pm_jinja_equal(call->run, jinja_word(end), jinja_word(affix)))
            return jinja_boolean(true);
    }
    return jinja_boolean(false);
}

/* A count that has no limit if it is negative or not given. */
static uint64_t limit_of(jinja_run *run, jinja_value count) {
    return jinja_is_given(count) ? (uint64_t)pm_jinja_expect_integer(run, count) : UINT64_MAX;
}

static jinja_value split_at(jinja_run *run, pm_marked text, pm_span separator, uint64_t limit) {
    if (separator.size == 0)
        JINJA_UNSUPPORTED(run, "an empty separator is not supported");
    jinja_value parts = pm_jinja_container(run, JINJA_LIST);
    size_t start = 0;
    for (size_t end; limit-- > 0 && (end = pm_jinja_search(run, text.span, separator, start)) != SIZE_MAX;) {
        pm_jinja_push(run, parts.list, part_of(text, start, end));
        start = end + separator.size;
    }
    pm_jinja_push(run, parts.list, part_of(text, start, text.span.size));
    return parts;
}

static jinja_value split(const jinja_call *call) {
    jinja_run *run = call->run;
    pm_marked text = call->subject.text;
    uint64_t limit = limit_of(run, call->at[1]);
    if (jinja_is_given(call->at[0]))
        return split_at(run, text, pm_jinja_expect_string(run, call->at[0]).span, limit);
    jinja_value words = pm_jinja_container(run, JINJA_LIST);
    for (size_t start, end = 0; (start = skip(run, text.span, end, call->at[0], true)) < text.span.size;) {
        end = limit-- > 0 ? skip(run, text.span, start, call->at[0], false) : text.span.size;
        pm_jinja_push(run, words.list, part_of(text, start, end));
    }
    return words;
}

/* Python's lines: one after each line break, if `keeps_last`, and otherwise not an empty one at the end. */
static jinja_value lines_of(jinja_run *run, pm_marked text, bool keeps_last) {
    jinja_value breaks = jinja_word(pm_span_of("\n\r\v\f\x1C\x1D\x1E\xC2\x85\xE2\x80\xA8\xE2\x80\xA9"));
    jinja_value lines = pm_jinja_container(run, JINJA_LIST);
    for (size_t start = 0; start < text.span.size + keeps_last;) {
        size_t end = skip(run, text.span, start, breaks, false);
        pm_jinja_push(run, lines.list, part_of(text, start, end));
        if (end == text.span.size)
            break;
        bool is_pair = pm_starts_with(pm_marked_slice(text, end, text.span.size).span, pm_span_of("\r\n"));
        start = end + pm_character_at(text.span, end).size + is_pair;
    }
    return lines;
}

static jinja_value split_lines(const jinja_call *call) {
    return lines_of(call->run, call->subject.text, false);
}

static jinja_value indent(const jinja_call *call) {
    jinja_run *run = call->run;
    jinja_value margin = jinja_is_given(call->at[0]) ? call->at[0] : jinja_integer(4);
    if (margin.type != JINJA_STRING)
        margin = pm_jinja_operate(run, JINJA_MULTIPLY, jinja_word(pm_span_of(" ")), margin);
    const jinja_list *lines = lines_of(run, call->subject.text, true).list;
    jinja_builder out = {0};
    for (size_t i = 0; i < lines->count; i++) {
        pm_jinja_append_text(run, &out, i ? "\n" : "");
        if (i == 0 ? pm_jinja_truth(call->at[1]) : pm_jinja_truth(call->at[2]) || pm_jinja_truth(lines->items[i]))
            pm_jinja_append(run, &out, margin.text);
        pm_jinja_append(run, &out, lines->items[i].text);
    }
    return jinja_string(pm_jinja_contents(&out));
}

static jinja_value join(const jinja_call *call) {
    return pm_jinja_join(call->run, pm_jinja_iterate(call->run, call->at[0]), call->subject);
}

static jinja_value replace(const jinja_call *call) {
    jinja_run *run = call->run;
    pm_span old = pm_jinja_to_string(run, call->at[0]).text.span;
    return pm_jinja_join(run, split_at(run, call->subject.text, old, limit_of(run, call->at[2])).list, call->at[1]);
}

static jinja_value count(const jinja_call *call) {
    pm_span part = pm_jinja_expect_string(call->run, call->at[0]).span;
    return jinja_integer((int64_t)split_at(call->run, call->subject.text, part, UINT64_MAX).list->count - 1);
}

static jinja_value find(const jinja_call *call) {
    jinja_run *run = call->run;
    size_t offset = pm_jinja_search(run, call->subject.text.span, pm_jinja_expect_string(run, call->at[0]).span, 0);
    return jinja_integer(offset == SIZE_MAX ? -1 : pm_jinja_length(run, part_of(call->subject.text, 0, offset)));
}

enum { LOWER, UPPER, CAPITALIZED, TITLE_METHOD, TITLE_FILTER };

/* Python starts a word after anything but a cased letter, and Jinja's filter only after a space or a bracket. */
static bool capitalizes_after(int style, int32_t code) {
    if (style == TITLE_METHOD)
        return utf8proc_category(code) < UTF8PROC_CATEGORY_LU || utf8proc_category(code) > UTF8PROC_CATEGORY_LT;
    if (style == TITLE_FILTER)
        return pm_jinja_is_space(code) || (code > 0 && code < 0x80 && strchr("-({[<", code));
    return style == UPPER;
}

static jinja_value change_case(const jinja_call *call) {
    enum { SHARP_S = 0xDF };
    pm_marked text = call->subject.text;
    jinja_builder out = {0};
    bool capital = call->variant != LOWER;
    for (size_t start = 0, end = 0; start < text.span.size; start = end) {
        pm_character character = pm_character_at(text.span, start);
        end += character.size;
        pm_marked original = pm_marked_slice(text, start, end);
        int32_t code = character.code;
        if (code == PM_NOT_UTF8)
            pm_jinja_append(call->run, &out, original);
        else if (code == SHARP_S && capital)
            pm_jinja_append_span(call->run, &out, pm_span_of(call->variant == UPPER ? "SS" : "Ss"),
                                 pm_marked_any(original));
        else
            pm_jinja_append_code(call->run, &out, capital ? utf8proc_toupper(code) : utf8proc_tolower(code),
                                 pm_marked_any(original));
        capital = capitalizes_after(call->variant, code);
    }
    return jinja_string(pm_jinja_contents(&out));
}

/* Python's str.format, with fields that are empty braces. */
static jinja_value format(const jinja_call *call) {
    pm_marked text = call->subject.text;
    const jinja_list *values = &call->arguments->positional;
    jinja_builder out = {0};
    for (size_t i = 0, used = 0; i < text.span.size; i++) {
        char byte = text.span.bytes[i];
        int next = i + 1 < text.span.size ? text.span.bytes[i + 1] : 0;
        bool is_brace = byte == '{' || byte == '}';
        if (byte == '{' && next == '}' && used < values->count)
            pm_jinja_print(call->run, &out, values->items[used++]);
        else if (!is_brace || next == byte)
            pm_jinja_append(call->run, &out, pm_marked_slice(text, i, i + 1));
        else
            JINJA_UNSUPPORTED(call->run, "\"format\" supports only {} with an argument for each");
        i += is_brace;
    }
    return jinja_string(pm_jinja_contents(&out));
}

#define FILTER_AND_METHOD (JINJA_TEXT_FILTER | JINJA_STRING_METHOD)

const jinja_builtin pm_jinja_string_builtins[] = {{"string", JINJA_TEXT_FILTER, to_string, false},
                                                  {"safe", JINJA_TEXT_FILTER, to_string, true},
                                                  {"trim", JINJA_TEXT_FILTER, strip, LEFT | RIGHT, {"chars"}},
                                                  {"indent", JINJA_TEXT_FILTER, indent, 0, {"width", "first", "blank"}},
                                                  {"title", JINJA_TEXT_FILTER, change_case, TITLE_FILTER},
                                                  {"lower", FILTER_AND_METHOD, change_case, LOWER},
                                                  {"upper", FILTER_AND_METHOD, change_case, UPPER},
                                                  {"capitalize", FILTER_AND_METHOD, change_case, CAPITALIZED},
                                                  {"replace", FILTER_AND_METHOD, replace, 0, {"old", "new", "count"}},
                                                  {"title", JINJA_STRING_METHOD, change_case, TITLE_METHOD},
                                                  {"strip", JINJA_STRING_METHOD, strip, LEFT | RIGHT, {"chars"}},
                                                  {"lstrip", JINJA_STRING_METHOD, strip, LEFT, {"chars"}},
                                                  {"rstrip", JINJA_STRING_METHOD, strip, RIGHT, {"chars"}},
                                                  {"startswith", JINJA_STRING_METHOD, has_affix, LEFT, {"prefix"}},
                                                  {"endswith", JINJA_STRING_METHOD, has_affix, RIGHT, {"suffix"}},
                                                  {"split", JINJA_STRING_METHOD, split, 0, {"sep", "maxsplit"}},
                                                  {"splitlines", JINJA_STRING_METHOD, split_lines},
                                                  {"join", JINJA_STRING_METHOD, join, 0, {"iterable"}},
                                                  {"count", JINJA_STRING_METHOD, count, 0, {"sub"}},
                                                  {"find", JINJA_STRING_METHOD, find, 0, {"sub"}},
                                                  {"format", JINJA_STRING_METHOD, format, 0, {"*"}},
                                                  {0}};
