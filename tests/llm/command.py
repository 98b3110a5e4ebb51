"""Runs the pumice command for the tests."""

import functools
import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ["PUMICE_BUILD"])
PUMICE = BUILD / "pumice"
GPU = os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe")


def pumice(*arguments, stdin=b"", env=None, stdout=subprocess.PIPE, preexec_fn=None):
    """Runs the command, on the CPU unless told otherwise."""
    environment = os.environ | {"PUMICE_DEVICE": "cpu"} | (env or {})
    command = [PUMICE, *map(str, arguments)]
    return subprocess.run(
        command,
        input=stdin,
        env=environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        timeout=1800,
        preexec_fn=preexec_fn,
    )


def output_of(*arguments, **options):
    result = pumice(*arguments, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def refusal_of(*arguments, status=1, **options):
    """The one line with which the command fails."""
    result = pumice(*arguments, **options)
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, len(lines)) == (status, 1), lines
    assert not result.stdout
    return lines[0]


def await_sleep(process):
    """Waits for the command to sleep in a read or a write, so that a signal cannot come just before."""
    while Path(f"/proc/{process.pid}/stat").read_text().split()[2] in "RD":
        time.sleep(0.01)


def check_full_disk(path, *arguments, room=5, **options):
    """The command fails to write `path`, says so, and leaves the earlier file and no draft."""
    if not path.exists():
        path.write_text("earlier")
    before = path.read_bytes(), set(path.parent.iterdir())
    result = pumice(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), **options)
    assert result.returncode == 1 and f"cannot write {path}" in result.stderr.decode(), result.stderr
    assert (path.read_bytes(), set(path.parent.iterdir())) == before


def logits_of(model, tokens, *arguments, env=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "logits.npy"
        output_of("logits", model, "--tokens", ",".join(map(str, tokens)), "-o", path, *arguments, env=env)
        return np.load(path)


def refusal_to_load(model):
    """A bad model is refused before a device is looked for."""
    return refusal_of("logits", model, "--tokens", "1", "-o", os.devnull, "--device", "no such device")


@functools.cache
def gpu_features():
    """The test GPU's features, or None where it is absent."""
    devices = json.loads(output_of("devices", "--json", "--device", GPU))["devices"]
    return next((device["features"] for device in devices if device["chosen"]), None)


def environment_for(target):
    """The variables that make the command run on "cpu", "gpu" or "gpu-no-matrix". Skips what this machine lacks."""
    if target == "cpu":
        return {}
    if gpu_features() is None:
        pytest.skip(f"there is no device {GPU}")
    if target == "gpu" and "matrix" not in gpu_features():
        pytest.skip(f"{GPU} has no matrix units")
    return {"PUMICE_DEVICE": GPU} | ({"PUMICE_DISABLE": "matrix"} if target == "gpu-no-matrix" else {})
