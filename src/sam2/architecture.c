/* A checkpoint's sizes: from its tensors' shapes where they show, else from its settings. */
#include "sam2/architecture.h"

#include "base/json.h"
#include "checkpoint/settings.h"

#include <string.h>

#define FIRST_TENSOR "vision_encoder.backbone.patch_embed.projection.bias"

enum { LARGEST_IMAGE = 4096, LARGEST_WINDOW = 256 };

static const pm_sam2_backbone PUBLISHED[] = {
    {"tiny", 96, {1, 2, 7, 2}, {1, 2, 4, 8}, {8, 4, 14, 7}, {5, 7, 9}, 3},
    {"small", 96, {1, 2, 11, 2}, {1, 2, 4, 8}, {8, 4, 14, 7}, {7, 10, 13}, 3},
    {"base-plus", 112, {2, 3, 16, 3}, {2, 4, 8, 16}, {8, 4, 14, 7}, {12, 16, 20}, 3},
    {"large", 144, {2, 6, 36, 4}, {2, 4, 8, 16}, {8, 4, 16, 8}, {23, 33, 43}, 3},
};

typedef enum section { MODEL, VISION, BACKBONE, PROMPT, DECODER, ROPE, SECTION_COUNT } section;

/* What the stages and the tracker take for granted, as JSON. An absent setting has this value too. */
static const struct {
    section section;
    const char *key, *value;
} FIXED[] = {
    {MODEL, "sigmoid_scale_for_mem_enc", "20"},
    {MODEL, "sigmoid_bias_for_mem_enc", "-10"},
    {MODEL, "multimask_output_in_sam", "true"},
    {MODEL, "multimask_output_for_tracking", "true"},
    {MODEL, "multimask_min_pt_num", "0"},
    {MODEL, "multimask_max_pt_num", "1"},
    {MODEL, "max_cond_frame_num", "-1"},
    {MODEL, "memory_attention_num_attention_heads", "1"},
    {MODEL, "memory_attention_feed_forward_hidden_act", "\"relu\""},
    {MODEL, "memory_attention_rope_theta", "10000"},
    {MODEL, "mask_downsampler_stride", "2"},
    {MODEL, "mask_downsampler_padding", "1"},
    {MODEL, "mask_downsampler_hidden_act", "\"gelu\""},
    {MODEL, "memory_fuser_padding", "3"},
    {MODEL, "memory_fuser_hidden_act", "\"gelu\""},
    {ROPE, "rope_type", "\"axial\""},
    {ROPE, "rope_theta", "10000"},
    {VISION, "fpn_top_down_levels", "[2, 3]"},
    {VISION, "fpn_stride", "1"},
    {VISION, "fpn_padding", "0"},
    {VISION, "num_feature_levels", "3"},
    {BACKBONE, "patch_stride", "[4, 4]"},
    {BACKBONE, "patch_padding", "[3, 3]"},
    {BACKBONE, "query_stride", "[2, 2]"},
    {BACKBONE, "num_query_pool_stages", "3"},
    {BACKBONE, "hidden_act", "\"gelu\""},
    {BACKBONE, "layer_norm_eps", "1e-6"},
    {PROMPT, "patch_size", "16"},
    {PROMPT, "hidden_act", "\"gelu\""},
    {PROMPT, "layer_norm_eps", "1e-6"},
    {DECODER, "dynamic_multimask_via_stability", "true"},
    {DECODER, "dynamic_multimask_stability_delta", "0.05"},
    {DECODER, "dynamic_multimask_stability_thresh", "0.98"},
};

static pm_settings inside(pm_settings settings, const char *key) {
    return (pm_settings){pm_setting(settings, key), "", settings.error};
}

static void expect_json(pm_settings settings, const char *key, const char *text) {
    const json_t *found = pm_setting(settings, key);
    json_t *expected = NULL;
    if (found &&
        pm_json_parse(pm_span_of(text), JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &expected, NULL, settings.error) ==
            PUMICE_OK &&
        !json_equal(found, expected))
        pm_setting_refuse(settings, key);
    json_decref(expected);
}

