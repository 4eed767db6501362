"""The midline, zones, counting regions and objects, drawn on a photo."""

from collections.abc import Iterable
from itertools import cycle

import cv2
import numpy as np

from clinigate.evaluation.predictions import Prediction
from clinigate.pipelines.tongue.geometry import Partition, Tongue
from clinigate.pipelines.tongue.measure import MeasureSettings, checked_scale, is_tongue

Colour = tuple[int, int, int]

WHITE = (255, 255, 255)
AGREED, MODEL_ONLY, TRUTH_ONLY = (60, 230, 60), (0, 235, 255), (255, 90, 220)
_REGION_COLOURS = [(255, 230, 0), (255, 140, 0), (170, 255, 140)]
_PAGE_SIDE = 640
_SHIFT = 4  # OpenCV takes sub-pixel positions as integers with this many fractional bits


def draw_regions(
    pixels: np.ndarray,
    prediction: Prediction,
    *,
    mm_per_pixel: float | None,
    settings: MeasureSettings = MeasureSettings(),
) -> np.ndarray:
    """A copy of the photo, which may have been resized, with the lines that `measure` counts by."""
    picture = pixels.copy()
    if prediction.region is None or not is_tongue(prediction.region):
        return picture
    tongue = Tongue.of(prediction.region, settings.pointing)
    if not tongue.has_tip:
        return picture
    zoom = picture.shape[1] / prediction.region.shape[1]
    lines = [np.array([(0, 0), (0, tongue.length)])]
    lines += _zone_borders(tongue, settings.partition) if tongue.is_whole else []
    _draw_lines(picture, (tongue.to_photo(line) * zoom for line in lines), WHITE, closed=False)
    if scale := checked_scale(mm_per_pixel, prediction.id):
        for region, colour in zip(settings.regions.values(), cycle(_REGION_COLOURS)):
            outlines = (tongue.to_photo(shape.outline() / scale) * zoom for shape in region)
            _draw_lines(picture, outlines, colour)
    return picture


def with_boxes(pixels: np.ndarray, boxes: dict[Colour, np.ndarray]) -> np.ndarray:
    """The photo at a size for a page, with boxes in each colour."""
    picture, zoom = resized(pixels)
    for colour, corners in boxes.items():
        _draw_lines(picture, zoom * corners[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], colour)
    return picture


def _draw_lines(
    picture: np.ndarray, lines: Iterable[np.ndarray], colour: Colour, *, closed: bool = True
) -> None:
    paths = [np.rint((line - 0.5) * 2**_SHIFT).astype(np.int32) for line in lines]
    thickness = max(1, max(picture.shape) // 800)
    cv2.polylines(picture, paths, closed, colour, thickness, cv2.LINE_AA, _SHIFT)


def resized(pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The photo at a size for a page, and the factor."""
    zoom = _PAGE_SIDE / max(pixels.shape)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=method), zoom


def _zone_borders(tongue: Tongue, partition: Partition) -> list[np.ndarray]:
    y = np.linspace(partition.tip, 1 - partition.root, 24) * tongue.length
    left, right = tongue.sides(y)
    inset = partition.margin * (right - left)
    ends = [np.array([(left[end], y[end]), (right[end], y[end])]) for end in (0, -1)]
    return [*ends, np.column_stack([left + inset, y]), np.column_stack([right - inset, y])]
