"""Weights that are quantised while loading, against what the gguf package makes of them."""

import json

import gguf
import numpy as np
import pytest
from llm.command import environment_for, logits_of, output_of, refusal_of
from llm.model_files import TINY_CONFIG, Type, random_weights, write_folder, write_gguf

# The down projection's columns fill no blocks, so it stays as it is stored.
CONFIG = TINY_CONFIG | {"intermediate_size": 80}
WEIGHTS = random_weights(CONFIG)
TOKENS = list(range(5, 25))
EXACT = ("--precision", "f32")
GPU = pytest.param("gpu-no-matrix", marks=pytest.mark.long)


def quantised(weights, kind):
    def through_gguf(name, values):
        stays = values.ndim == 1 or values.shape[1] % 32 != 0 or name.endswith("moe.gate.weight")
        return values if stays else gguf.dequantize(gguf.quantize(values, kind), kind)

    return {name: through_gguf(name, values) for name, values in weights.items()}


def with_experts():
    config = CONFIG | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2}
    rng = np.random.default_rng(1)
    weights = {name: values for name, values in WEIGHTS.items() if ".mlp." not in name}
    shapes = {f"experts.{e}.w{w}": (64, 96) if w == 2 else (96, 64) for e in range(4) for w in (1, 2, 3)}
    for layer in range(2):
        for name, shape in (shapes | {"gate": (4, 64)}).items():
            weights[f"model.layers.{layer}.block_sparse_moe.{name}.weight"] = rng.normal(0, 0.1, shape).astype("f")
    return config | {"intermediate_size": 96}, weights


@pytest.mark.parametrize("target", ["cpu", GPU])
@pytest.mark.parametrize(("config", "weights"), [(CONFIG, WEIGHTS), with_experts()], ids=["dense", "experts"])
@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0], ids=lambda kind: kind.name)
def test_quantises_while_loading_as_gguf_does(kind, config, weights, target, tmp_path):
    expected = logits_of(write_folder(tmp_path / "rounded", config, quantised(weights, kind)), TOKENS, *EXACT)
    folder = write_folder(tmp_path / "model", config, weights)
    actual = logits_of(folder, TOKENS, *EXACT, "--quant", kind.name.lower(), env=environment_for(target))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("target", ["cpu", GPU])
def test_q4tp_is_smaller_than_q4_0_and_about_as_close(target, tmp_path):
    config = TINY_CONFIG | {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    folder = write_folder(tmp_path / "model", config, random_weights(config))
    exact = logits_of(folder, TOKENS, *EXACT)
    errors, sizes = {}, {}
    for quant in ("q4_0", "q4tp"):
        actual = logits_of(folder, TOKENS, *EXACT, "--quant", quant, env=environment_for(target))
        errors[quant] = np.linalg.norm(actual - exact)
        report = output_of("bench", "llm", folder, "-p", 0, "-n", 1, "-r", 1, "--quant", quant, "--json")
        sizes[quant] = json.loads(report)["memory_bytes"]["weights"]
    assert sizes["q4tp"] < sizes["q4_0"]
    assert 0.8 < errors["q4tp"] / errors["q4_0"] < 1.25


def test_a_smaller_type_stays(tmp_path):
    write_gguf(tmp_path / "model.gguf", TINY_CONFIG, random_weights(TINY_CONFIG), Type.Q4_0)
    expected = logits_of(tmp_path / "model.gguf", TOKENS)
    np.testing.assert_array_equal(logits_of(tmp_path / "model.gguf", TOKENS, "--quant", "q8_0"), expected)


def test_names_a_weight_that_does_not_fit(tmp_path):
    name = "model.layers.1.mlp.up_proj.weight"
    damaged = WEIGHTS[name].copy()
    damaged[7, 3] = np.inf
    folder = write_folder(tmp_path / "model", CONFIG, WEIGHTS | {name: damaged})
    line = refusal_of("logits", folder, "--tokens", 1, "-o", tmp_path / "logits.npy", "--quant", "q4_0")
    assert f"{name}: row 7 holds inf, which does not fit q4_0" in line
