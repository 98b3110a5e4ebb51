/* Tokenizers, chat templates and JSON Schemas. */
#include "checkpoint/contents.h"
#include "fuzz.h"
#include "llm/tokenizer.h"
#include "text/decoder.h"
#include "text/unicode.h"

#include <pumice/grammar.h>

enum { ENCODED_BYTES = 160, WALKED_TOKENS = 48 };

/* A folder with these two files. It borrows the first. */
static pm_checkpoint *folder_of(const char *tokenizer_json, const char *config_json) {
    pm_mapping file = {(const uint8_t *)tokenizer_json, strlen(tokenizer_json)};
    pm_checkpoint *checkpoint = fuzz_checkpoint(file);
    json_t *config = json_loads(config_json, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    checkpoint->kind = PM_CHECKPOINT_FOLDER;
    checkpoint->tokenizer = file;
    checkpoint->made_files = json_pack("{s:O*, s:o*}", "config.json", config, "tokenizer_config.json", config);
    return checkpoint;
}

static void encode_and_decode(const pm_tokenizer *tokenizer, pm_span text, pm_encode_options options) {
    pm_token_list tokens = {0};
    pm_decoder *decoder = NULL;
    (void)fuzz_accepted(pm_tokenizer_encode(tokenizer, text, options, &tokens, &test_error));
    CHECK_OK(pm_decoder_create(tokenizer, &decoder, &test_error));
    for (size_t i = 0; i < tokens.count; i++) {
        CHECK((size_t)tokens.items[i] < pm_tokenizer_size(tokenizer));
        CHECK(pm_is_utf8(pm_decoder_spell(decoder, tokens.items[i])));
    }
    pm_decoder_destroy(decoder);
    pm_free(tokens.items);
}

/* The input is a GGUF file, or tokenizer.json and tokenizer_config.json. Its last bytes are also the text. */
bool fuzz_tokenizer(pm_mapping input) {
    char *files[3];
    fuzz_split(input, files, PM_COUNT(files));
    bool is_gguf = pm_gguf_recognize(input);
    pm_checkpoint *checkpoint = is_gguf ? fuzz_checkpoint(input) : folder_of(files[0], files[1]);
    pm_tokenizer *tokenizer = NULL;
    pm_chat *chat = NULL;
    bool accepted = (!is_gguf || fuzz_accepted(pm_gguf_read(checkpoint, input, &(pm_gguf_part){0}, &test_error))) &&
                    fuzz_accepted(pm_tokenizer_load(checkpoint, &tokenizer, &test_error)) && tokenizer;
    if (accepted) {
        size_t size = PM_MIN(input.size, ENCODED_BYTES);
        pm_span text = {(const char *)input.bytes + input.size - size, size};
        encode_and_decode(tokenizer, text, (pm_encode_options){.add_start = true, .parse_control = input.size % 2});
        CHECK_OK(pm_chat_load(checkpoint, tokenizer, &chat, &test_error));
    }
    pm_chat_destroy(chat);
    pm_tokenizer_destroy(tokenizer);
    fuzz_close_checkpoint(checkpoint);
    pm_free(files[0]);
    return accepted;
}

const pumice_tokenizer *fuzz_byte_tokenizer(void) {
    static pumice_tokenizer made;
    static pm_string json;
    if (made.chat)
        return &made;
    pm_string_printf(&json, "{\"decoder\": {\"type\": \"ByteFallback\"}, \"model\": {\"type\": \"BPE\", "
                            "\"byte_fallback\": true, \"merges\": [], \"vocab\": {\"<s>\": 256, \"</s>\": 257");
    for (int byte = 0; byte < 256; byte++)
        pm_string_printf(&json, ", \"<0x%02X>\": %d", byte, byte);
    pm_string_printf(&json, "}}}");
    CHECK(!json.failed);
    made.checkpoint = folder_of(json.bytes, "{\"bos_token\": \"<s>\", \"eos_token\": \"</s>\"}");
    CHECK_OK(pm_tokenizer_load(made.checkpoint, &made.vocabulary, &test_error));
    CHECK_OK(pm_chat_load(made.checkpoint, made.vocabulary, &made.chat, &test_error));
    made.info.tokens = (uint32_t)pm_tokenizer_size(made.vocabulary);
    return &made;
}

/* The input is a template, its variables, its messages and its tools. */
bool fuzz_template(pm_mapping input) {
    char *parts[4];
    fuzz_split(input, parts, PM_COUNT(parts));
    pumice_chat_desc desc = {.chat_template = parts[0],
                             .variables_json = *parts[1] ? parts[1] : NULL,
                             .messages_json = *parts[2] ? parts[2] : "[{\"role\": \"user\", \"content\": \"Hi </s>\"}]",
                             .tools_json = *parts[3] ? parts[3] : NULL};
    pm_token_list tokens = {0};
    bool accepted = fuzz_accepted(pm_chat_encode(fuzz_byte_tokenizer()->chat, &desc, &tokens, &test_error));
    CHECK(accepted || tokens.count == 0);
    pm_free(tokens.items);
    pm_free(parts[0]);
    return accepted;
}

/* Until the text is complete some token is allowed, and each that is allowed is taken. */
static void walk(pumice_matcher *matcher, size_t choice) {
    for (int step = 0; step < WALKED_TOKENS; step++) {
        const uint32_t *bits = NULL;
        size_t count = 0, tried = 0;
        if (!fuzz_accepted(pumice_matcher_get_allowed(matcher, &bits, &count, &test_error)))
            return;
        choice = (choice * 31 + 17) % count;
        while (tried++ < count && !(bits[choice / 32] >> choice % 32 & 1))
            choice = (choice + 1) % count;
        CHECK_THAT(tried <= count, "no token is allowed at step %d", step);
        CHECK_OK(pumice_matcher_accept(matcher, (int32_t)choice, &test_error));
    }
}

bool fuzz_schema(pm_mapping input) {
    static pumice_token_index *index;
    if (!index)
        CHECK_OK(pumice_token_index_create(fuzz_byte_tokenizer(), &index, &test_error));
    char *schema = NULL;
    fuzz_split(input, &schema, 1);
    pumice_matcher *matcher = NULL;
    bool accepted =
        fuzz_accepted(pumice_matcher_create(index, &(pumice_rule){PUMICE_RULE_JSON, schema}, &matcher, &test_error));
    if (accepted)
        walk(matcher, input.size);
    pumice_matcher_destroy(matcher);
    pm_free(schema);
    return accepted;
}
