"""Writes small programs, valid and not, into the folder given, for the fuzzer to start from."""

import re
import sys
from pathlib import Path

from runners import PRELUDE, with_entry
from test_against_wgpu import CASES, ENTRY_POINTS, OVERRIDES, SOURCES
from test_matrices import PRODUCT_BODY, PRODUCT_DECLARATIONS, matrix_source
from test_refusals import CASES as INVALID
from test_refusals import whole_program


def alone(topic, name):
    """The kernel without the other tests of its file."""
    return with_entry(re.sub(rf"(?ms)^(@[^\n]*\n)?fn test_(?!{name}\().*?^}}\n", "", SOURCES[topic]), f"test_{name}")


def main(folder):
    sources = [alone(*case) for case in CASES] + [whole_program(text) for _, text in INVALID]
    sources += [PRELUDE + ENTRY_POINTS, PRELUDE + OVERRIDES.replace("gain: f32", "gain = 1.5")]
    sources.append(matrix_source((8, 8, 8), "f16", "f32", PRODUCT_BODY, PRODUCT_DECLARATIONS))
    folder.mkdir(parents=True, exist_ok=True)
    for index, source in enumerate(sources):
        (folder / f"{index}.wgsl").write_text(source)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
