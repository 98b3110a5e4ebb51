"""transformers and llama.cpp as the references for logits, and the bounds that Pumice keeps to."""

import copy

import numpy as np
import pytest
import torch
import transformers
from llm.command import environment_for, logits_of

TARGETS = ["cpu", "gpu", "gpu-no-matrix"]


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


def llama_cpp_logits(path, tokens, batch):
    llama_cpp = pytest.importorskip("llama_cpp")
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    context = llama_cpp.llama_init_from_model(model, llama_cpp.llama_context_default_params())
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    step = llama_cpp.llama_batch_init(batch, 0, 1)
    rows = []
    for first in range(0, len(tokens), batch):
        step.n_tokens = min(batch, len(tokens) - first)
        for i in range(step.n_tokens):
            step.token[i], step.pos[i], step.logits[i] = tokens[first + i], first + i, True
            step.n_seq_id[i], step.seq_id[i][0] = 1, 0
        assert llama_cpp.llama_decode(context, step) == 0
        rows.append(np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (step.n_tokens, vocabulary)).copy())
    llama_cpp.llama_batch_free(step)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return np.concatenate(rows)


def check_against_llama_cpp(path, tokens, expected, target):
    """Both may round activations to 8 bits for quantised weights, and Pumice must lose about as little by it."""
    env = environment_for(target)
    for batch in (len(tokens), 1):
        theirs = mean_divergence(expected, llama_cpp_logits(path, tokens, batch))
        ours = mean_divergence(expected, logits_of(path, tokens, "--batch", batch, env=env))
        print(f"{target}, batch {batch}: mean KL divergence {ours:.3g}, and llama.cpp's {theirs:.3g}")
        assert theirs < 0.05, "llama.cpp reads the file as another model"
        assert ours <= 1.5 * theirs
