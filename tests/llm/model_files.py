"""Writes Llama models as GGUF files and as folders, from transformers' settings and tensor names."""

import json

import gguf
import numpy as np
import safetensors.numpy

Type = gguf.GGMLQuantizationType

TINY_CONFIG = {
    "model_type": "llama",
    "vocab_size": 264,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1.5e-5,
}


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def random_weights(config, deviation=None):
    """The default deviation makes attention selective, so that a wrong position or head shows in the logits."""
    rng = np.random.default_rng(0)
    width, inner = config["hidden_size"], config["intermediate_size"]
    queries, keys = (head_size(config) * config[key] for key in ("num_attention_heads", "num_key_value_heads"))
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head"] = (config["vocab_size"], width)
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes |= {f"model.layers.{i}.{name}": layer[name] for i in range(config["num_hidden_layers"]) for name in layer}

    def values(shape):
        return rng.uniform(0.5, 1.5, shape) if len(shape) == 1 else rng.normal(0, deviation or shape[1] ** -0.5, shape)

    return {f"{name}.weight": values(shape).astype(np.float32) for name, shape in shapes.items()}


def write_folder(path, config, weights):
    path.mkdir(parents=True)
    (path / "config.json").write_text(json.dumps(config, indent=2))
    safetensors.numpy.save_file(weights, path / "model.safetensors")
    return path


# The gguf package cannot quantise to these, so their blocks are random bytes with an f16 scale at each of these
# offsets, which gives values of mean 0 and deviation 1.
RANDOM_BLOCK_SCALES = {Type.Q4_K: {0: 3.85e-3, 2: 2.8875e-2}, Type.Q6_K: {208: 7.5e-4}}


def encode(matrix, kind):
    if kind not in RANDOM_BLOCK_SCALES:
        return gguf.quantize(matrix, kind)
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(matrix.view(np.uint32)[0, 0])
    blocks = rng.integers(0, 256, (matrix.size // block_values, block_bytes), np.uint8)
    for offset, scale in RANDOM_BLOCK_SCALES[kind].items():
        blocks.view(np.float16)[:, offset // 2] = scale * matrix.std()
    return blocks.reshape(len(matrix), -1)


def gguf_row_order(name, rows, config):
    """GGUF puts the two halves of each query and key head side by side."""
    order = np.arange(rows)
    turns = name.endswith(("q_proj.weight", "k_proj.weight"))
    return order.reshape(-1, 2, head_size(config) // 2).swapaxes(1, 2).ravel() if turns else order


def gguf_settings(config):
    return {
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.vocab_size": config["vocab_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.key_length": head_size(config),
        "llama.attention.value_length": head_size(config),
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.dimension_count": head_size(config),
        "llama.rope.freq_base": float(config.get("rope_theta", 10000)),
        "tokenizer.ggml.model": "none",
    }


def write_gguf(path, config, weights, kind=Type.F32, settings=None, extra_tensors=None):
    """Returns the weights that the file decodes to. A setting of None is left out."""
    all_settings = gguf_settings(config) | (settings or {})
    writer = gguf.GGUFWriter(path, all_settings.pop("general.architecture", "llama"))
    for key, value in all_settings.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif value is not None:
            value_type = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, value_type)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    decoded = dict(weights)
    for name, values in weights.items():
        tensor_kind = kind if values.ndim == 2 else Type.F32
        order = gguf_row_order(name, len(values), config)
        data = encode(values[order], tensor_kind)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=tensor_kind)
        decoded[name] = gguf.dequantize(data, tensor_kind)[np.argsort(order)]
    for name, values in (extra_tensors or {}).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return decoded
