"""The miniature model, and a tracker on a test module's `opened` session."""

import pytest
from sam2.models import write_model


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("miniature")
    write_model(path)
    return path


@pytest.fixture
def session(opened):
    opened.start_tracker()
    return opened
