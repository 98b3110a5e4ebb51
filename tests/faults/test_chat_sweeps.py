"""Writes a language model in each format, and sweeps faults through a chat with it."""

import json

import gguf
import numpy as np
import pytest
import safetensors.numpy
from checkpoint.cmf import write_cmf
from llm.model_files import TINY_CONFIG, random_weights, write_folder, write_gguf
from programs import SWEEPS, run_case
from serve.tiny import END, TEMPLATES, new_tokenizer
from text.tiny_tokenizers import byte_level, byte_level_metadata
from tokenizers import normalizers

TEMPLATE = (
    "{% macro shout(text) %}{{ text | trim | upper }}{% endmacro %}{% set seen = namespace(roles=[]) %}"
    "{% for message in messages[:2] %}{% set seen.roles = seen.roles + [shout(message.role)] %}{% endfor %}"
    "{{ seen.roles | join(', ') }}{{ {'n': messages | length} }}{{ 'a b'.split(' ')[-1] }}" + TEMPLATES["qwen"]
)
TOKENIZER = new_tokenizer()
TOKENIZER.normalizer = normalizers.NFC()
TOKENIZER.pre_tokenizer = byte_level(r"\p{N}{1,3}", use_regex=True)
CONFIG = TINY_CONFIG | {"vocab_size": TOKENIZER.get_vocab_size(), "eos_token_id": END, "num_hidden_layers": 1}
WEIGHTS = random_weights(CONFIG)


def in_shards(folder):
    """Each optional file changes the results, so that none can be left out unnoticed."""
    names = sorted(WEIGHTS)
    shards = {f"model-0000{i + 1}-of-00002.safetensors": names[i::2] for i in range(2)}
    path = write_folder(folder / "model", CONFIG, {"unused": np.zeros(1)})
    (path / "model.safetensors").unlink()
    for shard, held in shards.items():
        safetensors.numpy.save_file({name: WEIGHTS[name] for name in held}, path / shard)
    files = {
        "model.safetensors.index.json": {"weight_map": {name: shard for shard in shards for name in shards[shard]}},
        "tokenizer.json": json.loads(TOKENIZER.to_str()),
        "tokenizer_config.json": {"eos_token": "[ARGS]", "chat_template": "not this one"},
        "generation_config.json": {"eos_token_id": [END, 4], "do_sample": True, "temperature": 0.8, "top_p": 0.9},
    }
    for name, contents in files.items():
        (path / name).write_text(json.dumps(contents, ensure_ascii=False))
    (path / "chat_template.jinja").write_text(TEMPLATE)
    return path


def as_gguf(folder):
    settings = {f"tokenizer.ggml.{key}": value for key, value in byte_level_metadata(TOKENIZER, "qwen2").items()}
    settings |= {"tokenizer.chat_template": TEMPLATE, "general.sampling.temp": 0.8}
    write_gguf(folder / "model.gguf", CONFIG, WEIGHTS, gguf.GGMLQuantizationType.F16, settings)
    return folder / "model.gguf"


def as_cmf(folder):
    header = {"tokenizer_config": {"chat_template": TEMPLATE, "eos_token_ids": [END]}}
    write_cmf(folder / "model.cmf", CONFIG, WEIGHTS, header=header, tokenizer=TOKENIZER.to_str().encode())
    return folder / "model.cmf"


@pytest.mark.parametrize("swept", SWEEPS)
def test_a_chat_on_each_device(tmp_path, swept):
    run_case("faults_chat", "a_chat_survives", PUMICE_TEST_MODEL=in_shards(tmp_path), **swept)


@pytest.mark.parametrize("swept", SWEEPS)
@pytest.mark.parametrize("write", [in_shards, as_gguf, as_cmf])
def test_a_chat_in_each_format(tmp_path, write, swept):
    run_case("faults_chat", "a_quantised_chat_survives_on_the_cpu", PUMICE_TEST_MODEL=write(tmp_path), **swept)
