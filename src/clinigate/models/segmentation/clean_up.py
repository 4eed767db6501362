"""From a thresholded mask to whole objects. Numbered objects run from 1 without gaps."""

import math

import cv2
import numpy as np
from skimage.segmentation import watershed

from clinigate.models.segmentation.targets import depth, each_object

_SQUARE = np.ones((3, 3), np.uint8)
_LEAST_CORE = 0.05  # of the largest core in the same part; anything smaller is a crumb of one


def _components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbered 8-connected parts, and their areas. The background is number 0, of area 0."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    return numbers, areas


def _keep(numbers: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return (np.cumsum(kept) * kept).astype(np.int32)[numbers]


def largest(mask: np.ndarray) -> np.ndarray:
    """The largest connected part, with its holes filled."""
    marked = mask.astype(np.uint8)
    outlines, _ = cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if len(outlines) > 1:
        numbers, areas = _components(mask)
        return largest(numbers == areas.argmax())
    return cv2.drawContours(marked, outlines, -1, (1,), cv2.FILLED).view(bool)


def erode_and_filter(mask: np.ndarray, region: np.ndarray | None) -> np.ndarray:
    """The papillae paper's steps. Its text gives no structuring element: this is a 3 x 3 square."""
    eroded = cv2.erode(mask.view(np.uint8), _SQUARE, iterations=3)
    opened = cv2.dilate(eroded, _SQUARE, iterations=2).view(bool)
    numbers, areas = _components(opened if region is None else opened & region)
    if len(areas) == 1:
        return numbers
    largest_quarter = np.sort(areas)[-math.ceil((len(areas) - 1) / 4) :]
    return _keep(numbers, areas >= largest_quarter.mean() / 5)


def split(mask: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """Share each connected part among the cores in it. A part with no core is noise."""
    parts, _ = _components(mask)
    numbers, count = np.zeros_like(parts), 0
    for window, part in each_object(parts):
        seeds, areas = _components(cores[window] & part)
        sound = areas > areas.max() * _LEAST_CORE
        shares = sound.sum()
        if shares > 1:
            seeds = _keep(seeds, sound)
            found = watershed(depth(seeds == 0), seeds, mask=part, connectivity=2)
            numbers[window][part] = count + found[part]
        elif shares:
            numbers[window][part] = count + 1
        count += shares
    return numbers
