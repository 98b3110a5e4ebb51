"""The tensors tell a checkpoint's kind, none is ignored, and a wrong one gets a line that names it and the cause."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from sam2.harness import CLIP, DISC, GPU, open_session, refused
from sam2.models import VARIANTS, make_config, seeded_model
from sam2.stages import AbsentDeviceError, excesses, make_cases, measure_errors, open_network

ADDED_IN_2_1 = [
    "occlusion_spatial_embedding_parameter",
    "temporal_positional_encoding_projection_layer.weight",
    "temporal_positional_encoding_projection_layer.bias",
]
QKV = "vision_encoder.backbone.blocks.2.attn.qkv.weight"
BACKBONE = "vision_config.backbone_config."


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "model")


def replace_tensors(folder, changes):
    """None removes a tensor."""
    path = folder / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes()) | changes
    safetensors.torch.save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, path)


def change_setting(folder, dotted_key, value):
    section = config = json.loads((folder / "config.json").read_text())
    *parents, key = dotted_key.split(".")
    for parent in parents:
        section = section[parent]
    section[key] = value
    (folder / "config.json").write_text(json.dumps(config))


def kind_of(model):
    result = open_network(model)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def refusal_of(model):
    result = open_network(model)
    lines = result.stderr.splitlines()
    assert (result.returncode, len(lines)) == (1, 1), lines
    assert str(model) in lines[0]
    return lines[0]


def assert_matches(folder, cases, device="cpu", precision="f32"):
    assert not excesses(measure_errors(folder, cases, device, precision), precision)


def write_zeros(path, variant):
    """A variant's tensors as a sparse file, since only their names and shapes matter."""
    with torch.device("meta"):
        tensors = transformers.Sam2VideoModel(make_config(variant)).state_dict()
    header, size = {}, 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [size, size + tensor.nbytes]}
        size += tensor.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(path, 8 + len(text) + size)


@pytest.mark.parametrize(("variant", "other"), list(zip(VARIANTS, reversed(VARIANTS), strict=True)))
def test_the_tensors_tell_the_variant_against_names_and_settings(tmp_path, variant, other):
    path = tmp_path / f"sam2_hiera_{other}.safetensors"
    write_zeros(path, variant)
    assert kind_of(path) == f"SAM 2.1 {variant} for video"
    make_config(other).save_pretrained(tmp_path)
    assert kind_of(path) == f"SAM 2.1 {variant} for video"


def test_version_2_is_told_by_the_tensors_that_it_lacks(copy):
    assert kind_of(copy) == "SAM 2.1 custom for video"
    model = seeded_model(
        enable_occlusion_spatial_embedding=False, enable_temporal_pos_encoding_for_object_pointers=False
    )
    safetensors.torch.save_file(model.state_dict(), copy / "model.safetensors")
    assert kind_of(copy) == "SAM 2 custom for video"
    assert_matches(copy, make_cases(model))


def test_a_model_saved_for_pictures_gives_masks_and_refuses_to_track(folder, tmp_path):
    transformers.Sam2Model.from_pretrained(folder).save_pretrained(tmp_path)
    assert kind_of(tmp_path) == "SAM 2.1 custom for pictures"
    cases = make_cases(seeded_model())
    for case in cases:
        case.expected.pop("pointers", None)
    assert_matches(tmp_path, [case for case in cases if not case.stage.startswith("memory")])
    with pytest.raises(AssertionError, match="saved for pictures alone"):
        assert_matches(tmp_path, [case for case in cases if case.stage == "memory_encoder"])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_checkpoints_load(copy, dtype):
    model = seeded_model()
    narrowed = {name: tensor.to(dtype) for name, tensor in model.state_dict().items()}
    replace_tensors(copy, narrowed)
    model.load_state_dict(narrowed)
    assert_matches(copy, make_cases(model))


@torch.no_grad()
def test_a_matrix_beyond_f16_keeps_its_values_on_a_gpu(tmp_path):
    model = seeded_model()
    model.object_pointer_proj.proj_out.weight[0, 0] = 1e6
    model.save_pretrained(tmp_path)
    try:
        assert_matches(
            tmp_path, [case for case in make_cases(model) if case.stage == "mask_decoder"][:1], GPU, "default"
        )
    except AbsentDeviceError as absence:
        pytest.skip(str(absence))


