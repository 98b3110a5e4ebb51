/* Writes the tiny models. */
#define _POSIX_C_SOURCE 200809L
#include "llm/tiny_model.h"

#include "base/memory.h"
#include "base/string.h"
#include "base/system.h"
#include "support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 2, WIDTH = 64, KV_WIDTH = 32, HEADS = 4, FEED_FORWARD_WIDTH = 96, ALIGNMENT = 32 };
enum { TYPE_U32 = 4, TYPE_I32 = 5, TYPE_F32 = 6, TYPE_STRING = 8, TYPE_ARRAY = 9 };
enum { TOKEN_NORMAL = 1, TOKEN_UNKNOWN = 2, TOKEN_CONTROL = 3, TOKEN_BYTE = 6 };

typedef struct writer {
    pm_string settings, table, data;
    uint64_t setting_count, tensor_count;
} writer;

#define PUT(string, type, value) pm_string_append(string, &(type){value}, sizeof(type))

static void put_text(pm_string *out, const char *text) {
    PUT(out, uint64_t, strlen(text));
    pm_string_append(out, text, strlen(text));
}

static pm_string *start_setting(writer *out, const char *key, uint32_t type) {
    out->setting_count++;
    put_text(&out->settings, key);
    PUT(&out->settings, uint32_t, type);
    return &out->settings;
}

static pm_string *start_token_array(writer *out, const char *key, uint32_t type) {
    PUT(start_setting(out, key, TYPE_ARRAY), uint32_t, type);
    PUT(&out->settings, uint64_t, TINY_VOCABULARY);
    return &out->settings;
}

static void put_architecture(writer *out) {
    put_text(start_setting(out, "general.architecture", TYPE_STRING), "llama");
    PUT(start_setting(out, "general.sampling.temp", TYPE_F32), float, 0.25F);
    PUT(start_setting(out, "general.sampling.top_k", TYPE_I32), int32_t, -1);
    PUT(start_setting(out, "general.sampling.penalty_repeat", TYPE_F32), float, 1.5F);
    PUT(start_setting(out, "general.sampling.penalty_last_n", TYPE_I32), int32_t, 64);
    PUT(start_setting(out, "llama.block_count", TYPE_U32), uint32_t, LAYERS);
    PUT(start_setting(out, "llama.context_length", TYPE_U32), uint32_t, TINY_CONTEXT);
    PUT(start_setting(out, "llama.embedding_length", TYPE_U32), uint32_t, WIDTH);
    PUT(start_setting(out, "llama.feed_forward_length", TYPE_U32), uint32_t, FEED_FORWARD_WIDTH);
    PUT(start_setting(out, "llama.attention.head_count", TYPE_U32), uint32_t, HEADS);
    PUT(start_setting(out, "llama.attention.head_count_kv", TYPE_U32), uint32_t, HEADS * KV_WIDTH / WIDTH);
    PUT(start_setting(out, "llama.attention.layer_norm_rms_epsilon", TYPE_F32), float, 1.5e-5F);
}

static bool is_byte(int token) {
    return token >= TINY_FIRST_BYTE && token < TINY_END_OF_TURN;
}

