/* RoPE in a config.json. Before version 5, transformers wrote rope_scaling with rope_theta beside it; since then
 * rope_parameters has both, under each type of layer where those differ. */
#include "llm/families.h"

#include <math.h>
#include <string.h>

static const char ORIGINAL[] = "original_max_position_embeddings";
static const char *const LAYER_TYPES[PM_MAX_ROPES + 1] = {"full_attention", "sliding_attention", NULL};

static pm_settings object_at(pm_settings outer, const char *key) {
    pm_settings inner = {pm_setting(outer, key), "", outer.error};
    if (!json_is_object(inner.object))
        pm_setting_refuse(outer, key);
    return inner;
}

static bool is_zero(pm_settings settings, const char *key) {
    return json_number_value(pm_setting(settings, key)) == 0;
}

static void read_yarn(pm_settings settings, float stretch, pm_rope *rope) {
    rope->scaling = PM_ROPE_YARN;
    rope->factor = pm_setting_real(settings, "factor", stretch);
    rope->high_turns = pm_setting_real(settings, "beta_fast", PM_YARN_HIGH_TURNS);
    rope->low_turns = pm_setting_real(settings, "beta_slow", PM_YARN_LOW_TURNS);
    rope->blends_whole_pairs = pm_setting_flag(settings, "truncate", true);
    float magnitude = pm_yarn_magnitude(rope->factor, 1);
    if (!is_zero(settings, "mscale") && !is_zero(settings, "mscale_all_dim"))
        magnitude = pm_yarn_magnitude(rope->factor, pm_setting_real(settings, "mscale", 1)) /
                    pm_yarn_magnitude(rope->factor, pm_setting_real(settings, "mscale_all_dim", 1));
    rope->magnitude = pm_setting_real(settings, "attention_factor", magnitude);
}

static void read_divisors(pm_settings settings, const char *key, uint32_t pairs, float *divisors) {
    const json_t *list = pm_setting(settings, key);
    bool fits = json_array_size(list) == pairs;
    for (uint32_t i = 0; fits && i < PM_MIN(pairs, PM_MAX_ROTARY_PAIRS); i++) {
        double divisor = json_number_value(json_array_get(list, i));
        fits = divisor > 1e-30 && divisor < 1e30;
        divisors[i] = fits ? (float)divisor : 1;
    }
    if (!fits && settings.error->status == PUMICE_OK)
        pm_error_set(settings.error, PUMICE_ERR_FORMAT, "the setting %s must list %u numbers above 0", key, pairs);
}

static void read_longrope(pm_settings settings, float stretch, uint32_t pairs, pm_rope *rope) {
    rope->has_divisors = true;
    read_divisors(settings, "short_factor", pairs, rope->divisors[0]);
    read_divisors(settings, "long_factor", pairs, rope->divisors[1]);
    float factor = pm_setting_real(settings, "factor", stretch);
    float magnitude = factor > 1 ? sqrtf(1 + logf(factor) / logf((float)rope->original_context)) : 1;
    rope->magnitude = pm_setting_real(settings, "attention_factor", magnitude);
}

/* `rope` comes with its base and its original context. */
static void read_scaling(pm_settings settings, const pm_family *family, const pm_architecture *model, pm_rope *rope) {
    const char *key = pm_setting(settings, "rope_type") ? "rope_type" : "type";
    const char *type = pm_setting_text(settings, key, "default");
    if ((family->traits & PM_TRAIT_OLD_LONGROPE_NAMES) && (strcmp(type, "su") == 0 || strcmp(type, "yarn") == 0))
        type = "longrope";
    float stretch = (float)model->context / (float)rope->original_context;
    rope->magnitude = 1;
    if (strcmp(type, "linear") == 0) {
        rope->scaling = PM_ROPE_LINEAR;
        rope->factor = pm_setting_real(settings, "factor", PM_REQUIRED);
    } else if (strcmp(type, "llama3") == 0) {
        rope->scaling = PM_ROPE_LLAMA3;
        rope->factor = pm_setting_real(settings, "factor", PM_REQUIRED);
        rope->low_turns = pm_setting_real(settings, "low_freq_factor", PM_REQUIRED);
        rope->high_turns = pm_setting_real(settings, "high_freq_factor", PM_REQUIRED);
    } else if (strcmp(type, "yarn") == 0) {
        read_yarn(settings, stretch, rope);
    } else if (strcmp(type, "longrope") == 0) {
        read_longrope(settings, stretch, model->rotary_size / 2, rope);
    } else if (strcmp(type, "default") != 0) {
        pm_setting_refuse(settings, key);
    }
}

static uint32_t read_rotary_size(pm_settings config, pm_settings settings, const pm_family *family,
                                 uint32_t head_size) {
    const char *key = "partial_rotary_factor";
    pm_settings holder = pm_setting(settings, key) ? settings : config;
    if (family->rotary_share == 0) {
        pm_setting_expect(holder, key, 1);
        return head_size;
    }
    /* As a double, since 0.7F is below 0.7 and would lose a value. */
    double share = pm_setting_real(holder, key, family->rotary_share);
    share = pm_setting(holder, key) ? json_number_value(pm_setting(holder, key)) : share;
    return (uint32_t)(head_size * fmin(fmax(share, 0), 2));
}

static void read_rope(pm_settings config, pm_settings settings, const pm_family *family, float base,
                      pm_architecture *model, pm_rope *rope) {
    model->rotary_size = read_rotary_size(config, settings, family, model->head_size);
    rope->base = pm_setting_real(settings, "rope_theta", base);
    uint32_t original = family->original_context;
    original = original ? original : pm_setting_size(settings, ORIGINAL, model->context);
    rope->original_context = pm_setting_size(config, ORIGINAL, original);
    read_scaling(settings, family, model, rope);
}

void pm_read_config_ropes(pm_settings config, const pm_family *family, pm_architecture *model) {
    pm_setting_expect(config, "rope_interleaved", false);
    pm_settings parameters = object_at(config, "rope_parameters");
    float base =
        pm_setting_real(config, "rope_theta", family->rope_base > 0 ? family->rope_base : PM_DEFAULT_ROPE_BASE);
    if (family->traits & PM_TRAIT_LOCAL_ROPE) {
        pm_settings_refuse_unknown(parameters, LAYER_TYPES);
        float local_base = pm_setting_real(config, "rope_local_base_freq", PM_DEFAULT_ROPE_BASE);
        read_rope(config, object_at(parameters, LAYER_TYPES[1]), family, local_base, model,
                  &model->ropes[model->rope_count++]);
        parameters = object_at(parameters, LAYER_TYPES[0]);
        base = pm_setting_real(parameters, "rope_theta", base);
    }
    pm_settings scaling = object_at(config, "rope_scaling");
    pm_settings settings = json_object_size(scaling.object) > 0 ? scaling : parameters;
    for (size_t i = 0; i < PM_MAX_ROPES; i++)
        pm_setting_refuse(settings, LAYER_TYPES[i]);
    read_rope(config, settings, family, base, model, &model->ropes[0]);
    /* A rope_scaling that was added to a newer file makes transformers forget the base that the model was trained with.
     */
    float trained_base = pm_setting_real(parameters, "rope_theta", model->ropes[0].base);
    if (trained_base != model->ropes[0].base && config.error->status == PUMICE_OK)
        pm_error_set(config.error, PUMICE_ERR_FORMAT,
                     "the settings rope_scaling and rope_parameters disagree on rope_theta: keep only one of them");
}
