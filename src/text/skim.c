/* Finding where JSON values end. */
#include "text/skim.h"

#include "base/json.h"

#include <jansson.h>
#include <string.h>

static bool is_space(char letter) {
    return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

static void fail(pm_skimmer *skimmer, pumice_status status) {
    if (skimmer->status == PUMICE_OK)
        skimmer->status = status;
    skimmer->at = skimmer->end;
}

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && is_space(*at))
        at++;
    return at;
}

/* From an opening quote to the closing one, or to `end` if there is none. */
static const char *find_closing_quote(const char *at, const char *end) {
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at;
}

static pm_span skip_value(pm_skimmer *skimmer) {
    const char *start = skip_spaces(skimmer->at, skimmer->end), *at = start, *end = skimmer->end;
    for (size_t depth = 0; at < end; at += at < end) {
        bool closes = *at == '}' || *at == ']';
        if (depth == 0 && (closes || *at == ',' || *at == ':' || is_space(*at)))
            break;
        if (*at == '"')
            at = find_closing_quote(at, end);
        else if (closes)
            depth--;
        else
            depth += *at == '{' || *at == '[';
    }
    skimmer->at = at;
    return (pm_span){start, (size_t)(at - start)};
}

bool pm_skim_take(pm_skimmer *skimmer, char sign) {
    skimmer->at = skip_spaces(skimmer->at, skimmer->end);
    bool found = skimmer->at < skimmer->end && *skimmer->at == sign;
    skimmer->at += found;
    return found;
}

void pm_skim_expect(pm_skimmer *skimmer, char sign) {
    if (!pm_skim_take(skimmer, sign))
        fail(skimmer, PUMICE_ERR_FORMAT);
}

bool pm_skim_more(pm_skimmer *skimmer, size_t count, char closing) {
    if (pm_skim_take(skimmer, closing))
        return false;
    if (count > 0)
        pm_skim_expect(skimmer, ',');
    return skimmer->status == PUMICE_OK;
}

pm_span pm_skim_member(pm_span object, const char *name) {
    pm_skimmer skimmer = {object.bytes, object.bytes + object.size};
    pm_span found = {object.bytes, 0};
    pm_skim_expect(&skimmer, '{');
    for (size_t count = 0; pm_skim_more(&skimmer, count, '}'); count++) {
        pm_span key = skip_value(&skimmer);
        pm_skim_expect(&skimmer, ':');
        pm_span value = skip_value(&skimmer);
        if (key.size >= 2 && pm_span_is((pm_span){key.bytes + 1, key.size - 2}, name))
            found = value;
    }
    return found;
}

static pm_span unescape(pm_skimmer *skimmer, pm_span quoted) {
    json_t *string;
    bool is_parsed = pm_json_parse(quoted, JSON_DECODE_ANY | JSON_ALLOW_NUL, &string, NULL, NULL) == PUMICE_OK;
    size_t size = json_string_length(string);
    const char *copy = string ? pm_arena_copy(skimmer->unescaped, json_string_value(string), size) : NULL;
    if (!copy)
        fail(skimmer, string || !is_parsed ? PUMICE_ERR_MEMORY : PUMICE_ERR_FORMAT);
    json_decref(string);
    return copy ? (pm_span){copy, size} : (pm_span){"", 0};
}

pm_span pm_skim_string(pm_skimmer *skimmer) {
    pm_skim_expect(skimmer, '"');
    const char *start = skimmer->at;
    if (skimmer->status == PUMICE_OK)
        skimmer->at = find_closing_quote(start - 1, skimmer->end);
    size_t size = (size_t)(skimmer->at - start);
    pm_skim_expect(skimmer, '"');
    if (skimmer->status != PUMICE_OK)
        return (pm_span){"", 0};
    return memchr(start, '\\', size) ? unescape(skimmer, (pm_span){start - 1, size + 2}) : (pm_span){start, size};
}

int32_t pm_skim_index(pm_skimmer *skimmer) {
    pm_span digits = skip_value(skimmer);
    int64_t index = digits.size > 0 ? 0 : -1;
    for (const char *at = digits.bytes; index >= 0 && at < digits.bytes + digits.size; at++)
        index = *at >= '0' && *at <= '9' && index <= INT32_MAX ? 10 * index + (*at - '0') : -1;
    return index <= INT32_MAX ? (int32_t)index : -1;
}
