/* The public face of tokenizers and chat templates. */
#include "llm/tokenizer.h"

static pumice_status load(pumice_tokenizer *tokenizer, const char *path, pumice_error *err) {
    PM_TRY(pm_checkpoint_open(path, &tokenizer->checkpoint, err));
    PM_TRY(pm_tokenizer_load(tokenizer->checkpoint, &tokenizer->vocabulary, err));
    if (!tokenizer->vocabulary) {
        bool is_folder = pm_checkpoint_kind_of(tokenizer->checkpoint) == PM_CHECKPOINT_FOLDER;
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: the model has no tokenizer%s", path, is_folder ? ".json" : "");
    }
    return pm_chat_load(tokenizer->checkpoint, tokenizer->vocabulary, &tokenizer->chat, err);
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

bool pumice_tokenizer_has_chat_template(const pumice_tokenizer *tokenizer) {
    return tokenizer->chat != NULL;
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

pumice_status pumice_tokenize_chat(const pumice_tokenizer *tokenizer, const pumice_message *messages, size_t count,
                                   pumice_tokens *tokens, pumice_error *err) {
    *tokens = (pumice_tokens){0};
    if (!tokenizer->chat)
        return pm_fail(err, PUMICE_ERR_UNSUPPORTED, "%s: the model has no chat template",
                       pm_checkpoint_path(tokenizer->checkpoint));
    for (size_t i = 0; i < count; i++)
        if (!messages[i].role || !messages[i].content)
            return pm_fail(err, PUMICE_ERR_ARGUMENT, "message %zu lacks its role or its content", i);
    pm_chat_message *spans = PM_NEW(pm_chat_message, count);
    if (!spans)
        return pm_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        spans[i] = (pm_chat_message){pm_span_of(messages[i].role), pm_span_of(messages[i].content)};
    pm_token_list list = {0};
    pumice_status status = pm_chat_encode(tokenizer->chat, &(pm_conversation){spans, count, true}, &list, err);
    pm_free(spans);
    return hand_over(status, &list, tokens);
}
