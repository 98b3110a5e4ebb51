"""The published Tiny on the CPU: its masks against those of transformers, and against what the scenes hold."""

import pytest
from sam2.compare import LEAST_MEAN_CLIP_IOU, LEAST_PICTURE_IOU, compare_clip, compare_pictures
from sam2.models import published_tiny
from sam2.oracle import PictureOracle, VideoOracle
from sam2.scenes import Clip, iou
from sam2.session import Session

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def folder():
    try:
        return published_tiny()
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def session(folder):
    with Session(folder, "cpu", "default") as opened:
        yield opened


def test_pictures(session, folder):
    against_transformers, against_truth = compare_pictures(session, PictureOracle(folder)).T
    assert against_transformers.min() >= LEAST_PICTURE_IOU
    assert against_truth.min() > 0.9


def test_a_clip_with_two_objects(session, folder):
    against_transformers, against_truth = compare_clip(session, VideoOracle(folder)).T
    assert against_transformers.mean() >= LEAST_MEAN_CLIP_IOU
    assert against_truth.min() > 0.9


def test_an_object_is_hidden_while_it_is_away(session):
    clip = Clip(640, 360, away=[2])
    session.start_tracker()
    session.prompt(0, clip[0], 1, clicks=[clip.click(0, 0)])
    for number in 1, 2, 3:
        [mask] = session.track(number, clip[number])
        assert mask.hidden == (number in clip.away)
        assert iou(mask.logits > 0, clip.truth(0, number)) > 0.9
