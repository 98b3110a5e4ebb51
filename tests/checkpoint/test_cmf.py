"""A CMF file gives what the folder of its decoded weights gives, or one line that names the cause."""

import json

import numpy as np
import pytest
from checkpoint.cmf import hash64, write_cmf
from llm.command import environment_for, logits_of, output_of, refusal_of, refusal_to_load
from llm.model_files import TINY_CONFIG, random_weights, write_folder

# The down projection's columns fill no blocks, so a file of 4-bit types has q8_2f there.
CONFIG = TINY_CONFIG | {"intermediate_size": 75}
WEIGHTS = random_weights(CONFIG)
TOKENS = list(range(5, 45))
YARN = {"factor": 8.0, "original_max_position_embeddings": 32, "beta_fast": 16.0, "attention_factor": 1.25}


def check_like_folder(folder, config, weights, kind="f16", target="cpu", **options):
    decoded = write_cmf(folder / "model.cmf", config, weights, kind, **options)
    expected = logits_of(write_folder(folder / "plain", config, decoded), TOKENS, "--precision", "f32")
    for batch in (1, 40):
        arguments = ("--precision", "f32", "--batch", batch)
        actual = logits_of(folder / "model.cmf", TOKENS, *arguments, env=environment_for(target))
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_the_hash_of_the_published_example():
    assert hash64(b"abc") == 0x2331A18680193F35


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu-no-matrix", marks=pytest.mark.long)])
@pytest.mark.parametrize("kind", ["f16", "q4tp", "q4t", "q8_row", "q8_2f"])
def test_types(kind, target, tmp_path):
    check_like_folder(tmp_path, CONFIG, WEIGHTS, kind, target)


def extra_vectors(**lengths):
    rng = np.random.default_rng(1)
    names = [(f"model.layers.{i}.self_attn.{name}", length) for i in range(2) for name, length in lengths.items()]
    return {".".join(name.rsplit("_", 1)): rng.uniform(0.5, 1.5, length).astype(np.float32) for name, length in names}


BIASES = {"q_proj_bias": 64, "k_proj_bias": 32, "v_proj_bias": 32}


@pytest.mark.parametrize(
    ("settings", "vectors", "arch"),
    [
        ({"model_type": "qwen2", "rope_theta": 1e6, "tie_word_embeddings": True}, BIASES, {}),
        ({"model_type": "qwen3", "head_dim": 16}, {"q_norm_weight": 16, "k_norm_weight": 16}, {}),
        ({"model_type": "mistral", "sliding_window": None}, {}, {}),
        ({"attention_bias": True}, BIASES | {"o_proj_bias": 64}, {}),
        ({"rope_scaling": {"rope_type": "yarn"} | YARN}, {}, {"yarn": YARN}),
    ],
)
def test_settings(settings, vectors, arch, tmp_path):
    config = CONFIG | settings
    check_like_folder(tmp_path, config, random_weights(config) | extra_vectors(**vectors), arch=arch)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"arch": {"arch_name": "gemma3_text"}}, 'arch_name is "gemma3_text"'),
        ({"arch": {"norm_style": "gemma"}}, "norm_style"),
        ({"arch": {"hidden_act": "gelu_tanh"}}, "hidden_act"),
        ({"arch": {"layer_types": ["FullAttention", "LinearAttention"]}}, "layer_types"),
        ({"arch": {"layer_types": "LinearAttention"}}, "layer_types"),
        ({"arch": {"num_loops": 2}}, "num_loops"),
        ({"arch": {"sliding_window": 8}}, "sliding_window"),
        ({"arch": {"moe": {"num_experts": 4}}}, "moe"),
        ({"arch": {"yarn": YARN | {"mscale_all_dim": 1.0}}}, "mscale_all_dim"),
        ({"arch": {"head_dim": None}}, "head_dim is missing"),
        ({"header": {"shard": {"no": 1, "count": 2}}}, "shard"),
        ({"features": 1 | 1 << 6}, "holds a skill"),
        ({"features": 1 | 1 << 9}, "features 0x200"),
        ({"kind": "q2tp"}, "has type q2tp"),
    ],
)
def test_refuses_by_name(options, words, tmp_path):
    write_cmf(tmp_path / "model.cmf", CONFIG, WEIGHTS, **options)
    line = refusal_to_load(tmp_path / "model.cmf")
    assert "model.cmf: " in line and words in line


def test_damaged_files(tmp_path):
    path = tmp_path / "model.cmf"
    write_cmf(path, CONFIG, WEIGHTS, tokenizer=b'{"a": "tokenizer"}')
    data = path.read_bytes()
    for size in (9, 100, 200, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:size])
        line = refusal_to_load(path)
        assert f"{path}: the file is cut short or damaged: it has {size} bytes" in line
        assert size < 128 or f"needs at least {len(data)} " in line
    for part, text in {"header": b"10000.0", "directory": b"lm_head", "tokenizer": b'"tokenizer"'}.items():
        path.write_bytes(data.replace(text, text[:1] + b"1" + text[2:]))
        assert f"its {part} does not have the recorded hash" in refusal_to_load(path)
    path.write_bytes(data[:4] + b"\3" + data[5:])
    assert "CMF version 3" in refusal_to_load(path)


def test_tokenizer_and_template(tmp_path):
    vocabulary = {piece: i for i, piece in enumerate(["<s>", "</s>", "a", "b", "ab"])}
    added = [{"id": i, "content": text, "special": True, "normalized": False} for i, text in enumerate(["<s>", "</s>"])]
    model = {"type": "BPE", "vocab": vocabulary, "merges": [["a", "b"]]}
    tokenizer = json.dumps({"model": model, "added_tokens": added, "decoder": {"type": "Fuse"}}).encode()
    template = "{{ raise_exception(bos_token + messages[0].role + eos_token) }}"
    header = {"tokenizer_config": {"chat_template": template, "bos_token_id": 0, "eos_token_ids": [1]}}
    write_cmf(tmp_path / "model.cmf", CONFIG, WEIGHTS, header=header, tokenizer=tokenizer)
    assert json.loads(output_of("tokenize", tmp_path / "model.cmf", "aab")) == [2, 4]
    assert "<s>user</s>" in refusal_of("run", tmp_path / "model.cmf", "ba", status=2)
