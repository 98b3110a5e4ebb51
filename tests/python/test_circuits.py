"""Traced functions against the same functions run as ordinary Python."""

import itertools
import math
import pickle
import resource
from typing import Annotated

import numpy as np
import pumice
import pytest
from pumice import Range, maximum, minimum, take, where


def mixed(a: Annotated[int, Range(-50, 50)], b: Range(1, 7), flag: bool, x: Range(-4, 4, step=0.25)):
    arithmetic = a // b + a % b * 3 - abs(a) + 100 // b + (7 - a).bit_count() + maximum(a, b, 3) + minimum(a, 0)
    arithmetic += (+b) ** 3 - divmod(a, 3)[1]
    bits = (a << 3 ^ b) & ~a | a >> b | 1 << b
    rounded = math.floor(x) + math.ceil(x) + round(x) + math.trunc(x) + take([5, 6, 9], a) + take([a, b], b - 1)
    return arithmetic, bits, rounded, where(flag & (a != b), x / 2, -x * b), (a < b) | (x >= 1)


def summary(text: Annotated[list[int], Range(0, 255, shape=6)]):
    return {"sum": text @ np.arange(6), "rises": [left < right for left, right in itertools.pairwise(text)]}


@pumice.Circuit
def pick(a: Range(0, 255)):
    return where(a > 4, 10, 12)


def test_operators_keep_pythons_meaning(device):
    random = np.random.default_rng(0)
    columns = [random.integers(least, most + 1, 500) for least, most in ((-50, 50), (1, 7), (0, 1), (-16, 16))]
    columns[2:] = columns[2].astype(bool), columns[3] / 4
    results = pumice.Circuit(mixed)(*columns, device=device)
    assert [result.dtype for result in results] == [np.int32] * 3 + [np.float32, bool]
    expected = [mixed(*record) for record in zip(*(column.tolist() for column in columns), strict=True)]
    assert list(zip(*(result.tolist() for result in results), strict=True)) == expected


def test_arguments_broadcast_and_go_by_name():
    circuit = pumice.Circuit(mixed)
    assert circuit(np.arange(3)[:, None], x=0.5, flag=True, b=[1, 2])[0].shape == (3, 2)
    assert circuit(3, 2, True, 0.5) == mixed(3, 2, True, 0.5)
    assert pick(np.arange(9, dtype=">i2")[::4]).tolist() == [12, 12, 10]
    assert pick([]).shape == (0,)


def test_arrays_and_dicts():
    texts = np.frombuffer(b"pumicebasalt", np.uint8).reshape(2, 6)
    result = pumice.Circuit(summary)(texts)
    np.testing.assert_array_equal(result["sum"], texts @ np.arange(6))
    np.testing.assert_array_equal(result["rises"], texts[:, :-1] < texts[:, 1:], strict=True)


def test_files_and_pickles(tmp_path):
    pick.save(tmp_path / "pick.hwc")
    assert pumice.Circuit.load(tmp_path / "pick.hwc")([[1], [5], [200]]).tolist() == [[12], [10], [10]]
    assert pickle.loads(pickle.dumps(pick))(a=[1, 5, 200]).tolist() == [12, 10, 10]


def test_a_saved_file_follows_the_umask_and_a_private_one_stays_so(tmp_path):
    saved, plain = tmp_path / "pick.hwc", tmp_path / "plain"
    pick.save(saved)
    plain.touch()
    assert saved.stat().st_mode == plain.stat().st_mode
    saved.chmod(0o600)
    pick.save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    path, limits = tmp_path / "pick.hwc", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("earlier")
    with pytest.raises(OSError, match="cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
        try:
            pick.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_refusals():
    def branches(a: Range(0, 9)):
        return 1 if a > 4 else 2

    def overflows(a: Range(0, 1 << 20)):
        return a * a

    with pytest.raises(TypeError, match="where"):
        pumice.Circuit(branches)
    with pytest.raises(ValueError, match="16777216"):
        pumice.Circuit(overflows)
    with pytest.raises(TypeError, match="annotated"):
        pumice.Circuit(lambda a: a)
    for wrong in 256, -1, 2**40, 0.5, 1 + 1e-12:
        with pytest.raises(ValueError, match="record 1"):
            pick([3, wrong])
    with pytest.raises(ValueError, match=r"must end in \(6,\)"):
        pumice.Circuit(summary)(np.zeros((6, 2), int))
