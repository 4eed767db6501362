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
    if heavy and isinstance(data.manifest.table.loc[photo.id].get(heavy.annotation), str):
        labels[(fitted(data.manifest.mask(photo.id, heavy.annotation)) > 0) & (labels == 0)] = HEAVY
    if photo.region is not None:
        labels[fitted(photo.region.view(np.uint8)) == 0] = IGNORED

    # mmsegmentation's transforms and preprocessor expect BGR.
    pixels = cv2.cvtColor(resize(photo.pixels[area.window], size), cv2.COLOR_RGB2BGR)
    return {"img": pixels, "labels": labels} | (
        {"centres": _centres(labels)} if options.slide else {}
    )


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


def _start(options: Options, sample: Sample) -> dict[str, Any]:
    """What the first transform gets. `frame` is the part that prediction would show the network."""
    pixels, labels = sample["img"], sample["labels"]
    frame = whole(labels)
    if options.slide:
        centre = generator().choice(sample["centres"])
        size = np.array(options.size[::-1])
        spare = frame.size - size
        corner = np.clip(
            centre - size // 2, np.minimum(spare // 2, 0), np.maximum(spare, spare // 2)
        )
        # The patch and its surroundings, so that no transform works on a whole large photo.
        origin = np.maximum(corner - size // 2, 0)
        window = Box(*origin, *(2 * size)).window
        pixels, labels, frame = pixels[window], labels[window], Box(*(corner - origin), *size)
    elif uniform() < options.empty_views:
        window = _empty_part(labels).window
        pixels, labels = pixels[window], labels[window]
        frame = whole(labels)
    elif uniform() < options.close_ups:
        frame = close_up(_is_object(labels), frame, frame) or frame
    return {
        "img": pixels.copy(),
        "gt_seg_map": labels.copy(),
        "seg_fields": ["gt_seg_map"],
        "img_shape": labels.shape,
        "ori_shape": labels.shape,
        "frame": frame,
        "view_size": options.size,
    }
