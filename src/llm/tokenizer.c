/* The public face of tokenizers and chat templates. */
#include "llm/tokenizer.h"

#include "text/decoder.h"

static pumice_status load(pumice_tokenizer *tokenizer, const char *path, pumice_error *err) {
    PM_TRY(pm_checkpoint_open(path, &tokenizer->checkpoint, err));
    PM_TRY(pm_tokenizer_load(tokenizer->checkpoint, &tokenizer->vocabulary, err));
    if (!tokenizer->vocabulary) {
        bool is_folder = pm_checkpoint_kind_of(tokenizer->checkpoint) == PM_CHECKPOINT_FOLDER;
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: the model has no tokenizer%s", path, is_folder ? ".json" : "");
    }
    PM_TRY(pm_chat_load(tokenizer->checkpoint, tokenizer->vocabulary, &tokenizer->chat, err));
    tokenizer->info =
        (pumice_tokenizer_info){(uint32_t)pm_tokenizer_size(tokenizer->vocabulary), pm_chat_source(tokenizer->chat)};
    return PUMICE_OK;
}

pumice_status pumice_tokenizer_open(const char *path, pumice_tokenizer **tokenizer, pumice_error *err) {
    *tokenizer = NULL;
    if (!path)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "opening a tokenizer takes a path");
    pumice_tokenizer *opened = PM_NEW(pumice_tokenizer, 1);
    if (!opened)
        return pm_fail_memory(err);
    pumice_status status = load(opened, path, err);
    if (status == PUMICE_OK)
        *tokenizer = opened;
    else
        pumice_tokenizer_close(opened);
    return status;
}

void pumice_tokenizer_close(pumice_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    pm_chat_destroy(tokenizer->chat);
    pm_tokenizer_destroy(tokenizer->vocabulary);
    pm_checkpoint_close(tokenizer->checkpoint);
    pm_free(tokenizer);
}

const pumice_tokenizer_info *pumice_tokenizer_get_info(const pumice_tokenizer *tokenizer) {
    return &tokenizer->info;
}

pumice_token pumice_tokenizer_get_token(const pumice_tokenizer *tokenizer, int32_t id) {
    return pm_tokenizer_token(tokenizer->vocabulary, id);
}

int32_t pumice_tokenizer_find_token(const pumice_tokenizer *tokenizer, const char *name) {
    return name ? pm_tokenizer_find_added(tokenizer->vocabulary, pm_span_of(name)) : PM_NO_TOKEN;
}

static pumice_status hand_over(pumice_status status, const pm_token_list *list, pumice_tokens *tokens) {
    if (status == PUMICE_OK)
        *tokens = (pumice_tokens){list->items, list->count};
    else
        pm_free(list->items);
    return status;
}

pumice_status pumice_tokenize(const pumice_tokenizer *tokenizer, const char *text, size_t size,
                              const pumice_tokenize_desc *desc, pumice_tokens *tokens, pumice_error *err) {
    *tokens = (pumice_tokens){0};
    pumice_tokenize_desc given;
    PM_TRY(PM_DESC_READ(pumice_tokenize_desc, &given, desc, err));
    pm_encode_options options = {.add_start = !given.no_start_token, .parse_control = given.control_tokens};
    pm_token_list list = {0};
    pm_span span = {size > 0 ? text : "", size};
    return hand_over(pm_tokenizer_encode(tokenizer->vocabulary, span, options, &list, err), &list, tokens);
}

static pumice_status hand_over_text(pumice_status status, pm_string *string, pumice_text *text, pumice_error *err) {
    pm_string_append(string, "", 0);
    if (status == PUMICE_OK && string->failed)
        status = pm_fail_memory(err);
    if (status == PUMICE_OK)
        *text = (pumice_text){string->bytes, string->size};
    else
        pm_free(string->bytes);
    return status;
}

pumice_status pumice_detokenize(const pumice_tokenizer *tokenizer, const int32_t *ids, size_t count,
                                const pumice_detokenize_desc *desc, pumice_text *text, pumice_error *err) {
    *text = (pumice_text){0};
    pumice_detokenize_desc given;
    PM_TRY(PM_DESC_READ(pumice_detokenize_desc, &given, desc, err));
    for (size_t i = 0; i < count; i++)
        if (ids[i] < 0)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "token %zu has the negative id %d", i, (int)ids[i]);
    pm_decoder *decoder = NULL;
    PM_TRY(pm_decoder_create(tokenizer->vocabulary, &decoder, err));
    pm_decoder_begin(decoder, given.continues_text ? PM_TEXT_CONTINUES : PM_TEXT_STARTS);
    pm_string joined = {0};
    for (size_t i = 0; i < count; i++) {
        pm_span chunk = given.control_tokens ? pm_decoder_spell(decoder, ids[i]) : pm_decoder_push(decoder, ids[i]);
        pm_string_append(&joined, chunk.bytes, chunk.size);
    }
    pm_span rest = pm_decoder_finish(decoder);
    pm_string_append(&joined, rest.bytes, rest.size);
    pm_decoder_destroy(decoder);
    return hand_over_text(PUMICE_OK, &joined, text, err);
}

pumice_status pumice_tokenize_chat(const pumice_tokenizer *tokenizer, const pumice_chat_desc *desc,
                                   pumice_tokens *tokens, pumice_error *err) {
    *tokens = (pumice_tokens){0};
    pumice_chat_desc given;
    PM_TRY(PM_DESC_READ(pumice_chat_desc, &given, desc, err));
    pm_token_list list = {0};
    return hand_over(pm_chat_encode(tokenizer->chat, &given, &list, err), &list, tokens);
}

pumice_status pumice_render_chat(const pumice_tokenizer *tokenizer, const pumice_chat_desc *desc, pumice_text *text,
                                 pumice_error *err) {
    *text = (pumice_text){0};
    pumice_chat_desc given;
    PM_TRY(PM_DESC_READ(pumice_chat_desc, &given, desc, err));
    pm_marked_buffer prompt = {0};
    pumice_status status = pm_chat_render(tokenizer->chat, &given, &prompt, err);
    pm_free(prompt.marks.bytes);
    return hand_over_text(status, &prompt.bytes, text, err);
}
