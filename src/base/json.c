/* Jansson's lexer does not notice when its buffer for a token fails to grow, and then drops bytes, overruns the buffer
 * or aborts. So it is given ["    ", TEXT], and the blanks make the buffer large enough while we watch errno. */
#include "base/json.h"

#include <errno.h>
#include <string.h>

enum { OPENING, BLANKS, SEPARATOR, TEXT, CLOSING, PARTS };

typedef struct feed {
    pm_span parts[PARTS]; /* what is left of each */
    size_t part;
} feed;

typedef struct census {
    size_t longest_token, values;
} census;

static census take_census(pm_span text) {
    census found = {0};
    size_t start = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.bytes[i];
        if (!in_string && (c == ',' || c == ':' || c == ' ' || c == '\n'))
            start = i;
        in_string ^= c == '"';
        i += in_string && c == '\\';
        found.longest_token = PM_MAX(found.longest_token, i + 1 - start);
        found.values += !in_string && (c == ',' || c == '[' || c == '{');
    }
    return found;
}

static size_t read_feed(void *buffer, size_t capacity, void *context) {
    feed *from = context;
    while (from->part < PARTS && from->parts[from->part].size == 0)
        from->part++;
    if (from->part == PARTS || (from->part == SEPARATOR && errno == ENOMEM))
        return 0;
    pm_span *left = &from->parts[from->part];
    size_t size = PM_MIN(left->size, capacity);
    if (from->part == BLANKS) {
        memset(buffer, ' ', size);
    } else {
        memcpy(buffer, left->bytes, size);
        left->bytes += size;
    }
    left->size -= size;
    return size;
}

static json_t *parse_pair(pm_span text, size_t longest_token, size_t flags) {
    /* The buffer's sizes are even, so after an odd number of blanks the closing quote needs no growth. */
    const feed whole = {{pm_span_of("[\""), {NULL, longest_token | 1}, pm_span_of("\","), text, pm_span_of("]")}};
    /* An allocation that succeeds by a second route sets errno too, but then its memory is there the next time. */
    for (int attempt = 1;; attempt++) {
        feed from = whole;
        errno = 0;
        json_t *pair = json_load_callback(read_feed, &from, flags, NULL);
        bool was_stopped = from.part == SEPARATOR && from.parts[SEPARATOR].size > 0;
        if (!was_stopped || attempt == 2)
            return pair;
    }
}

pumice_status pm_json_parse(pm_span text, size_t flags, json_t **root, json_error_t *fault, pumice_error *err) {
    *root = NULL;
    census found = take_census(text);
    if (found.values > PM_JSON_MOST_VALUES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the JSON has %zu values, and the limit is %d", found.values,
                       PM_JSON_MOST_VALUES);
    json_t *pair = parse_pair(text, found.longest_token, flags), *value = json_array_get(pair, 1);
    bool is_allowed = (flags & JSON_DECODE_ANY) || json_is_object(value) || json_is_array(value);
    *root = json_array_size(pair) == 2 && is_allowed ? json_incref(value) : NULL;
    json_decref(pair);
    if (!*root && errno != ENOMEM) /* for a message about the text as it is */
        *root = json_loadb(text.size ? text.bytes : "", text.size, flags, fault);
    return !*root && errno == ENOMEM ? pm_fail_memory(err) : PUMICE_OK;
}

static int append(const char *bytes, size_t size, void *text) {
    pm_string_append(text, bytes, size);
    return 0;
}

void pm_json_append(pm_string *text, const json_t *value, size_t flags) {
    if (json_dump_callback(value, append, text, flags) != 0)
        text->failed = true;
}
