"""Published models give transformers' logits, as they are downloaded and as llama.cpp's converter writes them."""

from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from llm.command import logits_of
from llm.families import convert
from llm.reference import mean_divergence, reference_logits

TEXT = "def density(mass, volume):\n    # Pumice floats, as its density is below that of water.\n    return"
MODELS = {"HuggingFaceTB/SmolLM2-360M-Instruct": "MOSTLY_BF16", "microsoft/phi-1_5": "MOSTLY_F16"}

pytestmark = pytest.mark.long


@pytest.mark.parametrize("name", MODELS)
def test_logits(name, tmp_path):
    try:
        folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(TEXT)
    expected = reference_logits(transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokens)
    converted = convert(folder, tmp_path / "model.gguf", MODELS[name])
    for path in (folder, converted):
        error = np.abs(logits_of(path, tokens, "--precision", "f32") - expected).max()
        divergence = mean_divergence(expected, logits_of(path, tokens))
        print(f"{path}: largest error {error:.3g} in f32, and mean KL divergence {divergence:.3g} by default")
        assert error < 1e-3 and divergence < 1e-4
    converted.unlink()
