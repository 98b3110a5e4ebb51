"""Makes pictures and clips with the ffmpeg program, and reads what `segment` and `track` write."""

import shutil
import subprocess

import numpy as np
import pytest
from llm.command import pumice
from PIL import Image

HAS_CODECS = b"no FFmpeg" not in pumice("segment", "", "", "--point", "0,0", "-o", "mask.png").stderr
needs_ffmpeg = pytest.mark.skipif(not HAS_CODECS or not shutil.which("ffmpeg"), reason="there is no FFmpeg")

LOSSLESS = ("-c:v", "ffv1", "-pix_fmt", "bgr0")
QUARTERS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (220, 220, 220)]], np.uint8)
FOUR_COLOURS = QUARTERS.repeat(16, 0).repeat(32, 1)


def ffmpeg(*arguments, stdin=b""):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def encode(path, frames, *options, rate=25, layout="rgb24"):
    frames = np.array(frames)
    source = ("-f", "rawvideo", "-pix_fmt", layout, "-s", f"{frames.shape[2]}x{frames.shape[1]}", "-r", rate, "-i", "-")
    ffmpeg(*source, *options, path, stdin=frames.tobytes())
    return path


def decode(path, width, height, layout="rgb24", sample=np.uint8):
    pixels = ffmpeg("-i", path, "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", layout, "-")
    return np.frombuffer(pixels, sample).reshape(-1, height, width, 4 if "a" in layout else 3)


def probe(path, entry):
    command = ["ffprobe", "-v", "error", "-select_streams", "v", "-show_entries", entry, "-of", "default=nw=1:nk=1"]
    return subprocess.check_output([*command, path], text=True).split()


def read(path):
    return np.load(path) if path.suffix == ".npy" else np.array(Image.open(path))


def save(path, pixels, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
    else:
        Image.fromarray(pixels).save(path, **options)
    return path


def written(folder):
    """Every file in an object's folder, by its frame. A leftover draft has no number, and fails."""
    return dict(sorted((int(path.stem), read(path)) for path in folder.iterdir()))


def quarters_of(pixels):
    height, width = pixels.shape[:2]
    return pixels[height // 4 :: height // 2, width // 4 :: width // 2, :3].astype(int)
