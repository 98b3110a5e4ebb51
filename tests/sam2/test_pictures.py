"""Pictures on the miniature model: against transformers, in every format, and refusals."""

import os
import shutil

import numpy as np
import pytest
from sam2.harness import CLIP, DEVICES, DISC, difference, open_session, refused
from sam2.models import write_model
from sam2.oracle import PictureOracle
from sam2.scenes import Clip


@pytest.fixture(scope="module", params=DEVICES)
def session(request, folder):
    with open_session(folder, request.param) as opened:
        yield opened


@pytest.mark.parametrize("size", [(641, 179), (179, 641)])
def test_every_sort_of_prompt_matches_transformers(session, folder, size):
    clip, oracle = Clip(*size), PictureOracle(folder)
    session.encode(clip[0])
    oracle.encode(clip[0])
    click, outside, box = clip.click(0, 0), (*clip.centre(1, 0), 0), clip.box(0, 0)
    many = [(2.5 * i, 170 - 2 * i, i % 2) for i in range(64)]
    for prompt in [
        {"clicks": [click]},
        {"clicks": [click, outside], "earlier": 1},
        {"box": box},
        {"box": box, "clicks": [click, outside]},
        {"box": box, "clicks": many},
        {"painted": clip.truth(0, 0)},
        {"painted": clip.truth(0, 0), "clicks": [outside]},
    ]:
        masks, expected = session.segment(**prompt), oracle.segment(**prompt)
        assert len(masks) == (3 if len(expected) == 3 else 4)
        assert [mask.score for mask in masks[1:]] == sorted((mask.score for mask in masks[1:]), reverse=True)
        for ours, theirs in zip(masks, expected, strict=False):
            assert ours.logits.shape == size[::-1]
            assert difference(ours, theirs) < 1e-3, prompt
            assert (ours.score, ours.confidence) == pytest.approx((theirs.score, theirs.confidence), abs=1e-3)


def test_an_unstable_mask_gives_way_to_the_best_candidate(tmp_path):
    model = write_model(tmp_path)
    for weights in model.mask_decoder.output_hypernetworks_mlps[0].proj_out.parameters():
        weights.data *= 1e-3
    model.save_pretrained(tmp_path)
    oracle = PictureOracle(tmp_path)
    oracle.encode(CLIP[0])
    with open_session(tmp_path, "cpu") as session:
        session.encode(CLIP[0])
        masks = session.segment(box=CLIP.box(0, 0))
    assert difference(masks[0], oracle.segment(box=CLIP.box(0, 0))[0]) < 1e-3
    assert np.abs(masks[0].logits).max() > 1 > min(np.abs(mask.logits).max() for mask in masks[1:])


def test_every_format_gives_the_same_mask(session):
    rgb = CLIP[0]
    session.encode(rgb)
    expected = session.segment(**DISC)[0]
    alpha = np.random.default_rng(0).integers(0, 256, (*rgb.shape[:2], 1), np.uint8)
    layouts = {"rgb": rgb, "rgba": np.dstack([rgb, alpha]), "bgra": np.dstack([rgb[..., ::-1], alpha])}
    for channels, pixels in layouts.items():
        for samples in pixels, pixels.astype(np.uint16) * 257, pixels.astype(np.float32) / 255:
            session.encode(samples, channels=channels, padding=5 * samples.itemsize)
            assert difference(session.segment(**DISC)[0], expected) < 1e-4, (channels, samples.dtype)


def test_mattes_are_the_logits_softened(session):
    session.encode(CLIP[0])
    logits = session.segment(**DISC)[1].logits
    soft = (1 + np.tanh(logits / 2)) / 2
    assert ((soft > 0.1) & (soft < 0.9)).any()
    assert np.abs(session.draw(1, "f32") - soft).max() < 1e-5
    assert np.abs(session.draw(1, "u8") - 255 * soft).max() < 0.51


def test_a_single_pixel_is_a_picture(session):
    session.encode(CLIP[0][:1, :1])
    assert session.segment(clicks=[(0, 0, 1)])[0].logits.shape == (1, 1)


def test_refusals_name_their_cause_and_change_nothing(session):
    session.encode(CLIP[0])
    before = session.segment(**DISC)
    for prompt, message in [
        ({}, "no click, box or mask"),
        ({"clicks": [(101, 5, 1)]}, r"click at \(101, 5\) is outside the 101 x 67 picture"),
        ({"clicks": [(5, -1, 1)]}, r"click at \(5, -1\) is outside"),
        ({"clicks": [("nan", 5, 1)]}, r"click at \(nan, 5\) is outside"),
        ({"clicks": [(5, 5, 1)] * 65}, "65 clicks, and may have 64"),
        ({"box": (0, 0, 50, 68)}, r"to \(50, 68\) reaches outside the 101 x 67 picture"),
        ({"box": (50, 5, 10, 20)}, "is empty"),
        ({"painted": CLIP.truth(0, 0), "earlier": 0}, "not both"),
        ({"painted": CLIP.truth(0, 0)[:, :50]}, "stride of 53 bytes, and lines of 101"),
        ({"earlier": 3}, "not to one of the 3 latest masks"),
    ]:
        with refused(message):
            session.segment(**prompt)
    with refused("16385 x 1, and a side has from 1 to 16384"):
        session.encode(np.zeros((1, 16385, 3), np.uint8))
    with refused("splits its samples of 2"):
        session.encode(CLIP[0].astype(np.uint16), padding=1)
    with refused("the frame is NULL"):
        session.encode(None)
    assert np.array_equal(session.draw(2), before[2].logits)
    assert session.segment(**DISC) == before


def test_a_prompt_needs_a_picture(folder):
    with open_session(folder, "cpu") as session, refused("no picture has been encoded"):
        session.segment(**DISC)


def test_a_model_that_is_cut_short_while_in_use_is_an_error(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    with open_session(copy, "cpu") as session, refused("model.safetensors was written to while in use"):
        os.truncate(copy / "model.safetensors", 0)
        session.encode(CLIP[0])
