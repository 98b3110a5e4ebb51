/* Regular expressions as generators of JSON strings. Only what is regular is taken: nothing that looks around or back.
 */
#include "text/grammar/strings.h"
#include "text/unicode.h"

#include <stdlib.h>

enum { MOST_BYTES = 4096, MOST_DEPTH = 32, MOST_COUNT = 100000, END = -1 };

typedef struct range {
    int32_t least, most;
} range;
typedef PM_LIST(range) range_list;

typedef struct reader {
    pm_automaton *automaton;
    pm_span text;
    size_t offset;
    range_list set; /* the characters of the atom that is being read */
} reader;

/* Each is sorted, and ends in a range that is empty. */
static const range DIGITS[] = {{'0', '9'}, {0}};
static const range WORD[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0}};
static const range LINE_ENDS[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}, {0}};
static const range SPACES[] = {{'\t', '\r'},
                               {' ', ' '},
                               {0xA0, 0xA0},
                               {0x1680, 0x1680},
                               {0x2000, 0x200A},
                               {0x2028, 0x2029},
                               {0x202F, 0x202F},
                               {0x205F, 0x205F},
                               {0x3000, 0x3000},
                               {0xFEFF, 0xFEFF},
                               {0}};

static pm_place refuse(reader *in, const char *what) {
    size_t offset = in->offset;
    in->offset = in->text.size;
    return PM_REFUSE(in->automaton, PUMICE_ERR_UNSUPPORTED, "'pattern' has %s near byte %zu, which is not supported",
                     what, offset);
}

static int32_t peek(const reader *in) {
    return in->offset < in->text.size ? pm_character_at(in->text, in->offset).code : END;
}

static int32_t take(reader *in) {
    int32_t code = peek(in);
    in->offset += code == END ? 0 : pm_character_at(in->text, in->offset).size;
    return code;
}

static bool skip(reader *in, const char *text) {
    bool found = pm_starts_with((pm_span){in->text.bytes + in->offset, in->text.size - in->offset}, pm_span_of(text));
    in->offset += found ? strlen(text) : 0;
    return found;
}

static bool is_among(int32_t code, const char *letters) {
    return code > 0 && code < 0x80 && strchr(letters, code);
}

static void add_range(reader *in, int32_t least, int32_t most) {
    if (least <= most && !PM_PUSH(&in->set, (range){least, most}))
        (void)PM_REFUSE(in->automaton, PUMICE_ERR_MEMORY, "out of memory");
}

static void add_class(reader *in, const range *ranges, bool negated) {
    int32_t gap = 0;
    for (; ranges->most; gap = ranges++->most + 1)
        add_range(in, negated ? gap : ranges->least, negated ? ranges->least - 1 : ranges->most);
    if (negated)
        add_range(in, gap, PM_LAST_CODE);
}

static int32_t read_hex(reader *in, size_t digits) {
    char text[5] = "";
    for (size_t i = 0; i < digits && is_among(peek(in), "0123456789abcdefABCDEF"); i++)
        text[i] = (char)take(in);
    int32_t code = (int32_t)strtol(text, NULL, 16);
    if (strlen(text) < digits || (code >= 0xD800 && code < 0xE000))
        refuse(in, "an escape that is no character");
    return code;
}

/* Gives the next character, or END after adding a class such as \d to the set. */
static int32_t read_character(reader *in) {
    static const char letters[] = "fnrtv";
    if (!skip(in, "\\"))
        return take(in);
    int32_t code = take(in);
    if (is_among(code, letters))
        return "\f\n\r\t\v"[strchr(letters, code) - letters];
    if (is_among(code, "ux"))
        return read_hex(in, code == 'u' ? 4 : 2);
    if (is_among(code, "dDwWsS"))
        add_class(in, is_among(code, "dD") ? DIGITS : is_among(code, "wW") ? WORD : SPACES, code < 'a');
    else if (is_among(code, " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"))
        return code;
    else
        refuse(in, "an escape such as \\b, \\p or \\1");
    return END;
}

static void read_set(reader *in) {
    while (peek(in) != END && peek(in) != ']') {
        int32_t least = read_character(in);
        int32_t most = least;
        bool ends_in_dash = in->offset + 1 < in->text.size && in->text.bytes[in->offset + 1] == ']';
        if (least != END && !ends_in_dash && skip(in, "-"))
            most = read_character(in);
        if (most < least)
            refuse(in, "a range that runs backwards");
        else if (least != END)
            add_range(in, least, most);
    }
    if (!skip(in, "]"))
        refuse(in, "a [ that is not closed");
}

static int compare_ranges(const void *one, const void *other) {
    return ((const range *)one)->least - ((const range *)other)->least;
}

