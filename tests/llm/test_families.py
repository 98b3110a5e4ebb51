"""Every family and kind of RoPE gives transformers' logits, past its window and its original context."""

import functools
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from llm.command import BUILD, environment_for, logits_of, output_of
from llm.families import CASES, SIZES, convert, seeded_model
from llm.model_files import write_gguf
from llm.reference import mean_divergence, on_every_target, reference_logits

TOKENS = np.random.default_rng(1).integers(2, SIZES["vocab_size"], 200).tolist()
BOUND = 1e-3


@functools.cache
def model_of(name):
    return seeded_model(CASES[name].config())


def expected_of(name, change=None, tokens=TOKENS):
    return reference_logits(seeded_model(CASES[name].config(change)) if change else model_of(name), tokens)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a case's folder, as transformers saves it today."""

    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp("saved")
        model_of(name).save_pretrained(folder)
        if CASES[name].model_type == "mistral":  # transformers renames one that has layer types
            settings = json.loads((folder / "config.json").read_text())
            (folder / "config.json").write_text(json.dumps(settings | {"model_type": "mistral"}))
        counted = {"model": {"vocab": list(range(SIZES["vocab_size"]))}, "added_tokens": []}
        (folder / "tokenizer.json").write_text(json.dumps(counted))  # the converter cuts Gemma 3's embedding to it
        return folder

    return save


def compare(path, expected, batch, target, *options):
    """The expected and the actual logits. A software driver is slow at single tokens, and gets just over a page."""
    count = 70 if batch == 1 and target != "cpu" else len(expected)
    actual = logits_of(path, TOKENS[: len(expected)][:count], "--batch", batch, *options, env=environment_for(target))
    return expected[:count], actual


def check(path, expected, batches, target="cpu"):
    for batch in batches:
        wanted, actual = compare(path, expected, batch, target, "--precision", "f32")
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=BOUND, err_msg=f"batch {batch}")


def in_f32(names, quick_name):
    """The matrix units take no part in f32."""
    return [each for each in on_every_target(names, quick_name) if each.values[1] != "gpu"]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.mistakes])
def test_a_mistake_would_show(name):
    expected = expected_of(name)
    for mistake in CASES[name].mistakes:
        assert np.abs(expected_of(name, mistake) - expected).max() > 10 * BOUND, mistake


@pytest.mark.parametrize(("name", "target"), in_f32(CASES, "gemma 3"))
def test_folder(name, target, saved):
    check(saved(name), expected_of(name), [1, 50], target)


UNLIKE = ["llama with biases", "mistral", "mixtral", "qwen3", "qwen3 moe", "gemma", "gemma 2", "gemma 3", "phi 2"]


@pytest.mark.parametrize(("name", "target"), on_every_target([*UNLIKE, "partial longrope"], None))
def test_default_precision(name, target, saved):
    for batch in (1, 16):
        assert mean_divergence(*compare(saved(name), expected_of(name), batch, target)) < 1e-4, f"batch {batch}"


@pytest.mark.parametrize("name", CASES)
def test_folder_with_published_settings(name, saved, tmp_path):
    shutil.copy(saved(name) / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(CASES[name].config()))
    check(tmp_path, expected_of(name), [len(TOKENS)])


@pytest.mark.parametrize("name", ["mixtral", "qwen3 moe", "gemma 3 that also sees"])
def test_folder_with_the_names_that_transformers_uses_inside(name, tmp_path):
    model_of(name).save_pretrained(tmp_path, save_original_format=False)
    check(tmp_path, expected_of(name), [len(TOKENS)])


CONVERTED = [name for name, case in CASES.items() if case.lost_in_gguf is not None]


@pytest.mark.parametrize(("name", "target"), in_f32(CONVERTED, "mixtral"))
def test_gguf(name, target, saved, tmp_path):
    check(convert(saved(name), tmp_path / "model.gguf"), expected_of(name, CASES[name].lost_in_gguf), [1, 50], target)


