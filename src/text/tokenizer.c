/* Loading a tokenizer: what is the same for every file format. */
#include "text/parts.h"
#include "text/unicode.h"

#define WIDE_BAR "\xEF\xBD\x9C"

/* Control tokens that end a turn in some family. Many files list only one of their own. */
static const char *const END_SPELLINGS[] = {"</s>",         "<eos>",      "<|endoftext|>", "<|end_of_text|>",
                                            "<|eot_id|>",   "<|eom_id|>", "<|im_end|>",    "<|end|>",
                                            "<end_of_turn>"};
/* Control tokens of other shapes than <|user|>, which some files list as ordinary ones. */
static const char *const MARKERS[] = {
    "<start_of_turn>",   "<end_of_turn>",      "[INST]",       "[/INST]",        "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]",
    "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"};

const char *pm_token_role_name(pm_token_role role) {
    static const char *const NAMES[PM_TOKEN_ROLES] = {"bos_token", "eos_token", "unk_token", "pad_token"};
    return NAMES[role];
}

int32_t pm_json_token(const json_t *number) {
    double value = json_is_number(number) ? json_number_value(number) : -1;
    return value >= 0 && value <= INT32_MAX && value == (int32_t)value ? (int32_t)value : PM_NO_TOKEN;
}

pm_span pm_json_span(const json_t *string) {
    return json_is_string(string) ? (pm_span){json_string_value(string), json_string_length(string)} : (pm_span){"", 0};
}

pumice_status pm_tokenizer_add_token(pm_tokenizer *tokenizer, pm_added_token token, pumice_error *err) {
    pm_piece_kind kind = token.control ? PM_PIECE_CONTROL : PM_PIECE_ADDED;
    PM_TRY(pm_vocabulary_set(&tokenizer->vocabulary, (size_t)token.id, token.text, kind, err));
    bool is_listed = pm_tokenizer_find_added(tokenizer, token.text) != PM_NO_TOKEN ||
                     pm_map_put(&tokenizer->added_ids, token.text, (size_t)token.id);
    return is_listed && PM_PUSH(&tokenizer->added, token) ? PUMICE_OK : pm_fail_memory(err);
}

int32_t pm_tokenizer_find_added(const pm_tokenizer *tokenizer, pm_span text) {
    size_t id = 0;
    return pm_map_get(&tokenizer->added_ids, text, &id) ? (int32_t)id : PM_NO_TOKEN;
}

static bool is_among(pm_span text, const char *const *spellings, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (pm_span_is(text, spellings[i]))
            return true;
    return false;
}

static bool is_between(pm_span text, const char *opening, const char *closing) {
    size_t size = strlen(closing);
    return text.size > strlen(opening) + size && pm_starts_with(text, pm_span_of(opening)) &&
           memcmp(text.bytes + text.size - size, closing, size) == 0;
}

bool pm_spells_a_marker(pm_span text) {
    if (text.size == 0 || (text.bytes[0] != '<' && text.bytes[0] != '['))
        return false;
    return is_between(text, "<|", "|>") || is_between(text, "<" WIDE_BAR, WIDE_BAR ">") ||
           is_among(text, MARKERS, PM_COUNT(MARKERS));
}

static pumice_status file_added_token(pm_tokenizer *tokenizer, pm_added_token token, pm_marked_buffer *buffers,
                                      pumice_error *err) {
    pm_piece *piece = &tokenizer->vocabulary.pieces.items[token.id];
    bool ends = is_among(token.text, END_SPELLINGS, PM_COUNT(END_SPELLINGS));
    if (ends || pm_spells_a_marker(token.text))
        piece->kind = PM_PIECE_CONTROL;
    piece->ends_generation |= ends;
    token.control = piece->kind == PM_PIECE_CONTROL;
    if (token.normalized) {
        pm_marked text = {token.text, NULL};
        PM_TRY(pm_steps_rewrite(&tokenizer->normalizer, buffers, &text, err));
        token.text = (pm_span){pm_arena_copy(&tokenizer->strings, text.span.bytes, text.span.size), text.span.size};
    }
    pm_added_set *set = token.normalized ? &tokenizer->normalized_added : &tokenizer->raw_added;
    return token.text.bytes && (token.text.size == 0 || PM_PUSH(&set->tokens, token)) ? PUMICE_OK : pm_fail_memory(err);
}

