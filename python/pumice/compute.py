"""Your own WGSL kernels, and the buffers that they work on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._handles import Handle, Resource
from ._library import CData, call, desc, exception_for, fetch, ffi, lib, string
from .device import Device, DeviceLike, get_device
from .errors import ArgumentError

_INTEGERS = (int, np.integer)
_BINDINGS = ffi.typeof("pumice_binding[]")


class DeviceArray(Resource):
    """Memory on a device, with the shape and the type of a NumPy array."""

    device: Device
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def _range(self, takes_64_bits: bool) -> CData:
        """The pumice_range that a kernel binds."""
        raise NotImplementedError

    def _transfer(self, array: NDArray[Any], *, to_host: bool) -> None:
        raise NotImplementedError

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Waits for the work so far, and reads the values into `out` or a new array."""
        if out is None:
            out = np.empty(self.shape, self.dtype)
        if (out.shape, out.dtype) != (self.shape, self.dtype) or not (out.flags.c_contiguous and out.flags.writeable):
            raise ArgumentError(f"out must be a writable, contiguous {self.dtype} array of shape {self.shape}")
        with self.device._stream.lock:
            self._transfer(out, to_host=True)
        return out

    def write(self, values: ArrayLike) -> None:
        """Replaces the values, broadcasting as NumPy does."""
        array = np.broadcast_to(np.asarray(values, self.dtype), self.shape)
        with self.device._stream.lock:
            self._transfer(np.ascontiguousarray(array), to_host=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("the values are on the device, and have to be copied")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<pumice.{type(self).__name__} {self.dtype} {self.shape} on {self.device.info.name}>"


class Buffer(DeviceArray):
    """A copy of an array's bytes on a GPU. Any type will do, structured ones too."""

    def __init__(self, values: NDArray[Any], *, device: DeviceLike = None) -> None:
        if not hasattr(values, "dtype"):
            raise TypeError(f"a kernel sees only bytes, so give an array with a dtype, not a {type(values).__name__}")
        array = np.asarray(values, order="C")
        self._create(array.shape, array.dtype, device, ffi.from_buffer(array))

    @classmethod
    def zeros(cls, shape: int | Sequence[int], dtype: DTypeLike = np.float32, *, device: DeviceLike = None) -> Self:
        buffer = cls.__new__(cls)
        buffer._create(np.broadcast_shapes(shape), np.dtype(dtype), device, None)
        return buffer

    def _create(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: DeviceLike, data: CData) -> None:
        if dtype.hasobject or not dtype.isnative:
            raise TypeError(f"a buffer holds numbers in the machine's byte order, not {dtype}")
        self.device, self.shape, self.dtype = get_device(device), shape, dtype
        self._has_default_width = dtype in (np.float64, np.int64)
        options = desc("buffer_desc", size=math.prod(shape) * dtype.itemsize, data=data)
        pointer = fetch(lib.pumice_buffer_create, self.device._handle.pointer, options)
        self._handle = Handle(pointer, lib.pumice_buffer_destroy, self.device._handle)

    def _range(self, takes_64_bits: bool) -> CData:
        if self._has_default_width and not takes_64_bits:
            raise ArgumentError(f"the array is {self.dtype}, NumPy's default, but the kernel has no 64-bit types")
        return self._handle.pointer, 0, 0

    def _transfer(self, array: NDArray[Any], *, to_host: bool) -> None:
        function = lib.pumice_stream_read if to_host else lib.pumice_stream_write
        call(function, self.device._stream.pointer, self._range(True), ffi.from_buffer(array))


Bindable: TypeAlias = DeviceArray | NDArray[Any]


class Kernel(Resource):
    """A WGSL compute kernel. `constants` are the values of its overrides, and `unchecked` drops its bounds checks."""

    def __init__(
        self,
        source: str,
        *,
        entry: str | None = None,
        constants: Mapping[str, float] | None = None,
        unchecked: bool = False,
        name: str | None = None,
        device: DeviceLike = None,
    ) -> None:
        self.device = get_device(device)
        overrides = [(string(key), value) for key, value in (constants or {}).items()]
        options = desc(
            "kernel_desc",
            source=source,
            name=name,
            entry=entry,
            constants=ffi.new("pumice_constant[]", overrides),
            constant_count=len(overrides),
            unchecked=unchecked,
        )
        pointer = fetch(lib.pumice_kernels_create, self.device._handle.pointer, options, 1)
        self._handle = Handle(pointer, lib.pumice_kernel_destroy, self.device._handle)
        info = lib.pumice_kernel_get_info(pointer)
        self.workgroup_size: tuple[int, ...] = tuple(info.workgroup_size)
        self._written = {(used.group, used.binding) for used in info.bindings[0 : info.binding_count] if used.written}
        self._takes_64_bits = bool(info.features & (lib.PUMICE_FEATURE_I64 | lib.PUMICE_FEATURE_F64))
        self._dispatch = desc("dispatch_desc")  # these two are reused under the stream's lock, as calls must be cheap
        self._error = ffi.new("pumice_error *")

    def __call__(
        self,
        *arrays: Bindable,
        groups: int | Sequence[int],
        bindings: Mapping[tuple[int, int], Bindable] | None = None,
        immediates: bytes | np.generic | NDArray[Any] | None = None,
    ) -> None:
        """Queues a dispatch. `arrays` go to @group(0) @binding(0), (1) and so on; `bindings` has (group, binding) keys.

        A NumPy array is copied to the device and, if the kernel writes to it, back before the call returns.
        """
        wide = self._takes_64_bits
        ranges = [
            (0, index, array._range(wide)) for index, array in enumerate(arrays) if isinstance(array, DeviceArray)
        ]
        if bindings:
            ranges += [
                (*slot, array._range(wide)) for slot, array in bindings.items() if isinstance(array, DeviceArray)
            ]
        if len(ranges) < len(arrays) + len(bindings or ()):
            bound = {(0, index): array for index, array in enumerate(arrays)} | dict(bindings or {})
            return self._call_with_copies(bound, groups, immediates)
        grid = (groups, 1, 1) if isinstance(groups, _INTEGERS) else (*groups, 1, 1)[: max(len(groups), 3)]
        stream, dispatch = self.device._stream, self._dispatch
        with stream.lock:
            dispatch.kernel = self._handle.pointer
            dispatch.groups = (0, 0, 0) if 0 in grid else grid
            dispatch.bindings = _alive = ffi.new(_BINDINGS, ranges)
            dispatch.binding_count = len(ranges)
            if immediates is None:
                dispatch.immediate_size = 0
            else:
                dispatch.immediates = constants = ffi.from_buffer(immediates)
                dispatch.immediate_size = len(constants)
            if lib.pumice_stream_dispatch(stream.pointer, dispatch, self._error):
                raise exception_for(self._error)

    def _call_with_copies(
        self,
        bound: dict[tuple[int, int], Bindable],
        groups: int | Sequence[int],
        immediates: bytes | np.generic | NDArray[Any] | None,
    ) -> None:
        on_host = {slot: array for slot, array in bound.items() if not isinstance(array, DeviceArray)}
        copies = {slot: Buffer(array, device=self.device) for slot, array in on_host.items()}
        self(groups=groups, bindings=bound | copies, immediates=immediates)
        for slot in self._written & on_host.keys():
            np.copyto(on_host[slot], copies[slot].numpy())
