/* How JSON spells characters, and the formats of strings. */
#include "text/grammar/strings.h"

#include <string.h>

static const pm_numeral HEX = {16, 4};

static const struct {
    int32_t least, most;
    pm_numeral numeral;
} UTF8[] = {
    {' ', '"' - 1, {128, 1}},
    {'"' + 1, '\\' - 1, {128, 1}},
    {'\\' + 1, 0x7F, {128, 1}},
    {0x80, 0x7FF, {64, 2, 0, 0xC0, 0x80}},
    {0x800, 0xD7FF, {64, 3, 0, 0xE0, 0x80}},
    {0xE000, 0xFFFF, {64, 3, 0, 0xE0, 0x80}},
    {0x10000, PM_LAST_CODE, {64, 4, 0, 0xF0, 0x80}},
};

static pm_place match_codes(pm_automaton *automaton, pm_numeral numeral, int32_t least, int32_t most, pm_place next) {
    return pm_match_numerals(automaton, numeral, (uint64_t)least, (uint64_t)most, next);
}

/* What follows the backslash. A character that has a plainer spelling, and is ASCII, gets no number. */
static pm_place match_escape(pm_automaton *automaton, int32_t least, int32_t most, pm_place next) {
    static const int32_t numbered[][2] = {{1, 7}, {0xB, 0xB}, {0xE, 0x1F}, {0x7F, 0xD7FF}, {0xE000, 0xFFFF}};
    pm_place number = PM_NOWHERE;
    for (size_t i = 0; i < PM_COUNT(numbered); i++) {
        pm_place part = match_codes(automaton, HEX, PM_MAX(least, numbered[i][0]), PM_MIN(most, numbered[i][1]), next);
        number = pm_match_either(automaton, number, part);
    }
    if (least <= 0x10000 && most == PM_LAST_CODE) {
        pm_place low_half = pm_match_text(automaton, "\\u", match_codes(automaton, HEX, 0xDC00, 0xDFFF, next));
        number = pm_match_either(automaton, number, match_codes(automaton, HEX, 0xD800, 0xDBFF, low_half));
    }
    pm_place escape = number == PM_NOWHERE ? PM_NOWHERE : pm_match_text(automaton, "u", number);
    for (const char *pair = "\"\"\\\\\bb\ff\nn\rr\tt"; *pair; pair += 2)
        if (least <= pair[0] && pair[0] <= most)
            escape = pm_match_either(automaton, escape, pm_match_bytes(automaton, (pm_span){pair + 1, 1}, next));
    return escape;
}

pm_place pm_match_character(pm_automaton *automaton, int32_t least, int32_t most, pm_place next) {
    pm_place escape = match_escape(automaton, least, most, next);
    pm_place start = escape == PM_NOWHERE ? PM_NOWHERE : pm_match_text(automaton, "\\", escape);
    for (size_t i = 0; i < PM_COUNT(UTF8); i++) {
        pm_place part =
            match_codes(automaton, UTF8[i].numeral, PM_MAX(least, UTF8[i].least), PM_MIN(most, UTF8[i].most), next);
        start = pm_match_either(automaton, start, part);
    }
    return start;
}

#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                                  \
    "([1-9]\\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([1-9]" \
    "\\d" FOURTH "|([2468][048]|[13579][26])00)-02-29)"
#define HOUR_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_MINUTE ":[0-5]\\d(\\.\\d{1,6})?(Z|[-+]" HOUR_MINUTE ")"
#define AMOUNT "\\d{1,4}"
#define PERIOD_OF_HOURS "T(" AMOUNT "H(" AMOUNT "M(" AMOUNT "S)?)?|" AMOUNT "M(" AMOUNT "S)?|" AMOUNT "S)"
#define PERIOD_OF_DAYS "(" AMOUNT "Y(" AMOUNT "M(" AMOUNT "D)?)?|" AMOUNT "M(" AMOUNT "D)?|" AMOUNT "D)"
#define HOST "([a-zA-Z0-9]{1,20}(-[a-zA-Z0-9]{1,12}){0,2}\\.){1,4}[a-zA-Z]{2,20}"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define X "[0-9a-fA-F]"
#define URI_PART "([-\\w.~!$&'()*+,;=:@/?]|%" X X ")*"

const char *pm_format_pattern(const char *format) {
    static const char *const patterns[][2] = {
        {"date", "^" DATE "$"},
        {"time", "^" TIME "$"},
        {"date-time", "^" DATE "T" TIME "$"},
        {"duration", "^P(" PERIOD_OF_DAYS "(" PERIOD_OF_HOURS ")?|" PERIOD_OF_HOURS "|" AMOUNT "W)$"},
        {"email", "^[-+\\w]{1,20}(\\.[-+\\w]{1,20}){0,2}@" HOST "$"},
        {"hostname", "^" HOST "$"},
        {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
        {"ipv6", "^" X "{1,4}(:" X "{1,4}){7}$"},
        {"uri", "^https?://" HOST "(:\\d{1,4})?([/?]" URI_PART ")?(#" URI_PART ")?$"},
        {"uuid", "^" X "{8}(-" X "{4}){3}-" X "{12}$"},
    };
    for (size_t i = 0; i < PM_COUNT(patterns); i++)
        if (strcmp(format, patterns[i][0]) == 0)
            return patterns[i][1];
    return NULL;
}
