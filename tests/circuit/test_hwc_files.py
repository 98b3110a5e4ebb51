"""Files from an independent writer: every version, every shape that the format allows, and every load check."""

import dataclasses
import math
import os

import hwc
import numpy as np
import pytest
from hwc import Circuit, Layer

GPU = os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe")
ENGINES = [
    ("cpu", "reference"),
    ("cpu", "default"),
    (GPU, "interpreter"),
    pytest.param(GPU, "stages", marks=pytest.mark.long),
]


@pytest.fixture
def check(circuit_command, tmp_path):
    def compare(circuit, records, device="cpu", engine="default", version=3, options=()):
        np.save(tmp_path / "in.npy", np.asarray(records, np.float32))
        result = circuit_command(
            hwc.encode(circuit, version), "in.npy", "-o", "out.npy", "--engine", engine, *options, device=device
        )
        assert result.returncode == 0, result.stderr
        results = np.load(tmp_path / "out.npy")
        np.testing.assert_array_equal(results.view(np.uint32), hwc.evaluate(circuit, records).view(np.uint32))
        return results

    return compare


def random_circuit(random):
    """Rows may be listed twice, gates may aim at any row, and a gather's bits need not be bits."""

    def some(make, most):
        return [make() for _ in range(random.integers(most + 1))]

    def positions():
        return list(random.integers(circuit.size(), size=random.choice([1, 2, 3, 12])))

    def number():
        return random.choice([0.0, -0.0, 1, -1, 0.5, 2**-130, random.normal()])

    def row():
        return random.integers(8)

    circuit = Circuit([(-2, 2)] * 5, slots=2)
    for _ in range(3):
        rows = [(number(), some(lambda: (random.integers(circuit.size()), number()), 3)) for _ in range(8)]
        layer = Layer(4, rows, some(row, 2), some(row, 1), some(lambda: (random.integers(2), positions()), 2))
        layer.gathers = some(lambda: (row(), random.integers(2), random.integers(2), positions()), 3)
        layer.indexes = some(lambda: (row(), row(), random.integers(4), positions()), 3)
        circuit.layers.append(layer)
    circuit.roots = list(range(circuit.size()))
    return circuit


@pytest.mark.parametrize(("device", "engine"), ENGINES)
def test_random_files_of_each_version(check, device, engine):
    for seed in range(12 if device == "cpu" else 3):
        random = np.random.default_rng(seed)
        records = random.uniform(-2, 2, (100, 5)) * random.choice([0, 1, 1, 1, 2.0**-135], (100, 5))
        check(random_circuit(random), records, device, engine, version=1 + seed % 3)


def bits_of(circuit, wire, count):
    """As handwired splits an integer. Intervals alone take these bits for huge."""
    bits = []
    for power in 2 ** np.arange(count)[::-1]:
        bits.append(circuit.affine(0, (circuit.relu(1 - power, (wire, 1)), 1), (circuit.relu(-power, (wire, 1)), -1)))
        wire = circuit.affine(0, (wire, 1), (bits[-1], -power))
    return bits[::-1]


def is_at_least(circuit, a, b):
    """Handwired's cascade for differences within 16384."""
    below = circuit.relu(0, (circuit.affine(0, (a, 1), (b, -1)), -1))
    for shift in 10, 24, 24, 24, 24, 24:
        below = circuit.affine(0, (below, 2**shift), (circuit.relu(-1, (below, 2**shift)), -1))
    return circuit.relu(1, (below, -(2**19)))


@pytest.mark.parametrize(("device", "engine"), ENGINES)
def test_handwireds_constructions_run_although_intervals_cannot_bound_them(check, device, engine):
    circuit = Circuit([(0, 65535, 1), (0, 65535, 1), (-8192, 8192), (-8192, 8192)])
    pairs = zip(bits_of(circuit, 0, 16), bits_of(circuit, 1, 16), strict=True)
    xors = [circuit.affine(0, (a, 1), (b, 1), (circuit.relu(-1, (a, 1), (b, 1)), -2)) for a, b in pairs]
    circuit.roots = [circuit.affine(0, *((bit, 2**k) for k, bit in enumerate(xors))), is_at_least(circuit, 2, 3)]
    random = np.random.default_rng(1)
    words = random.integers(65536, size=(300, 2))
    reals = (random.uniform(-8192, 8192, (300, 2)) * random.choice([0, 1, 2.0**-160], (300, 1))).astype(np.float32)
    results = check(circuit, np.hstack([words, reals]), device, engine)
    np.testing.assert_array_equal(results.T, [words[:, 0] ^ words[:, 1], reals[:, 0] >= reals[:, 1]])


def spike(circuit, wire, at):
    """3 at one value, and 0 from three away."""
    return circuit.relu(3, (circuit.relu(-at, (wire, 1)), -1), (circuit.relu(at, (wire, -1)), -1))


def huge_near(circuit, wire, at):
    value = circuit.affine(0, (spike(circuit, wire, at), 2**31))
    for _ in range(2):
        value = circuit.reglu([0, (value, 1)], [0, (value, 1)])
    return value


@pytest.mark.parametrize(("device", "engine"), ENGINES)
def test_a_rare_record_that_outgrows_the_assumed_ranges_is_right_or_refused(check, circuit_command, device, engine):
    circuit = Circuit([(0, 2**20, 1)])
    circuit.roots = [huge_near(circuit, 0, 12345), 0]
    records = np.arange(1500).reshape(-1, 1)
    records[[70, 1400]] = 12343
    assert check(circuit, records, device, engine)[70, 0] == 2.0**124
    result = circuit_command(circuit, "-", "--engine", engine, device=device, input=b"1\n12345\n")
    assert result.returncode == 1 and "line 2: record 1: its values make the circuit overflow" in result.stderr


