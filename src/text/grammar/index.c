/* Sorting a vocabulary into tries. */
#include "text/grammar/index.h"

#include "text/unicode.h"

#include <stdlib.h>

typedef struct entry {
    pm_span bytes;
    int32_t token;
    bool is_plain;
    char room[PM_CONTROL_SIZE];
} entry;

pm_span pm_token_spelling(const pm_tokenizer *tokenizer, int32_t token, char room[PM_CONTROL_SIZE]) {
    pumice_token found = pm_tokenizer_token(tokenizer, token);
    if (found.kind == PUMICE_TOKEN_CONTROL) {
        pm_spell_control(token, room);
        return (pm_span){room, PM_CONTROL_SIZE};
    }
    bool is_text = found.kind == PUMICE_TOKEN_TEXT && found.size && !memchr(found.bytes, PM_CONTROL_BYTE, found.size);
    return is_text ? (pm_span){found.bytes, found.size} : (pm_span){"", 0};
}

static bool is_plain(pm_span bytes) {
    size_t offset = 0;
    for (int count = 0; count < PM_PLAIN_LENGTH && offset < bytes.size; count++) {
        pm_character character = pm_character_at(bytes, offset);
        if (!pm_is_plain(character.code))
            return false;
        offset += character.size;
    }
    return offset == bytes.size;
}

static int compare_entries(const void *one, const void *other) {
    pm_span left = (*(const entry *const *)one)->bytes;
    pm_span right = (*(const entry *const *)other)->bytes;
    int order = memcmp(left.bytes, right.bytes, PM_MIN(left.size, right.size));
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

/* Each token gets a last node of its own, since two may have the same bytes. `path` holds the open nodes. */
static bool build_trie(const entry *const *sorted, size_t count, bool plain, uint32_t *path, pm_trie *trie) {
    pm_span before = {0};
    for (size_t i = 0; i <= count; i++) {
        if (i < count && (sorted[i]->is_plain != plain || sorted[i]->bytes.size == 0))
            continue;
        pm_span bytes = i < count ? sorted[i]->bytes : (pm_span){0};
        size_t depth = 0;
        while (depth < before.size && depth + 1 < bytes.size && before.bytes[depth] == bytes.bytes[depth])
            depth++;
        for (size_t closed = depth; closed < before.size; closed++)
            trie->items[path[closed]].end = (uint32_t)trie->count;
        for (; depth < bytes.size; depth++) {
            path[depth] = (uint32_t)trie->count;
            int32_t token = depth + 1 == bytes.size ? sorted[i]->token : -1;
            if (!PM_PUSH(trie, (pm_trie_node){token, 0, (uint32_t)depth, (uint8_t)bytes.bytes[depth]}))
                return false;
        }
        before = bytes;
    }
    return true;
}

static bool fill(pumice_token_index *index, entry *entries, const entry **sorted) {
    for (int32_t token = 0; (size_t)token < index->token_count; token++) {
        entry *own = &entries[token];
        own->token = token;
        own->bytes = pm_token_spelling(index->tokenizer, token, own->room);
        own->is_plain = own->bytes.size > 0 && is_plain(own->bytes);
        sorted[token] = own;
        index->longest = PM_MAX(index->longest, own->bytes.size);
        if (own->is_plain)
            pm_allow_token(index->plain_bits, token);
        if (pm_tokenizer_token(index->tokenizer, token).kind == PUMICE_TOKEN_END && !PM_PUSH(&index->ends, token))
            return false;
    }
    qsort(sorted, index->token_count, sizeof(const entry *), compare_entries);
    uint32_t *path = PM_NEW(uint32_t, index->longest);
    bool built = path && build_trie(sorted, index->token_count, true, path, &index->plain) &&
                 build_trie(sorted, index->token_count, false, path, &index->others);
    pm_free(path);
    return built;
}

pumice_status pm_token_index_create(const pm_tokenizer *tokenizer, pumice_token_index **index, pumice_error *err) {
    *index = NULL;
    size_t count = pm_tokenizer_size(tokenizer);
    size_t words = PM_DIVIDE_UP(count, 32);
    pumice_token_index *created = PM_NEW(pumice_token_index, 1);
    entry *entries = PM_NEW(entry, count);
    const entry **sorted = PM_NEW(const entry *, count);
    if (created)
        *created = (pumice_token_index){tokenizer, count, words, .plain_bits = PM_NEW(uint32_t, words)};
    if (created && created->plain_bits && entries && sorted && fill(created, entries, sorted))
        *index = created;
    else
        pumice_token_index_destroy(created);
    pm_free(entries);
    pm_free(sorted);
    return *index ? PUMICE_OK : pm_fail_memory(err);
}

void pumice_token_index_destroy(pumice_token_index *index) {
    if (!index)
        return;
    pm_free(index->plain.items);
    pm_free(index->others.items);
    pm_free(index->plain_bits);
    pm_free(index->ends.items);
    pm_free(index);
}
