"""The ops that have no operator. Each gives a Value if an operand is one, and otherwise a Tensor."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._library import constant, contiguous, desc, ffi, lib
from .errors import ArgumentError
from .tensor import Operand, Operators, apply


def linear(x: Operand, weights: Operand, bias: "Operand | None" = None) -> Any:
    """x @ weights.T + bias."""
    if bias is None:
        return apply(lib.pumice_linear, x, weights)
    return apply(lambda x, weights, bias: lib.pumice_add(lib.pumice_linear(x, weights), bias), x, weights, bias)


def relu(x: Operand) -> Any:
    return apply(lib.pumice_relu, x)


def silu(x: Operand) -> Any:
    return apply(lib.pumice_silu, x)


def gelu(x: Operand) -> Any:
    """The form with erf."""
    return apply(lib.pumice_gelu, x)


def softmax(x: Operand) -> Any:
    """Along the last axis."""
    return apply(lib.pumice_softmax, x)


def rms_norm(x: Operand, gain: "Operand | None" = None, *, eps: float = 1e-6) -> Any:
    """Along the last axis."""
    return apply(lambda *operands: lib.pumice_rms_norm(*operands, eps), x, gain)


def layer_norm(x: Operand, gain: "Operand | None" = None, bias: "Operand | None" = None, *, eps: float = 1e-5) -> Any:
    """Along the last axis."""
    return apply(lambda *operands: lib.pumice_layer_norm(*operands, eps), x, gain, bias)


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Any:
    return apply(lambda *values: functools.reduce(lambda a, b: lib.pumice_concatenate(a, b, axis), values), *parts)


def gather(table: Operand, indices: Operand) -> Any:
    """table[indices], with zeros for an index past the table."""
    on_device = isinstance(indices, Operators)
    return apply(lib.pumice_gather, table, indices if on_device else contiguous(np.asarray(indices), np.uint32))


def rope(x: Operand, turns: Operand, *, pairing: Literal["halves", "adjacent"] = "halves") -> Any:
    """Rotates x [..., tokens, heads, head_size] by the angles that `rope_turns` gives."""
    return apply(lambda *operands: lib.pumice_rope(*operands, constant("PAIR", pairing)), x, turns)


def rope_turns(tokens: int, head_size: int, *, base: float = 10000, first_position: int = 0) -> NDArray[np.float32]:
    if head_size % 2:
        raise ArgumentError(f"a head of {head_size} elements does not divide into pairs")
    turns = np.empty((tokens, head_size), np.float32)
    lib.pumice_rope_turns(base, first_position, tokens, head_size, ffi.from_buffer("float[]", turns))
    return turns


def attention(
    queries: Operand, keys: Operand, values: Operand, *, causal: bool = False, scale: float | None = None
) -> Any:
    """All are [..., tokens, heads, head_size]. Keys and values may have fewer heads."""
    options = desc("attention_desc", causal=causal, scale=scale)
    return apply(lambda *operands: lib.pumice_attend(*operands, options), queries, keys, values)
