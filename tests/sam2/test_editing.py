"""What a tracker promises to someone who edits, on the miniature model."""

import numpy as np
import pytest
from sam2.harness import (
    CLIP,
    DISC,
    ENCODING_BYTES,
    NOT_HERE,
    PROMPT_BYTES,
    SQUARE,
    TRACKED_TOLERANCE,
    difference,
    refused,
    run,
)
from sam2.scenes import Clip


def test_a_blank_painting_hides_its_object(session):
    mask = session.prompt(0, CLIP[0], 1, painted=np.zeros((67, 101), bool))
    assert mask.hidden
    assert not session.draw(0, "u8").any()


def test_objects_join_and_leave_without_disturbing_others(session):
    session.prompt(0, CLIP[0], 50, **DISC)
    alone = run(session, range(9))
    session.start_tracker()
    session.prompt(0, CLIP[0], 50, **DISC)
    for number, names in enumerate([[50]] * 3 + [[50, 4]] * 2 + [[50, 4, 9]] * 2 + [[50, 9]] * 2):
        if number in (3, 5):
            session.prompt(number, CLIP[number], names[-1], box=CLIP.box(1, number))
        if number == 7:
            session.remove_object(4)
        masks = session.track(number, CLIP[number])
        assert [mask.object for mask in masks] == names
        assert difference(masks[0], alone[number]) < TRACKED_TOLERANCE


def test_an_object_that_leaves_the_picture_follows_its_solo_run(session):
    clip = Clip(CLIP.width, CLIP.height, away=range(15, 19))
    session.prompt(0, clip[0], 1, **DISC)
    alone = [session.track(number, clip[number])[0] for number in range(21)]
    session.start_tracker()
    session.prompt(0, clip[0], 1, **DISC)
    for number, solo in enumerate(alone):
        if number == 10:
            session.prompt(number, clip[number], 2, box=clip.box(1, number))
        masks = session.track(number, clip[number])
        assert [mask.object for mask in masks] == [1, 2][: 1 + (number >= 10)]
        assert masks[0].hidden == solo.hidden and difference(masks[0], solo) < TRACKED_TOLERANCE


def test_32_objects_run_together_and_a_33rd_is_refused(session):
    prompts = [{"clicks": [(3 * name, 2 * name, 1)]} for name in range(32)]
    for name, prompt in enumerate(prompts):
        session.prompt(0, None if name else CLIP[0], name, **prompt)
    with refused("object 32 cannot join, as a tracker holds at most 32"):
        session.prompt(0, None, 32, **DISC)
    together = [session.track(number, CLIP[number]) for number in (1, 2)][-1]
    for name in 0, 13, 31:
        session.start_tracker()
        session.prompt(0, CLIP[0], name, **prompts[name])
        assert difference(together[name], run(session, (1, 2))[2]) < TRACKED_TOLERANCE


def test_a_correction_sticks_and_its_neighbours_use_it(session):
    session.prompt(0, CLIP[0], 1, **DISC)
    before = run(session, range(20))
    fixed = session.prompt(10, CLIP[10], 1, **NOT_HERE)
    assert difference(fixed, before[10]) > 0.1
    forwards, backwards = run(session, range(10, 14)), run(session, range(10, 6, -1), backwards=True)
    assert forwards[10] == backwards[10] == run(session, range(8, 12))[10] == fixed
    # Nothing that was tracked before the correction is left in the banks.
    session.start_tracker(keep_prompts=True)
    assert run(session, range(10, 14)) == forwards
    session.remove_prompt(10, 1)
    for corrected, number in (forwards, 11), (backwards, 9):
        assert difference(corrected[number], session.track(number, CLIP[number], number < 10)[0]) > 0.02


def test_a_correction_leaves_no_trace_of_the_frames_before_it(session):
    session.prompt(0, CLIP[0], 1, **DISC)
    run(session, range(6))
    session.prompt(3, CLIP[3], 1, **NOT_HERE)
    continued = run(session, range(4, 7))
    session.start_tracker(keep_prompts=True)
    assert run(session, range(4, 7)) == continued


def test_removing_a_prompt_undoes_it(session):
    session.prompt(0, CLIP[0], 1, **DISC)
    before = run(session, range(5))
    session.prompt(3, None, 1, **NOT_HERE)
    run(session, range(3, 5))
    session.remove_prompt(3, 1)
    assert run(session, range(5)) == before
    session.remove_prompt(0, 1)
    assert session.track(5, CLIP[5]) == []


def test_a_prompt_replaces_the_one_before(session):
    session.prompt(0, CLIP[0], 1, **SQUARE)
    run(session, range(3))
    session.prompt(0, None, 1, **DISC)
    replaced = run(session, range(3))
    session.start_tracker()
    session.prompt(0, CLIP[0], 1, **DISC)
    assert run(session, range(3)) == replaced


