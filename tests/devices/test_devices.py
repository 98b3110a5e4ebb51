"""Every workload on drivers that lie, on small and odd devices, and under a slow GPU's watchdog."""

import json
import math
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from llm.command import BUILD
from llm.model_files import TINY_CONFIG, Type, random_weights, write_folder, write_gguf

SKIPPED = 77
NO_MATRICES = {"PUMICE_DISABLE": "matrix"}
LONG = pytest.mark.long
# Both experts are always chosen, so that rounding cannot change the choice.
EXPERT_CONFIG = TINY_CONFIG | {"model_type": "mixtral", "num_local_experts": 2, "num_experts_per_tok": 2}


def expert_weights():
    dense = random_weights(TINY_CONFIG)
    weights = {name: values for name, values in dense.items() if ".mlp." not in name}
    for layer in (f"model.layers.{index}" for index in range(TINY_CONFIG["num_hidden_layers"])):
        weights[f"{layer}.block_sparse_moe.gate.weight"] = dense[f"{layer}.mlp.up_proj.weight"][:2]
        for expert in range(2):
            for theirs, ours in {"w1": "gate", "w2": "down", "w3": "up"}.items():
                values = np.roll(dense[f"{layer}.mlp.{ours}_proj.weight"], expert, axis=1)
                weights[f"{layer}.block_sparse_moe.experts.{expert}.{theirs}.weight"] = values
    return weights


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_gguf(folder / "dense", TINY_CONFIG, random_weights(TINY_CONFIG), Type.Q4_0)
    write_folder(folder / "experts", EXPERT_CONFIG, expert_weights())
    return folder


def run(program, case, models, settings):
    if ("picture" in case or "tracker" in case) and not (models / "sam2").exists():
        from sam2.models import write_model  # torch takes seconds to import

        write_model(models / "sam2", image_size=64)
    environment = os.environ | {"PUMICE_TEST_MODELS": str(models)} | settings
    result = subprocess.run(
        [BUILD / "tests" / f"test_devices_{program}", case], env=environment, capture_output=True, text=True
    )
    if result.returncode == SKIPPED:
        pytest.skip((result.stdout + result.stderr).strip())
    assert result.returncode == 0, result.stderr
    assert "Validation" not in result.stdout + result.stderr


def without_verdicts(folder):
    """Mesa keeps its own cache."""
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"XDG_CACHE_HOME": str(folder), "MESA_SHADER_CACHE_DIR": os.environ.get("MESA_SHADER_CACHE_DIR", cache)}


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("a_model_does_without_subgroups", NO_MATRICES),
        ("a_circuit_is_interpreted", {}),
        ("wrong_plain_kernels_are_a_failure_of_the_device", NO_MATRICES),
        ("the_very_kernels_are_checked_once_unless_the_verdict_is_damaged", NO_MATRICES),
        ("the_very_kernels_of_a_product_in_parts_are_checked", {}),
        pytest.param("tensors_do_without_matrices", {}, marks=LONG),
        pytest.param("a_model_does_without_dot_products_but_keeps_its_matrices", {}, marks=LONG),
        pytest.param("experts_do_without_subgroups", NO_MATRICES, marks=LONG),
        pytest.param("a_tracker_does_without_subgroups", NO_MATRICES, marks=LONG),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_driver_that_lies(case, settings, models, tmp_path):
    run("lying", case, models, settings | without_verdicts(tmp_path))


def subgroups_of(size):
    return {"LP_NATIVE_VECTOR_WIDTH": str(32 * size), "PUMICE_TEST_SUBGROUP_SIZE": str(size)}


MASKS = {
    "floor": {"PUMICE_TEST_FLOOR": "1"},
    "subgroups_of_4": subgroups_of(4),
    "subgroups_of_8": subgroups_of(8) | NO_MATRICES,
    "subgroups_of_16": subgroups_of(16) | NO_MATRICES,
    "matrices_of_16": subgroups_of(16),
    "subgroups_alone": {"PUMICE_DISABLE": "f16,dot,push-descriptors"},
}
WORKLOADS = ["dense", "experts", "picture", "tracker", "tensors", "circuit", "kernel", "odd_sizes", "rewinding"]
QUICK = {
    *(("floor", workload) for workload in ["dense", "tensors", "circuit", "kernel"]),
    ("subgroups_of_8", "rewinding"),
    *((f"subgroups_of_{size}", "odd_sizes") for size in [4, 8, 16]),
}


@pytest.mark.parametrize(
    ("mask", "workload"),
    [pytest.param(mask, each, marks=() if (mask, each) in QUICK else LONG) for mask in MASKS for each in WORKLOADS],
)
def test_an_odd_device(mask, workload, models):
    run("odd", workload, models, MASKS[mask])


def test_grids_beyond_the_limit(models):
    run("odd", "large_grids", models, MASKS["floor"])


def write_zeros(path, config, shapes):
    """A model whose weights are a hole in its file."""
    table, end = {}, 0
    for name, shape in shapes.items():
        table[name] = {"dtype": "F16", "shape": list(shape), "data_offsets": [end, end := end + 2 * math.prod(shape)]}
    header = json.dumps(table).encode()
    path.mkdir()
    (path / "config.json").write_text(json.dumps(config))
    with (path / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + end)


def widen(path, tiny_config, tiny_weights):
    """Four layers as wide as those of an 8B model."""
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 32000}
    wider = {TINY_CONFIG[key]: size for key, size in sizes.items()} | {32: 1024}
    shapes = {
        name.replace("layers.0.", f"layers.{layer}."): [wider.get(size, size) for size in values.shape]
        for name, values in tiny_weights.items()
        for layer in range(4)
    }
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    write_zeros(path, tiny_config | sizes | heads | {"num_hidden_layers": 4, "max_position_embeddings": 32768}, shapes)


def write_large_sam2(path):
    import torch
    import transformers
    from sam2.models import make_config

    config = make_config("large")
    with torch.device("meta"):
        model = transformers.Sam2VideoModel(config)
    write_zeros(
        path, json.loads(config.to_json_string()), {name: each.shape for name, each in model.state_dict().items()}
    )


@pytest.mark.parametrize(
    "case",
    [
        "models_at_contexts_512_and_32768",
        "tiles_fit_subgroups_of_4_to_128",
        "large_tensors",
        "an_upload",
        "a_circuit",
        pytest.param("sam2_large", marks=LONG),
    ],
)
def test_real_sizes_on_a_driver_that_executes_nothing(case, tmp_path):
    widen(tmp_path / "wide", TINY_CONFIG, random_weights(TINY_CONFIG))
    widen(tmp_path / "wide_experts", EXPERT_CONFIG, expert_weights())
    if case == "sam2_large":
        write_large_sam2(tmp_path / case)
    # That driver claims features that the device under it was not made with, which validation would object to.
    run("watchdog", case, tmp_path, {"VK_INSTANCE_LAYERS": ""})