/* Where several files describe one token, the last counts. */
static pumice_status file_added_tokens(pm_tokenizer *tokenizer, pumice_error *err) {
    bool *filed = PM_NEW(bool, tokenizer->vocabulary.pieces.count);
    pm_marked_buffer buffers[PM_MAX_STEPS] = {0};
    pumice_status status = filed ? PUMICE_OK : pm_fail_memory(err);
    for (size_t i = tokenizer->added.count; status == PUMICE_OK && i-- > 0;) {
        pm_added_token token = tokenizer->added.items[i];
        if (!filed[token.id])
            status = file_added_token(tokenizer, token, buffers, err);
        filed[token.id] = true;
    }
    for (size_t i = 0; i < PM_MAX_STEPS; i++)
        pm_marked_free(&buffers[i]);
    pm_free(filed);
    pm_added_finish(&tokenizer->raw_added);
    pm_added_finish(&tokenizer->normalized_added);
    return status;
}

static pumice_status read_tokenizer(pm_tokenizer *tokenizer, const pm_checkpoint *checkpoint, pumice_error *err) {
    tokenizer->vocabulary.unknown = PM_NO_TOKEN;
    for (size_t role = 0; role < PM_TOKEN_ROLES; role++)
        tokenizer->roles[role] = PM_NO_TOKEN;
    PM_TRY(pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_GGUF
               ? pm_tokenizer_read_gguf(tokenizer, checkpoint, err)
               : pm_tokenizer_read_folder(tokenizer, checkpoint, err));
    PM_TRY(file_added_tokens(tokenizer, err));
    pm_vocabulary_finish(&tokenizer->vocabulary);
    if (tokenizer->roles[PM_TOKEN_EOS] != PM_NO_TOKEN)
        tokenizer->vocabulary.pieces.items[tokenizer->roles[PM_TOKEN_EOS]].ends_generation = true;
    return pm_tokenizer_spell(tokenizer, err);
}

pumice_status pm_tokenizer_load(const pm_checkpoint *checkpoint, pm_tokenizer **tokenizer, pumice_error *err) {
    *tokenizer = NULL;
    pm_tokenizer *created = PM_NEW(pm_tokenizer, 1);
    if (!created)
        return pm_fail_memory(err);
    pumice_status status = read_tokenizer(created, checkpoint, err);
    if (status == PUMICE_OK && pm_tokenizer_size(created) > 0)
        *tokenizer = created;
    else
        pm_tokenizer_destroy(created);
    return status;
}

void pm_tokenizer_destroy(pm_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    pm_free(tokenizer->raw_added.tokens.items);
    pm_free(tokenizer->normalized_added.tokens.items);
    pm_steps_free(&tokenizer->normalizer);
    pm_steps_free(&tokenizer->pre_tokenizer);
    pm_vocabulary_free(&tokenizer->vocabulary);
    pm_free(tokenizer->before.items);
    pm_free(tokenizer->after.items);
    pm_free(tokenizer->added.items);
    pm_map_free(&tokenizer->added_ids);
    pm_arena_free(&tokenizer->strings);
    pm_free(tokenizer);
}

size_t pm_tokenizer_size(const pm_tokenizer *tokenizer) {
    return tokenizer->vocabulary.pieces.count;
}

bool pm_tokenizer_is_end(const pm_tokenizer *tokenizer, int32_t token) {
    return (size_t)token < pm_tokenizer_size(tokenizer) && tokenizer->vocabulary.pieces.items[token].ends_generation;
}
