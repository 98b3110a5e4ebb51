"""The lifetimes of the library's objects: each is destroyed once, and before what it was made on."""

import functools
import threading
import weakref
from typing import Self

from ._library import CData
from .errors import ArgumentError


def _destroy(destroy: CData, pointer: CData, lock: "threading.RLock", *parents: "Handle") -> None:
    with lock:
        destroy(pointer)


class Handle:
    """Owns one C object, and keeps its parents alive. Hold `lock` to use one that is for one thread at a time."""

    def __init__(
        self, pointer: CData, destroy: CData, *parents: "Handle", lock: "threading.RLock | None" = None
    ) -> None:
        vars(self)["pointer"] = pointer
        self.lock = lock or threading.RLock()
        self._children: weakref.WeakSet[Handle] = weakref.WeakSet()
        for parent in parents:
            parent._children.add(self)
        self._finalize = weakref.finalize(self, _destroy, destroy, pointer, self.lock, *parents)
        self._finalize.atexit = False  # other threads may be at work, and the system frees it all anyway

    @functools.cached_property
    def pointer(self) -> CData:
        """Reached only once the attribute of the same name is gone, so that an open handle pays for no check."""
        raise ArgumentError("the object is closed")

    def close(self) -> None:
        with self.lock:
            vars(self).pop("pointer", None)
        for child in list(self._children):
            child.close()
        self._finalize()


class Resource:
    """Freed when nothing refers to it, or sooner by `close` or a `with` block."""

    _handle: Handle

    @property
    def closed(self) -> bool:
        return "pointer" not in vars(self._handle)

    def close(self) -> None:
        """Also closes all that was made from it. No other thread may be using any of that."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; open one in each process")