def test_a_preview_shows_the_prompt_and_changes_nothing(session):
    session.prompt(0, CLIP[0], 1, **DISC)
    before = run(session, range(4))
    shown = session.preview(2, None, 1, **NOT_HERE)
    session.preview(2, None, 2, **SQUARE)
    assert session.track(3, None) == [before[3]]
    assert session.prompt(2, None, 1, **NOT_HERE) == shown


def test_a_look_at_a_cached_frame_leaves_the_last_memory_alone(session):
    session.prompt(0, CLIP[0], 1, **DISC)
    expected = run(session, range(5))[4]
    session.start_tracker(keep_prompts=True)
    run(session, range(4))
    session.preview(2, None, 1, **NOT_HERE)
    assert session.track(4, CLIP[4]) == [expected]


def test_an_earlier_mask_is_refined_as_in_a_picture(session):
    session.encode(CLIP[0])
    session.segment(**DISC)
    expected = session.segment(earlier=0, **SQUARE)[0]
    session.preview(0, CLIP[0], 1, **DISC)
    with refused("not to one of the 0 latest masks"):
        session.prompt(1, CLIP[1], 1, earlier=0, **SQUARE)
    assert difference(session.prompt(0, None, 1, earlier=0, **SQUARE), expected) < 1e-4


def test_the_bank_takes_the_four_nearest_prompts(session):
    def prompted(numbers):
        session.start_tracker()
        for number in numbers:
            session.prompt(number, CLIP[number], 1, clicks=[CLIP.click(0, number)])

    prompted([0, 3, 6, 9, 12, 15, 18])
    late, early = session.track(16, CLIP[16]), session.track(1, CLIP[1])
    prompted([9, 12, 15, 18])
    assert session.track(16, CLIP[16]) == late
    prompted([0, 3, 6, 9])
    assert session.track(1, CLIP[1]) == early


@pytest.mark.parametrize("numbers", [range(-3, 3), range(2**40, 2**40 + 60, 10), [0, 33, 67, 100, 133, 167]])
def test_frames_may_be_numbered_in_any_steps(session, numbers):
    session.prompt(0, CLIP[0], 1, **DISC)
    expected = list(run(session, range(6)).values())
    session.start_tracker()
    session.prompt(numbers[0], CLIP[0], 1, **DISC)
    assert [session.track(number, CLIP[i])[0] for i, number in enumerate(numbers)] == expected


@pytest.mark.parametrize("frames", [0, 1, 3])
def test_the_cache_holds_the_latest_frames_that_fit(session, frames):
    session.start_tracker(cache_bytes=frames * ENCODING_BYTES + 100)
    shown = [session.preview(number, CLIP[number], 1, **DISC) for number in range(5)]
    held = [number for number in range(5) if session.has_frame(number)]
    assert held == list(range(5 - max(frames, 1), 5))
    with refused("frame 0 is not in the cache"):
        session.track(0, None)
    for number in held + held[::-1]:
        assert session.preview(number, None, 1, **DISC) == shown[number]


def test_new_pixels_replace_a_cached_frame(session):
    shown = [session.preview(number, CLIP[number], 1, **DISC) for number in range(3)]
    assert session.preview(0, CLIP[2], 1, **DISC) == shown[2]
    session.track(1, None)
    assert session.preview(0, None, 1, **DISC) == shown[2]


def test_refusals_name_their_cause_and_change_nothing(session):
    session.start_tracker(prompt_bytes=2 * PROMPT_BYTES)
    session.prompt(0, CLIP[0], 1, **DISC)
    session.prompt(5, CLIP[5], 1, **DISC)
    session.prompt(5, None, 1, **SQUARE)
    before = run(session, range(3))
    with refused(f"3 prompts of {PROMPT_BYTES} bytes do not fit the tracker's prompt_bytes"):
        session.prompt(1, None, 1, **DISC)
    with refused(r"click at \(200, 5\) is outside the 101 x 67 picture"):
        session.prompt(0, None, 1, clicks=[(200, 5, 1)])
    with refused("frame 3 is 50 x 67, and the earlier frames are 101 x 67"):
        session.track(3, CLIP[3][:, :50])
    with refused("has no object 2"):
        session.remove_object(2)
    with refused("object 1 has no prompt on frame 1"):
        session.remove_prompt(1, 1)
    assert np.array_equal(session.draw(0), before[2].logits)
    assert session.track(2, None) == [before[2]]


def test_a_frame_that_holds_nan_spoils_no_other(session):
    session.prompt(0, CLIP[0], 1, **DISC)
    before = run(session, range(3))
    with refused("frame 1: the model's scores are not finite"):
        session.track(1, np.full((67, 101, 3), np.nan, np.float32))
    assert session.track(2, None) == [before[2]]
