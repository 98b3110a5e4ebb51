/* A CMF file's header, said as the config.json and the tokenizer_config.json of a Hugging Face folder. */
#include "checkpoint/contents.h"
#include "checkpoint/settings.h"

#include <string.h>

/* CMF's sizes, and transformers' names for them. */
static const char *const SIZES[][2] = {
    {"hidden_size", "hidden_size"},
    {"intermediate_size", "intermediate_size"},
    {"num_layers", "num_hidden_layers"},
    {"num_attention_heads", "num_attention_heads"},
    {"num_kv_heads", "num_key_value_heads"},
    {"head_dim", "head_dim"},
    {"vocab_size", "vocab_size"},
    {"max_position_embeddings", "max_position_embeddings"},
};

/* Every key of `arch` bears on the arithmetic, so one that is not listed here is refused. */
static const char *const KNOWN_KEYS[] = {"arch_name",
                                         "hidden_size",
                                         "intermediate_size",
                                         "num_layers",
                                         "num_attention_heads",
                                         "num_kv_heads",
                                         "head_dim",
                                         "vocab_size",
                                         "max_position_embeddings",
                                         "rms_norm_eps",
                                         "rope_theta",
                                         "tie_word_embeddings",
                                         "layer_types",
                                         "norm_style",
                                         "hidden_act",
                                         "partial_rotary_factor",
                                         "yarn",
                                         "num_loops",
                                         "embed_multiplier",
                                         "logit_multiplier",
                                         NULL};
static const char *const YARN_KEYS[] = {
    "factor", "original_max_position_embeddings", "beta_fast", "beta_slow", "attention_factor", NULL};
static const char *const FAMILIES[] = {"llama", "mistral", "qwen2", "qwen3", NULL};

/* The first is the default. */
static const char *choose_text(pm_settings settings, const char *key, const char *const *allowed) {
    const char *text = pm_setting_text(settings, key, allowed[0]);
    while (*allowed && strcmp(*allowed, text) != 0)
        allowed++;
    if (!*allowed)
        pm_setting_refuse(settings, key);
    return text;
}

static void refuse_other_arithmetic(pm_settings arch) {
    choose_text(arch, "norm_style", (const char *[]){"qwen", NULL});
    choose_text(arch, "hidden_act", (const char *[]){"silu", NULL});
    const json_t *layers = pm_setting(arch, "layer_types");
    if (!json_is_array(layers))
        pm_setting_refuse(arch, "layer_types");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *type = json_string_value(json_array_get(layers, i));
        if (!type || strcmp(type, "FullAttention") != 0)
            pm_setting_refuse(arch, "layer_types");
    }
    pm_setting_expect(arch, "partial_rotary_factor", 1);
    pm_setting_expect(arch, "num_loops", 1);
    pm_setting_expect(arch, "embed_multiplier", 1);
    pm_setting_expect(arch, "logit_multiplier", 1);
    pm_settings_refuse_unknown(arch, KNOWN_KEYS);
}

static json_t *rope_scaling(pm_settings arch) {
    pm_settings yarn = {pm_setting(arch, "yarn"), "", arch.error};
    if (!yarn.object)
        return json_null();
    pm_settings_refuse_unknown(yarn, YARN_KEYS);
    return json_pack("{s:s, s:f, s:f, s:f, s:f, s:f}", "rope_type", "yarn", "factor",
                     pm_setting_real(yarn, "factor", PM_REQUIRED), YARN_KEYS[1],
                     (double)pm_setting_size(yarn, YARN_KEYS[1], PM_REQUIRED), "beta_fast",
                     pm_setting_real(yarn, "beta_fast", 32), "beta_slow", pm_setting_real(yarn, "beta_slow", 1),
                     "attention_factor", pm_setting_real(yarn, "attention_factor", 1));
}

/* NULL when out of memory. CMF has no setting for biases: they apply where they exist. */
static json_t *make_config(const pm_checkpoint *checkpoint, pm_settings arch, const json_t *end_tokens) {
    pm_setting_text(arch, "arch_name", NULL);
    const char *family = choose_text(arch, "arch_name", FAMILIES);
    refuse_other_arithmetic(arch);
    size_t index = 0;
    json_t *config = json_pack("{s:s, s:f, s:f, s:b, s:b, s:n, s:O*, s:o}", "model_type", family, "rms_norm_eps",
                               pm_setting_real(arch, "rms_norm_eps", PM_REQUIRED), "rope_theta",
                               pm_setting_real(arch, "rope_theta", 10000), "tie_word_embeddings",
                               pm_setting_flag(arch, "tie_word_embeddings", false), "attention_bias",
                               pm_checkpoint_find_tensor(checkpoint, "model.layers.0.self_attn.o_proj.bias", &index),
                               "sliding_window", "eos_token_id", end_tokens, "rope_scaling", rope_scaling(arch));
    for (size_t i = 0; i < PM_COUNT(SIZES); i++) {
        if (json_object_set_new(config, SIZES[i][1], json_real(pm_setting_size(arch, SIZES[i][0], PM_REQUIRED))) != 0) {
            json_decref(config);
            return NULL;
        }
    }
    return config;
}

pumice_status pm_cmf_present_header(pm_checkpoint *checkpoint, const json_t *header, pumice_error *err) {
    pumice_error failure = {0};
    pm_settings top = {header, "", &failure};
    pm_setting_refuse(top, "shard");
    pm_settings tokens = {pm_setting(top, "tokenizer_config"), "", &failure};
    const json_t *end_tokens = pm_setting(tokens, "eos_token_ids");
    checkpoint->settings = make_config(checkpoint, (pm_settings){pm_setting(top, "arch"), "", &failure}, end_tokens);
    if (failure.status != PUMICE_OK)
        return pm_fail(err, failure.status, "%s", failure.message);
    /* The special tokens are named by their ids. */
    checkpoint->made_files =
        json_pack("{s:O, s:{s:O*, s:O*, s:O*, s:O*}}", "config.json", checkpoint->settings, "tokenizer_config.json",
                  "chat_template", pm_setting(tokens, "chat_template"), "bos_token", pm_setting(tokens, "bos_token_id"),
                  "eos_token", json_array_get(end_tokens, 0), "pad_token", pm_setting(tokens, "pad_token_id"));
    return checkpoint->made_files ? PUMICE_OK : pm_fail_memory(err);
}
