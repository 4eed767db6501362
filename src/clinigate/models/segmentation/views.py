"""Which part of a photo the network sees, and how large: the same in training and prediction."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from mmengine.registry import TRANSFORMS

from clinigate.models.backend import Photo
from clinigate.models.pixels import log_uniform, random_pose, uniform
from clinigate.models.segmentation.options import Scale

_MOST_ENLARGEMENT = 4
_MOST_ENLARGED_PIXELS = 16_000_000
_MARGIN = 0.12  # around a close-up, as a share of the foreground's extent
_LEAST_CLOSE_UP = 1 / 16  # of the photo's side


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def window(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def scaled(self, factor: float) -> tuple[int, int]:
        return max(1, round(self.width * factor)), max(1, round(self.height * factor))

    def iou(self, other: "Box") -> float:
        low = np.maximum(self[:2], other[:2])
        high = np.minimum(np.add(self[:2], self.size), np.add(other[:2], other.size))
        both = np.maximum(high - low, 0).prod()
        return both / (math.prod(self.size) + math.prod(other.size) - both)


def whole(image: np.ndarray) -> Box:
    return Box(0, 0, image.shape[1], image.shape[0])


def close_up(foreground: np.ndarray, seen: Box, limits: Box) -> Box | None:
    """The box around a mask, with a margin. The mask, of any resolution, shows `seen`."""
    found = np.array(cv2.boundingRect(foreground.view(np.uint8))).reshape(2, 2)
    if not found.any():
        return None
    start, extent = found * seen.size / foreground.shape[::-1]
    middle = start + extent / 2 + seen[:2]
    half = np.maximum(extent * (0.5 + _MARGIN), np.multiply(limits.size, _LEAST_CLOSE_UP / 2))
    low = np.maximum(np.floor(middle - half), limits[:2])
    high = np.minimum(np.ceil(middle + half), np.add(limits[:2], limits.size))
    return Box(*map(int, (*low, *(high - low))))


def area_of(photo: Photo) -> Box:
    """The part of a photo that is looked at."""
    if photo.region is None:
        return whole(photo.pixels)
    return Box(*cv2.boundingRect(photo.region.view(np.uint8)))


def tile_factor(photo: Photo, scale: Scale) -> float:
    """What a photo is resized by before it is cut into tiles."""
    factor = scale.factor
    if photo.region is not None and scale.region_size:
        factor = scale.region_size / np.count_nonzero(photo.region) ** 0.5
    room = (_MOST_ENLARGED_PIXELS / math.prod(area_of(photo).size)) ** 0.5
    return min(factor, _MOST_ENLARGEMENT, max(1, room))


@TRANSFORMS.register_module()
class RandomView:
    """Show the sample's `frame` at `view_size` in a random pose, with a single interpolation.

    `shift` is a share of the view. A share `far` of the views is up to three times further away.
    Beyond the photo's edge lies background of a random colour. Other keys go to `random_pose`.
    """

    def __init__(self, shift: float = 0, far: float = 0, **pose: Any) -> None:
        self.shift, self.far, self.pose = shift, far, pose
        random_pose(**pose)  # refuse unknown keys before the data is read

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        frame, size = results["frame"], np.array(results["view_size"][::-1])
        distance = log_uniform(1, 3) if uniform() < self.far else 1
        linear = random_pose(**self.pose) @ np.diag(size / frame.size) / distance
        target = size * (0.5 + uniform(-1, 1, 2) * (self.shift + (1 - 1 / distance) / 3))
        centre = np.array([frame.left + frame.width / 2, frame.top + frame.height / 2])

        def warp(image: np.ndarray, step: int, method: int, fill: Sequence[float]) -> np.ndarray:
            # OpenCV counts from the centre of the first pixel, and `centre` from its corner.
            offset = target - 0.5 + linear @ (step / 2 - centre)
            matrix = np.column_stack([linear * step, offset])
            return cv2.warpAffine(image, matrix, size.tolist(), flags=method, borderValue=fill)

        pixels, step = results["img"], 1
        while abs(np.linalg.det(linear * step)) < 0.3 and min(pixels.shape[:2]) > 1:  # aliasing
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            step *= 2
        fill = uniform(0, 255) * uniform(0.6, 1, 3)
        return results | {
            "img": warp(pixels, step, cv2.INTER_LINEAR, fill.tolist()),
            "gt_seg_map": warp(results["gt_seg_map"], 1, cv2.INTER_NEAREST, [0]),
            "img_shape": results["view_size"],
        }
