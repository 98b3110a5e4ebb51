"""`segment`, `track` and `bench sam2` as their users meet them, on the miniature model."""

import ctypes
import json
import os
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from llm.command import GPU, PUMICE, check_full_disk, environment_for, output_of, pumice, refusal_of
from PIL import ExifTags, Image, ImageOps
from sam2.models import write_model
from sam2.oracle import PictureOracle, VideoOracle
from sam2.scenes import Clip, iou

from cli.media import (
    FOUR_COLOURS,
    HAS_CODECS,
    LOSSLESS,
    QUARTERS,
    decode,
    encode,
    needs_ffmpeg,
    probe,
    quarters_of,
    read,
    save,
    written,
)

CLIP = Clip(96, 64, 12)
CLICK = ("--point", "70,48")


def commas(numbers):
    return ",".join(map(str, numbers))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("miniature")
    torch.set_num_threads(1)  # more only spin, at this size
    write_model(folder)
    return folder


@pytest.fixture(autouse=True)
def work_in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_frames(numbers, pattern="{}.npy", folder="frames"):
    for index, number in enumerate(numbers):
        save(Path(folder, pattern.format(number)), CLIP[index])
    return Path(folder)


def mask_of(model, picture, *prompt):
    output_of("segment", model, picture, *(prompt or CLICK), "--soft", "-o", "mask.npy")
    return np.load("mask.npy").astype(int)


def displayed(model, path, shape):
    """The first frame as the command sees it: the cut-out of a mask that covers everything."""
    everything = save(Path("everything.npy"), np.ones(shape[:2], bool))
    output_of("track", model, path, "--mask", everything, "--to", 0, "-o", "masks", "--cutouts", "cutouts")
    return read(Path("cutouts/1/000000.png"))


# ---- Pictures


@pytest.mark.parametrize("size", [(641, 179), (179, 641)])
def test_npy_pictures_of_any_shape_match_transformers(model, size):
    clip, oracle = Clip(*size), PictureOracle(model)
    picture, painted = save(Path("picture.npy"), clip[0]), save(Path("painted.npy"), clip.truth(0, 0))
    oracle.encode(clip[0])
    click, outside, box = clip.click(0, 0), (*clip.centre(1, 0), 0), clip.box(0, 0)
    for options, prompt in [
        (("--point", commas(click[:2])), {"clicks": [click]}),
        (("--box", commas(box), "--point", commas(outside)), {"box": box, "clicks": [outside]}),
        (("--mask", painted, "--point", commas(click)), {"painted": clip.truth(0, 0), "clicks": [click]}),
    ]:
        outputs = ("-o", "mask.npy", "--logits", "logits.npy", "--json")
        answer = json.loads(output_of("segment", model, picture, *options, *outputs, "--precision", "f32"))
        mask, expected, best = np.load("mask.npy"), oracle.segment(**prompt)[0], answer["masks"][0]
        logits = oracle.latest[0].numpy()
        assert abs(np.load("logits.npy") - logits).max() < 1e-3 * abs(logits).max()
        assert set(np.unique(mask)) == {0, 255}
        assert iou(mask > 0, expected.logits > 0) > 0.99
        assert mask.shape[::-1] == (answer["width"], answer["height"]) == size
        rows, columns = mask.nonzero()
        assert best["box"] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert (best["area"], best["score"]) == (len(rows), pytest.approx(expected.score, abs=1e-3))


def test_npy_samples_of_every_type_give_the_same_mask(model):
    grey = CLIP[0][..., 1]
    expected = mask_of(model, save(Path("rgb.npy"), np.dstack([grey] * 3)))
    for pixels in grey, grey[..., None], np.dstack([grey] * 4).astype(np.uint16) * 257, grey / 255:
        assert abs(mask_of(model, save(Path("other.npy"), pixels)) - expected).max() <= 1
    for pixels, cause in [(grey * 1.0, "from 0 to 1"), (grey.astype(int), "type is i8"), (CLIP[0][None], "shape")]:
        assert cause in refusal_of("segment", model, save(Path("bad.npy"), pixels), *CLICK, "--json")


