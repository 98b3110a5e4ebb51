"""Writes dense CMF files, from transformers' settings and tensor names."""

import json
import struct

import numpy as np

TYPE_CODES = {"f32": 0, "f16": 1, "q8_row": 3, "q8_2f": 9, "q4t": 11, "q4tp": 15, "q2tp": 16}


def hash64(data):
    def mixed(bits):
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            bits = (bits ^ bits >> 33) * factor % 2**64
        return bits ^ bits >> 33

    total = len(data)
    for i in range(0, len(data), 8):
        total ^= mixed(int.from_bytes(data[i : i + 8], "little")) ^ i // 8 * 0x9E3779B97F4A7C15 % 2**64
    return mixed(total)


def encode_bytes(values, with_columns):
    columns = np.sqrt((values**2).mean(axis=0)).astype(np.float16) if with_columns else np.ones(1, np.float16)
    rows = (np.abs(values / columns).max(axis=1, keepdims=True) / 127).astype(np.float16)
    codes = np.clip(np.rint(values / columns / rows), -127, 127).astype(np.int8)
    data = codes.tobytes() + rows.tobytes() + (columns.tobytes() if with_columns else b"")
    return data, codes.astype(np.float32) * rows * columns


def encode_nibbles(values, with_ladder):
    """Every row has the same ladder: from 2^-8 up, in steps of a quarter of an octave."""
    blocks = values.reshape(len(values), -1, 32)
    rungs = np.clip(np.ceil(4 * (np.log2(np.abs(blocks).max(axis=2, keepdims=True) / 7) + 8)), 0, 31).astype(np.uint8)
    scales = np.exp2(rungs / 4 - 8).astype(np.float32 if with_ladder else np.float16)
    codes = np.clip(np.rint(blocks / scales), -8, 7)
    nibbles = (codes[..., ::2] + 8 + 16 * (codes[..., 1::2] + 8)).astype(np.uint8)
    decoded = (codes.astype(np.float32) * scales).reshape(values.shape)
    if not with_ladder:
        return np.concatenate([scales.view(np.uint8), nibbles], axis=2).tobytes(), decoded
    bits = np.unpackbits(rungs, axis=2, count=5, bitorder="little").reshape(len(values), -1)
    ladders = np.tile(np.array([-8, 0.25], np.float16), len(values))
    return nibbles.tobytes() + ladders.tobytes() + np.packbits(bits, axis=1, bitorder="little").tobytes(), decoded


def encode(values, kind):
    """The type, the bytes, and the values that they stand for. Types are mixed as the format's converter mixes them."""
    if values.ndim == 1 or kind == "f16":
        return "f16", values.astype(np.float16).tobytes(), values.astype(np.float16).astype(np.float32)
    if kind in ("q4t", "q4tp", "q2tp") and values.shape[1] % 32 == 0:
        return kind, *encode_nibbles(values, kind == "q4tp")
    return ("q8_row", *encode_bytes(values, False)) if kind == "q8_row" else ("q8_2f", *encode_bytes(values, True))


def arch_of(config):
    same = ("hidden_size", "intermediate_size", "num_attention_heads", "vocab_size", "max_position_embeddings")
    return {key: config[key] for key in (*same, "rms_norm_eps")} | {
        "arch_name": config["model_type"],
        "num_layers": config["num_hidden_layers"],
        "num_kv_heads": config["num_key_value_heads"],
        "head_dim": config["hidden_size"] // config["num_attention_heads"],
        "layer_types": ["FullAttention"] * config["num_hidden_layers"],
        "norm_style": "qwen",
        "rope_theta": config.get("rope_theta", 10000.0),
        "tie_word_embeddings": config.get("tie_word_embeddings", False),
        "partial_rotary_factor": 1.0,
        "linear_conv_kernel_dim": None,
    }


def write_cmf(path, config, weights, kind="f16", arch=None, header=None, tokenizer=b"", features=1, hashed=True):
    """Returns the weights that the file decodes to. The header and the directory come last, as they may."""
    decoded, records, names, data = {}, b"", b"", b""
    for name, values in weights.items():
        stored_kind, stored, decoded[name] = encode(values, kind)
        records += struct.pack("<IHBB", len(names), len(name), TYPE_CODES[stored_kind], values.ndim)
        records += struct.pack("<6I3Q", *values.shape, *[0] * (6 - values.ndim), len(data), len(stored), 0)
        names += name.encode()
        data += stored + bytes(-len(stored) % 64)
    directory = struct.pack("<2Q", len(weights), 16 + len(records)) + records + names
    fields = {"format": "cmf", "version": 2, "quant_type": "Q4_BLOCK", "arch": arch_of(config) | (arch or {})}
    if tokenizer and hashed:
        fields["section_hashes"] = {"vocab": f"{hash64(tokenizer):016x}"}
    text = json.dumps(fields | (header or {})).encode()

    after = 4096 + len(data) + len(tokenizer)
    sections = [after, len(text), after + len(text), len(directory), 4096, len(data), 0, 0]
    sections += [4096 + len(data) if tokenizer else 0, len(tokenizer), 0, 0]
    hashes = [hash64(part) if hashed else 0 for part in (text, directory)]
    envelope = b"CMF\1" + struct.pack("<3I14Q", 2, 0, features, *sections, *hashes)
    path.write_bytes(envelope.ljust(4096, b"\0") + data + tokenizer + text + directory)
    return decoded
