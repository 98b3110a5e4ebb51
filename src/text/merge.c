/* Byte-pair merging: the neighbours with the lowest rank join first, and the leftmost among equals. */
#include "text/heap.h"
#include "text/unicode.h"
#include "text/vocabulary.h"

/* A run of the word. Symbols form a linked list, which a symbol with no text ends. */
typedef struct pm_symbol {
    uint32_t start, previous, next;
    int32_t id;
    uint32_t rank; /* of joining the next symbol */
    int32_t joined_id;
} symbol;

/* What two pieces join into, or a character's piece. One of these costs a single cache line, where the vocabulary's
 * tables cost four. */
typedef struct pm_memo {
    uint64_t key; /* never zero once filled */
    uint32_t rank;
    int32_t id;
} memo;

bool pm_merger_init(pm_merger *merger, size_t text_size) {
    enum { LEAST_BITS = 6, MOST_BITS = 16 };
    for (merger->memo_bits = LEAST_BITS; merger->memo_bits < MOST_BITS && text_size >> merger->memo_bits;)
        merger->memo_bits++;
    merger->memos = PM_NEW(memo, (size_t)1 << merger->memo_bits);
    return merger->memos != NULL;
}

static memo *memo_for(const pm_merger *merger, uint64_t key) {
    return &merger->memos[key * 0x9E3779B97F4A7C15 >> (64 - merger->memo_bits)];
}

void pm_merger_free(pm_merger *merger) {
    pm_free(merger->memos);
    pm_free(merger->symbols.items);
    pm_free(merger->queue.items);
    pm_free(merger->text.items);
}

static bool has_byte_pieces(const pm_vocabulary *vocabulary, pm_span text) {
    for (size_t i = 0; i < text.size; i++)
        if (vocabulary->byte_ids[(uint8_t)text.bytes[i]] == PM_NO_TOKEN)
            return false;
    return true;
}

static int32_t find_character(const pm_vocabulary *vocabulary, const pm_merger *merger, int32_t code, pm_span text) {
    if (code == PM_NOT_UTF8)
        return pm_vocabulary_find_text(vocabulary, text);
    if ((size_t)code < PM_COUNT(vocabulary->character_ids))
        return vocabulary->character_ids[code];
    memo *known = memo_for(merger, (uint64_t)code);
    if (known->key != (uint64_t)code)
        *known = (memo){(uint64_t)code, PM_NO_RANK, pm_vocabulary_find_text(vocabulary, text)};
    return known->id;
}

/* Makes a symbol of each character that the vocabulary can express, and copies those to the merger's text. */
static uint32_t start_symbols(const pm_vocabulary *vocabulary, pm_merger *merger, pm_span word) {
    uint32_t count = 0, size = 0;
    for (size_t offset = 0; offset < word.size;) {
        pm_character character = pm_character_at(word, offset);
        pm_span text = {word.bytes + offset, character.size};
        offset += character.size;
        int32_t id = find_character(vocabulary, merger, character.code, text);
        if (id == PM_NO_TOKEN && vocabulary->unknown == PM_NO_TOKEN && !has_byte_pieces(vocabulary, text))
            continue;
        merger->symbols.items[count] = (symbol){size, count - 1, count + 1, id, PM_NO_RANK, PM_NO_TOKEN};
        count++;
        for (size_t i = 0; i < text.size; i++)
            merger->text.items[size++] = text.bytes[i];
    }
    merger->symbols.items[count] = (symbol){size, count - 1, count, PM_NO_TOKEN, PM_NO_RANK, PM_NO_TOKEN};
    return count;
}

static memo find_merge(const pm_vocabulary *vocabulary, uint64_t key, pm_span joined, uint32_t left_size) {
    int32_t id = pm_vocabulary_find(vocabulary, joined);
    uint32_t rank = id == PM_NO_TOKEN ? PM_NO_RANK : vocabulary->ranks.items[id];
    while (!vocabulary->scored && rank != PM_NO_RANK && vocabulary->merges.items[rank].left_size != left_size)
        rank = vocabulary->merges.items[rank].other;
    return (memo){key, rank, id};
}

