"""SAM 2.1: cutting objects out of pictures, and tracking them through video."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._handles import Handle, Resource
from ._library import (
    CData,
    Progress,
    StrPath,
    call,
    constant,
    contiguous,
    desc,
    fetch,
    ffi,
    keeping,
    lib,
    reporter,
    string,
    text,
)
from .device import DeviceLike, get_device
from .errors import ArgumentError
from .hub import download
from .text import refuse_unknown

Output: TypeAlias = Literal["mask", "alpha", "probability", "logits"]

_SAMPLES = {"uint8": lib.PUMICE_SAMPLE_U8, "uint16": lib.PUMICE_SAMPLE_U16, "float32": lib.PUMICE_SAMPLE_F32}
_CHANNELS = {3: lib.PUMICE_CHANNELS_RGB, 4: lib.PUMICE_CHANNELS_RGBA}
_OUTPUTS = {
    "mask": (lib.PUMICE_MATTE_U8, np.uint8),
    "alpha": (lib.PUMICE_MATTE_U8, np.uint8),
    "probability": (lib.PUMICE_MATTE_F32, np.float32),
    "logits": (lib.PUMICE_MATTE_LOGITS, np.float32),
}


class Prompt(TypedDict, total=False):
    """All that is said about one object, in pixels from the top left."""

    points: ArrayLike  # (x, y), or several
    labels: ArrayLike  # for each point, 1 on the object and 0 off it; all 1 by default
    box: ArrayLike  # left, top, right, bottom
    mask: ArrayLike  # booleans of the picture's size


@dataclass(frozen=True, eq=False)
class Mask:
    """One answer. NumPy takes it for its array."""

    array: NDArray[Any] = field(repr=False)
    score: float  # the IoU that the model expects
    confidence: float  # the score, times the probability that the object is in view
    hidden: bool

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.array, dtype, copy=copy)


def _frame(image: Any) -> CData:
    """Copies the pixels only if the library cannot read them where they are."""
    # Pillow's palettes and CMYK would pass for grey and RGBA. Converting its modes I and F would clip them to 8 bits.
    if isinstance(getattr(image, "mode", None), str) and image.mode.split(";")[0] not in ("RGB", "RGBA", "I", "F"):
        image = image.convert("RGB")
    pixels = np.asarray(image)
    pixels = pixels.astype(np.float32 if pixels.dtype.kind == "f" else pixels.dtype.newbyteorder("="), copy=False)
    if pixels.ndim == 2:
        pixels = np.stack([pixels] * 3, axis=-1)
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or str(pixels.dtype) not in _SAMPLES:
        wanted = "[height, width] or [height, width, 3 or 4], of uint8, uint16 or floats"
        raise ArgumentError(f"a picture is an array {wanted}, not {pixels.dtype} {list(pixels.shape)}")
    if not pixels[:1].flags.c_contiguous or pixels.strides[0] < pixels[:1].nbytes:
        pixels = np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    address = ffi.cast("void *", pixels.ctypes.data)
    fields = (
        width,
        height,
        _CHANNELS[channels],
        _SAMPLES[str(pixels.dtype)],
        address,
        pixels.strides[0] * (height > 1),
    )
    return keeping(ffi.new("pumice_frame *", fields), pixels)


def _prompt(prompt: Prompt, size: tuple[int, int]) -> CData:
    refuse_unknown(prompt, Prompt)
    clicks, box, painted = [], None, None
    if (points := prompt.get("points")) is not None:
        points = contiguous(points, np.float32)
        if points.size and points.shape[-1:] != (2,):
            raise ArgumentError(f"points are pairs of x and y, and these have the shape {points.shape}")
        labels = np.ones(points.size // 2) if prompt.get("labels") is None else np.ravel(prompt["labels"])
        if len(labels) != points.size // 2 or not np.isin(labels, (0, 1)).all():
            raise ArgumentError(f"each of the {points.size // 2} points needs a label of 0 or 1, not {labels}")
        clicks = [(x, y, not label) for (x, y), label in zip(points.reshape(-1, 2), labels, strict=True)]
    if (corners := prompt.get("box")) is not None:
        box = ffi.new("pumice_box *", contiguous(corners, np.float32).reshape(4).tolist())
    if (mask := prompt.get("mask")) is not None:
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != size:
            raise ArgumentError(f"the mask must be bool {list(size)}, not {mask.dtype} {list(mask.shape)}")
        painted = ffi.from_buffer("uint8_t[]", np.multiply(mask, 255, dtype=np.uint8, order="C"))
    return desc("prompt", clicks=ffi.new("pumice_click[]", clicks), click_count=len(clicks), box=box, painted=painted)


def _draw(function: CData, owner: Handle, mask: CData, size: tuple[int, int], output: Output) -> Mask:
    if output not in _OUTPUTS:
        raise ArgumentError(f"{output!r} is not one of {', '.join(_OUTPUTS)}")
    matte_format, dtype = _OUTPUTS[output]
    array: NDArray[Any] = np.empty(size, dtype)
    call(function, owner.pointer, mask, ffi.new("pumice_matte *", (matte_format, ffi.from_buffer(array))))
    if output == "mask":
        array = np.greater_equal(array, 128, out=array.view(bool))
    return Mask(array, mask.score, mask.confidence, mask.hidden)


class Sam2(Resource):
    """A SAM 2.1 model, from a Hugging Face folder or a hub name such as "facebook/sam2.1-hiera-tiny"."""

    def __init__(
        self,
        model: StrPath,
        *,
        device: DeviceLike = None,
        precision: Literal["default", "f32"] = "default",
        progress: Progress | None = None,
    ) -> None:
        options = desc("sam2_desc", precision=constant("PRECISION", precision), progress=reporter(progress))
        self.device = get_device(device)
        path = string(download(model, progress=progress))
        pointer = fetch(lib.pumice_sam2_open, self.device._handle.pointer, path, options)
        self._handle = Handle(keeping(pointer, options), lib.pumice_sam2_close, self.device._handle)
        self.variant = text(lib.pumice_sam2_get_info(pointer).variant)
        self._picture = Picture(self)

    def segment(self, image: ArrayLike, *, output: Output = "mask", **prompt: Unpack[Prompt]) -> Mask:
        """The best mask. To ask about one picture many times, make a Picture."""
        with self._picture._handle.lock:
            self._picture.encode(image)
            return self._picture.segment(output=output, **prompt)

    def track(
        self,
        frames: Iterable[ArrayLike],
        objects: Mapping[int, Prompt] | None = None,
        *,
        output: Output = "mask",
        **prompt: Unpack[Prompt],
    ) -> Iterator[dict[int, Mask]]:
        """Each frame's masks by object, from prompts on the first frame. A prompt given by keywords is object 1."""
        if bool(objects) == bool(prompt):
            raise ArgumentError("give either objects, or the points, box or mask of one")
        with Tracker(self) as tracker:
            for number, frame in enumerate(frames):
                unread: ArrayLike | None = frame
                for key, said in (objects or {1: prompt}).items() if number == 0 else ():
                    tracker.prompt(number, unread, key, **said)
                    unread = None
                yield tracker.track(number, unread, output=output)


