"""Tiny seeded Llamas give transformers' logits, from every kind of file and on every back end."""

import numpy as np
import pytest
import torch
import transformers
from llm.command import environment_for, logits_of
from llm.model_files import TINY_CONFIG, Type, random_weights, write_folder, write_gguf
from llm.reference import (
    TARGETS,
    check_against_llama_cpp,
    check_in_f32,
    check_logits,
    on_every_target,
    reference_logits,
    reference_model,
)


def some_tokens(count):
    return np.random.default_rng(1).integers(0, TINY_CONFIG["vocab_size"], count).tolist()


TOKENS = some_tokens(70)
SHAPES = {
    "grouped": {},
    "tied": {"tie_word_embeddings": True, "num_key_value_heads": 4, "rope_theta": 500000},
    "odd sizes": {
        "hidden_size": 72,
        "intermediate_size": 172,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "head_dim": 40,
    },
}


@pytest.mark.parametrize(("shape", "target"), on_every_target(SHAPES, "odd sizes"))
def test_folders_saved_by_transformers(shape, target, tmp_path):
    dtype = {"grouped": torch.float32, "tied": torch.float16, "odd sizes": torch.bfloat16}[shape]
    config = TINY_CONFIG | SHAPES[shape]
    reference_model(config, random_weights(config)).to(dtype).save_pretrained(tmp_path, max_shard_size="100KB")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    check_logits(tmp_path, TOKENS, reference_logits(model, TOKENS), target)


QUANTISED = ["Q8_0", "Q4_0", "Q4_K", "Q6_K"]


def gguf_case(kind, deviation, folder):
    """A file of that type, some tokens, and their logits by f32 arithmetic on the file's decoded weights."""
    config = TINY_CONFIG | {
        "hidden_size": 256,
        "intermediate_size": 256,
        "tie_word_embeddings": kind in ("F16", "Q6_K"),
    }
    decoded = write_gguf(folder / "model.gguf", config, random_weights(config, deviation), Type[kind])
    return folder / "model.gguf", TOKENS[:36], reference_logits(reference_model(config, decoded), TOKENS[:36])


@pytest.mark.parametrize(("kind", "target"), on_every_target(["F32", "F16", "BF16", *QUANTISED], "Q4_0", TARGETS))
def test_gguf_of_every_type(kind, target, tmp_path):
    check_logits(*gguf_case(kind, transformers.LlamaConfig().initializer_range, tmp_path), target)


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", QUANTISED)
def test_quantised_arithmetic_is_as_close_as_llama_cpps(kind, target, tmp_path):
    check_against_llama_cpp(*gguf_case(kind, None, tmp_path), target)


@pytest.mark.parametrize("shape", SHAPES)
def test_gguf_of_every_shape(shape, tmp_path):
    config = TINY_CONFIG | SHAPES[shape]
    weights = write_gguf(tmp_path / "model.gguf", config, random_weights(config))
    check_in_f32(tmp_path / "model.gguf", TOKENS, reference_logits(reference_model(config, weights), TOKENS))


LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
SCALINGS = {"llama3": {"rope_type": "llama3", **LLAMA3}, "linear": {"type": "linear", "factor": 8.0}}


def write_with_scaling(form, scaling, path, weights, model):
    config = TINY_CONFIG | {"rope_theta": 500}
    if form == "old config":
        write_folder(path, config | {"rope_scaling": SCALINGS[scaling]}, weights)
    elif form == "new config":
        write_folder(path, TINY_CONFIG | {"rope_parameters": SCALINGS[scaling] | {"rope_theta": 500}}, weights)
    elif form == "factor tensor":
        divisors = reference_model(config, weights).model.rotary_emb.inv_freq / model.model.rotary_emb.inv_freq
        write_gguf(path, config, weights, extra_tensors={"rope_freqs.weight": divisors.numpy()})
    elif form == "old metadata":
        write_gguf(path, config, weights, settings={"llama.rope.scale_linear": 8.0})
    else:
        write_gguf(
            path, config, weights, settings={"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 8.0}
        )


@pytest.mark.parametrize(
    ("scaling", "form"),
    [("llama3", form) for form in ("old config", "new config", "factor tensor")]
    + [("linear", form) for form in ("old config", "new config", "old metadata", "new metadata")],
)
def test_rope_scaling_past_the_original_context(scaling, form, tmp_path):
    tokens = some_tokens(200)
    weights = random_weights(TINY_CONFIG)
    plain = TINY_CONFIG | {"rope_theta": 500}
    model = reference_model(plain | {"rope_scaling": SCALINGS[scaling]}, weights)
    expected = reference_logits(model, tokens)
    unscaled = reference_logits(reference_model(plain, weights), tokens)
    assert np.abs(unscaled - expected).max() > 0.05 * np.abs(expected).max()
    write_with_scaling(form, scaling, tmp_path / "model", weights, model)
    check_in_f32(tmp_path / "model", tokens, expected)
    check_in_f32(tmp_path / "model", tokens, expected, "--batch", 1)


@pytest.mark.parametrize(("batch", "target"), on_every_target([1, 7, 40], 7))
def test_activations_beyond_f16(batch, target, tmp_path):
    weights = random_weights(TINY_CONFIG)
    expected = reference_logits(reference_model(TINY_CONFIG, weights), TOKENS[:40])
    for larger, smaller in (("self_attn.v_proj", "self_attn.o_proj"), ("mlp.up_proj", "mlp.down_proj")):
        weights[f"model.layers.1.{larger}.weight"] *= 2.0**17
        weights[f"model.layers.1.{smaller}.weight"] /= 2.0**17
    path = write_folder(tmp_path / "model", TINY_CONFIG, weights)
    actual = logits_of(path, TOKENS[:40], "--batch", batch, env=environment_for(target))
    assert np.abs(actual - expected).max() <= 1e-2 * np.abs(expected).max()
