"""Sweeps faults through a picture and a tracker."""

import pytest
from programs import SWEEPS, run_case
from sam2.models import write_model


@pytest.mark.parametrize("case", ["a_picture_survives", "a_tracker_survives"])
@pytest.mark.parametrize("swept", SWEEPS)
def test_faults_are_survived(tmp_path, case, swept):
    write_model(tmp_path, "speck")
    run_case("faults_sam2", case, PUMICE_TEST_SAM2=tmp_path, **swept)