/* Reads a list of `least` to `most` small whole numbers and returns their count. An absent list gives `least`. */
static uint32_t read_list(pm_settings settings, const char *key, uint32_t *numbers, uint32_t least, uint32_t most) {
    const json_t *list = pm_setting(settings, key);
    size_t count = json_array_size(list);
    bool is_valid = json_is_array(list) && count >= least && count <= most;
    for (size_t i = 0; is_valid && i < count; i++) {
        const json_t *item = json_array_get(list, i);
        double number = json_number_value(item);
        is_valid = json_is_number(item) && number >= 0 && number <= UINT16_MAX && number == (uint32_t)number;
        numbers[i] = is_valid ? (uint32_t)number : 0;
    }
    if (!is_valid)
        pm_setting_refuse(settings, key);
    return is_valid ? (uint32_t)count : least;
}

static bool has_same_tensors(const pm_sam2_backbone *a, const pm_sam2_backbone *b) {
    return a->first_width == b->first_width && memcmp(a->blocks, b->blocks, sizeof a->blocks) == 0;
}

/* A level starts at each block that widens its shortcut. */
static pm_sam2_backbone measure_backbone(pm_sam2_loader *load) {
    pm_sam2_backbone backbone = {"custom", pm_sam2_measure(load, FIRST_TENSOR).columns};
    uint32_t count = pm_sam2_count(load, "vision_encoder.backbone.blocks", "layer_norm1.weight");
    uint32_t level = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (level + 1 < PM_SAM2_LEVELS)
            level += pm_sam2_has(load, PM_SAM2_NAME("vision_encoder.backbone.blocks.%u.proj.weight", i));
        backbone.blocks[level]++;
    }
    for (size_t i = 0; i < PM_COUNT(PUBLISHED); i++)
        if (has_same_tensors(&backbone, &PUBLISHED[i]))
            return PUBLISHED[i];
    return backbone;
}

/* What no tensor shows. Transformers gives an absent setting Tiny's value. */
static pm_sam2_backbone describe_backbone(pm_settings settings) {
    pm_sam2_backbone backbone = PUBLISHED[0];
    backbone.first_width = pm_setting_size(settings, "hidden_size", backbone.first_width);
    read_list(settings, "blocks_per_stage", backbone.blocks, PM_SAM2_LEVELS, PM_SAM2_LEVELS);
    read_list(settings, "num_attention_heads_per_stage", backbone.heads, PM_SAM2_LEVELS, PM_SAM2_LEVELS);
    read_list(settings, "window_size_per_stage", backbone.windows, PM_SAM2_LEVELS, PM_SAM2_LEVELS);
    if (pm_setting(settings, "global_attention_blocks"))
        backbone.global_block_count =
            read_list(settings, "global_attention_blocks", backbone.global_blocks, 0, PM_SAM2_MAX_GLOBAL_BLOCKS);
    for (uint32_t level = 0; level < PM_SAM2_LEVELS; level++) {
        uint32_t window = backbone.windows[level];
        if (backbone.blocks[level] == 0)
            pm_setting_refuse(settings, "blocks_per_stage");
        if (backbone.heads[level] == 0 || (backbone.first_width << level) % backbone.heads[level] != 0)
            pm_setting_refuse(settings, "num_attention_heads_per_stage");
        if (window == 0 || window > LARGEST_WINDOW || (level + 1 < PM_SAM2_LEVELS && window % 2 != 0))
            pm_setting_refuse(settings, "window_size_per_stage");
    }
    return backbone;
}

/* The tensors tell the variant, so settings that are absent, or are those of another variant, do no harm. */
static pm_sam2_backbone read_backbone(pm_sam2_loader *load, pm_settings settings) {
    pm_sam2_backbone measured = measure_backbone(load);
    pm_sam2_backbone described = describe_backbone(settings);
    described.variant = measured.variant;
    if (has_same_tensors(&measured, &described))
        return described;
    if (measured.heads[0] == 0)
        PM_SAM2_REFUSE(load, PUMICE_ERR_FORMAT,
                       "its backbone, of width %u with %u, %u, %u and %u blocks, is neither a published one nor the "
                       "one in config.json",
                       measured.first_width, measured.blocks[0], measured.blocks[1], measured.blocks[2],
                       measured.blocks[3]);
    return measured;
}