static void put_tokenizer(writer *out) {
    static const char *const words[TINY_VOCABULARY] = {
        "<unk>", "<s>", "</s>", [TINY_END_OF_TURN] = "<|eot_id|>", "\u2581Hello", "\u2581world", "huge", "nan"};
    put_text(start_setting(out, "tokenizer.ggml.model", TYPE_STRING), "llama");
    PUT(start_setting(out, "tokenizer.ggml.bos_token_id", TYPE_U32), uint32_t, TINY_START);
    PUT(start_setting(out, "tokenizer.ggml.eos_token_id", TYPE_U32), uint32_t, TINY_END);
    PUT(start_setting(out, "tokenizer.ggml.eot_token_id", TYPE_U32), uint32_t, TINY_END_OF_TURN);
    pm_string *array = start_token_array(out, "tokenizer.ggml.tokens", TYPE_STRING);
    for (int token = 0; token < TINY_VOCABULARY; token++) {
        char byte[16];
        snprintf(byte, sizeof byte, "<0x%02X>", (unsigned)(token - TINY_FIRST_BYTE));
        put_text(array, is_byte(token) ? byte : words[token]);
    }
    array = start_token_array(out, "tokenizer.ggml.scores", TYPE_F32);
    for (int token = 0; token < TINY_VOCABULARY; token++)
        PUT(array, float, 0);
    array = start_token_array(out, "tokenizer.ggml.token_type", TYPE_I32);
    PUT(array, int32_t, TOKEN_UNKNOWN);
    for (int token = 1; token < TINY_VOCABULARY; token++)
        PUT(array, int32_t, is_byte(token) ? TOKEN_BYTE : token <= TINY_END_OF_TURN ? TOKEN_CONTROL : TOKEN_NORMAL);
}

/* Values of `mean` plus or minus `spread`. The result lasts until the next tensor. */
static float *put_tensor(writer *out, const char *name, int layer, size_t rows, size_t columns, float mean,
                         float spread) {
    char *full_name = layer < 0 ? pm_format("%s.weight", name) : pm_format("blk.%d.%s.weight", layer, name);
    size_t offset = out->data.size;
    out->tensor_count++;
    put_text(&out->table, full_name);
    PUT(&out->table, uint32_t, 2);
    PUT(&out->table, uint64_t, columns);
    PUT(&out->table, uint64_t, rows);
    PUT(&out->table, uint32_t, 0);
    PUT(&out->table, uint64_t, offset);
    pm_free(full_name);
    for (size_t i = 0; i < rows * columns; i++)
        PUT(&out->data, float, mean + spread * random_float());
    CHECK(!out->data.failed);
    return (float *)(void *)(out->data.bytes + offset);
}

/* A scripted model's layers add nothing, so that its logits depend on the last token alone. */
static void put_layer(writer *out, int layer, bool scripted) {
    const float spread = 0.2F;
    put_tensor(out, "attn_norm", layer, 1, WIDTH, 1, spread);
    put_tensor(out, "attn_q", layer, WIDTH, WIDTH, 0, spread);
    put_tensor(out, "attn_k", layer, KV_WIDTH, WIDTH, 0, spread);
    float *values = put_tensor(out, "attn_v", layer, KV_WIDTH, WIDTH, 0, spread);
    if (layer == 0)
        values[0] = 30000; /* it meets the column that only TINY_HUGE has */
    put_tensor(out, "attn_output", layer, WIDTH, WIDTH, 0, scripted ? 0 : spread);
    put_tensor(out, "ffn_norm", layer, 1, WIDTH, 1, spread);
    put_tensor(out, "ffn_gate", layer, FEED_FORWARD_WIDTH, WIDTH, 0, spread);
    put_tensor(out, "ffn_up", layer, FEED_FORWARD_WIDTH, WIDTH, 0, spread);
    put_tensor(out, "ffn_down", layer, WIDTH, FEED_FORWARD_WIDTH, 0, scripted ? 0 : spread);
}

static void put_weights(writer *out, const int32_t *script, size_t script_length) {
    static float embedding[TINY_VOCABULARY][WIDTH];
    float *stored = put_tensor(out, "token_embd", -1, TINY_VOCABULARY, WIDTH, 0, 1);
    for (size_t token = 0; token < TINY_VOCABULARY; token++)
        stored[token * WIDTH] = token == TINY_HUGE ? 100 : token == TINY_NAN ? NAN : 0;
    memcpy(embedding, stored, sizeof embedding);
    for (int layer = 0; layer < LAYERS; layer++)
        put_layer(out, layer, script != NULL);
    put_tensor(out, "output_norm", -1, 1, WIDTH, 1, 0);
    float *output = put_tensor(out, "output", -1, TINY_VOCABULARY, WIDTH, 0, script ? 0 : 0.2F);
    for (size_t i = 1; i < script_length; i++)
        memcpy(output + (size_t)script[i] * WIDTH, embedding[script[i - 1]], sizeof embedding[0]);
    if (script)
        output[(size_t)TINY_NAN * WIDTH] = 3e38F; /* it too meets the column that only TINY_HUGE has */
    /* Logits of 0 keep the special tokens out of the likeliest few. */
    const int32_t special[] = {TINY_END, TINY_END_OF_TURN, TINY_HUGE, TINY_NAN};
    for (size_t i = 0; !script && i < PM_COUNT(special); i++)
        memset(output + (size_t)special[i] * WIDTH, 0, sizeof embedding[0]);
}

