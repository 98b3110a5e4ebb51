"""The calls of pumice/sam2.h, made by driver.c."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

NO_DEVICE = 7
CHANNELS = ["rgb", "rgba", "bgra"]
SAMPLES = [np.uint8, np.uint16, np.float32]
MATTES = ["u8", "f32", "logits"]


def program(name):
    return Path(os.environ["PUMICE_BUILD"]) / "tests" / f"test_{name}"


class RefusalError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclass
class Mask:
    object: int
    score: float
    confidence: float
    hidden: bool
    logits: np.ndarray = field(repr=False)

    def __eq__(self, other):
        return repr(self) == repr(other) and np.array_equal(self.logits, other.logits)


def padded(lines, padding):
    """The bytes of each line, followed by some that must not matter."""
    return np.pad(lines.reshape(len(lines), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=255)


class Session:
    """A model on a device, with one picture and one tracker. A click is (x, y, 1 if on the object else 0)."""

    def __init__(self, folder, device, precision="f32"):
        command = [program("sam2_driver"), folder, device, precision]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.shape = None
        try:
            self._reply()
        except RefusalError:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def _send(self, *words, payload=b""):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + payload)
        self.process.stdin.flush()

    def _reply(self):
        status, _, rest = self.process.stdout.readline().decode().partition(" ")
        if int(status):
            raise RefusalError(int(status), rest.strip())
        return rest.split()

    def _call(self, *words, frame=None, channels="rgb", padding=0, clicks=(), box=None, painted=None, earlier=None):
        if frame is not None:
            lines = padded(frame, padding)
            layout = CHANNELS.index(channels), SAMPLES.index(frame.dtype), lines.shape[1] if padding else 0
            self._send("frame", frame.shape[1], len(frame), *layout, lines.size, payload=lines.tobytes())
        for click in clicks:
            self._send("click", *click)
        if box is not None:
            self._send("box", *box)
        if painted is not None:
            lines = padded(np.where(painted, 128, 127).astype(np.uint8), 3)
            self._send("painted", lines.shape[1], lines.size, payload=lines.tobytes())
        if earlier is not None:
            self._send("earlier", earlier)
        self._send(*words)
        reply = self._reply()
        if frame is not None:
            self.shape = frame.shape[:2]
        return reply

    def _masks(self, *words, **arguments):
        rows = [text.split(",") for text in self._call(*words, **arguments)]
        return [Mask(int(r[0]), float(r[1]), float(r[2]), r[3] == "1", self.draw(i)) for i, r in enumerate(rows)]

    def draw(self, index, matte="logits"):
        values = np.empty(self.shape, np.uint8 if matte == "u8" else np.float32)
        self._send("draw", index, MATTES.index(matte), values.nbytes)
        assert self.process.stdout.readinto(values) == values.nbytes
        return values

    def encode(self, frame, **layout):
        self._call("encode", frame=frame, **layout)

    def segment(self, **prompt):
        return self._masks("segment", **prompt)

    def start_tracker(self, cache_bytes=0, prompt_bytes=0, keep_prompts=False):
        self._call("tracker", cache_bytes, prompt_bytes, int(keep_prompts))

    def prompt(self, number, frame, name, **prompt):
        return self._masks("prompt", number, name, frame=frame, **prompt)[0]

    def preview(self, number, frame, name, **prompt):
        return self._masks("preview", number, name, frame=frame, **prompt)[0]

    def track(self, number, frame, backwards=False):
        return self._masks("track", number, int(backwards), frame=frame)

    def remove_prompt(self, number, name):
        self._call("remove_prompt", number, name)

    def remove_object(self, name):
        self._call("remove_object", name)

    def has_frame(self, number):
        return self._call("has_frame", number) == ["1"]

    def usage(self):
        """The host allocations so far, and the most bytes that were reserved on a GPU."""
        return tuple(map(int, self._call("usage")))
