"""transformers and llama.cpp as the references for logits, and the bounds that Pumice keeps to."""

import copy

import numpy as np
import pytest
import torch
import transformers
from llm.command import environment_for, logits_of

TARGETS = ["cpu", "gpu", "gpu-no-matrix"]


def on_every_target(cases, quick_case, quick_targets=("gpu-no-matrix",)):
    """Pairs of a case and a target. A software driver compiles slowly, so on the GPU all but one case are long."""
    return [
        pytest.param(
            case,
            target,
            marks=[] if target == "cpu" or (case == quick_case and target in quick_targets) else [pytest.mark.long],
        )
        for case in cases
        for target in TARGETS
    ]


def reference_model(config, weights):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(copy.deepcopy(config))).float().eval()
    tied = {"lm_head.weight": weights["model.embed_tokens.weight"]}
    model.load_state_dict({name: torch.from_numpy(values) for name, values in (tied | weights).items()})
    return model


def reference_logits(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def mean_divergence(expected, actual):
    """The Kullback-Leibler divergence of `actual` from `expected`, as a mean over the rows of logits."""
    log_expected, log_actual = (torch.from_numpy(logits).double().log_softmax(-1) for logits in (expected, actual))
    return (log_expected.exp() * (log_expected - log_actual)).sum(-1).mean().item()


def check_in_f32(path, tokens, expected, *arguments, env=None):
    actual = logits_of(path, tokens, "--precision", "f32", *arguments, env=env)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-3 * np.abs(expected).max()


def check_logits(path, tokens, expected, target):
    """In both precisions, as a batch and token by token."""
    env = environment_for(target)
    for batch in (len(tokens), 1):
        check_in_f32(path, tokens, expected, "--batch", batch, env=env)
        divergence = mean_divergence(expected, logits_of(path, tokens, "--batch", batch, env=env))
        assert divergence < 1e-4, f"batch {batch}: mean KL divergence {divergence:.3g}"


def llama_cpp_logits(path, tokens):
    """Token by token, since some builds hand larger batches to a BLAS library in f32."""
    llama_cpp = pytest.importorskip("llama_cpp", reason="llama-cpp-python is not installed")
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    context = llama_cpp.llama_init_from_model(model, llama_cpp.llama_context_default_params())
    llama_cpp.llama_set_n_threads(context, 1, 1)
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    rows = []
    for token in tokens:
        ids = (llama_cpp.llama_token * 1)(token)
        assert llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, 1)) == 0
        rows.append(np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (vocabulary,)).copy())
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return np.stack(rows)


def check_against_llama_cpp(path, tokens, expected, target):
    """Both may round activations to 8 bits for quantised weights, and Pumice must lose about as little by it."""
    env = environment_for(target)
    theirs = mean_divergence(expected, llama_cpp_logits(path, tokens))
    assert theirs < 0.05, "llama.cpp reads the file as another model"
    for batch in (len(tokens), 1):
        ours = mean_divergence(expected, logits_of(path, tokens, "--batch", batch, env=env))
        print(f"{target}, batch {batch}: mean KL divergence {ours:.3g}, and llama.cpp's {theirs:.3g}")
        assert ours <= 1.5 * theirs