@pytest.mark.parametrize("device", ["cpu", pytest.param(GPU, marks=pytest.mark.long)])
def test_a_mask_that_overflows_beside_sound_scores_is_refused(copy, device):
    name = "mask_decoder.upscale_conv2.bias"
    bias = safetensors.torch.load_file(copy / "model.safetensors")[name]
    replace_tensors(copy, {name: torch.full_like(bias, 3e38)})
    with open_session(copy, device) as session, refused("the model's mask is not finite"):
        session.encode(CLIP[0])
        session.segment(**DISC)


@pytest.mark.parametrize("name", [*ADDED_IN_2_1, QKV, "no_object_pointer", "mask_decoder.iou_token.weight"])
def test_a_missing_tensor_is_named(copy, name):
    replace_tensors(copy, {name: None})
    assert f"tensor {name} is missing" in refusal_of(copy)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("spatial_perceiver.latents", torch.zeros(2, 2), "has no place in SAM 2"),
        ("mask_decoder.transformer.layers.2.layer_norm1.weight", torch.zeros(128), "has no place in SAM 2"),
        (QKV, torch.zeros(48, 144), "is 48 x 144, but the rest of the model calls for 144 x 48"),
        (QKV, torch.full([144, 48], torch.nan), "holds a value that is not finite"),
        (QKV, torch.zeros(144, 48, dtype=torch.int8), "has type I8"),
        ("no_memory_embedding", torch.zeros(1, 1, 0), "is 1 x 0, which is empty"),
    ],
)
def test_a_wrong_tensor_is_named(copy, name, tensor, cause):
    replace_tensors(copy, {name: tensor})
    assert f"tensor {name} {cause}" in refusal_of(copy)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("sigmoid_scale_for_mem_enc", 1.0),
        ("memory_attention_num_attention_heads", 2),
        ("memory_attention_rope_feat_sizes", [64, 64]),
        ("rope_parameters.rope_theta", 100.0),
        ("image_size", 256),
        ("prompt_encoder_config.image_size", 100),
        ("mask_decoder_config.num_attention_heads", 3),
        ("vision_config.fpn_top_down_levels", [1, 2, 3]),
        (BACKBONE + "hidden_act", "relu"),
        (BACKBONE + "window_size_per_stage", [8, 4, 7, 3]),
        (BACKBONE + "window_size_per_stage", [8, 4, 6]),
        (BACKBONE + "num_attention_heads_per_stage", [0, 2, 4, 8]),
        (BACKBONE + "global_attention_blocks", "all"),
    ],
)
def test_a_setting_that_would_change_the_results_is_refused(copy, key, value):
    change_setting(copy, key, value)
    assert f"the setting {key.split('.')[-1]} is" in refusal_of(copy)


def test_an_unknown_backbone_needs_its_settings(copy):
    change_setting(copy, BACKBONE + "blocks_per_stage", [1, 2, 4, 2])
    assert "of width 24 with 1, 2, 3 and 2 blocks, is neither a published one nor" in refusal_of(copy)


def test_other_files_are_refused(copy):
    weights = copy / "model.safetensors"
    os.truncate(weights, weights.stat().st_size // 2)
    assert "model.safetensors" in refusal_of(copy)
    safetensors.torch.save_file({"model.embed_tokens.weight": torch.zeros(4, 4)}, weights)
    assert "not a SAM 2 model" in refusal_of(copy)
    weights.unlink()
    assert "has no model.safetensors" in refusal_of(copy)
    torch.save({"model": {}}, copy / "sam2.1_hiera_tiny.pt")
    assert "safetensors" in refusal_of(copy / "sam2.1_hiera_tiny.pt")


def test_any_allocation_may_fail(folder):
    subprocess.run([Path(os.environ["PUMICE_BUILD"], "tests", "test_sam2_loading"), folder], check=True, timeout=600)
