/* From a GGUF file's metadata to the decoder's description. */
#include "llm/families.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Every key under an architecture's prefix bears on its arithmetic, so one that is not listed here is refused. */
static const char *const KEYS[] = {
    "block_count",
    "embedding_length",
    "feed_forward_length",
    "context_length",
    "vocab_size",
    "tensor_data_layout",
    "expert_count",
    "expert_used_count",
    "expert_feed_forward_length",
    "expert_shared_feed_forward_length",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.value_length",
    "attention.layer_norm_epsilon",
    "attention.layer_norm_rms_epsilon",
    "attention.causal",
    "attention.sliding_window",
    "attention.sliding_window_pattern",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.freq_base_swa",
    "rope.scale_linear",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.attn_factor",
    "rope.scaling.original_context_length",
    "rope.scaling.finetuned",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "rope.scaling.yarn_ext_factor",
    "rope.scaling.yarn_truncate",
    NULL,
};

/* A number above 0, or 0 for something that is turned off. */
static float read_switchable(pm_settings settings, const char *key, float fallback) {
    const json_t *value = pm_setting(settings, key);
    if (!value)
        return fallback;
    return json_is_number(value) && json_number_value(value) == 0 ? 0 : pm_setting_real(settings, key, PM_REQUIRED);
}

static void read_sizes(pm_settings settings, pm_architecture *model) {
    model->layers = pm_setting_size(settings, "block_count", PM_REQUIRED);
    model->width = pm_setting_size(settings, "embedding_length", PM_REQUIRED);
    const char *expert_key = "expert_feed_forward_length";
    model->feed_forward_width =
        pm_setting_size(settings, pm_setting(settings, expert_key) ? expert_key : "feed_forward_length", PM_REQUIRED);
    model->heads = pm_setting_size(settings, "attention.head_count", PM_REQUIRED);
    model->kv_heads = pm_setting_size(settings, "attention.head_count_kv", model->heads);
    model->head_size = pm_setting_size(settings, "attention.key_length", model->width / model->heads);
    model->context = pm_setting_size(settings, "context_length", PM_REQUIRED);
    pm_setting_expect(settings, "attention.value_length", model->head_size);
}

static void read_yarn(pm_settings settings, pm_rope *rope) {
    rope->scaling = PM_ROPE_YARN;
    rope->high_turns = pm_setting_real(settings, "rope.scaling.yarn_beta_fast", PM_YARN_HIGH_TURNS);
    rope->low_turns = pm_setting_real(settings, "rope.scaling.yarn_beta_slow", PM_YARN_LOW_TURNS);
    rope->blends_whole_pairs = pm_setting_flag(settings, "rope.scaling.yarn_truncate", true);
    pm_setting_expect(settings, "rope.scaling.yarn_ext_factor", 1);
    /* The converter writes transformers' attention_factor here, which is the magnitude, or else vLLM's attn_factor,
     * which multiplies it. Only the latter is ever below 1. */
    const char *key = "rope.scaling.yarn_attn_factor";
    if (pm_setting_real(settings, key, 1) < 1)
        pm_setting_refuse(settings, key);
    rope->magnitude *= pm_setting_real(settings, key, pm_yarn_magnitude(rope->factor, 1));
}

/* Llama 3's scaling and LongRoPE come as tensors of divisors. */
static void read_rope(pm_settings settings, uint32_t context, pm_rope *rope) {
    rope->base = pm_setting_real(settings, "rope.freq_base", PM_DEFAULT_ROPE_BASE);
    rope->magnitude = pm_setting_real(settings, "rope.scaling.attn_factor", 1);
    rope->original_context = pm_setting_size(settings, "rope.scaling.original_context_length", context);
    const char *type = pm_setting_text(settings, "rope.scaling.type", "linear");
    if (strcmp(type, "none") == 0)
        return;
    rope->scaling = PM_ROPE_LINEAR;
    float factor = read_switchable(settings, "rope.scaling.factor", read_switchable(settings, "rope.scale_linear", 0));
    rope->factor = factor > 0 ? factor : 1;
    if (strcmp(type, "yarn") == 0)
        read_yarn(settings, rope);
    else if (strcmp(type, "longrope") == 0)
        rope->has_divisors = true;
    else if (strcmp(type, "linear") != 0)
        pm_setting_refuse(settings, "rope.scaling.type");
}

