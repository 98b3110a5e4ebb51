"""SmolLM2-135M-Instruct against transformers, and quantised against llama.cpp."""

import json
import os
import subprocess
from pathlib import Path

import huggingface_hub
import numpy as np
import published
import pytest
import torch
import transformers
from llm.command import BUILD, output_of
from llm.families import converter
from llm.model_files import Type, write_gguf
from llm.reference import (
    TARGETS,
    check_against_llama_cpp,
    check_logits,
    llama_cpp_logits,
    reference_logits,
    reference_model,
)

TEXT = (
    "Pumice forms when gas-rich lava is thrown from a volcano and cools so quickly that the bubbles stay trapped. "
    "The stone is light enough to float, and rafts of it have drifted across the Pacific for 20 years."
)
QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def folder():
    try:
        patterns = ["*.json", "model.safetensors"]
        return Path(huggingface_hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def model(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("target", ["cpu", *(pytest.param(gpu, marks=pytest.mark.long) for gpu in TARGETS[1:])])
def test_logits(folder, model, tokenizer, target):
    tokens = tokenizer.encode(TEXT)
    check_logits(folder, tokens, reference_logits(model, tokens), target)


@pytest.mark.parametrize("system", [None, "Answer in German."])
def test_greedy_answer(folder, model, tokenizer, system):
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**prompt, do_sample=False, max_new_tokens=12)[0, prompt["input_ids"].shape[1] :]
    options = ["--system", system] * bool(system)
    text = output_of("run", folder, QUESTION, "--temp", 0, "-n", 12, "--precision", "f32", *options)
    assert text == tokenizer.decode(answer, skip_special_tokens=True)


def test_the_folders_own_sampling_is_the_default(folder, tmp_path):
    for path in folder.iterdir():
        if path.name != "generation_config.json":
            (tmp_path / path.name).symlink_to(path)

    def answer(settings, *options):
        (tmp_path / "generation_config.json").write_text(json.dumps(settings))
        return output_of("run", tmp_path, TEXT, "--raw", "-n", 4, "--seed", 1, *options)

    greedy = answer({}, "--temp", 0)
    assert answer({"temperature": 9, "top_k": None}) == answer({}, "--temp", 9) != greedy
    assert answer({"temperature": 9, "do_sample": False}) == greedy


def test_the_example_answers(folder):
    example = subprocess.run(
        [BUILD / "examples" / "generate", folder, QUESTION],
        env=os.environ | {"PUMICE_DEVICE": "cpu"},
        capture_output=True,
    )
    assert example.returncode == 0 and b"Paris" in example.stdout


@pytest.fixture(scope="module", params=["Q8_0", "Q4_0"])
def quantised(request, folder, model, tokenizer, tmp_path_factory):
    """The file, some tokens, and their logits by f32 arithmetic on the file's decoded weights."""
    config = json.loads((folder / "config.json").read_text())
    weights = {name: values.detach().numpy() for name, values in model.named_parameters()}
    path = tmp_path_factory.mktemp("quantised") / "model.gguf"
    decoded = write_gguf(path, config, weights, Type[request.param])
    licence = (Path(__file__).parents[2] / "LICENSE").read_text()
    tokens = tokenizer.encode(" ".join([TEXT, *licence.split()]))[:256]
    return path, tokens, reference_logits(reference_model(config, decoded), tokens)


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_quantised_arithmetic_is_as_close_as_llama_cpps(quantised, target):
    path, tokens, expected = quantised
    # A mean over few tokens is noisy, but a software driver is too slow for all of them.
    count = len(tokens) if target == "cpu" else 48
    check_against_llama_cpp(path, tokens[:count], expected[:count], target)


def write_q4_k_m(folder, target):
    """By llama.cpp's converter and quantiser."""
    llama_cpp = pytest.importorskip("llama_cpp", reason="llama-cpp-python is not installed")
    wide, narrow = target / "f16.gguf", target / "q4_k_m.gguf"
    with converter() as (conversion, gguf):
        conversion.get_model_class("LlamaForCausalLM")(folder, gguf.LlamaFileType.MOSTLY_F16, wide).write()
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype, settings.nthread = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M, 1
    assert llama_cpp.llama_model_quantize(bytes(wide), bytes(narrow), settings) == 0
    wide.unlink()
    return narrow


@pytest.mark.long
def test_perplexity_of_q4_k_m_is_llama_cpps(folder, tokenizer, tmp_path):
    window, windows = 512, 5
    text = published.llama_cpp() / "CONTRIBUTING.md"
    path = write_q4_k_m(folder, tmp_path)
    tokens = np.reshape(tokenizer.encode(text.read_text())[: window * windows], (windows, window))
    logits = torch.from_numpy(np.stack([llama_cpp_logits(path, row)[window // 2 : -1] for row in tokens.tolist()]))
    scored = torch.from_numpy(tokens[:, window // 2 + 1 :])
    theirs = torch.nn.functional.cross_entropy(logits.flatten(0, 1), scored.flatten()).exp().item()
    ours = json.loads(output_of("perplexity", path, text, "--windows", windows, "--json"))["perplexity"]
    print(f"perplexity {ours:.4f}, and llama.cpp's {theirs:.4f}")
    assert 0.97 * theirs < ours <= 1.005 * theirs
