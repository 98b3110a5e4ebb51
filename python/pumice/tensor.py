"""Tensors, weights and graphs. An op on tensors runs at once; an op on a graph's values is added to that graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._handles import Handle, Resource
from ._library import CData, call, constant, contiguous, desc, fetch, ffi, lib
from .compute import DeviceArray
from .device import Device, DeviceLike, get_device
from .errors import ArgumentError, UnsupportedError

Operand: TypeAlias = "Operators | Weights | ArrayLike"


def _c_shape(sizes: Sequence[int]) -> CData:
    if len(sizes) > lib.PUMICE_MAX_RANK:
        raise ArgumentError(f"the shape {tuple(sizes)} has more than {lib.PUMICE_MAX_RANK} axes")
    return len(sizes), (*sizes, *[0] * (lib.PUMICE_MAX_RANK - len(sizes)))


class Operators:
    """NumPy's operators and views, for tensors and for a graph's values."""

    shape: tuple[int, ...]
    __array_priority__ = 1000  # has `array + tensor` come here

    def _view(self, name: str, *arguments: object) -> Self:
        raise NotImplementedError

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """One size may be -1."""
        sizes: Any = shape[0] if len(shape) == 1 else shape
        return self._view("reshape", _c_shape(np.broadcast_to(0, self.shape).reshape(sizes).shape))

    def broadcast_to(self, shape: Sequence[int]) -> Self:
        return self._view("broadcast", _c_shape(shape))

    def swapaxes(self, axis: int, other_axis: int) -> Self:
        return self._view("transpose", axis, other_axis)

    @property
    def T(self) -> Self:
        """With the axes in reverse order."""
        for axis in range(len(self.shape) // 2):
            self = self.swapaxes(axis, -1 - axis)
        return self

    def __getitem__(self, key: Any) -> Self:
        """Integers, slices with a step of 1, and an ellipsis."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if not all(item is ... or isinstance(item, (slice, int, np.integer)) for item in keys):
            raise TypeError("an index is an integer, a slice or ...; pumice.gather takes arrays")
        shape = np.broadcast_to(0, self.shape)[key].shape
        if ... in keys:
            at = keys.index(...)
            keys[at : at + 1] = [slice(None)] * (len(self.shape) - len(keys) + 1)
        for axis, item in enumerate(keys):
            taken = range(self.shape[axis])[item]
            if isinstance(taken, int):
                taken = range(taken, taken + 1)
            if taken.step != 1:
                raise ArgumentError(f"a slice has the step {taken.step}, and only 1 is supported")
            self = self._view("slice", axis, taken.start, len(taken))
        return self if self.shape == shape else self.reshape(shape)

    def __add__(self, other: Operand) -> Self:
        return cast(Self, apply(lib.pumice_add, self, other))

    def __mul__(self, other: Operand) -> Self:
        if isinstance(other, (int, float)):
            return cast(Self, apply(lambda x: lib.pumice_scale(x, other), self))
        return cast(Self, apply(lib.pumice_multiply, self, other))

    def __sub__(self, other: Operand) -> Self:
        return cast(Self, apply(_subtract, self, other))

    def __rsub__(self, other: Operand) -> Self:
        return cast(Self, apply(_subtract, other, self))

    def __truediv__(self, other: Operand) -> Self:
        return cast(Self, apply(lib.pumice_divide, self, other))

    def __rtruediv__(self, other: Operand) -> Self:
        return cast(Self, apply(lib.pumice_divide, other, self))

    def __matmul__(self, other: Operand) -> Self:
        return cast(Self, apply(lib.pumice_matmul, self, other))

    def __rmatmul__(self, other: Operand) -> Self:
        return cast(Self, apply(lib.pumice_matmul, other, self))

    def __bool__(self) -> bool:
        raise TypeError("an array on a device has no truth value; read it with numpy() first")

    def __neg__(self) -> Self:
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__


def _subtract(a: CData, b: CData) -> CData:
    return lib.pumice_add(a, lib.pumice_scale(b, -1))


