"""What transformers answers in f32, in the terms of session.py."""

import functools

import numpy as np
import torch
import transformers
from sam2.session import Mask
from torch.nn.functional import interpolate

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def shrink(images, side):
    return interpolate(images, (side, side), mode="bilinear", antialias=True)


class Oracle:
    def __init__(self, model, device):
        self.model, self.device = model.to(device).eval(), device
        self.side = model.config.prompt_encoder_config.image_size
        self.shape = None

    def tensor(self, values, dtype=torch.float32):
        return torch.tensor(np.array(values), dtype=dtype, device=self.device)

    def pixels(self, frame):
        self.shape = frame.shape[:2]
        square = shrink(self.tensor(frame).permute(2, 0, 1)[None] / 255, self.side)
        return (square - self.tensor(MEAN)[:, None, None]) / self.tensor(DEVIATION)[:, None, None]

    def scaled(self, points):
        return self.tensor(points).reshape(1, 1, -1, 2) * self.tensor([self.side / size for size in self.shape[::-1]])

    def painting(self, painted):
        return (shrink(self.tensor(painted)[None, None], self.side) >= 0.5).float()

    def enlarged(self, logits):
        return interpolate(logits[None, None], self.shape, mode="bilinear")[0, 0].cpu().numpy()


class PictureOracle(Oracle):
    def __init__(self, folder, device="cpu"):
        super().__init__(transformers.Sam2Model.from_pretrained(folder, dtype=torch.float32), device)
        self.encoding = self.latest = None

    @torch.no_grad()
    def encode(self, frame):
        self.encoding = self.model.get_image_embeddings(self.pixels(frame))

    @torch.no_grad()
    def segment(self, clicks=(), box=None, painted=None, earlier=None):
        """Three candidates by falling score for an ambiguous prompt, else only the best mask."""
        inputs = {"multimask_output": box is None and len(clicks) <= 1}
        if clicks:
            inputs["input_points"] = self.scaled([click[:2] for click in clicks])
            inputs["input_labels"] = self.tensor([[[click[2] for click in clicks]]], torch.long)
        if box is not None:
            inputs["input_boxes"] = self.scaled(box).reshape(1, 1, 4)
        if painted is not None:
            inputs["input_masks"] = shrink(20 * self.painting(painted) - 10, self.side // 4)
        if earlier is not None:
            inputs["input_masks"] = self.latest[earlier][None, None]
        output = self.model(image_embeddings=self.encoding, **inputs)
        scores, order = output.iou_scores[0, 0].sort(descending=True)
        self.latest = output.pred_masks[0, 0, order]
        presence = output.object_score_logits.sigmoid().item()
        pairs = zip(scores.tolist(), self.latest, strict=True)
        return [Mask(0, score, score * presence, False, self.enlarged(logits)) for score, logits in pairs]


class VideoOracle(Oracle):
    """transformers does not give a tracked mask's score, so `confidence` is just the probability of being in view."""

    def __init__(self, folder, device="cpu"):
        super().__init__(transformers.Sam2VideoModel.from_pretrained(folder, dtype=torch.float32), device)
        self.state = transformers.Sam2VideoInferenceSession(
            inference_device=device, inference_state_device=device, video_storage_device=device, dtype=torch.float32
        )

    def add_prompt(self, number, name, clicks=(), box=None, painted=None):
        index = self.state.obj_id_to_idx(name)
        self.state.obj_with_new_inputs.append(name)
        if painted is not None:
            self.state.add_mask_inputs(index, number, self.painting(painted))
            return
        points = ([(*box[:2], 2), (*box[2:], 3)] if box else []) + list(clicks)
        labels = self.tensor([[[point[2] for point in points]]], torch.int32)
        inputs = {"point_coords": self.scaled([point[:2] for point in points]), "point_labels": labels}
        self.state.add_point_inputs(index, number, inputs)

    def refine_from_now_on(self, number):
        """Has the first object's decoder start from the logits of that tracked frame, as Pumice's corrections do."""
        logits = self.state.get_output(0, number, "pred_masks", is_conditioning_frame=False)
        step = self.model._run_single_frame_inference
        self.model._run_single_frame_inference = functools.partial(step, prev_sam_mask_logits=logits)

    @torch.no_grad()
    def track(self, number, frame, backwards=False, prompts=None):
        """`prompts` maps objects to their prompts on this frame."""
        pixels = self.pixels(frame)
        for name, prompt in (prompts or {}).items():
            self.add_prompt(number, name, **prompt)
        output = self.model(self.state, frame_idx=number, frame=pixels[0], reverse=backwards)
        rows = zip(output.object_ids, output.object_score_logits.flatten(), output.pred_masks[:, 0], strict=True)
        return [
            Mask(name, np.nan, presence.sigmoid().item(), bool(presence <= 0), self.enlarged(logits))
            for name, presence, logits in rows
        ]