static void read_ropes(pm_settings settings, const pm_family *family, pm_architecture *model) {
    if (family->traits & PM_TRAIT_PERMUTED_IN_GGUF)
        model->pairing = PM_PAIR_ADJACENT;
    model->rotary_size = pm_setting_size(settings, "rope.dimension_count", model->head_size);
    if (family->rotary_share == 0)
        pm_setting_expect(settings, "rope.dimension_count", model->head_size);
    read_rope(settings, model->context, &model->ropes[0]);
    if (family->traits & PM_TRAIT_LOCAL_ROPE)
        model->ropes[model->rope_count++] =
            (pm_rope){pm_setting_real(settings, "rope.freq_base_swa", PM_DEFAULT_ROPE_BASE), .magnitude = 1};
    else
        pm_setting_expect(settings, "rope.freq_base_swa", model->ropes[0].base);
}

static void read_windows(pm_settings settings, const pm_family *family, pm_architecture *model) {
    const char *key = "attention.sliding_window";
    /* GGUF has no word for the first windowed layer, and Gemma 3 omits the window when no layer has one. */
    if (family->first_windowed)
        pm_setting_expect(settings, key, 0);
    bool has_default = family->window_period && !(family->traits & PM_TRAIT_LOCAL_ROPE);
    model->window = pm_setting_count(settings, key, has_default ? family->window : 0);
    pm_mark_windowed_layers(model, 0,
                            pm_setting_count(settings, "attention.sliding_window_pattern", family->window_period));
}

static void read_decoder(pm_settings settings, const pm_family *family, pm_architecture *model) {
    read_sizes(settings, model);
    pm_family_describe(family, model);
    model->may_tie = true;
    model->maybe_biased = family->switched_biases;
    const char *epsilon_key = model->centres ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
    model->norm_epsilon = pm_setting_real(settings, epsilon_key, PM_REQUIRED);
    if (model->layers == family->layers_scaled_by_width)
        model->attention_scale = sqrtf((float)model->heads / (float)model->width);
    model->attention_cap = read_switchable(settings, "attn_logit_softcapping", family->attention_cap);
    model->logit_cap = read_switchable(settings, "final_logit_softcapping", family->logit_cap);
    read_windows(settings, family, model);
    read_ropes(settings, family, model);
    if (family->experts) {
        model->experts = pm_setting_size(settings, "expert_count", PM_REQUIRED);
        model->chosen_experts = pm_setting_size(settings, "expert_used_count", PM_REQUIRED);
    }
    pm_setting_expect(settings, "expert_count", model->experts);
    pm_setting_expect(settings, "expert_used_count", model->chosen_experts);
    pm_setting_expect(settings, "expert_shared_feed_forward_length", 0);
    pm_setting_expect(settings, "attention.causal", true);
    const char *layout = "Meta AI original pth";
    if (strcmp(pm_setting_text(settings, "tensor_data_layout", layout), layout) != 0)
        pm_setting_refuse(settings, "tensor_data_layout");
    pm_settings_refuse_unknown(settings, KEYS);
}

void pm_read_metadata(pm_settings metadata, pm_architecture *model) {
    const char *name = pm_setting_text(metadata, "general.architecture", NULL);
    char prefix[32];
    (void)snprintf(prefix, sizeof prefix, "%s.", name);
    pm_settings settings = {metadata.object, prefix, metadata.error};
    const pm_family *family = pm_family_by_gguf_name(name, json_number_value(pm_setting(settings, "expert_count")) > 0);
    if (family)
        read_decoder(settings, family, model);
    else
        pm_setting_refuse(metadata, "general.architecture");
}
