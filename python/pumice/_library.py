"""Calling the C library: its statuses, option structs, strings, arrays and progress reports.

cffi releases the GIL for the length of every call. It does not zero what a tuple leaves out of a struct that is passed
by value, so such tuples are always whole.
"""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import errors
from ._declarations import ffi as ffi

# Worker threads may still be in the library's code when the interpreter ends.
lib = ffi.dlopen(str(Path(__file__).with_name("libpumice.so")), ffi.RTLD_NOW | ffi.RTLD_NODELETE)

CData: TypeAlias = Any
StrPath: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[str, int, int], object]

_EXCEPTIONS: dict[int, type[errors.Error]] = {
    lib.PUMICE_ERR_ARGUMENT: errors.ArgumentError,
    lib.PUMICE_ERR_MEMORY: errors.OutOfMemoryError,
    lib.PUMICE_ERR_DEVICE_MEMORY: errors.OutOfMemoryError,
    lib.PUMICE_ERR_IO: errors.FileError,
    lib.PUMICE_ERR_FORMAT: errors.FileError,
    lib.PUMICE_ERR_NETWORK: errors.FileError,
    lib.PUMICE_ERR_UNSUPPORTED: errors.UnsupportedError,
    lib.PUMICE_ERR_NO_DEVICE: errors.DeviceError,
    lib.PUMICE_ERR_DEVICE: errors.DeviceError,
    lib.PUMICE_ERR_COMPILE: errors.CompileError,
    lib.PUMICE_ERR_CONTEXT_FULL: errors.ContextFullError,
    lib.PUMICE_ERR_NUMERIC: errors.NumericError,
}
_ERROR = ffi.typeof("pumice_error *")
_raised_in_callback = threading.local()


def exception_for(error: CData) -> BaseException:
    raised: BaseException | None = vars(_raised_in_callback).pop("exception", None)
    return raised or _EXCEPTIONS.get(error.status, errors.Error)(text(error.message))


def _call(function: CData, arguments: tuple[object, ...], error: CData) -> None:
    if function(*arguments, error) or vars(_raised_in_callback):
        raise exception_for(error)


def call(function: CData, *arguments: object) -> None:
    """Calls a function that takes a pumice_error last, and raises if it fails."""
    _call(function, arguments, ffi.new(_ERROR))


def fetch(function: CData, *arguments: object) -> CData:
    """The same, and gives the result that the function leaves in the argument before the error."""
    result, error = ffi.new(ffi.typeof(function).args[len(arguments)]), ffi.new(_ERROR)
    try:
        _call(function, (*arguments, result), error)
    except BaseException:
        if not error.status:  # Ctrl-C came during a call that went on to succeed
            _discard(result)
        raise
    return result[0]


def _discard(result: CData) -> None:
    """Destroys an object, such as a model with all its memory, that no handle will own."""
    name = ffi.typeof(result).cname.removeprefix("struct ").removesuffix(" * *")
    if destroy := getattr(lib, f"{name}_destroy", None) or getattr(lib, f"{name}_close", None):
        destroy(result[0])


def text(characters: CData, size: int | None = None) -> str:
    encoded: bytes = ffi.string(characters) if size is None else ffi.unpack(characters, size)
    return encoded.decode(errors="replace")


def string(value: StrPath) -> CData:
    encoded = value.encode(errors="surrogateescape") if isinstance(value, str) else os.fsencode(value)
    if b"\0" in encoded:
        raise errors.ArgumentError(f"{value!r:.80} holds a NUL character")
    return ffi.new("char[]", encoded)


def keeping(data: CData, *needed: object) -> CData:
    """`data`, made to keep alive what it points to."""
    return ffi.gc(data, lambda _: needed)


def desc(name: str, /, **fields: object) -> CData:
    """A struct that starts with its size, such as "device_desc". A field that is None keeps its default."""
    given = {
        key: string(value) if isinstance(value, str) else value for key, value in fields.items() if value is not None
    }
    return keeping(ffi.new(f"pumice_{name} *", {"struct_size": ffi.sizeof(f"pumice_{name}"), **given}), given)


def constant(prefix: str, name: str) -> int:
    """An enum's value by the end of its name: constant("PRECISION", "f32")."""
    start = f"PUMICE_{prefix}_"
    try:
        value: int = getattr(lib, start + name.upper().replace("-", "_"))
    except AttributeError:
        choices = ", ".join(known.removeprefix(start).lower() for known in dir(lib) if known.startswith(start))
        raise errors.ArgumentError(f"{name!r} is not one of {choices}") from None
    return value


def contiguous(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """Copies only if the order or the type differs. An integer type takes only integers that it holds."""
    array = np.asarray(values)
    wants_integers = np.issubdtype(dtype, np.integer)
    if array.size and array.dtype.kind not in ("iu" if wants_integers else "biuf"):
        raise TypeError(f"expected {np.dtype(dtype)} values, not {array.dtype}")
    converted = np.asarray(array, dtype, order="C")
    if wants_integers and array.dtype != dtype and not np.array_equal(converted, array):
        raise errors.ArgumentError(f"the values from {array.min()} to {array.max()} do not fit {np.dtype(dtype)}")
    return converted


def view(pointer: CData, count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array over the library's memory, which keeps `pointer` alive."""
    return np.frombuffer(ffi.buffer(pointer, count * np.dtype(dtype).itemsize), dtype) if count else np.empty(0, dtype)


def _keep_exception(kind: object, exception: BaseException, traceback: object) -> None:
    _raised_in_callback.exception = exception


def callback(struct: str, field: str, function: Callable[..., object]) -> CData:
    """Python handles signals as it enters a callback. `call` raises any exception from there again."""
    return ffi.callback(dict(ffi.typeof(struct).fields)[field].type, function, onerror=_keep_exception)


def _report(user: CData, activity: CData, done: int, total: int) -> bool:
    if user:
        ffi.from_handle(user)(text(activity), done, total)
    return not vars(_raised_in_callback)


_REPORT = callback("pumice_progress", "report", _report)  # an exception makes it false, which cancels the call


def reporter(progress: Progress | None = None) -> dict[str, CData]:
    """A pumice_progress, through which Ctrl-C reaches a long call."""
    return {"report": _REPORT, "user": ffi.new_handle(progress) if progress else ffi.NULL}