class Tensor(Operators, DeviceArray):
    """An array on a device. uint32 values stay so, as indices; all others become float32. Views share its memory."""

    def __init__(self, values: ArrayLike, *, device: DeviceLike = None) -> None:
        array = np.asarray(values)
        array = contiguous(array, np.uint32 if array.dtype == np.uint32 else np.float32)
        scalar = lib.PUMICE_SCALAR_U32 if array.dtype == np.uint32 else lib.PUMICE_SCALAR_F32
        options = desc("tensor_desc", shape=_c_shape(array.shape), type=scalar, data=ffi.from_buffer(array))
        device = get_device(device)
        self._adopt(device, fetch(lib.pumice_tensor_create, device._handle.pointer, options))

    @classmethod
    def zeros(cls, shape: int | Sequence[int], *, device: DeviceLike = None) -> Self:
        device, options = get_device(device), desc("tensor_desc", shape=_c_shape(np.broadcast_shapes(shape)))
        return cls.__new__(cls)._adopt(device, fetch(lib.pumice_tensor_create, device._handle.pointer, options))

    def _adopt(self, device: Device, pointer: CData) -> Self:
        self._handle = Handle(pointer, lib.pumice_tensor_destroy, device._handle)
        info = lib.pumice_tensor_get_info(pointer)
        self.device = device
        self.shape = tuple(info.layout.shape.sizes)[: info.layout.shape.rank]
        self.dtype = np.dtype(np.uint32 if info.type == lib.PUMICE_SCALAR_U32 else np.float32)
        self._is_contiguous = all(
            size <= 1 or info.layout.strides[axis] == math.prod(self.shape[axis + 1 :])
            for axis, size in enumerate(self.shape)
        )
        self._bytes = info.range
        return self

    def _view(self, name: str, *arguments: object) -> Self:
        pointer = fetch(getattr(lib, f"pumice_tensor_{name}"), self._handle.pointer, *arguments)
        return self.__new__(type(self))._adopt(self.device, pointer)

    def _range(self, takes_64_bits: bool) -> CData:
        if not (self._handle.pointer and self._is_contiguous):
            raise ArgumentError("a kernel cannot bind a view whose elements are out of order or apart")
        return self._bytes

    def _transfer(self, array: NDArray[Any], *, to_host: bool) -> None:
        function = lib.pumice_tensor_read if to_host else lib.pumice_tensor_write
        call(function, self._handle.pointer, self.device._stream.pointer, ffi.from_buffer(array))

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """One size may be -1. As in NumPy, it is a copy where no view will do."""
        try:
            return super().reshape(*shape)
        except UnsupportedError:
            return (self * 1).reshape(*shape)

    def _assign(self, compute: Callable[["Value"], Operand]) -> Self:
        with Graph(device=self.device) as graph:
            graph.store(compute(graph.load(self)), self)
            graph.run()
        return self

    def __setitem__(self, key: Any, values: Operand) -> None:
        self[key]._assign(lambda _: values)

    def __iadd__(self, other: Operand) -> Self:
        return self._assign(lambda x: x + other)

    def __isub__(self, other: Operand) -> Self:
        return self._assign(lambda x: x - other)

    def __imul__(self, other: Operand) -> Self:
        return self._assign(lambda x: x * other)

    def __itruediv__(self, other: Operand) -> Self:
        return self._assign(lambda x: x / other)

    def __float__(self) -> float:
        return float(self.numpy())

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))


class Weights(Resource):
    """A constant matrix [outputs, inputs] for `linear` and `gather`, stored as a `type` such as "f16" or "q4_0"."""

    def __init__(self, values: ArrayLike, type: str = "f32", *, device: DeviceLike = None) -> None:
        array = contiguous(values, np.float32)
        if array.ndim != 2:
            raise ArgumentError(f"weights are a matrix, and these have the shape {array.shape}")
        self.device, self.shape = get_device(device), array.shape
        form = (constant("WEIGHTS", type), *array.shape)
        options = desc("weights_desc", format=form, values=ffi.from_buffer("float[]", array))
        pointer = fetch(lib.pumice_weights_create, self.device._handle.pointer, options)
        self._handle = Handle(pointer, lib.pumice_weights_destroy, self.device._handle)


class Graph(Resource):
    """Ops that are fused and compiled once, and run many times. `f16_operands` lets products use the matrix units."""

    def __init__(self, *, device: DeviceLike = None, f16_operands: bool = False) -> None:
        self.device = get_device(device)
        pointer = fetch(
            lib.pumice_graph_create, self.device._handle.pointer, desc("graph_desc", f16_operands=f16_operands)
        )
        stream = self.device._stream
        self._handle = Handle(pointer, lib.pumice_graph_destroy, stream, lock=stream.lock)

    def load(self, source: Operand) -> "Value":
        """Each run reads what the tensor then holds. A NumPy array or a number is a constant."""
        if isinstance(source, Value):
            if source.graph is not self:
                raise ArgumentError("the value belongs to another graph")
            return source
        held = source if isinstance(source, (Tensor, Weights)) else Tensor(np.asarray(source), device=self.device)
        function = lib.pumice_load if isinstance(held, Tensor) else lib.pumice_load_weights
        with self._handle.lock:
            return Value(self, function(self._handle.pointer, held._handle.pointer))

    def store(self, value: Operand, tensor: Tensor | None = None) -> Tensor:
        """Has each run write the value to a tensor, a new one by default, and gives that tensor."""
        value = self.load(value)
        if tensor is None:
            tensor = Tensor.zeros(value.shape, device=self.device)
        with self._handle.lock:
            lib.pumice_store(self._handle.pointer, tensor._handle.pointer, value._value)
        return tensor

    def run(self) -> None:
        """Queues the graph, after compiling it if it is new or has grown."""
        with self._handle.lock:
            call(lib.pumice_graph_run, self._handle.pointer, self.device._stream.pointer)


class Value(Operators):
    """An array inside a graph."""

    def __init__(self, graph: Graph, value: CData) -> None:
        self.graph, self._value = graph, value
        shape = lib.pumice_shape_of(value)
        self.shape = tuple(shape.sizes)[: shape.rank]

    def _view(self, name: str, *arguments: object) -> Self:
        return cast(Self, apply(lambda x: getattr(lib, f"pumice_{name}")(x, *arguments), self))


def apply(build: Callable[..., CData], *operands: "Operand | None") -> Any:
    """Adds an op to its operands' graph and gives a Value or, where they have none, runs it and gives a Tensor."""
    graphs = [operand.graph for operand in operands if isinstance(operand, Value)]
    devices = [operand.device for operand in operands if isinstance(operand, (Tensor, Weights))]
    graph = graphs[0] if graphs else Graph(device=devices[0] if devices else None)
    with graph._handle.lock:
        if graph.closed:
            raise ArgumentError("the graph is closed")
        result = Value(graph, build(*((ffi.NULL, 0) if x is None else graph.load(x)._value for x in operands)))
        if graphs and not result.shape:  # as after a failure, which only compiling reports
            call(lib.pumice_graph_compile, graph._handle.pointer)
    if graphs:
        return result
    with graph:
        tensor = graph.store(result)
        graph.run()
    return tensor
