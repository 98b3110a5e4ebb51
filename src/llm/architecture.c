/* From GGUF metadata or a config.json to the decoder's description. */
#include "llm/architecture.h"

#include "checkpoint/settings.h"

#include <math.h>
#include <string.h>

#define DEFAULT_ROPE_BASE 10000.0F

static void expect_text(pm_settings settings, const char *key, const char *fallback, const char *value) {
    if (strcmp(pm_setting_text(settings, key, fallback), value) != 0)
        pm_setting_refuse(settings, key);
}

/* Every key under an architecture's prefix bears on its arithmetic, so one that is not listed here is refused. */
static const char *const GGUF_KEYS[] = {
    "block_count",
    "embedding_length",
    "feed_forward_length",
    "context_length",
    "vocab_size",
    "tensor_data_layout",
    "expert_count",
    "expert_used_count",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.value_length",
    "attention.layer_norm_rms_epsilon",
    "attention.causal",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.scale_linear",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.attn_factor",
    "rope.scaling.original_context_length",
    "rope.scaling.finetuned",
    NULL,
};

static pm_rope read_gguf_rope(pm_settings settings) {
    pm_rope rope = {.base = pm_setting_real(settings, "rope.freq_base", DEFAULT_ROPE_BASE)};
    if (strcmp(pm_setting_text(settings, "rope.scaling.type", "linear"), "none") != 0) {
        expect_text(settings, "rope.scaling.type", "linear", "linear");
        rope.scaling = PM_ROPE_LINEAR;
        rope.factor =
            pm_setting_real(settings, "rope.scaling.factor", pm_setting_real(settings, "rope.scale_linear", 1));
    }
    pm_setting_expect(settings, "rope.scaling.attn_factor", 1);
    return rope;
}

static void read_gguf(pm_settings settings, pm_architecture *model) {
    expect_text(settings, "general.architecture", NULL, "llama");
    settings.prefix = "llama.";
    model->layers = pm_setting_size(settings, "block_count", PM_REQUIRED);
    model->width = pm_setting_size(settings, "embedding_length", PM_REQUIRED);
    model->feed_forward_width = pm_setting_size(settings, "feed_forward_length", PM_REQUIRED);
    model->heads = pm_setting_size(settings, "attention.head_count", PM_REQUIRED);
    model->kv_heads = pm_setting_size(settings, "attention.head_count_kv", model->heads);
    model->head_size = pm_setting_size(settings, "attention.key_length", model->width / model->heads);
    model->context = pm_setting_size(settings, "context_length", PM_REQUIRED);
    model->norm_epsilon = pm_setting_real(settings, "attention.layer_norm_rms_epsilon", PM_REQUIRED);
    model->may_tie = true;
    model->pairing = PM_PAIR_ADJACENT;
    model->rope = read_gguf_rope(settings);

    pm_setting_expect(settings, "attention.value_length", model->head_size);
    pm_setting_expect(settings, "rope.dimension_count", model->head_size);
    pm_setting_expect(settings, "attention.causal", true);
    pm_setting_expect(settings, "expert_count", 0);
    pm_setting_expect(settings, "expert_used_count", 0);
    expect_text(settings, "tensor_data_layout", "Meta AI original pth", "Meta AI original pth");
    pm_settings_refuse_unknown(settings, GGUF_KEYS);
}