static pm_place match_set(reader *in, bool negated) {
    add_range(in, PM_LAST_CODE + 1, PM_LAST_CODE + 1);
    if (in->automaton->error.status)
        return PM_NOWHERE;
    qsort(in->set.items, in->set.count, sizeof(range), compare_ranges);
    pm_place start = PM_NOWHERE;
    int32_t gap = 0;
    for (const range *part = in->set.items; part < in->set.items + in->set.count; part++) {
        range taken = negated ? (range){gap, part->least - 1} : *part;
        if (taken.least <= taken.most)
            start = pm_match_either(in->automaton, start,
                                    pm_match_character(in->automaton, taken.least, taken.most, PM_RETURN));
        gap = PM_MAX(gap, part->most + 1);
    }
    return start;
}

static pm_place read_choice(reader *in, int depth);

static pm_place read_group(reader *in, int depth) {
    if (!skip(in, "?:") && peek(in) == '?')
        return refuse(in, "a group that looks around or has a name or flags");
    if (depth == MOST_DEPTH)
        return refuse(in, "groups that are nested too deeply");
    pm_place start = read_choice(in, depth + 1);
    return skip(in, ")") ? start : refuse(in, "a ( that is not closed");
}

static pm_place read_atom(reader *in, int depth) {
    bool negated = false;
    in->set.count = 0;
    if (skip(in, "("))
        return read_group(in, depth);
    if (is_among(peek(in), "^$*+?{"))
        return refuse(in, "an anchor or a count out of place");
    if (skip(in, "[")) {
        negated = skip(in, "^");
        read_set(in);
    } else if (skip(in, ".")) {
        add_class(in, LINE_ENDS, true);
    } else {
        int32_t code = read_character(in);
        if (code != END)
            add_range(in, code, code);
    }
    return match_set(in, negated);
}

static uint32_t read_count(reader *in, uint32_t absent) {
    if (!is_among(peek(in), "0123456789"))
        return absent;
    uint32_t count = 0;
    while (is_among(peek(in), "0123456789") && count <= MOST_COUNT)
        count = count * 10 + (uint32_t)(take(in) - '0');
    return count;
}

static pm_place read_repeated(reader *in, int depth, pm_place next) {
    pm_place body = read_atom(in, depth);
    if (!is_among(peek(in), "*+?{"))
        return pm_match_call(in->automaton, body, next);
    int32_t sign = take(in);
    uint32_t least = sign == '+';
    uint32_t most = sign == '?' ? 1 : PM_UNBOUNDED;
    if (sign == '{') {
        least = read_count(in, PM_UNBOUNDED);
        most = skip(in, ",") ? read_count(in, PM_UNBOUNDED) : least;
        if (least > PM_MIN(most, MOST_COUNT) || !skip(in, "}"))
            return refuse(in, "a count that is malformed or too large");
    }
    skip(in, "?");
    return pm_match_loop(in->automaton, body, least, most, next);
}

static pm_place match_anything(pm_automaton *automaton, pm_place next) {
    pm_place loop =
        pm_match_loop(automaton, pm_match_character(automaton, 0, PM_LAST_CODE, PM_RETURN), 0, PM_UNBOUNDED, next);
    pm_mark_plain(automaton, loop);
    return loop;
}

/* Anything may stand at an end of the whole pattern that has no anchor. */
static pm_place read_sequence(reader *in, int depth) {
    bool is_open = depth == 0 && !skip(in, "^");
    pm_place start = pm_match_later(in->automaton);
    pm_place last = start;
    while (peek(in) != END && !is_among(peek(in), depth == 0 ? "|)$" : "|)")) {
        pm_place after = pm_match_later(in->automaton);
        pm_join(in->automaton, last, read_repeated(in, depth, after));
        last = after;
    }
    pm_join(in->automaton, last, depth == 0 && !skip(in, "$") ? match_anything(in->automaton, PM_RETURN) : PM_RETURN);
    return is_open ? match_anything(in->automaton, start) : start;
}

static pm_place read_choice(reader *in, int depth) {
    pm_place start = read_sequence(in, depth);
    while (skip(in, "|"))
        start = pm_match_either(in->automaton, start, read_sequence(in, depth));
    return start;
}

pm_place pm_match_pattern(pm_automaton *automaton, pm_span pattern, pm_place next) {
    if (pattern.size > MOST_BYTES)
        return PM_REFUSE(automaton, PUMICE_ERR_UNSUPPORTED, "'pattern' has over %d bytes", MOST_BYTES);
    reader in = {automaton, pattern};
    pm_place body = read_choice(&in, 0);
    if (peek(&in) != END)
        refuse(&in, "a ) or an anchor out of place");
    pm_free(in.set.items);
    return pm_match_call(automaton, body, next);
}
