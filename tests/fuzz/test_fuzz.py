"""Short seeded runs of every fuzz target. They find the most under the sanitizers."""

import re
import subprocess

import pytest
from llm.command import BUILD
from seeds import TARGETS, write_seeds


@pytest.mark.parametrize("rounds", [2000, pytest.param(100_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("target", TARGETS)
def test_mutations_are_read_or_refused(target, rounds, tmp_path):
    seeds = write_seeds(target, tmp_path)
    run = subprocess.run([BUILD / "tests" / "test_fuzz", target, str(rounds), *seeds], capture_output=True)
    assert run.returncode == 0, run.stderr.decode(errors="replace")[-4000:]
    good_seeds, good_mutations = map(int, re.search(rb"accepted (\d+) (\d+)", run.stdout).groups())
    assert good_seeds > 1 and 0 < good_mutations < rounds
