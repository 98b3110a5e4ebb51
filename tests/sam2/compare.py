"""Mask IoU against transformers in f32, on drawn pictures and on a clip with two objects.

PUMICE_BUILD=build PYTHONPATH=tests python -m sam2.compare MODEL_FOLDER DEVICE [--torch cuda]
"""

import argparse
import sys

import numpy as np
import torch
from sam2.oracle import PictureOracle, VideoOracle
from sam2.scenes import Clip, iou
from sam2.session import Session

LEAST_PICTURE_IOU, LEAST_MEAN_CLIP_IOU = 0.99, 0.98


def compare_pictures(session, oracle):
    """For each prompt on the disc, the IoU with the oracle's mask and that with the disc."""
    results = []
    for clip in Clip(641, 179), Clip(179, 641):
        session.encode(clip[0])
        oracle.encode(clip[0])
        click, outside = clip.click(0, 0), (*clip.centre(1, 0), 0)
        for prompt in {"clicks": [click]}, {"box": clip.box(0, 0)}, {"clicks": [click, outside]}:
            ours, theirs = (side.segment(**prompt)[0].logits > 0 for side in (session, oracle))
            results.append((iou(ours, theirs), iou(ours, clip.truth(0, 0))))
    return np.array(results)


def compare_clip(session, oracle, length=24):
    """For each frame and object, the same two figures."""
    clip = Clip(640, 360)
    prompts = {0: {"clicks": [clip.click(0, 0)]}, 1: {"box": clip.box(1, 0)}}
    session.start_tracker()
    for name, prompt in prompts.items():
        session.prompt(0, clip[0], name, **prompt)
    results = []
    for number in range(length):
        expected = oracle.track(number, clip[number], prompts=prompts if number == 0 else None)
        for ours, theirs in zip(session.track(number, clip[number]), expected, strict=True):
            found = ours.logits > 0
            results.append((iou(found, theirs.logits > 0), iou(found, clip.truth(ours.object, number))))
    return np.array(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("device")
    parser.add_argument("--torch", default="cpu", help="the device of transformers")
    parser.add_argument("--precision", default="default", choices=["default", "f32"])
    parser.add_argument("--frames", type=int, default=24)
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    with Session(options.folder, options.device, options.precision) as session:
        pictures = compare_pictures(session, PictureOracle(options.folder, options.torch))[:, 0]
        print(f"pictures: least IoU {pictures.min():.4f} of {len(pictures)} prompts", flush=True)
        clip = compare_clip(session, VideoOracle(options.folder, options.torch), options.frames)[:, 0]
        print(f"clip: mean IoU {clip.mean():.4f}, least {clip.min():.4f}, of {len(clip)} masks")
    return int(pictures.min() < LEAST_PICTURE_IOU or clip.mean() < LEAST_MEAN_CLIP_IOU)


if __name__ == "__main__":
    sys.exit(main())