def test_a_gpu_carries_on_between_records_in_doubt(check):
    circuit = Circuit([(0, 2**20, 1)])
    circuit.roots = [huge_near(circuit, 0, 12345), 0]
    records = np.arange(20000, 40000).reshape(-1, 1)
    records[[0, 1024, 9000, 9100, -1]] = 12343
    check(circuit, records, GPU, "interpreter")


def test_a_value_that_outgrows_its_bits_between_stages_is_noticed(check):
    """The dip and its copy with an assumed range are carried in one word."""
    circuit = Circuit([(0, 2**20, 1)])
    dip = circuit.affine(0, (spike(circuit, 0, 12345), -(2**31)))
    circuit.roots = [
        huge_near(circuit, circuit.affine(0, (0, 1), (dip, 2**-31)), 777),
        circuit.affine(1, (dip, 2**-31)),
    ]
    assert check(circuit, [[1], [12344]], GPU, "stages", options=["--stage-statements", "16"])[1, 1] == -1


def test_a_position_that_overflows_is_refused_although_its_table_has_one_entry(circuit_command):
    circuit = Circuit([(0, 2**20, 1)])
    circuit.layers.append(Layer(1, [(0, []), (0, [(spike(circuit, 0, 12345), 2**127)])], indexes=[(0, 1, 0, [0])]))
    circuit.roots = [circuit.size() - 1]
    assert "ranges allow an infinity" in circuit_command(circuit, "-", input=b"12345").stderr


TAGGED = Circuit([(0, 2, 1), (5, 9, 0, 0, 1), (0, 7, 1, 0, 2), (1, 3, 1, 2, 0)], roots=[1, 3], value_sets=[(2, [0, 7])])


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("1,5.5,-0,0", "5.5,0\n"),
        ("2,0,0,3", "0,3\n"),
        ("2,0,7,0", "0,0\n"),
        ("0.5,0,0,0", "cell 0: 0.5 is off its grid, the multiples of 1 from 0 to 2"),
        ("1,0,0,0", "cell 1: 0 is outside its range, 5 to 9"),
        ("0,0,0,2", "cell 3: 2 should be 0, because cell 2 does not select variant 0"),
        ("2,0,3,0", "cell 2: 3 is not one of its 2 allowed values"),
    ],
)
def test_tags_and_sets_of_values(circuit_command, record, expected):
    result = circuit_command(TAGGED, "-", input=record.encode())
    assert result.stdout == expected if result.returncode == 0 else expected in result.stderr


def damaged(**changes):
    layer = Layer(1, [(0, [(0, 1)]), (0, [(1, 1)])])
    circuit = Circuit([(0, 9), (0, 9)], [layer], [2], slots=1)
    for name, value in changes.items():
        setattr(layer if name in {field.name for field in dataclasses.fields(Layer)} else circuit, name, value)
    return hwc.encode(circuit)


DAMAGED = {
    "not a .hwc file": b"<html>a download page</html>",
    "checksum is wrong": damaged()[:-1],
    "version is 4": hwc.encode(TAGGED, 4),
    "4 bytes follow": hwc.encode(TAGGED, trailing=b"more"),
    "not UTF-8": damaged(description=b"\xff"),
    "gates need more than its 2 rows": damaged(gates=[0, 0]),
    "offsets fall": damaged(offsets=[2, 1, 2]),
    "offsets end at 1": damaged(offsets=[0, 1, 1]),
    "layer 1: a position that is read is 2": damaged(rows=[(0, [(2, 1)])]),
    "a row's number is 2": damaged(gates=[2]),
    "a row's number is 7": damaged(booleans=[7]),
    "a row's number is 0, and must be below 0": damaged(out=0, rows=[], booleans=[0], roots=[0]),
    "a row's number is 5": damaged(indexes=[(0, 5, 0, [0])]),
    "a gather slot is 1": damaged(computes=[(1, [0])]),
    "a gather slot is 3": damaged(gathers=[(0, 3, 0, [0])]),
    "flags is 4": damaged(indexes=[(0, 1, 4, [0])]),
    "a table has 0 entries": damaged(gathers=[(0, 0, 0, [])]),
    "an output's position is 3": damaged(roots=[3]),
    "header says 4": damaged(value_count=4),
    "does not come before it": damaged(sources=[(0, 9), (0, 9, 1, 1, 0)]),
    "its variant": damaged(sources=[(0, 9), (0, 9, 1, 0, 2**24 + 1)]),
    "power of two": damaged(sources=[(0, 9, 3), (0, 9)]),
    "holds no f32": damaged(sources=[(9, 0), (0, 9)]),
    "out of order": damaged(value_sets=[(1, [1]), (1, [2])]),
    "is empty": damaged(value_sets=[(0, [])]),
    "cell 0: its range, 0 to inf": damaged(sources=[(0, math.inf), (0, 9)]),
    "a weight is an infinity or a NaN": damaged(rows=[(0, [(0, math.nan)])]),
    "ranges allow an infinity": damaged(rows=[(0, [(0, 3e37), (1, 3e37)])]),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damaged_file_is_refused(circuit_command, message):
    result = circuit_command(DAMAGED[message])
    assert result.returncode == 1 and "c.hwc: " in result.stderr and message in result.stderr


def test_circuit_is_described(circuit_command):
    text = circuit_command(TAGGED).stdout
    assert text.startswith("a tést\n0 ops in 0 layers")
    assert "cell 2: 0 to 7 in steps of 1, one of 0 7, where cell 0 is 2\n" in text
    assert "@exact fn main" in circuit_command(TAGGED, "--wgsl", "0").stdout
