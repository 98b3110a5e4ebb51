"""Each stage of the network gives transformers' results."""

import pytest
from sam2.harness import GPU
from sam2.models import VARIANTS
from sam2.stages import AbsentDeviceError, excesses, measure_errors, prepare


def check(model, device, precision):
    try:
        errors = measure_errors(*model, device, precision)
    except AbsentDeviceError as absence:
        pytest.skip(str(absence))
    assert not excesses(errors, precision)


@pytest.fixture(scope="module")
def miniature(tmp_path_factory):
    return prepare("miniature", tmp_path_factory.mktemp("miniature"))


@pytest.fixture(scope="module", params=[*VARIANTS, "published"])
def full_size(request, tmp_path_factory):
    return prepare(request.param, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize(("device", "precision"), [("cpu", "f32"), (GPU, "f32"), (GPU, "default")])
def test_miniature(miniature, device, precision):
    check(miniature, device, precision)


@pytest.mark.long
def test_full_size_on_the_cpu(full_size):
    check(full_size, "cpu", "f32")


@pytest.mark.long
@pytest.mark.skipif(GPU == "llvmpipe", reason="a software driver takes too long; set PUMICE_TEST_DEVICE")
@pytest.mark.parametrize("precision", ["f32", "default"])
def test_full_size_on_the_gpu(full_size, precision):
    check(full_size, GPU, precision)
