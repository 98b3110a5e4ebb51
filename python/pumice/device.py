"""Devices, and the order of the work on them."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from ._handles import Handle, Resource
from ._library import CData, call, callback, constant, desc, fetch, ffi, lib, text
from .errors import UnsupportedError

_log = logging.getLogger("pumice")


def _write_log(user: CData, level: int, message: CData) -> None:
    _log.log(logging.DEBUG if level == lib.PUMICE_LOG_DEBUG else logging.WARNING, "%s", text(message))


_LOGGER = {"write": callback("pumice_logger", "write", _write_log)}


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    kind: str
    uuid: str
    driver: str
    usable: bool
    reason: str
    memory_bytes: int
    features: frozenset[str]


def _describe(info: CData) -> DeviceInfo:
    bits = (1 << bit for bit in range(32) if info.features >> bit & 1)
    return DeviceInfo(
        index=info.index,
        kind=text(lib.pumice_device_kind_name(info.kind)),
        usable=info.usable,
        memory_bytes=info.memory_bytes,
        features=frozenset(text(lib.pumice_feature_name(bit)) for bit in bits),
        **{name: text(getattr(info, name)) for name in ("name", "uuid", "driver", "reason")},
    )


def devices() -> list[DeviceInfo]:
    """Describes every device, the CPU first, and opens none."""
    found = ffi.gc(fetch(lib.pumice_device_list_create, ffi.NULL), lib.pumice_device_list_destroy)
    return [_describe(found.devices[index]) for index in range(found.count)]


class Device(Resource):
    """`select` is "auto", "cpu", "gpu", "low-power", an index, a UUID or part of a name; by default $PUMICE_DEVICE."""

    def __init__(
        self,
        select: str | int | None = None,
        *,
        threads: int | None = None,
        memory_cap: int | None = None,
        disable: Iterable[str] = (),
    ) -> None:
        options = desc(
            "device_desc",
            select=None if select is None else str(select),
            threads=threads,
            memory_cap=memory_cap,
            disable=sum({constant("FEATURE", name) for name in ([disable] if isinstance(disable, str) else disable)}),
            logger=_LOGGER,
        )
        self._handle = Handle(fetch(lib.pumice_device_open, options), lib.pumice_device_close)
        self.info = _describe(lib.pumice_device_get_info(self._handle.pointer))
        # Buffers, tensors, kernels and graphs all use this stream, so their work happens in the program's order.
        if self.info.kind == "cpu":
            self._stream = Handle(ffi.NULL, lib.pumice_stream_destroy, self._handle)
        else:
            stream = fetch(lib.pumice_stream_create, self._handle.pointer)
            self._stream = Handle(stream, lib.pumice_stream_destroy, self._handle)

    def __repr__(self) -> str:
        return f"<pumice.Device {self.info.index}: {self.info.name}>"

    @property
    def memory_in_use(self) -> int:
        """Bytes of a GPU's memory that live buffers, tensors and models hold."""
        return int(lib.pumice_device_get_memory_usage(self._handle.pointer).device.in_use)

    def wait(self) -> None:
        """Returns when all work so far is done. Reading a result waits by itself."""
        with self._stream.lock:
            if self._stream.pointer:
                call(lib.pumice_stream_wait, self._stream.pointer)

    @contextlib.contextmanager
    def record(self) -> Iterator["Recording"]:
        """Kernels that are called in the block do not run. Each call of the recording runs them all."""
        stream, recording = self._stream, Recording(self)
        with stream.lock:
            if not stream.pointer:
                raise UnsupportedError("recordings need a Vulkan device, and this is the CPU")
            call(lib.pumice_stream_begin_recording, stream.pointer)
            try:
                yield recording
            finally:
                pointer = fetch(lib.pumice_stream_end_recording, stream.pointer)
                recording._handle = Handle(pointer, lib.pumice_recording_destroy, stream, lock=stream.lock)


class Recording(Resource):
    """Dispatches that `Device.record` took down."""

    def __init__(self, device: Device) -> None:
        self._stream = device._stream

    def __call__(self) -> None:
        with self._stream.lock:
            call(lib.pumice_stream_replay, self._stream.pointer, self._handle.pointer)


DeviceLike: TypeAlias = Device | str | int | None
_shared: dict[str | int | None, Device] = {}


def get_device(device: DeviceLike = None) -> Device:
    """The process's shared device for a selection, opened on first use. Every `device=` argument goes through this."""
    if isinstance(device, Device):
        return device
    if device in _shared and _shared[device].closed:
        del _shared[device]
    return _shared.get(device) or _shared.setdefault(device, Device(device))
