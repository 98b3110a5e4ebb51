"""Exact circuits: traced from a function or read from a file, and run over arrays of records."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._handles import Handle, Resource
from ._library import CData, Progress, StrPath, call, constant, desc, fetch, ffi, keeping, lib, reporter, string
from .device import Device, DeviceLike, get_device
from .errors import ArgumentError
from .tracing import trace


def _fields(dtype: np.dtype[Any], offset: int = 0, name: str | None = None) -> Iterator[tuple[object, ...]]:
    """A pumice_field for each member."""
    if dtype.fields:
        for key in dtype.names or ():
            yield from _fields(dtype[key], offset + dtype.fields[key][1], key)
    elif dtype.base.kind in "biuf" and dtype.base.isnative:
        kind = "bool" if dtype.base.kind == "b" else f"{dtype.base.kind}{8 * dtype.base.itemsize}"
        yield constant("FIELD", kind), offset, math.prod(dtype.shape), string(name) if name else ffi.NULL
    else:
        raise TypeError(f"a record cannot hold {dtype}")


def _layout(dtype: np.dtype[Any]) -> tuple[CData, int, int]:
    fields = list(_fields(dtype))
    return keeping(ffi.new("pumice_field[]", fields), fields), len(fields), dtype.itemsize


def _readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that the library reads."""
    return np.dtype(np.float32) if dtype.kind == "f" else dtype.newbyteorder("=")


class Circuit(Resource):
    """A function of bounded values that gives the same bits on every device. Use it as a decorator."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._adopt(*trace(function))
        self.__doc__ = function.__doc__

    def _adopt(self, pointer: CData, parameters: np.dtype[Any], results: list[np.dtype[Any]]) -> Self:
        self._handle = Handle(pointer, lib.pumice_circuit_destroy)
        self._parameters, self._results = parameters, results
        self._runners: dict[tuple[Device, np.dtype[Any]], Handle] = {}
        self.op_count: int = lib.pumice_circuit_get_info(pointer).op_count
        return self

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """A .hwc file has no names or types: it takes `records` [..., sources] and gives f32 [..., outputs]."""
        pointer = fetch(lib.pumice_circuit_load, string(path), ffi.NULL)
        info = lib.pumice_circuit_get_info(pointer)
        parameters = np.dtype([("records", np.float32, (info.source_count,))])
        return cls.__new__(cls)._adopt(pointer, parameters, [np.dtype((np.float32, (info.output_count,)))])

    def save(self, path: StrPath) -> None:
        call(lib.pumice_circuit_save, self._handle.pointer, string(path))

    def __reduce__(self) -> Any:
        encoded = ffi.new("void **")
        size = fetch(lib.pumice_circuit_encode, self._handle.pointer, encoded)
        data = ffi.buffer(ffi.gc(encoded[0], lib.pumice_free), size)[:]
        return _unpickle, (data, self._parameters, self._results)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._parameters.names or ()

    def _pack(self, arguments: dict[str, ArrayLike]) -> tuple[NDArray[Any], np.dtype[Any], tuple[int, ...]]:
        """The records, their type and their shape. One contiguous array is not copied."""
        arrays, fields, shapes = {name: np.asarray(value) for name, value in arguments.items()}, [], []
        for name, array in arrays.items():
            own = self._parameters[name].shape
            batch = array.shape[: max(array.ndim - len(own), 0)]
            if batch + own != array.shape:
                raise ArgumentError(f"the shape of {name} is {array.shape}, and must end in {own}")
            is_whole = self._parameters[name].base.kind != "f"
            if is_whole and array.dtype.kind == "f" and (broken := np.flatnonzero(array != np.floor(array))).size:
                record = broken[0] // math.prod(own)
                raise ArgumentError(f"record {record}: {name} is {array.flat[broken[0]]}, which is not an integer")
            fields.append((name, _readable(array.dtype), own))
            shapes.append(batch)
        dtype, shape = np.dtype(fields), np.broadcast_shapes(*shapes)
        if len(arrays) == 1:
            return np.asarray(array, dtype[0].base, order="C"), dtype, shape
        records = np.empty(shape, dtype)
        for name, array in arrays.items():
            records[name] = array
        return records, dtype, shape

    def _runner(self, device: Device, records: np.dtype[Any], results: np.dtype[Any]) -> Handle:
        with self._handle.lock:
            if (device, records) not in self._runners:
                options = desc("circuit_runner_desc", records=_layout(records), results=_layout(results))
                pointer = fetch(lib.pumice_circuit_runner_create, device._handle.pointer, self._handle.pointer, options)
                parents = device._handle, self._handle
                self._runners[device, records] = Handle(pointer, lib.pumice_circuit_runner_destroy, *parents)
            return self._runners[device, records]

    def run(
        self, arguments: Mapping[str, ArrayLike], *, device: DeviceLike = None, progress: Progress | None = None
    ) -> Any:
        """As a call, with the arguments looked up by name in a dict, a data frame or a structured array."""
        records, dtype, shape = self._pack({name: arguments[name] for name in self.parameters})
        results = np.empty(shape, [(f"result {index}", part) for index, part in enumerate(self._results)])
        options = desc(
            "circuit_run_desc",
            records=ffi.from_buffer(records),
            record_bytes=records.nbytes,
            results=ffi.from_buffer(results),
            result_bytes=results.nbytes,
            progress=reporter(progress),
        )
        runner = self._runner(get_device(device), dtype, results.dtype)
        with runner.lock:
            call(lib.pumice_circuit_run, runner.pointer, options)
        parts = tuple(results[name][()] for name in results.dtype.names or ())
        return parts if len(parts) > 1 else parts[0]

    def __call__(self, *arguments: ArrayLike, device: DeviceLike = None, **named: ArrayLike) -> Any:
        """Evaluates a record for each element of the arguments, which broadcast as in NumPy."""
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in self.parameters])
        return self.run(signature.bind(*arguments, **named).arguments, device=device)


def _unpickle(data: bytes, parameters: np.dtype[Any], results: list[np.dtype[Any]]) -> Circuit:
    pointer = fetch(lib.pumice_circuit_decode, data, len(data), ffi.NULL)
    return Circuit.__new__(Circuit)._adopt(pointer, parameters, results)
