"""SAM 2.1 through C, Python and the command, and in transformers. The weights are the tests' seeded ones."""

import dataclasses
import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from .cases import (
    PUMICE,
    Absent,
    Case,
    Input,
    Setup,
    Target,
    Task,
    Timings,
    Work,
    median_seconds,
    optional_module,
    output_of,
    timer,
    work_on,
)

TITLES = {"tiny": "Tiny", "small": "Small", "base-plus": "Base+", "large": "Large"}
# Over the encoder's blocks, the sum of tokens x width x (24 x width + 4 x the keys that a token sees).
ENCODER_OPERATIONS = {"tiny": 259e9, "small": 321e9, "base-plus": 587e9, "large": 1769e9}
# Four layers on 4,096 tokens of 256: attention among them and to 7 frames' memories, with values 64 wide, and the rest.
MEMORY_OPERATIONS = 4 * 2 * 4096 * (4096 * 2 * 256 + 7 * 4096 * (256 + 64) + 256 * (6 * 256 + 2 * 2048))
FRAMES_TO_FILL_BANK = 24


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    variant: str

    @property
    def file_name(self) -> str:
        return f"sam2-{self.variant}"

    def write(self, setup: Setup, path: Path) -> None:
        setup.module("sam2.models").write_model(path, self.variant)


@dataclasses.dataclass(frozen=True)
class Clip:
    """FFmpeg's moving test picture, in H.264 at 5 Mbit/s."""

    frames: int
    size: tuple[int, int]

    @property
    def file_name(self) -> str:
        return f"clip-{self.frames}-{self.size[1]}p.mp4"

    def write(self, setup: Setup, path: Path) -> None:
        source = "testsrc2=size={}x{}:rate=30".format(*self.size)
        encoding = "-c:v", "libx264", "-preset", "veryfast", "-b:v", "5M", "-pix_fmt", "yuv420p"
        output_of(["ffmpeg", "-f", "lavfi", "-i", source, "-frames:v", self.frames, *encoding, path])


@dataclasses.dataclass(frozen=True)
class Frames(Task):
    model: Checkpoint
    kind: str  # track, encode or click
    objects: int = 1
    count: int = 24
    target: Target = Target.GPU

    def inputs(self) -> list[Input]:
        return [self.model]

    def work(self) -> Work:
        if self.kind == "click":
            return {}
        memory = self.objects * MEMORY_OPERATIONS if self.kind == "track" else 0
        return work_on(self.target, 0, ENCODER_OPERATIONS[self.model.variant] + memory)

    def shrunk(self) -> Self:
        return dataclasses.replace(self, model=Checkpoint("miniature"), count=8)


@dataclasses.dataclass(frozen=True)
class Video(Frames):
    """Tracking from frames of a video's size in the host's memory to masks there."""

    size: tuple[int, int] = 1920, 1080
    from_file: bool = False
    overlay: bool = False

    def clip(self) -> Clip:
        return Clip(FRAMES_TO_FILL_BANK + self.count + 1, self.size)

    def inputs(self) -> list[Input]:
        return [self.model, self.clip()] if self.from_file else [self.model]

    def shrunk(self) -> Self:
        return dataclasses.replace(super().shrunk(), size=(64, 48))


@timer(PUMICE, lambda task: (task.model, task.objects, task.target))
def time_pumice(setup: Setup, tasks: list[Frames]) -> Timings[Frames]:
    first = tasks[0]
    frames = max((task.count for task in tasks if task.kind == "track"), default=0)
    pictures = setup.repeats if any(task.kind != "track" for task in tasks) else 0
    options = "--objects", first.objects, "--frames", frames, "--pictures", pictures
    result = setup.bench("sam2", setup.path(first.model), *options, target=first.target)
    for task in tasks:
        yield task, 1 / result["frames_per_s"] if task.kind == "track" else result[f"{task.kind}_ms"] / 1e3


def steady_seconds(times: list[float]) -> float:
    """The mean interval between frames, once the memory bank is full."""
    return (times[-1] - times[FRAMES_TO_FILL_BANK]) / (len(times) - 1 - FRAMES_TO_FILL_BANK)


@timer(PUMICE)
def time_command(setup: Setup, tasks: list[Video]) -> Timings[Video]:
    """By the times at which the masks' files were written."""
    task = tasks[0]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--point", "30,20", "-o", folder, *["--overlay", f"{folder}/overlay.mp4"] * task.overlay]
        output_of(setup.command("track", setup.path(task.model), setup.path(task.clip()), *options))
        times = sorted(mask.stat().st_mtime for mask in Path(folder).glob("1/*"))
    yield task, steady_seconds(times)


