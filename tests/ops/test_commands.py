"""The commands and the example that stand on tensors, and a model's values by name."""

import json
import os
import subprocess

import numpy as np
import pytest
import torch
from llm.command import BUILD, environment_for, logits_of, output_of, refusal_of
from llm.model_files import TINY_CONFIG, random_weights, write_folder
from llm.reference import TARGETS, reference_model
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

TOKENS = [5, 9, 200, 31, 77]
PRINTED_TWICE = 1.1e-5  # a product of two figures that were each rounded to six digits


@pytest.mark.parametrize("target", TARGETS)
def test_bench_matmul_checks_and_counts(target):
    arguments = ("--shape", "33,40,96", "--type", "q4tp", "-r", 1, "--json")
    report = json.loads(output_of("bench", "matmul", *arguments, env=environment_for(target)))
    [result] = report["results"]
    assert report["operands"] == "f32" or target == "gpu"
    assert (result["type"], result["m"], result["n"], result["k"]) == ("q4tp", 33, 40, 96)
    assert 0 < result["error"] < {"f16": 1.5e-3, "f32": 1e-5}[report["operands"]]
    assert result["tflop_per_s"] * result["seconds"] == pytest.approx(2 * 33 * 40 * 96 * 1e-12, rel=PRINTED_TWICE)


@pytest.mark.parametrize("target", TARGETS)
def test_bench_attention_checks_and_counts(target):
    sizes = ("--batches", 2, "--queries", 3, "--keys", 20, "--heads", 4, "--key-heads", 2, "--head-size", 16)
    report = output_of("bench", "attention", *sizes, "--causal", "-r", 1, "--json", env=environment_for(target))
    [result] = json.loads(report)["results"]
    assert result["tflop_per_s"] * result["seconds"] == pytest.approx(
        4 * 2 * (18 + 19 + 20) * 4 * 16 * 1e-12, rel=PRINTED_TWICE
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("matmul", "--shape", "1,2"), "three sizes"),
        (("matmul", "--shape", "1,2,33", "--type", "q4_0"), "multiple of 32 columns, not 33"),
        (("matmul", "--shape", "1,65536,65536"), "2^32"),
        (("attention", "--queries", 2, "--heads", 3, "--key-heads", 2), "do not fit"),
    ],
)
def test_benches_refuse_wrong_sizes(arguments, message):
    assert message in refusal_of("bench", *arguments, status=2)


@pytest.mark.parametrize("target", TARGETS)
def test_the_mlp_example_gives_xor(target):
    environment = os.environ | {"PUMICE_DEVICE": "cpu"} | environment_for(target)
    output = subprocess.run([BUILD / "examples" / "mlp"], env=environment, capture_output=True, text=True, check=True)
    assert output.stdout.splitlines() == [f"{a} xor {b} = {a ^ b}" for a in (0, 1) for b in (0, 1)]


def transformers_values(model):
    """What transformers computes for each of Pumice's names, in Pumice's order."""
    seen = {}
    for module in model.modules():
        module.register_forward_hook(lambda module, inputs, output: seen.update({module: (inputs, output)}))
    with torch.no_grad():
        model(torch.tensor([TOKENS]))
    values = {"embedding": seen[model.model.embed_tokens][1]}
    for i, layer in enumerate(model.model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        projected = [seen[projection][1] for projection in (attention.q_proj, attention.k_proj)]
        heads = [x.unflatten(-1, (-1, attention.head_dim)) for x in projected]
        queries, keys = apply_rotary_pos_emb(*heads, *seen[model.model.rotary_emb][1], unsqueeze_dim=2)
        (attention_sum,), feed_forward_norm = seen[layer.post_attention_layernorm]
        named = {
            "attention_norm": seen[layer.input_layernorm][1],
            "query_projection": projected[0],
            "queries": queries,
            "key_projection": projected[1],
            "keys": keys,
            "values": seen[attention.v_proj][1],
            "attention": seen[attention.o_proj][0][0],
            "attention_output": seen[attention.o_proj][1],
            "attention_sum": attention_sum,
            "feed_forward_norm": feed_forward_norm,
            "gate_projection": seen[mlp.gate_proj][1],
            "gate": torch.nn.functional.silu(seen[mlp.gate_proj][1]),
            "up": seen[mlp.up_proj][1],
            "gated": seen[mlp.down_proj][0][0],
            "down": seen[mlp][1],
            "output": attention_sum + seen[mlp][1],
        }
        values |= {f"layers.{i}.{name}": value for name, value in named.items()}
    values |= {"output_norm": seen[model.model.norm][1], "logits": seen[model.lm_head][1]}
    return {name: value.reshape(len(TOKENS), -1).numpy() for name, value in values.items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("values") / "model"
    weights = random_weights(TINY_CONFIG)
    write_folder(folder, TINY_CONFIG, weights)
    return folder, transformers_values(reference_model(TINY_CONFIG, weights))


def test_names_are_listed_in_order(model):
    folder, expected = model
    assert output_of("logits", folder, "--names").splitlines() == list(expected)
    assert "no value named 'x'" in refusal_of(
        "logits", folder, "--tokens", 1, "--fetch", "x", "-o", os.devnull, status=2
    )


def check_values(model, target, chosen):
    folder, expected = model
    for name in filter(chosen, expected):
        actual = logits_of(
            folder, TOKENS, "--fetch", name, "--batch", 4, "--precision", "f32", env=environment_for(target)
        )
        assert np.abs(actual - expected[name]).max() <= 1e-4 * np.abs(expected[name]).max(), name


def test_every_value_on_the_cpu_is_that_of_transformers(model):
    check_values(model, "cpu", None)


def test_values_that_the_gpu_fuses_away_are_those_of_transformers(model):
    check_values(model, "gpu-no-matrix", {"layers.1.attention_norm", "layers.1.keys", "layers.0.gate"}.__contains__)


@pytest.mark.long
def test_every_value_on_the_gpu_is_that_of_transformers(model):
    check_values(model, "gpu-no-matrix", None)
