"""Element types against the gguf package, bit for bit, and q4tp against its published example and its rules."""

import ctypes
import ctypes.util
import os
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import pytest

CONVERT = Path(os.environ["PUMICE_BUILD"]) / "tests" / "test_type_convert"
TYPES = [line.split() for line in subprocess.check_output([CONVERT], text=True).splitlines()]
GGUF_TYPES = [row for row in TYPES if row[0] not in ("q4tp", "q4t", "q8_row", "q8_2f")]
# The format's ladder starts from the C library's exp2f, whose last bit differs from NumPy's now and then.
EXP2F = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(("exp2f", ctypes.CDLL(ctypes.util.find_library("m"))))


def convert(direction: str, name: str, data: bytes, columns: int) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        done = subprocess.run([CONVERT, direction, name, file.name, str(columns)], capture_output=True, check=False)
    if done.returncode != 0:
        raise ValueError(done.stderr.decode())
    return done.stdout


def decode(name: str, data: bytes, columns: int) -> np.ndarray:
    return np.frombuffer(convert("decode", name, data, columns), dtype=np.float32).reshape(-1, columns)


def encode(name: str, values: np.ndarray) -> bytes:
    return convert("encode", name, values.astype(np.float32).tobytes(), values.shape[1])


def weights(rows: int, columns: int) -> np.ndarray:
    """Blocks of varied size, among them a block of zeros, a row of zeros and a row of tiny values."""
    random = np.random.default_rng(columns)
    sizes = np.exp2(random.uniform(-7, -4, (rows, columns // 32))).repeat(32, axis=1)
    values = (random.normal(size=(rows, columns)) * sizes).astype(np.float32)
    values[0, :32] = 0
    values[1] = 0
    values[2] *= 1e-6
    return values


@pytest.mark.parametrize(("name", "block_values", "block_bytes"), GGUF_TYPES)
def test_decodes_as_gguf_does(name: str, block_values: str, block_bytes: str) -> None:
    kind = gguf.GGMLQuantizationType[name.upper()]
    assert gguf.GGML_QUANT_SIZES[kind] == (int(block_values), int(block_bytes))

    # Random bytes hold every code and every kind of scale; the counting gives 16-bit types each of their values.
    counting = np.arange(1 << 16, dtype="<u2").view(np.uint8)
    blocks = max((1 << 20) // int(block_values), 1 << 12)
    data = np.random.default_rng(1).integers(0, 256, blocks * int(block_bytes), dtype=np.uint8)
    data[: counting.size] = counting

    actual = decode(name, data.tobytes(), 512).ravel()
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(data, kind)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~numbers)
    np.testing.assert_array_equal(actual.view(np.uint32)[numbers], expected.view(np.uint32)[numbers])


@pytest.mark.parametrize("name", ["f32", "f16", "bf16", "q8_0", "q4_0"])
def test_encodes_as_gguf_does(name: str) -> None:
    values = weights(64, 288)
    assert encode(name, values) == gguf.quantize(values, gguf.GGMLQuantizationType[name.upper()]).tobytes()


@pytest.mark.parametrize(
    ("name", "value"),
    [("f16", 65520), ("bf16", 3.4e38)]
    + [(name, value) for name in ("q8_0", "q4_0", "q4tp") for value in (-1e7, np.inf, np.nan)],
)
def test_refuses_a_value_that_does_not_fit(name: str, value: float) -> None:
    values = weights(9, 64)
    values[[5, 7], 40] = value
    with pytest.raises(ValueError, match=f"row 5 holds .*, which does not fit {name}"):
        encode(name, values)


def test_refuses_what_it_cannot_encode() -> None:
    with pytest.raises(ValueError, match="q4tp needs a multiple of 32 columns, not 33"):
        encode("q4tp", np.ones((2, 33)))
    with pytest.raises(ValueError, match="no encoder for q6_k"):
        encode("q6_k", np.ones((2, 256)))


def test_decodes_the_q4tp_example() -> None:
    data = bytes.fromhex("1032547698badcfe" + "88" * 8 + "f079" + "88" * 14 + "00c60034" + "a401")
    expected = np.zeros(64, dtype=np.float32)
    expected[:16] = np.arange(-8, 8, dtype=np.float32) * np.float32(0.0312499944)
    expected[32:36] = [-1.1892066, 1.04055572, 0.148650825, -0.148650825]
    assert decode("q4tp", data, 64).tobytes() == expected.tobytes()


def test_q4t_is_q4_0_with_neighbours_in_a_byte() -> None:
    blocks = np.random.default_rng(2).integers(0, 256, (64, 18), dtype=np.uint8)
    blocks[:, 1] &= 0xBF
    codes = np.stack([blocks[:, 2:] & 15, blocks[:, 2:] >> 4], axis=2).reshape(-1, 32)
    expected = (codes.astype(np.float32) - 8) * blocks[:, :2].copy().view(np.float16)
    np.testing.assert_array_equal(decode("q4t", blocks.tobytes(), 32), expected)


@pytest.mark.parametrize("name", ["q8_row", "q8_2f"])
def test_bytes_with_scales_for_rows_and_columns(name: str) -> None:
    random = np.random.default_rng(3)
    codes = random.integers(-128, 128, (5, 301), dtype=np.int8)
    rows, columns = (random.normal(size=shape).astype(np.float16) for shape in ((5, 1), 301))
    data, expected = codes.tobytes() + rows.tobytes(), codes.astype(np.float32) * rows
    if name == "q8_2f":
        data, expected = data + columns.tobytes(), expected * columns
    np.testing.assert_array_equal(decode(name, data, 301), expected)


def q4tp_row(row: np.ndarray) -> tuple[bytes, bytes, bytes, np.ndarray]:
    """A row's part of each plane, and the values that they stand for."""
    blocks = row.reshape(-1, 32)
    largest = np.abs(blocks).max(axis=1)
    scales = np.maximum((largest / np.float32(7)).astype(np.float16).astype(np.float64), 2.0**-14)
    logs = np.log2(scales).astype(np.float32)
    used = logs[largest > 0] if largest.any() else np.zeros(1, dtype=np.float32)
    low = np.float16(used.min())
    step = np.float16(max(used.max() - np.float32(low), 0) / np.float32(31))
    while step <= 0 or np.float32(low) + 31 * np.float32(step) < used.max():
        step = np.nextafter(step, np.float16(np.inf))
    ladder = np.cumprod(np.array([EXP2F(float(low))] + [EXP2F(float(step))] * 31, dtype=np.float32))

    def codes_of(block: np.ndarray, rung: int) -> np.ndarray:
        return np.asarray(np.clip(np.rint(block * (np.float32(1) / ladder[rung])), -8, 7))

    rungs = []
    for block, log in zip(blocks, logs, strict=True):
        guess = int(np.clip(np.rint((log - np.float32(low)) / np.float32(step)), 0, 31))
        tried = range(max(guess - 2, 0), min(guess + 1, 31) + 1) if block.any() else range(1)
        errors = [np.cumsum((codes_of(block, rung) * ladder[rung] - block) ** 2)[-1] for rung in tried]
        rungs.append(tried[int(np.argmin(errors))])
    codes = np.array([codes_of(block, rung) for block, rung in zip(blocks, rungs, strict=True)])
    nibbles = (codes + 8).astype(np.uint8)
    bits = sum(rung << 5 * i for i, rung in enumerate(rungs))
    return (
        (nibbles[:, ::2] | nibbles[:, 1::2] << 4).tobytes(),
        low.tobytes() + step.tobytes(),
        bits.to_bytes((5 * len(rungs) + 7) // 8, "little"),
        (codes * ladder[rungs, None]).ravel(),
    )


@pytest.mark.parametrize("columns", [32, 96, 256, 288, 2304])
def test_q4tp_follows_its_rules(columns: int) -> None:
    values = weights(37, columns)
    *planes, decoded = zip(*map(q4tp_row, values), strict=True)
    encoded = encode("q4tp", values)
    assert encoded == b"".join(b"".join(plane) for plane in planes)
    np.testing.assert_array_equal(decode("q4tp", encoded, columns), np.array(decoded))
    assert np.linalg.norm(np.array(decoded) - values) < 0.11 * np.linalg.norm(values)
