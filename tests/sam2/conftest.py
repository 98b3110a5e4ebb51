"""The miniature model, and a new tracker on a session that a test module shares."""

import pytest
from sam2.harness import GPU, open_session
from sam2.models import write_model


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("miniature")
    write_model(path)
    return path


@pytest.fixture(scope="module", params=["cpu", pytest.param(GPU, marks=pytest.mark.long)])
def opened(request, folder):
    with open_session(folder, request.param) as session:
        yield session


@pytest.fixture
def session(opened):
    opened.start_tracker()
    return opened
