/* From a config.json to the decoder's description. Keys that transformers does not read change nothing there, nor here.
 */
#include "llm/families.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    pm_unary unary;
} ACTIVATIONS[] = {
    {"silu", PM_UNARY_SILU},          {"swish", PM_UNARY_SILU},          {"gelu", PM_UNARY_GELU},
    {"gelu_new", PM_UNARY_GELU_TANH}, {"gelu_fast", PM_UNARY_GELU_TANH}, {"gelu_pytorch_tanh", PM_UNARY_GELU_TANH},
    {"relu", PM_UNARY_RELU},
};

/* A null turns off what an absent key leaves at the family's default. */
static bool is_null(pm_settings config, const char *key) {
    return json_is_null(json_object_get(config.object, key));
}

/* The family's default, if it has one and the key is not null, and else what follows from the other sizes. */
static uint32_t read_derived_size(pm_settings config, const char *key, uint32_t fallback, uint32_t derived) {
    return pm_setting_size(config, key, fallback && !is_null(config, key) ? fallback : derived);
}

static void read_sizes(pm_settings config, const pm_family *family, pm_architecture *model) {
    const char *inner_key = family->traits & PM_TRAIT_QWEN_EXPERTS ? "moe_intermediate_size" : "intermediate_size";
    model->layers = pm_setting_size(config, "num_hidden_layers", family->layers);
    model->width = pm_setting_size(config, "hidden_size", family->width);
    model->feed_forward_width = pm_setting_size(config, inner_key, family->feed_forward_width);
    model->heads = pm_setting_size(config, "num_attention_heads", family->heads);
    model->kv_heads = read_derived_size(config, "num_key_value_heads", family->kv_heads, model->heads);
    model->head_size = read_derived_size(config, "head_dim", family->head_size, model->width / model->heads);
    model->vocabulary = pm_setting_size(config, "vocab_size", family->vocabulary);
    model->context = pm_setting_size(config, "max_position_embeddings", family->context);
}

static void read_activation(pm_settings config, const pm_family *family, pm_architecture *model) {
    const char *key = family->activation_key ? family->activation_key : "hidden_act";
    if (!pm_setting(config, key))
        return;
    const char *name = pm_setting_text(config, key, NULL);
    size_t i = 0;
    while (i < PM_COUNT(ACTIVATIONS) && strcmp(ACTIVATIONS[i].name, name) != 0)
        i++;
    /* The first Gemmas say "gelu" and were trained with its approximation. */
    bool is_misnamed = (family->traits & PM_TRAIT_GEMMA) && !family->activation_key && strcmp(name, "gelu") == 0;
    if (i == PM_COUNT(ACTIVATIONS))
        pm_setting_refuse(config, key);
    else if (!is_misnamed)
        model->activation = ACTIVATIONS[i].unary;
}

static void read_bias_switch(pm_settings config, const char *key, pm_parts parts, pm_architecture *model) {
    if (pm_setting_flag(config, key, false))
        model->biased |= parts;
}

static float read_cap(pm_settings config, const char *key, float fallback) {
    if (pm_setting(config, key))
        return pm_setting_real(config, key, PM_REQUIRED);
    return is_null(config, key) ? 0 : fallback;
}

static void read_scales(pm_settings config, const pm_family *family, pm_architecture *model) {
    if (family->traits & PM_TRAIT_OWN_SCORE_SCALE) {
        model->attention_scale = 1 / sqrtf(pm_setting_real(config, "query_pre_attn_scalar", (float)family->head_size));
        model->logit_cap = read_cap(config, "final_logit_softcapping", family->logit_cap);
    }
    if (family->attention_cap > 0)
        model->attention_cap = read_cap(config, "attn_logit_softcapping", family->attention_cap);
    else
        pm_setting_refuse(config, "attn_logit_softcapping");
}

static void read_layer_types(pm_settings config, const pm_family *family, pm_architecture *model) {
    const json_t *types = pm_setting(config, "layer_types");
    bool fits = json_array_size(types) == model->layers;
    for (uint32_t i = 0; fits && i < PM_MIN(model->layers, PM_MAX_LAYERS); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        bool windowed = type && strcmp(type, "sliding_attention") == 0;
        fits = windowed ? model->window > 0 : type && strcmp(type, "full_attention") == 0;
        if (family->traits & PM_TRAIT_LAYER_TYPES)
            model->windowed[i] = windowed;
        fits &= windowed == model->windowed[i];
    }
    if (!fits)
        pm_setting_refuse(config, "layer_types");
}