/* Ranks the pair that starts at a symbol, and queues it if it can merge. */
static void offer_pair(const pm_vocabulary *vocabulary, pm_merger *merger, uint32_t index) {
    symbol *left = &merger->symbols.items[index];
    const symbol *right = &merger->symbols.items[left->next];
    left->rank = PM_NO_RANK;
    if (right->next == left->next)
        return;
    pm_span joined = {merger->text.items + left->start, merger->symbols.items[right->next].start - left->start};
    /* A character that has no piece has no id to be remembered by. */
    uint64_t key = (uint64_t)(left->id + 1) << 32 | (uint32_t)right->id;
    memo once = {~key}, *known = left->id == PM_NO_TOKEN || right->id == PM_NO_TOKEN ? &once : memo_for(merger, key);
    if (known->key != key)
        *known = find_merge(vocabulary, key, joined, right->start - left->start);
    left->joined_id = known->id;
    left->rank = known->rank;
    if (left->rank != PM_NO_RANK)
        pm_heap_push(merger->queue.items, merger->queue.count++, (uint64_t)left->rank << 32 | index);
}

static void merge_symbols(const pm_vocabulary *vocabulary, pm_merger *merger, uint32_t count) {
    symbol *symbols = merger->symbols.items;
    uint64_t *queue = merger->queue.items;
    for (uint32_t index = 0; index + 1 < count; index++)
        offer_pair(vocabulary, merger, index);
    while (merger->queue.count) {
        uint32_t rank = (uint32_t)(queue[0] >> 32), index = (uint32_t)queue[0];
        merger->queue.count--;
        pm_heap_replace_least(queue, merger->queue.count, queue[merger->queue.count]);
        symbol *left = &symbols[index], *right = &symbols[left->next];
        if (left->rank != rank)
            continue; /* one of the two has merged with another since */
        left->id = left->joined_id;
        left->next = right->next;
        symbols[right->next].previous = index;
        right->rank = PM_NO_RANK;
        offer_pair(vocabulary, merger, index);
        if (index)
            offer_pair(vocabulary, merger, left->previous);
    }
}

/* `tokens` has room for an id for each byte. */
static void emit_symbols(const pm_vocabulary *vocabulary, const pm_merger *merger, uint32_t count,
                         pm_token_list *tokens) {
    const symbol *symbols = merger->symbols.items;
    bool after_unknown = false;
    for (const symbol *at = symbols; at != symbols + count; at = &symbols[at->next]) {
        pm_span text = {merger->text.items + at->start, symbols[at->next].start - at->start};
        bool unknown = at->id == PM_NO_TOKEN && !has_byte_pieces(vocabulary, text);
        if (at->id != PM_NO_TOKEN)
            tokens->items[tokens->count++] = at->id;
        else if (!unknown)
            for (size_t i = 0; i < text.size; i++)
                tokens->items[tokens->count++] = vocabulary->byte_ids[(uint8_t)text.bytes[i]];
        else if (!after_unknown || !vocabulary->fuses_unknown)
            tokens->items[tokens->count++] = vocabulary->unknown;
        after_unknown = unknown;
    }
}

static pumice_status encode_word(const pm_vocabulary *vocabulary, pm_merger *merger, pm_span word,
                                 pm_token_list *tokens, pumice_error *err) {
    if (word.size > INT32_MAX)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "a word of %zu bytes is too long to tokenize", word.size);
    /* Each merge takes one pair from the queue and adds at most two. */
    if (!PM_RESERVE(tokens, tokens->count + word.size) || !PM_RESERVE(&merger->symbols, word.size + 1) ||
        !PM_RESERVE(&merger->queue, 2 * word.size) || !PM_RESERVE(&merger->text, word.size))
        return pm_fail_memory(err);
    int32_t whole = vocabulary->whole_words_first ? pm_vocabulary_find_text(vocabulary, word) : PM_NO_TOKEN;
    if (whole != PM_NO_TOKEN) {
        tokens->items[tokens->count++] = whole;
        return PUMICE_OK;
    }
    uint32_t count = start_symbols(vocabulary, merger, word);
    merge_symbols(vocabulary, merger, count);
    emit_symbols(vocabulary, merger, count, tokens);
    return PUMICE_OK;
}

pumice_status pm_vocabulary_encode(const pm_vocabulary *vocabulary, pm_merger *merger, pm_span word,
                                   pm_token_list *tokens, pumice_error *err) {
    /* SentencePiece merges a whole text at once. Where that cannot cross a space, short words are much faster. */
    for (size_t start = 0, end = 0; start < word.size; start = end) {
        end = vocabulary->splits_at_metaspace ? pm_vocabulary_next_word(vocabulary, word, start) : word.size;
        PM_TRY(encode_word(vocabulary, merger, (pm_span){word.bytes + start, end - start}, tokens, err));
    }
    return PUMICE_OK;
}
