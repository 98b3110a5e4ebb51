"""Short seeded runs of the fuzz target. Run as a module, it writes its seeds to a folder for libFuzzer."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from checkpoint.cmf import write_cmf
from llm.command import BUILD
from llm.model_files import TINY_CONFIG, Type, write_gguf

# Small tensors, so that most mutations fall in a header.
WEIGHTS = {
    "model.embed_tokens.weight": np.ones((2, 32), np.float32),
    "lm_head.weight": np.ones((1, 64), np.float32),
    "model.norm.weight": np.ones(3, np.float32),
}
ODD = {"model.layers.0.mlp.down_proj.weight": np.ones((3, 5), np.float32)}
ARRAYS = {"general.tags": ["tiny", "random"], "general.sizes": [1, 2], "split.count": 2, "split.no": 0}
SEEDS = {
    "gguf": lambda path: write_gguf(path, TINY_CONFIG, WEIGHTS, Type.Q5_1, ARRAYS),
    "safetensors": lambda path: safetensors.numpy.save_file(WEIGHTS, path, {"format": "pt"}),
    "cmf": lambda path: write_cmf(path, TINY_CONFIG, WEIGHTS | ODD, "q4tp", tokenizer=b'{"a": 1}', hashed=False),
}


@pytest.mark.parametrize("rounds", [10_000, pytest.param(300_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", SEEDS)
def test_mutations_are_read_or_refused(name, rounds, tmp_path):
    SEEDS[name](tmp_path / name)
    accepted = int(subprocess.check_output([BUILD / "tests" / "test_checkpoint_mutate", tmp_path / name, str(rounds)]))
    assert 0.1 < accepted / rounds < 0.9


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for seed, write in SEEDS.items():
        write(Path(sys.argv[1]) / seed)