class Picture(Resource):
    """An encoded picture. Encoding is nearly all of the work, so each further prompt is cheap."""

    def __init__(self, model: Sam2, image: ArrayLike | None = None) -> None:
        pointer = fetch(lib.pumice_picture_create, model._handle.pointer)
        self._handle = Handle(pointer, lib.pumice_picture_destroy, model._handle)
        self._size = (0, 0)
        if image is not None:
            self.encode(image)

    def encode(self, image: ArrayLike) -> None:
        """Takes another picture, and keeps its memory and kernels."""
        frame = _frame(image)
        with self._handle.lock:
            call(lib.pumice_picture_encode, self._handle.pointer, frame)
            self._size = (frame.height, frame.width)

    def _answer(self, prompt: Prompt, output: Output, most: int | None) -> list[Mask]:
        with self._handle.lock:
            masks = fetch(lib.pumice_picture_segment, self._handle.pointer, _prompt(prompt, self._size))
            wanted = range(masks.count)[:most]
            return [_draw(lib.pumice_picture_draw, self._handle, masks.items + i, self._size, output) for i in wanted]

    def segment(self, *, output: Output = "mask", **prompt: Unpack[Prompt]) -> Mask:
        """The best mask."""
        return self._answer(prompt, output, 1)[0]

    def candidates(self, *, output: Output = "mask", **prompt: Unpack[Prompt]) -> list[Mask]:
        """Every reading of the prompt, the best first."""
        return self._answer(prompt, output, None)


class Tracker(Resource):
    """Objects in one video. You number the frames and the objects. A frame of None is one that `has_frame`."""

    def __init__(self, model: Sam2, *, cache_bytes: int | None = None) -> None:
        pointer = fetch(lib.pumice_tracker_create, model._handle.pointer, desc("tracker_desc", cache_bytes=cache_bytes))
        self._handle = Handle(pointer, lib.pumice_tracker_destroy, model._handle)
        self._size = (0, 0)

    def _read(self, image: ArrayLike | None) -> tuple[CData, tuple[int, int]]:
        if image is None:
            return ffi.NULL, self._size
        frame = _frame(image)
        return frame, (frame.height, frame.width)

    def has_frame(self, number: int) -> bool:
        with self._handle.lock:
            return bool(lib.pumice_tracker_has_frame(self._handle.pointer, number))

    def prompt(
        self,
        number: int,
        frame: ArrayLike | None,
        object: int = 1,
        *,
        output: Output = "mask",
        **prompt: Unpack[Prompt],
    ) -> Mask:
        """Adds an object or corrects one, in place of any prompt that it had on this frame."""
        with self._handle.lock:
            pixels, size = self._read(frame)
            mask = fetch(lib.pumice_tracker_prompt, self._handle.pointer, number, pixels, object, _prompt(prompt, size))
            self._size = size
            return _draw(lib.pumice_tracker_draw, self._handle, mask, size, output)

    def track(
        self, number: int, frame: ArrayLike | None, *, backwards: bool = False, output: Output = "mask"
    ) -> dict[int, Mask]:
        """Finds every object in a frame."""
        direction = lib.PUMICE_BACKWARDS if backwards else lib.PUMICE_FORWARDS
        with self._handle.lock:
            pixels, size = self._read(frame)
            masks = fetch(lib.pumice_tracker_track, self._handle.pointer, number, pixels, direction)
            self._size = size
            found = (masks.items + index for index in range(masks.count))
            return {mask.object: _draw(lib.pumice_tracker_draw, self._handle, mask, size, output) for mask in found}

    def remove(self, object: int, number: int | None = None) -> None:
        """Removes an object, or only its prompt on one frame."""
        with self._handle.lock:
            if number is None:
                call(lib.pumice_tracker_remove_object, self._handle.pointer, object)
            else:
                call(lib.pumice_tracker_remove_prompt, self._handle.pointer, number, object)
