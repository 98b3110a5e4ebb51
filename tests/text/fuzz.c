/* A libFuzzer target for tokenizers and chat templates. docs/text.md says how to build and run it. */
#include "base/file.h"
#include "text/chat.h"
#include "text/decoder.h"
#include "text/unicode.h"

#include <stdlib.h>

#define FOLDER "text_fuzz_model"

/* The input's parts, with a form feed between them. */
enum { TOKENIZER, TEMPLATE, MESSAGES, TOOLS, PARTS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition)
        abort();
}

static void decode(const pm_tokenizer *tokenizer, const pm_token_list *tokens) {
    pm_decoder *decoder = NULL;
    require(pm_decoder_create(tokenizer, &decoder, NULL) == PUMICE_OK);
    for (size_t i = 0; i < tokens->count; i++) {
        require((size_t)tokens->items[i] < pm_tokenizer_size(tokenizer));
        require(pm_is_utf8(pm_decoder_spell(decoder, tokens->items[i])));
    }
    pm_decoder_destroy(decoder);
}

static void use(const pm_checkpoint *checkpoint, const pm_tokenizer *tokenizer, char *const parts[PARTS]) {
    pm_chat *chat = NULL;
    pm_token_list tokens = {0};
    pumice_error error = {0};
    require(pm_chat_load(checkpoint, tokenizer, &chat, NULL) == PUMICE_OK);
    pumice_chat_desc desc = {
        .chat_template = parts[TEMPLATE], .messages_json = parts[MESSAGES], .tools_json = parts[TOOLS]};
    pumice_status status = pm_chat_encode(chat, &desc, &tokens, &error);
    require(status == PUMICE_OK || (error.status == status && error.message[0] && tokens.count == 0));
    (void)pm_tokenizer_encode(tokenizer, pm_span_of(parts[TEMPLATE]), (pm_encode_options){true}, &tokens, NULL);
    decode(tokenizer, &tokens);
    pm_free(tokens.items);
    pm_chat_destroy(chat);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pm_arena arena = {0};
    char *parts[PARTS] = {pm_arena_copy(&arena, data, size)};
    require(parts[0]);
    for (size_t i = 1; i < PARTS; i++) {
        char *end = parts[i - 1] + strcspn(parts[i - 1], "\f");
        parts[i] = end + (*end != '\0');
        *end = '\0';
    }
    require(pm_file_replace(FOLDER "/tokenizer.json", parts[TOKENIZER], strlen(parts[TOKENIZER]), NULL) == PUMICE_OK);
    pm_checkpoint *checkpoint = NULL;
    pm_tokenizer *tokenizer = NULL;
    require(pm_checkpoint_open(FOLDER, &checkpoint, NULL) == PUMICE_OK);
    if (pm_tokenizer_load(checkpoint, &tokenizer, NULL) == PUMICE_OK && tokenizer)
        use(checkpoint, tokenizer, parts);
    pm_tokenizer_destroy(tokenizer);
    pm_checkpoint_close(checkpoint);
    pm_arena_free(&arena);
    return 0;
}
