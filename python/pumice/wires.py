"""The values that a traced function computes with. Every operator on them adds ops to a circuit."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ._handles import Handle
from ._library import CData, call, contiguous, ffi, lib
from .errors import ArgumentError

WireLike: TypeAlias = "Wire | bool | int | float"

# By the letter of a NumPy type's kind.
KINDS = {
    "b": lib.PUMICE_WIRE_BOOL,
    "i": lib.PUMICE_WIRE_INTEGER,
    "u": lib.PUMICE_WIRE_INTEGER,
    "f": lib.PUMICE_WIRE_REAL,
}


def _unary(name: str) -> Callable[["Wire"], "Wire"]:
    return lambda self: _apply(name, self)


def _binary(name: str) -> Callable[["Wire", WireLike], "Wire"]:
    return lambda self, other: NotImplemented if isinstance(other, np.ndarray) else _apply(name, self, other)


def _reflected(name: str) -> Callable[["Wire", WireLike], "Wire"]:
    return lambda self, other: _apply(name, other, self)


class Wire:
    """A bool, an integer or a real of each record. It has Python's operators, with Python's meaning."""

    def __init__(self, builder: Handle, wire: CData) -> None:
        call(lib.pumice_circuit_builder_check, builder.pointer)
        self._builder, self._wire = builder, wire

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_quotient"), _reflected("floor_quotient")
    __mod__, __rmod__ = _binary("modulo"), _reflected("modulo")
    __and__, __rand__ = _binary("bit_and"), _reflected("bit_and")
    __or__, __ror__ = _binary("bit_or"), _reflected("bit_or")
    __xor__, __rxor__ = _binary("bit_xor"), _reflected("bit_xor")
    __lshift__, __rlshift__ = _binary("shift_left"), _reflected("shift_left")
    __rshift__, __rrshift__ = _binary("shift_right"), _reflected("shift_right")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __neg__, __abs__ = _unary("negate"), _unary("abs")
    __floor__, __ceil__, __trunc__, __round__ = _unary("floor"), _unary("ceil"), _unary("truncate"), _unary("round")
    bit_count = _unary("count_ones")

    def __pos__(self) -> "Wire":
        return self

    def __divmod__(self, other: WireLike) -> tuple["Wire", "Wire"]:
        return self // other, self % other

    def __pow__(self, exponent: int) -> "Wire":
        if not isinstance(exponent, int) or exponent < 1:
            raise ArgumentError("a wire's exponent must be a constant integer from 1 up")
        return functools.reduce(Wire.__mul__, [self] * exponent)

    def __invert__(self) -> "Wire":
        """As in NumPy: `not` for a bool, and the complement of an integer."""
        return _apply("not" if self._wire.kind == lib.PUMICE_WIRE_BOOL else "bit_not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a wire has no value while its function is traced; use where(), minimum(), maximum(), &, | and ~ in place"
            " of if, min, max, and, or and not"
        )

    def __index__(self) -> NoReturn:
        raise TypeError("a wire has no value while its function is traced; use take(table, wire) or math.trunc(wire)")

    @property
    def range(self) -> tuple[float, float]:
        """What is proven of its values."""
        proven = lib.pumice_wire_get_range(self._wire)
        return proven.least, proven.most


def as_wire(builder: Handle, value: object) -> CData:
    if isinstance(value, Wire):
        if value._builder is not builder:
            raise ArgumentError("the wire belongs to another circuit")
        return value._wire
    if isinstance(value, (bool, np.bool_)):
        return lib.pumice_wire_bool(builder.pointer, bool(value))
    if isinstance(value, numbers.Integral):
        return lib.pumice_wire_integer(builder.pointer, int(value))
    if isinstance(value, numbers.Real):
        return lib.pumice_wire_real(builder.pointer, float(value))
    raise TypeError(f"a circuit computes with wires and numbers, not with a {type(value).__name__}")


def _builder_of(values: Sequence[object]) -> Handle | None:
    return next((value._builder for value in values if isinstance(value, Wire)), None)


def _apply(name: str, *operands: object) -> Wire:
    builder = _builder_of(operands)
    assert builder
    return Wire(builder, getattr(lib, f"pumice_wire_{name}")(*(as_wire(builder, operand) for operand in operands)))


# These also take plain numbers, so that a circuit's function still runs as ordinary Python.


def where(condition: WireLike, if_true: WireLike, if_false: WireLike) -> Any:
    """`if_true if condition else if_false`."""
    if isinstance(condition, Wire):
        return _apply("select", condition, if_true, if_false)
    return if_true if condition else if_false


def minimum(*values: Any) -> Any:
    return functools.reduce(lambda a, b: _apply("min", a, b) if _builder_of((a, b)) else min(a, b), values)


def maximum(*values: Any) -> Any:
    return functools.reduce(lambda a, b: _apply("max", a, b) if _builder_of((a, b)) else max(a, b), values)


def take(table: Sequence[WireLike], position: "Wire | int") -> Any:
    """`table[position]`, or the nearest end for a position outside the table."""
    if not isinstance(position, Wire):
        return table[min(max(position, 0), len(table) - 1)]
    builder = position._builder
    if not _builder_of(table):
        entries = np.array(list(table))
        kind = KINDS[entries.dtype.kind]
        constants = ffi.from_buffer("float[]", contiguous(entries, np.float32))
        return Wire(builder, lib.pumice_wire_lookup(position._wire, kind, constants, len(constants), 0))
    wires = [as_wire(builder, entry) for entry in table]
    return Wire(builder, lib.pumice_wire_index(position._wire, ffi.new("pumice_wire[]", wires), len(wires), 0))
