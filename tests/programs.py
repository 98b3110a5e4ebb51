"""Runs the cases of C tests whose inputs Python writes."""

import os
import subprocess
from pathlib import Path

import pytest

SKIPPED = 77
SWEEPS = [pytest.param({}, id="sample"), pytest.param({"PUMICE_TEST_WHOLE": 1}, id="whole", marks=pytest.mark.long)]


def program(name):
    return Path(os.environ.get("PUMICE_BUILD", "build")).resolve() / "tests" / f"test_{name}"


def run_case(name, case, **settings):
    environment = os.environ | {key: str(value) for key, value in settings.items()}
    status = subprocess.run([program(name), case], env=environment).returncode
    if status == SKIPPED:
        pytest.skip("the device under test is absent")
    assert status == 0
