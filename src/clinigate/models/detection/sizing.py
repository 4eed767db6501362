"""Fit a recipe to the training data: its classes, its input size and its caps on objects."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np

from clinigate.errors import InputError
from clinigate.models.backend import Config, TrainingData
from clinigate.models.detection.view import ViewSettings
from clinigate.settings import parse

_SMALL, _LARGE = 25, 95  # percentiles of a class's object sizes
_SIDES = (192, 2048)
_CROPS = (128, 512)
_CROP_PER_OBJECT = 2.5
_MOST_ENLARGED = 3
_PHOTOS_MEASURED = 16
# For each of mmdet's caps: its least value, and its least multiple of the fullest image's objects.
_CAPS = {"max_per_img": (1000, 4), "nms_pre": (2000, 8)}


def configure(recipe: Config, data: TrainingData) -> Config:
    config = deepcopy(recipe)
    view = parse(ViewSettings, config.get("view", {}), source="The recipe's `view`")
    _check_outlines(config, data)
    sizes, fullest = _object_sizes(data)
    share, side = _windows(view, data)
    if view.longest_side == "auto":
        smallest = min(np.percentile(one, _SMALL) for one in sizes) / share
        wanted = min(view.object_size / smallest, _MOST_ENLARGED * side)
        view = view.model_copy(update={"longest_side": _rounded(wanted, _SIDES)})
    config["view"] = view.model_dump()

    largest = max(np.percentile(one, _LARGE) for one in sizes) / share * side * view.scale_for(side)
    for part in _parts(config["train_dataloader"]):
        if part.get("crop") == "auto":
            part["crop"] = _rounded(_CROP_PER_OBJECT * largest, _CROPS)
    for part in _parts(config["model"]):
        if "num_classes" in part:
            part["num_classes"] = len(data.classes)
        for cap, (least, multiple) in _CAPS.items():
            if part.get(cap, -1) > 0:
                part[cap] = max(part[cap], least, multiple * fullest)
    return config


def gives_masks(config: Config) -> bool:
    return any(part.get("mask_head") for part in _parts(config["model"]))


def _check_outlines(config: Config, data: TrainingData) -> None:
    annotation = data.manifest.annotations.get(data.target)
    if gives_masks(config) and annotation and annotation.kind == "boxes":
        raise InputError(
            f"The recipe learns outlines, but {data.target!r} has only boxes. "
            "Use a recipe for boxes, such as models/detector.py."
        )


def _object_sizes(data: TrainingData) -> tuple[list[np.ndarray], int]:
    """Each class's sizes as shares of the image's longer side, and the most objects in one."""
    sides = data.manifest.table[["width", "height"]].max(axis="columns")
    sizes, labels = [], []
    for image_id, side in zip(sides.index, sides, strict=True):
        objects = data.manifest.objects(image_id, data.target)
        sizes.append(np.sqrt((objects.boxes[:, 2:] - objects.boxes[:, :2]).prod(axis=1)) / side)
        labels.append(objects.labels)
    all_sizes, all_labels = np.concatenate(sizes), np.concatenate(labels)
    if not len(all_sizes):
        raise InputError(f"No training image has an object in {data.target!r}. Label some first.")
    return [all_sizes[all_labels == label] for label in np.unique(all_labels)], max(map(len, sizes))


def _windows(view: ViewSettings, data: TrainingData) -> tuple[float, float]:
    """The usual longer side of what the detector sees: as a share of the photo's, and in pixels."""
    photos = (photo for case in data.cases() for photo in case.photos)
    sides = [
        (max(photo.pixels[view.window_of(photo)].shape[:2]), max(photo.pixels.shape[:2]))
        for photo in islice(photos, _PHOTOS_MEASURED)
    ]
    if not sides:
        raise InputError(
            "The upstream model found nothing in any training image. Check its scores."
        )
    windows, wholes = np.transpose(sides)
    return float(np.median(windows / wholes)), float(np.median(windows))


def _rounded(side: float, limits: tuple[int, int]) -> int:
    """To a multiple of the backbones' coarsest stride."""
    return 32 * math.floor(np.clip(side, *limits) / 32 + 0.5)


def _parts(value: Any) -> Iterator[Config]:
    """Every mapping inside a config."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _parts(item)
