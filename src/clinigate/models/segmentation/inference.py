"""Prediction: a look at the whole photo and then a closer one, or overlapping tiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from clinigate.evaluation.predictions import Prediction
from clinigate.models.backend import Case, Config, Photo
from clinigate.models.device import mixed_precision
from clinigate.models.pixels import resize
from clinigate.models.segmentation import clean_up
from clinigate.models.segmentation.network import class_probabilities
from clinigate.models.segmentation.options import Options, Slide, options_of
from clinigate.models.segmentation.views import Box, area_of, close_up, tile_factor

Look = Callable[[np.ndarray], np.ndarray]  # RGB pixels to (labels, height, width) probabilities

_GRID = 32  # the coarsest stride of usual encoders
_MOST_CLOSE_UPS = 3
_LIKELY = 0.3  # what a first look finds this probable is looked at again
_CORE_SHARE = 0.5  # of a pixel's probability of being in an object
_LEAST_THRESHOLD = 1e-9  # skipped tiles have probability 0, and are never marked
_WELL_FRAMED = 0.7  # IoU of the box that was looked at and the box around what was found


def predict(
    config: Config, networks: Sequence[torch.nn.Module], cases: Sequence[Case], threshold: float
) -> list[Prediction]:
    options = options_of(config)
    # Outside inference mode, autocast converts the weights once instead of for each view.
    with torch.inference_mode(False), torch.no_grad(), mixed_precision(enabled=config["bf16"]):
        return [_predict(case, networks, options, threshold) for case in cases]


def _predict(case: Case, networks: Sequence[Any], options: Options, threshold: float) -> Prediction:
    photo, glance = case.photos[0], partial(_look, networks)
    look = partial(glance, mirror=bool(options.mirror))
    if options.slide:
        box, found = _in_tiles(look, photo, options, options.slide)
    else:
        box, found = _closing_in(look, glance, photo, options)
    return replace(_decide(found, box, photo, options, threshold), id=case.id)


def _look(networks: Sequence[Any], pixels: np.ndarray, *, mirror: bool = False) -> np.ndarray:
    """One image is always its own batch, so its result never depends on its neighbours."""
    image = torch.from_numpy(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)).permute(2, 0, 1)
    views = [image, image.flip(-1)] if mirror else [image]
    shapes = [{"img_shape": image.shape[1:]}] * len(views)
    found = []
    for network in networks:
        inputs = network.data_preprocessor({"inputs": views})["inputs"]
        straight, *mirrored = class_probabilities(network.encode_decode(inputs, shapes))
        found += [straight, *(view.flip(-1) for view in mirrored)]
    return torch.stack(found).mean(0).cpu().numpy()


def _closing_in(look: Look, glance: Look, photo: Photo, options: Options) -> tuple[Box, np.ndarray]:
    """Look at the whole area, then at what was found, until that fills the view as in training."""

    def view(box: Box) -> np.ndarray:
        return resize(photo.pixels[box.window], options.size[::-1])

    box = area = area_of(photo)
    if not options.close_ups:
        return box, look(view(box))
    found = glance(view(box))
    for number in range(_MOST_CLOSE_UPS):
        likely = found.sum(axis=0) > _LIKELY
        if options.clean_up == "largest":
            likely = clean_up.largest(likely)
        closer = close_up(likely, box, area)
        if closer is None or (number and closer.iou(box) > _WELL_FRAMED):
            break
        box, found = closer, look(view(closer))
    return box, found


def _in_tiles(look: Look, photo: Photo, options: Options, slide: Slide) -> tuple[Box, np.ndarray]:
    area = area_of(photo)
    width, height = size = area.scaled(tile_factor(photo, options.scale))
    wanted = np.ones((height, width), np.uint8)
    if photo.region is not None:
        wanted = resize(photo.region[area.window].view(np.uint8) * np.uint8(255), size)
    pixels = resize(photo.pixels[area.window], size)
    pixels = cv2.copyMakeBorder(pixels, 0, -height % _GRID, 0, -width % _GRID, cv2.BORDER_REFLECT)
    return area, _blend_tiles(look, pixels, wanted, slide)[:, :height, :width]


def _blend_tiles(look: Look, pixels: np.ndarray, wanted: np.ndarray, slide: Slide) -> np.ndarray:
    """Average overlapping tiles, each fading towards its edges. Unwanted tiles are skipped."""
    rows, columns = map(_tiles, pixels.shape[:2], slide.crop_size, slide.stride)
    blended = np.zeros(0, np.float32)
    for row, row_weights in rows:
        for column, column_weights in columns:
            if wanted[row, column].any():
                found = look(pixels[row, column])
                if not blended.size:
                    blended = np.zeros((len(found), *pixels.shape[:2]), np.float32)
                blended[:, row, column] += found * np.outer(row_weights, column_weights)
    return blended


def _tiles(length: int, side: int, stride: int) -> list[tuple[slice, np.ndarray]]:
    """The tiles along one axis, with weights that add up to 1 at every pixel."""
    side = min(side, length)
    starts = [
        min(n * stride, length - side) for n in range(math.ceil((length - side) / stride) + 1)
    ]
    spans = [slice(start, start + side) for start in starts]
    fade = np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)).astype(np.float32) ** 3
    total = np.zeros(length, np.float32)
    for span in spans:
        total[span] += fade
    return [(span, fade / total[span]) for span in spans]


def _decide(
    found: np.ndarray, box: Box, photo: Photo, options: Options, threshold: float
) -> Prediction:
    """Bring probabilities to full size, then threshold and clean them."""
    # Objects that are to be split have two labels for each class: their rims, then their cores.
    parts = np.split(found, 2 if options.clean_up == "split" else 1)
    shape, classes = photo.pixels.shape[:2], len(parts[0])
    probabilities = np.zeros((classes, *shape), np.float32)
    inside = probabilities[:, *box.window]
    for index, plane in enumerate(np.sum(parts, axis=0)):
        np.minimum(resize(plane, box.size), 1, out=inside[index])
    foreground = inside.sum(axis=0)
    marked, numbers = foreground >= max(threshold, _LEAST_THRESHOLD), None

    region = None if photo.region is None else photo.region[box.window]
    if options.clean_up == "erode_and_filter":
        numbers = clean_up.erode_and_filter(marked, region)
    elif options.clean_up == "largest":
        marked = clean_up.largest(marked)
    if region is not None:
        inside *= region
        marked &= region
    if options.clean_up == "split":
        cores = resize(parts[1].sum(axis=0), box.size) > _CORE_SHARE * foreground
        numbers = clean_up.split(marked, cores)

    mask, instances = np.zeros(shape, np.uint8), None
    if numbers is not None:
        instances = np.zeros(shape, np.int32)
        instances[box.window], marked = numbers, numbers > 0
    mask[box.window] = marked if classes == 1 else marked * (inside.argmax(axis=0) + 1)
    return Prediction(photo.id, mask=mask, probabilities=probabilities, instances=instances)