/* Before version 5, transformers wrote rope_scaling with rope_theta beside it; since then rope_parameters has both. */
static pm_rope read_config_rope(pm_settings config, uint32_t context) {
    const char *key = pm_setting(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    pm_settings settings = {pm_setting(config, key), "", config.error};
    if (!json_is_object(settings.object))
        pm_setting_refuse(config, key);
    pm_setting_expect(config, "partial_rotary_factor", 1);
    pm_setting_expect(settings, "partial_rotary_factor", 1);

    pm_rope rope = {
        .base = pm_setting_real(settings, "rope_theta", pm_setting_real(config, "rope_theta", DEFAULT_ROPE_BASE))};
    const char *type_key = pm_setting(settings, "rope_type") ? "rope_type" : "type";
    const char *type = pm_setting_text(settings, type_key, "default");
    if (strcmp(type, "linear") == 0) {
        rope.scaling = PM_ROPE_LINEAR;
        rope.factor = pm_setting_real(settings, "factor", PM_REQUIRED);
    } else if (strcmp(type, "llama3") == 0) {
        rope.scaling = PM_ROPE_LLAMA3;
        rope.factor = pm_setting_real(settings, "factor", PM_REQUIRED);
        rope.low_turns = pm_setting_real(settings, "low_freq_factor", PM_REQUIRED);
        rope.high_turns = pm_setting_real(settings, "high_freq_factor", PM_REQUIRED);
        const char *original = "original_max_position_embeddings";
        rope.original_context = (float)pm_setting_size(config, original, pm_setting_size(settings, original, context));
    } else {
        expect_text(settings, type_key, "default", "default");
    }
    return rope;
}

/* The fallbacks are transformers' own. Keys that its Llama does not read change nothing there, nor here. */
static void read_config(pm_settings config, pm_architecture *model) {
    expect_text(config, "model_type", NULL, "llama");
    model->layers = pm_setting_size(config, "num_hidden_layers", 32);
    model->width = pm_setting_size(config, "hidden_size", 4096);
    model->feed_forward_width = pm_setting_size(config, "intermediate_size", 11008);
    model->heads = pm_setting_size(config, "num_attention_heads", 32);
    model->kv_heads = pm_setting_size(config, "num_key_value_heads", model->heads);
    model->head_size = pm_setting_size(config, "head_dim", model->width / model->heads);
    model->vocabulary = pm_setting_size(config, "vocab_size", 32000);
    model->context = pm_setting_size(config, "max_position_embeddings", 2048);
    model->norm_epsilon = pm_setting_real(config, "rms_norm_eps", 1e-6F);
    model->may_tie = pm_setting_flag(config, "tie_word_embeddings", false);
    model->pairing = PM_PAIR_HALVES;
    model->rope = read_config_rope(config, model->context);

    expect_text(config, "hidden_act", "silu", "silu");
    pm_setting_expect(config, "attention_bias", false);
    pm_setting_expect(config, "mlp_bias", false);
    pm_setting_expect(config, "rope_interleaved", false);
    pm_setting_expect(config, "is_causal", true);
    pm_setting_refuse(config, "sliding_window");
    pm_setting_refuse(config, "attention_chunk_size");
    pm_setting_refuse(config, "quantization_config");
    if (json_object_get(pm_setting(config, "auto_map"), "AutoModelForCausalLM"))
        pm_setting_refuse(config, "auto_map");
}

pumice_status pm_architecture_read(const pm_checkpoint *checkpoint, pm_architecture *architecture, pumice_error *err) {
    pumice_error failure = {0};
    pm_settings settings = {pm_checkpoint_settings(checkpoint), "", &failure};
    *architecture = (pm_architecture){0};
    if (pm_checkpoint_kind_of(checkpoint) == PM_CHECKPOINT_GGUF)
        read_gguf(settings, architecture);
    else
        read_config(settings, architecture);
    if (failure.status != PUMICE_OK)
        return pm_fail(err, failure.status, "%s", failure.message);

    if (architecture->heads % architecture->kv_heads != 0)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%u query heads cannot share %u key/value heads", architecture->heads,
                       architecture->kv_heads);
    if (architecture->head_size % 2 != 0 || architecture->head_size > UINT32_MAX / architecture->heads)
        return pm_fail(err, PUMICE_ERR_FORMAT, "%u heads of %u values are impossible", architecture->heads,
                       architecture->head_size);
    architecture->attention_scale = (float)(1 / sqrt(architecture->head_size));
    return PUMICE_OK;
}
