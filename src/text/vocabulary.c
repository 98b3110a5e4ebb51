/* Building a vocabulary. */
#include "text/vocabulary.h"

#include "text/heap.h"
#include "text/step.h"
#include "text/unicode.h"

#include <stdio.h>

enum { SPACE_SIZE = sizeof PM_METASPACE - 1 };

pumice_status pm_vocabulary_set(pm_vocabulary *vocabulary, size_t id, pm_span text, pm_piece_kind kind,
                                pumice_error *err) {
    if (id >= PM_MAX_VOCABULARY)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "the token id %zu is beyond the limit of %d tokens", id,
                       PM_MAX_VOCABULARY);
    if (text.size > PM_MAX_TOKEN_BYTES)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "token %zu has %zu bytes, and the limit is %d", id, text.size,
                       PM_MAX_TOKEN_BYTES);
    if (!PM_RESERVE(&vocabulary->pieces, id + 1) || !PM_RESERVE(&vocabulary->ranks, id + 1))
        return pm_fail_memory(err);
    while (vocabulary->pieces.count <= id) {
        vocabulary->pieces.items[vocabulary->pieces.count++] = (pm_piece){.text = {"", 0}};
        vocabulary->ranks.items[vocabulary->ranks.count++] = PM_NO_RANK;
    }
    vocabulary->pieces.items[id].text = text;
    vocabulary->pieces.items[id].kind = kind;
    if (kind == PM_PIECE_NORMAL && !pm_map_put(&vocabulary->ids, text, id))
        return pm_fail_memory(err);
    return PUMICE_OK;
}

void pm_vocabulary_score(pm_vocabulary *vocabulary, size_t id, float score) {
    vocabulary->ranks.items[id] = ~pm_float_key(score);
}

int32_t pm_vocabulary_find(const pm_vocabulary *vocabulary, pm_span text) {
    size_t id = 0;
    return pm_map_get(&vocabulary->ids, text, &id) ? (int32_t)id : PM_NO_TOKEN;
}

/* Pieces are nearly always numbered in the order of their merges, so a look beside the last one spares the hash table.
 */
static int32_t find_merged(const pm_vocabulary *vocabulary, pm_span text) {
    for (size_t id = vocabulary->last_merged; id < PM_MIN(vocabulary->last_merged + 2, vocabulary->pieces.count);
         id++) {
        const pm_piece *piece = &vocabulary->pieces.items[id];
        if (piece->kind == PM_PIECE_NORMAL && piece->text.size == text.size && pm_starts_with(piece->text, text))
            return (int32_t)id;
    }
    return pm_vocabulary_find(vocabulary, text);
}

pumice_status pm_vocabulary_add_merge(pm_vocabulary *vocabulary, pm_span left, pm_span right, pumice_error *err) {
    char short_text[256];
    size_t size = left.size + right.size;
    char *text = size <= sizeof short_text ? short_text : PM_NEW(char, size);
    if (!text)
        return pm_fail_memory(err);
    memcpy(text, left.bytes, left.size);
    memcpy(text + left.size, right.bytes, right.size);
    int32_t id = find_merged(vocabulary, (pm_span){text, size});
    if (text != short_text)
        pm_free(text);
    if (id == PM_NO_TOKEN)
        return pm_fail(err, PUMICE_ERR_FORMAT, "merging \"%.*s\" and \"%.*s\" gives no token of the vocabulary",
                       PM_SPAN_ARGS(left), PM_SPAN_ARGS(right));
    if (!PM_PUSH(&vocabulary->merges, (pm_merge){(uint32_t)left.size, vocabulary->ranks.items[id]}))
        return pm_fail_memory(err);
    vocabulary->ranks.items[id] = (uint32_t)vocabulary->merges.count - 1;
    vocabulary->last_merged = (size_t)id;
    return PUMICE_OK;
}