@pytest.mark.parametrize("name", ["qwen2", "phi 2", "qwen3 moe"])
def test_gguf_with_joined_matrices(name, saved, tmp_path):
    path = convert(saved(name), tmp_path / "model.gguf", fuse_qkv=True)
    assert b"attn_qkv.weight" in path.read_bytes()
    check(path, expected_of(name), [len(TOKENS)])


@pytest.mark.parametrize("count", [32, 33])
def test_longrope_changes_its_factors_past_the_original_context(count, saved, tmp_path):
    short, long = (expected_of("longrope", tokens=TOKENS[:length]) for length in (32, 33))
    assert np.abs(short - long[:32]).max() > 10 * BOUND
    for path in (saved("longrope"), convert(saved("longrope"), tmp_path / "model.gguf")):
        check(path, short if count == 32 else long, [1, count])


def test_gguf_with_a_tensor_for_each_expert_and_a_window(saved, tmp_path):
    """Mixtral's first GGUF files are laid out so."""
    weights = safetensors.numpy.load_file(saved("mixtral") / "model.safetensors")
    experts = {}
    for name in [name for name in weights if ".experts." in name]:
        _, _, layer, _, _, expert, matrix, _ = name.split(".")
        part = {"w1": "gate", "w2": "down", "w3": "up"}[matrix]
        experts[f"blk.{layer}.ffn_{part}.{expert}.weight"] = weights.pop(name)
    config = CASES["mixtral"].config({"rms_norm_eps": 1e-5, "rope_theta": 1e6})
    settings = {"expert_count": 8, "expert_used_count": 2, "attention.sliding_window": 8, "rope.scaling.factor": 0.0}
    settings = {f"llama.{key}": value for key, value in settings.items()}
    write_gguf(tmp_path / "model.gguf", config, weights, settings=settings, extra_tensors=experts)
    check(tmp_path / "model.gguf", expected_of("mixtral", {"sliding_window": 8}), [1, len(TOKENS)])


@pytest.mark.parametrize("model_type", sorted({case.model_type for case in CASES.values()}))
def test_absent_settings_mean_what_they_do_to_transformers(model_type, tmp_path):
    settings = {"use_sliding_window": True} if model_type.startswith("qwen") else {}
    full = transformers.AutoConfig.for_model(model_type, **settings).to_json_string(use_diff=False)
    for name, text in {"SHORT": json.dumps({"model_type": model_type} | settings), "FULL": full}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(text)
    folders = {name: str(tmp_path / name) for name in ("SHORT", "FULL")}
    subprocess.run([BUILD / "tests" / "test_llm_same_description"], env=os.environ | folders, check=True)


@pytest.mark.parametrize("name", ["mixtral", "phi 2", "gemma 2"])
def test_named_values_follow_the_parts_of_a_family(name, saved):
    with torch.no_grad():
        states = model_of(name)(torch.tensor([TOKENS[:9]]), output_hidden_states=True).hidden_states
    names = output_of("logits", saved(name), "--names").split()
    assert ("layers.1.router" in names, "layers.1.gate" in names) == (name == "mixtral", name == "gemma 2")
    values = {each: logits_of(saved(name), TOKENS[:9], "--precision", "f32", "--fetch", each) for each in names}
    for each, state in zip(["embedding", "layers.0.output", "output_norm"], states, strict=True):
        np.testing.assert_allclose(values[each], state[0], rtol=0, atol=BOUND, err_msg=each)


@pytest.mark.parametrize(("name", "target"), in_f32(["mixtral", "qwen3 moe", "phi 3"], None))
def test_quantised_experts_and_joined_matrices(name, target, saved, tmp_path):
    """llama.cpp's converter and --quant round alike, and neither touches a router."""
    converted = convert(saved(name), tmp_path / "model.gguf", "MOSTLY_Q8_0")
    expected = logits_of(saved(name), TOKENS, "--precision", "f32", "--quant", "q8_0")
    assert 0 < mean_divergence(expected_of(name), expected) < 0.02
    check(converted, expected, [1, 50], target)
