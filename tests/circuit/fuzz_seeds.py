"""Writes the tests' circuits into a folder, as seeds for fuzz.c."""

import sys
from pathlib import Path

import hwc
import numpy as np
from test_hwc_files import DAMAGED, TAGGED, random_circuit

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
randoms = [hwc.encode(random_circuit(np.random.default_rng(seed)), 1 + seed % 3) for seed in range(6)]
for number, data in enumerate([hwc.encode(TAGGED), *DAMAGED.values(), *randoms]):
    (folder / f"{number}.hwc").write_bytes(data)