@needs_ffmpeg
def test_every_way_to_save_a_picture_gives_the_same_mask(model):
    grey = Clip(101, 67)[0][..., 1]
    expected = mask_of(model, save(Path("rgb.npy"), np.dstack([grey] * 3)))
    paths = [save(Path("lossless.webp"), grey, lossless=True), save(Path("http: 100%d?.png"), grey)]
    for mode in "RGB", "RGBA", "LA", "P":
        paths.append(Path(f"{mode}.png"))
        Image.fromarray(grey).convert(mode).save(paths[-1])
    deep = grey.astype(np.uint16) * 257
    paths += [save(Path("deep.png"), deep), encode("deep-rgb.png", [np.dstack([deep] * 3)], layout="rgb48le")]
    paths.append(save(Path("see-through.png"), np.dstack([grey] * 3 + [grey // 2])))
    paths.append(save(Path("misnamed.jpg"), grey, format="png"))
    for path in paths:
        assert abs(mask_of(model, path) - expected).max() <= 1, path


@needs_ffmpeg
@pytest.mark.parametrize("name", ["photo.jpg", "photo.webp", "photo.png", "photo.tif"])
def test_exif_orientations_are_applied(model, name):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        path = save(Path(name), FOUR_COLOURS, exif=exif, **({} if name.endswith("tif") else {"quality": 95}))
        with path.open("rb") as file:
            expected = np.array(ImageOps.exif_transpose(Image.open(file)))
        assert abs(quarters_of(displayed(model, path, expected.shape)) - quarters_of(expected)).max() <= 3, orientation


@needs_ffmpeg
def test_clicks_are_in_the_displayed_picture(model):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = save(Path("sideways.png"), np.rot90(CLIP[0]), exif=exif)
    assert np.array_equal(mask_of(model, sideways), mask_of(model, save(Path("upright.png"), CLIP[0])))


@needs_ffmpeg
def test_the_cutout_and_the_overlay_agree_with_the_mask(model):
    alpha = np.full(CLIP[0].shape[:2], 255, np.uint8)
    alpha[:, :20] = 0
    picture = save(Path("picture.png"), np.dstack([CLIP[0], alpha]))
    output_of("segment", model, picture, *CLICK, "--soft", "-o", "m.png", "--cutout", "c.png", "--overlay", "o.png")
    matte, cutout, overlay = (read(Path(f"{name}.png")) for name in "mco")
    assert len(np.unique(matte)) > 2
    assert np.array_equal(cutout[..., 3], matte & alpha)
    assert np.array_equal(cutout[..., :3], CLIP[0] * (matte > 0)[..., None])
    assert np.array_equal((overlay != CLIP[0]).any(-1), matte >= 128)
    output_of("segment", model, picture, *CLICK, "--overlay", "o.jpg")
    assert abs(read(Path("o.jpg")).astype(int) - overlay).mean() < 8

    deep = np.random.default_rng(0).integers(0, 65536, (1, 64, 97, 3), np.uint16)
    output_of("segment", model, encode("deep.png", deep, layout="rgb48le"), *CLICK, "--cutout", "c.png")
    cutout = decode("c.png", 97, 64, "rgba64le", np.uint16)
    assert set(np.unique(cutout[..., 3])) == {0, 65535}
    assert np.array_equal(cutout[..., :3], deep * (cutout[..., 3:] > 0))


@needs_ffmpeg
def test_a_mask_is_white_on_black_or_opaque_on_transparent(model):
    picture, truth = save(Path("picture.png"), CLIP[0]), CLIP.truth(0, 0)
    expected = mask_of(model, picture, "--mask", save(Path("one-bit.png"), truth))
    for colour in (128, 0, 0), (0, 0, 0, 255), (255, 255):
        painted = save(Path("painted.png"), truth[..., None] * np.array(colour, np.uint8))
        assert np.array_equal(mask_of(model, picture, "--mask", painted), expected)
    for pixels, cause in [(truth.astype(np.uint8), "too dark"), (truth[1:], "is 96x63, and the picture is 96x64")]:
        assert cause in refusal_of("segment", model, picture, "--mask", save(Path("bad.png"), pixels), "--json")


def test_wrong_npy_usage_is_named_and_nothing_is_overwritten(model):
    picture = save(Path("picture.npy"), CLIP[0])
    Path("link.npy").symlink_to(picture)
    for options, cause in [
        (("--point", "96,5"), "click at 96,5 is outside the picture, which is 96x64"),
        (("--box", "0,0,50,65"), "box 0,0,50,65 reaches outside"),
        (("--point", "5"), "--point takes X,Y"),
        (("--point", "5,nan"), "--point takes X,Y"),
        (("--box", "9,9,5,20"), "--box takes"),
        ((), "--point, --box or --mask"),
        ((*CLICK, "-o", "link.npy"), "link.npy is an input"),
        ((*CLICK, "--cutout", "./mask.npy"), "both name"),
        ((*CLICK, "--cutout", "cutout.jpg"), "ends in png|npy"),
    ]:
        assert cause in refusal_of("segment", model, picture, "-o", "mask.npy", *options, status=2)
    assert "cannot write absent/mask.npy" in refusal_of("segment", model, picture, *CLICK, "-o", "absent/mask.npy")
    Path("other").mkdir()
    Path("other/config.json").write_text('{"model_type": "llama"}')
    Path("other/model.safetensors").write_bytes(struct.pack("<Q", 2) + b"{}")
    assert "other" in refusal_of("segment", "other", picture, *CLICK, "-o", "mask.npy", "--device", "no such device")
    assert sorted(os.listdir()) == ["link.npy", "other", "picture.npy"]
    assert np.array_equal(read(picture), CLIP[0])


@needs_ffmpeg
def test_unreadable_pictures_are_named(model):
    for name in "cut.png", "cut.jpg", "cut.webp":
        whole = save(Path(name), Clip(400, 300)[0]).read_bytes()
        Path(name).write_bytes(whole[: len(whole) * 2 // 3])
    Path("empty.png").touch()
    Path("page.jpg").write_text("<html>Not found</html>")
    save(Path("wide.png"), np.zeros((1, 16385), np.uint8))
    for name in [*os.listdir(), "absent.png"]:
        assert f"pumice: {name}: " in refusal_of("segment", model, name, "--point", "0,0", "--json")


@needs_ffmpeg
def test_only_the_named_file_is_read(model):
    encode("clip.mkv", [CLIP[0]], *LOSSLESS)
    Path("list.txt").write_text("ffconcat version 1.0\nfile clip.mkv\n")
    assert "list.txt: it is not a picture or a video" in refusal_of("track", model, "list.txt", *CLICK, "-o", "out")
    assert "No such file" in refusal_of("track", model, "file:clip.mkv", *CLICK, "-o", "out")


# ---- Video


@needs_ffmpeg
@pytest.mark.parametrize("mirrored", [False, True])
def test_display_matrices_are_applied(model, mirrored):
    stored = encode(Path("stored.mov"), [FOUR_COLOURS], "-c:v", "png").read_bytes()
    start = stored.index(b"tkhd") + 44
    for turns in range(4):
        clockwise = np.linalg.matrix_power([[0, 1], [-1, 0]], turns) * [-1 if mirrored else 1, 1] * 65536
        matrix = struct.pack(">9i", *clockwise[0], 0, *clockwise[1], 0, 0, 0, 1 << 30)
        Path("turned.mov").write_bytes(stored[:start] + matrix + stored[start + len(matrix) :])
        expected = np.rot90(FOUR_COLOURS, -turns)[:, :: -1 if mirrored else 1]
        assert np.array_equal(decode("turned.mov", *expected.shape[1::-1])[0], expected)
        assert np.array_equal(displayed(model, "turned.mov", expected.shape)[..., :3], expected)


@needs_ffmpeg
@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p10le"])
def test_colour_matrices_and_ranges_are_honoured(model, layout):
    for matrix, tag, extent in ("bt601", "smpte170m", "pc"), ("bt709", "bt709", "tv"), ("bt709", "bt709", "pc"):
        scale = f"scale=out_color_matrix={matrix}:out_range={extent}:flags=accurate_rnd"
        tags = ("-colorspace", tag, "-color_range", extent)
        clip = encode("clip.mkv", [FOUR_COLOURS], "-vf", scale, "-pix_fmt", layout, "-c:v", "ffv1", *tags)
        assert abs(quarters_of(displayed(model, clip, FOUR_COLOURS.shape)) - QUARTERS).max() <= 2, (matrix, extent)


@pytest.mark.parametrize("direction", ["forwards", "backwards"])
def test_tracking_npy_frames_matches_transformers(model, direction):
    order = range(6) if direction == "forwards" else range(5, -1, -1)
    click, box = CLIP.click(0, order[0]), CLIP.box(1, order[0])
    prompts = ("--point", commas(click), "--object", 7, "--box", commas(box))
    output_of("track", model, save_frames(range(6)), *prompts, "--direction", direction, "-o", "out")
    masks, oracle = {name: written(Path(f"out/{name}")) for name in (1, 7)}, VideoOracle(model)
    for step, number in enumerate(order):
        given = {1: {"clicks": [click]}, 7: {"box": box}} if step == 0 else None
        for expected in oracle.track(number, CLIP[number], direction == "backwards", given):
            assert iou(masks[expected.object][number] > 0, expected.logits > 0) > 0.98


@needs_ffmpeg
def test_frames_keep_their_numbers_and_strays_are_passed_over(model):
    frames = save_frames(range(998, 1003), "take2_shot_{}.png")
    for stray in "notes1.txt", "poster.png", "._take2_shot_998.png":
        (frames / stray).write_text("stray")
    answer = json.loads(output_of("track", model, frames, *CLICK, "-o", "out", "--json"))
    assert [mask["frame"] for mask in answer["masks"]] == list(range(998, 1003))
    output_of("track", model, save_frames(range(5), folder="plain"), *CLICK, "-o", "expected")
    for number, expected in written(Path("expected/1")).items():
        assert np.array_equal(read(Path(f"out/1/{998 + number:06}.png")), expected)
    save(frames / "other_0999.png", CLIP[0])
    assert "are both frame 999" in refusal_of("track", model, frames, *CLICK, "-o", "out")


@needs_ffmpeg
@pytest.mark.parametrize("times", ["N", "N*N+N"])
def test_each_frame_gets_one_mask_and_keeps_its_time(model, times):
    timing = ("-vf", f"setpts={times}", "-fps_mode", "passthrough")
    clip = encode("clip.mp4", [CLIP[i] for i in range(12)], *timing, "-pix_fmt", "yuv420p", rate="30000/1001")
    answer = json.loads(output_of("track", model, clip, *CLICK, "-o", "out", "--overlay", "over.mp4", "--json"))
    expected = probe(clip, "frame=pts_time")
    assert list(written(Path("out/1"))) == [mask["frame"] for mask in answer["masks"]] == list(range(12))
    assert [f"{mask['time']:.6f}" for mask in answer["masks"]] == probe("over.mp4", "frame=pts_time") == expected
    if times == "N":
        assert [answer["frame_rate"]] == probe("over.mp4", "stream=avg_frame_rate") == ["30000/1001"]


@needs_ffmpeg
@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts", "clip.h264"])
def test_going_backwards_finds_each_frame_again(model, name):
    levels = 20 + 3 * np.arange(75, dtype=np.uint8)
    frames = np.broadcast_to(levels[:, None, None, None], (75, 64, 96, 3))
    clip = encode(name, frames, "-c:v", "libx264", "-qp", 1, "-x264-params", "keyint=7:open-gop=1:scenecut=0")
    output_of("track", model, clip, *CLICK, "--direction", "backwards", "--from", 1, "-o", "out", "--cutouts", "cut")
    cutouts = written(Path("cut/1"))
    assert list(cutouts) == list(range(1, 75))
    assert [int(cutout[..., 1].max()) for cutout in cutouts.values()] == pytest.approx(levels[1:].tolist(), abs=1)


@needs_ffmpeg
@pytest.mark.parametrize(
    "direction, first, second",
    [("forwards", (3, 9), (6, 9)), ("backwards", (1, 5), (1, 6)), ("both", (1, 9), (1, 9))],
)
def test_objects_join_at_their_prompts_in_each_direction(model, direction, first, second):
    clip = encode("clip.mkv", np.full((12, 64, 95, 3), 40, np.uint8), *LOSSLESS)
    painted = np.zeros((64, 95), bool)
    painted[16:48, 32:64] = True
    prompts = ("--frame", 3, *CLICK, "--frame", 5, *CLICK, "--point", "9,9,0")
    prompts += ("--object", 2, "--frame", 6, "--mask", save(Path("painted.png"), painted))
    options = ("--from", 1, "--to", 9, "--direction", direction, "--overlay", "out/over.mkv", "--json")
    listed = json.loads(output_of("track", model, clip, *prompts, *options, "-o", "out"))["masks"]
    masks = {name: written(Path(f"out/{name}")) for name in (1, 2)}
    for name, (lowest, highest) in (1, first), (2, second):
        frames = sorted(mask["frame"] for mask in listed if mask["object"] == name)
        assert frames == list(masks[name]) == list(range(lowest, highest + 1))
    assert iou(masks[2][6] > 0, painted) > 0.9
    for number, overlay in zip(sorted(masks[1] | masks[2]), decode("out/over.mkv", 95, 64), strict=True):
        covered = np.any([by_frame[number] for by_frame in masks.values() if number in by_frame], axis=0)
        assert iou(overlay.max(-1) > 90, covered) > 0.9, number


def test_a_later_prompt_corrects_npy_frames_from_there_on(model):
    frames = save_frames(range(5))
    output_of("track", model, frames, *CLICK, "--soft", "-o", "plain")
    output_of("track", model, frames, *CLICK, "--frame", 2, "--point", "60,40,0", "--soft", "-o", "corrected")
    plain, corrected = written(Path("plain/1")), written(Path("corrected/1"))
    assert [np.array_equal(plain[i], corrected[i]) for i in range(5)] == [True, True, False, False, False]


@pytest.mark.parametrize("correction", ["60,40,0", "20,20"])
def test_going_both_ways_an_earlier_npy_frame_can_be_corrected(model, correction):
    shown, fix = ("--frame", 4, *CLICK), ("--frame", 2, "--point", correction)
    other = ("--object", 2, "--frame", 0, *CLICK)  # takes the forward pass over the corrected frame
    track = ("track", model, save_frames(range(6)), "--soft", "--direction")
    output_of(*track, "both", *shown, *other, "-o", "plain")
    output_of(*track, "both", *shown, *fix, *other, "-o", "corrected")
    output_of(*track, "backwards", *shown, *fix, "-o", "backwards")
    plain, corrected, backwards = (written(Path(name, "1")) for name in ("plain", "corrected", "backwards"))
    assert [np.array_equal(plain[i], corrected[i]) for i in range(6)] == [False] * 3 + [True] * 3
    assert abs(corrected[2].astype(int) - backwards[2]).mean() < abs(corrected[2].astype(int) - plain[2]).mean()


def test_a_gpu_that_copies_npy_frames_ahead_gives_the_cpus_masks(model):
    """Only frames of one format can be copied ahead."""
    frames = save_frames(range(8))
    save(frames / "2.npy", CLIP[2].astype(np.uint16) * 257)
    save(frames / "6.npy", np.dstack([CLIP[6], CLIP[6][..., 0]]))
    prompts = ("--frame", 3, *CLICK, "--frame", 4, "--point", "60,40,0", "--direction", "both")
    track = ("track", model, frames, *prompts, "--soft", "--precision", "f32")
    output_of(*track, "-o", "cpu")
    output_of(*track, "-o", "gpu", "--device", GPU)
    expected, masks = written(Path("cpu/1")), written(Path("gpu/1"))
    assert list(masks) == list(range(8))
    assert max(abs(masks[i].astype(int) - expected[i]).max() for i in masks) <= 2


def test_a_range_may_start_between_npy_frames(model):
    frames = save_frames([0, 10, 20])
    output_of("track", model, frames, *CLICK, "--from", 5, "-o", "out")
    assert list(written(Path("out/1"))) == [10, 20]
    assert "has no frame 5" in refusal_of("track", model, frames, *CLICK, "--from", 5, "--to", 9, "-o", "out")


def test_a_bad_npy_frame_is_named_and_the_masks_before_it_stay(model):
    frames = save_frames(range(8))
    save(frames / "5.npy", CLIP[0][1:])
    result = pumice("track", model, frames, *CLICK, "-o", "out", "--json")
    assert result.returncode == 1
    assert result.stderr == b"pumice: frames/5.npy: frame 5 is 96x63, and the first frame is 96x64\n"
    assert list(written(Path("out/1"))) == [mask["frame"] for mask in json.loads(result.stdout)["masks"]] == [*range(5)]
    (frames / "3.npy").write_text("damaged")
    assert "frames/3.npy: not a .npy file" in refusal_of("track", model, frames, *CLICK, "-o", "again")
    assert list(written(Path("again/1"))) == [0, 1, 2]


@needs_ffmpeg
@pytest.mark.parametrize("bytes_left", [0, 100])
def test_a_video_that_is_cut_short_is_named_and_leaves_no_overlay(model, bytes_left):
    clip = encode(Path("clip.mov"), [CLIP[i] for i in range(8)], "-c:v", "png", "-movflags", "faststart")
    clip.write_bytes(clip.read_bytes()[: int(probe(clip, "packet=pos")[5]) + bytes_left])
    message = refusal_of("track", model, clip, *CLICK, "-o", "out", "--overlay", "out/over.mp4")
    assert "clip.mov: cannot decode frame 5" in message
    assert (os.listdir("out"), list(written(Path("out/1")))) == (["1"], [*range(5)])


@needs_ffmpeg
def test_a_full_disk_leaves_the_old_pictures_and_video(model):
    frames = save_frames(range(2))
    for option, name in ("-o", "mask.png"), ("-o", "mask.npy"), ("--overlay", "over.jpg"):
        check_full_disk(Path(name), "segment", model, frames / "0.npy", *CLICK, option, name)
    track = ("track", model, frames, *CLICK, "-o", "out")
    output_of(*track, "--overlay", "over.mp4")
    check_full_disk(Path("out/1/000000.png"), *track)
    check_full_disk(Path("over.mp4"), *track, "--overlay", "over.mp4", room=Path("over.mp4").stat().st_size - 1)
    os.mkfifo("pipe.mp4")
    assert "not a pipe" in refusal_of(*track, "--overlay", "pipe.mp4") and Path("pipe.mp4").is_fifo()


def test_wrong_tracking_of_npy_frames_is_named(model):
    frames = save_frames(range(10, 13), folder="in/1")
    crowd = [word for name in range(33) for word in ("--object", name, *CLICK)]
    for options, status, cause in [
        ((*CLICK, "--frame", 12, "--point", "5,64"), 2, "click at 5,64 is outside"),
        ((*CLICK, "--frame", 11), 2, "--frame 11 applies to the prompts after it"),
        (("--frame", 13, *CLICK), 1, "in/1 has no frame 13"),
        (("--frame", 10, *CLICK, "--from", 11), 2, "not between --from and --to"),
        ((*CLICK, "--from", 12, "--to", 11), 2, "--from 12 is above --to 11"),
        (("--point", "5,5,0", "--frame", 12, *CLICK), 2, "object 1 would start on frame 10, which has only clicks off"),
        ((*CLICK, "--object", 2, "--point", "5,5,0", "--direction", "both"), 2, "object 2 would start"),
        (crowd, 2, "32 objects at most"),
        ((*CLICK, "-o", "in"), 2, "in/1 holds the input in/1/10.npy"),
    ]:
        assert cause in refusal_of("track", model, frames, "-o", "out", *options, status=status)
    assert os.listdir() == ["in"]
    assert np.array_equal(list(written(frames).values()), [CLIP[i] for i in range(3)])
    if not HAS_CODECS:
        assert "no FFmpeg" in refusal_of("track", model, "clip.mp4", *CLICK, "-o", "out")


@needs_ffmpeg
def test_wrong_tracking_of_a_video_is_named(model):
    clip = encode(Path("clip.mkv"), [CLIP[0], CLIP[1]], *LOSSLESS)
    track = ("track", model, "-o", "out")
    for direction in "forwards", "backwards":
        assert "clip.mkv has no frame 2" in refusal_of(*track, clip, "--frame", 2, *CLICK, "--direction", direction)
    assert "clip.mkv is an input" in refusal_of(*track, clip, *CLICK, "--overlay", clip, status=2)
    assert "is a pipe" in refusal_of(*track, "-", *CLICK, "--direction", "both", stdin=clip.read_bytes(), status=2)


# ---- Pipes


class Stream:
    """The command, tracking a moving square that comes through a pipe which stays open."""

    WIDTH, HEIGHT = 480, 360

    def __init__(self, model):
        environment = os.environ | {"PUMICE_DEVICE": "cpu", "ASAN_OPTIONS": "quarantine_size_mb=0"}
        command = [PUMICE, "track", model, "-", *CLICK, "-o", "out", "--threads", "1"]
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=self.prepare_process,
        )
        self.process.stdin.write(f"YUV4MPEG2 W{self.WIDTH} H{self.HEIGHT} F25:1 Cmono\n".encode())
        self.sent = 0

    @staticmethod
    def prepare_process():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
        # Linux fills mappings up to huge pages at a time of its own, which would pass for growth.
        pr_set_thp_disable = 41
        assert ctypes.CDLL(None).prctl(pr_set_thp_disable, 1, 0, 0, 0) == 0

    def send(self, count):
        for number in range(self.sent, self.sent + count):
            frame = np.zeros((self.HEIGHT, self.WIDTH), np.uint8)
            frame[30:90, number % 400 :][:, :60] = 255
            self.process.stdin.write(b"FRAME\n" + frame.tobytes())
        self.process.stdin.flush()
        self.sent += count

    def await_masks(self):
        deadline = time.monotonic() + 300
        while not Path(f"out/1/{self.sent - 1:06}.png").exists():
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)

    def peak_bytes(self):
        return 1024 * int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


@needs_ffmpeg
@pytest.mark.parametrize("length", [300, pytest.param(2000, marks=pytest.mark.long)])
def test_a_pipe_is_answered_as_it_comes_in_level_memory(model, length):
    stream = Stream(model)
    with stream.process:
        peaks = []
        for total in 4, 100, length:
            stream.send(total - stream.sent)
            stream.await_masks()
            peaks.append(stream.peak_bytes())
    assert stream.process.returncode == 0
    assert len(os.listdir("out/1")) == length
    assert peaks[2] - peaks[1] < 4 << 20


@needs_ffmpeg
@pytest.mark.parametrize("ending", ["interrupt", "failure"])
def test_a_silent_pipe_does_not_hold_the_command_up(model, ending):
    stream = Stream(model)
    with stream.process:
        stream.send(4)
        stream.await_masks()
        if ending == "interrupt":
            stream.process.send_signal(signal.SIGINT)
            assert stream.process.wait(60) == -signal.SIGINT
        else:
            Path("out/1/000004.png").mkdir()
            stream.send(4)
            assert stream.process.wait(60) == 1
            assert b"cannot write out/1/000004.png" in stream.process.stderr.read()
    assert sorted(os.listdir("out/1")) == [f"{i:06}.png" for i in range(4 + (ending == "failure"))]


def test_bench_reports_every_figure(model):
    figures = json.loads(output_of("bench", "sam2", model, "--objects", 2, "--frames", 2, "--pictures", 1, "--json"))
    assert (figures["objects"], figures["frames"]) == (2, 2)
    assert min(figures[key] for key in ("frames_per_s", "encode_ms", "click_ms", "first_mask_s")) > 0
    assert sum(figures["first_mask_parts_s"].values()) == pytest.approx(figures["first_mask_s"], rel=1e-3)


def test_bench_puts_its_frames_on_the_gpu(model):
    options = ("--frames", 0, "--pictures", 1, "--json")
    figures = json.loads(output_of("bench", "sam2", model, *options, env=environment_for("gpu-no-matrix")))
    assert figures["frames_per_s"] is None
    assert figures["memory_bytes"]["device"] > 0