static void read_windows(pm_settings config, const pm_family *family, pm_architecture *model) {
    const char *key = "sliding_window";
    bool is_on = !(family->traits & PM_TRAIT_WINDOW_SWITCH) || pm_setting_flag(config, "use_sliding_window", false);
    if (!(family->traits & PM_TRAIT_WINDOWS))
        pm_setting_refuse(config, key);
    else if (is_on && !is_null(config, key) && (family->window || pm_setting(config, key)))
        model->window = pm_setting_size(config, key, family->window);

    uint32_t first = family->first_windowed;
    uint32_t period = family->window_period;
    if (first && model->window)
        first = pm_setting_count(config, "max_window_layers", first);
    if (family->traits & PM_TRAIT_LOCAL_ROPE)
        period = pm_setting_size(config, "sliding_window_pattern", period);
    pm_mark_windowed_layers(model, first, period);
    if (pm_setting(config, "layer_types"))
        read_layer_types(config, family, model);
    else if (period > 1 && !model->window)
        pm_setting_size(config, key, PM_REQUIRED);
}

static void read_experts(pm_settings config, const pm_family *family, pm_architecture *model) {
    const char *count_key = pm_setting(config, "num_local_experts") ? "num_local_experts" : "num_experts";
    model->experts = pm_setting_size(config, count_key, family->experts);
    model->chosen_experts = pm_setting_size(config, "num_experts_per_tok", family->chosen_experts);
    if (!(family->traits & PM_TRAIT_QWEN_EXPERTS))
        return;
    model->normalises_choice = pm_setting_flag(config, "norm_topk_prob", false);
    pm_setting_expect(config, "decoder_sparse_step", 1);
    if (json_array_size(pm_setting(config, "mlp_only_layers")) > 0)
        pm_setting_refuse(config, "mlp_only_layers");
}

static void refuse_the_rest(pm_settings config, const pm_family *family) {
    pm_setting_expect(config, "is_causal", true);
    pm_setting_expect(config, "use_bidirectional_attention", false);
    pm_setting_expect(config, "qk_layernorm", false);
    pm_setting_refuse(config, "attention_chunk_size");
    pm_setting_refuse(config, "per_layer_config");
    pm_setting_refuse(config, "quantization_config");
    const json_t *code = json_object_get(pm_setting(config, "auto_map"), "AutoModelForCausalLM");
    if (code && !(family->own_code && json_is_string(code) && strstr(json_string_value(code), family->own_code)))
        pm_setting_refuse(config, "auto_map");
}

static void read_decoder(pm_settings config, const pm_family *family, pm_architecture *model) {
    read_sizes(config, family, model);
    pm_family_describe(family, model);
    model->norm_epsilon =
        pm_setting_real(config, model->centres ? "layer_norm_eps" : "rms_norm_eps", family->norm_epsilon);
    model->gain_offset = family->traits & PM_TRAIT_GEMMA ? 1 : 0;
    read_activation(config, family, model);
    read_bias_switch(config, "attention_bias", family->switched_biases & ~PM_GATE_UP_DOWN, model);
    read_bias_switch(config, "mlp_bias", family->switched_biases & PM_GATE_UP_DOWN, model);
    read_scales(config, family, model);
    read_windows(config, family, model);
    pm_read_config_ropes(config, family, model);
    if (family->experts)
        read_experts(config, family, model);
    refuse_the_rest(config, family);
}

void pm_read_config(pm_settings config, pm_architecture *model) {
    const char *model_type = pm_setting_text(config, "model_type", NULL);
    bool also_sees = strcmp(model_type, "gemma3") == 0;
    const pm_family *family = pm_family_by_model_type(also_sees ? "gemma3_text" : model_type);
    if (!family) {
        pm_setting_refuse(config, "model_type");
        return;
    }
    model->may_tie = pm_setting_flag(config, "tie_word_embeddings", family->traits & PM_TRAIT_TIED);
    if (also_sees) {
        refuse_the_rest(config, family);
        config.object = pm_setting(config, "text_config");
    }
    read_decoder(config, family, model);
}