pumice_status pm_vocabulary_add_merge_line(pm_vocabulary *vocabulary, pm_span line, pumice_error *err) {
    const char *space = line.size ? memchr(line.bytes + 1, ' ', line.size - 1) : NULL;
    if (!space)
        return pm_fail(err, PUMICE_ERR_FORMAT, "the merge \"%.*s\" does not have two parts", PM_SPAN_ARGS(line));
    pm_span left = {line.bytes, (size_t)(space - line.bytes)};
    return pm_vocabulary_add_merge(vocabulary, left, (pm_span){space + 1, line.size - left.size - 1}, err);
}

static bool is_space_at(pm_span text, size_t offset) {
    return text.size - offset >= SPACE_SIZE && memcmp(text.bytes + offset, PM_METASPACE, SPACE_SIZE) == 0;
}

size_t pm_skip_spaces(pm_span text, size_t offset) {
    while (is_space_at(text, offset))
        offset += SPACE_SIZE;
    return offset;
}

size_t pm_vocabulary_next_word(const pm_vocabulary *vocabulary, pm_span text, size_t offset) {
    for (offset = pm_skip_spaces(text, offset); offset < text.size; offset++) {
        if (!is_space_at(text, offset))
            continue;
        if (!vocabulary->joins_space[(uint8_t)text.bytes[offset - 1]])
            break;
        offset = pm_skip_spaces(text, offset) - 1;
    }
    return offset;
}

static void find_joined_spaces(pm_vocabulary *vocabulary) {
    for (size_t id = 0; id < vocabulary->pieces.count; id++) {
        pm_span text = vocabulary->pieces.items[id].text;
        for (size_t offset = 0; vocabulary->ranks.items[id] != PM_NO_RANK && offset < text.size; offset++) {
            if (offset > 0 && is_space_at(text, offset))
                vocabulary->joins_space[(uint8_t)text.bytes[offset - 1]] = true;
            offset = PM_MAX(pm_skip_spaces(text, offset), offset + 1) - 1;
        }
    }
}

void pm_vocabulary_finish(pm_vocabulary *vocabulary) {
    for (size_t id = 0; id < vocabulary->pieces.count; id++)
        if (vocabulary->pieces.items[id].kind == PM_PIECE_CONTROL)
            vocabulary->ranks.items[id] = PM_NO_RANK;
    for (unsigned byte = 0; byte < 256; byte++) {
        char name[8];
        (void)snprintf(name, sizeof name, "<0x%02X>", byte);
        int32_t id = vocabulary->byte_fallback ? pm_vocabulary_find(vocabulary, pm_span_of(name)) : PM_NO_TOKEN;
        bool is_byte = id != PM_NO_TOKEN && pm_span_is(vocabulary->pieces.items[id].text, name);
        vocabulary->byte_ids[byte] = is_byte ? id : PM_NO_TOKEN;
        if (is_byte)
            vocabulary->pieces.items[id].kind = PM_PIECE_BYTE;
    }
    for (int32_t code = 0; code < (int32_t)PM_COUNT(vocabulary->character_ids); code++) {
        uint8_t bytes[4];
        size_t size = (size_t)utf8proc_encode_char(code, bytes);
        vocabulary->character_ids[code] = pm_vocabulary_find_text(vocabulary, (pm_span){(const char *)bytes, size});
    }
    vocabulary->splits_at_metaspace =
        !vocabulary->whole_words_first && pm_vocabulary_find_text(vocabulary, pm_span_of(PM_METASPACE)) != PM_NO_TOKEN;
    if (vocabulary->splits_at_metaspace)
        find_joined_spaces(vocabulary);
}

int32_t pm_vocabulary_find_text(const pm_vocabulary *vocabulary, pm_span text) {
    int32_t id = pm_vocabulary_find(vocabulary, text);
    return id != PM_NO_TOKEN && vocabulary->pieces.items[id].kind != PM_PIECE_CONTROL ? id : PM_NO_TOKEN;
}

void pm_vocabulary_free(pm_vocabulary *vocabulary) {
    pm_free(vocabulary->pieces.items);
    pm_map_free(&vocabulary->ids);
    pm_free(vocabulary->ranks.items);
    pm_free(vocabulary->merges.items);
}
