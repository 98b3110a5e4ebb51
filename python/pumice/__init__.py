"""Language models, SAM 2, tensors, WGSL kernels and exact circuits on any Vulkan GPU, or on the CPU."""

from . import _library
from .circuit import Circuit
from .compute import Buffer, Kernel
from .device import Device, DeviceInfo, Recording, devices, get_device
from .errors import (
    ArgumentError,
    CompileError,
    ContextFullError,
    DeviceError,
    Error,
    FileError,
    NumericError,
    OutOfMemoryError,
    UnsupportedError,
)
from .generation import Generation, Piece
from .hub import download
from .llm import Model, Session
from .ops import (
    attention,
    concatenate,
    gather,
    gelu,
    layer_norm,
    linear,
    relu,
    rms_norm,
    rope,
    rope_turns,
    silu,
    softmax,
)
from .sam2 import Mask, Picture, Prompt, Sam2, Tracker
from .tensor import Graph, Tensor, Value, Weights
from .text import Tokenizer
from .tracing import Range
from .wires import Wire, maximum, minimum, take, where

__version__ = _library.text(_library.lib.pumice_version())

__all__ = [
    "ArgumentError",
    "Buffer",
    "Circuit",
    "CompileError",
    "ContextFullError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "FileError",
    "Generation",
    "Graph",
    "Kernel",
    "Mask",
    "Model",
    "NumericError",
    "OutOfMemoryError",
    "Picture",
    "Piece",
    "Prompt",
    "Range",
    "Recording",
    "Sam2",
    "Session",
    "Tensor",
    "Tokenizer",
    "Tracker",
    "UnsupportedError",
    "Value",
    "Weights",
    "Wire",
    "attention",
    "concatenate",
    "devices",
    "download",
    "gather",
    "gelu",
    "get_device",
    "layer_norm",
    "linear",
    "maximum",
    "minimum",
    "relu",
    "rms_norm",
    "rope",
    "rope_turns",
    "silu",
    "softmax",
    "take",
    "where",
]
