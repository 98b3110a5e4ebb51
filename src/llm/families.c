/* One entry for each family. The defaults are those of transformers' configuration classes. */
#include "llm/families.h"

#include <math.h>
#include <string.h>

#define ATTENTION (PM_QUERY_KEY_VALUE | PM_PART(ATTENTION_OUTPUT))
#define CORE (PM_PART(EMBEDDING) | PM_PART(ATTENTION_NORM) | ATTENTION | PM_PART(OUTPUT_NORM) | PM_PART(OUTPUT))
#define DENSE (CORE | PM_PART(FEED_FORWARD_NORM) | PM_GATE_UP_DOWN)
#define SPARSE (CORE | PM_PART(FEED_FORWARD_NORM) | PM_PART(ROUTER) | PM_EXPERTS)
#define PARALLEL (CORE | PM_PART(UP) | PM_PART(DOWN))
#define HEAD_NORMS (PM_PART(QUERY_NORM) | PM_PART(KEY_NORM))
#define BRANCH_NORMS (PM_PART(ATTENTION_OUTPUT_NORM) | PM_PART(DOWN_NORM))

#define QWEN_WINDOWS (PM_TRAIT_WINDOWS | PM_TRAIT_WINDOW_SWITCH)
#define LATER_GEMMA \
    (PM_TRAIT_GEMMA | PM_TRAIT_TIED | PM_TRAIT_WINDOWS | PM_TRAIT_LAYER_TYPES | PM_TRAIT_OWN_SCORE_SCALE)

/* clang-format off */
static const pm_family FAMILIES[] = {
    {"Llama", "llama", "llama", PM_TRAIT_PERMUTED_IN_GGUF,
     DENSE, .switched_biases = ATTENTION | PM_GATE_UP_DOWN,
     .layers = 32, .width = 4096, .feed_forward_width = 11008, .heads = 32,
     .vocabulary = 32000, .context = 2048, .norm_epsilon = 1e-6F},

    {"Mistral", "mistral", "llama", PM_TRAIT_PERMUTED_IN_GGUF | PM_TRAIT_WINDOWS | PM_TRAIT_LAYER_TYPES,
     DENSE,
     .layers = 32, .width = 4096, .feed_forward_width = 14336, .heads = 32, .kv_heads = 8,
     .vocabulary = 32000, .context = 131072, .norm_epsilon = 1e-6F, .window = 4096},

    {"Mixtral", "mixtral", "llama", PM_TRAIT_PERMUTED_IN_GGUF | PM_TRAIT_WINDOWS,
     SPARSE,
     .layers = 32, .width = 4096, .feed_forward_width = 14336, .heads = 32, .kv_heads = 8,
     .vocabulary = 32000, .context = 131072, .norm_epsilon = 1e-5F, .rope_base = 1e6F,
     .experts = 8, .chosen_experts = 2},

    {"Qwen2", "qwen2", "qwen2", QWEN_WINDOWS | PM_TRAIT_LAYER_TYPES,
     DENSE, .biased = PM_QUERY_KEY_VALUE,
     .layers = 32, .width = 4096, .feed_forward_width = 22016, .heads = 32, .kv_heads = 32,
     .vocabulary = 151936, .context = 32768, .norm_epsilon = 1e-6F, .window = 4096, .first_windowed = 28},

    {"Qwen3", "qwen3", "qwen3", QWEN_WINDOWS | PM_TRAIT_LAYER_TYPES,
     DENSE | HEAD_NORMS, .switched_biases = ATTENTION,
     .layers = 32, .width = 4096, .feed_forward_width = 22016, .heads = 32, .kv_heads = 32, .head_size = 128,
     .vocabulary = 151936, .context = 32768, .norm_epsilon = 1e-6F, .window = 4096, .first_windowed = 28},

    {"Qwen3-MoE", "qwen3_moe", "qwen3moe", QWEN_WINDOWS | PM_TRAIT_QWEN_EXPERTS,
     SPARSE | HEAD_NORMS, .switched_biases = ATTENTION,
     .layers = 24, .width = 2048, .feed_forward_width = 768, .heads = 32, .kv_heads = 4,
     .vocabulary = 151936, .context = 32768, .norm_epsilon = 1e-6F, .window = 4096,
     .experts = 128, .chosen_experts = 8},

    {"Gemma", "gemma", "gemma", PM_TRAIT_GEMMA | PM_TRAIT_TIED,
     DENSE, .switched_biases = ATTENTION, .activation = PM_UNARY_GELU_TANH,
     .layers = 28, .width = 3072, .feed_forward_width = 24576, .heads = 16, .kv_heads = 16, .head_size = 256,
     .vocabulary = 256000, .context = 8192, .norm_epsilon = 1e-6F},

    {"Gemma 2", "gemma2", "gemma2", LATER_GEMMA,
     DENSE | BRANCH_NORMS, .switched_biases = ATTENTION,
     .activation = PM_UNARY_GELU_TANH, .activation_key = "hidden_activation",
     .layers = 26, .width = 2304, .feed_forward_width = 9216, .heads = 8, .kv_heads = 4, .head_size = 256,
     .vocabulary = 256000, .context = 8192, .norm_epsilon = 1e-6F, .attention_cap = 50, .logit_cap = 30,
     .window = 4096, .window_period = 2, .layers_scaled_by_width = 46},

    {"Gemma 3", "gemma3_text", "gemma3", LATER_GEMMA | PM_TRAIT_LOCAL_ROPE,
     DENSE | BRANCH_NORMS | HEAD_NORMS, .switched_biases = ATTENTION,
     .activation = PM_UNARY_GELU_TANH, .activation_key = "hidden_activation",
     .layers = 26, .width = 2304, .feed_forward_width = 9216, .heads = 8, .kv_heads = 4, .head_size = 256,
     .vocabulary = 262208, .context = 131072, .norm_epsilon = 1e-6F, .rope_base = 1e6F,
     .window = 4096, .window_period = 6, .layers_scaled_by_width = 62},

    {"Phi", "phi", "phi2", PM_TRAIT_LAYER_NORMS,
     PARALLEL, .biased = PARALLEL & ~PM_PART(EMBEDDING),
     .activation = PM_UNARY_GELU_TANH, .own_code = "modeling_phi.PhiForCausalLM",
     .layers = 24, .width = 2048, .feed_forward_width = 8192, .heads = 32,
     .vocabulary = 51200, .context = 2048, .norm_epsilon = 1e-5F, .rotary_share = 0.5F},

    {"Phi-3", "phi3", "phi3", PM_TRAIT_WINDOWS | PM_TRAIT_OLD_LONGROPE_NAMES,
     DENSE, .own_code = "modeling_phi3.Phi3ForCausalLM",
     .layers = 32, .width = 3072, .feed_forward_width = 8192, .heads = 32,
     .vocabulary = 32064, .context = 4096, .norm_epsilon = 1e-5F, .rotary_share = 1, .original_context = 4096},
};
/* clang-format on */

