"""Compares each stage of SAM 2's network with transformers' on the same inputs. From tests/, it runs without pytest:

PUMICE_BUILD=../build python -m sam2.stages --device gpu tiny small base-plus large published
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from sam2.models import BACKBONES, published_tiny, write_model

# Of a result's peak. The default precision narrows the operands of every product to f16.
TOLERANCES = {"f32": 1e-3, "default": 2e-2}
SKIPPED = 77
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
POINT = np.dtype([("x", "f4"), ("y", "f4"), ("label", "i4")])
# Points as shares of the picture's side, with their labels.
PROMPTS = {
    "click": [(0.4, 0.7, 1)],
    "box_and_clicks": [(0.1, 0.2, 2), (0.9, 0.6, 3), (0.5, 0.4, 1), (0.0, 0.99, 0)],
    "nothing": [],
}


class AbsentDeviceError(Exception):
    pass


@dataclass
class Case:
    name: str
    stage: str
    inputs: dict
    expected: dict


def open_network(model, *stages, device="cpu", precision="f32"):
    """Runs the test program, which prints what it took the model for."""
    program = Path(os.environ["PUMICE_BUILD"]) / "tests" / "test_sam2_stages"
    result = subprocess.run([program, device, precision, model, *stages], capture_output=True, text=True, timeout=3600)
    if result.returncode == SKIPPED:
        raise AbsentDeviceError(result.stdout + result.stderr)
    return result


def as_rows(images):
    return images.permute(0, 2, 3, 1).flatten(0, 2)


def as_squares(image):
    """A row for each square of four pixels."""
    _, channels, side, _ = image.shape
    return image.reshape(channels, side // 2, 2, side // 2, 2).permute(1, 3, 2, 4, 0).reshape(-1, 4 * channels)


def blobs(count, channels, side):
    """Smooth shapes with some grain, from about -3 to 3."""
    smooth = torch.nn.functional.interpolate(torch.randn(count, channels, 6, 6), size=side, mode="bicubic")
    return smooth + 0.2 * torch.randn_like(smooth)


class Reference:
    """Makes the cases of one model. Later stages start from what transformers' earlier ones gave."""

    def __init__(self, model):
        torch.manual_seed(1)
        self.model = model
        self.side = model.config.image_size
        self.pixels = blobs(1, 3, self.side).sigmoid()
        encoded = model.get_image_features((self.pixels - MEAN[:, None, None]) / DEVIATION[:, None, None])
        self.fine, self.coarse, self.features = (
            level.permute(1, 2, 0).unflatten(2, (self.side // step, -1))
            for level, step in zip(encoded.fpn_hidden_states, (4, 8, 16), strict=True)
        )
        self.feature_positions = encoded.fpn_position_encoding[-1]
        self.skips = {"coarse_skip": as_rows(self.coarse), "fine_skip": as_squares(self.fine)}

    def image_encoder(self):
        features = as_rows(self.features)
        expected = {"features": features, "without_memory": features + self.model.no_memory_embedding[0]}
        return Case("image_encoder", "image_encoder", {"pixels": as_rows(self.pixels)}, expected | self.skips)

    def points(self, prompt):
        return [(x * self.side, y * self.side, label) for x, y, label in PROMPTS[prompt]]

    def embed(self, prompt, logits=None):
        points = torch.tensor([[self.points(prompt) or [(0.0, 0.0, -1)]]])
        return self.model.prompt_encoder(points[..., :2], points[..., 2].long(), None, logits)

    def tokens(self, sparse, rows):
        decoder = self.model.mask_decoder
        outputs = [decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight]
        tokens = torch.cat([*outputs, sparse[0, 0]])
        return torch.nn.functional.pad(tokens, (0, 0, 0, rows - len(tokens)))

    def prompt_encoder(self, prompt, rows, objects):
        logits = 5 * blobs(objects, 1, self.side // 4)
        sparse, dense = self.embed(prompt, logits)
        inputs = {"points": np.array(self.points(prompt), POINT), "logits": logits}
        expected = {"tokens": self.tokens(sparse, rows), "dense": as_rows(dense)}
        return Case(f"prompt_encoder_{prompt}", "prompt_encoder", inputs, expected)

    def decode(self, features, sparse, dense):
        decoder = self.model.mask_decoder
        arguments = (features, self.model.get_image_wide_positional_embeddings(), sparse, dense)
        decoder.dynamic_multimask_via_stability = False
        single, several = (decoder(*arguments, many, [self.fine, self.coarse]) for many in (False, True))
        decoder.dynamic_multimask_via_stability = True
        logits, scores, tokens = (torch.cat(pair, dim=2) for pair in zip(single[:3], several[:3], strict=True))
        pointers = self.model.object_pointer_proj(tokens)
        return {"logits": logits, "scores": scores, "presence": single[3], "pointers": pointers}

    def mask_decoder(self, name, prompts, rows, *, with_masks=False, own_features=False):
        features = self.features + self.model.no_memory_embedding.reshape(-1, 1, 1)
        features = [features + own_features * 0.1 * torch.randn_like(features) for _ in prompts]
        embedded = [self.embed(prompt, 5 * blobs(1, 1, self.side // 4) if with_masks else None) for prompt in prompts]
        inputs = self.skips | {
            "features": as_rows(torch.cat(features if own_features else features[:1])),
            "tokens": torch.cat([self.tokens(sparse, rows) for sparse, _ in embedded]),
        }
        if len(prompts) > 1:
            inputs["token_counts"] = np.uint32([6 + sparse.shape[2] for sparse, _ in embedded])
        if with_masks:
            inputs["dense"] = as_rows(torch.cat([dense for _, dense in embedded]))
        results = [self.decode(own, *prompt) for own, prompt in zip(features, embedded, strict=True)]
        expected = {key: torch.cat([result[key] for result in results]) for key in results[0]}
        return Case(f"mask_decoder_{name}", "mask_decoder", inputs, expected)

    def remember(self, masks):
        return self.model.memory_encoder(self.features, 20 * masks - 10)

    def memory_encoder(self, hidden):
        masks = (5 * blobs(len(hidden), 1, self.side)).sigmoid()
        hidden = torch.tensor(hidden, dtype=torch.float32)
        memories, _ = self.remember(masks)
        if (occlusion := self.model.occlusion_spatial_embedding_parameter) is not None:
            memories = memories + (hidden[:, None] * occlusion)[..., None, None]
        inputs = {"features": as_rows(self.features), "masks": masks, "hidden": hidden}
        expected = {"memories": as_rows(memories), "shrunk": self.model.mask_downsample(masks)}
        return Case(f"memory_encoder_{len(hidden)}", "memory_encoder", inputs, expected)

    def bank(self, frames, pointers):
        """One object's keys: their values, positions and cells."""
        model = self.model
        memories, positions = self.remember((5 * blobs(frames, 1, self.side)).sigmoid())
        positions = positions + model.memory_temporal_positional_encoding[:frames].permute(0, 3, 1, 2)
        parts, ages = self.pointer_keys(pointers)
        cells = len(self.feature_positions)
        return (
            torch.cat([as_rows(memories), parts]),
            torch.cat([as_rows(positions), ages]),
            torch.cat([torch.arange(cells).repeat(frames), torch.full([len(parts)], cells)]),
        )

    def pointer_keys(self, count):
        width, most = self.model.hidden_dim, self.model.config.max_object_pointers_in_encoder
        pointers = list(torch.randn(count, 1, width))
        parts, ages = self.model._process_object_pointers(list(range(count)), pointers, most, 1, width, "cpu")
        return parts[:, 0], ages[:, 0]

    def attend(self, memories, positions, cells):
        return self.model.memory_attention(
            as_rows(self.features)[:, None],
            memories[:, None],
            self.feature_positions,
            positions[:, None],
            int((cells == len(self.feature_positions)).sum()),
        )

    def memory_attention(self, *sizes):
        model = self.model
        banks = [self.bank(frames, pointers) for frames, pointers in sizes]
        inputs = {"features": as_rows(self.features), "counts": np.uint32([len(bank[0]) for bank in banks])}
        # Unused rows hold what would show in the result.
        for part, (name, unused) in enumerate([("memories", 100.0), ("positions", 100.0), ("cells", 0)]):
            inputs[name] = torch.nn.utils.rnn.pad_sequence([bank[part] for bank in banks], True, unused)
        inputs["cells"] = inputs["cells"].int()
        _, spatial = self.remember(torch.zeros(1, 1, self.side, self.side))
        _, ages = self.pointer_keys(model.config.max_object_pointers_in_encoder)
        expected = {
            "attended": torch.cat([self.attend(*bank) for bank in banks]),
            "memory_positions": as_rows(spatial) + model.memory_temporal_positional_encoding[:, 0],
            "pointer_positions": ages[:: model.hidden_dim // model.mem_dim],
        }
        return Case(f"memory_attention_{len(sizes)}", "memory_attention", inputs, expected)


@torch.no_grad()
def make_cases(model):
    reference = Reference(model)
    return [
        reference.image_encoder(),
        reference.prompt_encoder("box_and_clicks", rows=16, objects=2),
        reference.prompt_encoder("nothing", rows=8, objects=1),
        reference.mask_decoder("click", ["click"], rows=8),
        reference.mask_decoder("shared", list(PROMPTS), rows=16),
        reference.mask_decoder("tracked", ["nothing"] * 2, rows=8, own_features=True),
        reference.mask_decoder("masks", ["click", "box_and_clicks"], rows=16, with_masks=True),
        reference.memory_encoder(hidden=[0]),
        reference.memory_encoder(hidden=[1, 0]),
        reference.memory_attention((1, 1)),
        reference.memory_attention((1, 3), (2, 16)),
    ]


def measure_errors(folder, cases, device, precision):
    """Each result's largest error, as a share of its peak."""
    with tempfile.TemporaryDirectory() as scratch:
        stages = []
        for case in cases:
            files = Path(scratch, case.name)
            files.mkdir()
            for name, values in case.inputs.items():
                (files / name).write_bytes(np.asarray(values).tobytes())
            stages += [case.stage, files]
        result = open_network(folder, *stages, device=device, precision=precision)
        assert result.returncode == 0, result.stdout + result.stderr
        errors = {}
        for case in cases:
            for name, values in case.expected.items():
                expected = values.detach().numpy()
                found = np.fromfile(Path(scratch, case.name, name), np.float32).reshape(expected.shape)
                errors[f"{case.name} {name}"] = float(np.abs(found - expected).max() / (np.abs(expected).max() or 1))
        return errors


def excesses(errors, precision):
    return {name: error for name, error in errors.items() if not error <= TOLERANCES[precision]}


def prepare(variant, folder):
    """The folder and the cases of a seeded variant, or of "published"."""
    if variant != "published":
        return folder, make_cases(write_model(folder, variant))
    folder = published_tiny()
    return folder, make_cases(transformers.Sam2VideoModel.from_pretrained(folder).eval())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+", choices=[*BACKBONES, "published"])
    parser.add_argument("--device", action="append", help="may be given several times; default: cpu")
    parser.add_argument("--precision", action="append", choices=TOLERANCES, help="likewise; default: f32")
    options = parser.parse_args()
    failures = 0
    for variant in options.variants:
        with tempfile.TemporaryDirectory() as scratch:
            folder, cases = prepare(variant, scratch)
            for device in options.device or ["cpu"]:
                for precision in options.precision or ["f32"]:
                    errors = measure_errors(folder, cases, device, precision)
                    worst = max(errors, key=errors.get)
                    print(f"{variant} on {device}, {precision}: at most {errors[worst]:.1e}, in {worst}", flush=True)
                    for name, error in excesses(errors, precision).items():
                        print(f"    FAILED {name}: {error:.1e}")
                        failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
