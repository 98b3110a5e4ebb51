"""GGUF files with the shapes and types of published language models, and seeded random weights.

A model's speed hardly depends on what its weights say, so these time like the real files and need no download."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import gguf
import numpy as np
import numpy.typing as npt

from .cases import Setup

# The byte offset and value of each f16 scale in a block. With all other bytes uniform, weights deviate by about 0.02.
SCALES = {
    "Q2_K": {80: 1.5e-3, 82: 2.25e-3},
    "Q3_K": {108: 4e-4},
    "IQ4_XS": {0: 1.6e-5},
    "IQ4_NL": {0: 2.9e-4},
    "Q4_0": {0: 4.3e-3},
    "Q4_K": {0: 7.7e-5, 2: 5.775e-4},
    "Q4_1": {0: 4.3e-3, 2: -3.2e-2},
    "Q5_0": {0: 2.1e-3},
    "Q5_K": {0: 3.8e-5, 2: 5.89e-4},
    "Q5_1": {0: 2.1e-3, 2: -3.25e-2},
    "Q6_K": {208: 1.5e-5},
    "Q8_0": {0: 2.7e-4},
}
TYPES = [*SCALES, "F16", "BF16"]
# What llama.cpp's quantiser takes where a row is no multiple of 256.
NARROW_TYPES = {"Q4_K": "Q5_0", "Q6_K": "Q8_0"}
POOL_WEIGHTS = 1 << 21
END_TOKEN = 2


@dataclasses.dataclass(frozen=True)
class Shape:
    name: str
    family: str
    layers: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    tied: bool = False
    experts: int = 0
    chosen_experts: int = 0


SMOLLM2_135M = Shape("SmolLM2 135M", "llama", 30, 576, 1536, 9, 3, 64, 49152, tied=True)
LLAMA3_1B = Shape("Llama 3 1B", "llama", 16, 2048, 8192, 32, 8, 64, 128256, tied=True)
LLAMA2_7B = Shape("Llama 2 7B", "llama", 32, 4096, 11008, 32, 32, 128, 32000)
LLAMA3_8B = Shape("Llama 3 8B", "llama", 32, 4096, 14336, 32, 8, 128, 128256)
# Each with the layers that are timed.
OTHER_SHAPES = {
    Shape("Llama 3 70B", "llama", 80, 8192, 28672, 64, 8, 128, 128256): 2,
    Shape("Mistral Nemo 12B", "llama", 40, 5120, 14336, 32, 8, 128, 131072): 4,
    Shape("Mixtral 8x7B", "llama", 32, 4096, 14336, 32, 8, 128, 32000, experts=8, chosen_experts=2): 2,
    Shape("Qwen2.5 0.5B", "qwen2", 24, 896, 4864, 14, 2, 64, 151936, tied=True): 24,
    Shape("Qwen2.5 7B", "qwen2", 28, 3584, 18944, 28, 4, 128, 152064): 4,
    Shape("Qwen3 4B", "qwen3", 36, 2560, 9728, 32, 8, 128, 151936, tied=True): 8,
    Shape("Qwen3 30B-A3B", "qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, experts=128, chosen_experts=8): 4,
    Shape("Gemma 2B", "gemma", 18, 2048, 16384, 8, 1, 256, 256000, tied=True): 6,
    Shape("Gemma 2 9B", "gemma2", 42, 3584, 14336, 16, 8, 256, 256000, tied=True): 4,
    Shape("Gemma 3 1B", "gemma3", 26, 1152, 6912, 4, 1, 256, 262144, tied=True): 26,
    Shape("Phi-2", "phi2", 32, 2560, 10240, 32, 32, 80, 51200): 8,
    Shape("Phi-3 mini", "phi3", 32, 3072, 8192, 32, 32, 96, 32064): 8,
}
FAMILY_SETTINGS: dict[str, dict[str, float]] = {
    "gemma2": {"attention.sliding_window": 4096, "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
    "gemma3": {"attention.sliding_window": 512},
    "phi2": {"rope.dimension_count": 32},
}


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type: str

    @property
    def weights(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[self.type]]
        return int(self.weights // block * size)


@dataclasses.dataclass(frozen=True)
class Model:
    shape: Shape
    recipe: str  # a type, or Q4_K_M
    layers: int
    uniform: bool = False  # published 4-bit files have a finer output matrix; this has one type throughout

    @property
    def title(self) -> str:
        part = f", {self.layers} of {self.shape.layers} layers" * (self.layers < self.shape.layers)
        return f"{self.shape.name} {self.recipe}{part}"

    @property
    def file_name(self) -> str:
        return f"{self.shape.name}-{self.recipe}{'-uniform' * self.uniform}-{self.layers}.gguf".replace(
            " ", "-"
        ).lower()

    def shrunk(self) -> Self:
        family, tied, experts = self.shape.family, self.shape.tied, min(self.shape.experts, 4)
        shape = Shape(f"{family} {tied} {experts}", family, 1, 256, 256, 4, 4, 64, 512, tied, experts, experts // 2)
        return dataclasses.replace(self, shape=shape, layers=1)

    def matrix(self, name: str, *shape: int, finer: bool = False) -> Tensor:
        is_finer = finer and self.recipe.startswith("Q4") and not self.uniform
        kind = "Q6_K" if is_finer else self.recipe.removesuffix("_M")
        return Tensor(f"{name}.weight", shape, NARROW_TYPES.get(kind, kind) if shape[-1] % 256 else kind)

    def layer_matrices(self, layer: int) -> Iterator[Tensor]:
        s, eighth = self.shape, self.layers // 8
        finer = self.recipe == "Q4_K_M" and (not eighth <= layer < 7 * self.layers // 8 or (layer - eighth) % 3 == 2)
        queries, keys = s.heads * s.head_size, s.kv_heads * s.head_size
        is_joined = s.family.startswith("phi")
        rows = {"qkv": queries + 2 * keys} if is_joined else {"q": queries, "k": keys, "v": keys}
        for name, count in rows.items():
            yield self.matrix(f"attn_{name}", count, s.width, finer=finer and name == "v")
        yield self.matrix("attn_output", s.width, queries)
        suffix, stack = ("_exps", [s.experts]) if s.experts else ("", [])
        if s.experts:
            yield Tensor("ffn_gate_inp.weight", (s.experts, s.width), "F32")
        if not is_joined:
            yield self.matrix(f"ffn_gate{suffix}", *stack, s.inner, s.width)
        yield self.matrix(f"ffn_up{suffix}", *stack, s.inner * (2 if s.family == "phi3" else 1), s.width)
        yield self.matrix(f"ffn_down{suffix}", *stack, s.width, s.inner, finer=finer)

    def layer_norms(self) -> Iterator[Tensor]:
        s = self.shape
        norms = {"attn_norm": s.width}
        if s.family != "phi2":
            norms["ffn_norm"] = s.width
        if s.family in ("qwen3", "qwen3moe", "gemma3"):
            norms |= {"attn_q_norm": s.head_size, "attn_k_norm": s.head_size}
        if s.family in ("gemma2", "gemma3"):
            norms |= {"post_attention_norm": s.width, "post_ffw_norm": s.width}
        return (Tensor(f"{name}.weight", (length,), "F32") for name, length in norms.items())

    def output(self) -> Tensor:
        name = "token_embd" if self.shape.tied else "output"
        return self.matrix(name, self.shape.vocabulary, self.shape.width, finer=True)

    def tensors(self) -> Iterator[Tensor]:
        s = self.shape
        if not s.tied:
            yield self.matrix("token_embd", s.vocabulary, s.width)
        weights = [Tensor("output_norm.weight", (s.width,), "F32"), self.output()]
        for layer in range(self.layers):
            parts = *self.layer_norms(), *self.layer_matrices(layer)
            weights += [part._replace(name=f"blk.{layer}.{part.name}") for part in parts]
        for tensor in weights:
            yield tensor
            is_projection = tensor.name.endswith(("attn_q.weight", "attn_k.weight", "attn_v.weight"))
            if s.family == "phi2" or (s.family == "qwen2" and is_projection):
                yield Tensor(tensor.name.replace(".weight", ".bias"), tensor.shape[:1], "F32")

    def step_work(self, sequences: int, tokens: int, depth: float) -> tuple[float, float]:
        """The least bytes and operations in which each sequence takes `tokens` after `depth`, and gives logits once."""
        s, output = self.shape, self.output()
        size, products = float(output.size), float(output.weights)
        for layer in range(self.layers):
            for matrix in self.layer_matrices(layer):
                share = s.chosen_experts / s.experts if len(matrix.shape) == 3 else 1
                size += share * matrix.size
                products += share * matrix.weights * (tokens if layer < self.layers - 1 else 1)
        # The last layer owes the other tokens only their keys and values.
        cached = 2 * s.kv_heads * s.head_size
        products += (tokens - 1) * cached * s.width
        products += (self.layers - 1) * tokens * (depth + (tokens + 1) / 2) * 2 * s.heads * s.head_size
        size += sequences * self.layers * (depth + tokens) * 2 * cached
        return size, 2 * sequences * products

    def settings(self) -> dict[str, float]:
        s = self.shape
        settings = {
            "block_count": self.layers,
            "context_length": 32768,
            "embedding_length": s.width,
            "feed_forward_length": s.inner,
            "attention.head_count": s.heads,
            "attention.head_count_kv": s.kv_heads,
            "attention.key_length": s.head_size,
            "attention.value_length": s.head_size,
            "attention.layer_norm_epsilon" if s.family == "phi2" else "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.dimension_count": s.head_size,
            "rope.freq_base": 1e5,
            "vocab_size": s.vocabulary,
        }
        if s.experts:
            settings |= {"expert_count": s.experts, "expert_used_count": s.chosen_experts}
        if s.family == "qwen3moe":
            settings["expert_feed_forward_length"] = s.inner
        return settings | FAMILY_SETTINGS.get(s.family, {})

    def write(self, setup: Setup, path: Path) -> None:
        writer = gguf.GGUFWriter(path, self.shape.family)
        for key, value in self.settings().items():
            add = writer.add_uint32 if isinstance(value, int) else writer.add_float32
            add(f"{self.shape.family}.{key}", value)
        if self.layers == self.shape.layers:
            add_vocabulary(writer, self.shape.vocabulary)
        else:
            writer.add_tokenizer_model("none")
        for tensor in self.tensors():
            kind = gguf.GGMLQuantizationType[tensor.type]
            writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), tensor.size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        random = np.random.default_rng(0)
        for tensor in self.tensors():
            writer.write_tensor_data(draw(random, tensor))
        writer.close()


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """Bytes, and then words that each start with a space."""
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {f"\u2581w{index}": kinds.NORMAL for index in range(size - len(tokens))}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types([int(kind) for kind in tokens.values()])
    writer.add_token_scores([0.0] * size)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(END_TOKEN)


@functools.cache
def pool_of(kind: str) -> npt.NDArray[np.uint8]:
    """Rows of one random block each. Drawing from a pool is many times faster than making every block."""
    random = np.random.default_rng(1)
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    if kind not in SCALES:
        values = random.standard_normal((POOL_WEIGHTS // 256, 256), np.float32) * np.float32(0.02)
        return np.asarray(gguf.quantize(values, gguf.GGMLQuantizationType[kind])).view(np.uint8)
    blocks = random.integers(0, 256, (POOL_WEIGHTS // weights, size), np.uint8)
    # Without an offset of their own, blocks have a mean of zero only if their scales take both signs.
    signs = random.choice([-1, 1], len(blocks)) if len(SCALES[kind]) == 1 else 1
    for offset, scale in SCALES[kind].items():
        blocks.view(np.float16)[:, offset // 2] = scale * signs
    return blocks


def draw(random: np.random.Generator, tensor: Tensor) -> npt.NDArray[np.generic]:
    if tensor.name.endswith("norm.weight"):
        return random.uniform(0.8, 1.2, tensor.weights).astype(np.float32)
    if tensor.type == "F32":
        return random.normal(0, 0.02, tensor.weights).astype(np.float32)
    pool = pool_of(tensor.type)
    return np.asarray(pool.take(random.integers(len(pool), size=tensor.size // pool.shape[1]), axis=0))
