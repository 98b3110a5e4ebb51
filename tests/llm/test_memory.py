"""Models under a limit on GPU memory: where their weights go, what they compute, and what they take."""

import json
import re

import numpy as np
import pytest
from cli.test_command import TOKENIZER
from command import environment_for, output_of, pumice, refusal_of
from model_files import TINY_CONFIG, random_weights, write_folder, write_gguf

DENSE = TINY_CONFIG | {"num_hidden_layers": 4, "intermediate_size": 256}
EXPERTS = {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 128}
CONFIGS = {
    "dense": DENSE,
    "tied": DENSE | {"tie_word_embeddings": True},
    "large output": DENSE | {"vocab_size": 8000},
    "experts": DENSE | EXPERTS,
}
TOKENS = ",".join(map(str, np.random.default_rng(0).integers(0, 264, 33)))


def weights_of(config):
    weights = random_weights(config)
    if "num_local_experts" not in config:
        return weights
    rng = np.random.default_rng(1)
    for name in [name for name in weights if ".mlp." in name]:
        layer, part = re.fullmatch(r"(.*)\.mlp\.(\w+)_proj\.weight", name).groups()
        shape, stored = weights.pop(name).shape, {"gate": "w1", "down": "w2", "up": "w3"}[part]
        for expert in range(config["num_local_experts"]):
            weights[f"{layer}.block_sparse_moe.experts.{expert}.{stored}.weight"] = rng.normal(0, 0.1, shape)
        weights[f"{layer}.block_sparse_moe.gate.weight"] = rng.normal(0, 0.2, (config["num_local_experts"], 64))
    return {name: values.astype(np.float32) for name, values in weights.items()}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    return {name: write_folder(folder / name, config, weights_of(config)) for name, config in CONFIGS.items()}


@pytest.fixture
def gpu():
    return environment_for("gpu-no-matrix")


def estimate_of(model, *arguments, env=None):
    return json.loads(output_of("memory", model, "--json", *arguments, env=env))


def logits_and_notices(model, path, *arguments, env=None):
    """Steps of 16 tokens, and then one of a single token."""
    options = ["--tokens", TOKENS, "--batch", 16, "--precision", "f32", "-o", path]
    result = pumice("logits", model, *options, *arguments, env=env)
    assert result.returncode == 0, result.stderr.decode()
    return np.load(path), result.stderr.decode().splitlines()


@pytest.mark.parametrize(
    ("name", "limit", "notice"),
    [
        ("dense", "1M", r"the CPU runs [1-3] of 4 layers"),
        ("tied", "1M", r"the CPU runs [1-3] of 4 layers"),
        ("large output", "1M", r"the CPU runs the output and [1-3] of 4 layers"),
        ("experts", "1.8M", r"the CPU runs the experts of [1-3] of 4 layers"),
        ("experts", "0.55M", r"the CPU runs all experts and [1-3] of 4 layers"),
    ],
)
def test_a_split_model_says_so_once_and_gives_the_same_logits(models, gpu, tmp_path, name, limit, notice):
    whole, _ = logits_and_notices(models[name], tmp_path / "whole.npy")
    split, notices = logits_and_notices(models[name], tmp_path / "split.npy", "--memory", limit, env=gpu)
    assert len(notices) == 1
    assert re.search(notice, notices[0])
    np.testing.assert_allclose(split, whole, rtol=0, atol=1e-4)


def check_peak(model, limit, env, context=80):
    options = ["--context", context] + (["--memory", limit] if limit else [])
    estimate = estimate_of(model, *options, env=env)["gpu_bytes"]["total"]
    timed = output_of("bench", "llm", model, "-p", 2, "-n", 1, "-r", 1, "--json", *options, env=env)
    assert json.loads(timed)["memory_bytes"]["device_peak"] <= estimate <= (limit or estimate)


@pytest.mark.parametrize(("name", "limit"), [("dense", 1000000), ("experts", 1800000)])
def test_the_gpu_stays_within_the_estimate_and_the_limit(models, gpu, name, limit):
    check_peak(models[name], limit, gpu)


@pytest.mark.long
@pytest.mark.parametrize("name", ["dense", "experts"])
def test_every_limit_is_kept(models, gpu, name):
    for limit in (600000, 900000, 1300000, 2000000, 3000000, None):
        check_peak(models[name], limit, gpu, 256)


@pytest.mark.long
def test_the_matrix_kernels_keep_the_limit_too(models):
    check_peak(models["experts"], 1800000, environment_for("gpu"), 16)


def test_experts_move_before_layers(models, gpu):
    limits = (10000000, 1800000, 1200000, 550000)
    estimates = [estimate_of(models["experts"], "--memory", limit, "--context", 64, env=gpu) for limit in limits]
    moved = [(estimate["host_expert_layers"], estimate["host_layers"]) for estimate in estimates]
    assert moved == sorted(moved)
    assert moved[0] == (0, 0)
    assert moved[-1][1] > 0
    assert all(experts == 4 for experts, layers in moved if layers > 0)


def test_the_default_context_shrinks_before_weights_move(gpu, tmp_path):
    config = DENSE | {"max_position_embeddings": 100000}
    model = write_folder(tmp_path / "long", config, weights_of(config))
    assert estimate_of(model, env=gpu)["context"] == 8192
    tight = estimate_of(model, "--memory", "5M", env=gpu)
    assert 2048 <= tight["context"] < 8192
    assert tight["host_layers"] == 0
    assert estimate_of(model, "--memory", "5M", "--context", 8192, env=gpu)["host_layers"] > 0


def test_longrope_keeps_its_short_factors_by_default(tmp_path):
    scaling = {"type": "longrope", "short_factor": [1] * 8, "long_factor": [4] * 8}
    config = DENSE | {"rope_scaling": scaling, "original_max_position_embeddings": 64}
    assert estimate_of(write_folder(tmp_path / "model", config, weights_of(config)))["context"] == 64


def test_weights_make_room_for_a_long_prompt(gpu, tmp_path):
    """The limit holds the weights and a default context, but not the prompt's cache beside them."""
    config = DENSE | {"max_position_embeddings": 100000}
    model = tmp_path / "model.gguf"
    write_gguf(model, config, weights_of(config), settings=TOKENIZER)
    assert estimate_of(model, "--memory", "5M", env=gpu)["host_layers"] == 0
    result = pumice("run", model, "?" * 5000, "-n", 0, "--memory", "5M", env=gpu)
    assert result.returncode == 0, result.stderr.decode()
    assert re.search(r"the CPU runs [1-3] of 4 layers", result.stderr.decode())


def test_the_cpu_counts_all_as_the_hosts(models):
    estimate = estimate_of(models["dense"], "--context", 65)
    assert estimate["gpu_bytes"]["total"] == 0
    assert estimate["host_bytes"]["weights"] == sum(values.nbytes for values in weights_of(DENSE).values())
    assert estimate["host_bytes"]["cache"] == 4 * 2 * 128 * 32 * 2
    assert (
        estimate_of(models["dense"], "--quant", "q4_0")["host_bytes"]["weights"] < estimate["host_bytes"]["weights"] / 6
    )


def test_a_gpu_that_was_asked_for_and_holds_nothing_is_refused(models, gpu):
    assert "fits the 2048 bytes that" in refusal_of("memory", models["dense"], "--memory", "2KiB", env=gpu)


@pytest.mark.parametrize("size", ["0", "-1G", "6 apples", "nan", "G", "1e30"])
def test_a_limit_must_be_a_size(models, size):
    assert "--memory takes a size" in refusal_of("memory", models["dense"], f"--memory={size}", status=2)