static void read_memory_sizes(pm_sam2_loader *load, pm_settings model, pm_sam2_sizes *sizes) {
    pm_sam2_matrix temporal = pm_sam2_measure(load, "memory_temporal_positional_encoding");
    sizes->memory_frames = temporal.rows;
    sizes->memory_width = temporal.columns;
    sizes->pointers = pm_setting_size(model, "max_object_pointers_in_encoder", sizes->pointers);
    if (sizes->pointers < 2 || sizes->pointers > UINT8_MAX)
        pm_setting_refuse(model, "max_object_pointers_in_encoder");
    expect_json(model, "memory_attention_rope_feat_sizes", PM_SAM2_NAME("[%u, %u]", sizes->grid, sizes->grid));
    if (sizes->memory_width % 4 != 0 || sizes->width % sizes->memory_width != 0)
        PM_SAM2_REFUSE(load, PUMICE_ERR_UNSUPPORTED, "memories of width %u do not suit features of width %u",
                       sizes->memory_width, sizes->width);
}

static pm_sam2_sizes read_sizes(pm_sam2_loader *load, pm_settings model, pm_settings prompt) {
    uint32_t image = pm_setting_size(prompt, "image_size", 1024);
    if (image % 32 != 0 || image > LARGEST_IMAGE)
        pm_setting_refuse(prompt, "image_size");
    pm_setting_expect(model, "image_size", image);
    uint32_t width = pm_sam2_measure(load, "no_memory_embedding").columns;
    if (width % 32 != 0)
        PM_SAM2_REFUSE(load, PUMICE_ERR_UNSUPPORTED, "its features' width of %u is not a multiple of 32", width);
    uint32_t grid = image / 16;
    return (pm_sam2_sizes){image, image / 4, grid, grid * grid, width, width / 4, .memory_frames = 7, .pointers = 16};
}

pm_sam2_architecture pm_sam2_read_architecture(pm_sam2_loader *load) {
    pm_settings sections[SECTION_COUNT] = {{pm_checkpoint_settings(load->checkpoint), "", &load->error}};
    sections[VISION] = inside(sections[MODEL], "vision_config");
    sections[BACKBONE] = inside(sections[VISION], "backbone_config");
    sections[PROMPT] = inside(sections[MODEL], "prompt_encoder_config");
    sections[DECODER] = inside(sections[MODEL], "mask_decoder_config");
    sections[ROPE] = inside(sections[MODEL], "rope_parameters");
    if (!pm_sam2_has(load, FIRST_TENSOR))
        PM_SAM2_REFUSE(load, PUMICE_ERR_FORMAT,
                       "not a SAM 2 model as transformers saves it, such as facebook/sam2.1-hiera-tiny: it has no "
                       "tensor " FIRST_TENSOR);
    for (size_t i = 0; i < PM_COUNT(FIXED); i++)
        expect_json(sections[FIXED[i].section], FIXED[i].key, FIXED[i].value);

    pm_sam2_architecture model = {.backbone = read_backbone(load, sections[BACKBONE])};
    model.sizes = read_sizes(load, sections[MODEL], sections[PROMPT]);
    model.decoder_heads = pm_setting_size(sections[DECODER], "num_attention_heads", 8);
    if (model.sizes.width / 2 % model.decoder_heads != 0)
        pm_setting_refuse(sections[DECODER], "num_attention_heads");
    model.tracks = pm_sam2_has(load, "memory_temporal_positional_encoding");
    if (model.tracks)
        read_memory_sizes(load, sections[MODEL], &model.sizes);
    /* For pictures the versions are the same network. */
    model.is_2_1 = !model.tracks || pm_sam2_has(load, "occlusion_spatial_embedding_parameter") ||
                   pm_sam2_has(load, "temporal_positional_encoding_projection_layer.weight");
    return model;
}
