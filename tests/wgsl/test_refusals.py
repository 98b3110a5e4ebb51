"""Each program of invalid.txt is refused with its message and its place."""

import re
import subprocess
from pathlib import Path

import pytest
from runners import Refused, program

LINES = Path(__file__).with_name("invalid.txt").read_text().splitlines()
CASES = [tuple(part.strip() for part in line.split(" | ", 1)) for line in LINES if line and not line.startswith("#")]


def whole_program(text):
    if re.match(r"fn |struct |alias |@(?!unroll)|var<|override |enable |;", text):
        return f"{text}\n@compute @workgroup_size(1) fn main() {{}}\n"
    return f"@compute @workgroup_size(1) fn main() {{ {text}\n}}\n"


@pytest.mark.parametrize(("message", "text"), CASES)
def test_refused(tmp_path, message, text):
    source = whole_program(text)
    (tmp_path / "bad.wgsl").write_text(source)
    command = [program("wgsl_compile"), "bad.wgsl", "bad.spv", "--entry", "main"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    first, line, caret = result.stderr.splitlines()
    assert re.match(r"bad\.wgsl:1:\d+: ", first)
    assert message.removeprefix("!") in first
    assert line in source and caret.endswith("^")


def test_wgpu_refuses_them_too(wgpu):
    def accepts(text):
        try:
            wgpu.compile(whole_program(text))
        except Refused:
            return False
        return True

    assert [text for message, text in CASES if not message.startswith("!") and accepts(text)] == []
