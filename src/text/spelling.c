/* The bytes that each token stands for: a tokenizer's steps, undone once for the whole vocabulary. */
#include "text/parts.h"
#include "text/unicode.h"

#include <stdlib.h>

/* What the tokenizer's steps do to a text. */
typedef struct rewriting {
    bool byte_level, metaspace, adds_space;
} rewriting;

static void note_steps(rewriting *seen, const pm_steps *steps) {
    for (const pm_step *step = steps->items; step < steps->items + steps->count; step++) {
        bool writes_metaspace = pm_span_is(step->text, PM_METASPACE);
        seen->byte_level |= step->kind == PM_STEP_BYTE_LEVEL;
        seen->metaspace |= step->kind == PM_STEP_REPLACE && writes_metaspace;
        seen->adds_space |= step->kind == PM_STEP_PREFIX && writes_metaspace;
    }
}

/* Writes no more bytes than the piece's text has, and returns their count. */
static size_t spell(const pm_piece *piece, rewriting steps, char *bytes) {
    if (piece->kind == PM_PIECE_BYTE) {
        bytes[0] = (char)strtoul((const char[]){piece->text.bytes[3], piece->text.bytes[4], '\0'}, NULL, 16);
        return 1;
    }
    size_t size = 0;
    for (size_t offset = 0; offset < piece->text.size;) {
        pm_character character = pm_character_at(piece->text, offset);
        int byte = steps.byte_level && piece->kind == PM_PIECE_NORMAL ? pm_byte_level_byte(character.code) : -1;
        if (steps.metaspace && character.code == 0x2581)
            byte = ' ';
        if (byte >= 0)
            bytes[size] = (char)byte;
        else
            memcpy(bytes + size, piece->text.bytes + offset, character.size);
        size += byte >= 0 ? 1 : character.size;
        offset += character.size;
    }
    return size;
}

pumice_status pm_tokenizer_spell(pm_tokenizer *tokenizer, pumice_error *err) {
    rewriting steps = {0};
    note_steps(&steps, &tokenizer->normalizer);
    note_steps(&steps, &tokenizer->pre_tokenizer);
    tokenizer->adds_space = steps.adds_space;
    pm_piece *pieces = tokenizer->vocabulary.pieces.items;
    size_t count = tokenizer->vocabulary.pieces.count, total = 0;
    for (size_t id = 0; id < count; id++)
        total += pieces[id].text.size;
    char *bytes = PM_ARENA_NEW(&tokenizer->strings, char, total + 1);
    if (!bytes)
        return pm_fail_memory(err);
    for (size_t id = 0; id < count; id++) {
        pm_piece *piece = &pieces[id];
        size_t size =
            piece->kind == PM_PIECE_CONTROL || piece->kind == PM_PIECE_UNUSED ? 0 : spell(piece, steps, bytes);
        piece->bytes = piece->kind == PM_PIECE_CONTROL ? piece->text : (pm_span){bytes, size};
        tokenizer->longest_token = PM_MAX(tokenizer->longest_token, piece->bytes.size);
        bytes += size;
    }
    return PUMICE_OK;
}

pumice_token pm_tokenizer_token(const pm_tokenizer *tokenizer, int32_t id) {
    if ((size_t)id >= pm_tokenizer_size(tokenizer))
        return (pumice_token){PUMICE_TOKEN_UNUSED, "", 0};
    const pm_piece *piece = &tokenizer->vocabulary.pieces.items[id];
    pumice_token_kind kind = piece->ends_generation            ? PUMICE_TOKEN_END
                             : piece->kind == PM_PIECE_CONTROL ? PUMICE_TOKEN_CONTROL
                             : piece->kind == PM_PIECE_UNUSED  ? PUMICE_TOKEN_UNUSED
                                                               : PUMICE_TOKEN_TEXT;
    return (pumice_token){kind, piece->bytes.bytes, piece->bytes.size};
}
