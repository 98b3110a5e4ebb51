"""What the Python package adds to a dispatch, to generating and to tracking.

    python bench/python_overhead.py [--device NAME] [--llm MODEL] [--sam2 MODEL]

Generating and tracking alternate with a bare loop over the same C calls, which costs about a microsecond a call.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pumice
from pumice._library import desc, ffi, lib

COUNT = (Path(__file__).parents[1] / "cli/compute/bench_dispatch.wgsl").read_text()
ADD = """
var<immediate> scale: f32;
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) { c[id.x] += a[id.x] + scale * b[id.x]; }
"""


def compare(bare: Callable[[], object], wrapped: Callable[[], object], count: int, repeats: int) -> tuple[float, float]:
    """The median seconds that each takes for one of its `count` items, after a round of warming up."""
    samples: tuple[list[float], list[float]] = [], []
    for _ in range(repeats + 1):
        for work, seconds in zip((bare, wrapped), samples, strict=True):
            start = time.perf_counter()
            work()
            seconds.append((time.perf_counter() - start) / count)
    return statistics.median(samples[0][1:]), statistics.median(samples[1][1:])


def time_dispatch(device: pumice.Device, source: str, buffer_count: int, immediates: np.float32 | None) -> None:
    """The empty grid runs no kernel, so its whole time, the library's checks included, bounds what Python adds."""
    kernel, count = pumice.Kernel(source, device=device), 1000
    buffers = [pumice.Buffer(np.ones(4096, np.float32), device=device) for _ in range(buffer_count)]

    def dispatch(groups: int) -> None:
        for _ in range(count):
            kernel(*buffers, groups=groups, immediates=immediates)
        device.wait()

    before = buffers[-1].numpy()
    empty, whole = compare(lambda: dispatch(0), lambda: dispatch(16), count, 9)
    assert (buffers[-1].numpy() != before).all()
    print(f"dispatch, {buffer_count} bound: adds at most {empty * 1e6:.2f} us; {whole * 1e6:.2f} us with its kernel")


def report(work: str, unit: str, bare: float, wrapped: float) -> None:
    print(f"{work}: {1 / wrapped:.2f} {unit}/s, bare {1 / bare:.2f}; adds {100 * (wrapped / bare - 1):.2f}%")


def time_generating(model: pumice.Model, count: int, repeats: int) -> None:
    prompt = [1, 2, 3]
    tokens = model.generate(prompt, max_tokens=count, temperature=0, ignore_end=True).tokens
    session, piece = model._idle[-1].pointer, ffi.new("pumice_piece **")
    tokenizer = model._tokenizer_if_any._handle.pointer if model._tokenizer_if_any else ffi.NULL
    options = desc("generate_desc", max_tokens=count, ignore_end=True)
    lib.pumice_model_get_sampling(model._handle.pointer, options, ffi.NULL)
    options.temperature = 0

    def bare() -> None:
        assert not lib.pumice_session_assign(session, prompt, len(prompt), ffi.NULL)
        assert not lib.pumice_session_start(session, tokenizer, options, ffi.NULL)
        for _ in range(count):
            lib.pumice_session_next(session, piece, ffi.NULL)
        assert piece[0].generated == count

    def wrapped() -> None:
        assert len([*model.generate(prompt, max_tokens=count, temperature=0, ignore_end=True)]) == len(tokens) == count

    report("generating", "tokens", *compare(bare, wrapped, count, repeats))


def time_tracking(model: pumice.Sam2, count: int, repeats: int) -> None:
    """One object in 1080p frames, from the host's memory to a mask there."""
    pixels = np.full((1080, 1920, 3), 200, np.uint8)
    pixels[300:700, 800:1200] = 220, 40, 30
    tracker, alpha = pumice.Tracker(model), np.empty(pixels.shape[:2], np.uint8)
    tracker.prompt(0, pixels, points=(1000, 500))
    numbers, pointer, masks = itertools.count(1), tracker._handle.pointer, ffi.new("pumice_masks *")
    pixel_bytes, alpha_bytes = ffi.from_buffer(pixels), ffi.from_buffer(alpha)
    frame = ffi.new("pumice_frame *", {"width": 1920, "height": 1080, "pixels": pixel_bytes})
    matte = ffi.new("pumice_matte *", {"pixels": alpha_bytes})

    def bare() -> None:
        for number in itertools.islice(numbers, count):
            assert not lib.pumice_tracker_track(pointer, number, frame, lib.PUMICE_FORWARDS, masks, ffi.NULL)
            assert not lib.pumice_tracker_draw(pointer, masks.items, matte, ffi.NULL)

    def wrapped() -> None:
        for number in itertools.islice(numbers, count):
            assert tracker.track(number, pixels)[1].array.shape == alpha.shape

    report("tracking", "frames", *compare(bare, wrapped, count, repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--llm", metavar="MODEL")
    parser.add_argument("--sam2", metavar="MODEL")
    parser.add_argument("--tokens", type=int, default=128, help="in one run")
    parser.add_argument("--frames", type=int, default=16, help="in one run")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    device = pumice.Device(options.device)
    print(device.info.name)
    if device.info.kind != "cpu":
        time_dispatch(device, COUNT, 1, None)
        time_dispatch(device, ADD, 3, np.float32(2))
    if options.llm:
        with pumice.Model(options.llm, device=device) as model:
            time_generating(model, options.tokens, options.repeats)
    if options.sam2:
        time_tracking(pumice.Sam2(options.sam2, device=device), options.frames, options.repeats)


if __name__ == "__main__":
    main()
