"""Runs the blocks of the README and of the pages on installing and Python, in order, as a reader would.

A `sh` block runs in bash, and must succeed. A page's `python` blocks run as one program. Any block whose first line is
a comment that holds only a file's name is saved under that name instead.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import PIL.Image
import pytest
from llm.command import BUILD
from sam2.scenes import Clip

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//|/\*) (\w+\.\w+)(?: \*/)?\n")
# These would build everything again, run these tests or change the system. test_install.py covers the installing.
LEFT_OUT = re.compile(r"^(cmake -B|cpack|pip install|scripts/test|sudo) ?.*$", re.MULTILINE)
SERVER = re.compile(r"^\S*pumice serve (?:.*--port (\d+))?.*$", re.MULTILINE)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder like a built checkout, with a picture and a clip, and a home folder of its own."""
    for name, target in {"scripts": ROOT / "scripts", "examples": ROOT / "examples", "build": BUILD.resolve()}.items():
        (tmp_path / name).symlink_to(target)
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/.local/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(BUILD.resolve() / "python"))
    monkeypatch.chdir(tmp_path)
    PIL.Image.fromarray(Clip(1280, 720)[0]).save("photo.jpg")
    subprocess.run(["ffmpeg", "-v", "error", "-loop", "1", "-i", "photo.jpg", "-frames:v", "2", "clip.mp4"], check=True)


@contextlib.contextmanager
def serving(line, port):
    with socket.socket() as probe:  # the page's clients must reach our server, and no other
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
    with subprocess.Popen(["bash", "-c", f"exec {line.removesuffix('&')}"]) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            assert server.poll() is None
            yield
        finally:
            server.terminate()


def follow(page):
    """What its blocks print."""
    printed, program = "", ""
    with contextlib.ExitStack() as servers:
        for language, code in BLOCK.findall((ROOT / page).read_text()):
            if named := FILE_NAME.match(code):
                Path(named[1]).write_text(code)
            elif language == "python":
                program += code
            else:
                assert language == "sh", f"nothing runs this block:\n{code}"
                for server in SERVER.finditer(code):
                    servers.enter_context(serving(server[0], int(server[1] or 8080)))
                script = LEFT_OUT.sub("", SERVER.sub("", code))
                printed += subprocess.check_output(["bash", "-exc", script], stdin=subprocess.DEVNULL, text=True)
        return printed + subprocess.check_output([sys.executable, "-c", program], text=True)


def test_the_readme(checkout):
    assert "Paris" in follow("README.md")


@pytest.mark.long
def test_the_page_on_installing(checkout):
    assert "Paris" in follow("docs/installing.md")


@pytest.mark.long
def test_the_page_on_python(checkout, monkeypatch):
    monkeypatch.setenv("PUMICE_DEVICE", "cpu")
    assert "Paris" in follow("docs/python.md")
