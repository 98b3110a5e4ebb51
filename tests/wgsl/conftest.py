"""One Pumice process and one wgpu device for all tests of a run."""

import pytest
from runners import Pumice, Wgpu


@pytest.fixture(scope="session")
def pumice(tmp_path_factory):
    runner = Pumice(tmp_path_factory.mktemp("wgsl"))
    yield runner
    runner.close()


@pytest.fixture(scope="session")
def wgpu():
    return Wgpu()
