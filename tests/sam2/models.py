"""SAM 2 models for tests: transformers' own, with seeded weights under which masks, scores and memories all matter."""

import os

import torch
import transformers

PUBLISHED_TINY = "facebook/sam2.1-hiera-tiny"

# Width, heads, blocks, windows, global blocks and the side of the position grid.
BACKBONES = {
    # Its last two stages pad their windows, and its heads are not a multiple of 16 wide.
    "miniature": (24, 1, [1, 2, 3, 2], [8, 4, 6, 3], [4], 5),
    # For sweeps of faults, which run it thousands of times.
    "speck": (8, 1, [1, 1, 2, 1], [4, 2, 2, 1], [3], 2),
    "tiny": (96, 1, [1, 2, 7, 2], [8, 4, 14, 7], [5, 7, 9], 7),
    "small": (96, 1, [1, 2, 11, 2], [8, 4, 14, 7], [7, 10, 13], 7),
    "base-plus": (112, 2, [2, 3, 16, 3], [8, 4, 14, 7], [12, 16, 20], 14),
    "large": (144, 2, [2, 6, 36, 4], [8, 4, 16, 8], [23, 33, 43], 7),
}
# The side of a picture, the widths of features and of hidden layers, and the layers of memory attention.
NARROW = {"miniature": (128, 128, 192, 2), "speck": (32, 64, 32, 1)}
VARIANTS = [name for name in BACKBONES if name not in NARROW]


def make_config(variant="miniature", image_size=None, **settings):
    """A published variant, or one that takes few pixels and is narrow throughout."""
    side, width, hidden, memory_layers = NARROW.get(variant, (1024, 256, 2048, 4))
    image_size = image_size or side
    first_width, first_heads, blocks, windows, global_blocks, position_grid = BACKBONES[variant]
    widths = [first_width << stage for stage in range(4)]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": first_width,
        "num_attention_heads": first_heads,
        "image_size": [image_size] * 2,
        "blocks_per_stage": blocks,
        "embed_dim_per_stage": widths,
        "num_attention_heads_per_stage": [first_heads << stage for stage in range(4)],
        "window_size_per_stage": windows,
        "global_attention_blocks": global_blocks,
        "window_positional_embedding_background_size": [position_grid] * 2,
    }
    return transformers.Sam2VideoConfig(
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": widths[::-1],
            "backbone_feature_sizes": [[image_size // step] * 2 for step in (4, 8, 16)],
            "fpn_hidden_size": width,
        },
        prompt_encoder_config={"hidden_size": width, "image_size": image_size},
        mask_decoder_config=transformers.Sam2VideoMaskDecoderConfig(
            hidden_size=width, mlp_dim=hidden, iou_head_hidden_dim=width, num_attention_heads=width // 32
        ),
        image_size=image_size,
        memory_attention_hidden_size=width,
        memory_attention_num_layers=memory_layers,
        memory_attention_feed_forward_hidden_size=hidden,
        memory_attention_rope_feat_sizes=[image_size // 16] * 2,
        memory_encoder_hidden_size=width,
        mask_downsampler_embed_dim=width,
        memory_fuser_embed_dim=width,
        memory_fuser_intermediate_dim=hidden // 2,
        **settings,
    )


def draw_weights(model):
    for module in model.modules():
        for name, weights in module.named_parameters(recurse=False):
            if isinstance(module, torch.nn.Embedding):
                weights.normal_(0, 0.5)
            elif name != "weight":
                weights.normal_(0, 0.1)
            elif isinstance(module, torch.nn.LayerNorm):
                weights.normal_(1, 0.1)
            else:
                fan_in = len(weights) if isinstance(module, torch.nn.ConvTranspose2d) else weights[0].numel()
                weights.normal_(0, fan_in**-0.5)
    frequencies = model.shared_image_embedding.positional_embedding.normal_(0, 2)
    model.prompt_encoder.shared_embedding.positional_embedding.copy_(frequencies)


def sharpen(model, object_bias):
    """Plain random weights give flat logits, tied candidates and an object score near 0."""
    for block in model.vision_encoder.backbone.blocks:
        block.attn.proj.weight *= 0.5
        block.mlp.proj_out.weight *= 0.5
    for convolution in model.vision_encoder.neck.convs:
        convolution.weight *= 0.3
    decoder = model.mask_decoder
    for name, attention in decoder.transformer.named_modules():
        if name.endswith(("token_to_image", "image_to_token")):
            attention.q_proj.weight *= 1.5
            attention.k_proj.weight.copy_(attention.q_proj.weight)
    decoder.pred_obj_score_head.proj_out.bias.fill_(object_bias)
    decoder.iou_prediction_head.proj_out.bias.copy_(torch.tensor([0.5, -1.5, 1.5, 0.0]))
    for hypernetwork in decoder.output_hypernetworks_mlps:
        for weights in hypernetwork.proj_out.parameters():
            weights.copy_(20 * (weights - weights.mean(0)))


@torch.no_grad()
def seeded_model(variant="miniature", seed=0, object_bias=10.0, **settings):
    """A Sam2VideoModel. Its objects are hidden under a negative `object_bias`."""
    torch.manual_seed(seed)
    model = transformers.Sam2VideoModel(make_config(variant, **settings)).eval()
    draw_weights(model)
    sharpen(model, object_bias)
    return model


def write_model(folder, variant="miniature", **options):
    """Saves a seeded model in the published layout, and returns it. Sam2Model.from_pretrained reads the folder too."""
    model = seeded_model(variant, **options)
    model.save_pretrained(folder)
    return model


def published_tiny():
    """The folder of the published Tiny: $PUMICE_TEST_SAM2, or else a download."""
    if folder := os.environ.get("PUMICE_TEST_SAM2"):
        return folder
    import huggingface_hub

    return huggingface_hub.snapshot_download(PUBLISHED_TINY, allow_patterns=["*.json", "*.safetensors"])
