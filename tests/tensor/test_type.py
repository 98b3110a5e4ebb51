"""Every element type decodes bit for bit as the gguf package decodes it."""

import os
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

DECODE = Path(os.environ["PUMICE_BUILD"]) / "tests" / "test_type_decode"
TYPES = [line.split() for line in subprocess.check_output([DECODE], text=True).splitlines()]


@pytest.mark.parametrize(("name", "block_values", "block_bytes"), TYPES)
def test_decodes_as_gguf_does(name: str, block_values: str, block_bytes: str, tmp_path: Path) -> None:
    kind = gguf.GGMLQuantizationType[name.upper()]
    assert gguf.GGML_QUANT_SIZES[kind] == (int(block_values), int(block_bytes))

    # Random bytes hold every code and every kind of scale; the counting gives 16-bit types each of their values.
    counting = np.arange(1 << 16, dtype="<u2").view(np.uint8)
    data = np.random.default_rng(1).integers(0, 256, (1 << 16) * int(block_bytes), dtype=np.uint8)
    data[: counting.size] = counting
    path = tmp_path / "blocks"
    data.tofile(path)

    actual = np.frombuffer(subprocess.check_output([DECODE, name, path]), dtype=np.float32)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(data, kind)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~numbers)
    np.testing.assert_array_equal(actual.view(np.uint32)[numbers], expected.view(np.uint32)[numbers])
