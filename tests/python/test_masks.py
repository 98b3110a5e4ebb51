"""SAM 2 from Python, against the command."""

import numpy as np
import PIL.Image
import pumice
import pytest
from llm.command import output_of
from sam2.scenes import Clip

CLIP = Clip(90, 50)
FRAMES = [CLIP[number] for number in range(3)]
PROMPT = {"points": [(30, 20), (70, 40)], "labels": [1, 0], "box": (5, 5, 60, 45)}
OPTIONS = ("--point", "30,20", "--point", "70,40,0", "--box", "5,5,60,45", "--device", "cpu")


@pytest.fixture(scope="module")
def model(sam2_path):
    return pumice.Sam2(sam2_path)


def read_mask(path):
    return np.asarray(PIL.Image.open(path)) > 0


def test_a_mask_is_the_commands(model, sam2_path, tmp_path):
    np.save(tmp_path / "in.npy", FRAMES[0])
    output_of("segment", sam2_path, tmp_path / "in.npy", *OPTIONS, "-o", tmp_path / "mask.png")
    mask = model.segment(FRAMES[0], **PROMPT)
    assert 0 < np.mean(mask) < 1
    np.testing.assert_array_equal(mask.array, read_mask(tmp_path / "mask.png"), strict=True)


def test_tracked_masks_are_the_commands(model, sam2_path, tmp_path):
    for number, frame in enumerate(FRAMES):
        np.save(tmp_path / f"{number}.npy", frame)
    output_of("track", sam2_path, tmp_path, *OPTIONS, "--object", 7, "--point", "70,30", "-o", tmp_path / "out")
    tracked = list(model.track(iter(FRAMES), {1: PROMPT, 7: {"points": (70, 30)}}))
    for key in 1, 7:
        expected = [read_mask(path) for path in sorted((tmp_path / "out" / str(key)).iterdir())]
        np.testing.assert_array_equal([masks[key].array for masks in tracked], expected)


def test_every_form_of_a_picture_gives_one_answer(model):
    palette = PIL.Image.fromarray(FRAMES[0]).quantize()
    rgb = np.asarray(palette.convert("RGB"))
    padded = np.pad(rgb, ((0, 0), (3, 4), (0, 0)))
    expected = model.segment(rgb, output="logits", **PROMPT).array
    forms = [palette, palette.convert("RGBA"), padded[:, 3:-4], rgb[::-1].copy()[::-1], np.asfortranarray(rgb)]
    for form in [*forms, rgb / 255, rgb * np.uint16(257)]:
        np.testing.assert_allclose(model.segment(form, output="logits", **PROMPT), expected, atol=0.01)


def test_deep_grey_pictures_are_not_clipped(model):
    grey = FRAMES[0][..., 0] * np.uint16(257)
    expected = model.segment(grey, output="logits", **PROMPT).array
    for form in grey.astype(">u2"), grey / np.float32(65535):
        got = model.segment(PIL.Image.fromarray(form), output="logits", **PROMPT)
        np.testing.assert_allclose(got, expected, atol=0.01)


def test_a_picture_answers_many_prompts(model):
    picture = pumice.Picture(model, FRAMES[0])
    candidates = picture.candidates(points=(30, 20))
    assert [mask.score for mask in candidates] == sorted({mask.score for mask in candidates}, reverse=True)
    np.testing.assert_array_equal(picture.segment(points=(30, 20), output="alpha").array >= 128, candidates[0])
    assert picture.segment(mask=candidates[0]).array.shape == (50, 90)


def test_editing(model):
    tracker, painted = pumice.Tracker(model), np.zeros((50, 90), bool)
    painted[10:40, 20:60] = True
    assert np.mean(tracker.prompt(5, FRAMES[2], 3, mask=painted).array == painted) > 0.97
    assert tracker.has_frame(5)
    tracker.prompt(5, None, 4, points=(70, 30))
    tracker.remove(3)
    assert list(tracker.track(4, FRAMES[1], backwards=True)) == [4]


@pytest.mark.parametrize(
    ("image", "prompt", "message"),
    [
        (FRAMES[0].transpose(2, 0, 1), PROMPT, r"not uint8 \[3, 50, 90\]"),
        (FRAMES[0].astype(int), PROMPT, "int64"),
        ("photo.jpg", PROMPT, "a picture is an array"),
        (FRAMES[0], {"points": (900, 20)}, "900"),
        (FRAMES[0], {"points": (1, 2, 3)}, "pairs"),
        (FRAMES[0], {"points": (1, 2), "labels": [1, 0]}, "label"),
        (FRAMES[0], {"mask": np.ones((5, 9), bool)}, r"bool \[50, 90\]"),
    ],
)
def test_refusals(model, image, prompt, message):
    with pytest.raises(ValueError, match=message):
        model.segment(image, **prompt)
