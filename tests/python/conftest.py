"""The build's own copy of the package, tiny models, and the devices under test."""

import os
import sys
from pathlib import Path

import pytest
from cli.test_command import TEMPLATE, TOKENIZER, write_model

PACKAGE = str(Path(os.environ["PUMICE_BUILD"], "python").resolve())
sys.path.insert(0, PACKAGE)
os.environ["PYTHONPATH"] = PACKAGE
os.environ["PUMICE_DEVICE"] = "cpu"


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"), TOKENIZER | {"tokenizer.chat_template": TEMPLATE})


@pytest.fixture(scope="session")
def sam2_path(tmp_path_factory):
    from sam2 import models

    folder = tmp_path_factory.mktemp("sam2")
    models.write_model(folder)
    return folder


@pytest.fixture(scope="session")
def gpu():
    import pumice

    try:
        return pumice.get_device(os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe"))
    except pumice.DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"