@timer(PUMICE)
def time_python(setup: Setup, tasks: list[Video]) -> Timings[Video]:
    task, pumice = tasks[0], setup.module("pumice")
    pixels = np.random.default_rng(0).integers(0, 256, (*task.size[::-1], 3), np.uint8)
    frames = itertools.repeat(pixels, task.clip().frames)
    with pumice.Device(setup.device) as device, pumice.Sam2(setup.path(task.model), device=device) as model:
        yield task, steady_seconds([time.perf_counter() for _ in model.track(frames, {1: {"points": (30, 20)}})])


def torch_on(setup: Setup, target: Target) -> tuple[Any, dict[str, Any]]:
    """PyTorch, and where and in which type it is fastest."""
    torch = optional_module("torch")
    torch.set_grad_enabled(False)
    if target is Target.CPU or setup.device == "cpu":
        torch.set_num_threads(setup.threads)
        return torch, {"device": "cpu", "dtype": torch.float32}
    if not torch.cuda.is_available():
        raise Absent("PyTorch has no GPU")
    return torch, {"device": "cuda", "dtype": torch.bfloat16}


def track_in_transformers(model: Any, frames: Any, objects: int) -> Iterator[float]:
    transformers, (height, width) = optional_module("transformers"), frames.shape[2:]
    places = dict.fromkeys(["inference_device", "inference_state_device", "video_storage_device"], frames.device)
    session = transformers.Sam2VideoInferenceSession(frames, height, width, dtype=frames.dtype, **places)
    points = frames.new_tensor([[[[width / (objects + 1), height / 3]]]])
    for index in range(objects):
        prompt = {"point_coords": points * (index + 1), "point_labels": points.new_ones(1, 1, 1).int()}
        session.add_point_inputs(session.obj_id_to_idx(index), 0, prompt)
    session.obj_with_new_inputs = list(range(objects))
    model(inference_session=session, frame_idx=0)
    for output in model.propagate_in_video_iterator(session):
        output.pred_masks.flatten()[0].item()
        yield time.perf_counter()


def time_transformers(setup: Setup, tasks: list[Frames], compiled: bool) -> Timings[Frames]:
    """The frames lie on the device beforehand, as they do for `bench sam2`."""
    torch, place = torch_on(setup, tasks[0].target)
    model = optional_module("transformers").Sam2VideoModel.from_pretrained(setup.path(tasks[0].model)).to(**place)
    for part in (model.vision_encoder, model.memory_encoder, model.memory_attention) if compiled else ():
        part.forward = torch.compile(part.forward, dynamic=part is model.memory_attention)
    side = model.config.image_size
    picture = torch.randn(1, 3, side, side, **place)
    for task in tasks:
        if task.kind == "encode":
            yield task, median_seconds(lambda: model.get_image_embeddings(picture)[-1].sum().item(), setup.repeats)
        else:
            frames = picture.expand(FRAMES_TO_FILL_BANK + task.count + 1, -1, -1, -1)
            times = list(track_in_transformers(model, frames, task.objects))[FRAMES_TO_FILL_BANK:]
            yield task, statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


@timer("PyTorch", lambda task: (task.model, task.target))
def time_eager(setup: Setup, tasks: list[Frames]) -> Timings[Frames]:
    return time_transformers(setup, tasks, compiled=False)


@timer("PyTorch compiled", lambda task: (task.model, task.target))
def time_compiled(setup: Setup, tasks: list[Frames]) -> Timings[Frames]:
    return time_transformers(setup, tasks, compiled=True)


def cases() -> Iterator[Case]:
    tiny, all_timers = Checkpoint("tiny"), [time_pumice, time_eager, time_compiled]
    for variant, title in TITLES.items():
        yield Case("sam2", f"{title}, track", "frames/s", Frames(Checkpoint(variant), "track"), all_timers)
    yield Case("sam2", "Tiny, track 5 objects", "frames/s", Frames(tiny, "track", 5), all_timers)
    for variant, title in TITLES.items():
        yield Case("sam2", f"{title}, encode a picture", "ms", Frames(Checkpoint(variant), "encode"), all_timers)
    yield Case("sam2", "Tiny, a further click", "ms", Frames(tiny, "click"), [time_pumice])
    for name, task, timed_by in [
        ("Python, from arrays to masks", Video(tiny, "track", count=72), time_python),
        ("`pumice track`, from H.264 to PNG masks", Video(tiny, "track", count=120, from_file=True), time_command),
        ("the same with an overlay video", Video(tiny, "track", count=120, from_file=True, overlay=True), time_command),
    ]:
        baseline = Case("video", name, "frames/s", Frames(tiny, "track"), [time_pumice])
        yield Case("video", name, "frames/s", task, [timed_by], baseline)
    yield Case("plain", "SAM 2.1 Tiny, track", "frames/s", Frames(tiny, "track", target=Target.PLAIN), [time_pumice])
    for name, kind in ("encode a picture", "encode"), ("track a frame", "track"):
        on_cpu = Frames(tiny, kind, count=3, target=Target.CPU)
        yield Case("cpu", f"SAM 2.1 Tiny, {name}", "ms", on_cpu, [time_pumice, time_eager])
