"""The training set: each photo at its working size, and the views drawn from it."""

from functools import partial
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import pseudo_collate

from clinigate.models.backbone import start_weights
from clinigate.models.backend import Config, Photo, Setup, TrainingData
from clinigate.models.pixels import generator, resize, uniform
from clinigate.models.samples import PipelineDataset, Sample
from clinigate.models.segmentation.network import build
from clinigate.models.segmentation.options import Options, options_of
from clinigate.models.segmentation.targets import HEAVY, IGNORED, between_objects, cores
from clinigate.models.segmentation.views import Box, area_of, close_up, tile_factor, whole

_CLOSE_UP_DETAIL = 3  # a photo is kept at this many times the size of a view
_TRIES = 20
_CENTRES = 300
_ON_OBJECTS = 100  # of the centres, so that rare objects are seen (as in nnU-Net)


def setup(config: Config, data: TrainingData) -> Setup:
    network = build(config)
    start_weights(network, config)
    options = options_of(config)
    dataset = PipelineDataset(
        (_sample(photo, data, options) for case in data.cases() for photo in case.photos),
        config["train_dataloader"]["dataset"]["pipeline"],
        partial(_start, options),
    )
    return Setup(network, dataset, pseudo_collate)


def _sample(photo: Photo, data: TrainingData, options: Options) -> Sample:
    area = area_of(photo)
    factor = min(1, _CLOSE_UP_DETAIL * max(options.size) / max(area.size))
    size = area.scaled(tile_factor(photo, options.scale) if options.slide else factor)

    def fitted(labels: np.ndarray) -> np.ndarray:
        return cv2.resize(labels[area.window], size, interpolation=cv2.INTER_NEAREST_EXACT)

    labels = fitted(data.manifest.mask(photo.id, data.target))
    heavy = options.heavy_background
    if options.clean_up == "split":
        labels[cores(fitted(data.manifest.instances(photo.id, data.target)))] += len(data.classes)
    if heavy and heavy.between_objects:
        numbers = fitted(data.manifest.instances(photo.id, data.target))
        labels[between_objects(numbers, heavy.between_objects) & (labels == 0)] = HEAVY
    marks = heavy.annotation if heavy else None
    if marks and isinstance(data.manifest.table.loc[photo.id].get(marks), str):
        labels[(fitted(data.manifest.mask(photo.id, marks)) > 0) & (labels == 0)] = HEAVY
    if photo.region is not None:
        labels[fitted(photo.region.view(np.uint8)) == 0] = IGNORED

    # mmsegmentation's transforms and preprocessor expect BGR.
    pixels = cv2.cvtColor(resize(photo.pixels[area.window], size), cv2.COLOR_RGB2BGR)
    sample = {"img": pixels, "labels": labels}
    return sample | {"centres": _centres(labels)} if options.slide else sample


def _is_object(labels: np.ndarray) -> np.ndarray:
    return (labels > 0) & (labels < HEAVY)


def _centres(labels: np.ndarray) -> np.ndarray:
    """Random (x, y) for the middle of a patch. None lies outside the region."""
    pools = [(labels != IGNORED, _CENTRES - _ON_OBJECTS), (_is_object(labels), _ON_OBJECTS)]
    drawn = [generator().choice(np.flatnonzero(pool), count) for pool, count in pools if pool.any()]
    return np.column_stack(np.unravel_index(np.concatenate(drawn), labels.shape)[::-1])


def _empty_part(labels: np.ndarray) -> Box:
    """A part with no object, so that the network learns that a photo may have none."""
    everything = whole(labels)
    for _ in range(_TRIES):
        size = np.ceil(uniform(0.15, 0.5, 2) * everything.size).astype(int)
        box = Box(*generator().integers(everything.size - size + 1), *size)
        if not _is_object(labels[box.window]).any():
            return box
    return everything


def _patch(sample: Sample, size: np.ndarray) -> tuple[Box, Box]:
    """A patch's surroundings, lest transforms get a whole large photo, and its place in them."""
    spare = sample["labels"].shape[::-1] - size
    corner = generator().choice(sample["centres"]) - size // 2
    corner = np.where(spare < 0, spare // 2, np.clip(corner, 0, spare))
    origin = np.maximum(corner - size // 2, 0)
    return Box(*origin, *(2 * size)), Box(*(corner - origin), *size)


def _start(options: Options, sample: Sample) -> dict[str, Any]:
    """What the first transform gets. `frame` is the part that prediction would show the network."""
    part, frame = whole(sample["labels"]), None
    if options.slide:
        part, frame = _patch(sample, np.array(options.size[::-1]))
    elif uniform() < options.empty_views:
        part = _empty_part(sample["labels"])
    elif uniform() < options.close_ups:
        frame = close_up(_is_object(sample["labels"]), part, part)
    labels = sample["labels"][part.window].copy()
    return {
        "img": sample["img"][part.window].copy(),
        "gt_seg_map": labels,
        "seg_fields": ["gt_seg_map"],
        "img_shape": labels.shape,
        "ori_shape": labels.shape,
        "frame": frame or whole(labels),
        "view_size": options.size,
    }
