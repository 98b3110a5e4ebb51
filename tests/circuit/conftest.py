import os
import subprocess
from pathlib import Path

import hwc
import pytest

PUMICE = Path(os.environ["PUMICE_BUILD"], "pumice")


@pytest.fixture
def circuit_command(tmp_path):
    """Runs `pumice circuit` in a folder of its own. A circuit, or its bytes, is written to a file first."""

    def run(circuit, *arguments, device="cpu", **options):
        (tmp_path / "c.hwc").write_bytes(circuit if isinstance(circuit, bytes) else hwc.encode(circuit))
        command = [PUMICE, "circuit", "c.hwc", *arguments, "--device", device, "--threads", "1"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False, **options)
        if device != "cpu" and result.returncode == 1 and b"no usable device" in result.stderr:
            pytest.skip(result.stderr.decode())
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        return result

    return run
