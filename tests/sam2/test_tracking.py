"""Trackers on the miniature model: against transformers, and their use of memory."""

import numpy as np
import pytest
import transformers
from programs import run_case
from sam2.harness import (
    CLIP,
    DISC,
    ENCODING_BYTES,
    GPU,
    SQUARE,
    TRACKED_TOLERANCE,
    difference,
    open_session,
    refused,
    run,
)
from sam2.models import write_model
from sam2.oracle import VideoOracle


def follow(session, oracle, numbers, prompts, backwards=False):
    """Checks each frame against the oracle. `prompts` maps frames to objects' prompts."""
    seen = []
    for number in numbers:
        for name, prompt in prompts.get(number, {}).items():
            session.prompt(number, CLIP[number], name, **prompt)
        expected = oracle.track(number, CLIP[number], backwards, prompts.get(number))
        for ours, theirs in zip(session.track(number, CLIP[number], backwards), expected, strict=True):
            assert (ours.object, ours.hidden) == (theirs.object, theirs.hidden), number
            assert difference(ours, theirs) < TRACKED_TOLERANCE, number
            assert ours.confidence == pytest.approx(ours.score * theirs.confidence, abs=2e-3)
            seen.append(ours)
    return seen


def test_two_objects_match_transformers(session, folder):
    follow(session, VideoOracle(folder), range(20), {0: {7: DISC, 3: SQUARE}})


def test_a_painted_object_matches_transformers_both_ways(session, folder):
    oracle = VideoOracle(folder)
    follow(session, oracle, range(8, 11), {8: {1: {"painted": CLIP.truth(0, 8)}}})
    follow(session, oracle, range(7, 0, -1), {}, backwards=True)


def test_further_prompts_match_transformers(session, folder):
    prompts = {number: {1: {"clicks": [CLIP.click(0, number)]}} for number in (0, 2, 5)}
    follow(session, VideoOracle(folder), range(9), prompts)


def test_a_correction_matches_transformers(session, folder):
    oracle = VideoOracle(folder)
    follow(session, oracle, range(5), {0: {1: DISC}})
    oracle.refine_from_now_on(4)
    follow(session, oracle, [4], {4: {1: {"clicks": [CLIP.click(0, 4), (5, 5, 0)]}}})


@pytest.mark.parametrize(("device", "shortfall", "later"), [("cpu", 5, True), ("cpu", 0.02, False), (GPU, 0.02, False)])
def test_hidden_objects_match_transformers(tmp_path, device, shortfall, later):
    """The clicked object's score is set to fall short of being in view: just on its first frame, or on all."""
    write_model(tmp_path, object_bias=0.0)
    prompts = {0: {1: DISC, 2: {"painted": CLIP.truth(1, 0)}}}
    chance = VideoOracle(tmp_path).track(0, CLIP[0], prompts=prompts[0])[0].confidence
    write_model(tmp_path, object_bias=float(np.log((1 - chance) / chance)) - shortfall)
    with open_session(tmp_path, device) as session:
        session.start_tracker()
        masks = follow(session, VideoOracle(tmp_path), range(3), prompts)
    assert [mask.hidden for mask in masks] == [True, False] + [later] * 4
    assert all((mask.logits < -1000).all() for mask in masks if mask.hidden)


def test_a_checkpoint_for_pictures_cannot_track(folder, tmp_path):
    transformers.Sam2Model.from_pretrained(folder).save_pretrained(tmp_path)
    with open_session(tmp_path, "cpu") as session:
        session.encode(CLIP[0])
        assert len(session.segment(painted=CLIP.truth(0, 0))) == 3
        with refused("for pictures alone"):
            session.start_tracker()


def check_steady_memory(session, first, last):
    session.prompt(0, CLIP[0], 1, **DISC)
    run(session, range(first))
    usage = session.usage()
    run(session, range(first, last))
    assert session.usage() == usage


def test_tracking_allocates_nothing_once_warm(session):
    session.start_tracker(cache_bytes=3 * ENCODING_BYTES)
    check_steady_memory(session, 18, 30)


@pytest.mark.long
def test_2000_frames_need_no_more_memory_than_100(session):
    session.start_tracker(cache_bytes=8 * ENCODING_BYTES)
    check_steady_memory(session, 100, 2000)


@pytest.mark.parametrize(
    "case",
    [
        "frames_and_mattes_may_stay_on_the_gpu",
        "the_next_frame_is_copied_beforehand",
        "prompts_move_to_another_device",
        pytest.param("objects_run_in_batches_that_a_small_device_binds", marks=pytest.mark.long),
        pytest.param("batches_shrink_to_fit_the_memory", marks=pytest.mark.long),
        "any_allocation_may_fail",
    ],
)
def test_what_only_c_can_ask(folder, case):
    run_case("sam2_devices", case, PUMICE_TEST_SAM2=folder, PUMICE_TEST_DEVICE=GPU)
