"""What the tests of pictures and trackers share."""

import os

import numpy as np
import pytest
from sam2.scenes import Clip
from sam2.session import NO_DEVICE, RefusalError, Session

GPU = os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe")
DEVICES = ["cpu", GPU]
CLIP = Clip(101, 67)
DISC = {"clicks": [CLIP.click(0, 0)]}
SQUARE = {"box": CLIP.box(1, 0)}
NOT_HERE = {"clicks": [(*CLIP.centre(0, 10), 0)]}
# Of the miniature model.
ENCODING_BYTES = 4 * 64 * 128 * 4
PROMPT_BYTES = (128 + 32 * 32 + 64 * 64) * 4
# Memories are rounded to bf16, which turns the least difference into one of 1 in 256 here and there.
TRACKED_TOLERANCE = 5e-3


def open_session(folder, device, precision="f32"):
    try:
        return Session(folder, device, precision)
    except RefusalError as refusal:
        if refusal.status != NO_DEVICE:
            raise
        pytest.skip(f"there is no device {device}")


def difference(ours, theirs):
    """Of two masks' logits, relative to their peak."""
    return np.abs(ours.logits - theirs.logits).max() / np.abs(theirs.logits).max()


def refused(message):
    return pytest.raises(RefusalError, match=message)


def run(session, numbers, backwards=False):
    """The first object's masks by frame."""
    return {number: session.track(number, CLIP[number], backwards)[0] for number in numbers}
