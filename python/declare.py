"""Turns the preprocessed public headers into the package's declarations:  declare.py HEADERS.i OUTPUT.py"""

import contextlib
import re
import sys
from pathlib import Path

import cffi

LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)


def main(preprocessed: str, output: str) -> None:
    _, *parts = LINE_MARKER.split(Path(preprocessed).read_text())
    ours = [text for file, text in zip(parts[::2], parts[1::2], strict=True) if Path(file).parent.name == "pumice"]
    ffi = cffi.FFI()
    ffi.cdef("".join(ours))
    ffi.set_source("pumice._declarations", None)
    with contextlib.redirect_stdout(None):
        ffi.emit_python_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
