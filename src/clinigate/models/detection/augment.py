"""Crop, flip, scale, shift and rotate a training image with its objects, in one warp."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks

from clinigate.models.detection.view import BLANK
from clinigate.models.pixels import random_pose, uniform

_NEAR_AN_OBJECT = 0.5  # share of crops that are placed on an object, which may be rare
_LEAST_VISIBLE = 0.25  # share of its box that an object cut by the crop must keep


@TRANSFORMS.register_module()
class RandomWarp:
    """`crop` is a side in pixels, or None for the whole image; `shift` is a share of that side.

    The other options are those of `random_pose`.
    """

    def __init__(self, crop: int | None = None, shift: float = 0, **pose: Any) -> None:
        self.crop, self.shift, self.pose = crop, shift, pose

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        boxes = results["gt_bboxes"].numpy()
        whole = np.array(results["img"].shape[1::-1])
        size = np.minimum(whole, self.crop or whole)
        linear = random_pose(**self.pose)
        centre = self._centre(whole, np.abs(np.linalg.inv(linear)) @ size, boxes)
        offset = size * (0.5 + uniform(-self.shift, self.shift, 2)) - linear @ centre
        # OpenCV counts from the middle of the first pixel, and boxes from its corner.
        matrix = np.column_stack([linear, offset + linear.sum(axis=1) / 2 - 0.5])

        moved = _moved(boxes, linear, offset)
        visible = moved.clip(0, np.tile(size, 2))
        kept = _areas(visible) > _LEAST_VISIBLE * _areas(moved)
        warped = {
            "img": cv2.warpAffine(results["img"], matrix, size, borderValue=BLANK),
            "img_shape": (int(size[1]), int(size[0])),
            "gt_bboxes": HorizontalBoxes(visible[kept].astype(np.float32)),
            "gt_bboxes_labels": results["gt_bboxes_labels"][kept],
            "gt_ignore_flags": results["gt_ignore_flags"][kept],
        }
        if "gt_masks" in results:
            masks = [cv2.warpAffine(one, matrix, size) for one in results["gt_masks"].masks[kept]]
            warped["gt_masks"] = BitmapMasks(masks, *warped["img_shape"])
        return results | warped

    def _centre(self, whole: np.ndarray, seen: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        if self.crop is None:
            return whole / 2
        centre = uniform(0, whole)
        if len(boxes) and uniform() < _NEAR_AN_OBJECT:
            box = boxes[int(uniform(0, len(boxes)))]
            centre = (box[:2] + box[2:]) / 2 + seen * uniform(-0.4, 0.4, 2)
        margin = np.minimum(seen, whole) / 2
        return centre.clip(margin, whole - margin)


def _moved(boxes: np.ndarray, linear: np.ndarray, offset: Sequence[float]) -> np.ndarray:
    """The box around each box's inscribed ellipse: one around its corners would grow as it turns.

    Kalra et al. 2021, Towards Rotation Invariance in Object Detection.
    """
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + offset
    halves = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (linear**2).T)
    return np.hstack([centres - halves, centres + halves])


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
