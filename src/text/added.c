/* Finding added tokens. Sorted by spelling, they serve as a trie. */
#include "text/added.h"

#include "text/unicode.h"

#include <stdlib.h>

static int compare_tokens(const void *first, const void *second) {
    const pm_added_token *a = first, *b = second;
    int order = memcmp(a->text.bytes, b->text.bytes, PM_MIN(a->text.size, b->text.size));
    if (order == 0 && a->text.size != b->text.size)
        return a->text.size < b->text.size ? -1 : 1;
    return order ? order : a->id - b->id;
}

/* The first token in a range with one prefix of `depth` bytes whose next byte is at least `byte`. */
static size_t lower_bound(const pm_added_set *set, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        pm_span text = set->tokens.items[middle].text;
        if (text.size <= depth || (uint8_t)text.bytes[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void pm_added_finish(pm_added_set *set) {
    if (set->tokens.count)
        qsort(set->tokens.items, set->tokens.count, sizeof *set->tokens.items, compare_tokens);
    for (int byte = 0; byte <= 256; byte++)
        set->starts[byte] = (uint32_t)lower_bound(set, 0, set->tokens.count, 0, byte);
}

static const pm_added_token *longest_at(const pm_added_set *set, pm_marked text, size_t offset, bool parse_control) {
    const uint8_t *bytes = (const uint8_t *)text.span.bytes + offset;
    const pm_added_token *longest = NULL;
    size_t low = set->starts[bytes[0]], high = set->starts[bytes[0] + 1];
    for (size_t depth = 1; low < high; depth++) {
        const pm_added_token *token = &set->tokens.items[low];
        if (token->text.size == depth &&
            (!token->control || (parse_control && !pm_marked_any(pm_marked_slice(text, offset, offset + depth)))))
            longest = token;
        if (offset + depth == text.span.size)
            break;
        low = lower_bound(set, low, high, depth, bytes[depth]);
        high = lower_bound(set, low, high, depth, bytes[depth] + 1);
    }
    return longest;
}

pm_added_match pm_added_find(const pm_added_set *set, pm_marked text, size_t offset, bool parse_control) {
    for (size_t start = offset; set->tokens.count && start < text.span.size; start++) {
        const pm_added_token *token = longest_at(set, text, start, parse_control);
        if (!token)
            continue;
        size_t end = start + token->text.size;
        while (token->strips_left && start > offset && pm_is_white_space(pm_character_before(text.span, start).code))
            start -= PM_MIN(pm_character_before(text.span, start).size, start - offset);
        while (token->strips_right && end < text.span.size && pm_is_white_space(pm_character_at(text.span, end).code))
            end += pm_character_at(text.span, end).size;
        return (pm_added_match){token, start, end};
    }
    return (pm_added_match){NULL, text.span.size, text.span.size};
}
