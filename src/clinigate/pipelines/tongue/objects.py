"""The position, size and shape of each object that a model found, in pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import find_objects

from clinigate.data_contracts.manifest import Objects

_COLUMNS = ["x", "y", "area", "diameter", "aspect_ratio", "circularity", "solidity"]
_DISC = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)


@dataclass(frozen=True)
class Found:
    table: pd.DataFrame  # a row for each object
    outlines: list[np.ndarray]  # (points, 2) for each

    @property
    def centres(self) -> np.ndarray:
        return self.table[["x", "y"]].to_numpy(float)

    @property
    def boxes(self) -> np.ndarray:
        """The square around a disc of each object's area."""
        radii = self.table[["diameter"]].to_numpy(float) / 2
        return np.hstack([self.centres - radii, self.centres + radii])


def of_instances(instances: np.ndarray) -> Found:
    """Measure the objects of a map in which each has its own number."""
    rows, outlines = [], []
    for number, window in enumerate(find_objects(instances), 1):
        if window:
            corner = (window[1].start, window[0].start)
            row, outline = _shape((instances[window] == number).astype(np.uint8), corner)
            rows.append(row)
            outlines.append(outline)
    return Found(pd.DataFrame(rows, columns=_COLUMNS, dtype=float), outlines)


def of_boxes(boxes: np.ndarray) -> Found:
    """Measure the ellipse that fills each box."""
    centres, sides = centres_of(boxes), boxes[:, 2:] - boxes[:, :2]
    table = pd.DataFrame(centres, columns=["x", "y"]).assign(
        area=np.pi / 4 * sides.prod(axis=1),
        diameter=np.sqrt(sides.prod(axis=1)),
        aspect_ratio=sides.max(axis=1) / sides.min(axis=1).clip(1e-6),
    )
    return Found(table, list(centres[:, None] + sides[:, None] / 2 * _DISC))


def as_objects(boxes: np.ndarray) -> Objects:
    """Boxes of one class and equal score, for matching."""
    return Objects(boxes, np.zeros(len(boxes), int), np.ones(len(boxes)))


def centres_of(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _shape(mask: np.ndarray, corner: tuple[int, int]) -> tuple[list[float], np.ndarray]:
    moments = cv2.moments(mask, binaryImage=True)
    area = moments["m00"]
    x, y = (
        moments[name] / area + 0.5 + at for name, at in zip(("m10", "m01"), corner, strict=True)
    )
    # The variances along the two axes, with the 1/12 that each pixel has in itself.
    mean = (moments["mu20"] + moments["mu02"]) / 2 / area + 1 / 12
    gap = np.hypot((moments["mu20"] - moments["mu02"]) / 2, moments["mu11"]) / area

    parts, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
    outline = max(parts, key=len)
    # A path through pixel centres is 5.5% too long on average, and half a pixel inside the edge.
    perimeter = 0.948 * cv2.arcLength(outline, closed=True) + np.pi
    hull = cv2.contourArea(cv2.convexHull(outline))
    row = [
        x,
        y,
        area,
        2 * np.sqrt(area / np.pi),
        np.sqrt((mean + gap) / (mean - gap)),
        min(1, 4 * np.pi * area / perimeter**2),
        cv2.contourArea(outline) / hull if hull else 1,
    ]
    return row, outline[:, 0] + 0.5
