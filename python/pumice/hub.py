"""Models by name, from the Hugging Face hub."""

import os
from pathlib import Path

from ._library import Progress, StrPath, desc, fetch, ffi, lib, reporter, string


def download(model: StrPath, *, weights: bool = True, update: bool = False, progress: Progress | None = None) -> Path:
    """Where `owner/name` or `owner/name:Q4_K_M` is in the cache, after fetching it. A path comes back as it is."""
    return resolve(model, progress, skip_weights=not weights, update=update)


def resolve(model: StrPath, progress: Progress | None, **fields: object) -> Path:
    options = desc("hub_desc", progress=reporter(progress), **fields)
    path = ffi.gc(fetch(lib.pumice_hub_resolve, string(model), options), lib.pumice_free)
    return Path(os.fsdecode(ffi.string(path)))
