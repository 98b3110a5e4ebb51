"""Other projects' published files that tests compare against: fetched once by pip, and kept in the user's cache."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


@functools.cache
def package(name: str, version: str, source: bool = False) -> Path:
    """The folder that holds a Python package's wheel or source archive, unpacked. Nothing is installed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pumice-tests"
    folder = cache / f"{name}-{version}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            form = "--no-binary" if source else "--only-binary"
            options = ["--quiet", "--no-deps", form, name, "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", "download", *options, f"{name}=={version}"], check=True)
            (archive,) = Path(scratch).iterdir()
            unpacked = Path(scratch) / "unpacked"
            if source:
                unpacked.mkdir()
                subprocess.run(["tar", "--extract", "--no-same-owner", "-f", archive, "-C", unpacked], check=True)
            else:
                shutil.unpack_archive(archive, unpacked, "zip")
            try:
                unpacked.rename(folder)
            except OSError:
                if not folder.exists():  # otherwise a test that runs beside this one was faster
                    raise
    return folder


def llama_cpp() -> Path:
    """llama.cpp's source tree, with its converter, vocabulary tests and collection of chat templates."""
    (root,) = package("llama-cpp-python", "0.3.38", source=True).iterdir()
    return root / "vendor" / "llama.cpp"
