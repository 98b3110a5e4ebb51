/* Joining tokens' bytes into whole characters. */
#include "text/decoder.h"

#include "text/parts.h"
#include "text/unicode.h"

#define REPLACEMENT "\xEF\xBF\xBD"

struct pm_decoder {
    const pm_tokenizer *tokenizer;
    bool drops_space; /* until the text's first byte */
    uint8_t unfinished[4];
    size_t unfinished_size;
    char *chunk;
    size_t chunk_size;
};

/* At worst each byte is replaced, and so is a character that was held back. */
size_t pm_decoder_most_bytes(const pm_tokenizer *tokenizer) {
    return (tokenizer->longest_token + 1) * sizeof REPLACEMENT + 1;
}

pumice_status pm_decoder_create(const pm_tokenizer *tokenizer, pm_decoder **decoder, pumice_error *err) {
    pm_decoder *created = PM_NEW(pm_decoder, 1);
    if (created)
        created->chunk = PM_NEW(char, pm_decoder_most_bytes(tokenizer));
    if (!created || !created->chunk) {
        pm_decoder_destroy(created);
        return pm_fail_memory(err);
    }
    created->tokenizer = tokenizer;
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
    decoder->drops_space = decoder->tokenizer->adds_space && position == PM_TEXT_STARTS;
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

static pm_span take_chunk(pm_decoder *decoder) {
    pm_span chunk = {decoder->chunk, decoder->chunk_size};
    decoder->chunk[decoder->chunk_size] = '\0';
    decoder->chunk_size = 0;
    return chunk;
}

pm_span pm_decoder_spell(pm_decoder *decoder, int32_t token) {
    pumice_token found = pm_tokenizer_token(decoder->tokenizer, token);
    for (size_t i = 0; i < found.size; i++)
        push_byte(decoder, (uint8_t)found.bytes[i]);
    return take_chunk(decoder);
}

pm_span pm_decoder_push(pm_decoder *decoder, int32_t token) {
    const pm_vocabulary *vocabulary = &decoder->tokenizer->vocabulary;
    bool is_control =
        (size_t)token < vocabulary->pieces.count && vocabulary->pieces.items[token].kind == PM_PIECE_CONTROL;
    return is_control ? take_chunk(decoder) : pm_decoder_spell(decoder, token);
}

pm_span pm_decoder_finish(pm_decoder *decoder) {
    if (decoder->unfinished_size)
        release(decoder, REPLACEMENT, sizeof REPLACEMENT - 1);
    return take_chunk(decoder);
}
