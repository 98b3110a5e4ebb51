"""Runs an annotated Python function on wires, to get its circuit and the NumPy types of its records and results."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from ._handles import Handle
from ._library import CData, desc, fetch, ffi, lib
from .wires import KINDS, Wire, as_wire

_TYPES = {bool: np.bool_, int: np.int32, float: np.float32}
_RESULT_TYPES = {lib.PUMICE_WIRE_BOOL: np.bool_, lib.PUMICE_WIRE_INTEGER: np.int32, lib.PUMICE_WIRE_REAL: np.float32}


@dataclass(frozen=True)
class Range:
    """The values of a parameter, both ends included. With floats it is a real; `step` is a power of two."""

    least: float
    most: float
    step: float = 0
    shape: int | tuple[int, ...] = ()  # of an array of such values


def _declared(parameter: inspect.Parameter) -> tuple[Range, np.dtype[Any]]:
    hint = parameter.annotation
    base, *notes = get_args(hint) if get_origin(hint) is Annotated else (None, hint)
    if bool in (base, hint):
        notes.append(Range(0, 1))
    values = next((note for note in notes if isinstance(note, Range)), None)
    if values is None or parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise TypeError(f"{parameter.name} must be a plain parameter, annotated as bool or Annotated[int, Range(0, 9)]")
    element, *_ = get_args(base) or (base or hint,)
    if element not in _TYPES:
        element = float if isinstance(values.least + values.most + values.step, float) else int
    return values, np.dtype((_TYPES[element], values.shape))


def _source(builder: Handle, values: Range, dtype: np.dtype[Any]) -> Any:
    """A wire, or a NumPy array of wires."""
    wires = np.empty(dtype.shape, object)
    for index in np.ndindex(dtype.shape):
        interval = (values.least, values.most, values.step)
        wires[index] = Wire(builder, lib.pumice_wire_source(builder.pointer, KINDS[dtype.base.kind], interval))
    return wires[()]


def _result(builder: Handle, value: object, outputs: list[CData]) -> np.dtype[Any]:
    """Appends the wires of a value, an array or a dict of them, and gives the type that holds them."""
    if isinstance(value, Mapping):
        return np.dtype([(name, _result(builder, part, outputs)) for name, part in value.items()])
    array = np.array(value, object)
    wires = [as_wire(builder, element) for element in array.flat]
    outputs += wires
    kinds = {wire.kind for wire in wires}
    widest = next(kind for kind in reversed(_RESULT_TYPES) if kind in kinds or kind == lib.PUMICE_WIRE_BOOL)
    return np.dtype((_RESULT_TYPES[widest], array.shape))


def trace(function: Callable[..., object]) -> tuple[CData, np.dtype[Any], list[np.dtype[Any]]]:
    """A pumice_circuit, the type of its parameters, and that of each returned value."""
    builder = Handle(fetch(lib.pumice_circuit_builder_create), lib.pumice_circuit_builder_destroy)
    parameters = inspect.signature(function, eval_str=True).parameters
    declared = {name: _declared(parameter) for name, parameter in parameters.items()}
    returned = function(*(_source(builder, *declaration) for declaration in declared.values()))
    outputs: list[CData] = []
    results = [_result(builder, part, outputs) for part in (returned if isinstance(returned, tuple) else [returned])]
    options = desc("circuit_desc", description=inspect.getdoc(function))
    circuit = fetch(
        lib.pumice_circuit_compile, builder.pointer, ffi.new("pumice_wire[]", outputs), len(outputs), options
    )
    return circuit, np.dtype([(name, dtype) for name, (_, dtype) in declared.items()]), results
