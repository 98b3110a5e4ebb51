/* The families of models: what each fixes about the decoder, and what its files mean when they are silent. */
#pragma once

#include "checkpoint/settings.h"
#include "llm/architecture.h"

/* Ways in which a family differs, beyond its parts. */
enum {
    PM_TRAIT_LAYER_NORMS = 1 << 0,
    PM_TRAIT_GEMMA = 1 << 1, /* scales the embedding by the root of the width, and stores gains less 1 but in GGUF */
    PM_TRAIT_TIED = 1 << 2,  /* unless config.json says otherwise */
    PM_TRAIT_PERMUTED_IN_GGUF = 1 << 3, /* where the pairs of a query or key head are side by side */
    PM_TRAIT_LOCAL_ROPE = 1 << 4,       /* windowed layers have a RoPE of their own */
    PM_TRAIT_WINDOWS = 1 << 5,
    PM_TRAIT_WINDOW_SWITCH = 1 << 6,   /* its window counts only under use_sliding_window */
    PM_TRAIT_LAYER_TYPES = 1 << 7,     /* layer_types may say which layers are windowed */
    PM_TRAIT_OWN_SCORE_SCALE = 1 << 8, /* query_pre_attn_scalar takes the head size's place in the scores' scale */
    PM_TRAIT_OLD_LONGROPE_NAMES = 1 << 9,
    PM_TRAIT_QWEN_EXPERTS = 1 << 10, /* have keys of their own for their width and for normalising the choice */
};

/* Numbers are what an absent setting stands for. Where one is 0, the setting has no default of the family's own. */
typedef struct pm_family {
    const char *name, *model_type, *gguf_name;
    uint32_t traits;
    pm_parts parts, biased;
    pm_parts switched_biases; /* those that attention_bias and mlp_bias turn on */
    pm_unary activation;
    const char *activation_key;
    const char *own_code; /* the class that the family's makers ship beside their weights, a copy of transformers' */

    uint32_t layers, width, feed_forward_width, heads, kv_heads, head_size, vocabulary, context;
    float norm_epsilon, rope_base;
    float rotary_share; /* 0 where all of a head must turn */
    uint32_t original_context;
    uint32_t experts, chosen_experts;
    float attention_cap, logit_cap;
    uint32_t window;
    uint32_t window_period;  /* the last layer of each so many has no window */
    uint32_t first_windowed; /* the layers before it have none */
    /* GGUF omits query_pre_attn_scalar. It is width / heads in the model of so many layers, else the head size. */
    uint32_t layers_scaled_by_width;
} pm_family;

/* NULL for a name that is unknown. Mixtral goes by Llama's name in GGUF. */
const pm_family *pm_family_by_model_type(const char *model_type);
const pm_family *pm_family_by_gguf_name(const char *name, bool has_experts);

/* Fills in what the family fixes, in a description that has its sizes. */
void pm_family_describe(const pm_family *family, pm_architecture *model);
/* Gives a window to the layers from `first` on, but for the last of each `period` unless that is 0. */
void pm_mark_windowed_layers(pm_architecture *model, uint32_t first, uint32_t period);

/* The readers of each format. Failures stay in the settings. */
void pm_read_config(pm_settings config, pm_architecture *model);
void pm_read_config_ropes(pm_settings config, const pm_family *family, pm_architecture *model);
void pm_read_metadata(pm_settings metadata, pm_architecture *model);

#define PM_DEFAULT_ROPE_BASE 10000.0F
#define PM_YARN_HIGH_TURNS 32.0F
#define PM_YARN_LOW_TURNS 1.0F
