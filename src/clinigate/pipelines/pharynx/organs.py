"""Lay a classifier's Grad-CAM over an organ model's masks, and measure each organ."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import cv2
import numpy as np
import pandas as pd
import torch
from torch import nn

from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.masks import decode_rle
from clinigate.errors import InputError
from clinigate.models.backend import Case, Config, Photo
from clinigate.models.classification import build
from clinigate.models.classification.saliency import classifier_spec, explain, overlay
from clinigate.models.device import place
from clinigate.models.predictor import Predictor, screened_batches
from clinigate.pipelines.pharynx.features import FEATURES, colour_features, redness, shape_features

# One random network favours some organ by chance, so several take turns.
_RANDOM_NETWORKS = 5
_EXAMPLES = 8
_COLUMNS = ["image", "predicted", "organ", "saliency", "saliency_random", *FEATURES]


@dataclass(frozen=True)
class Survey:
    table: pd.DataFrame  # a row for each organ found in each photo that the classifier used
    examples: list[tuple[np.ndarray, str]]


def survey(classifier: Predictor, organs: Predictor, images: Manifest) -> Survey:
    spec = classifier_spec(classifier)
    if organs.bundle.spec.task == "classification":
        raise InputError("The organ model must be a segmentation or a detection model.")
    controls = cycle(_random_networks(spec.config))
    rows = []
    examples: list[tuple[np.ndarray, str]] = []
    for batch in screened_batches(classifier.cases(images), classifier.upstream):
        for case in batch:
            if not (found := explain(spec, classifier.networks, case)):
                continue
            control = explain(spec, [next(controls)], case) or found
            predicted = spec.classes[found.predicted]
            for number, photo in enumerate(p for p in case.photos if p.id in found.heats):
                heats = {
                    "saliency": found.heats[photo.id],
                    "saliency_random": control.heats[photo.id],
                }
                masks = organ_masks(organs, photo)
                facts = {"image": photo.id, "predicted": predicted}
                rows += [facts | row for row in _measure(photo.pixels, masks, heats)]
                if number == 0 and len(examples) < _EXAMPLES:
                    picture = _outlined(overlay(photo.pixels, heats["saliency"]), masks)
                    examples.append((picture, f"{photo.id}: predicted {predicted}"))
    return Survey(pd.DataFrame(rows, columns=_COLUMNS), examples)


def _random_networks(config: Config) -> Iterator[nn.Module]:
    for seed in range(_RANDOM_NETWORKS):
        torch.manual_seed(seed)
        yield place(build(config)).eval()


def organ_masks(organs: Predictor, photo: Photo) -> dict[str, np.ndarray]:
    """A mask for each organ that is found. A detector without outlines gives its boxes."""
    spec, bare = organs.bundle.spec, Photo(photo.id, photo.pixels, photo.sha256, photo.modality)
    (answer,) = organs.predict_cases([Case(photo.id, (bare,))])
    masks = np.zeros((len(spec.classes), *photo.pixels.shape[:2]), bool)
    if answer.mask is not None:
        masks = answer.mask == np.arange(1, len(masks) + 1)[:, None, None]
    elif (found := answer.objects) and found.scores is not None:
        for at in np.flatnonzero(found.scores >= spec.threshold):
            if found.masks:
                masks[found.labels[at]] |= decode_rle(found.masks[at])
            else:
                left, top, right, bottom = found.boxes[at].round().clip(0).astype(int)
                masks[found.labels[at], top:bottom, left:right] = True
    return {name: mask for name, mask in zip(spec.classes, masks, strict=True) if mask.any()}


def _measure(
    pixels: np.ndarray, masks: dict[str, np.ndarray], heats: dict[str, np.ndarray]
) -> Iterator[dict[str, object]]:
    red = redness(pixels)
    for organ, mask in masks.items():
        means = {name: float(heat[mask].mean()) for name, heat in heats.items()}
        yield {"organ": organ, **means, **shape_features(mask), **colour_features(red, mask)}


def _outlined(picture: np.ndarray, masks: dict[str, np.ndarray]) -> np.ndarray:
    for mask in masks.values():
        edges, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, edges, -1, (255, 255, 255), 1 + len(picture) // 400)
    return picture
