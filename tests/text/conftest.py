"""The fixture that every test of the text layer uses."""

import pytest
from text_driver import Driver


@pytest.fixture
def pumice():
    driver = Driver()
    yield driver
    driver.close()
