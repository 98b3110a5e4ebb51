"""Callables for Ray Data's `map_batches`. Each loads once in a worker, on the GPU that Ray assigned to that worker.

    dataset.map_batches(Generate, fn_constructor_args=[model], num_gpus=1, batch_size=64)

Each gives its batch back with columns added.
"""

import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
import ray
from numpy.typing import NDArray

from ._library import StrPath
from .circuit import Circuit
from .device import Device, DeviceLike, get_device
from .errors import DeviceError
from .generation import ChatSampling
from .llm import Model
from .sam2 import Output, Prompt, Sam2

Batch: TypeAlias = dict[str, NDArray[Any]]


def assigned_device() -> Device:
    """The worker's GPU or, if Ray gave it none, as many of the CPU's threads as Ray gave it.

    Ray only sets CUDA_VISIBLE_DEVICES, which Vulkan ignores, and the two number GPUs differently. They agree on UUIDs.
    """
    context: Any = ray.get_runtime_context()
    gpus = context.get_accelerator_ids().get("GPU")
    if not gpus:
        return Device("cpu", threads=max(int(context.get_assigned_resources().get("CPU", 1)), 1))
    return Device(_uuid_of(gpus[0]) if gpus[0].isdigit() else gpus[0])


def _uuid_of(index: str) -> str:
    command = ["nvidia-smi", f"--id={index}", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise DeviceError(f"cannot find the UUID of Ray's GPU {index}, so pass device=: {error}") from error


def _open(device: DeviceLike) -> Device:
    return assigned_device() if device is None else get_device(device)


def _column(values: Sequence[object]) -> NDArray[Any]:
    """One object a row, since the rows' arrays may differ in shape."""
    return np.fromiter(values, object, len(values))


def _plain(value: Any) -> Any:
    """Undoes Arrow: it turns lists into arrays, and gives every struct the fields of all the others."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items() if part is not None}
    if isinstance(value, (list, np.ndarray)):
        return [_plain(part) for part in value]
    return value.item() if isinstance(value, np.generic) else value


def _prompt_of(batch: Batch, row: int) -> Any:
    given = {name: batch[name][row] for name in Prompt.__annotations__ if name in batch}
    return {name: value if name == "mask" else _plain(value) for name, value in given.items() if value is not None}


class Generate:
    """Answers the strings or conversations in the column `prompt`, or with `chat=False` continues them.

    Adds `generated_text` and `stop`.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        column: str = "prompt",
        chat: bool = True,
        device: DeviceLike = None,
        context: int | None = None,
        sequences: int | None = None,
        precision: Literal["default", "f32"] = "default",
        quant: Literal["q8_0", "q4_0", "q4tp"] | None = None,
        **options: Unpack[ChatSampling],
    ) -> None:
        loaded = Model(
            model, device=_open(device), context=context, batch_size=sequences, precision=precision, quant=quant
        )
        self._generate: Any = loaded.chat_batch if chat else loaded.generate_batch
        self._column, self._options = column, options

    def __call__(self, batch: Batch) -> Batch:
        answers = self._generate(_plain(batch[self._column]), **self._options)
        texts, stops = [answer.text for answer in answers], [answer.stop for answer in answers]
        return {**batch, "generated_text": _column(texts), "stop": _column(stops)}


class Segment:
    """Cuts an object out of each `image`, by the columns `points`, `labels`, `box` and `mask` that the batch has.

    Adds `segment` and `score`.
    """

    def __init__(
        self, model: StrPath, *, column: str = "image", output: Output = "mask", device: DeviceLike = None
    ) -> None:
        self._model, self._column, self._output = Sam2(model, device=_open(device)), column, output

    def __call__(self, batch: Batch) -> Batch:
        images = enumerate(batch[self._column])
        masks = [self._model.segment(image, output=self._output, **_prompt_of(batch, row)) for row, image in images]
        scores = np.array([mask.score for mask in masks], np.float32)
        return {**batch, "segment": _column([mask.array for mask in masks]), "score": scores}


class Track:
    """Follows an object through each row's `frames`, from a prompt on the first in the same columns as for Segment.

    Adds `segments` [frames, height, width] and `confidences` [frames].
    """

    def __init__(
        self, model: StrPath, *, column: str = "frames", output: Output = "mask", device: DeviceLike = None
    ) -> None:
        self._model, self._column, self._output = Sam2(model, device=_open(device)), column, output

    def __call__(self, batch: Batch) -> Batch:
        segments, confidences = [], []
        for row, frames in enumerate(batch[self._column]):
            masks = [found[1] for found in self._model.track(frames, output=self._output, **_prompt_of(batch, row))]
            segments.append(np.array([mask.array for mask in masks]))
            confidences.append(np.array([mask.confidence for mask in masks], np.float32))
        return {**batch, "segments": _column(segments), "confidences": _column(confidences)}


class Evaluate:
    """Runs a circuit, or a .hwc file, on the columns that are named as its parameters.

    Adds `result`; or for a tuple `result_0`, `result_1` and so on; or for a dict a column for each key.
    """

    def __init__(self, circuit: Circuit | StrPath, *, device: DeviceLike = None) -> None:
        self._circuit = circuit if isinstance(circuit, Circuit) else Circuit.load(circuit)
        self._device = _open(device)

    def __call__(self, batch: Batch) -> Batch:
        columns = {name: batch[name] for name in self._circuit.parameters}
        arguments = {name: np.array(_plain(rows)) if rows.dtype == object else rows for name, rows in columns.items()}
        result = self._circuit.run(arguments, device=self._device)
        if isinstance(result, tuple):
            added = {f"result_{index}": part for index, part in enumerate(result)}
        else:
            added = {name: result[name] for name in result.dtype.names or ()} or {"result": result}
        return {**batch, **{name: np.ascontiguousarray(values) for name, values in added.items()}}
