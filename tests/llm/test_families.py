"""Every family and kind of RoPE gives transformers' logits, past its window and its original context."""

import functools
import json
import shutil

import numpy as np
import pytest
from llm.command import environment_for, logits_of
from llm.families import CASES, SIZES, convert, seeded_model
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


def check(path, expected, batches, target="cpu"):
    for batch in batches:
        options = ("--precision", "f32", "--batch", batch)
        actual = logits_of(path, TOKENS[: len(expected)], *options, env=environment_for(target))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=BOUND, err_msg=f"batch {batch}")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.mistakes])
def test_a_mistake_would_show(name):
    expected = expected_of(name)
    for mistake in CASES[name].mistakes:
        assert np.abs(expected_of(name, mistake) - expected).max() > 10 * BOUND, mistake


@pytest.mark.parametrize(("name", "target"), on_every_target(CASES, "gemma 3"))
def test_folder(name, target, saved):
    expected = expected_of(name)
    check(saved(name), expected, [1, 50], target)
    for batch in (1, 50):
        divergence = mean_divergence(expected, logits_of(saved(name), TOKENS, "--batch", batch, env=environment_for(target)))
        assert divergence < 1e-4, f"batch {batch}"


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


@pytest.mark.parametrize(("name", "target"), on_every_target(CONVERTED, "mixtral"))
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