static void write_file(FILE *file, const int32_t *script, size_t script_length) {
    writer out = {0};
    put_architecture(&out);
    put_tokenizer(&out);
    put_weights(&out, script, script_length);
    pm_string all = {0};
    pm_string_append(&all, "GGUF", 4);
    PUT(&all, uint32_t, 3);
    PUT(&all, uint64_t, out.tensor_count);
    PUT(&all, uint64_t, out.setting_count);
    pm_string_append(&all, out.settings.bytes, out.settings.size);
    pm_string_append(&all, out.table.bytes, out.table.size);
    pm_string_append(&all, (char[ALIGNMENT]){0}, PM_ROUND_UP(all.size, ALIGNMENT) - all.size);
    pm_string_append(&all, out.data.bytes, out.data.size);
    CHECK(!all.failed && fwrite(all.bytes, 1, all.size, file) == all.size);
    pm_free(all.bytes);
    pm_free(out.settings.bytes);
    pm_free(out.table.bytes);
    pm_free(out.data.bytes);
}

static pumice_device *device;
static pm_string notices;

static void keep_notice(void *user, pumice_log_level level, const char *message) {
    (void)user;
    if (level != PUMICE_LOG_DEBUG)
        pm_string_printf(&notices, "%s\n", message);
}

int tiny_notices(const char *text) {
    int count = 0;
    for (const char *found = notices.bytes; found && (found = strstr(found, text)); found++)
        count++;
    return count;
}

static void close_device(void) {
    pumice_device_close(device);
    pm_free(notices.bytes);
}

pumice_device *tiny_device(void) {
    if (device)
        return device;
    const char *select = pm_environment("PUMICE_TEST_DEVICE");
    const pumice_device_desc *desc =
        PUMICE_DESC(pumice_device_desc, .select = select ? select : "llvmpipe", .logger.write = keep_notice);
    pumice_status status = pumice_device_open(desc, &device, &test_error);
    if (status == PUMICE_ERR_NO_DEVICE)
        skip_tests(test_error.message);
    CHECK_OK(status);
    atexit(close_device);
    return device;
}

tiny_model tiny_model_open(const int32_t *script, size_t script_length) {
    pumice_device *target = tiny_device();
    tiny_model tiny = {"tiny model \u043c\u043e\u0434\u0435\u043b\u044c \U0001F30B XXXXXX"};
    int descriptor = mkstemp(tiny.path);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    CHECK(file);
    write_file(file, script, script_length);
    CHECK(fclose(file) == 0);
    CHECK_OK(pumice_tokenizer_open(tiny.path, &tiny.tokenizer, &test_error));
    CHECK_OK(pumice_model_open(target, tiny.path, NULL, &tiny.model, &test_error));
    return tiny;
}

void tiny_model_close(tiny_model *tiny) {
    pumice_model_close(tiny->model);
    pumice_tokenizer_close(tiny->tokenizer);
    CHECK(remove(tiny->path) == 0);
}

void tiny_random_tokens(int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(TINY_FIRST_BYTE + random_bits() % 256);
}

double tiny_log_probability(const float *logits, int32_t token) {
    double sum = 0;
    for (size_t i = 0; i < TINY_VOCABULARY; i++)
        sum += exp((double)logits[i] - logits[token]);
    return -log(sum);
}