const pm_family *pm_family_by_model_type(const char *model_type) {
    for (size_t i = 0; i < PM_COUNT(FAMILIES); i++)
        if (strcmp(FAMILIES[i].model_type, model_type) == 0)
            return &FAMILIES[i];
    return NULL;
}

const pm_family *pm_family_by_gguf_name(const char *name, bool has_experts) {
    const pm_family *found = NULL;
    for (size_t i = 0; i < PM_COUNT(FAMILIES); i++)
        if (strcmp(FAMILIES[i].gguf_name, name) == 0 && (!found || (has_experts && FAMILIES[i].experts)))
            found = &FAMILIES[i];
    return found;
}

void pm_family_describe(const pm_family *family, pm_architecture *model) {
    model->family = family->name;
    model->parts = family->parts;
    model->biased = family->biased;
    model->centres = family->traits & PM_TRAIT_LAYER_NORMS;
    model->activation = family->activation;
    model->embedding_scale = family->traits & PM_TRAIT_GEMMA ? sqrtf((float)model->width) : 1;
    model->attention_scale = (float)(1 / sqrt(model->head_size));
    model->pairing = PM_PAIR_HALVES;
    model->normalises_choice = true;
    model->rope_count = 1;
}

void pm_mark_windowed_layers(pm_architecture *model, uint32_t first, uint32_t period) {
    for (uint32_t layer = first; model->window > 0 && layer < PM_MIN(model->layers, PM_MAX_LAYERS); layer++)
        model->windowed[layer] = period == 0 || (layer + 1) % period != 0;
}
