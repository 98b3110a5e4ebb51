"""A setting or a tensor that would change the arithmetic is honoured or refused by name, never ignored."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from llm.command import BUILD, logits_of, refusal_to_load
from llm.model_files import TINY_CONFIG, Type, random_weights, write_folder, write_gguf

WEIGHTS = random_weights(TINY_CONFIG)
TOKENS = [5, 6, 7]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "olmo2"}, 'model_type is "olmo2"'),
        ({"model_type": None}, "model_type is missing"),
        ({"hidden_act": "mish"}, 'hidden_act is "mish"'),
        ({"attention_bias": True}, "self_attn.q_proj.bias is missing"),
        ({"mlp_bias": True}, "mlp.gate_proj.bias is missing"),
        ({"sliding_window": 8}, "sliding_window"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"auto_map": {"AutoModelForCausalLM": "custom.Model"}}, "auto_map"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
        ({"rope_parameters": {"rope_type": "proportional"}}, '"proportional"'),
        ({"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "full_attention"),
        ({"rope_parameters": {"rope_theta": 5}, "rope_scaling": {"type": "yarn"}}, "disagree on rope_theta"),
        ({"rope_scaling": {"type": "longrope", "short_factor": [1] * 7}}, "short_factor must list 8 numbers above 0"),
        ({"rope_scaling": {"type": "longrope", "short_factor": [1] * 8, "long_factor": [0] * 8}}, "long_factor"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor is missing"),
        ({"rope_scaling": "linear"}, "rope_scaling"),
        ({"rope_theta": "10000"}, "must be a number"),
        ({"tie_word_embeddings": "false"}, "must be true or false"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"hidden_size": 1e30}, "hidden_size"),
        ({"num_key_value_heads": 3}, "4 query heads cannot share 3"),
        ({"intermediate_size": 128}, "gate_proj.weight is 96 x 64, but the model's settings call for 128 x 64"),
        ({"num_hidden_layers": 1024}, "model.layers.2.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 16_000_000}, "the limit is 1024"),
        ({"head_dim": 514}, "even number up to 512"),
        ({"layer_types": ["sliding_attention"] * 2}, "layer_types"),
        ({"attn_logit_softcapping": 50}, "attn_logit_softcapping"),
        ({"model_type": "mistral", "layer_types": ["full_attention"]}, "layer_types"),
        ({"model_type": "mistral", "layer_types": ["full_attention", "linear_attention"]}, "linear_attention"),
        ({"model_type": "mistral", "sliding_window": 0}, "sliding_window is 0"),
        ({"model_type": "mixtral"}, "tensor model.layers.0.mlp.gate.weight is missing"),
        ({"model_type": "mixtral", "num_experts_per_tok": 9}, "cannot choose 9 of 8 experts"),
        ({"model_type": "mixtral", "sliding_window": 8, "layer_types": ["full_attention"] * 2}, "layer_types"),
        ({"model_type": "qwen2"}, "self_attn.q_proj.bias is missing"),
        ({"model_type": "qwen3", "head_dim": 16}, "self_attn.q_norm.weight is missing"),
        ({"model_type": "qwen3_moe", "mlp_only_layers": [0]}, "mlp_only_layers"),
        ({"model_type": "qwen3_moe", "decoder_sparse_step": 2}, "decoder_sparse_step is 2"),
        ({"model_type": "gemma", "use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ({"model_type": "gemma2", "sliding_window": None}, "sliding_window"),
        ({"model_type": "gemma3_text", "attn_logit_softcapping": 50}, "attn_logit_softcapping"),
        ({"model_type": "gemma3_text", "rope_parameters": {"rope_type": "linear"}}, "rope_type"),
        ({"model_type": "gemma3", "quantization_config": {"quant_method": "awq"}}, "awq"),
        ({"model_type": "phi", "qk_layernorm": True}, "qk_layernorm"),
        ({"model_type": "phi", "partial_rotary_factor": 0.2}, "RoPE turns 3 values"),
        ({"model_type": "phi3", "auto_map": {"AutoModelForCausalLM": "custom.Model"}}, "auto_map"),
        ({"num_hidden_layers": 1}, "model.layers.1."),
    ],
)
def test_refused_config(change, words, tmp_path):
    line = refusal_to_load(write_folder(tmp_path / "model", TINY_CONFIG | change, WEIGHTS))
    assert words in line and str(tmp_path / "model") in line


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"general.architecture": "olmo2"}, 'general.architecture is "olmo2"'),
        ({"llama.block_count": None}, "llama.block_count is missing"),
        ({"llama.expert_count": 8}, "llama.expert_used_count is missing"),
        ({"llama.expert_shared_feed_forward_length": 64}, "expert_shared_feed_forward_length is 64"),
        ({"llama.rope.scaling.type": "dynamic"}, '"dynamic"'),
        ({"llama.rope.scaling.type": "longrope"}, "rope_factors_short.weight is missing"),
        ({"llama.rope.scaling.type": "yarn", "llama.rope.scaling.yarn_attn_factor": 0.88}, "yarn_attn_factor"),
        ({"llama.rope.scaling.yarn_log_multiplier": 0.1}, "yarn_log_multiplier"),
        ({"llama.attention.causal": False}, "llama.attention.causal"),
        ({"llama.rope.dimension_count": 8}, "llama.rope.dimension_count is 8"),
        ({"llama.rope.freq_base": float("nan")}, "llama.rope.freq_base"),
        ({"llama.attention.sliding_window_pattern": [1, 0]}, "llama.attention.sliding_window_pattern"),
        ({"llama.attention.head_count_kv": [2, 4]}, "llama.attention.head_count_kv"),
        ({"llama.logit_scale": 0.5}, "llama.logit_scale"),
        ({"split.count": 3}, "part 1 of 3"),
    ],
)
def test_refused_metadata(change, words, tmp_path):
    write_gguf(tmp_path / "model.gguf", TINY_CONFIG, WEIGHTS, settings=change)
    line = refusal_to_load(tmp_path / "model.gguf")
    assert words in line and "model.gguf" in line


def test_refused_tensors(tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(path, TINY_CONFIG, WEIGHTS, extra_tensors={"blk.0.attn_q_norm.weight": np.ones(16, np.float32)})
    assert "blk.0.attn_q_norm.weight has no place in a Llama model" in refusal_to_load(path)
    write_gguf(path, TINY_CONFIG, WEIGHTS, extra_tensors={"rope_freqs.weight": np.zeros(8, np.float32)})
    assert "rope_freqs.weight must hold numbers above 0" in refusal_to_load(path)
    twice = {name: values for name, values in WEIGHTS.items() if name != "model.layers.0.self_attn.k_proj.weight"}
    write_gguf(path, TINY_CONFIG, twice, extra_tensors={"blk.0.attn_qkv.weight": np.ones((128, 64), np.float32)})
    assert "blk.0.attn_qkv.weight has no place" in refusal_to_load(path)
    unasked = WEIGHTS | {"model.layers.0.self_attn.q_proj.bias": np.ones(64, np.float32)}
    assert "q_proj.bias has no place" in refusal_to_load(write_folder(tmp_path / "unasked", TINY_CONFIG, unasked))
    write_gguf(path, TINY_CONFIG, WEIGHTS, Type.MXFP4)
    assert "blk.0.attn_q.weight has type MXFP4" in refusal_to_load(path)
    doubles = WEIGHTS | {"model.norm.weight": np.ones(64)}
    assert "model.norm.weight has type F64" in refusal_to_load(write_folder(tmp_path / "doubles", TINY_CONFIG, doubles))
    headless = {name: values for name, values in WEIGHTS.items() if name != "lm_head.weight"}
    assert "lm_head.weight is missing" in refusal_to_load(write_folder(tmp_path / "headless", TINY_CONFIG, headless))


@pytest.mark.parametrize("name", ["model.layers.0.mlp.up_proj.weight", "lm_head.weight"])
def test_damaged_weights_are_reported(name, tmp_path):
    damaged = WEIGHTS | {name: WEIGHTS[name].copy()}
    damaged[name][7, 7] = np.nan
    path = write_folder(tmp_path / "model", TINY_CONFIG, damaged)
    with pytest.raises(AssertionError, match="the logits are not finite, even with an f32 cache"):
        logits_of(path, TOKENS)


def test_ways_to_store_a_tied_embedding(tmp_path):
    config = TINY_CONFIG | {"tie_word_embeddings": True}
    rest = random_weights(config)
    embedding = rest.pop("model.embed_tokens.weight")
    derived = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8, np.float32)}
    both = {"model.embed_tokens.weight": embedding, "lm_head.weight": embedding.copy()}
    expected = logits_of(write_folder(tmp_path / "untied", TINY_CONFIG, rest | both), TOKENS)
    for i, stored in enumerate([both, both | derived, *({name: embedding} for name in both)]):
        np.testing.assert_array_equal(
            logits_of(write_folder(tmp_path / str(i), config, rest | stored), TOKENS), expected
        )


def test_a_host_with_a_decimal_comma(tmp_path):
    locale = tmp_path / "de_DE.UTF-8"
    if not shutil.which("localedef") or subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", locale]).returncode:
        pytest.skip("a German locale cannot be built: the package `locales` is missing")
    model = write_folder(tmp_path / "моя модель 🌋", TINY_CONFIG, WEIGHTS)
    env = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": locale.name, "MODEL": str(model)}
    subprocess.run([BUILD / "tests" / "test_llm_host_locale"], env=env, check=True)
