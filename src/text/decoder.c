/* Undoing a tokenizer's steps, one token at a time. */
#include "text/decoder.h"

#include "text/parts.h"
#include "text/unicode.h"

#include <stdlib.h>

#define REPLACEMENT "\xEF\xBF\xBD"

struct pm_decoder {
    const pm_vocabulary *vocabulary;
    bool byte_level, metaspace, adds_space; /* what the tokenizer's steps do */
    bool drops_space;                       /* until the text's first byte */
    uint8_t unfinished[4];
    size_t unfinished_size;
    char *chunk;
    size_t chunk_size;
};

static void note_steps(pm_decoder *decoder, const pm_steps *steps) {
    for (const pm_step *step = steps->items; step < steps->items + steps->count; step++) {
        bool writes_metaspace = pm_span_is(step->text, PM_METASPACE);
        decoder->byte_level |= step->kind == PM_STEP_BYTE_LEVEL;
        decoder->metaspace |= step->kind == PM_STEP_REPLACE && writes_metaspace;
        decoder->adds_space |= step->kind == PM_STEP_PREFIX && writes_metaspace;
    }
}

pumice_status pm_decoder_create(const pm_tokenizer *tokenizer, pm_decoder **decoder, pumice_error *err) {
    size_t longest = 0;
    for (size_t id = 0; id < tokenizer->vocabulary.pieces.count; id++)
        longest = PM_MAX(longest, tokenizer->vocabulary.pieces.items[id].text.size);
    pm_decoder *created = PM_NEW(pm_decoder, 1);
    /* At worst each byte is replaced, and so is a character that was held back. */
    if (created)
        created->chunk = PM_NEW(char, (longest + 1) * sizeof REPLACEMENT + 1);
    if (!created || !created->chunk) {
        pm_decoder_destroy(created);
        return pm_fail_memory(err);
    }
    created->vocabulary = &tokenizer->vocabulary;
    note_steps(created, &tokenizer->normalizer);
    note_steps(created, &tokenizer->pre_tokenizer);
    pm_decoder_begin(created, PM_TEXT_STARTS);
    *decoder = created;
    return PUMICE_OK;
}

void pm_decoder_destroy(pm_decoder *decoder) {
    if (decoder)
        pm_free(decoder->chunk);
    pm_free(decoder);
}

void pm_decoder_begin(pm_decoder *decoder, pm_text_position position) {
    decoder->drops_space = decoder->adds_space && position == PM_TEXT_STARTS;
    decoder->unfinished_size = 0;
}

static void release(pm_decoder *decoder, const void *bytes, size_t size) {
    memcpy(decoder->chunk + decoder->chunk_size, bytes, size);
    decoder->chunk_size += size;
    decoder->unfinished_size = 0;
}

/* The size of the character that a byte starts, or 0 if it starts none. */
static size_t size_from_lead(uint8_t lead) {
    return (lead >= 0x80 && lead < 0xC2) || lead > 0xF4 ? 0 : (size_t)utf8proc_utf8class[lead];
}

/* Whether some character starts with the held bytes and then `byte`. Its second byte settles whether it is valid. */
static bool continues(const pm_decoder *decoder, uint8_t byte) {
    const uint8_t completed[4] = {decoder->unfinished[0], byte, 0x80, 0x80};
    if (decoder->unfinished_size > 1)
        return (byte & 0xC0) == 0x80;
    return pm_character_at((pm_span){(const char *)completed, sizeof completed}, 0).code != PM_NOT_UTF8;
}

/* Each longest start of a character that leads nowhere becomes one U+FFFD, as Unicode recommends. */
static void push_byte(pm_decoder *decoder, uint8_t byte) {
    bool dropped = decoder->drops_space && byte == ' ';
    decoder->drops_space = false;
    if (dropped)
        return;
    if (decoder->unfinished_size && !continues(decoder, byte))
        release(decoder, REPLACEMENT, sizeof REPLACEMENT - 1);
    decoder->unfinished[decoder->unfinished_size++] = byte;
    size_t size = size_from_lead(decoder->unfinished[0]);
    if (size == 0)
        release(decoder, REPLACEMENT, sizeof REPLACEMENT - 1);
    else if (size == decoder->unfinished_size)
        release(decoder, decoder->unfinished, size);
}

static void push_piece(pm_decoder *decoder, const pm_piece *piece) {
    if (piece->kind == PM_PIECE_BYTE) {
        const char digits[] = {piece->text.bytes[3], piece->text.bytes[4], '\0'};
        push_byte(decoder, (uint8_t)strtoul(digits, NULL, 16));
    }
    if (piece->kind != PM_PIECE_NORMAL && piece->kind != PM_PIECE_ADDED)
        return;
    for (size_t offset = 0; offset < piece->text.size;) {
        pm_character character = pm_character_at(piece->text, offset);
        int byte = decoder->byte_level && piece->kind == PM_PIECE_NORMAL ? pm_byte_level_byte(character.code) : -1;
        if (decoder->metaspace && character.code == 0x2581)
            byte = ' ';
        if (byte >= 0)
            push_byte(decoder, (uint8_t)byte);
        else
            for (size_t i = 0; i < character.size; i++)
                push_byte(decoder, (uint8_t)piece->text.bytes[offset + i]);
        offset += character.size;
    }
}

static pm_span take_chunk(pm_decoder *decoder) {
    pm_span chunk = {decoder->chunk, decoder->chunk_size};
    decoder->chunk[decoder->chunk_size] = '\0';
    decoder->chunk_size = 0;
    return chunk;
}

pm_span pm_decoder_push(pm_decoder *decoder, int32_t token) {
    if ((size_t)token < decoder->vocabulary->pieces.count)
        push_piece(decoder, &decoder->vocabulary->pieces.items[token]);
    return take_chunk(decoder);
}

pm_span pm_decoder_finish(pm_decoder *decoder) {
    if (decoder->unfinished_size)
        release(decoder, REPLACEMENT, sizeof REPLACEMENT - 1);
    return take_chunk(decoder);
}
