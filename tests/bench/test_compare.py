"""The script that compares Pumice with its peers, on tiny inputs and without them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["PUMICE_BUILD"])
GPU = os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe")
GENERATING = "models/Llama 2 7B Q4_0, generate 128"


def compare(*arguments, status=0):
    command = [sys.executable, "-m", "bench.compare", "--build", BUILD, *arguments]
    result = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def time_tiny(work, device, *cases):
    options = "--work", work, "--shrink", "--device", device, "--threads", 1, "--repeats", 1
    compare("prepare", *cases, *options)
    notices = compare("run", *cases, *options).stderr
    figures = json.loads((work / "results.json").read_text())["figures"]
    assert sorted(key for key in figures if "Pumice" in figures[key]) == sorted(
        compare("list", *cases).stdout.splitlines()
    )
    return notices


def test_every_family_type_and_interface_runs(tmp_path):
    notices = time_tiny(tmp_path, "cpu", "^(families|types|sequences|start|circuits)/", "^interfaces/.*8B")
    assert re.search("skipped families/.* for llama.cpp: .* has not been prepared", notices)


@pytest.mark.long
def test_pictures_tensors_and_dispatches_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PUMICE_DISABLE", "matrix")
    time_tiny(tmp_path, GPU, "^(sam2|video|tensors|dispatch|plain|cpu)/")


def test_a_failure_is_reported_and_the_rest_is_kept(tmp_path):
    options = "^types/(Q4_0|Q8_0), read", "--work", tmp_path, "--shrink", "--device", "cpu", "--only", "Pumice"
    compare("prepare", *options)
    next(tmp_path.glob("inputs/*q4_0*")).write_bytes(b"GGUF")
    assert "FAILED types/Q4_0, read 512" in compare("run", *options, status=1).stderr
    assert list(json.loads((tmp_path / "results.json").read_text())["figures"]) == ["types/Q8_0, read 512"]


def test_a_row_has_its_ratio_and_bound(tmp_path):
    figures = {"Pumice": {"seconds": 0.002, "run": "new"}, "llama.cpp": {"seconds": 0.005, "run": "old"}}
    results = tmp_path / "results.json"
    results.write_text(json.dumps({"figures": {GENERATING: figures}}))
    # The file's 3.826 GB, less 74 MB of embeddings and 1 MB of norms, and 64.5 tokens of cache at 524 KB.
    table = compare("report", "--results", results, "--peak", "memory=3.7847e12").stdout
    assert "| Llama 2 7B Q4_0, generate 128 | 500 | 200 † | 2.50x | 1,000 | 50% |" in table


def test_the_manual_shows_the_recorded_results(tmp_path):
    published = [ROOT / "docs/performance.md", ROOT / "docs/images/speed.svg"]
    page, chart = (Path(shutil.copy(file, tmp_path)) for file in published)
    compare("report", "--results", ROOT / "bench/results.json", "--page", page, "--chart", chart)
    assert [page.read_text(), chart.read_text()] == [file.read_text() for file in published]
