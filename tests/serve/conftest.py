"""Fixtures that several files share."""

import pytest
from serve.driving import driver_for
from serve.tiny import write_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "tiny")[0]


@pytest.fixture(scope="module")
def driver(model):
    with driver_for(model) as call:
        yield call
